//! Builds the units that a plan writes to the inventory.

use serde_json::json;

use super::file::File;
use super::plan::Plan;
use super::row_groups::RowGroup;
use super::segments::{FileReader, PartitionLabel};
use super::statistics::Totals;
use crate::common::Error;
use crate::inventory::{MetadataType, Unit};

/// The statistics of one row group can take a megabyte.
const ROW_GROUPS_PER_READ: usize = 16;

/// Sets the path of a unit, and its location to the directory of that path.
fn with_path(path: String, unit: Unit) -> Unit {
    Unit {
        location: path
            .rsplit_once('/')
            .map(|(directory, _)| directory.to_owned()),
        path: Some(path),
        ..unit
    }
}

fn file_unit(file: File, partition: &PartitionLabel, unit: Unit) -> Unit {
    Unit {
        size_bytes: file.size_bytes,
        row_count: file.row_count,
        deleted_row_count: file.deleted_row_count,
        last_modified_time: file.modified,
        partition_values: partition.values.clone(),
        content: Some(file.content_name().to_owned()),
        file_format: Some(file.format),
        columns_statistics: file.statistics,
        ..with_path(file.path, unit)
    }
}

fn row_group_unit(group: RowGroup, unit: Unit) -> Unit {
    Unit {
        row_group_index: Some(group.index),
        size_bytes: group.size_bytes,
        row_count: Some(group.row_count),
        last_modified_time: group.modified,
        columns_statistics: group.statistics,
        ..with_path(group.path, unit)
    }
}

/// Fills in the unit of a segment or a partition.
fn summary_unit(label: &PartitionLabel, totals: &Totals, unit: Unit) -> Unit {
    Unit {
        column: label.last_field.clone(),
        partition_values: label.values.clone(),
        ..totals.apply_to(unit)
    }
}

/// Passes every unit of the changed segments to `emit`, and finally the table's own unit.
///
/// The files of the unchanged segments are read from scratch space too, because the table's totals
/// include them.
pub fn build(mut plan: Plan, mut emit: impl FnMut(Unit) -> Result<(), Error>) -> Result<(), Error> {
    let table = plan.description.unit.table_key();
    let mut table_totals = Totals::EMPTY;
    let mut reader = FileReader::new(&mut plan.files.scratch, plan.description.root());
    for (key, segment) in &plan.files.segments {
        let fingerprint = plan.changed_segments.remove(key);
        let is_changed = fingerprint.is_some();
        let mut segment_totals = Totals::EMPTY;
        let new_unit = |kind, identifier: &str| Unit::new(kind, &table, key, identifier);
        for (name, partition) in &segment.partitions {
            let label = reader.read_label(partition.label)?;
            let mut partition_totals = Totals::EMPTY;
            for position in &partition.files {
                let (file, identifier) = reader.read(key, *position)?;
                partition_totals.add_file(&file);
                if is_changed {
                    emit(file_unit(
                        file,
                        &label,
                        new_unit(MetadataType::File, &identifier),
                    ))?;
                }
            }
            if is_changed && partition.has_unit {
                emit(summary_unit(
                    &label,
                    &partition_totals,
                    new_unit(MetadataType::Partition, name),
                ))?;
            }
            segment_totals.add(partition_totals);
        }
        if is_changed {
            emit(Unit {
                fingerprint,
                ..summary_unit(
                    &reader.read_label(segment.label)?,
                    &segment_totals,
                    new_unit(MetadataType::Segment, key),
                )
            })?;
        }
        table_totals.add(segment_totals);
    }
    for groups in plan.row_groups.batches(ROW_GROUPS_PER_READ)? {
        for group in groups? {
            let unit = Unit::new(
                MetadataType::RowGroup,
                &table,
                &group.segment,
                &group.identifier,
            );
            emit(row_group_unit(group, unit))?;
        }
    }
    emit(Unit {
        fingerprint: Some(plan.description.digest.fingerprint(plan.units)),
        interesting_columns: Some(json!(table_totals.column_names()).to_string()),
        ..table_totals.apply_to(plan.description.unit)
    })
}
