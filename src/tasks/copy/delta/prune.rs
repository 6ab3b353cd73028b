//! Prunes a Delta replica: vacuums it by the table's own retention period, and cleans up its log as
//! far as the source's log has been cleaned up.

use std::time::Duration;

use futures::FutureExt;

use super::source_and_target::SourceAndTarget;
use crate::api::CopyTableResult;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::Error;
use crate::delta::checkpoint::read_sidecar_names;
use crate::delta::log::{Log, LogFile, SIDECAR_FOLDER};
use crate::delta::table::DeltaTable;
use crate::removal::{Candidate, Plan, guards, orphans};
use crate::replica::delta_log;
use crate::storage::Stores;
use crate::table::Table;
use crate::tasks::context::{Deletion, WriteContext};
use crate::tasks::copy::target_checks::check_not_promoted;

/// Deletes the replica's unreferenced data files and its old log files, without using the trash.
///
/// The data files are chosen by the orphan scan, with all of its guards except the limit on their
/// share. The last step of the planning checks that the replica has not been promoted.
pub async fn prune(
    context: &WriteContext,
    tables: &SourceAndTarget,
    result: &mut CopyTableResult,
) -> Result<(), Error> {
    let context = context.for_table(&tables.target.handle);
    let identity = &tables.target.identity;
    context.check_not_paused()?;
    let planning = async {
        let replica = DeltaTable::load(tables.target_stores(), &identity.location).await?;
        // `maxDeletePercent` guards against an incomplete log, but this log has just been verified.
        // A copy also has no field with which a user could raise the limit.
        let settings = DeleteOrphanFilesSettings {
            max_delete_percent: Some(100),
            trash_keep_for: Some(Duration::ZERO),
            ..Default::default()
        };
        // The runner does not load the replica, so its checks before a deletion are made here.
        let table = Table::from(&replica);
        guards::check_table(&table)?;
        let started = tables.observed_at;
        let bounds = orphans::bounds(&context.table.connection, &settings, &table, started).await?;
        context.check_none_can_land(&table.identity()).await?;
        let mut scan = orphans::plan(&*context, &settings, table, bounds, started).await?;
        add_old_log_files(&mut scan.plan, tables, &replica).await?;
        check_not_promoted(&tables.records(), identity).await?;
        Ok(scan)
    };
    let scan = context.unless_stopped(planning.boxed()).await?;
    if scan.plan.to_delete.files == 0 {
        return Ok(());
    }
    let deletion = Deletion {
        task: "copyTable",
        details: scan.details,
        ..Default::default()
    };
    let removed = context
        .access()
        .remove(&scan.table, scan.plan, deletion)
        .await?;
    result.pruned_files = removed.deleted.files;
    result.kept_by_reason = removed.kept_by_reason.to_result();
    result.report_location = removed.report_location;
    removed.failure.map_or(Ok(()), Err)
}

/// Adds the log files that the replica does not need for any version that the source still has.
///
/// The log is kept from the latest checkpoint at or before the source's earliest version, because
/// readers can rebuild every later version from there. Without such a checkpoint, all of it is
/// kept. The log is first checked for consistency, because a faulty checkpoint could not be
/// repaired once the commits before it are deleted.
async fn add_old_log_files(
    plan: &mut Plan,
    tables: &SourceAndTarget,
    replica: &DeltaTable,
) -> Result<(), Error> {
    let log = replica.log.as_ref();
    let source_start = tables.end.log.earliest_version();
    let Some((&first_kept, _)) = log.checkpoints.range(..=source_start).next_back() else {
        return Ok(());
    };
    let old_files: Vec<&LogFile> = log
        .files
        .iter()
        .take_while(|file| file.version < first_kept)
        .collect();
    if !old_files.is_empty() {
        let connection = &tables.target.handle.connection;
        let check = delta_log::check_consistency(connection, replica).await?;
        check.require_consistent("The version was published, but the replica was not pruned.")?;
    }
    for file in old_files {
        let size = file.location.size.cast_signed();
        plan.push(&Candidate::in_delta_log(&file.filename, size, file.version))?;
    }
    add_old_sidecars(plan, tables.target_stores(), log, first_kept).await
}

/// Adds the sidecars that only the checkpoints before `first_kept` reference.
///
/// A sidecar that no checkpoint references is kept, because its checkpoint may be about to be
/// written.
async fn add_old_sidecars(
    plan: &mut Plan,
    stores: &Stores,
    log: &Log,
    first_kept: u64,
) -> Result<(), Error> {
    let folder = log.folder.join(SIDECAR_FOLDER);
    let listed = stores.children_with_stats(&folder).await?;
    if listed.is_empty() || log.checkpoints.range(..first_kept).next().is_none() {
        return Ok(());
    }
    let parts = log.checkpoints.values().flatten();
    let (old, needed) = parts.partition(|part| part.version < first_kept);
    let old = read_sidecar_names(stores, log, old).await?;
    let needed = read_sidecar_names(stores, log, needed).await?;
    for entry in listed {
        if old.contains(&entry.key) && !needed.contains(&entry.key) {
            let name = format!("{SIDECAR_FOLDER}/{}", entry.key);
            let size = entry.stat.map_or(0, |stat| stat.size);
            // This position comes after the checkpoints that reference the sidecar.
            plan.push(&Candidate::in_delta_log(&name, size, first_kept))?;
        }
    }
    Ok(())
}
