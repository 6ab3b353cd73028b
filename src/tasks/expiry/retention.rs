//! Which snapshots and refs expire: Java's `RemoveSnapshots`, with the additions that `docs/snapshot-expiry.md` lists.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use chrono::{DateTime, Utc};

use crate::api::{ExpireSnapshotsSpec, Failure, Reason, duration};
use crate::iceberg::change::Change;
use crate::iceberg::metadata::{Snapshot, TableMetadata};

const DEFAULT_MAX_SNAPSHOT_AGE_MS: i64 = 5 * 24 * 3600 * 1000;

fn millis(time: SystemTime) -> i64 {
    DateTime::<Utc>::from(time).timestamp_millis()
}

fn property(table: &TableMetadata, name: &str) -> Result<Option<i64>, Failure> {
    let key = format!("history.expire.{name}");
    let parse = |value: &String| {
        value.parse().ok().filter(|number| *number >= 0).ok_or_else(|| {
            Reason::UnsupportedTable.because(format!("The table's {key} is {value:?}. Set it to a whole number."))
        })
    };
    table.properties.get(&key).map(parse).transpose()
}

/// The task's setting or the table's, and where there are both, the one that keeps more.
fn stricter(
    asked: Option<i64>,
    on_table: Option<i64>,
    overrides: bool,
    keeps_more: fn(i64, i64) -> i64,
) -> Option<i64> {
    match (asked, on_table) {
        (Some(asked), Some(on_table)) if !overrides => Some(keeps_more(asked, on_table)),
        _ => asked.or(on_table),
    }
}

pub fn select(table: &TableMetadata, spec: &ExpireSnapshotsSpec, now: SystemTime) -> Result<Change, Failure> {
    let asked = spec.older_than.as_deref().map(|text| duration::parse_cutoff(text, now)).transpose();
    let (asked, now) = (asked.map_err(|error| Reason::InvalidSpec.because(error))?.map(millis), millis(now));
    let ago = |age: i64| now.saturating_sub(age);
    let cutoff =
        stricter(asked, property(table, "max-snapshot-age-ms")?.map(ago), spec.override_table_retention, i64::min);
    // What is committed while we run is never old.
    let cutoff = cutoff.unwrap_or(ago(DEFAULT_MAX_SNAPSHOT_AGE_MS)).min(now);
    let on_table = property(table, "min-snapshots-to-keep")?;
    let fewest =
        stricter(spec.retain_last.map(i64::from), on_table, spec.override_table_retention, i64::max).unwrap_or(1);
    let max_ref_age = property(table, "max-ref-age-ms")?;

    let by_id: HashMap<i64, &Snapshot> =
        table.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect();
    let mut change = Change::default();
    let (mut kept, mut in_ancestry) = (HashSet::new(), HashSet::new());
    for (name, head) in table.refs() {
        let Some(&target) = by_id.get(&head.snapshot_id) else { continue };
        if name != "main" && head.max_ref_age_ms.or(max_ref_age).is_some_and(|age| target.time() < ago(age)) {
            change.refs.insert(name);
            continue;
        }
        // Bounded, in case the parents form a circle.
        let ancestors =
            std::iter::successors(Some(target), |snapshot| by_id.get(&snapshot.parent_snapshot_id?).copied());
        let ancestors: Vec<&Snapshot> = ancestors.take(if head.is_tag() { 1 } else { by_id.len() }).collect();
        let (cutoff, fewest) =
            (head.max_snapshot_age_ms.map_or(cutoff, ago), head.min_snapshots_to_keep.unwrap_or(fewest));
        let by_rule =
            (0..).zip(&ancestors).take_while(|(newer, snapshot)| *newer < fewest || snapshot.time() >= cutoff).count();
        // A restoring Flink job looks for its marker by following parents from the head, so the way there stays too.
        let to_marker =
            ancestors.iter().position(|snapshot| has_flink_marker(snapshot, spec)).map_or(0, |place| place + 1);
        kept.extend(ancestors[..by_rule.max(to_marker).max(1)].iter().map(|snapshot| snapshot.snapshot_id));
        in_ancestry.extend(ancestors.iter().map(|snapshot| snapshot.snapshot_id));
    }
    let newest_marker = table
        .snapshots
        .iter()
        .filter(|snapshot| has_flink_marker(snapshot, spec))
        .max_by_key(|snapshot| snapshot.time());
    kept.extend(newest_marker.map(|snapshot| snapshot.snapshot_id).into_iter().chain(table.current_snapshot_id()));

    let expires = |snapshot: &&Snapshot| {
        !kept.contains(&snapshot.snapshot_id)
            && (in_ancestry.contains(&snapshot.snapshot_id) || snapshot.time() < cutoff)
    };
    change.snapshots = table.snapshots.iter().filter(expires).map(|snapshot| snapshot.snapshot_id).collect();
    Ok(change)
}

fn has_flink_marker(snapshot: &Snapshot, spec: &ExpireSnapshotsSpec) -> bool {
    snapshot.summary.flink_checkpoint.is_some() && !spec.ignore_flink_checkpoints
}
