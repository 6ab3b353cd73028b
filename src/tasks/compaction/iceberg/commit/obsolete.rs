//! Finds the delete files that apply to no data file once a commit has landed.
//!
//! Removing such a file cannot resurrect a row for another compactor, even though that one will add
//! files with an older sequence number. Its outputs have only the rows of its inputs. If a delete
//! file applies to one of those inputs, then either that input is live and the delete file is kept,
//! or the input has been removed and that compactor's commit fails. Java relies on the same
//! argument when it drops the deletes that are older than every data file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};

use crate::common::location::hash_path_text;
use crate::common::{Error, safeguard};
use crate::data::deletes::named_paths;
use crate::data::resources::Resources;
use crate::iceberg::delete_index::{
    DeleteIndex, PartitionKey, PathRange, has_opaque_values, is_vector, partition_key,
    sole_data_file,
};
use crate::iceberg::entries::FileContent;
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{FileKey, LiveFile};
use crate::tasks::compaction::iceberg::inputs::Inputs;
use crate::tasks::context::ReadContext;

const CONCURRENT_READS: usize = 8;
/// The share of the memory for each read. Groups may be rewritten at the same time.
const MEMORY_PERCENT_PER_READ: usize = 2;

/// The data files that position delete files name, by the path of the delete file.
///
/// They are held as sorted hashes. A collision can only keep a delete file, or drop a group. The
/// value is `None` for a file that could not be read.
#[derive(Default)]
pub struct NamedPaths(HashMap<String, Option<Vec<u64>>>);

impl NamedPaths {
    pub fn insert<'a>(&mut self, delete: &LiveFile, paths: impl Iterator<Item = &'a str>) {
        let mut hashes: Vec<u64> = paths.map(hash_path_text).collect();
        hashes.sort_unstable();
        self.0.insert(delete.path.clone(), Some(hashes));
    }

    fn hashes(&self, delete: &LiveFile) -> Option<&[u64]> {
        self.0.get(&delete.path)?.as_deref()
    }

    pub fn is_known_not_to_name(&self, delete: &LiveFile, path: &str) -> bool {
        self.hashes(delete)
            .is_some_and(|hashes| hashes.binary_search(&hash_path_text(path)).is_err())
    }

    /// Reads those of the files that it has not tried yet.
    async fn read(
        &mut self,
        deletes: &[&LiveFile],
        inputs: &mut Inputs<'_>,
        context: &ReadContext,
    ) {
        let mut reads = Vec::new();
        for &delete in deletes {
            if self.0.contains_key(&delete.path) {
                continue;
            }
            self.0.insert(delete.path.clone(), None);
            let file = inputs.lone_delete_file(delete).await;
            reads.push(async move {
                let resources =
                    Resources::of_this_process().with_memory_percent(MEMORY_PERCENT_PER_READ);
                match file {
                    Ok(file) => (delete, named_paths(&file, resources).await),
                    Err(error) => (delete, Err(error)),
                }
            });
        }
        let mut reads = stream::iter(reads).buffered(CONCURRENT_READS);
        while let Some((delete, paths)) = reads.next().await {
            match paths {
                Ok(paths) => self.insert(delete, paths.iter().map(String::as_str)),
                Err(error) => {
                    let error = error.with_context("A delete file is kept, as it may still apply.");
                    tracing::warn!("{}", context.table.connection.to_failure(&error).message);
                }
            }
        }
    }
}

/// A snapshot, and the data files that a commit removes from it and adds to it.
pub struct Remainder<'a> {
    pub files: Vec<&'a Arc<LiveFile>>,
    pub index: &'a DeleteIndex,
    pub layout: &'a Layout,
    pub removed: &'a HashSet<&'a str>,
    /// The data sequence number of the added files, for each partition that has any. No position
    /// delete can name them, because no other writer has seen them.
    pub added: HashMap<PartitionKey, i64>,
}

/// The delete files that are not known to be needed, as far as the manifests show.
#[derive(Default)]
pub struct Verdicts<'a> {
    pub obsolete: Vec<&'a LiveFile>,
    /// Position delete files whose bounds include a remaining data file that is old enough.
    pub undecided: Vec<&'a LiveFile>,
}

impl<'a> Remainder<'a> {
    /// Returns the delete files to remove. One that cannot be read is kept.
    pub async fn find_obsolete_deletes(
        &self,
        named_paths: &mut NamedPaths,
        inputs: &mut Inputs<'_>,
        context: &ReadContext,
    ) -> Result<Vec<FileKey>, Error> {
        let mut verdicts = self.judge_by_metadata()?;
        named_paths.read(&verdicts.undecided, inputs, context).await;
        let unnamed = self.judge_by_content(&verdicts.undecided, named_paths);
        verdicts.obsolete.extend(unnamed);
        Ok(verdicts.obsolete.into_iter().map(LiveFile::key).collect())
    }

