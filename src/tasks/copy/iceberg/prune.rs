//! Deletes the files that an Iceberg replica has stopped referencing.
//!
//! Pruning never lists the table's directory. It considers only the files that a copy has put on a
//! list, so it cannot come across the files of another table in that directory.

use std::collections::{HashMap, HashSet};

use super::prune_lists::{FileList, ListState};
use crate::api::CopyTableResult;
use crate::common::location::{Location, LocationHash};
use crate::common::{Error, safeguard};
use crate::iceberg::table::IcebergTable;
use crate::removal::{KeepReason, OwnedLocations, Plan, guards};
use crate::replica::{ReplicaRecords, Target};
use crate::table::{ReferencedFiles, Table};
use crate::tasks::context::{Deletion, WriteContext};
use crate::tasks::copy::target_checks::check_not_promoted;

const BATCH_FILES: usize = 1024;

/// Deletes the files on `lists` that the replica does not reference, and then the finished lists.
///
/// `table` must have been loaded after the commit, and `referenced` must hold the files that it
/// references. A listed file is deleted only if all of these hold:
///
/// - Neither the replica's snapshots nor its metadata log reference it.
/// - No protecting list names it.
/// - It is in a location that the replica owns, and no other table may use it.
/// - No commit to the replica can still land, and the replica has neither changed nor been promoted
///   since `table` was loaded. These checks come last, because planning can take a long time.
///
/// A list is deleted only after its files, so the next copy finishes an interrupted prune.
pub async fn prune(
    context: &WriteContext,
    target: &Target,
    table: &IcebergTable,
    referenced: &ReferencedFiles,
    lists: &[(Location, ListState)],
    owned: OwnedLocations,
    result: &mut CopyTableResult,
) -> Result<(), Error> {
    if lists
        .iter()
        .all(|(_, state)| *state == ListState::Protecting)
    {
        return Ok(());
    }
    let context = context.for_table(&target.handle);
    let connection = &target.handle.connection;
    let replica = Table::from(table);
    let mut plan = Plan::new(connection, &replica, table.location.clone()).await?;
    let mut usage = add_listed_files(&mut plan, target, table, referenced, lists, owned).await?;
    if plan.to_delete.files > 0 {
        guards::check_no_other_format(connection, table).await?;
    }
    let ownership = &context.ownership;
    safeguard!(
        "pruning keeps what other tables use",
        context
            .unless_stopped(ownership.keep_files_of_other_tables(
                &context.table,
                &replica,
                None,
                &mut plan
            ))
            .await?,
        plan.is_checked_against_other_tables = true
    );
    usage.keep_lists_of_shared_files(&mut plan)?;

    context.check_none_can_land(&target.identity).await?;
    let records = ReplicaRecords::of(connection, &target.identity);
    check_not_promoted(&records, &target.identity).await?;
    if target.handle.load_iceberg().await?.pointer != table.pointer {
        tracing::info!("The replica has changed again, so pruning is left to the next copy.");
        return Ok(());
    }
    if plan.to_delete.files + plan.kept.files > 0 {
        let deletion = Deletion {
            task: "copyTable",
            details: serde_json::json!({}),
            ..Default::default()
        };
        let removed = context.access().remove(&replica, plan, deletion).await?;
        result.pruned_files = removed.deleted.files;
        result.kept_by_reason = removed.kept_by_reason.to_result();
        result.report_location = removed.report_location;
        if let Some(error) = removed.failure {
            return Err(error);
        }
    }
    for list in usage.finished_lists {
        connection.stores().delete_own_file(list).await?;
    }
    Ok(())
}

/// Tracks which lists are still needed after the plan has been applied.
#[derive(Default)]
struct ListUsage<'a> {
    /// The lists that can be deleted once the plan has been applied.
    finished_lists: Vec<&'a Location>,
    /// For each file in the plan, the list that it came from.
    list_of_file: HashMap<LocationHash, &'a Location>,
}

impl ListUsage<'_> {
    /// Keeps each list that names a file which the plan keeps for another table.
    ///
    /// The orphan scan skips replicas. So once the other table has stopped using such a file, only
    /// its list lets a later copy find and delete it.
    fn keep_lists_of_shared_files(&mut self, plan: &mut Plan) -> Result<(), Error> {
        let directory = plan.directory().clone();
        let mut needed_lists = HashSet::new();
        for batch in plan.batches(BATCH_FILES)? {
            for file in batch? {
                if file.keep != Some(KeepReason::UsedByOtherTable) {
                    continue;
                }
                let hash = file.referenced_as(&directory).location_hash();
                if let Some(list) = self.list_of_file.get(&hash) {
                    needed_lists.insert(list.location_hash());
                }
            }
        }
        self.finished_lists.retain(|list| {
            !safeguard!(
                "pruning retries the files that it kept for other tables",
                needed_lists.contains(&list.location_hash()),
                false
            )
        });
        Ok(())
    }
}

/// Adds the unreferenced files of `lists` to the plan. The protecting lists must come first.
async fn add_listed_files<'a>(
    plan: &mut Plan,
    target: &Target,
    table: &IcebergTable,
    referenced: &ReferencedFiles,
    lists: &'a [(Location, ListState)],
    mut owned: OwnedLocations,
) -> Result<ListUsage<'a>, Error> {
    let connection = &target.handle.connection;
    // The first mention of a file decides about it. The metadata log and the protecting lists come
    // first, so no later list can add their files to the plan.
    let mut decided: HashSet<LocationHash> = table
        .metadata_files()
        .iter()
        .filter_map(|file| Some(Location::parse(file).ok()?.location_hash()))
        .collect();
    let mut usage = ListUsage::default();
    for (list, state) in lists {
        let is_protecting = *state == ListState::Protecting;
        let mut must_keep_list = is_protecting;
        let content = connection.stores().read_record::<FileList>(list).await?;
        for (path, size) in content.unwrap_or_default().files {
            let Ok(file) = Location::parse(&path) else {
                continue;
            };
            if safeguard!(
                "pruning keeps the files that the replica references",
                referenced.contains(&file),
                false
            ) {
                must_keep_list = *state != ListState::PastGracePeriod;
                continue;
            }
            let is_first_mention = decided.insert(file.location_hash());
            if is_first_mention && !is_protecting {
                plan.push_from_metadata(connection, &mut owned, &path, size, true)
                    .await?;
                usage.list_of_file.insert(file.location_hash(), list);
            }
        }
        if !must_keep_list {
            usage.finished_lists.push(list);
        }
    }
    Ok(usage)
}
