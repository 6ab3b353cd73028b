//! Collects the result of a compaction over all of its passes.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::api::{RewriteDataFilesResult, SkippedFiles};
use crate::common::location::hash_path_text;
use crate::common::urls::hide_credentials_in_text;
use crate::common::{Error, Failure};

const MAX_LOGGED_FILES: i64 = 100;

/// A candidate that cannot be rewritten exactly.
#[derive(Serialize, Deserialize)]
pub struct SkippedFile {
    pub path: String,
    pub reason: String,
}

#[derive(Default)]
pub struct Tally {
    /// [`report`](Self::report) adds `skipped_by_reason` and `files_after`.
    pub counts: RewriteDataFilesResult,
    /// Whether the last pass that was allowed has left work for another.
    pub has_work_left: bool,
    skipped_by_reason: BTreeMap<String, i64>,
    /// The hashes of the paths that later passes must not try again. A collision only leaves one
    /// more file as it is.
    left_alone: HashSet<u64>,
    first_failure: Option<Failure>,
}

impl Tally {
    pub fn new(files_before: usize) -> Self {
        let mut tally = Self::default();
        tally.counts.files_before = files_before as i64;
        tally
    }

    /// Counts a skipped file, unless an earlier pass has done so.
    pub fn skip(&mut self, path: &str, reason: &str) {
        if !self.left_alone.insert(hash_path_text(path)) {
            return;
        }
        self.counts.skipped_files += 1;
        *self.skipped_by_reason.entry(reason.to_owned()).or_default() += 1;
        if self.counts.skipped_files <= MAX_LOGGED_FILES {
            let file = hide_credentials_in_text(path);
            tracing::info!(%file, reason, "A data file cannot be rewritten exactly.");
        }
    }

    /// Keeps later passes from rewriting a file, without counting it as skipped.
    pub fn leave_alone(&mut self, path: &str) {
        self.left_alone.insert(hash_path_text(path));
    }

    pub fn left_alone(&self) -> &HashSet<u64> {
        &self.left_alone
    }

    pub fn fail_group(&mut self, failure: Failure) {
        self.counts.groups += 1;
        self.counts.failed_groups += 1;
        self.first_failure.get_or_insert(failure);
    }

    /// Fails with the error of the first group that failed, if any did.
    pub fn check_no_group_failed(&self) -> Result<(), Error> {
        let Some(failure) = &self.first_failure else {
            return Ok(());
        };
        let context = format!(
            "{} of {} file groups could not be rewritten.",
            self.counts.failed_groups, self.counts.groups
        );
        Err(Error::from(failure.clone()).with_context(context))
    }

    pub fn report(&self) -> RewriteDataFilesResult {
        let counts = &self.counts;
        let skipped = self.skipped_by_reason.iter();
        let skipped = skipped.map(|(reason, files)| SkippedFiles {
            reason: reason.clone(),
            files: *files,
        });
        // A further pass may also rewrite files that others have added since the start.
        let files_after = (counts.files_before - counts.rewritten_files)
            .saturating_add(counts.added_files)
            .max(0);
        RewriteDataFilesResult {
            files_after,
            skipped_by_reason: skipped.collect(),
            ..counts.clone()
        }
    }
}
