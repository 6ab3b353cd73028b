//! From a policy to its runs, the same way for the operator and the command line.

use globset::{Glob, GlobSet};
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};

use super::{LocalRef, MaintenancePolicy, MaintenanceRun, MaintenanceRunSpec, Table, names};

pub fn glob_set(patterns: &[String]) -> Result<GlobSet, String> {
    let globs: Result<Vec<Glob>, _> = patterns.iter().map(|pattern| Glob::new(pattern.trim_end_matches('/'))).collect();
    globs.and_then(GlobSet::new).map_err(|error| error.to_string())
}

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
        if spec.table_selector.is_none() && spec.tables.is_none() {
            return Err("spec: set tableSelector or tables; for every Table write tableSelector: {}".to_owned());
        }
        let selector = spec.table_selector.clone().unwrap_or_default();
        // An empty NotIn would quietly select every table.
        let lacks_values = selector.match_expressions.iter().flatten().any(|expression| {
            expression.operator.ends_with("In") && expression.values.as_ref().is_none_or(Vec::is_empty)
        });
        if lacks_values {
            return Err("spec.tableSelector.matchExpressions: In and NotIn need at least one value".to_owned());
        }
        let globs = spec.tables.clone().unwrap_or_default();
        if globs.include.as_ref().is_some_and(Vec::is_empty) {
            return Err("spec.tables.include: give at least one glob, or leave the field out".to_owned());
        }
        let include = globs.include.as_deref().map(glob_set).transpose();
        Ok(Self {
            namespace: policy.namespace(),
            labels: selector
                .try_into()
                .map_err(|error| format!("spec.tableSelector: {error}; use In, NotIn, Exists or DoesNotExist"))?,
            include: include.map_err(|error| format!("spec.tables.include: {error}"))?,
            exclude: glob_set(&globs.exclude).map_err(|error| format!("spec.tables.exclude: {error}"))?,
        })
    }

    pub fn selects(&self, table: &Table) -> bool {
        let name = table.spec.identifier.as_deref().or(table.spec.location.as_deref()).unwrap_or_default();
        let name = name.trim_end_matches('/');
        table.metadata.namespace == self.namespace
            && !table.is_missing()
            && self.labels.matches(table.labels())
            && self.include.as_ref().is_none_or(|include| include.is_match(name))
            && !self.exclude.is_match(name)
    }
}

/// The run inherits no label of its policy, so that no GitOps tool takes it for its own.
pub fn run_for(policy: &MaintenancePolicy, table: &Table, round: &str) -> MaintenanceRun {
    let (policy_name, table_name) = (policy.name_any(), table.name_any());
    let spec = MaintenanceRunSpec {
        table_ref: LocalRef { name: table_name.clone() },
        tasks: policy.spec.tasks.clone(),
        dry_run: policy.spec.dry_run,
        timeout: policy.spec.timeout.clone(),
        resources: policy.spec.resources.clone(),
    };
    let mut run = MaintenanceRun::new(&names::run_name(&policy_name, &table_name, round), spec);
    run.metadata.namespace = policy.namespace();
    run.metadata.owner_references = policy.controller_owner_ref(&()).map(|owner| vec![owner]);
    run.labels_mut().extend([
        (names::POLICY_LABEL.to_owned(), names::label_value(&policy_name)),
        (names::TABLE_LABEL.to_owned(), names::label_value(&table_name)),
    ]);
    run
}
