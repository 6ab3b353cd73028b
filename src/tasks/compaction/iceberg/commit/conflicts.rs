//! Decides whether replacing a group's inputs with its outputs leaves the head's rows unchanged.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::obsolete::NamedPaths;
use crate::common::safeguard;
use crate::data::schema::Schema;
use crate::iceberg::delete_index::{DeleteIndex, PartitionKey};
use crate::iceberg::entries::FileContent;
use crate::iceberg::snapshot::LiveFile;

/// Why a group cannot be committed. It is a clause, such as "an input has been removed".
pub type Conflict = &'static str;

/// The entries that a snapshot has for some paths.
pub struct FilesByPath<'a>(HashMap<&'a str, Vec<&'a Arc<LiveFile>>>);

impl<'a> FilesByPath<'a> {
    pub fn find(
        paths: impl Iterator<Item = &'a str>,
        files: impl Iterator<Item = &'a Arc<LiveFile>>,
    ) -> Self {
        let mut found: HashMap<_, Vec<_>> = paths.map(|path| (path, Vec::new())).collect();
        for file in files.filter(|file| file.content == FileContent::Data) {
            if let Some(entries) = found.get_mut(file.path.as_str()) {
                entries.push(file);
            }
        }
        Self(found)
    }

    /// Returns the data file at `path`, if it is live exactly once.
    pub fn only(&self, path: &str) -> Option<&'a Arc<LiveFile>> {
        match self.0.get(path)?.as_slice() {
            [file] => Some(*file),
            _ => None,
        }
    }
}

/// The starting snapshot and the head, as far as they concern the groups of one attempt.
pub struct Comparison<'a> {
    pub start_deletes: &'a DeleteIndex,
    pub start_sequence_number: i64,
    /// The schema with which the outputs were written.
    pub start_schema: &'a Schema,
    pub start_last_column_id: i32,
    pub head_files: FilesByPath<'a>,
    pub head_deletes: &'a DeleteIndex,
    pub named_paths: &'a NamedPaths,
}

/// Identifies a delete file in any snapshot. The same file with another sequence number applies to
/// other rows.
#[derive(PartialEq, Eq, Hash)]
struct DeleteId<'a> {
    path: &'a str,
    content_offset: Option<u64>,
    sequence_number: i64,
}

impl<'a> DeleteId<'a> {
    fn of(delete: &'a Arc<LiveFile>) -> Self {
        let details = delete.delete.as_deref();
        Self {
            path: &delete.path,
            content_offset: details.and_then(|details| details.content_offset),
            sequence_number: delete.data_sequence_number,
        }
    }
}

