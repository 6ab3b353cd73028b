//! What the commits of all table formats have in common.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::common::location::Location;
use crate::common::{Error, ErrorKind, safeguard};
use crate::storage::file_sizes::FileSizes;
use crate::tasks::context::ReadContext;

/// A new data file, as its table format will record it. It is a stored format.
pub trait NewFile: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Returns the file's absolute location.
    fn location(&self) -> &str;
    fn size_bytes(&self) -> u64;
}

/// A group whose new files are complete. A shard stores this for the Job that commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FinishedGroup<N> {
    /// The paths of the data files that were rewritten, with the deletes of the starting point.
    pub inputs: Vec<String>,
    pub outputs: Vec<N>,
    pub deleted_rows: u64,
}

/// Makes the commits of one pass.
#[async_trait]
pub trait GroupCommitter<N>: Send {
    /// Commits the groups that do not conflict with other writers, all in one commit.
    ///
    /// It deletes the new files of every group that is proved not to have been committed. The
    /// caller must never delete the files of a group that it has passed to this method.
    async fn commit(&mut self, groups: Vec<FinishedGroup<N>>) -> Result<(), Error>;

    fn totals(&self) -> CommittedTotals;
}

/// What the commits of a [`GroupCommitter`] have done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommittedTotals {
    pub rewritten_files: i64,
    pub rewritten_bytes: i64,
    pub added_files: i64,
    pub added_bytes: i64,
    pub removed_delete_files: i64,
    pub commits: i64,
    pub conflicted_groups: i64,
}

impl CommittedTotals {
    pub fn add_commit(
        &mut self,
        input_sizes: impl Iterator<Item = u64>,
        output_sizes: impl Iterator<Item = u64>,
        removed_deletes: usize,
    ) {
        for size in input_sizes {
            self.rewritten_files += 1;
            self.rewritten_bytes = self.rewritten_bytes.saturating_add_unsigned(size);
        }
        for size in output_sizes {
            self.added_files += 1;
            self.added_bytes = self.added_bytes.saturating_add_unsigned(size);
        }
        self.removed_delete_files += removed_deletes as i64;
        self.commits += 1;
    }
}

pub fn locations<'a, N: NewFile>(files: impl Iterator<Item = &'a N>) -> Vec<Location> {
    files
        .filter_map(|file| Location::parse(file.location()).ok())
        .collect()
}

/// Returns whether a commit may have landed although it has failed with `error`. `is_attempting`
/// says that it has been prepared, and has not been found to conflict.
pub fn may_have_landed(error: &Error, is_attempting: bool, context: &ReadContext) -> bool {
    safeguard!(
        "a compaction keeps its files after an unknown outcome",
        error.kind == ErrorKind::CommitStateUnknown
            || (is_attempting && !context.ledger.proves_failure(error)),
        false
    )
}

/// Returns for each group whether all of its new files exist with their sizes. The orphan scan of
/// another tool does not know our pending write, and may have deleted one.
pub async fn have_all_outputs<N: NewFile>(
    groups: Vec<&[N]>,
    table: &Location,
    context: &ReadContext,
) -> Result<Vec<bool>, Error> {
    let mut files = Vec::new();
    for output in groups.iter().copied().flatten() {
        files.push(Location::parse(output.location()).map_err(inconsistent)?);
    }
    // Each file is looked up by itself, because a listing of a large table takes too long.
    let stores = context.table.connection.stores();
    let lookup = FileSizes::prepare(stores, table, 0, &context.progress).await?;
    let mut sizes = lookup.sizes(&files).await?.into_iter();
    let mut verdicts = Vec::with_capacity(groups.len());
    for outputs in groups {
        let mut has_all = true;
        for output in outputs {
            has_all &= sizes.next().flatten() == Some(output.size_bytes().cast_signed());
        }
        verdicts.push(has_all);
    }
    Ok(verdicts)
}

/// Fails unless each row of a group's inputs was either written or deleted.
pub fn check_row_counts(
    first_input: Option<&str>,
    read: impl Iterator<Item = u64>,
    written: impl Iterator<Item = u64>,
    deleted: u64,
) -> Result<(), Error> {
    let Some(path) = first_input else {
        return Err(inconsistent("A file group has no inputs.".to_owned()));
    };
    let read: u128 = read.map(u128::from).sum();
    let written: u128 = written.map(u128::from).sum();
    if read == written + u128::from(deleted) {
        return Ok(());
    }
    Err(inconsistent(format!(
        "The file group of {path} has {read} rows, but {written} were written and {deleted} deleted."
    )))
}

/// Returns the error for a fault in Lakewarden, or for a damaged record of a shard.
pub fn inconsistent(message: String) -> Error {
    Error::new(ErrorKind::VerificationFailed, message)
        .with_hint("The group was not committed. Run again, and report this if it recurs.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_must_be_written_or_deleted() {
        let check = |written: &[u64], deleted| {
            let written = written.iter().copied();
            check_row_counts(Some("a"), [10, 10].into_iter(), written, deleted).is_ok()
        };
        assert!(check(&[12, 5], 3));
        assert!(check(&[], 20));
        assert!(!check(&[12, 5], 2));
        assert!(!check(&[u64::MAX, 21], 0));
        assert!(check_row_counts(None, [].into_iter(), [].into_iter(), 0).is_err());
    }
}
