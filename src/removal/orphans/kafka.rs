//! The files that a Kafka Connect sink has written but not yet committed.
//!
//! A worker announces its files on the control topic and, in the same transaction, marks their records as consumed.
//! The coordinator commits them later, after an outage perhaps days later. Nothing in the table names them until then,
//! so they are recognized by their names and times.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use crate::common::location::file_name;
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::summary::StreamingWriter;
use crate::storage::Entry;

/// A commit can leave out the files of a slow worker, so pending files can be somewhat older than the last commit.
const SLOW_WORKER_MARGIN: Duration = Duration::from_hours(24);
/// How long files are kept when the table shows no commit of any sink: before the first, or after the last has expired.
const KEEP_WITHOUT_COMMIT: Duration = Duration::from_hours(30 * 24);

pub struct PendingKafkaFiles {
    written_since_ms: i64,
}

impl PendingKafkaFiles {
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

    pub fn contains(&self, entry: &Entry) -> bool {
        let is_recent = entry
            .stat
            .is_none_or(|stat| stat.modified_micros / 1000 >= self.written_since_ms);
        is_recent && has_sink_name(file_name(&entry.key))
    }
}

/// The sink names its files `00001-<milliseconds since 1970>-<UUID>-<count>.<format>`. Other engines have a small task
/// number in place of the time. The object-storage layout may put part of its hash in front.
fn has_sink_name(name: &str) -> bool {
    let is_time = |text: &str| text.len() == 13 && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts = name.split('-');
    parts.by_ref().take(2).any(|part| part == "00001") && parts.next().is_some_and(is_time)
}
