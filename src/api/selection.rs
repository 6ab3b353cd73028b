//! Selects a policy's Tables and builds its runs. The operator and the command line both use this
//! code.

use globset::GlobSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};

use super::globs::glob_set;
use super::{
    LocalRef, MaintenancePolicy, MaintenancePolicySpec, MaintenanceRun, MaintenanceRunSpec, Table,
    TableGlobs, names, nulls,
};

const SELECT_ALL_HINT: &str = "to select every Table, write tableSelector: {}";

/// Rejects the empty selectors that a template prints when a value is missing. They would select
/// more Tables than was intended.
fn reject_empty_selectors(spec: &MaintenancePolicySpec) -> Result<(), String> {
    if spec.table_selector.is_none() && spec.tables.is_none() {
        return Err(format!(
            "spec: set tableSelector or tables; {SELECT_ALL_HINT}"
        ));
    }
    if let Some(globs) = &spec.tables {
        reject_empty_globs(globs)?;
    }
    let Some(selector) = &spec.table_selector else {
        return Ok(());
    };
    let expressions = selector.match_expressions.as_deref().unwrap_or_default();
    for expression in expressions {
        reject_empty_expression(expression)?;
    }
    let has_labels = selector
        .match_labels
        .as_ref()
        .is_some_and(|labels| !labels.is_empty());
    if has_labels || !expressions.is_empty() {
        return Ok(());
    }
    let has_include = spec
        .tables
        .as_ref()
        .is_some_and(|globs| globs.include.is_some());
    let field = match (&selector.match_labels, &selector.match_expressions) {
        (None, None) => return Ok(()),
        // `tableSelector: null` is also read like this. It means "not set" if the policy names its
        // tables with globs.
        (Some(_), Some(_)) if has_include => return Ok(()),
        (Some(_), Some(_)) => "spec.tableSelector",
        (Some(_), None) => "spec.tableSelector.matchLabels",
        (None, Some(_)) => "spec.tableSelector.matchExpressions",
    };
    Err(format!(
        "{field}: it is empty; give at least one label or expression, or {SELECT_ALL_HINT}"
    ))
}

fn reject_empty_globs(globs: &TableGlobs) -> Result<(), String> {
    if globs.include.as_ref().is_some_and(Vec::is_empty) {
        return Err(format!(
            "spec.tables.include: it is empty; give at least one glob, or {SELECT_ALL_HINT}"
        ));
    }
    if globs.include.is_none() && globs.exclude.is_empty() {
        return Err(format!(
            "spec.tables: it is empty; give at least one glob in include or exclude, or \
             {SELECT_ALL_HINT}"
        ));
    }
    Ok(())
}

/// Rejects an invalid key or an empty list of values. With `NotIn` or `DoesNotExist`, such an
/// expression would match every Table.
fn reject_empty_expression(expression: &LabelSelectorRequirement) -> Result<(), String> {
    let field = "spec.tableSelector.matchExpressions";
    if !names::is_label(&expression.key, "") {
        return Err(format!(
            "{field}: the key {:?} is not a label name",
            expression.key
        ));
    }
    let needs_values = expression.operator.ends_with("In");
    if needs_values && expression.values.as_ref().is_none_or(Vec::is_empty) {
        return Err(format!("{field}: In and NotIn need at least one value"));
    }
    Ok(())
}

#[derive(Debug)]
pub struct Selection {
    namespace: Option<String>,
    labels: Selector,
    include: Option<GlobSet>,
    exclude: GlobSet,
}

impl Selection {
    /// Compiles the policy's selectors. An error starts with the path of the invalid field.
    pub fn of(policy: &MaintenancePolicy) -> Result<Self, String> {
        let spec = &policy.spec;
        let applied = nulls::restore(&policy.metadata, spec)?;
        reject_empty_selectors(applied.as_ref().unwrap_or(spec))?;
        let selector = spec.table_selector.clone().unwrap_or_default();
        let globs = spec.tables.clone().unwrap_or_default();
        let include = globs.include.as_deref().map(glob_set).transpose();
        Ok(Self {
            namespace: policy.namespace(),
            labels: selector.try_into().map_err(|error| {
                format!("spec.tableSelector: {error}; use In, NotIn, Exists or DoesNotExist")
            })?,
            include: include.map_err(|error| format!("spec.tables.include: {error}"))?,
            exclude: glob_set(&globs.exclude)
                .map_err(|error| format!("spec.tables.exclude: {error}"))?,
        })
    }

    /// Returns whether the policy selects `table`. A discovered Table that the last survey did not
    /// find is never selected.
    pub fn selects(&self, table: &Table) -> bool {
        let name = table
            .spec
            .identifier
            .as_deref()
            .or(table.spec.location.as_deref())
            .unwrap_or_default();
        let name = name.trim_end_matches('/');
        table.metadata.namespace == self.namespace
            && !table.is_missing()
            && self.labels.matches(table.labels())
            && self
                .include
                .as_ref()
                .is_none_or(|include| include.is_match(name))
            && !self.exclude.is_match(name)
    }
}

/// Returns the run with the policy's tasks as they are written. `OtherPolicies::run_for` then
/// applies the retention of other policies.
///
/// The run inherits none of the policy's labels, because a GitOps tool would then treat it as one
/// of its own resources.
pub(super) fn run_for(policy: &MaintenancePolicy, table: &Table, round: &str) -> MaintenanceRun {
    let policy_name = policy.name_any();
    let table_name = table.name_any();
    let spec = MaintenanceRunSpec {
        table_ref: LocalRef {
            name: table_name.clone(),
        },
        tasks: policy.spec.tasks.clone(),
        dry_run: policy.spec.dry_run,
        timeout: policy.spec.timeout.clone(),
        resources: policy.spec.resources.clone(),
    };
    let mut run = MaintenanceRun::new(&names::run_name(&policy_name, &table_name, round), spec);
    run.metadata.namespace = policy.namespace();
    run.metadata.owner_references = policy.controller_owner_ref(&()).map(|owner| vec![owner]);
    run.labels_mut().extend([
        (
            names::POLICY_LABEL.to_owned(),
            names::label_value(&policy_name),
        ),
        (
            names::TABLE_LABEL.to_owned(),
            names::label_value(&table_name),
        ),
    ]);
    run
}
