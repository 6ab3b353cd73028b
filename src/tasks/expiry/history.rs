//! Which snapshots were current at some moment after a cutoff.

use std::collections::{HashMap, HashSet};

use crate::iceberg::metadata::{Snapshot, TableMetadata};

pub struct History<'a> {
    table: &'a TableMetadata,
    by_id: HashMap<i64, &'a Snapshot>,
    /// The time of each snapshot's latest child.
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

    /// `head` and its ancestors, newest first. The length is bounded, in case the parents form a cycle.
    pub fn ancestors(&self, head: &'a Snapshot) -> Vec<&'a Snapshot> {
        let ancestors = std::iter::successors(Some(head), |snapshot| {
            self.snapshot(snapshot.parent_snapshot_id?)
        });
        ancestors.take(self.by_id.len()).collect()
    }

    /// The snapshots that were current on `main` at `cutoff` or later, whether or not they are still its ancestors.
    ///
    /// Engines answer a query for a past time with the last entry of `snapshot-log` that is not later than that time.
    /// Removing a snapshot also removes every entry before its own from the log, here and in a REST server. So the
    /// entry that answers for the cutoff must be kept together with all that follow it, with no exception in between.
    pub fn current_on_main_since(&self, cutoff: i64) -> HashSet<i64> {
        let log = &self.table.snapshot_log;
        // A table that was replaced by an empty one has no entry for that moment, only the time of its last update.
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

    /// The snapshots that may have been current on `main` after `cutoff` although `snapshot-log` does not show it.
    ///
    /// Some writers and REST servers clear the log on `CREATE OR REPLACE`. The replaced head is then a snapshot without
    /// children that is older than the parentless snapshot with which the log begins. `in_ancestry` holds the snapshots
    /// that a branch or tag leads to, which have rules of their own.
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

    /// Whether a snapshot that no branch or tag leads to was created, or followed by a child, after `cutoff`.
    pub fn is_recent(&self, snapshot: &Snapshot, cutoff: i64) -> bool {
        snapshot.time_ms() >= cutoff
            || self
                .child_times
                .get(&snapshot.snapshot_id)
                .is_some_and(|time| *time > cutoff)
    }
}

/// How many of a branch's `ancestors`, from its head on, were its head at `cutoff` or later or are within the count.
pub fn count_retained(ancestors: &[&Snapshot], cutoff: i64, min_snapshots: i64) -> usize {
    let is_retained = |(newer, pair): &(i64, &[&Snapshot])| match pair {
        [next, snapshot] => {
            *newer < min_snapshots || snapshot.time_ms() >= cutoff || next.time_ms() > cutoff
        }
        _ => false,
    };
    1 + (1..)
        .zip(ancestors.windows(2))
        .take_while(is_retained)
        .count()
}
