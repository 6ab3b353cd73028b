//! `replicas`, which lists the replicas of all Tables, with the worst first.
//!
//! These types are also the command's JSON output, so their field names are public.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Serialize;

use super::arguments::ReplicasArguments;
use super::cluster::Cluster;
use crate::api::condition::{self, READY};
use crate::api::{Reason, ReplicaOrigin, ReplicaStatus, Table, TableStatus};
use crate::cli::{CommandError, output, print};
use crate::common::location::{Location, LocationHash};

/// The variants are in the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum State {
    /// The last copy failed.
    Failing,
    Behind,
    /// The source has been dropped. The replica holds the only copy of its rows.
    Orphaned,
    /// The table is not a replica, and no copy of it has run.
    NoReplica,
    /// The table has been demoted, and no copy has followed.
    Demoted,
    /// No Table copies to this replica's Catalog, so its source is in another cluster or namespace.
    SourceElsewhere,
    Current,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    state: State,
    namespace: String,
    /// The source's Table, or the replica's own if its source has none.
    table: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    replica: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lag_seconds: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_update_time: Option<Time>,
    /// The reason with which the last copy failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

/// What the Tables of all namespaces say about each other.
#[derive(Default)]
struct Sources {
    /// The locations of the tables that exist, by namespace.
    existing: HashSet<(String, LocationHash)>,
    /// The namespaces and names of the Catalogs that some Table is copied to.
    target_catalogs: HashSet<(String, String)>,
}

fn location_key(table: &Table, location: &str) -> Option<(String, LocationHash)> {
    Some((
        table.namespace()?,
        Location::parse(location).ok()?.location_hash(),
    ))
}

fn is_dropped(table: &Table, status: &TableStatus) -> bool {
    let ready = condition::find(&status.conditions, READY);
    table.is_missing()
        || ready.is_some_and(|ready| ready.reason == Reason::TableNotFound.to_string())
}

impl Sources {
    fn add(&mut self, table: &Table) {
        let Some(status) = &table.status else { return };
        if !is_dropped(table, status) {
            let location = status.facts.location.as_deref();
            self.existing
                .extend(location.and_then(|location| location_key(table, location)));
        }
        for replica in &status.replicas {
            let catalog = replica
                .target
                .target_catalog_ref
                .as_ref()
                .unwrap_or(&table.spec.catalog_ref);
            self.target_catalogs
                .insert((table.namespace().unwrap_or_default(), catalog.name.clone()));
        }
    }

    /// Returns the state of a Table that is a replica, or `None` if its source's row describes it.
    fn state_of_replica(&self, table: &Table, origin: &ReplicaOrigin) -> Option<State> {
        let Some(source) = location_key(table, &origin.source_location) else {
            return Some(State::Demoted);
        };
        if self.existing.contains(&source) {
            return None;
        }
        let catalog = (source.0, table.spec.catalog_ref.name.clone());
        Some(if self.target_catalogs.contains(&catalog) {
            State::Orphaned
        } else {
            State::SourceElsewhere
        })
    }
}

fn new_row(table: &Table, state: State) -> Row {
    Row {
        state,
        namespace: table.namespace().unwrap_or_default(),
        table: table.name_any(),
        replica: None,
        lag_seconds: None,
        source_update_time: None,
        reason: None,
    }
}

fn row_of_replica(table: &Table, status: &TableStatus, replica: &ReplicaStatus, now: &Time) -> Row {
    let failed_run = replica.last_run.as_ref().filter(|run| !run.succeeded);
    let state = if is_dropped(table, status) && replica.source_update_time.is_some() {
        State::Orphaned
    } else if failed_run.is_some() {
        State::Failing
    } else if replica.behind_since.is_some() {
        State::Behind
    } else {
        State::Current
    };
    Row {
        replica: Some(replica.name().to_owned()),
        lag_seconds: replica.lag_at(now),
        source_update_time: replica.source_update_time.clone(),
        reason: failed_run.map(|run| run.reason.clone()),
        ..new_row(table, state)
    }
}

fn rows_of(table: &Table, sources: &Sources, now: &Time) -> Vec<Row> {
    let Some(status) = &table.status else {
        return vec![new_row(table, State::NoReplica)];
    };
    let replicas = status.replicas.iter();
    let mut rows =
        Vec::from_iter(replicas.map(|replica| row_of_replica(table, status, replica, now)));
    match status
        .facts
        .replica_of
        .as_ref()
        .filter(|origin| !origin.promoted)
    {
        Some(origin) => rows.extend(sources.state_of_replica(table, origin).map(|state| Row {
            replica: status.facts.location.clone(),
            source_update_time: origin.source_update_time.clone(),
            ..new_row(table, state)
        })),
        None if rows.is_empty() => rows.push(new_row(table, State::NoReplica)),
        None => {}
    }
    rows
}

