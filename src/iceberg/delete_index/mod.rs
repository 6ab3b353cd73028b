//! Finds the delete files that apply to a data file.
//!
//! | Delete file | The data file's sequence number | Scope |
//! |---|---|---|
//! | Deletion vector | At most the delete's | Its referenced file. It overrides position deletes |
//! | Position deletes | At most the delete's | The same spec and partition, and the named paths |
//! | Equality deletes | Below the delete's | The same spec and partition, or the whole table |
//!
//! An equality delete file applies to the whole table if its spec is unpartitioned. As in Java, a
//! spec that has only `void` fields counts as unpartitioned.

mod path_ranges;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use self::path_ranges::PathRange;
use self::path_ranges::PathRangeIndex;
use super::entries::FileContent;
use super::layout::{Layout, PartitionSpec};
use super::snapshot::{FileFormat, LiveFile, SnapshotFiles};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::not_rewritable;
use crate::data::value::Partition;

/// A spec's id, and a partition of that spec. Two specs can have equal tuples of values.
pub type PartitionKey = (i32, Arc<Partition>);

pub fn partition_key(file: &LiveFile) -> PartitionKey {
    (file.spec_id, file.partition.clone())
}

/// The delete files of one snapshot, by their scope.
#[derive(Default)]
pub struct DeleteIndex {
    /// Every list of equality deletes is in ascending order of sequence number.
    global_equality: Vec<Arc<LiveFile>>,
    equality_by_partition: HashMap<PartitionKey, Vec<Arc<LiveFile>>>,
    /// The position delete files that may name several data files.
    positions_by_partition: HashMap<PartitionKey, PathRangeIndex>,
    /// The deletion vectors, and the position delete files that name one data file.
    by_path: HashMap<String, Vec<Arc<LiveFile>>>,
    /// The specs for which [`has_opaque_values`] is true.
    opaque_specs: BTreeSet<i32>,
}

impl DeleteIndex {
    pub fn new(files: &SnapshotFiles, layout: &Layout) -> Result<Self, Error> {
        Self::from_files(files.files(), layout)
    }

