//! `status`: each Table as its storage and catalog show it, with no cluster. It writes nothing.

use futures::{StreamExt, stream};
use kube::ResourceExt;

use super::arguments::StatusArguments;
use super::manifests::{Manifests, Sourced, key};
use super::workload::{self, Connections};
use super::{Exit, discovery, output, print};
use crate::api::condition::{self, COMMITTED, READY, REPLICATED};
use crate::api::selection::Selection;
use crate::api::{ReplicaTarget, Table};
use crate::catalog::Connection;
use crate::common::terminal::escape;
use crate::worker::status::read_status;

const CONCURRENT_TABLES: usize = 8;

pub async fn status(arguments: &StatusArguments) -> Result<(), Exit> {
    let mut manifests = Manifests::read(&arguments.files)?;
    let whole_listing = discovery::add_tables(&mut manifests).await?;
    workload::check_names(&manifests, &arguments.tables)?;
    let (mut connections, mut wanted) = (Connections::default(), Vec::new());
    let invalid = |error: String| Exit::Invalid(vec![error]);
    for ((_, name), table) in &manifests.tables {
        if arguments.tables.is_empty() || arguments.tables.contains(name) {
            let own = workload::catalog_of(&manifests, table)
                .and_then(|catalog| connections.to(&manifests, catalog));
            let own = own.map_err(invalid)?;
            let replicas =
                replicas_of(&manifests, table, &own, &mut connections).map_err(invalid)?;
            wanted.push((table.object.clone(), own, replicas));
        }
    }
    let read = stream::iter(wanted).map(|(table, connection, replicas)| async move {
        Table {
            status: Some(read_status(&connection, &table.spec, &replicas).await),
            ..table
        }
    });
    let tables: Vec<Table> = read.buffered(CONCURRENT_TABLES).collect().await;
    print(&output::list(&tables, arguments.output, summary)?)?;
    whole_listing
}

/// Where the manifests' policies and runs copy this Table to.
fn replicas_of(
    manifests: &Manifests,
    table: &Sourced<Table>,
    own: &Connection,
    connections: &mut Connections,
) -> Result<Vec<(ReplicaTarget, Connection)>, String> {
    let table = &table.object;
    let policies = manifests.policies.iter().map(|policy| &policy.object);
    let policies = policies
        .filter(|policy| Selection::of(policy).is_ok_and(|selection| selection.selects(table)));
    let runs = manifests.runs.iter().map(|run| &run.object);
    let runs = runs.filter(|run| {
        key(&run.metadata, &run.spec.table_ref.name) == key(&table.metadata, &table.name_any())
    });
    let tasks = policies
        .flat_map(|policy| &policy.spec.tasks)
        .chain(runs.flat_map(|run| &run.spec.tasks));
    let mut replicas: Vec<(ReplicaTarget, Connection)> = Vec::new();
    for target in tasks.filter_map(|task| Some(task.copy_table.as_ref()?.target())) {
        let connection = match &target.target_catalog_ref {
            Some(reference) => {
                let catalog = manifests
                    .catalogs
                    .get(&key(&table.metadata, &reference.name));
                let missing = || {
                    format!(
                        "targetCatalogRef: there is no Catalog {} among these manifests; add it \
                         with -f",
                        reference.name
                    )
                };
                connections.to(manifests, catalog.ok_or_else(missing)?)?
            }
            None => own.clone(),
        };
        if !replicas.iter().any(|(known, _)| *known == target) {
            replicas.push((target, connection));
        }
    }
    Ok(replicas)
}

fn summary(tables: &[Table]) -> String {
    let (mut rows, mut notes) = (Vec::new(), String::new());
    let text = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    for (name, status) in tables
        .iter()
        .filter_map(|table| Some((table.name_any(), table.status.as_ref()?)))
    {
        let facts = &status.facts;
        let role = facts.replica_of.as_ref().map_or("table", |origin| {
            if origin.promoted {
                "promoted"
            } else {
                "replica"
            }
        });
        let as_of = facts
            .replica_of
            .as_ref()
            .filter(|origin| !origin.promoted)
            .map(|origin| &origin.source_update_time);
        let as_of = as_of
            .unwrap_or(&facts.last_update_time)
            .as_ref()
            .map(|time| time.0.to_string());
        let ready = condition::find(&status.conditions, READY).map(|ready| ready.status.clone());
        rows.push(vec![
            name.clone(),
            role.to_owned(),
            text(ready),
            text(as_of),
            text(None),
            text(facts.location.clone()),
        ]);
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
            let lag = replica.lag_seconds.map(|lag| {
                humantime::format_duration(std::time::Duration::from_secs(lag.unsigned_abs()))
                    .to_string()
            });
            rows.push(vec![
                name.clone(),
                "its replica".to_owned(),
                ready.to_owned(),
                text(as_of),
                text(lag),
                replica.name().to_owned(),
            ]);
        }
        let own_warning = facts
            .replica_of
            .iter()
            .map(|origin| &origin.time_travel_warning);
        let warnings = status
            .replicas
            .iter()
            .map(|replica| &replica.time_travel_warning)
            .chain(own_warning);
        for warning in warnings.flatten() {
            notes += &format!("{name}: warning: {warning}\n");
        }
        let conditions = [READY, COMMITTED, REPLICATED]
            .into_iter()
            .filter_map(|kind| condition::find(&status.conditions, kind));
        for trouble in conditions.filter(|condition| condition.status != "True") {
            notes += &format!("{name}: {}: {}\n", trouble.reason, escape(&trouble.message));
        }
    }
    format!(
        "{}\n{notes}",
        output::columns(
            &["TABLE", "ROLE", "READY", "AS OF", "LAG", "LOCATION"],
            0..0,
            rows
        )
    )
}
