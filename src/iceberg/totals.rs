//! Detects truncated manifest lists.
//!
//! Nothing records the length of a manifest list, and a list that is truncated between two blocks
//! is still valid Avro. The only evidence is that the totals in the snapshot's summary count more
//! files than the list does.
//!
//! Some writers record wrong totals. A writer computes a snapshot's totals from those of its
//! parent, so a wrong total gives parent and child the same shortfall. A truncated list affects
//! only one snapshot.

use std::collections::{HashMap, HashSet};

use super::manifest::ManifestFile;
use super::metadata::{Snapshot, TableMetadata};
use super::{FormatError, parse_absolute};
use crate::common::Error;
use crate::common::location::Location;

/// The table property in which a user lists the ids of snapshots with wrong totals, or `all`.
const IGNORE_TOTALS: &str = "lakewarden.ignore-snapshot-totals";

fn ignored_snapshots(metadata: &TableMetadata) -> HashSet<i64> {
    let Some(listed) = metadata.properties.get(IGNORE_TOTALS) else {
        return HashSet::new();
    };
    if listed.trim().eq_ignore_ascii_case("all") {
        return metadata
            .snapshots
            .iter()
            .map(|snapshot| snapshot.snapshot_id)
            .collect();
    }
    listed
        .split(',')
        .filter_map(|id| id.trim().parse().ok())
        .collect()
}

/// Returns the snapshots with these ids, and their parents and children. Those are the ones whose
/// manifest lists show whether the lists of the given snapshots are complete.
pub fn with_neighbours<'m>(metadata: &'m TableMetadata, ids: &HashSet<i64>) -> Vec<&'m Snapshot> {
    let given = metadata.snapshots.iter();
    let given = given.filter(|snapshot| ids.contains(&snapshot.snapshot_id));
    let parents: HashSet<i64> = given
        .filter_map(|snapshot| snapshot.parent_snapshot_id)
        .collect();
    let is_needed = |snapshot: &&Snapshot| {
        let is_child = snapshot
            .parent_snapshot_id
            .is_some_and(|id| ids.contains(&id));
        is_child || ids.contains(&snapshot.snapshot_id) || parents.contains(&snapshot.snapshot_id)
    };
    metadata.snapshots.iter().filter(is_needed).collect()
}

/// For each snapshot id, how many more files the summary counts than the manifest list does.
#[derive(Default)]
pub struct FileCountCheck(HashMap<i64, i64>);

impl FileCountCheck {
    /// Records a snapshot's shortfall, if both its summary and its manifest list have file counts.
    pub fn record(&mut self, snapshot: &Snapshot, manifests: &[ManifestFile]) {
        let listed = manifests
            .iter()
            .try_fold(0_i64, |sum, manifest| sum.checked_add(manifest.live_files?));
        if let (Some(total), Some(listed)) = (snapshot.summary.total_files(), listed) {
            self.0
                .insert(snapshot.snapshot_id, total.saturating_sub(listed));
        }
    }

    /// Returns the path of each truncated manifest list, with a description of the evidence.
    pub fn truncated_lists<'m>(&self, metadata: &'m TableMetadata) -> Vec<(&'m str, String)> {
        let shortfall = |id: i64| self.0.get(&id).copied().filter(|missing| *missing > 0);
        let mut trusted = ignored_snapshots(metadata);
        for snapshot in &metadata.snapshots {
            if let Some(parent) = snapshot
                .parent_snapshot_id
                .filter(|id| shortfall(*id) == shortfall(snapshot.snapshot_id))
            {
                trusted.extend([parent, snapshot.snapshot_id]);
            }
        }
        let mut truncated = Vec::new();
        for snapshot in &metadata.snapshots {
            let id = snapshot.snapshot_id;
            if trusted.contains(&id) {
                continue;
            }
            if let (Some(missing), Some(list)) = (shortfall(id), &snapshot.manifest_list) {
                let problem = format!(
                    "it names {missing} fewer files than the summary of snapshot {id} counts (if \
                     the list is complete and the summary is wrong, add {id} to the \
                     comma-separated table property {IGNORE_TOTALS}, or set that property to \
                     \"all\" if a writer keeps recording wrong totals)"
                );
                truncated.push((list.as_str(), problem));
            }
        }
        truncated
    }

    /// Fails if any of the recorded manifest lists is truncated.
    pub fn check(&self, metadata: &TableMetadata, metadata_file: &Location) -> Result<(), Error> {
        self.check_some(metadata, metadata_file, |_| true)
    }

    /// Fails if a list whose path `is_checked` accepts is truncated. The lists of its snapshot's
    /// parent and children must have been recorded.
    pub fn check_some(
        &self,
        metadata: &TableMetadata,
        metadata_file: &Location,
        is_checked: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let mut truncated = self.truncated_lists(metadata).into_iter();
        match truncated.find(|(list, _)| is_checked(list)) {
            Some((list, problem)) => Err(FormatError::Damaged(problem)
                .in_file(&parse_absolute(list, metadata_file)?.to_location())),
            None => Ok(()),
        }
    }
}