    /// Indexes the delete files among `files`.
    pub fn from_files<'a>(
        files: impl Iterator<Item = &'a Arc<LiveFile>>,
        layout: &Layout,
    ) -> Result<Self, Error> {
        let mut index = Self::default();
        let mut positions: HashMap<PartitionKey, Vec<Arc<LiveFile>>> = HashMap::new();
        for file in files {
            let list = match (file.content, sole_data_file(file)) {
                (FileContent::Data, _) => continue,
                (FileContent::EqualityDeletes, _) => {
                    if layout.spec(file.spec_id)?.is_unpartitioned() {
                        &mut index.global_equality
                    } else {
                        let by_partition = &mut index.equality_by_partition;
                        by_partition.entry(partition_key(file)).or_default()
                    }
                }
                (FileContent::PositionDeletes, Some(path)) => {
                    index.by_path.entry(path.to_owned()).or_default()
                }
                (FileContent::PositionDeletes, None) if is_vector(file) => {
                    return Err(vector_without_data_file(file));
                }
                (FileContent::PositionDeletes, None) => {
                    positions.entry(partition_key(file)).or_default()
                }
            };
            list.push(file.clone());
        }
        let equality_lists = index.equality_by_partition.values_mut();
        for list in equality_lists.chain([&mut index.global_equality]) {
            list.sort_by_key(|delete| delete.data_sequence_number);
        }
        index.positions_by_partition = positions
            .into_iter()
            .map(|(partition, deletes)| (partition, PathRangeIndex::new(deletes)))
            .collect();
        for (id, spec) in &layout.specs {
            if has_opaque_values(spec) {
                index.opaque_specs.insert(*id);
            }
        }
        Ok(index)
    }

    /// Returns the delete files that a reader must apply to `file`. Fails with `NotRewritable` if
    /// engines disagree on them, as for two deletion vectors.
    ///
    /// A position delete file is included if its metadata allows that it names `file`.
    pub fn deletes_for(&self, file: &LiveFile) -> Result<Vec<Arc<LiveFile>>, Error> {
        let refuse = |reason| match Location::parse(&file.path) {
            Ok(location) => not_rewritable(&location, reason),
            Err(problem) => Error::new(ErrorKind::NotRewritable(reason), problem),
        };
        let partition = partition_key(file);
        let [global, scoped] = self.equality_deletes(&partition, file.data_sequence_number);
        if !scoped.is_empty() && self.opaque_specs.contains(&file.spec_id) {
            let reason = "it has equality deletes in a partition whose values have an unknown type";
            return Err(refuse(reason));
        }
        let own = self.file_scoped_deletes(file).map_err(refuse)?;
        let has_vector = own.iter().any(|delete| is_vector(delete));
        let mut deletes: Vec<_> = global.iter().chain(scoped).chain(own).cloned().collect();
        if !has_vector && let Some(positions) = self.positions_by_partition.get(&partition) {
            let applicable = positions
                .covering(&file.path)
                .filter(|delete| delete.data_sequence_number >= file.data_sequence_number);
            deletes.extend(applicable.cloned());
        }
        Ok(deletes)
    }

    /// Returns the global and the partition-scoped equality deletes that apply to a data file with
    /// this partition and this data sequence number.
    pub fn equality_deletes(
        &self,
        partition: &PartitionKey,
        sequence_number: i64,
    ) -> [&[Arc<LiveFile>]; 2] {
        let scoped = self.equality_by_partition.get(partition);
        let scoped = scoped.map_or(&[][..], Vec::as_slice);
        [self.global_equality.as_slice(), scoped].map(|list| {
            let older =
                list.partition_point(|delete| delete.data_sequence_number <= sequence_number);
            &list[older..]
        })
    }

    /// Returns the deletion vector of `file`, or else the position delete files that apply to it
    /// and name no other file. An `Err` is the reason why engines disagree on them.
    pub fn file_scoped_deletes(
        &self,
        file: &LiveFile,
    ) -> Result<Vec<&Arc<LiveFile>>, &'static str> {
        let Some(named) = self.by_path.get(&file.path) else {
            return Ok(Vec::new());
        };
        let is_new_enough =
            |delete: &LiveFile| delete.data_sequence_number >= file.data_sequence_number;
        let vectors: Vec<_> = named.iter().filter(|delete| is_vector(delete)).collect();
        let applicable = match vectors.as_slice() {
            [] => named
                .iter()
                .filter(|delete| is_new_enough(delete))
                .collect(),
            [vector] if is_new_enough(vector) => vectors,
            // The specification ignores such a vector, but some releases of Java fail the scan.
            [_] => return Err("its deletion vector has a lower sequence number than it has"),
            _ => return Err("it has several deletion vectors"),
        };
        // The specification ignores such a delete. Java applies it or fails, by release.
        let is_elsewhere = |delete: &&Arc<LiveFile>| {
            delete.spec_id != file.spec_id || delete.partition != file.partition
        };
        if applicable.iter().any(is_elsewhere) {
            return Err("a delete file that names it is recorded in another partition");
        }
        Ok(applicable)
    }
}

/// Returns true if a field has an unknown type, so that partitions cannot be compared reliably.
pub fn has_opaque_values(spec: &PartitionSpec) -> bool {
    spec.fields.iter().any(|field| field.result_type.is_none())
}

pub fn is_vector(file: &LiveFile) -> bool {
    file.content == FileContent::PositionDeletes && file.format == FileFormat::Puffin
}

/// Returns the data file that a position delete file or a deletion vector names, if its metadata
/// shows that it names only one.
///
/// Equal bounds are not truncated, because truncation raises the upper one.
pub fn sole_data_file(delete: &LiveFile) -> Option<&str> {
    if delete.content != FileContent::PositionDeletes {
        return None;
    }
    let details = delete.delete.as_deref()?;
    if let Some(path) = &details.referenced_data_file {
        return Some(path);
    }
    let lower = details.lower_path_bound.as_deref()?;
    if is_vector(delete) || lower.is_empty() || details.upper_path_bound.as_deref() != Some(lower) {
        return None;
    }
    std::str::from_utf8(lower).ok()
}

fn vector_without_data_file(vector: &LiveFile) -> Error {
    let message = format!(
        "The manifest entry of a deletion vector in {} has no referenced_data_file.",
        vector.path
    );
    Error::new(ErrorKind::ReadFailed, message)
        .with_hint("Roll the table back to a snapshot that does not have that entry.")
}