impl Comparison<'_> {
    /// Checks one group, whose outputs are in the partitions `outputs`.
    ///
    /// The outputs hold the rows of the inputs without those that the starting snapshot's deletes
    /// remove, and they get that snapshot's sequence number. So they have the same rows as the
    /// inputs have at the head if all of these hold:
    ///
    /// - Each input is live exactly once, and its entry gives its rows the same meaning.
    /// - Every delete file that was applied to it still applies. A rollback can remove one.
    /// - Every other delete file that applies to it is an equality delete above the starting
    ///   sequence number. A position delete names the input, and so cannot follow its rows.
    /// - Exactly those equality deletes apply to each output. If rows change their spec, a delete
    ///   that is scoped to a partition applies only to the inputs or only to the outputs.
    /// - The outputs have the same values as the inputs in the keys of those deletes.
    pub fn check(
        &self,
        inputs: &[Arc<LiveFile>],
        outputs: &[PartitionKey],
    ) -> Result<(), Conflict> {
        let mut partitions = outputs.iter().map(|partition| {
            let deletes = self
                .head_deletes
                .equality_deletes(partition, self.start_sequence_number);
            deletes.concat()
        });
        let on_outputs = partitions.next();
        if let Some(first) = &on_outputs {
            if partitions.any(|other| !are_same_entries(first, &other)) {
                return Err(OTHER_SCOPE);
            }
            if !first.iter().all(|delete| self.has_key_of(delete)) {
                return Err("a new equality delete has a key column that the new files lack");
            }
        }
        for input in inputs {
            let Some(current) = self.head_files.only(&input.path) else {
                safeguard!(
                    "a compaction's inputs must still be live",
                    Err("an input has been removed, or has been added a second time"),
                    Ok(())
                )?;
                continue;
            };
            if !has_same_rows(input, current) {
                return Err("an input has another sequence number or other row ids");
            }
            if !current.is_removable {
                return Err("an input has been moved to a manifest with an unknown field");
            }
            let later = self.later_deletes(input, current)?;
            if let Some(on_outputs) = &on_outputs
                && !are_same_entries(on_outputs, &later)
            {
                return Err(OTHER_SCOPE);
            }
        }
        Ok(())
    }

    /// Returns the equality deletes above the starting sequence number that apply to an input.
    /// Fails unless its other deletes are those that were applied.
    fn later_deletes(
        &self,
        input: &LiveFile,
        current: &LiveFile,
    ) -> Result<Vec<Arc<LiveFile>>, Conflict> {
        let ambiguous = |_| "engines disagree on the deletes that apply to an input";
        let applied = self.start_deletes.deletes_for(input).map_err(ambiguous)?;
        let applicable = self.head_deletes.deletes_for(current).map_err(ambiguous)?;
        let (later, others): (Vec<_>, Vec<_>) = applicable.into_iter().partition(|delete| {
            delete.content == FileContent::EqualityDeletes
                && delete.data_sequence_number > self.start_sequence_number
        });
        if are_same_entries(&applied, &others) {
            return Ok(later);
        }
        let applied_ids: HashSet<_> = applied.iter().map(DeleteId::of).collect();
        let other_ids: HashSet<_> = others.iter().map(DeleteId::of).collect();
        if safeguard!(
            "a new position delete conflicts with a compaction",
            !other_ids.is_subset(&applied_ids),
            false
        ) {
            return Err("a new delete file applies to an input");
        }
        // An earlier commit of this run may have removed a position delete file whose bounds
        // include the input, after reading that it does not name it.
        let is_harmless = |delete: &Arc<LiveFile>| {
            other_ids.contains(&DeleteId::of(delete))
                || self.named_paths.is_known_not_to_name(delete, &input.path)
        };
        if !applied.iter().all(is_harmless) {
            return Err("a delete file that was applied to an input has been removed");
        }
        Ok(later)
    }

    /// A key field that was added after the start is in neither the inputs nor the outputs, so it
    /// has the same default in both. One that was dropped before the start may be in the inputs.
    fn has_key_of(&self, delete: &LiveFile) -> bool {
        let mut ids = delete
            .delete
            .iter()
            .flat_map(|details| &details.equality_ids);
        ids.all(|id| *id > self.start_last_column_id || self.start_schema.column(*id).is_some())
    }
}

const OTHER_SCOPE: Conflict =
    "a new equality delete does not apply to the inputs and to the new files alike";

/// Returns true if both lists have the very same entries in the same order. One index lists
/// equality deletes in one order, and snapshots share the entries of the manifests that they share.
fn are_same_entries(left: &[Arc<LiveFile>], right: &[Arc<LiveFile>]) -> bool {
    left.len() == right.len()
        && (left.iter().zip(right)).all(|(left, right)| Arc::ptr_eq(left, right))
}

/// A file that was removed and added again can have another partition or other row ids. In format
/// version 1, where every sequence number is 0, only its snapshot id shows that.
fn has_same_rows(input: &LiveFile, current: &LiveFile) -> bool {
    input.data_sequence_number == current.data_sequence_number
        && input.first_row_id == current.first_row_id
        && input.snapshot_id == current.snapshot_id
        && input.spec_id == current.spec_id
        && input.record_count == current.record_count
        && input.size_bytes == current.size_bytes
}
