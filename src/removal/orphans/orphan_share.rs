//! The `TooManyOrphans` check. If most of a table's files look orphaned, the catalog probably
//! points to an old version of the table.

use std::collections::HashSet;

use super::findings::Findings;
use super::scope::Scope;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::{Error, ErrorKind};
use crate::removal::{KeepReason, Plan};

const DEFAULT_MAX_DELETE_PERCENT: i32 = 50;
/// The check passes for up to this many orphans, whatever their share.
const ALWAYS_ALLOWED_ORPHANS: i64 = 1000;
const BATCH_ENTRIES: usize = 4096;

/// Fails if the finished plan deletes too large a share of the table's files.
///
/// Old metadata and the files that a Delta log has removed are expected garbage, so they do not
/// count as orphans. Files that belong to something else do not count towards the total, so that
/// another large table in the directory cannot hide the problem.
pub fn check_orphan_share(
    plan: &mut Plan,
    scope: &Scope,
    findings: &Findings,
    settings: &DeleteOrphanFilesSettings,
    listed_files: i64,
) -> Result<(), Error> {
    let percent = settings
        .max_delete_percent
        .unwrap_or(DEFAULT_MAX_DELETE_PERCENT);
    let is_too_many = |orphans: i64, total: i64| {
        orphans > ALWAYS_ALLOWED_ORPHANS && orphans * 100 > total * i64::from(percent)
    };
    // The plan's counts give an upper bound for the share, so most scans need not read the plan.
    if !is_too_many(plan.to_delete.files, listed_files - plan.kept.files) {
        return Ok(());
    }

    let root = &scope.root;
    let metadata_keys: HashSet<&str> = findings
        .metadata_directories
        .iter()
        .filter_map(|directory| scope.key_of(directory))
        .collect();
    let mut orphans = 0;
    let mut total = listed_files;
    for batch in plan.batches(BATCH_ENTRIES)? {
        for file in batch? {
            match file.keep {
                Some(
                    KeepReason::NestedTable
                    | KeepReason::UnrecognizedPath
                    | KeepReason::UsedByOtherTable,
                ) => total -= 1,
                Some(_) => {}
                None => {
                    let parent = file.key.rsplit_once('/').map_or("", |(parent, _)| parent);
                    let is_released = findings
                        .released
                        .contains(&root.join(&file.key).location_hash());
                    if !is_released && !metadata_keys.contains(parent) {
                        orphans += 1;
                    }
                }
            }
        }
    }
    if is_too_many(orphans, total) {
        let message = format!(
            "{orphans} of the table's {total} files in {root} look orphaned, which is more than \
             {percent}%."
        );
        return Err(Error::new(ErrorKind::TooManyOrphans, message).with_hint(
            "Check that the catalog is the one that writers use, read the report of a dry run \
             with maxDeletePercent: 100, and then raise maxDeletePercent.",
        ));
    }
    Ok(())
}
