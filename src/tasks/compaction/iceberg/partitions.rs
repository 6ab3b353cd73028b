//! Finds the partition in which a file's rows belong, and the partitions that were written lately.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::data::transform::Transform;
use crate::data::value::Partition;
use crate::iceberg::layout::{PartitionField, PartitionSpec};
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::snapshot::{LiveFile, SnapshotFiles};

/// Translates the partitions of other specs into the default spec, where no row needs to be read
/// for that.
pub struct SpecMapping {
    default_spec_id: i32,
    /// For each equivalent spec, its position for each field of the default spec. A `void` field
    /// has no position.
    positions: BTreeMap<i32, Vec<Option<usize>>>,
}

fn is_void(field: &PartitionField) -> bool {
    field.transform == Some(Transform::Void)
}

/// Returns `None` unless the specs have the same fields, apart from their order and `void` fields.
/// Any spec maps to an unpartitioned one.
fn positions_in(other: &PartitionSpec, default: &PartitionSpec) -> Option<Vec<Option<usize>>> {
    let mut positions = Vec::new();
    for field in &default.fields {
        if is_void(field) {
            positions.push(None);
            continue;
        }
        let term = field.source_id.zip(field.transform)?;
        let is_same = |known: &PartitionField| known.source_id.zip(known.transform) == Some(term);
        positions.push(Some(other.fields.iter().position(is_same)?));
    }
    let mut other_fields = other.fields.iter().enumerate();
    let uses_every_field =
        other_fields.all(|(position, field)| is_void(field) || positions.contains(&Some(position)));
    (uses_every_field || default.is_unpartitioned()).then_some(positions)
}

impl SpecMapping {
    pub fn new(specs: &BTreeMap<i32, PartitionSpec>, default_spec_id: i32) -> Self {
        let default = specs.get(&default_spec_id);
        let positions = specs
            .iter()
            .filter_map(|(id, spec)| Some((*id, positions_in(spec, default?)?)))
            .collect();
        Self {
            default_spec_id,
            positions,
        }
    }

    /// Returns the partition of the default spec that holds all rows of a file with this partition,
    /// or `None` if its rows may belong in several.
    pub fn translate(&self, spec_id: i32, partition: &Arc<Partition>) -> Option<Arc<Partition>> {
        if spec_id == self.default_spec_id {
            return Some(partition.clone());
        }
        let mut translated = Vec::new();
        for position in self.positions.get(&spec_id)? {
            translated.push(match position {
                Some(position) => partition.get(*position)?.clone(),
                None => None,
            });
        }
        Some(Arc::new(translated))
    }

    /// Identifies the file's partition among those of all specs.
    pub fn key(&self, file: &LiveFile) -> PartitionKey {
        match self.translate(file.spec_id, &file.partition) {
            Some(partition) => (self.default_spec_id, partition),
            None => (file.spec_id, file.partition.clone()),
        }
    }
}

/// A spec id and the values of a partition.
pub type PartitionKey = (i32, Arc<Partition>);

/// Returns the partitions to which a writer has added a live file after `cutoff_ms`.
///
/// A `replace` snapshot is maintenance, and does not count. The time of an expired snapshot is not
/// known, but it is no later than that of the oldest ancestor that the branch still has.
pub fn written_since(
    cutoff_ms: i64,
    metadata: &TableMetadata,
    files: &SnapshotFiles,
    specs: &SpecMapping,
) -> HashSet<PartitionKey> {
    let snapshots = metadata.snapshots.iter();
    let by_id: HashMap<i64, _> = snapshots
        .map(|snapshot| (snapshot.snapshot_id, snapshot))
        .collect();
    let ancestors = std::iter::successors(by_id.get(&files.snapshot_id), |snapshot| {
        by_id.get(&snapshot.parent_snapshot_id?)
    });
    // The limit ends a cycle of parents in damaged metadata.
    let oldest = ancestors.take(by_id.len()).last();
    let are_expired_recent = oldest.is_none_or(|oldest| oldest.time_ms() > cutoff_ms);
    let is_recent = |file: &LiveFile| match by_id.get(&file.snapshot_id) {
        Some(snapshot) => !snapshot.summary.is_replace && snapshot.time_ms() > cutoff_ms,
        None => are_expired_recent,
    };
    let recent = files.files().filter(|file| is_recent(file));
    recent.map(|file| specs.key(file)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::value::Value;

    fn spec(terms: &[(i32, &str)]) -> PartitionSpec {
        let fields = terms.iter().map(|(source_id, transform)| PartitionField {
            id: 1000,
            name: String::new(),
            source_id: Some(*source_id),
            transform: Transform::parse(transform),
            result_type: None,
        });
        PartitionSpec {
            fields: fields.collect(),
            fields_json: serde_json::Value::Null,
        }
    }

    #[test]
    fn only_an_equivalent_spec_is_translated() {
        let old = [(1, "day"), (2, "bucket[4]")];
        let values = Arc::new(vec![Some(Value::Int(10)), Some(Value::Int(3))]);
        for (default, expected) in [
            (
                &[(2, "bucket[4]"), (3, "void"), (1, "day")][..],
                Some(vec![Some(3), None, Some(10)]),
            ),
            (&[(1, "void")], Some(vec![None])),
            (&[], Some(vec![])),
            (&[(1, "day")], None),
            (&[(1, "day"), (2, "bucket[8]")], None),
            (&[(1, "day"), (2, "bucket[4]"), (3, "identity")], None),
        ] {
            let specs = BTreeMap::from([(0, spec(&old)), (1, spec(default))]);
            let expected = expected.map(|numbers| {
                let values = numbers.into_iter().map(|number| number.map(Value::Int));
                Arc::new(values.collect::<Partition>())
            });
            let translated = SpecMapping::new(&specs, 1).translate(0, &values);
            assert_eq!(translated, expected, "{default:?}");
        }
    }
}
