//! The entries of a snapshot's summary that show whether the snapshot is intact, and how long it
//! must be kept.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The Kafka Connect sink stores its offsets under a key that consists of this prefix, its control
/// topic and its consumer group.
const KAFKA_OFFSETS_PREFIX: &str = "kafka.connect.offsets.";

#[derive(Clone, Debug, Default)]
pub struct SnapshotSummary {
    total_data_files: Option<Box<str>>,
    total_delete_files: Option<Box<str>>,
    pub flink_job: Option<String>,
    pub flink_operator: Option<String>,
    pub flink_checkpoint: Option<String>,
    spark_query: Option<Box<str>>,
    kafka_offsets_key: Option<Box<str>>,
    /// The write-audit-publish id under which this snapshot was staged.
    pub wap_id: Option<Box<str>>,
    /// The write-audit-publish id that this snapshot published.
    pub published_wap_id: Option<Box<str>>,
    /// The snapshot from which this one was cherry-picked.
    pub source_snapshot_id: Option<i64>,
    /// Whether this snapshot is a dynamic partition overwrite.
    pub replaces_partitions: bool,
    /// Whether the operation is `replace`, which changes files but no rows.
    pub is_replace: bool,
}

/// A writer that records its progress in the summaries of its commits, and reads it back when it
/// restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamingWriter<'a> {
    Flink {
        job: Option<&'a str>,
        operator: Option<&'a str>,
    },
    KafkaConnect {
        offsets_key: &'a str,
    },
    Spark {
        query: &'a str,
    },
}

impl SnapshotSummary {
    /// Returns the number of live data files and delete files, if the summary records it.
    pub fn total_files(&self) -> Option<i64> {
        let deletes: i64 = self
            .total_delete_files
            .as_deref()
            .unwrap_or("0")
            .parse()
            .ok()?;
        deletes.checked_add(self.total_data_files.as_deref()?.parse().ok()?)
    }

    /// Returns the streaming writers that have recorded their progress in this summary.
    pub fn streaming_writers(&self) -> impl Iterator<Item = StreamingWriter<'_>> {
        let flink = self
            .flink_checkpoint
            .as_ref()
            .map(|_| StreamingWriter::Flink {
                job: self.flink_job.as_deref(),
                operator: self.flink_operator.as_deref(),
            });
        let kafka = self
            .kafka_offsets_key
            .as_deref()
            .map(|offsets_key| StreamingWriter::KafkaConnect { offsets_key });
        let spark = self
            .spark_query
            .as_deref()
            .map(|query| StreamingWriter::Spark { query });
        [flink, kafka, spark].into_iter().flatten()
    }
}

/// This is written by hand, because Kafka Connect's key has no fixed name, and because collecting
/// all entries in a map would waste memory.
impl<'de> Deserialize<'de> for SnapshotSummary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(SummaryVisitor)
    }
}

struct SummaryVisitor;

/// Reads the next value as text. The specification requires strings, but a number or a boolean
/// should not make the table unreadable.
fn next_text<'de, M: MapAccess<'de>>(map: &mut M) -> Result<Option<Box<str>>, M::Error> {
    Ok(match map.next_value()? {
        serde_json::Value::Null => None,
        serde_json::Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    })
}

impl<'de> Visitor<'de> for SummaryVisitor {
    type Value = SnapshotSummary;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a snapshot's summary")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut summary = SnapshotSummary::default();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "total-data-files" => summary.total_data_files = next_text(&mut map)?,
                "total-delete-files" => summary.total_delete_files = next_text(&mut map)?,
                "flink.job-id" => summary.flink_job = map.next_value()?,
                "flink.operator-id" => summary.flink_operator = map.next_value()?,
                "flink.max-committed-checkpoint-id" => {
                    summary.flink_checkpoint = map.next_value()?
                }
                "spark.sql.streaming.queryId" => summary.spark_query = next_text(&mut map)?,
                "wap.id" => summary.wap_id = next_text(&mut map)?.filter(|id| !id.is_empty()),
                "published-wap-id" => summary.published_wap_id = next_text(&mut map)?,
                "source-snapshot-id" => {
                    summary.source_snapshot_id =
                        next_text(&mut map)?.and_then(|id| id.parse().ok());
                }
                "operation" => {
                    summary.is_replace = next_text(&mut map)?.as_deref() == Some("replace");
                }
                "replace-partitions" => {
                    summary.replaces_partitions = next_text(&mut map)?
                        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
                }
                other => {
                    map.next_value::<IgnoredAny>()?;
                    if other.starts_with(KAFKA_OFFSETS_PREFIX) {
                        summary.kafka_offsets_key = Some(other.into());
                    }
                }
            }
        }
        Ok(summary)
    }
}
