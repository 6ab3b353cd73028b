//! Turns what the tasks would do to a table into its `Healthy` condition.

use crate::api::TableHealth;
use crate::api::health::Measurement;
use crate::common::text::counted;
use crate::common::{Failure, Reason};
use crate::tasks::compaction::Outlook;

/// `rewriteManifests` merges even two small manifests. That gain is too small to call a table
/// unhealthy.
const MIN_FRAGMENTED_MANIFESTS: usize = 10;

/// What the tasks would do with their default options.
#[derive(Default)]
pub struct Findings {
    pub compaction: Outlook,
    /// Why it is not known what a compaction would do.
    pub compaction_failure: Option<Failure>,
    pub manifests_to_rewrite: usize,
    /// The commits that a checkpoint which is due would replace.
    pub commits_to_checkpoint: u64,
}

/// One reason why a table is unhealthy.
struct Problem {
    reason: Reason,
    message: String,
    excess_files: u64,
}

impl Findings {
    /// Returns the problems, with the most important first.
    fn problems(&self) -> Vec<Problem> {
        let outlook = &self.compaction;
        let mut problems = Vec::new();
        if outlook.small_files > 0 {
            problems.push(Problem {
                reason: Reason::SmallFiles,
                message: format!(
                    "{} in {} could be merged into {}.",
                    counted(outlook.small_files, "small file"),
                    counted(outlook.partitions_with_small_files, "partition"),
                    outlook.merged_files
                ),
                excess_files: outlook.small_files - outlook.merged_files,
            });
        }
        // A few deletes on small files are no problem of their own.
        let has_obsolete_deletes = outlook.small_files == 0 && outlook.removed_delete_files > 0;
        if outlook.files_with_many_deletes > 0 || has_obsolete_deletes {
            problems.push(Problem {
                reason: Reason::DeleteFiles,
                message: format!(
                    "A compaction would apply the deletes of {}, and remove {}.",
                    counted(outlook.files_with_many_deletes, "data file"),
                    counted(outlook.removed_delete_files, "delete file"),
                ),
                excess_files: outlook.removed_delete_files.max(1),
            });
        }
        if self.manifests_to_rewrite >= MIN_FRAGMENTED_MANIFESTS {
            problems.push(Problem {
                reason: Reason::FragmentedManifests,
                message: format!(
                    "{} manifests could be regrouped.",
                    self.manifests_to_rewrite
                ),
                excess_files: self.manifests_to_rewrite as u64 - 1,
            });
        }
        if self.commits_to_checkpoint > 0 {
            problems.push(Problem {
                reason: Reason::LongLog,
                message: format!(
                    "The log has {} since its last checkpoint.",
                    counted(self.commits_to_checkpoint, "commit")
                ),
                excess_files: self.commits_to_checkpoint,
            });
        }
        problems
    }

    /// Completes `health`, which has the figures of the table's metadata.
    pub fn into_measurement(self, health: TableHealth) -> Measurement {
        let signed = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
        let problems = self.problems();
        let health = TableHealth {
            data_files: signed(self.compaction.data_files),
            data_bytes: signed(self.compaction.data_bytes),
            small_files: signed(self.compaction.small_files),
            delete_files: signed(self.compaction.delete_files),
            excess_files: signed(problems.iter().map(|problem| problem.excess_files).sum()),
            ..health
        };
        let failure = self.compaction_failure;
        let messages: Vec<String> = problems
            .iter()
            .map(|problem| problem.message.clone())
            .chain(failure.iter().map(|failure| failure.message.clone()))
            .collect();
        let (reason, message) = match (problems.first(), failure) {
            (Some(first), _) => (first.reason, messages.join(" ")),
            (None, Some(failure)) => (failure.reason, failure.message),
            (None, None) => (
                Reason::NothingToImprove,
                "No task would improve it much.".to_owned(),
            ),
        };
        Measurement {
            health: Some(health),
            reason,
            message,
        }
    }
}
