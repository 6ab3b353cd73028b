//! Finds the snapshots that writers still need: the latest commits of streaming writers, and staged
//! write-audit-publish snapshots.
//!
//! A marker is the property with which a streaming writer records its progress in a snapshot's
//! summary.

use std::collections::HashSet;

use crate::api::task::ExpireSnapshotsSettings;
use crate::iceberg::metadata::{Snapshot, TableMetadata};
use crate::iceberg::summary::StreamingWriter;

fn has_flink_marker(snapshot: &Snapshot, settings: &ExpireSnapshotsSettings) -> bool {
    snapshot.summary.flink_checkpoint.is_some() && !settings.ignore_flink_checkpoints
}

/// Returns how many of a branch's `ancestors` its streaming writers need, counted from its head.
///
/// A writer that restarts follows the parents from the head until it finds its own marker. If it
/// finds none, it commits its last batch again, which duplicates rows. A gap in the ancestry would
/// hide the marker, so every later snapshot is needed too.
///
/// Each writer's latest marker is needed until it is older than `cutoff`. The branch's newest Flink
/// marker is needed at any age, because a job can be restored from a savepoint at any time.
pub fn count_needed_by_writers(
    ancestors: &[&Snapshot],
    settings: &ExpireSnapshotsSettings,
    cutoff: i64,
) -> usize {
    let newest_flink = ancestors
        .iter()
        .position(|snapshot| has_flink_marker(snapshot, settings));
    let mut needed = newest_flink.map_or(0, |index| index + 1);
    let mut seen = HashSet::new();
    for (index, snapshot) in ancestors.iter().enumerate() {
        for writer in snapshot.summary.streaming_writers() {
            let is_ignored = settings.ignore_flink_checkpoints
                && matches!(writer, StreamingWriter::Flink { .. });
            if seen.insert(writer) && !is_ignored && snapshot.time_ms() > cutoff {
                needed = needed.max(index + 1);
            }
        }
    }
    needed
}

/// Returns the table's newest snapshot with a Flink marker, even if it is on no branch. The orphan
/// scan needs it to tell which checkpoints have been committed.
pub fn newest_flink_marker(
    table: &TableMetadata,
    settings: &ExpireSnapshotsSettings,
) -> Option<i64> {
    let markers = table
        .snapshots
        .iter()
        .filter(|snapshot| has_flink_marker(snapshot, settings));
    markers
        .max_by_key(|snapshot| snapshot.time_ms())
        .map(|snapshot| snapshot.snapshot_id)
}

/// Returns the write-audit-publish snapshots that were staged after `cutoff` and have never been
/// published.
///
/// Publishing either makes the snapshot current on `main`, or cherry-picks it into a new snapshot
/// that names its source.
pub fn unpublished<'a>(
    table: &'a TableMetadata,
    main_ancestors: &[&Snapshot],
    cutoff: i64,
) -> Vec<&'a Snapshot> {
    let mut published: HashSet<i64> = main_ancestors
        .iter()
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    published.extend(table.snapshot_log.iter().map(|entry| entry.snapshot_id));
    let mut published_wap_ids = HashSet::new();
    for summary in table.snapshots.iter().map(|snapshot| &snapshot.summary) {
        // Several snapshots can share one `wap.id`, but a cherry-pick publishes only the snapshot
        // that it names.
        if let Some(source) = summary.source_snapshot_id {
            published.insert(source);
        } else if let Some(wap_id) = summary.published_wap_id.as_deref() {
            published_wap_ids.insert(wap_id);
        }
    }
    let is_waiting = |snapshot: &&Snapshot| {
        snapshot
            .summary
            .wap_id
            .as_deref()
            .is_some_and(|id| !published_wap_ids.contains(id))
            && !published.contains(&snapshot.snapshot_id)
            && snapshot.time_ms() > cutoff
    };
    table.snapshots.iter().filter(is_waiting).collect()
}

/// Returns how many of the ancestors of `main` are needed to publish the `staged` snapshots,
/// counted from its head.
///
/// An engine publishes a dynamic partition overwrite only if it can check every commit since that
/// snapshot's parent.
pub fn count_needed_to_publish(main_ancestors: &[&Snapshot], staged: &[&Snapshot]) -> usize {
    let overwrites = staged
        .iter()
        .filter(|snapshot| snapshot.summary.replaces_partitions);
    let parents: HashSet<i64> = overwrites
        .filter_map(|snapshot| snapshot.parent_snapshot_id)
        .collect();
    main_ancestors
        .iter()
        .rposition(|snapshot| parents.contains(&snapshot.snapshot_id))
        .map_or(0, |index| index + 1)
}
