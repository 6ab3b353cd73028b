//! Only a file that a copy of ours has put on a list is ever pruned. The table's directory is not listed, so another
//! table in it is out of reach.

use std::collections::{HashMap, HashSet};

use super::lists::{FileList, Stage};
use crate::api::CopyTableResult;
use crate::common::location::{Location, LocationHash};
use crate::common::{Error, safeguard};
use crate::iceberg::table::IcebergTable;
use crate::removal::{KeepReason, OwnedLocations, Plan, guards};
use crate::replica::{ReplicaRecords, Target};
use crate::table::{ReferencedFiles, Table};
use crate::tasks::context::{Deletion, WriteContext};
use crate::tasks::copy::access::check_not_promoted;

const BATCH_FILES: usize = 1024;

/// Returns the lists that name a file which the plan keeps for another table.
fn lists_of_shared_files<'a>(
    plan: &mut Plan,
    listed_in: &HashMap<LocationHash, &'a Location>,
) -> Result<Vec<&'a Location>, Error> {
    let directory = plan.directory().clone();
    let mut lists = Vec::new();
    for batch in plan.batches(BATCH_FILES)? {
        for file in batch?
            .iter()
            .filter(|file| file.keep == Some(KeepReason::UsedByOtherTable))
        {
            lists.extend(
                listed_in
                    .get(&file.referenced_as(&directory).location_hash())
                    .copied(),
            );
        }
        lists.dedup_by_key(|list| list.location_hash());
    }
    Ok(lists)
}

/// `table` has been loaded since the commit, and `reached` holds the files that it references.
pub async fn prune(
    context: &WriteContext,
    target: &Target,
    table: &IcebergTable,
    reached: &ReferencedFiles,
    lists: &[(Location, Stage)],
    mut owned: OwnedLocations,
    result: &mut CopyTableResult,
) -> Result<(), Error> {
    let context = context.for_table(&target.handle);
    let (connection, stores) = (&target.handle.connection, target.handle.connection.stores());
    let records = ReplicaRecords::of(connection, &target.identity);
    if lists.iter().all(|(_, stage)| *stage == Stage::Guarding) {
        return Ok(());
    }
    let replica = Table::from(table);
    let mut plan = Plan::new(connection, &replica, table.location.clone()).await?;
    let mut spared: HashSet<_> = table
        .metadata_files()
        .iter()
        .filter_map(|file| Some(Location::parse(file).ok()?.location_hash()))
        .collect();
    let mut spent = Vec::new();
    let mut listed_in = HashMap::new();
    for (list, stage) in lists {
        let mut must_stay = *stage == Stage::Guarding;
        for (path, size) in stores
            .read_record::<FileList>(list)
            .await?
            .unwrap_or_default()
            .files
        {
            let Ok(file) = Location::parse(&path) else {
                continue;
            };
            if safeguard!(
                "pruning spares what the replica reaches",
                reached.contains(&file),
                false
            ) {
                must_stay = *stage != Stage::PastGrace;
            } else if spared.insert(file.location_hash()) && *stage != Stage::Guarding {
                plan.push_from_metadata(connection, &mut owned, &path, size, true)
                    .await?;
                listed_in.insert(file.location_hash(), list);
            }
        }
        spent.extend((!must_stay).then_some(list));
    }
    if plan.to_delete.files > 0 {
        guards::check_no_other_format(connection, table).await?;
    }
    // No scan visits a replica, so only its list lets a later copy delete a file that another table uses today.
    safeguard!(
        "pruning keeps what other tables use",
        context
            .unless_stopped(context.ownership.keep_files_of_other_tables(
                &context.table,
                &replica,
                None,
                &mut plan
            ))
            .await?,
        plan.is_checked_against_other_tables = true
    );
    let still_needed = lists_of_shared_files(&mut plan, &listed_in)?;
    spent.retain(|list| {
        !still_needed.iter().any(|needed| {
            safeguard!(
                "pruning returns to what it kept for other tables",
                needed.is_same_location(list),
                false
            )
        })
    });
    context.check_none_can_land(&target.identity).await?;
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
        removed.failure.map_or(Ok(()), Err)?;
    }
    for list in spent {
        stores.delete_own_file(list).await?;
    }
    Ok(())
}
