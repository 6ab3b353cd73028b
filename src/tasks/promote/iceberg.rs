//! Promotes an Iceberg replica, and registers it if its catalog lacks it.

use futures::FutureExt;

use super::verify;
use crate::api::PromoteReplicaResult;
use crate::catalog::{Source, TableHandle, lacks_usable_version};
use crate::commit::{Commit, CommitOutcome, Contention, Proposal, ResendRule, metadata_directory};
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::replica::{Replica, ReplicaRecords};
use crate::table::Table;
use crate::tasks::context::{Access, WriteContext};
use crate::tasks::copy::shared_history;

/// The table that a replica becomes.
struct Promoted {
    /// The catalog entry or directory through which the table is loaded after the promotion.
    handle: TableHandle,
    version: Version,
    /// Whether `handle` already loads that version.
    is_registered: bool,
}

/// Verifies the replica, and in a real run registers it and marks it as promoted. The mark comes
/// last, so that an interrupted promotion can be repeated.
///
/// `identifier` is the name that the spec asks for.
pub async fn promote(
    replica: &Replica,
    identifier: Option<&Identifier>,
    access: Access<'_>,
) -> Result<PromoteReplicaResult, Error> {
    let context = access.read();
    let promoted = context
        .unless_stopped(find_version(replica, identifier, context.is_dry_run()).boxed())
        .await?;
    let table = Table::from(&promoted.version.table);
    let mut result = PromoteReplicaResult {
        metadata_location: Some(table.pointer()),
        registered: !promoted.is_registered,
        checked_files: context
            .unless_stopped(verify(&table, context).boxed())
            .await?,
        ..Default::default()
    };
    if let Access::Real(context) = access
        && !replica.is_promoted
    {
        let records = ReplicaRecords::of(&context.table.connection, &replica.identity);
        let copied = shared_history::of_iceberg(replica, &records, &promoted.version).await?;
        if !promoted.is_registered {
            register(replica, &promoted, &records, context).await?;
            result.metadata_location = Some(promoted.handle.load_iceberg().await?.pointer);
        }
        records.mark_promoted(copied).await?;
    }
    Ok(result)
}

/// Creates the table at the promoted version. A conflict is not retried, because it means that the
/// name is taken.
async fn register(
    replica: &Replica,
    promoted: &Promoted,
    records: &ReplicaRecords<'_>,
    context: &WriteContext,
) -> Result<(), Error> {
    let Promoted {
        handle, version, ..
    } = promoted;
    guards::check_allowed(
        &context.table.connection,
        &metadata_directory(handle, &version.table)?,
    )
    .await?;
    // The record is updated first, so that resolveCommits knows where to look if the catalog's
    // response is lost.
    let mut record = replica.record.clone();
    record.in_catalog = handle.identifier().is_some();
    record.identifier = handle
        .identifier()
        .map(Identifier::to_string)
        .or(record.identifier);
    records.set_record(&record).await?;
    let commit = Commit::Iceberg {
        proposal: Proposal::Publish {
            base: None,
            next: version,
            file_id: host::unique_id(),
            seeded_version: 0,
        },
        resend_rule: ResendRule::WhileRefsAndRetentionAreUnchanged,
    };
    match context
        .committer_of(handle)
        .attempt(commit, Contention::Unknown)
        .await?
    {
        CommitOutcome::Committed => Ok(()),
        CommitOutcome::Conflict(explanation) => {
            let message = "Another writer took the replica's name first.";
            Err(Error::new(ErrorKind::CommitFailed, message)
                .with_source(explanation)
                .with_hint("Run again."))
        }
        CommitOutcome::Rejected(error) | CommitOutcome::Unknown(error) => Err(error),
    }
}

/// Finds the version to promote, and where it is to be registered.
///
/// It prefers the version that is already registered there, then the replica's current version, and
/// finally the last one that a copy has recorded.
async fn find_version(
    replica: &Replica,
    identifier: Option<&Identifier>,
    is_dry_run: bool,
) -> Result<Promoted, Error> {
    let stores = replica.handle.connection.stores();
    let require_same_table = |table: IcebergTable| {
        replica
            .check_is_same_table(&table.identity())
            .map(|()| table)
    };
    let loaded = replica.handle.load_iceberg().await;
    if replica.is_promoted {
        return Ok(Promoted {
            handle: replica.handle.clone(),
            version: Version::read_for_table(&loaded?, stores).await?,
            is_registered: true,
        });
    }
    let loaded = loaded.and_then(require_same_table).ok();
    let handle = choose_destination(replica, identifier, loaded.is_some(), is_dry_run).await?;
    let registered = match handle.load_iceberg_destination(is_dry_run).await {
        Ok(registered) => registered.map(require_same_table).transpose()?,
        // A directory that holds a catalog's metadata files has no version in Hadoop's layout yet.
        Err(error)
            if (lacks_usable_version(&error) || error.kind == ErrorKind::UnsupportedTable)
                && handle.identifier().is_none()
                && replica.record.in_catalog =>
        {
            None
        }
        Err(error) => return Err(error),
    };
    let is_registered = registered.is_some();
    let version = match registered.or(loaded) {
        Some(table) => Version::read_for_table(&table, stores).await?,
        None => replica.read_last_published().await?.ok_or_else(|| {
            let message = format!(
                "No copy to {} was ever finished.",
                replica.identity.location
            );
            Error::new(ErrorKind::NotAReplica, message).with_hint("Run copyTable.")
        })?,
    };
    Ok(Promoted {
        handle,
        version,
        is_registered,
    })
}

/// Decides whether the promoted table is a catalog entry or only a directory.
///
/// `chosen` is the name that the spec asks for. `is_readable` says whether the replica can be
/// loaded through its own handle.
async fn choose_destination(
    replica: &Replica,
    chosen: Option<&Identifier>,
    is_readable: bool,
    is_dry_run: bool,
) -> Result<TableHandle, Error> {
    let connection = &replica.handle.connection;
    let format = replica.handle.format;
    let directory =
        || connection.replica_handle(Source::Storage(replica.identity.location.clone()), format);
    if !connection.has_entries() {
        return Ok(directory());
    }
    let name = match (chosen, &replica.record.identifier) {
        (Some(chosen), _) => chosen.clone(),
        (None, Some(recorded)) => Identifier::parse(recorded)
            .map_err(|problem| Error::new(ErrorKind::InvalidSpec, problem))?,
        (None, None) => return Ok(directory()),
    };
    let named = connection.replica_handle(Source::Catalog(name), format);
    if !is_readable {
        return Ok(named);
    }
    // A replica that has a catalog entry keeps it.
    if replica.handle.identifier().is_some() {
        return Ok(replica.handle.clone());
    }
    // The replica remains a directory if another table, usually its source, has the recorded name.
    if chosen.is_none()
        && let Some(other) = named.load_iceberg_destination(is_dry_run).await?
        && !other.identity().is_same_table(&replica.identity)
    {
        return Ok(replica.handle.clone());
    }
    Ok(named)
}
