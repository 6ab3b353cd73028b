//! Recognises the files that a Kafka Connect sink has written but not yet committed.
//!
//! A Kafka Connect worker announces its files on the control topic, and marks their records as
//! consumed in the same transaction. The coordinator commits the files later, which can be days
//! later after an outage. Nothing in the table references them until then, so they can only be
//! recognised by their names and modification times.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use crate::common::location::file_name;
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::summary::StreamingWriter;
use crate::storage::Entry;

/// A commit can leave out the files of a slow worker, so pending files can be older than the last
/// commit by up to this much.
const SLOW_WORKER_MARGIN: Duration = Duration::from_hours(24);
/// How long files are kept if no snapshot is a sink's commit. That is the case before a sink's
/// first commit, and after its last one has expired.
const KEEP_WITHOUT_COMMIT: Duration = Duration::from_hours(30 * 24);

pub struct PendingKafkaFiles {
    written_since_ms: i64,
}

impl PendingKafkaFiles {
    /// Finds the time from which a sink's files may be pending. With several sinks, the one whose
    /// last commit is the oldest decides.
    pub fn of(metadata: &TableMetadata, now: SystemTime) -> Self {
        let mut last_commits: HashMap<StreamingWriter<'_>, i64> = HashMap::new();
        for snapshot in &metadata.snapshots {
            let Some(time) = snapshot.timestamp_ms else {
                continue;
            };
            let writers = snapshot.summary.streaming_writers();
            for sink in
                writers.filter(|writer| matches!(writer, StreamingWriter::KafkaConnect { .. }))
            {
                let last = last_commits.entry(sink).or_insert(time);
                *last = time.max(*last);
            }
        }
        let written_since_ms = match last_commits.into_values().min() {
            Some(commit_ms) => commit_ms.saturating_sub(SLOW_WORKER_MARGIN.as_millis() as i64),
            None => DateTime::<Utc>::from(now - KEEP_WITHOUT_COMMIT).timestamp_millis(),
        };
        Self { written_since_ms }
    }

    /// Returns true if a sink may still commit this file.
    pub fn contains(&self, entry: &Entry) -> bool {
        let is_recent = entry
            .stat
            .is_none_or(|stat| stat.modified_micros / 1000 >= self.written_since_ms);
        is_recent && has_sink_name(file_name(&entry.key))
    }
}

/// Returns true for a name of the form `00001-<milliseconds since 1970>-<UUID>-<count>.<format>`.
/// Other engines have a small task number instead of the time. The object storage layout may put
/// part of its hash in front of the name.
fn has_sink_name(name: &str) -> bool {
    let is_time = |text: &str| text.len() == 13 && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts = name.split('-');
    parts.by_ref().take(2).any(|part| part == "00001") && parts.next().is_some_and(is_time)
}
