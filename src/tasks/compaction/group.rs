//! Rewrites one group, without those of its files that turn out not to be rewritable.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::commit::FinishedGroup;
use super::new_files::NewFiles;
use super::planner::FileFacts;
use super::source::{DataGroup, Source};
use super::tally::SkippedFile;
use crate::common::{Error, ErrorKind, Failure, host};
use crate::data::resources::Resources;
use crate::data::rewrite::{FileGroup, Partitioning, RewrittenGroup, SourceFile};
use crate::data::write::WrittenFile;
use crate::tasks::context::{PendingWrite, ReadContext, WriteContext};

/// The most groups of one pass that get a line in the log, apart from those that fail.
const MAX_LOGGED_GROUPS: usize = 1000;

/// How a group ended. Shards store this.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupReport<N> {
    /// The group's position in the plan.
    pub number: usize,
    pub skipped: Vec<SkippedFile>,
    pub outcome: GroupOutcome<N>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum GroupOutcome<N> {
    Finished {
        group: FinishedGroup<N>,
        /// Whether a further pass may find work among the new files.
        leaves_work: bool,
    },
    /// Too little is left of the group without its skipped files.
    NotWorthwhile,
    /// The new files were no better than the inputs, and have been deleted.
    NoImprovement {
        inputs: Vec<String>,
    },
    /// Another writer has removed one of its inputs.
    Conflicted,
    Failed(Failure),
}

/// A group while it is being worked on.
pub struct GroupWork<'a, S: Source> {
    source: &'a S,
    context: &'a ReadContext,
    pub number: usize,
    /// The files that have not been skipped.
    pub group: DataGroup<S>,
    pub skipped: Vec<SkippedFile>,
}

impl<'a, S: Source> GroupWork<'a, S> {
    pub fn new(
        source: &'a S,
        context: &'a ReadContext,
        number: usize,
        group: DataGroup<S>,
    ) -> Self {
        Self {
            source,
            context,
            number,
            group,
            skipped: Vec::new(),
        }
    }

    pub fn is_worthwhile(&self) -> bool {
        self.group.is_worthwhile(self.source.rules())
    }

