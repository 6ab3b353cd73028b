//! Nothing records a manifest list's length, and one that is cut between two blocks is valid Avro. Its snapshot's
//! totals are the only witness. Totals that are merely wrong are carried from parent to child; a cut is not.

use std::collections::{HashMap, HashSet};

use super::manifest::ManifestFile;
use super::metadata::{Snapshot, TableMetadata};
use super::{FormatError, absolute};
use crate::common::Error;
use crate::common::location::Location;

/// The table property in which a user lists the snapshots whose totals are wrong: their IDs, or `all`.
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

/// How many more files each snapshot's summary counts than its manifest list does.
#[derive(Default)]
pub struct Shortfalls(HashMap<i64, i64>);

impl Shortfalls {
    pub fn note(&mut self, snapshot: &Snapshot, manifests: &[ManifestFile]) {
        let listed = manifests
            .iter()
            .try_fold(0_i64, |sum, manifest| sum.checked_add(manifest.live_files?));
        if let (Some(total), Some(listed)) = (snapshot.summary.total_files(), listed) {
            self.0
                .insert(snapshot.snapshot_id, total.saturating_sub(listed));
        }
    }

    /// Each list that is cut short, and what shows it.
    pub fn cut_lists<'m>(&self, metadata: &'m TableMetadata) -> Vec<(&'m str, String)> {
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
        let cut = metadata
            .snapshots
            .iter()
            .filter(|snapshot| !trusted.contains(&snapshot.snapshot_id));
        let cut = cut.filter_map(|snapshot| {
            let (id, missing) = (snapshot.snapshot_id, shortfall(snapshot.snapshot_id)?);
            let problem = format!(
                "it names {missing} fewer files than the summary of snapshot {id} counts (if the list is whole and \
                 the summary is wrong, add {id} to the comma-separated table property {IGNORE_TOTALS}, or set that to \
                 \"all\" for a writer that keeps recording wrong totals)"
            );
            Some((snapshot.manifest_list.as_deref()?, problem))
        });
        cut.collect()
    }

    pub fn check(&self, metadata: &TableMetadata, holder: &Location) -> Result<(), Error> {
        match self.cut_lists(metadata).into_iter().next() {
            Some((list, problem)) => {
                Err(FormatError::Damaged(problem).in_file(&absolute(list, holder)?.to_location()))
            }
            None => Ok(()),
        }
    }
}
