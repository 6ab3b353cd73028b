//! Builds a Table's status from storage and catalogs alone, without a cluster. The table and each
//! replica are read separately, because any of them may be gone.

use tokio_util::sync::CancellationToken;

use super::survey::facts;
use crate::api::commit::CommitState;
use crate::api::condition::{self, COMMITTED, ConditionState, READY, REPLICATED};
use crate::api::prefixes::Prefixes;
use crate::api::replica::published_condition;
use crate::api::{ReplicaStatus, ReplicaTarget, TableSpec, TableStatus, UnsettledCommit};
use crate::catalog::{Connection, TableHandle};
use crate::commit::{Committer, LastAttempt};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, Reason};
use crate::replica::{ReplicaRecords, Target, load_current_or_last_published};
use crate::table::TableIdentity;
use crate::tasks::HealthMeter;

/// Reads the status of the table `spec`, and of its `replicas`, each with its Catalog's connection.
pub async fn read_status(
    connection: &Connection,
    spec: &TableSpec,
    replicas: &[(ReplicaTarget, Connection)],
    meter: &HealthMeter,
) -> TableStatus {
    let mut status = TableStatus::default();
    let mut identity = None;
    let mut commit_times = Vec::new();
    let read_table = async {
        let handle = connection.find_table(spec).await?;
        let table = load_current_or_last_published(&handle).await?;
        let identity = identity.insert(table.identity());
        status.facts = facts(connection, &table).await?;
        commit_times = table.commit_times_ms();
        status.set_row_tracking_condition(None, &condition::now());
        let measurement = meter.measure(&handle, &table).await;
        status.set_health(&measurement, None, &condition::now());
        add_unsettled_commits(&mut status, &handle, identity).await
    };
    let ready = match read_table.await {
        Ok(()) => ConditionState::yes(Reason::Surveyed, "The table's metadata can be read."),
        Err(error) => connection.to_failure(&error).into(),
    };
    condition::set(
        &mut status.conditions,
        READY,
        &ready,
        None,
        &condition::now(),
    );

    let mut problem: Option<ConditionState> = None;
    for (target, target_connection) in replicas {
        let mut replica = ReplicaStatus {
            target: target.clone(),
            ..Default::default()
        };
        let read = async {
            let source = connection.find_table(spec).await?;
            read_replica(
                &mut status,
                &mut replica,
                &source,
                identity.as_ref(),
                target_connection,
            )
            .await
        };
        if let Err(error) = read.await {
            problem = Some(target_connection.to_failure(&error).into());
        }
        // If the source is gone, the time of its last commit is unknown.
        if identity.is_some() {
            replica.find_oldest_missing_commit(status.facts.version, &commit_times, None);
            replica.lag_seconds = replica.lag_at(&condition::now());
            status.lag_seconds = status.lag_seconds.max(replica.lag_seconds);
        }
        status.replicas.push(replica);
    }
    if !replicas.is_empty() {
        let message = "Each replica holds a version that a copy published.";
        let replicated = problem.unwrap_or_else(|| published_condition(message, &status.replicas));
        condition::set(
            &mut status.conditions,
            REPLICATED,
            &replicated,
            None,
            &condition::now(),
        );
    }
    status
}

/// Adds the table's commits whose outcome is unknown. It sends and records nothing.
async fn add_unsettled_commits(
    status: &mut TableStatus,
    table: &TableHandle,
    identity: &TableIdentity,
) -> Result<(), Error> {
    let committer = Committer {
        table,
        ledger: &Default::default(),
        stop: &CancellationToken::new(),
        dry_run: true,
        may_commit: false,
    };
    for LastAttempt { update, .. } in committer.resolve(identity, &[], &[]).await? {
        if !update.state.is_settled() {
            condition::set(
                &mut status.conditions,
                COMMITTED,
                &update.to_condition(),
                None,
                &condition::now(),
            );
            status.unsettled_commits.push(UnsettledCommit {
                can_land: update.state == CommitState::Open,
                id: update.id,
                run_name: None,
                since: condition::now(),
                replicas: Vec::new(),
                only_replicas: false,
                tables: Vec::new(),
            });
        }
    }
    Ok(())
}

/// Finds a replica of a source that cannot be loaded. It uses the replica's name, or else the
/// directory to which the prefixes map the source's directory.
fn find_without_source(
    source: &TableHandle,
    spec: &ReplicaTarget,
    connection: &Connection,
) -> Result<TableHandle, Error> {
    let directory = match source.identifier() {
        Some(name) => source.connection.directory_of(name),
        None => Location::parse(&source.name()).ok(),
    };
    let prefixes = Prefixes::new(&spec.prefixes)?;
    let mapped = directory
        .and_then(|directory| Location::parse(&prefixes.map(&directory.to_string())?).ok());
    Target::find(source, mapped, spec, connection).map(|(handle, _)| handle)
}

/// Fills in `replica`, and adds its unsettled commits to `status`.
async fn read_replica(
    status: &mut TableStatus,
    replica: &mut ReplicaStatus,
    source: &TableHandle,
    source_identity: Option<&TableIdentity>,
    connection: &Connection,
) -> Result<(), Error> {
    let handle = match source_identity {
        Some(identity) => {
            let target = Target::of(source, identity, &replica.target, connection)?;
            add_unsettled_commits(status, &target.handle, &target.identity).await?;
            target.handle
        }
        None => find_without_source(source, &replica.target, connection)?,
    };
    let table = load_current_or_last_published(&handle).await?;
    let records = ReplicaRecords::of(connection, &table.identity());
    let Some(origin) = records.origin().await? else {
        let message = format!("No copy has published {}.", handle.name());
        return Err(Error::new(ErrorKind::NotAReplica, message));
    };
    replica.source_version = origin.source_version;
    replica.source_update_time = origin.source_update_time;
    let latest = records.record().await?.and_then(|record| record.latest);
    replica.source_update_time_ms = latest.map(|latest| latest.source_updated_ms);
    replica.version = table.facts()?.version;
    replica.metadata_location = Some(table.pointer());
    replica.time_travel_warning = origin.time_travel_warning;
    if origin.promoted {
        let location = table.identity().location;
        let message = format!("The replica at {location} has been promoted.");
        return Err(Error::new(ErrorKind::TargetDiverged, message));
    }
    Ok(())
}
