//! Recognises the manifests of Flink checkpoints that have not been committed yet.
//!
//! Flink writes a manifest for each checkpoint before it commits. No snapshot references that
//! manifest or its data files, but Flink needs them to restore the job.

use std::collections::HashMap;

use super::metadata::TableMetadata;

/// The table property that sets the directory of these manifests.
pub const MANIFESTS_PATH: &str = "flink.manifests.location";

#[derive(Debug, PartialEq)]
pub struct CheckpointManifest<'a> {
    job: &'a str,
    operator: Option<&'a str>,
    checkpoint: i64,
}

impl<'a> CheckpointManifest<'a> {
    /// Parses a name of the form
    /// `<job>-<operator>-<subtask>-<attempt>-<checkpoint>-<count>[-<suffix>].avro`. Old sinks omit
    /// the operator.
    pub fn from_name(name: &'a str) -> Option<Self> {
        let is_id =
            |part: &&str| part.len() == 32 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut parts = name.strip_suffix(".avro")?.split('-').peekable();
        let job = parts.next_if(is_id)?;
        let operator = parts.next_if(is_id);
        let numbers: Option<Vec<i64>> = parts.take(4).map(|part| part.parse().ok()).collect();
        let [_subtask, _attempt, checkpoint, _count] = numbers?.try_into().ok()?;
        Some(Self {
            job,
            operator,
            checkpoint,
        })
    }
}

/// The latest committed checkpoint of each job and operator, according to the snapshot summaries.
pub struct CommittedCheckpoints<'a>(HashMap<(&'a str, Option<&'a str>), i64>);

impl<'a> CommittedCheckpoints<'a> {
    pub fn from_metadata(metadata: &'a TableMetadata) -> Self {
        let mut latest = HashMap::new();
        for summary in metadata.snapshots.iter().map(|snapshot| &snapshot.summary) {
            let checkpoint = summary
                .flink_checkpoint
                .as_deref()
                .and_then(|id| id.parse::<i64>().ok());
            if let (Some(job), Some(checkpoint)) = (&summary.flink_job, checkpoint) {
                let known = latest
                    .entry((job.as_str(), summary.flink_operator.as_deref()))
                    .or_insert(checkpoint);
                *known = checkpoint.max(*known);
            }
        }
        Self(latest)
    }

    /// Returns true if the manifest's checkpoint, or a later one of the same sink, is committed.
    pub fn is_committed(&self, manifest: &CheckpointManifest<'_>) -> bool {
        let latest = [manifest.operator, None]
            .into_iter()
            .find_map(|operator| self.0.get(&(manifest.job, operator)));
        latest.is_some_and(|latest| manifest.checkpoint <= *latest)
    }
}
