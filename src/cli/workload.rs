//! Works out which runs the manifests ask for, and gathers what each run needs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use kube::ResourceExt;

use super::CommandError;
use super::connections::Connections;
use super::manifests::{Manifests, Sourced};
use super::ownership::survey_of;
use super::references::{table_of, target_catalogs_of};
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::other_policies::OtherPolicies;
use crate::api::selection::{NamespaceSelection, RunRound};
use crate::api::{MaintenanceRun, Policy, Table, condition};
use crate::catalog::Connection;
use crate::removal::ownership::LocalSurvey;

/// A run, with everything that is needed to execute it.
pub struct Workload {
    pub run: MaintenanceRun,
    pub table: Table,
    pub connection: Connection,
    /// The connections to the Catalogs that the run copies to, by name.
    pub catalogs: Arc<BTreeMap<String, Connection>>,
    /// The survey for the ownership check. All runs in one namespace share it.
    pub survey: Arc<LocalSurvey>,
}

/// A run whose Catalogs have not been resolved yet.
struct RequestedRun<'a> {
    /// The source of the MaintenanceRun or the policy that asks for the run.
    source: &'a str,
    run: MaintenanceRun,
    table: &'a Sourced<Table>,
}

/// Fails if one of the names that were given with `--table` is not the name of a Table.
pub fn check_table_names(manifests: &Manifests, names: &[String]) -> Result<(), CommandError> {
    for name in names {
        if !manifests.tables.keys().any(|key| key.name == *name) {
            return Err(CommandError::invalid(format!(
                "--table: the manifests contain no Table whose metadata.name is {name}"
            )));
        }
    }
    Ok(())
}

fn other_policies<'a>(
    manifests: &'a Manifests,
    namespace: &'a NamespacePolicies,
    policy: &'a Policy,
) -> OtherPolicies<'a> {
    let tables = manifests.tables_in(&namespace.namespace);
    let tables = tables.map(|table| &table.object);
    OtherPolicies::of(policy, namespace, tables, SystemTime::now())
}

/// Returns the Tables of one namespace on which the policy has a task to run.
fn selected_tables<'a>(
    manifests: &'a Manifests,
    namespace: &NamespacePolicies,
    policy: &Policy,
) -> Vec<&'a Sourced<Table>> {
    let Some(compiled) = namespace.find(policy) else {
        return Vec::new();
    };
    let mut tables: Vec<_> = manifests.tables_in(&namespace.namespace).collect();
    tables.retain(|Sourced { object: table, .. }| {
        compiled.selects(table) && namespace.tasks_for(policy, table).next().is_some()
    });
    tables
}

/// Logs one warning for each pair of policies that select the same table with different retention,
/// and one for each namespace of which it is unknown whether a cluster policy selects it.
pub fn warn_of_conflicts(manifests: &Manifests) {
    for (name, namespace) in &manifests.policies_by_namespace() {
        let mut warned = HashSet::new();
        for Sourced {
            source,
            object: policy,
        } in &manifests.policies
        {
            let labels = namespace.labels.as_ref();
            if NamespaceSelection::of(policy)
                .is_ok_and(|selection| selection.selects(name, labels).is_none())
            {
                tracing::warn!(
                    "{source}: the manifests contain no Namespace {name}, so its labels are \
                     unknown. The policy does not run there, but its retention counts. Add the \
                     Namespace with -f."
                );
            }
            let selected = selected_tables(manifests, namespace, policy);
            if selected.is_empty() {
                continue;
            }
            let selected = selected.iter().map(|table| &table.object);
            for conflict in other_policies(manifests, namespace, policy).conflicts(selected) {
                let mut pair =
                    [policy, conflict.policy].map(|policy| policy.reference().to_string());
                pair.sort();
                if warned.insert(pair) {
                    tracing::warn!("{source}: {}", conflict.message);
                }
            }
        }
    }
}

/// Returns the runs to execute, in order. If `only_tables` is not empty, the runs of other Tables
/// are left out.
///
/// All references are resolved here, so that a mistake in one run prevents every run from starting.
pub fn plan(manifests: &Manifests, only_tables: &[String]) -> Result<Vec<Workload>, CommandError> {
    check_table_names(manifests, only_tables)?;
    let requested = requested_runs(manifests, only_tables).map_err(CommandError::invalid)?;
    connect(manifests, requested).map_err(CommandError::invalid)
}

/// Returns the MaintenanceRuns in the order of the manifests, followed by one run for each policy
/// and each Table that it selects.
fn requested_runs<'a>(
    manifests: &'a Manifests,
    only_tables: &[String],
) -> Result<Vec<RequestedRun<'a>>, String> {
    let is_wanted = |name: &String| only_tables.is_empty() || only_tables.contains(name);
    let mut runs = Vec::new();
    for run in &manifests.runs {
        if is_wanted(&run.object.spec.table_ref.name) {
            runs.push(RequestedRun {
                source: &run.source,
                run: run.object.clone(),
                table: table_of(manifests, run)?,
            });
        }
    }

    warn_of_conflicts(manifests);
    let now = condition::now();
    let round = RunRound {
        id: &now.0.as_second().to_string(),
        opened: Some(&now),
    };
    let namespaces = manifests.policies_by_namespace();
    for Sourced {
        source,
        object: policy,
    } in &manifests.policies
    {
        if policy.spec.suspend {
            tracing::info!("{source}: skipped, because it is suspended");
            continue;
        }
        let mut selects_any = false;
        for namespace in namespaces.values() {
            let selected = selected_tables(manifests, namespace, policy);
            if selected.is_empty() {
                continue;
            }
            selects_any = true;
            let others = other_policies(manifests, namespace, policy);
            for table in selected {
                if is_wanted(&table.object.name_any()) {
                    let run = others.run_for(&table.object, round);
                    runs.push(RequestedRun { source, run, table });
                }
            }
        }
        if !selects_any && policy.is_cluster_scoped() {
            tracing::warn!("{source}: the policy has no task to run on any Table");
        } else if !selects_any {
            tracing::warn!("{source}: the policy selects no Table in its namespace");
        }
    }
    Ok(runs)
}

/// Adds the connections and the survey to each run.
fn connect(manifests: &Manifests, runs: Vec<RequestedRun<'_>>) -> Result<Vec<Workload>, String> {
    let mut connections = Connections::default();
    let mut surveys = BTreeMap::new();
    let mut workloads = Vec::new();
    for RequestedRun { source, run, table } in runs {
        let connection = connections.for_table(manifests, table)?;
        let mut catalogs = BTreeMap::new();
        for catalog in target_catalogs_of(manifests, source, &run.metadata, &run.spec.tasks)? {
            let target = connections.for_catalog(manifests, catalog)?;
            catalogs.insert(catalog.object.name_any(), target);
        }
        let survey = surveys
            .entry(table.object.namespace().unwrap_or_default())
            .or_insert_with_key(|namespace| survey_of(namespace, manifests, &mut connections));
        workloads.push(Workload {
            run,
            table: table.object.clone(),
            connection,
            catalogs: Arc::new(catalogs),
            survey: Arc::clone(survey),
        });
    }
    Ok(workloads)
}
