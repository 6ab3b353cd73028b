//! A Table's status from storage and catalogs alone. Each part is read by itself, since any of them may be gone.

use tokio_util::sync::CancellationToken;

use super::survey::facts;
use crate::api::commit::CommitState;
use crate::api::condition::{self, COMMITTED, READY, REPLICATED, Verdict};
use crate::api::prefixes::Prefixes;
use crate::api::replica::published;
use crate::api::{ReplicaStatus, ReplicaTarget, TableSpec, TableStatus, UnsettledCommit};
use crate::catalog::{Connection, TableHandle};
use crate::commit::{Committer, LastAttempt};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, Reason};
use crate::replica::{Records, Target, load_or_recall};
use crate::table::TableIdentity;

pub async fn read_status(
    connection: &Connection,
    spec: &TableSpec,
    replicas: &[(ReplicaTarget, Connection)],
) -> TableStatus {
    let (mut status, mut table) = (TableStatus::default(), None);
    let read = async {
        let handle = connection.find_table(spec).await?;
        let loaded = load_or_recall(&handle).await?;
        let identity = table.insert(loaded.identity());
        status.facts = facts(connection, &loaded).await?;
        status.show_row_tracking(None, &condition::now());
        note_commits(&mut status, &handle, identity).await
    };
    let ready = match read.await {
        Ok(()) => Verdict::yes(Reason::Surveyed, "The table's metadata can be read."),
        Err(failure) => connection.to_failure(&failure).into(),
    };
    condition::set(
        &mut status.conditions,
        READY,
        &ready,
        None,
        &condition::now(),
    );

    let mut problem: Option<Verdict> = None;
    for (target, at) in replicas {
        let mut replica = ReplicaStatus {
            target: target.clone(),
            ..Default::default()
        };
        let read = async {
            read_replica(
                &mut status,
                &mut replica,
                &connection.find_table(spec).await?,
                table.as_ref(),
                at,
            )
            .await
        };
        if let Err(failure) = read.await {
            problem = Some(at.to_failure(&failure).into());
        }
        // With the source gone, nothing says how far it had come.
        if table.is_some() {
            replica.measure_lag(status.facts.last_update_time.as_ref());
        }
        status.replicas.push(replica);
    }
    if !replicas.is_empty() {
        let message = "Each replica holds a version that a copy published.";
        let replicated = problem.unwrap_or_else(|| published(message, &status.replicas));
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

async fn note_commits(
    status: &mut TableStatus,
    table: &TableHandle,
    identity: &TableIdentity,
) -> Result<(), Error> {
    let committer = Committer {
        table,
        ledger: &Default::default(),
        stop: &CancellationToken::new(),
        dry_run: true,
    };
    for LastAttempt { news, .. } in committer.resolve(identity, &[], &[]).await? {
        if !news.state.is_settled() {
            condition::set(
                &mut status.conditions,
                COMMITTED,
                &news.verdict(),
                None,
                &condition::now(),
            );
            status.unsettled_commits.push(UnsettledCommit {
                can_land: news.state == CommitState::Open,
                id: news.id,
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

/// Without the source's metadata, the replica is found by its name, or by where the source's directory would lie.
fn find(
    source: &TableHandle,
    table: Option<&TableIdentity>,
    spec: &ReplicaTarget,
    at: &Connection,
) -> Result<TableHandle, Error> {
    if let Some(table) = table {
        return Ok(Target::of(source, table, spec, at)?.handle);
    }
    let directory = source
        .identifier()
        .map_or(Location::parse(&source.name()).ok(), |name| {
            source.connection.directory_of(name)
        });
    let prefixes = Prefixes::new(&spec.prefixes)?;
    let mapped = directory
        .and_then(|directory| Location::parse(&prefixes.map(&directory.to_string())?).ok());
    Target::find(source, mapped, spec, at).map(|(handle, _)| handle)
}

async fn read_replica(
    status: &mut TableStatus,
    replica: &mut ReplicaStatus,
    source: &TableHandle,
    table: Option<&TableIdentity>,
    at: &Connection,
) -> Result<(), Error> {
    let handle = find(source, table, &replica.target, at)?;
    if let Some(table) = table {
        note_commits(
            status,
            &handle,
            &Target::of(source, table, &replica.target, at)?.identity,
        )
        .await?;
    }
    let copy = load_or_recall(&handle).await?;
    let origin = Records::of(at, &copy.identity()).origin().await?;
    let origin = origin.ok_or_else(|| {
        Error::new(
            ErrorKind::NotAReplica,
            format!("No copy has published {}.", handle.name()),
        )
    })?;
    (replica.source_version, replica.source_update_time) =
        (origin.source_version, origin.source_update_time);
    (replica.metadata_location, replica.version) = (Some(copy.pointer()), copy.facts()?.version);
    replica.time_travel_warning = origin.time_travel_warning;
    match origin.promoted {
        true => Err(Error::new(
            ErrorKind::TargetDiverged,
            format!(
                "The replica at {} has been promoted.",
                copy.identity().location
            ),
        )),
        false => Ok(()),
    }
}
