//! The lists of files that a later copy may prune from an Iceberg replica.
//!
//! Each list is written before the step that could leave its files unreferenced, so a crash cannot
//! leak a file. The state location has two folders of lists:
//!
//! - *Announced* lists name the files that a copy is about to write, and superseded metadata files.
//!   They are pruned only after the grace period.
//! - *Retired* lists name the files that the version about to be published stops referencing.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::replica_state::ReplicaState;
use crate::api::task::CopyTableSettings;
use crate::catalog::history::History;
use crate::catalog::request::Protocol;
use crate::common::location::{Location, LocationHash};
use crate::common::{Error, host, safeguard};
use crate::iceberg::metadata::hadoop_version;
use crate::iceberg::table::IcebergTable;
use crate::replica::relocation::RelocationPlan;
use crate::replica::{ReplicaRecords, Target};
use crate::state::replica::{is_file_list, new_file_list};
use crate::storage::record::RecordFormat;
use crate::storage::spool::Spool;
use crate::table::ReferencedFiles;

/// Keeps each list small enough to be read into memory.
const MAX_LIST_FILES: usize = 20_000;
/// For this long after a list was written, the copy that wrote it may still be running, and its
/// requests may still arrive.
const GRACE_PERIOD: Duration = Duration::from_hours(24);

/// Without pruning, lists up to this size are merged once there are more than a few.
const MAX_MERGED_LIST_BYTES: i64 = 1 << 20;
const MAX_UNMERGED_LISTS: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct FileList {
    /// Each file's location and size. The size is 0 if it is not known.
    pub files: Vec<(String, i64)>,
}

impl RecordFormat for FileList {
    const NAME: &str = "list of a replica's files";
    const REMEDY: &str = "remove the list, in which case its files are never pruned";
}

async fn write_lists(
    records: &ReplicaRecords<'_>,
    folder: Location,
    mut files: Spool<(String, i64)>,
) -> Result<(), Error> {
    for batch in files.batches(MAX_LIST_FILES)? {
        let location = new_file_list(&folder);
        let list = FileList { files: batch? };
        records.stores.write_record(&location, &list).await?;
    }
    Ok(())
}

/// Lists the files that a copy is about to write, so that they can be pruned if it never publishes.
pub async fn record_planned_files(
    target: &Target,
    plan: &mut RelocationPlan,
    metadata_file: Location,
) -> Result<(), Error> {
    let mut planned = Spool::default();
    let mut add = |file: Location, size: i64| -> Result<(), Error> {
        // Outside the replica's directory, a file of that name may belong to someone else.
        if safeguard!(
            "a copy lists its files before it writes them",
            target.identity.location.contains(&file),
            false
        ) {
            planned.push(&(file.to_string(), size))?;
        }
        Ok(())
    };
    // In Hadoop's layout, all copies compete for the same file name, and creating that file is the
    // commit. It can therefore never be left over.
    if hadoop_version(metadata_file.name()).is_none() {
        add(metadata_file, 0)?;
    }
    for file in plan.files_to_rewrite() {
        add(file.target_location()?, 0)?;
    }
    for batch in plan.verbatim_files.batches(MAX_LIST_FILES)? {
        for verbatim in batch? {
            add(verbatim.file.target_location()?, verbatim.size.unwrap_or(0))?;
        }
    }
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    write_lists(&records, records.state.announced_lists(), planned).await
}

/// Lists the files that the replica references now, but that its next version does not.
///
/// It lists nothing if another writer made the current version, because that version's files may
/// not be ours to delete.
pub async fn record_superseded_files(
    target: &Target,
    replica: &ReplicaState,
    next_files: &ReferencedFiles,
) -> Result<(), Error> {
    let Some(base) = &replica.base else {
        return Ok(());
    };
    if !replica.was_published_by_copy() {
        return Ok(());
    }
    // The whole metadata log is listed, because a second commit may land on the same base and drop
    // further entries. These files must wait for the grace period: in Hadoop's layout, a delayed
    // request would succeed in creating a version again if that version had been pruned.
    let mut metadata_files = Spool::default();
    for file in base.table.metadata_files() {
        metadata_files.push(&(file.to_owned(), 0))?;
    }
    let mut superseded = Spool::default();
    let files = &replica.files;
    let current_files = files.damaged.as_ref().unwrap_or(&files.trusted);
    current_files.for_each_file(|file| {
        // A routine copy releases no file, and knows only some of those that the replica keeps.
        let is_released = |location| !files.is_routine() && !next_files.contains(&location);
        if Location::parse(&file.path).is_ok_and(is_released) {
            superseded.push(&(file.path, file.size.unwrap_or(0)))?;
        }
        Ok(())
    })?;
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    write_lists(&records, records.state.announced_lists(), metadata_files).await?;
    write_lists(&records, records.state.retired_lists(), superseded).await
}

/// Lists the metadata files from the `last_recorded` one up to the current version of `table`.
///
/// A commit can land on a version that it was not planned on. If the metadata log is short, that
/// version may then drop out of the log before any copy has listed it. Nothing needs to be listed if
/// the replica was still at `last_recorded` when this copy was planned, and has at most one version
/// more now, because [`record_superseded_files`] covers that case.
pub async fn record_intermediate_versions(
    records: &ReplicaRecords<'_>,
    last_recorded: &str,
    replica: &ReplicaState,
    table: &IcebergTable,
) -> Result<(), Error> {
    let history = History::since(table, Some(last_recorded), records.stores).await?;
    let was_planned_on_last_recorded = replica
        .base
        .as_ref()
        .is_some_and(|base| base.table.pointer == last_recorded);
    if was_planned_on_last_recorded && history.versions.is_empty() {
        return Ok(());
    }
    let mut metadata_files = Spool::default();
    for version in history.versions {
        metadata_files.push(&(version.metadata_file, 0))?;
    }
    metadata_files.push(&(last_recorded.to_owned(), 0))?;
    write_lists(records, records.state.announced_lists(), metadata_files).await
}

