//! The source's `snapshot-log`, and the promises about the snapshots that an expiry keeps.

use std::time::Duration;

use serde_json::{Value, json};

use super::machine::Clock;
use super::metadata;
use super::oracle::items;
use super::world::{Side, World};

/// The key in a snapshot's summary by which a Spark stream finds its last commit.
pub const STREAM_MARKER: &str = "spark.sql.streaming.queryId";
/// The key in the summary of a snapshot that is staged for write-audit-publish.
pub const STAGED_MARKER: &str = "wap.id";
const KEEP_MARKERS_FOR: Duration = Duration::from_hours(7 * 24);
const KEEP_STAGED_FOR: Duration = Duration::from_hours(30 * 24);

/// One run's expiry.
#[derive(Clone, Copy)]
pub struct Expiry {
    pub clock: Clock,
    pub older_than: Duration,
}

impl Expiry {
    /// The expiry has started before now, so its own cutoff for this age is no later than this.
    fn cutoff(self, age: Duration) -> i64 {
        self.clock.millis() - age.as_millis() as i64
    }
}

/// Records that the current snapshot has changed, if it has.
pub fn log_current_snapshot(metadata: &mut Value, now_ms: i64) {
    let current = metadata["refs"]["main"]["snapshot-id"].clone();
    let mut log = items(metadata, "snapshot-log").to_vec();
    if !current.is_null()
        && log
            .last()
            .is_none_or(|entry| entry["snapshot-id"] != current)
    {
        log.push(json!({"snapshot-id": current, "timestamp-ms": now_ms}));
        metadata["snapshot-log"] = log.into();
    }
}

/// Like Java, removes every entry up to the last one whose snapshot is gone.
pub fn trim_log(metadata: &mut Value) {
    let log = items(metadata, "snapshot-log");
    if let Some(gap) = log
        .iter()
        .rposition(|entry| metadata::snapshot(metadata, &entry["snapshot-id"]).is_none())
    {
        metadata["snapshot-log"] = log[gap + 1..].to_vec().into();
    }
}

/// The snapshot that an engine reads for a query as of `time`.
fn as_of(metadata: &Value, time: i64) -> Option<&Value> {
    let entry = items(metadata, "snapshot-log")
        .iter()
        .rfind(|entry| entry["timestamp-ms"].as_i64() <= Some(time))?;
    metadata::snapshot(metadata, &entry["snapshot-id"]).map(|snapshot| &snapshot["snapshot-id"])
}

fn ancestors_of_main(metadata: &Value) -> impl Iterator<Item = &Value> {
    let head = metadata::snapshot(metadata, &metadata["refs"]["main"]["snapshot-id"]);
    std::iter::successors(head, |snapshot| {
        metadata::snapshot(metadata, &snapshot["parent-snapshot-id"])
    })
}

/// Every moment from the cutoff on must read the same snapshot as before.
fn check_time_travel(cutoff: i64, before: &Value, after: &Value) -> Result<(), String> {
    let changes = items(before, "snapshot-log")
        .iter()
        .filter_map(|entry| entry["timestamp-ms"].as_i64());
    let mut moments = changes.filter(|time| *time > cutoff).chain([cutoff]);
    match moments.find(|time| as_of(before, *time) != as_of(after, *time)) {
        Some(time) => Err(format!(
            "an expiry broke time travel to {time}, which is not before its cutoff"
        )),
        None => Ok(()),
    }
}

/// A stream that restarts follows the parents of `main` to its last commit, and writes rows twice if it finds none.
fn check_stream_can_restart(cutoff: i64, before: &Value, after: &Value) -> Result<(), String> {
    let is_marked = |snapshot: &&Value| snapshot["summary"][STREAM_MARKER].is_string();
    let last_commit = ancestors_of_main(before).find(is_marked);
    match last_commit.filter(|snapshot| snapshot["timestamp-ms"].as_i64() > Some(cutoff)) {
        Some(snapshot) if ancestors_of_main(after).find(is_marked) != last_commit => Err(format!(
            "an expiry hid {}, which is a stream's last commit",
            snapshot["snapshot-id"]
        )),
        _ => Ok(()),
    }
}

impl World {
    /// Checks the change that this run's expiry has made to the source.
    pub fn check_retention(
        &self,
        run: Option<&str>,
        before: &Value,
        after: &Value,
    ) -> Result<(), String> {
        let expiry = run.and_then(|run| self.oracle.expiries.get(run));
        let expiry = expiry
            .ok_or_else(|| format!("the run {run:?} changed the source, but has no expiry"))?;
        check_time_travel(expiry.cutoff(expiry.older_than), before, after)?;
        check_stream_can_restart(expiry.cutoff(KEEP_MARKERS_FOR), before, after)?;
        self.check_staged_snapshots(expiry.cutoff(KEEP_STAGED_FOR), before, after)
    }

    fn check_staged_snapshots(
        &self,
        cutoff: i64,
        before: &Value,
        after: &Value,
    ) -> Result<(), String> {
        let is_lost = |snapshot: &&Value| {
            let mut ever_on_main = self
                .table(Side::Source)
                .history
                .iter()
                .flat_map(ancestors_of_main);
            snapshot["summary"][STAGED_MARKER].is_string()
                && snapshot["timestamp-ms"].as_i64() > Some(cutoff)
                && metadata::snapshot(after, &snapshot["snapshot-id"]).is_none()
                && !ever_on_main.any(|published| published == *snapshot)
        };
        match items(before, "snapshots").iter().find(is_lost) {
            Some(snapshot) => Err(format!(
                "an expiry removed {}, which waits to be published",
                snapshot["snapshot-id"]
            )),
            None => Ok(()),
        }
    }

    /// Once every retention has passed, only the snapshots that refs name may be left.
    pub fn check_all_has_expired(&self) -> Result<(), String> {
        let metadata = &self.table(Side::Source).metadata;
        let is_head = |id: &Value| {
            metadata["refs"]
                .as_object()
                .unwrap()
                .values()
                .any(|head| head["snapshot-id"] == *id)
        };
        match items(metadata, "snapshots")
            .iter()
            .map(|snapshot| &snapshot["snapshot-id"])
            .find(|id| !is_head(id))
        {
            Some(id) => Err(format!("the snapshot {id} never expired")),
            None => Ok(()),
        }
    }
}
