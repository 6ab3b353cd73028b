//! `lakewarden status`, which reads the state of each Table from its catalog and storage.
//!
//! It needs no cluster, and writes nothing.

use std::time::Duration;

use futures::{StreamExt, stream};
use kube::ResourceExt;

use super::arguments::StatusArguments;
use super::connections::Connections;
use super::manifests::{Manifests, ObjectKey, Sourced};
use super::{CommandError, discovery, output, print, workload};
use crate::api::condition::{self, COMMITTED, HEALTHY, READY, REPLICATED};
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::{ReplicaTarget, Table, TableStatus};
use crate::catalog::Connection;
use crate::common::terminal::escape;
use crate::storage::metadata_memory::for_one_table;
use crate::tasks::HealthMeter;
use crate::worker::status::read_status;

const CONCURRENT_TABLES: usize = 8;

pub async fn status(arguments: &StatusArguments) -> Result<(), CommandError> {
    let mut manifests = Manifests::read(&arguments.files)?;
    let listing = discovery::add_tables(&mut manifests).await?;
    workload::check_table_names(&manifests, &arguments.tables)?;
    let mut connections = Connections::default();
    let mut wanted = Vec::new();
    let namespaces = manifests.policies_by_namespace();
    for (key, table) in &manifests.tables {
        if arguments.tables.is_empty() || arguments.tables.contains(&key.name) {
            let connection = connections
                .for_table(&manifests, table)
                .map_err(CommandError::invalid)?;
            let policies = &namespaces[key.namespace.as_str()];
            let replicas = replicas_of(&manifests, policies, table, &connection, &mut connections)
                .map_err(CommandError::invalid)?;
            let governed_by = policies.governing(&table.object);
            wanted.push((table.object.clone(), connection, replicas, governed_by));
        }
    }
    let meter = &HealthMeter::new();
    let read = stream::iter(wanted).map(|(table, connection, replicas, governed_by)| async move {
        let status = read_status(&connection, &table.spec, &replicas, meter).await;
        Table {
            status: Some(TableStatus {
                governed_by,
                ..status
            }),
            ..table
        }
    });
    let tables: Vec<Table> = read
        .map(for_one_table)
        .buffered(CONCURRENT_TABLES)
        .collect()
        .await;
    print(&output::list(&tables, arguments.output, render_table)?)?;
    listing.check()
}

/// Returns each distinct target to which a policy or a run copies this Table, with the connection
/// to the target's Catalog.
fn replicas_of(
    manifests: &Manifests,
    policies: &NamespacePolicies,
    table: &Sourced<Table>,
    table_connection: &Connection,
    connections: &mut Connections,
) -> Result<Vec<(ReplicaTarget, Connection)>, String> {
    let table = &table.object;
    let runs = manifests.runs.iter().map(|run| &run.object);
    let runs = runs.filter(|run| ObjectKey::of_table_ref(run) == ObjectKey::of(table));
    let tasks = policies
        .all_tasks_for(table)
        .chain(runs.flat_map(|run| &run.spec.tasks));
    let mut replicas: Vec<(ReplicaTarget, Connection)> = Vec::new();
    for target in tasks.filter_map(|task| Some(task.copy_table.as_ref()?.target())) {
        let connection = match &target.target_catalog_ref {
            Some(reference) => {
                let key = ObjectKey::in_namespace_of(&table.metadata, &reference.name);
                let catalog = manifests.catalogs.get(&key).ok_or_else(|| {
                    let name = &reference.name;
                    format!(
                        "targetCatalogRef: the manifests contain no Catalog {name}. Add it with -f."
                    )
                })?;
                connections.for_catalog(manifests, catalog)?
            }
            None => table_connection.clone(),
        };
        if !replicas.iter().any(|(known, _)| *known == target) {
            replicas.push((target, connection));
        }
    }
    Ok(replicas)
}

fn render_table(tables: &[Table]) -> String {
    let mut rows = Vec::new();
    let mut notes = String::new();
    for table in tables {
        let Some(status) = &table.status else {
            continue;
        };
        let name = table.name_any();
        rows.push(table_row(&name, status));
        rows.extend(replica_rows(&name, status));
        notes += &render_notes(&name, status);
    }
    let header = [
        "TABLE", "ROLE", "READY", "AS OF", "LAG", "HEALTH", "FILES", "LOCATION",
    ];
    format!("{}\n{notes}", output::columns(&header, 0..0, rows))
}

fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".to_owned())
}

fn table_row(name: &str, status: &TableStatus) -> Vec<String> {
    let facts = &status.facts;
    let (role, as_of) = match &facts.replica_of {
        None => ("table", &facts.last_update_time),
        Some(origin) if origin.promoted => ("promoted", &facts.last_update_time),
        // A replica's data is as recent as the version of the source that was copied.
        Some(origin) => ("replica", &origin.source_update_time),
    };
    let ready = condition::find(&status.conditions, READY).map(|ready| ready.status.clone());
    vec![
        name.to_owned(),
        role.to_owned(),
        or_dash(ready),
        or_dash(as_of.as_ref().map(|time| time.0.to_string())),
        or_dash(None),
        or_dash(condition::find(&status.conditions, HEALTHY).map(|healthy| healthy.reason.clone())),
        or_dash(
            status
                .health
                .as_ref()
                .map(|health| health.data_files.to_string()),
        ),
        or_dash(facts.location.clone()),
    ]
}

fn replica_rows(name: &str, status: &TableStatus) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for replica in &status.replicas {
        let ready = if replica.metadata_location.is_some() {
            "True"
        } else {
            "False"
        };
        let as_of = replica
            .source_update_time
            .as_ref()
            .map(|time| time.0.to_string());
        let lag = replica.lag_seconds.map(|seconds| {
            humantime::format_duration(Duration::from_secs(seconds.unsigned_abs())).to_string()
        });
        rows.push(vec![
            name.to_owned(),
            "its replica".to_owned(),
            ready.to_owned(),
            or_dash(as_of),
            or_dash(lag),
            or_dash(None),
            or_dash(None),
            replica.name().to_owned(),
        ]);
    }
    rows
}

/// Returns one line for each time travel warning, and for each condition that is not `True`.
fn render_notes(name: &str, status: &TableStatus) -> String {
    let mut notes = String::new();
    let own_warning = status
        .facts
        .replica_of
        .iter()
        .map(|origin| &origin.time_travel_warning);
    let replica_warnings = status
        .replicas
        .iter()
        .map(|replica| &replica.time_travel_warning);
    for warning in replica_warnings.chain(own_warning).flatten() {
        notes += &format!("{name}: warning: {warning}\n");
    }
    for kind in [READY, HEALTHY, COMMITTED, REPLICATED] {
        if let Some(found) = condition::find(&status.conditions, kind)
            && found.status != "True"
        {
            notes += &format!("{name}: {}: {}\n", found.reason, escape(&found.message));
        }
    }
    notes
}
