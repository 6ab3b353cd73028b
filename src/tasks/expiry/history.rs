//! Works out which snapshots were current at some moment after a cutoff.
//!
//! A snapshot's age counts from the moment when it stopped being current, and not from its
//! creation. A query that started just before that moment may still be reading it. All times are in
//! milliseconds since the Unix epoch.

use std::collections::{HashMap, HashSet};

use crate::iceberg::metadata::{Snapshot, TableMetadata};

/// An index over a table's snapshots and their parents.
pub struct History<'a> {
    table: &'a TableMetadata,
    by_id: HashMap<i64, &'a Snapshot>,
    /// The creation time of each snapshot's latest child.
    child_times: HashMap<i64, i64>,
}

impl<'a> History<'a> {
    pub fn of(table: &'a TableMetadata) -> Self {
        let by_id = table
            .snapshots
            .iter()
            .map(|snapshot| (snapshot.snapshot_id, snapshot))
            .collect();
        let mut child_times = HashMap::new();
        for snapshot in &table.snapshots {
            if let Some(parent) = snapshot.parent_snapshot_id {
                let latest = child_times.entry(parent).or_insert(snapshot.time_ms());
                *latest = snapshot.time_ms().max(*latest);
            }
        }
        Self {
            table,
            by_id,
            child_times,
        }
    }

    pub fn snapshot(&self, id: i64) -> Option<&'a Snapshot> {
        self.by_id.get(&id).copied()
    }

    /// Returns `head` and its ancestors, newest first. The length is bounded, in case the parents
    /// form a cycle.
    pub fn ancestors(&self, head: &'a Snapshot) -> Vec<&'a Snapshot> {
        let ancestors = std::iter::successors(Some(head), |snapshot| {
            self.snapshot(snapshot.parent_snapshot_id?)
        });
        ancestors.take(self.by_id.len()).collect()
    }

    /// Returns the snapshots that were current on `main` at `cutoff` or later, whether or not they
    /// are still its ancestors.
    ///
    /// Engines answer a query for a past time with the last entry of `snapshot-log` that is not
    /// later than that time. Removing a snapshot also removes every entry before its own from the
    /// log, both here and in a REST server. The entry that applies at the cutoff must therefore be
    /// kept, together with every entry that follows it.
    pub fn current_on_main_since(&self, cutoff: i64) -> HashSet<i64> {
        let log = &self.table.snapshot_log;
        // When a table is replaced by an empty one, the log gets no entry. Only the time of the
        // last update shows when that happened.
        if self.table.current_snapshot_id().is_none() && self.table.last_updated_ms <= cutoff {
            return HashSet::new();
        }
        let at_cutoff = log
            .iter()
            .rposition(|entry| entry.timestamp_ms <= cutoff)
            .unwrap_or(0);
        log.iter()
            .skip(at_cutoff)
            .map(|entry| entry.snapshot_id)
            .collect()
    }

    /// Returns the snapshots that may have been current on `main` after `cutoff`, although
    /// `snapshot-log` does not show it.
    ///
    /// Some writers and REST servers clear the log on `CREATE OR REPLACE`. The log then begins with
    /// a snapshot that has no parent, and the replaced head is a snapshot that has no children.
    /// `in_ancestry` holds the snapshots of branches and tags and the branches' ancestors. They are
    /// left out, because other rules apply to them.
    pub fn replaced_without_log_since(&self, cutoff: i64, in_ancestry: &HashSet<i64>) -> Vec<i64> {
        let former_heads = self.table.snapshots.iter().filter(|snapshot| {
            !in_ancestry.contains(&snapshot.snapshot_id)
                && !self.child_times.contains_key(&snapshot.snapshot_id)
        });
        let first_known = match (
            self.table.snapshot_log.first(),
            self.table.current_snapshot_id(),
        ) {
            (Some(entry), _) => self.snapshot(entry.snapshot_id),
            (None, Some(current)) => self
                .snapshot(current)
                .and_then(|head| self.ancestors(head).pop()),
            (None, None) if self.table.last_updated_ms > cutoff => {
                let newest = former_heads.max_by_key(|snapshot| snapshot.time_ms());
                return newest.iter().map(|snapshot| snapshot.snapshot_id).collect();
            }
            (None, None) => None,
        };
        match first_known {
            Some(first) if first.parent_snapshot_id.is_none() && first.time_ms() > cutoff => {
                former_heads.map(|snapshot| snapshot.snapshot_id).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns whether a snapshot was created, or got a child, after `cutoff`. This applies to
    /// the snapshots that belong to no branch or tag.
    pub fn is_recent(&self, snapshot: &Snapshot, cutoff: i64) -> bool {
        snapshot.time_ms() >= cutoff
            || self
                .child_times
                .get(&snapshot.snapshot_id)
                .is_some_and(|time| *time > cutoff)
    }
}

/// Returns how many of a branch's `ancestors` are retained, counted from its head.
///
/// The head is always retained. An older snapshot is retained if it is among the newest
/// `min_snapshots`, or if it was the head at `cutoff` or later. The first snapshot that is neither
/// ends the count.
pub fn count_retained(ancestors: &[&Snapshot], cutoff: i64, min_snapshots: i64) -> usize {
    let mut retained = 1;
    for (child, snapshot) in ancestors.iter().zip(ancestors.iter().skip(1)) {
        let is_within_count = (retained as i64) < min_snapshots;
        let was_recently_head = snapshot.time_ms() >= cutoff || child.time_ms() > cutoff;
        if !is_within_count && !was_recently_head {
            break;
        }
        retained += 1;
    }
    retained
}