fn sort_worst_first(rows: &mut [Row]) {
    // A replica that has never been copied lacks everything.
    rows.sort_by_key(|row| (row.state, Reverse(row.lag_seconds.unwrap_or(i64::MAX))));
}

pub async fn replicas(
    cluster: &Cluster,
    arguments: &ReplicasArguments,
) -> Result<(), CommandError> {
    let namespace = (!arguments.all_namespaces).then(|| cluster.namespace());
    // A source counts even if the selector leaves it out.
    let mut sources = Sources::default();
    let add = |table: Table| {
        sources.add(&table);
        None::<()>
    };
    cluster.list(namespace, None, add).await?;
    let now = condition::now();
    let to_rows = |table: Table| Some(rows_of(&table, &sources, &now));
    let rows = cluster
        .list(namespace, arguments.selector.as_deref(), to_rows)
        .await?;
    let mut rows: Vec<Row> = rows.into_iter().flatten().collect();
    sort_worst_first(&mut rows);
    print(&output::list(&rows, arguments.output, render)?)
}

fn render(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No Table was found. Check -n and -l.\n".to_owned();
    }
    let cells = |row: &Row| {
        let lag = row
            .lag_seconds
            .map(|seconds| Duration::from_secs(seconds.unsigned_abs()));
        [
            Some(format!("{:?}", row.state)),
            Some(row.namespace.clone()),
            Some(row.table.clone()),
            lag.map(|lag| humantime::format_duration(lag).to_string()),
            row.source_update_time
                .as_ref()
                .map(|time| time.0.to_string()),
            row.reason.clone(),
            row.replica.clone(),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
        .to_vec()
    };
    let header = [
        "STATE",
        "NAMESPACE",
        "TABLE",
        "LAG",
        "AS OF",
        "REASON",
        "REPLICA",
    ];
    output::columns(&header, 0..0, rows.iter().map(cells).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn table(name: &str, catalog: &str, status: Value) -> Table {
        let spec = json!({"catalogRef": {"name": catalog}, "identifier": name});
        let metadata = json!({"name": name, "namespace": "team"});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status}))
            .unwrap()
    }

    fn source(name: &str, behind_since: Option<&str>) -> Table {
        let replica = json!({
            "prefixes": [{"source": "s3://a", "target": "s3://b"}],
            "targetCatalogRef": {"name": "dr"},
            "sourceUpdateTime": "2026-01-01T00:00:00Z",
            "behindSince": behind_since,
        });
        table(
            name,
            "lake",
            json!({"location": format!("s3://a/{name}"), "replicas": [replica]}),
        )
    }

    fn replica(name: &str, catalog: &str, source: &str) -> Table {
        let origin = json!({"sourceLocation": source, "promoted": false});
        table(
            name,
            catalog,
            json!({"location": format!("s3://b/{name}"), "replicaOf": origin}),
        )
    }

    #[test]
    fn the_worst_replicas_come_first_and_each_is_listed_once() {
        let tables = [
            source("current", None),
            replica("current-dr", "dr", "s3a://a/current"),
            source("late", Some("2026-01-03T00:00:00Z")),
            source("later", Some("2026-01-02T00:00:00Z")),
            table("alone", "lake", json!({})),
            replica("dropped-dr", "dr", "s3://a/dropped"),
            replica("foreign", "other", "s3://c/foreign"),
            replica("demoted", "lake", ""),
        ];
        let mut sources = Sources::default();
        tables.iter().for_each(|table| sources.add(table));
        let now = condition::now();
        let mut rows = Vec::from_iter(
            tables
                .iter()
                .flat_map(|table| rows_of(table, &sources, &now)),
        );
        sort_worst_first(&mut rows);
        let listed = rows
            .iter()
            .map(|row| format!("{:?} {}", row.state, row.table));
        assert_eq!(
            listed.collect::<Vec<_>>(),
            [
                "Behind later",
                "Behind late",
                "Orphaned dropped-dr",
                "NoReplica alone",
                "Demoted demoted",
                "SourceElsewhere foreign",
                "Current current",
            ]
        );
    }
}
