//! Pruning a Delta replica is its vacuum, by the table's own retention, and the cleaning of its log, as far as the source's.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;

use super::sides::Sides;
use crate::api::CopyTableResult;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::Error;
use crate::delta::checkpoint::CheckpointSummary;
use crate::delta::log::{LOG_FOLDER, Log, LogFile, SIDECAR_FOLDER};
use crate::delta::table::DeltaTable;
use crate::removal::{Candidate, Plan, Provenance, VersionOrder, guards, orphans};
use crate::replica::delta_log;
use crate::storage::Stores;
use crate::table::Table;
use crate::tasks::context::{Deletion, WriteContext};
use crate::tasks::copy::access::check_not_promoted;

async fn sidecars_of(
    stores: &Stores,
    log: &Log,
    parts: Vec<&LogFile>,
) -> Result<BTreeSet<String>, Error> {
    let mut names = BTreeSet::new();
    for part in parts {
        names.extend(
            CheckpointSummary::read(stores, log.location_of(part))
                .await?
                .sidecars,
        );
    }
    Ok(names)
}

/// Adds what comes before the replica's last checkpoint that is no later than the start of the source's log.
async fn add_old_log(plan: &mut Plan, sides: &Sides, replica: &DeltaTable) -> Result<(), Error> {
    let log = replica.log.as_ref();
    let Some((start, _)) = log
        .checkpoints
        .range(..=sides.end.log.earliest_version())
        .next_back()
    else {
        return Ok(());
    };
    let mut old: Vec<_> = log
        .files
        .iter()
        .take_while(|file| file.version < *start)
        .map(|file| {
            (
                file.filename.clone(),
                file.location.size,
                VersionOrder::from_file_name(&file.filename, 0),
            )
        })
        .collect();
    if !old.is_empty() {
        let verdict =
            delta_log::check_consistency(&sides.target.handle.connection, replica).await?;
        verdict.require_consistent("The version was published, but the replica was not pruned.")?;
    }

    let (stores, folder) = (sides.stores(), log.folder.join(SIDECAR_FOLDER));
    let listed = stores.children_with_stats(&folder).await?;
    if !listed.is_empty() && log.checkpoints.range(..start).next().is_some() {
        // One that no checkpoint names may be waiting for its own.
        let spent = sidecars_of(
            stores,
            log,
            log.checkpoints
                .range(..start)
                .flat_map(|(_, parts)| parts)
                .collect(),
        )
        .await?;
        let needed = sidecars_of(
            stores,
            log,
            log.checkpoints
                .range(start..)
                .flat_map(|(_, parts)| parts)
                .collect(),
        )
        .await?;
        let after_checkpoints = VersionOrder::from_file_name(&start.to_string(), 0);
        let unneeded = listed
            .iter()
            .filter(|entry| spent.contains(&entry.key) && !needed.contains(&entry.key));
        old.extend(unneeded.map(|entry| {
            (
                format!("{SIDECAR_FOLDER}/{}", entry.key),
                entry.stat.map_or(0, |stat| stat.size.cast_unsigned()),
                after_checkpoints,
            )
        }));
    }
    old.into_iter().try_for_each(|(name, size, age)| {
        plan.push(&Candidate {
            directory: None,
            key: format!("{LOG_FOLDER}/{name}"),
            size: size.cast_signed(),
            provenance: Provenance::Superseded(age),
            ..Default::default()
        })
    })
}

pub async fn prune(
    context: &WriteContext,
    sides: &Sides,
    result: &mut CopyTableResult,
) -> Result<(), Error> {
    let context = context.for_table(&sides.target.handle);
    let identity = &sides.target.identity;
    context.check_not_paused()?;
    let plan = async {
        let replica = DeltaTable::load(sides.stores(), &identity.location).await?;
        // Nobody is there to raise the limit, and the log that would be wrong is the one that has just been verified.
        let settings = DeleteOrphanFilesSettings {
            max_delete_percent: Some(100),
            trash_keep_for: Some(Duration::ZERO),
            ..Default::default()
        };
        // The runner has checked only the source, so the replica gets the same checks here.
        let table = Table::from(&replica);
        guards::check_table(&table)?;
        let bounds =
            orphans::bounds(&context.table.connection, &settings, &table, sides.seen_at).await?;
        context.check_none_can_land(&table.identity()).await?;
        let mut planned = orphans::plan(&*context, &settings, table, bounds, sides.seen_at).await?;
        add_old_log(&mut planned.plan, sides, &replica).await?;
        check_not_promoted(&sides.records(), identity).await?;
        Ok(planned)
    };
    let planned = context.unless_stopped(plan.boxed()).await?;
    if planned.plan.to_delete.files == 0 {
        return Ok(());
    }
    let deletion = Deletion {
        task: "copyTable",
        details: planned.details,
        ..Default::default()
    };
    let removed = context
        .access()
        .remove(&planned.table, planned.plan, deletion)
        .await?;
    result.pruned_files = removed.deleted.files;
    result.kept_by_reason = removed.kept_by_reason.to_result();
    result.report_location = removed.report_location;
    removed.failure.map_or(Ok(()), Err)
}
