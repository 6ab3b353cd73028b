//! From a plan to the units that it writes.

use serde_json::json;

use super::file::File;
use super::gathered::{FileReader, Label};
use super::plan::Plan;
use super::row_groups::RowGroup;
use super::statistics::Totals;
use crate::common::Error;
use crate::inventory::{MetadataType, ROWS_PER_INSERT, Unit};

fn in_file(path: String, unit: Unit) -> Unit {
    Unit {
        location: path
            .rsplit_once('/')
            .map(|(directory, _)| directory.to_owned()),
        path: Some(path),
        ..unit
    }
}

fn of_file(file: File, partition: &Label, unit: Unit) -> Unit {
    Unit {
        size_bytes: file.size_bytes,
        row_count: file.row_count,
        deleted_row_count: file.deleted_row_count,
        last_modified_time: file.modified,
        partition_values: partition.values.clone(),
        content: Some(file.content_name().to_owned()),
        file_format: Some(file.format),
        columns_statistics: file.statistics,
        ..in_file(file.path, unit)
    }
}

fn of_row_group(group: RowGroup, unit: Unit) -> Unit {
    Unit {
        row_group_index: Some(group.index),
        size_bytes: group.size_bytes,
        row_count: Some(group.row_count),
        last_modified_time: group.modified,
        columns_statistics: group.statistics,
        ..in_file(group.path, unit)
    }
}

fn labelled(label: &Label, totals: &Totals, unit: Unit) -> Unit {
    Unit {
        column: label.last_field.clone(),
        partition_values: label.values.clone(),
        ..totals.written_into(unit)
    }
}

/// The files of unchanged segments are read too, for the table's totals.
pub fn describe(
    mut plan: Plan,
    mut emit: impl FnMut(Unit) -> Result<(), Error>,
) -> Result<(), Error> {
    let (table, mut of_table) = (plan.heading.unit.table_key(), Totals::NONE);
    let mut reader = FileReader::new(&mut plan.gathered.shelf, plan.heading.root());
    for (key, segment) in &plan.gathered.segments {
        let (fingerprint, mut of_segment) = (plan.changed.remove(key), Totals::NONE);
        let new = |kind, identifier: &str| Unit::new(kind, &table, key, identifier);
        for (name, partition) in &segment.partitions {
            let mut of_partition = Totals::NONE;
            for place in &partition.files {
                let (file, identifier) = reader.read(key, *place)?;
                of_partition.add_file(&file);
                if fingerprint.is_some() {
                    emit(of_file(
                        file,
                        &partition.label,
                        new(MetadataType::File, &identifier),
                    ))?;
                }
            }
            if fingerprint.is_some() && partition.label.values.is_some() {
                emit(labelled(
                    &partition.label,
                    &of_partition,
                    new(MetadataType::Partition, name),
                ))?;
            }
            of_segment.add(of_partition);
        }
        if fingerprint.is_some() {
            emit(Unit {
                fingerprint,
                ..labelled(&segment.label, &of_segment, new(MetadataType::Segment, key))
            })?;
        }
        of_table.add(of_segment);
    }
    for groups in plan.row_groups.batches(ROWS_PER_INSERT)? {
        for group in groups? {
            let unit = Unit::new(
                MetadataType::RowGroup,
                &table,
                &group.segment,
                &group.identifier,
            );
            emit(of_row_group(group, unit))?;
        }
    }
    emit(Unit {
        fingerprint: Some(plan.heading.source.fingerprint(plan.units)),
        interesting_columns: Some(json!(of_table.column_names()).to_string()),
        ..of_table.written_into(plan.heading.unit)
    })
}