/// Says how pruning treats the files on a list.
#[derive(Clone, Copy, PartialEq)]
pub enum ListState {
    /// Its files are kept, even if another list names them.
    Protecting,
    /// Its unreferenced files are deleted. If it also names referenced files, the list is kept,
    /// because the commit that releases them may still be on its way.
    Recent,
    /// Its unreferenced files are deleted, and then so is the list.
    PastGracePeriod,
}

/// Returns the lists that pruning must read, with the protecting ones first.
///
/// `observed_at` is a time before the source was loaded. `is_latest` says whether the copy has
/// published the source's current version. If it has not, announced lists are left out, because the
/// source may still reference their files.
pub async fn find_due_lists(
    target: &Target,
    observed_at: SystemTime,
    is_latest: bool,
) -> Result<Vec<(Location, ListState)>, Error> {
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    let cutoff_micros = DateTime::<Utc>::from(observed_at - GRACE_PERIOD).timestamp_micros();
    // A REST request cannot assert its whole base version. A delayed duplicate of an earlier
    // request can therefore add a snapshot or statistics again, and their files must still exist.
    let can_land_twice = safeguard!(
        "pruning under REST waits a day",
        target.handle.protocol() == Protocol::Update,
        false
    );
    let mut lists = Vec::new();
    for (folder, is_retired) in [
        (records.state.retired_lists(), true),
        (records.state.announced_lists(), false),
    ] {
        for entry in records.stores.children_with_stats(&folder).await? {
            if !is_file_list(&entry.key) {
                continue;
            }
            let is_old = entry
                .stat
                .is_some_and(|stat| stat.modified_micros < cutoff_micros);
            let is_due = is_retired || (is_old && is_latest);
            if !is_due {
                continue;
            }
            let state = if is_old {
                ListState::PastGracePeriod
            } else if can_land_twice {
                ListState::Protecting
            } else {
                ListState::Recent
            };
            lists.push((folder.join(&entry.key), state));
        }
    }
    lists.sort_by_key(|(_, state)| *state != ListState::Protecting);
    Ok(lists)
}

/// Returns the lists that are older than `age`, and small enough to be merged, if they are many.
async fn find_lists_to_merge(
    records: &ReplicaRecords<'_>,
    age: Duration,
) -> Result<Vec<Location>, Error> {
    let cutoff_micros = micros_ago(age);
    let mut lists = Vec::new();
    for folder in [
        records.state.retired_lists(),
        records.state.announced_lists(),
    ] {
        for entry in records.stores.children_with_stats(&folder).await? {
            let is_mergeable = entry.stat.is_some_and(|stat| {
                stat.modified_micros < cutoff_micros && stat.size <= MAX_MERGED_LIST_BYTES
            });
            if is_mergeable && is_file_list(&entry.key) {
                lists.push(folder.join(&entry.key));
            }
        }
    }
    if lists.len() <= MAX_UNMERGED_LISTS {
        lists.clear();
    }
    Ok(lists)
}

fn micros_ago(age: Duration) -> i64 {
    let age_micros = i64::try_from(age.as_micros()).unwrap_or(i64::MAX);
    host::utc_now()
        .timestamp_micros()
        .saturating_sub(age_micros)
}

/// Returns true if the lists should not wait for the next full verification.
///
/// Every copy writes announced lists, so those count only once they have waited for longer than the
/// interval between two verifications. A retired list is left by a prune that did not finish.
pub async fn need_attention(target: &Target, settings: &CopyTableSettings) -> Result<bool, Error> {
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    let overdue_age = GRACE_PERIOD.saturating_add(settings.verify_interval);
    if !settings.prune {
        return Ok(!find_lists_to_merge(&records, overdue_age).await?.is_empty());
    }
    let waits_a_day = target.handle.protocol() == Protocol::Update;
    let retired_cutoff = if waits_a_day {
        micros_ago(overdue_age)
    } else {
        i64::MAX
    };
    for (folder, cutoff_micros) in [
        (records.state.retired_lists(), retired_cutoff),
        (records.state.announced_lists(), micros_ago(overdue_age)),
    ] {
        let mut entries = records
            .stores
            .children_with_stats(&folder)
            .await?
            .into_iter();
        if entries.any(|entry| {
            is_file_list(&entry.key)
                && entry
                    .stat
                    .is_some_and(|stat| stat.modified_micros < cutoff_micros)
        }) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Replaces many old lists by few, which name only the files that the replica does not reference.
/// A later copy with `prune` can thus still delete those files.
pub async fn merge_old_lists(
    target: &Target,
    table: &IcebergTable,
    referenced: &ReferencedFiles,
) -> Result<(), Error> {
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    let lists = find_lists_to_merge(&records, GRACE_PERIOD).await?;
    // The copy that drops a file from the metadata log lists it again.
    let metadata_files = table.metadata_files().into_iter().flat_map(Location::parse);
    let mut skipped: HashSet<LocationHash> =
        metadata_files.map(|file| file.location_hash()).collect();
    let mut unreferenced = Spool::default();
    for list in &lists {
        let content = records.stores.read_record::<FileList>(list).await?;
        for (path, size) in content.unwrap_or_default().files {
            if Location::parse(&path).is_ok_and(|file| {
                !referenced.contains(&file) && skipped.insert(file.location_hash())
            }) {
                unreferenced.push(&(path, size))?;
            }
        }
    }
    write_lists(&records, records.state.announced_lists(), unreferenced).await?;
    for list in &lists {
        records.stores.delete_own_file(list).await?;
    }
    Ok(())
}
