//! The source's `snapshot-log`, and the invariants for the snapshots that an expiry must keep.

use std::time::Duration;

use serde_json::{Value, json};

use super::machine::Clock;
use super::metadata::{branch_head, find_snapshot};
use super::oracle::array_field;
use super::world::{CheckResult, Side, World};

/// The snapshot summary key by which a Spark streaming query finds its last commit.
pub const STREAMING_QUERY_ID: &str = "spark.sql.streaming.queryId";

/// The snapshot summary key that marks a snapshot as staged for write-audit-publish.
pub const WAP_ID: &str = "wap.id";

/// How long an expiry keeps the last commit of a streaming query by default.
const STREAMING_COMMIT_RETENTION: Duration = Duration::from_hours(7 * 24);

/// How long an expiry keeps an unpublished staged snapshot by default.
const STAGED_SNAPSHOT_RETENTION: Duration = Duration::from_hours(30 * 24);

/// What the oracle needs to know about a run's `expireSnapshots` task.
#[derive(Clone, Copy)]
pub struct Expiry {
    /// The skewed clock of the run's worker.
    pub clock: Clock,
    pub older_than: Duration,
}

impl Expiry {
    /// Returns an upper bound for the cutoff that the expiry has used for this retention period.
    /// The expiry computed its cutoff from the same clock at an earlier time.
    fn latest_cutoff_ms(self, retention: Duration) -> i64 {
        self.clock.millis() - retention.as_millis() as i64
    }
}

/// Appends the current snapshot to `snapshot-log`, unless it is already the last entry.
pub fn update_snapshot_log(metadata: &mut Value, now_ms: i64) {
    let current_id = metadata["refs"]["main"]["snapshot-id"].clone();
    let mut log = array_field(metadata, "snapshot-log").to_vec();
    let is_logged = log
        .last()
        .is_some_and(|entry| entry["snapshot-id"] == current_id);
    if !current_id.is_null() && !is_logged {
        log.push(json!({"snapshot-id": current_id, "timestamp-ms": now_ms}));
        metadata["snapshot-log"] = log.into();
    }
}

/// Removes the last entry of `snapshot-log` whose snapshot has expired, and all entries before it.
/// Java does the same.
pub fn trim_snapshot_log(metadata: &mut Value) {
    let log = array_field(metadata, "snapshot-log");
    let last_expired = log
        .iter()
        .rposition(|entry| find_snapshot(metadata, &entry["snapshot-id"]).is_none());
    if let Some(index) = last_expired {
        metadata["snapshot-log"] = log[index + 1..].to_vec().into();
    }
}

/// Returns the id of the snapshot that an engine reads for a time travel query.
fn snapshot_id_as_of(metadata: &Value, time_ms: i64) -> Option<&Value> {
    let entry = array_field(metadata, "snapshot-log")
        .iter()
        .rfind(|entry| entry["timestamp-ms"].as_i64() <= Some(time_ms))?;
    find_snapshot(metadata, &entry["snapshot-id"]).map(|snapshot| &snapshot["snapshot-id"])
}

/// Iterates over the head of `main` and its ancestors, up to the first one that has expired.
fn ancestors_of_main(metadata: &Value) -> impl Iterator<Item = &Value> {
    std::iter::successors(branch_head(metadata, "main"), |snapshot| {
        find_snapshot(metadata, &snapshot["parent-snapshot-id"])
    })
}

/// Checks that time travel to the cutoff, or to any later time, reads the same snapshot after the
/// expiry as before it.
fn check_time_travel(cutoff_ms: i64, before: &Value, after: &Value) -> CheckResult {
    let later_change_times = array_field(before, "snapshot-log")
        .iter()
        .filter_map(|entry| entry["timestamp-ms"].as_i64())
        .filter(|time_ms| *time_ms > cutoff_ms);
    for time_ms in later_change_times.chain([cutoff_ms]) {
        if snapshot_id_as_of(before, time_ms) != snapshot_id_as_of(after, time_ms) {
            return Err(format!(
                "An expiry broke time travel to {time_ms}, which is at or after its cutoff."
            ));
        }
    }
    Ok(())
}

/// Checks that a streaming query can still find its last commit, if that is newer than the cutoff.
/// A query that restarts searches the ancestors of `main` for that commit, and writes duplicate
/// rows if it does not find it.
fn check_stream_can_restart(cutoff_ms: i64, before: &Value, after: &Value) -> CheckResult {
    let is_streaming = |snapshot: &&Value| snapshot["summary"][STREAMING_QUERY_ID].is_string();
    let Some(last_commit) = ancestors_of_main(before).find(is_streaming) else {
        return Ok(());
    };
    let is_recent = last_commit["timestamp-ms"].as_i64() > Some(cutoff_ms);
    if is_recent && ancestors_of_main(after).find(is_streaming) != Some(last_commit) {
        return Err(format!(
            "After an expiry, a streaming query cannot find its last commit, the snapshot {}.",
            last_commit["snapshot-id"]
        ));
    }
    Ok(())
}

impl World {
    /// Checks that a run's commit to the source has kept every snapshot that an expiry must keep.
    pub fn check_retention(
        &self,
        run_id: Option<&str>,
        before: &Value,
        after: &Value,
    ) -> CheckResult {
        let Some(expiry) = run_id.and_then(|id| self.oracle.expiries.get(id)) else {
            return Err(format!(
                "The run {run_id:?} committed to the source, but it has no expiry task."
            ));
        };
        check_time_travel(expiry.latest_cutoff_ms(expiry.older_than), before, after)?;
        let streaming_cutoff_ms = expiry.latest_cutoff_ms(STREAMING_COMMIT_RETENTION);
        check_stream_can_restart(streaming_cutoff_ms, before, after)?;
        let staged_cutoff_ms = expiry.latest_cutoff_ms(STAGED_SNAPSHOT_RETENTION);
        self.check_staged_snapshots(staged_cutoff_ms, before, after)
    }

    /// Checks that the expiry has kept each unpublished staged snapshot newer than the cutoff.
    fn check_staged_snapshots(&self, cutoff_ms: i64, before: &Value, after: &Value) -> CheckResult {
        let was_published = |snapshot: &Value| {
            self.table(Side::Source)
                .metadata_history
                .iter()
                .flat_map(ancestors_of_main)
                .any(|ancestor| ancestor == snapshot)
        };
        for snapshot in array_field(before, "snapshots") {
            let id = &snapshot["snapshot-id"];
            if snapshot["summary"][WAP_ID].is_string()
                && snapshot["timestamp-ms"].as_i64() > Some(cutoff_ms)
                && find_snapshot(after, id).is_none()
                && !was_published(snapshot)
            {
                return Err(format!(
                    "An expiry removed the staged snapshot {id}, which was not yet published."
                ));
            }
        }
        Ok(())
    }

    /// Checks that a ref points to each remaining snapshot. This must hold once all retention
    /// periods have passed.
    pub fn check_old_snapshots_expired(&self) -> CheckResult {
        let metadata = &self.table(Side::Source).metadata;
        let refs = metadata["refs"].as_object().unwrap();
        for snapshot in array_field(metadata, "snapshots") {
            let id = &snapshot["snapshot-id"];
            if !refs.values().any(|head| head["snapshot-id"] == *id) {
                return Err(format!("The snapshot {id} never expired."));
            }
        }
        Ok(())
    }
}
