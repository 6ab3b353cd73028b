//! The `TooManyOrphans` check. When most of a table's files look orphaned, the catalog is probably stale.

use std::collections::HashSet;

use super::scope::Scope;
use super::terms::Terms;
use crate::api::DeleteOrphanFilesSpec;
use crate::common::{Error, ErrorKind};
use crate::removal::{Keep, Plan};

const DEFAULT_MAX_DELETE_PERCENT: i32 = 50;
/// Up to this many orphans are never too many.
const FEW_ORPHANS: i64 = 1000;
const BATCH_ENTRIES: usize = 4096;

/// Fails if the finished plan deletes too large a share of the table's files.
///
/// Old metadata, and files that a Delta log has removed, are expected garbage and do not count as orphans. Files that
/// belong to something else do not count towards the total, so that a large neighbour cannot hide the problem.
pub fn check_orphan_share(
    plan: &mut Plan,
    scope: &Scope,
    terms: &Terms,
    spec: &DeleteOrphanFilesSpec,
    listed_files: i64,
) -> Result<(), Error> {
    let percent = spec
        .max_delete_percent
        .unwrap_or(DEFAULT_MAX_DELETE_PERCENT);
    let is_too_many = |orphans: i64, total: i64| {
        orphans > FEW_ORPHANS && orphans * 100 > total * i64::from(percent)
    };
    // The totals give an upper bound, which spares most scans a pass over the plan.
    if !is_too_many(plan.doomed.files, listed_files - plan.kept.files) {
        return Ok(());
    }

    let root = &scope.root;
    let metadata_keys: HashSet<&str> = terms
        .metadata_directories
        .iter()
        .filter_map(|directory| scope.key_of(directory))
        .collect();
    let mut orphans = 0;
    let mut total = listed_files;
    for batch in plan.batches(BATCH_ENTRIES)? {
        for file in batch? {
            match file.keep {
                Some(Keep::NestedTable | Keep::UnrecognizedPath | Keep::UsedByOtherTable) => {
                    total -= 1
                }
                Some(_) => {}
                None => {
                    let parent = file.key.rsplit_once('/').map_or("", |(parent, _)| parent);
                    let is_released = terms.released.contains(&root.join(&file.key).key());
                    orphans += i64::from(!is_released && !metadata_keys.contains(parent));
                }
            }
        }
    }
    if is_too_many(orphans, total) {
        return Err(Error::new(
            ErrorKind::TooManyOrphans,
            format!(
                "{orphans} of the table's {total} files in {root} look orphaned, which is more than {percent}%. Check that \
             the catalog is the one that writers use, read the report of a dry run with maxDeletePercent: 100, and \
             then raise maxDeletePercent."
            ),
        ));
    }
    Ok(())
}