    /// Removes each file for which `obstacles` has a reason at the file's position.
    fn skip(&mut self, obstacles: &[Option<&'static str>]) {
        self.group.retain(|position, file| {
            let Some(reason) = obstacles.get(position).copied().flatten() else {
                return true;
            };
            self.skipped.push(SkippedFile {
                path: S::path(file).to_owned(),
                reason: reason.to_owned(),
            });
            false
        });
    }

    /// Describes the files to the reader, and skips those that cannot be described. The result has
    /// an entry for each file that is left in the group, in the same order.
    async fn source_files(&mut self) -> Result<Vec<SourceFile>, Error> {
        let described = self
            .source
            .describe(self.group.files(), self.context)
            .await?;
        let obstacles = described.iter().map(|file| file.as_ref().err().copied());
        self.skip(&obstacles.collect::<Vec<_>>());
        Ok(described.into_iter().flatten().collect())
    }

    /// Reads the footers, and skips the files that they show not to be rewritable.
    pub async fn skip_by_footers(&mut self) -> Result<(), Error> {
        let files = self.source_files().await?;
        let obstacles = self.source.rewriter().find_obstacles(&files).await?;
        self.skip(&obstacles);
        Ok(())
    }

    /// Skips the file that a `NotRewritable` error names. Returns any other error.
    async fn skip_cause_of(&mut self, error: Error) -> Result<(), Error> {
        let ErrorKind::NotRewritable(reason) = error.kind else {
            return Err(error);
        };
        let files = self.source_files().await?;
        let is_cause = |file: &SourceFile| {
            let cause = error.file();
            cause.is_some_and(|cause| cause.is_same_location(&file.file.location))
        };
        let Some(position) = files.iter().position(is_cause) else {
            return Err(error);
        };
        let mut obstacles = vec![None; files.len()];
        obstacles[position] = Some(reason);
        self.skip(&obstacles);
        Ok(())
    }

    /// Rewrites the group. Unless the outcome is `Finished`, the caller must discard `new_files`.
    ///
    /// Footers are not checked in advance, because nearly every group would pay a request for each
    /// file for nothing. Each repetition has at least one file fewer, so the loop ends.
    pub async fn rewrite(
        &mut self,
        new_files: &Arc<NewFiles>,
        resources: Resources,
        context: &WriteContext,
        write: &PendingWrite,
    ) -> Result<GroupOutcome<S::NewFile>, Error> {
        let mut is_first_attempt = true;
        loop {
            let files = self.source_files().await?;
            if !self.is_worthwhile() {
                return Ok(GroupOutcome::NotWorthwhile);
            }
            if !is_first_attempt {
                context.progress.total_rows.add(self.group.rows() as usize);
            }
            match self.attempt(files, new_files.clone(), resources).await {
                Ok(rewritten) => return Ok(self.judge(rewritten)),
                Err(error) => self.skip_cause_of(error).await?,
            }
            context.discard_files(write, new_files.take()).await;
            if is_first_attempt {
                self.skip_by_footers().await?;
            }
            is_first_attempt = false;
        }
    }

    async fn attempt(
        &self,
        files: Vec<SourceFile>,
        new_files: Arc<NewFiles>,
        resources: Resources,
    ) -> Result<RewrittenGroup, Error> {
        let expected = self.source.rules().expected_files(self.group.facts());
        let group = FileGroup {
            files,
            partitioning: self.source.partitioning(&self.group),
            target_file_bytes: expected.target_file_bytes,
        };
        let rewriter = self.source.rewriter().clone();
        let task = host::spawn(async move { rewriter.rewrite(group, new_files, resources).await });
        task.await?
    }

    /// Decides whether the new files are to be committed.
    fn judge(&self, rewritten: RewrittenGroup) -> GroupOutcome<S::NewFile> {
        let source = self.source;
        let rules = source.rules();
        let files = self.group.files().iter();
        let inputs = files.map(|file| S::path(file).to_owned()).collect();
        let mut new_facts: Vec<FileFacts> = rewritten.files.iter().map(facts_of).collect();
        let changes_spec = source.changes_spec(&self.group);
        if !changes_spec && !rules.is_improvement(self.group.facts(), &new_facts) {
            self.log(
                None,
                "A group was dropped, because its new files are no better.",
            );
            return GroupOutcome::NoImprovement { inputs };
        }
        self.log(Some(new_facts.len() as u64), "A group was rewritten.");

        new_facts.retain(|facts| rules.is_candidate(facts));
        let leaves_work = self.group.is_part
            || matches!(source.partitioning(&self.group), Partitioning::Computed(_))
            || rules.is_worthwhile(&new_facts);
        let outputs = rewritten.files.into_iter();
        let outputs = outputs.map(|file| source.new_file(&self.group, file));
        let group = FinishedGroup {
            inputs,
            outputs: outputs.collect(),
            deleted_rows: rewritten.deleted_rows,
        };
        GroupOutcome::Finished { group, leaves_work }
    }

    pub fn log(&self, new_files: Option<u64>, message: &str) {
        if self.number >= MAX_LOGGED_GROUPS {
            return;
        }
        tracing::info!(
            group = self.number,
            partition = self.source.describe_partition(&self.group),
            files = self.group.files().len(),
            bytes = self.group.bytes(),
            rows = self.group.rows(),
            new_files,
            "{message}"
        );
    }

    /// Logs the error, and returns it in the form that the result keeps.
    pub fn report_failure(&self, error: &Error) -> Failure {
        let failure = self.context.table.connection.to_failure(error);
        let group = self.number;
        tracing::warn!(group, "A group failed. {}", failure.message);
        failure
    }
}

/// Returns what a later plan would know about a new file.
fn facts_of(file: &WrittenFile) -> FileFacts {
    let column_sizes = file.metrics.values().filter_map(|column| column.size_bytes);
    let column_bytes = column_sizes.reduce(i64::saturating_add);
    FileFacts {
        size_bytes: file.size_bytes,
        column_bytes: column_bytes.map(i64::unsigned_abs),
        record_count: file.record_count,
        ..FileFacts::default()
    }
}
