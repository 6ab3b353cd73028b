//! Selects the snapshots and refs that expire. `docs/tasks/expire-snapshots.md` lists the rules,
//! and says how they differ from those of Iceberg's Java library.

use std::collections::{BTreeSet, HashSet};
use std::time::SystemTime;

use super::history::{self, History};
use super::limits::Limits;
use super::writers;
use crate::api::task::ExpireSnapshotsSettings;
use crate::common::{Error, safeguard};
use crate::iceberg::change::Change;
use crate::iceberg::metadata::{Snapshot, TableMetadata};

const MAIN: &str = "main";
/// Limits [`Selection::extended_by`]. It is stored in a run's status, which must stay small however
/// many branches the table has.
const MAX_NAMED_SETTINGS: usize = 10;

/// What expires, and why more is kept than the task's own `olderThan` and `retainLast` would keep.
#[derive(Default)]
pub struct Selection {
    pub change: Change,
    /// The table properties and branch settings that keep more than the task asked for.
    pub extended_by: BTreeSet<String>,
    /// The number of snapshots that are kept only for a streaming writer.
    pub kept_for_writers: usize,
    /// The number of snapshots that are kept only so that a staged snapshot can be published.
    pub kept_for_publishing: usize,
}

/// Returns the ids of the first `count` snapshots.
fn first_ids(snapshots: &[&Snapshot], count: usize) -> Vec<i64> {
    snapshots
        .iter()
        .take(count)
        .map(|snapshot| snapshot.snapshot_id)
        .collect()
}

/// Adds `ids` to `kept`, and returns how many of them it did not contain before.
fn keep_also(kept: &mut HashSet<i64>, ids: impl IntoIterator<Item = i64>) -> usize {
    let before = kept.len();
    kept.extend(ids);
    kept.len() - before
}

/// Selects the snapshots and refs of `table` that expire at `now`. It reads no file.
///
/// A ref other than `main` is removed once it has passed its maximum age. A snapshot expires only
/// if none of these rules keeps it. Each rule can only add to the kept snapshots:
///
/// 1. It is the current snapshot, or the head of a remaining branch or tag.
/// 2. It is an ancestor of a branch, and is within that branch's age or count.
/// 3. It was current on `main` after the cutoff, or follows such a snapshot on `main`.
/// 4. It belongs to no branch or tag, but was created or got a child after the cutoff.
/// 5. A streaming writer needs it to find its latest commit.
/// 6. It is staged for write-audit-publish, or is needed to publish such a snapshot.
pub fn select(
    table: &TableMetadata,
    settings: &ExpireSnapshotsSettings,
    now: SystemTime,
) -> Result<Selection, Error> {
    let limits = Limits::new(table, settings, now)?;
    let history = History::of(table);
    let refs = table.refs();
    let main_cutoff = refs
        .get(MAIN)
        .map_or(limits.cutoff, |main| limits.cutoff_of(main));
    let recently_current = safeguard!(
        "a snapshot ages from when it stopped being current",
        history.current_on_main_since(main_cutoff),
        HashSet::new()
    );

    let mut selection = Selection {
        extended_by: limits.extended_by.clone(),
        ..Default::default()
    };
    let mut kept: HashSet<i64> = table.current_snapshot_id().into_iter().collect();
    let mut for_writers: HashSet<i64> = writers::newest_flink_marker(table, settings)
        .into_iter()
        .collect();
    let mut in_ancestry = HashSet::new();
    let mut main_ancestors = Vec::new();
    for (name, reference) in refs {
        let Some(head) = history.snapshot(reference.snapshot_id) else {
            continue;
        };
        if name != MAIN && limits.is_ref_due(&reference, head.time_ms()) {
            selection.change.refs.insert(name);
            continue;
        }
        let ancestors = if reference.is_tag() {
            vec![head]
        } else {
            history.ancestors(head)
        };
        let retained = history::count_retained(
            &ancestors,
            limits.cutoff_of(&reference),
            limits.min_snapshots_of(&reference),
        );
        kept.extend(first_ids(&ancestors, retained));
        let needed_by_writers = safeguard!(
            "an expiry keeps a stream's last commit",
            writers::count_needed_by_writers(&ancestors, settings, limits.writer_marker_cutoff),
            0
        );
        for_writers.extend(first_ids(&ancestors, needed_by_writers));
        in_ancestry.extend(first_ids(&ancestors, ancestors.len()));
        if selection.extended_by.len() < MAX_NAMED_SETTINGS {
            selection
                .extended_by
                .extend(limits.extensions_of(&name, &reference));
        }
        if name == MAIN {
            main_ancestors = ancestors;
        }
    }

    // An incremental reader that is at an earlier head needs all commits that follow it. After a
    // fast-forward, some of those were never current themselves.
    let oldest_current = main_ancestors
        .iter()
        .rposition(|snapshot| recently_current.contains(&snapshot.snapshot_id));
    kept.extend(first_ids(&main_ancestors, oldest_current.unwrap_or(0)));
    kept.extend(recently_current);
    kept.extend(history.replaced_without_log_since(main_cutoff, &in_ancestry));
    for snapshot in &table.snapshots {
        if !in_ancestry.contains(&snapshot.snapshot_id)
            && history.is_recent(snapshot, limits.cutoff)
        {
            kept.insert(snapshot.snapshot_id);
        }
    }

    selection.kept_for_writers = keep_also(&mut kept, for_writers);
    let staged = safeguard!(
        "an expiry keeps staged snapshots",
        writers::unpublished(table, &main_ancestors, limits.staged_snapshot_cutoff),
        Vec::new()
    );
    let mut for_publishing = first_ids(
        &main_ancestors,
        writers::count_needed_to_publish(&main_ancestors, &staged),
    );
    for_publishing.extend(staged.iter().map(|snapshot| snapshot.snapshot_id));
    selection.kept_for_publishing = keep_also(&mut kept, for_publishing);

    let all = table.snapshots.iter().map(|snapshot| snapshot.snapshot_id);
    selection.change.snapshots = all.filter(|id| !kept.contains(id)).collect();
    Ok(selection)
}
