//! From a policy to its runs, the same way for the operator and the command line.

use globset::GlobSet;
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};

use super::globs::glob_set;
use super::{
    LocalRef, MaintenancePolicy, MaintenancePolicySpec, MaintenanceRun, MaintenanceRunSpec, Table,
    names, nulls,
};

/// Rejects the forms that a template prints for a missing value, since they would select more than was meant.
fn reject_empty_selectors(spec: &MaintenancePolicySpec) -> Result<(), String> {
    let for_all = "for every Table write tableSelector: {}";
    if spec.table_selector.is_none() && spec.tables.is_none() {
        return Err(format!("spec: set tableSelector or tables; {for_all}"));
    }
    if let Some(globs) = &spec.tables {
        if globs.include.as_ref().is_some_and(Vec::is_empty) {
            return Err(format!(
                "spec.tables.include: it is empty; give at least one glob, or {for_all}"
            ));
        }
        if globs.include.is_none() && globs.exclude.is_empty() {
            return Err(format!(
                "spec.tables: it is empty; give at least one glob in include or exclude, or {for_all}"
            ));
        }
    }

    let Some(selector) = &spec.table_selector else {
        return Ok(());
    };
    let expressions = selector.match_expressions.as_deref().unwrap_or_default();
    for expression in expressions {
        // Both of these would match every table, with NotIn or DoesNotExist.
        if !names::is_label(&expression.key, "") {
            return Err(format!(
                "spec.tableSelector.matchExpressions: the key {:?} is not a label name",
                expression.key
            ));
        }
        if expression.operator.ends_with("In")
            && expression.values.as_ref().is_none_or(Vec::is_empty)
        {
            return Err(
                "spec.tableSelector.matchExpressions: In and NotIn need at least one value"
                    .to_owned(),
            );
        }
    }
    if !expressions.is_empty()
        || selector
            .match_labels
            .as_ref()
            .is_some_and(|labels| !labels.is_empty())
    {
        return Ok(());
    }
    let has_include = spec
        .tables
        .as_ref()
        .is_some_and(|globs| globs.include.is_some());
    let field = match (&selector.match_labels, &selector.match_expressions) {
        (None, None) => return Ok(()),
        // This is also how `tableSelector: null` is read. It means "not set" when the policy names its tables.
        (Some(_), Some(_)) if has_include => return Ok(()),
        (Some(_), Some(_)) => "spec.tableSelector",
        (Some(_), None) => "spec.tableSelector.matchLabels",
        (None, Some(_)) => "spec.tableSelector.matchExpressions",
    };
    Err(format!(
        "{field}: it is empty; give at least one label or expression, or {for_all}"
    ))
}

#[derive(Debug)]
pub struct Selection {
    namespace: Option<String>,
    labels: Selector,
    include: Option<GlobSet>,
    exclude: GlobSet,
}

impl Selection {
    /// An error starts with the field that it is about.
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

/// Returns the run with the policy's tasks as written. `OtherPolicies::run_for` adds the other policies' retention.
///
/// The run inherits no label of its policy, so that no GitOps tool takes it for its own.
pub(super) fn run_for(policy: &MaintenancePolicy, table: &Table, round: &str) -> MaintenanceRun {
    let (policy_name, table_name) = (policy.name_any(), table.name_any());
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
