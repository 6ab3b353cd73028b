//! Combines the task's options, the table's properties and each branch's settings into the cutoffs
//! and counts that an expiry applies.

use std::collections::BTreeSet;
use std::time::SystemTime;

use chrono::{DateTime, Utc};

use crate::api::retention::DEFAULT_SNAPSHOT_AGE;
use crate::api::task::ExpireSnapshotsSettings;
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::{SnapshotRef, TableMetadata};

/// A cutoff that is less than one hour ago needs `allowShortRetention`.
const SHORTEST_SAFE_AGE_MS: i64 = 3600 * 1000;

const MAX_SNAPSHOT_AGE: &str = "history.expire.max-snapshot-age-ms";
const MIN_SNAPSHOTS: &str = "history.expire.min-snapshots-to-keep";
const MAX_REF_AGE: &str = "history.expire.max-ref-age-ms";

/// The retention limits of one expiry. Every time is in milliseconds since the Unix epoch.
pub struct Limits {
    now: i64,
    /// No cutoff is later than this.
    latest_cutoff: i64,
    max_ref_age: Option<i64>,
    /// Time travel to this moment, and to every later one, must keep working.
    pub cutoff: i64,
    min_snapshots: i64,
    /// A streaming writer's latest commit is kept if it is newer than this.
    pub writer_marker_cutoff: i64,
    /// A staged snapshot that has not been published is kept if it is newer than this.
    pub staged_snapshot_cutoff: i64,
    /// The table properties that keep more than the task asked for.
    pub extended_by: BTreeSet<String>,
}

fn millis(time: SystemTime) -> i64 {
    DateTime::<Utc>::from(time).timestamp_millis()
}

/// Parses a table property that must be a whole number, if the table sets it.
fn numeric_property(table: &TableMetadata, key: &str) -> Result<Option<i64>, Error> {
    let Some(value) = table.properties.get(key) else {
        return Ok(None);
    };
    match value.parse::<i64>() {
        Ok(number) if number >= 0 => Ok(Some(number)),
        _ => {
            let message = format!("The table's {key} is {value:?}.");
            Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Set it to a whole number."))
        }
    }
}

fn retention_too_short(settings: &ExpireSnapshotsSettings) -> Error {
    let problem = match &settings.older_than {
        Some(older_than) => {
            format!("olderThan: {older_than} is less than one hour ago (m means minutes)")
        }
        None => format!("The table's {MAX_SNAPSHOT_AGE} is less than one hour"),
    };
    let message = format!(
        "{problem}, so a query in progress could lose its files and no history would be left to \
         roll back to."
    );
    Error::new(ErrorKind::RetentionTooShort, message)
        .with_hint("Set olderThan to 1h or more, or set allowShortRetention: true.")
}

impl Limits {
    /// Works out the limits, counting back from `started`.
    ///
    /// If both the task and the table set a limit, the one that keeps more applies, unless the task
    /// sets `overrideTableRetention`. Fails with `RetentionTooShort` if the requested cutoff is
    /// less than one hour ago and the task does not allow that.
    pub fn new(
        table: &TableMetadata,
        settings: &ExpireSnapshotsSettings,
        started: SystemTime,
    ) -> Result<Self, Error> {
        let now = millis(started);
        let task_cutoff = settings
            .older_than
            .as_ref()
            .map(|cutoff| millis(cutoff.at(started)));
        let table_cutoff =
            numeric_property(table, MAX_SNAPSHOT_AGE)?.map(|age| now.saturating_sub(age));
        let task_count = settings.retain_last.map(i64::from);
        let table_count = numeric_property(table, MIN_SNAPSHOTS)?;

        let default_cutoff = table_cutoff.unwrap_or(millis(started - DEFAULT_SNAPSHOT_AGE));
        let mut cutoff = task_cutoff.unwrap_or(default_cutoff);
        let mut extended_by = BTreeSet::new();
        if settings.keep_default_retention && default_cutoff < cutoff {
            cutoff = default_cutoff;
            if table_cutoff.is_some() {
                extended_by.insert(MAX_SNAPSHOT_AGE.to_owned());
            }
        }
        let mut min_snapshots = task_count.or(table_count).unwrap_or(1);
        // Even with a short retention, a snapshot that stops being current during the run must not
        // expire.
        let latest_cutoff = if settings.allow_short_retention {
            now
        } else {
            now - SHORTEST_SAFE_AGE_MS
        };
        // This is checked before the table's longer retention is applied. A user who meant three
        // months by `3m` probably expects more history than the table's retention keeps.
        if cutoff > latest_cutoff && !settings.allow_short_retention {
            return Err(retention_too_short(settings));
        }

        if !settings.override_table_retention {
            if let Some(earlier) = table_cutoff.filter(|on_table| *on_table < cutoff) {
                cutoff = earlier;
                extended_by.insert(MAX_SNAPSHOT_AGE.to_owned());
            }
            if let Some(larger) = table_count.filter(|on_table| *on_table > min_snapshots) {
                min_snapshots = larger;
                extended_by.insert(MIN_SNAPSHOTS.to_owned());
            }
        }
        Ok(Self {
            now,
            latest_cutoff,
            max_ref_age: numeric_property(table, MAX_REF_AGE)?,
            cutoff: cutoff.min(latest_cutoff),
            min_snapshots,
            writer_marker_cutoff: millis(started - settings.keep_writer_markers_for),
            staged_snapshot_cutoff: millis(started - settings.keep_staged_snapshots_for),
            extended_by,
        })
    }

    /// Returns the cutoff for a branch. The branch's own maximum age takes precedence.
    ///
    /// An age of less than one hour is raised to one hour instead of being refused, because no
    /// value of `olderThan` could correct it.
    pub fn cutoff_of(&self, branch: &SnapshotRef) -> i64 {
        branch.max_snapshot_age_ms.map_or(self.cutoff, |age| {
            self.now.saturating_sub(age).min(self.latest_cutoff)
        })
    }

    pub fn min_snapshots_of(&self, branch: &SnapshotRef) -> i64 {
        branch.min_snapshots_to_keep.unwrap_or(self.min_snapshots)
    }

    /// Returns the names of those settings of a branch that keep more than the task and the table
    /// ask for.
    pub fn extensions_of(&self, name: &str, branch: &SnapshotRef) -> Vec<String> {
        let mut settings = Vec::new();
        if self.cutoff_of(branch) < self.cutoff {
            settings.push(format!("max-snapshot-age-ms of branch {name}"));
        }
        if self.min_snapshots_of(branch) > self.min_snapshots {
            settings.push(format!("min-snapshots-to-keep of branch {name}"));
        }
        settings
    }

    /// Returns whether a branch or tag, whose snapshot was created at `created`, has passed its
    /// maximum age.
    pub fn is_ref_due(&self, reference: &SnapshotRef, created: i64) -> bool {
        reference
            .max_ref_age_ms
            .or(self.max_ref_age)
            .is_some_and(|age| created < self.now.saturating_sub(age))
    }
}