    fn data_files(&self) -> impl Iterator<Item = &'a LiveFile> {
        let files = self.files.iter().map(|&file| &**file);
        files.filter(|file| {
            file.content == FileContent::Data && !self.removed.contains(file.path.as_str())
        })
    }

    /// Returns the delete files that are listed once and are removable. A commit cannot remove any
    /// other.
    fn delete_files(&self) -> Vec<&'a LiveFile> {
        let files = self.files.iter().map(|&file| &**file);
        let mut deletes: Vec<_> = files
            .filter(|file| file.content != FileContent::Data)
            .collect();
        let mut counts: HashMap<FileKey, usize> = HashMap::new();
        for delete in &deletes {
            *counts.entry(delete.key()).or_default() += 1;
        }
        deletes.retain(|delete| delete.is_removable && counts.get(&delete.key()) == Some(&1));
        deletes
    }

    /// Returns true if position delete files are certain not to apply to `file`.
    fn has_vector(&self, file: &LiveFile) -> bool {
        let deletes = self.index.file_scoped_deletes(file);
        deletes.is_ok_and(|deletes| deletes.iter().any(|delete| is_vector(delete)))
    }

    pub fn judge_by_metadata(&self) -> Result<Verdicts<'a>, Error> {
        let mut verdicts = Verdicts::default();
        let deletes = self.delete_files();
        if deletes.is_empty() {
            return Ok(verdicts);
        }
        let mut oldest = self.added.clone();
        let mut needed_by_path = HashSet::new();
        // Every delete that names one of these files is kept, because some engine may apply it.
        let mut ambiguous_paths = HashSet::new();
        let mut without_vector: HashMap<PartitionKey, Vec<&LiveFile>> = HashMap::new();
        for delete in &deletes {
            if delete.content == FileContent::PositionDeletes && sole_data_file(delete).is_none() {
                without_vector.entry(partition_key(delete)).or_default();
            }
        }
        for file in self.data_files() {
            let partition = partition_key(file);
            if let Some(files) = without_vector.get_mut(&partition)
                && !self.has_vector(file)
            {
                files.push(file);
            }
            let lowest = oldest.entry(partition).or_insert(file.data_sequence_number);
            *lowest = file.data_sequence_number.min(*lowest);
            match self.index.file_scoped_deletes(file) {
                Ok(own) => needed_by_path.extend(own.iter().map(|delete| delete.key())),
                Err(_) => {
                    ambiguous_paths.insert(file.path.as_str());
                }
            }
        }
        for files in without_vector.values_mut() {
            files.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        }
        let oldest_in_table = oldest.values().min();

        for delete in deletes {
            let sequence_number = delete.data_sequence_number;
            if delete.content == FileContent::EqualityDeletes {
                let spec = self.layout.spec(delete.spec_id)?;
                let oldest_in_scope = if spec.is_unpartitioned() || has_opaque_values(spec) {
                    oldest_in_table
                } else {
                    oldest.get(&partition_key(delete))
                };
                if safeguard!(
                    "a compaction keeps the equality deletes that still apply",
                    oldest_in_scope.is_none_or(|oldest| *oldest >= sequence_number),
                    true
                ) {
                    verdicts.obsolete.push(delete);
                }
            } else if let Some(path) = sole_data_file(delete) {
                if !ambiguous_paths.contains(path) && !needed_by_path.contains(&delete.key()) {
                    verdicts.obsolete.push(delete);
                }
            } else {
                let files = without_vector.get(&partition_key(delete));
                if files.is_some_and(|files| may_name_any(delete, files)) {
                    verdicts.undecided.push(delete);
                } else {
                    verdicts.obsolete.push(delete);
                }
            }
        }
        Ok(verdicts)
    }

    /// Returns those of the position delete files that are known to name no remaining data file to
    /// which they would apply.
    pub fn judge_by_content(
        &self,
        deletes: &[&'a LiveFile],
        named_paths: &NamedPaths,
    ) -> Vec<&'a LiveFile> {
        if deletes.is_empty() {
            return Vec::new();
        }
        let mut oldest_by_hash: HashMap<u64, i64> = HashMap::new();
        for file in self.data_files().filter(|file| !self.has_vector(file)) {
            let entry = oldest_by_hash.entry(hash_path_text(&file.path));
            let lowest = entry.or_insert(file.data_sequence_number);
            *lowest = file.data_sequence_number.min(*lowest);
        }
        let is_obsolete = |delete: &&LiveFile| {
            named_paths.hashes(delete).is_some_and(|hashes| {
                let mut named = hashes.iter().filter_map(|hash| oldest_by_hash.get(hash));
                named.all(|oldest| *oldest > delete.data_sequence_number)
            })
        };
        deletes.iter().copied().filter(is_obsolete).collect()
    }
}

/// `files` must be in the order of their paths.
fn may_name_any(delete: &LiveFile, files: &[&LiveFile]) -> bool {
    let range = PathRange::of(delete);
    let first = files.partition_point(|file| range.starts_after(&file.path));
    let from_first = &files[first..];
    let count = from_first.partition_point(|file| !range.ends_before(&file.path));
    from_first[..count]
        .iter()
        .any(|file| file.data_sequence_number <= delete.data_sequence_number)
}
