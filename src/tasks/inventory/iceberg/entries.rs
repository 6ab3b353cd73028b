//! All that a manifest says of its live files. The numbers are the specification's field ids.

use std::collections::{BTreeMap, HashMap};

use super::shape::Shape;
use crate::common::limits;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{self, Value};
use crate::iceberg::manifest::{self, ManifestFile, integer, text};
use crate::tasks::inventory::gathered::{Content, File, Part};
use crate::tasks::inventory::scalar::{Kind, Scalar};
use crate::tasks::inventory::statistics::{self, ColumnStatistics};

const FACTS: [&[i64]; 9] = [
    &[0],
    &[1],
    &[2, 134],
    &[2, 100],
    &[2, 101],
    &[2, 103],
    &[2, 104],
    &[2, 144],
    &[2, 145],
];
/// In the order of [`SETTERS`].
const MAPS: [&[i64]; 6] = [
    &[2, 108],
    &[2, 109],
    &[2, 110],
    &[2, 137],
    &[2, 125],
    &[2, 128],
];
const PARTITION: i64 = 102;

const SETTERS: [fn(&mut ColumnStatistics, Value<'_>, Option<Kind>); 6] = [
    |column, value, _| column.size_bytes = integer(value),
    |column, value, _| column.value_count = integer(value),
    |column, value, _| column.null_count = integer(value),
    |column, value, _| column.nan_count = integer(value),
    |column, value, kind| column.min = kind.and_then(|kind| scalar(value, kind)),
    |column, value, kind| column.max = kind.and_then(|kind| scalar(value, kind)),
];

fn scalar(value: Value<'_>, kind: Kind) -> Option<Scalar> {
    match value {
        Value::Integer(number) => kind.of_integer(number),
        Value::Bytes(bytes) => kind.of_bytes(bytes),
        Value::Absent | Value::Items(_) => None,
    }
}

fn statistics_of(maps: &[Value<'_>], shape: &Shape) -> Result<Option<String>, FormatError> {
    let mut columns = BTreeMap::new();
    for (map, set) in maps.iter().zip(SETTERS) {
        let Value::Items(items) = map else { continue };
        for (id, value) in items.pairs()? {
            let new = || {
                let column = shape.columns.get(&id)?;
                // Without a kind, no bound is read.
                let kind = column.kind.filter(|_| shape.bounded.contains(&column.name));
                Some((column, kind, ColumnStatistics::default()))
            };
            if let Some((_, kind, statistics)) = columns.entry(id).or_insert_with(new) {
                set(statistics, value, *kind);
            }
        }
    }
    Ok(statistics::to_json(
        columns
            .values()
            .flatten()
            .map(|(column, _, known)| (column.name.as_str(), known)),
    ))
}

/// `times` are the snapshots', by id.
pub fn read(
    (manifest, bytes): (&ManifestFile, &[u8]),
    shape: &Shape,
    times: &HashMap<i64, i64>,
    mut visit: impl FnMut(&[Part<'_>], &File),
) -> Result<(), FormatError> {
    avro::check_records(bytes, limits::MANIFEST_ENTRIES)?;
    let unknown = || {
        FormatError::damaged(format!(
            "the table lacks its partition spec, {}",
            manifest.spec_id
        ))
    };
    let spec = shape.specs.get(&manifest.spec_id).ok_or_else(unknown)?;
    let partition: Vec<[i64; 3]> = spec.iter().map(|field| [2, PARTITION, field.id]).collect();
    let wanted: Vec<&[i64]> = FACTS
        .into_iter()
        .chain(MAPS)
        .chain(partition.iter().map(|path| &path[..]))
        .collect();
    let mut live_entries = 0;
    avro::scan_any(bytes, &wanted, |values| {
        let (facts, rest) = values.split_at(FACTS.len());
        let (maps, partition) = rest.split_at(MAPS.len());
        let [
            status,
            snapshot,
            content,
            path,
            format,
            rows,
            size,
            offset,
            vector_size,
        ] = std::array::from_fn(|i| facts[i]);
        if !manifest::is_live(status, content)? {
            return Ok(());
        }
        live_entries += 1;
        let (content, deleted_row_count) = match integer(content) {
            Some(1) => (Content::PositionDeletes, integer(rows)),
            Some(2) => (Content::EqualityDeletes, Some(0)),
            _ => (Content::Data, Some(0)),
        };
        let file = File {
            path: text(path)?.to_owned(),
            offset: integer(offset),
            content,
            format: text(format)?.to_ascii_lowercase(),
            size_bytes: integer(vector_size).or(integer(size)),
            row_count: integer(rows),
            deleted_row_count,
            modified: integer(snapshot)
                .or(manifest.added_snapshot_id)
                .and_then(|id| times.get(&id).copied()),
            statistics: statistics_of(maps, shape)?,
        };
        let parts = spec.iter().zip(partition).map(|(field, value)| {
            (
                field.name.as_str(),
                scalar(*value, field.kind).or_else(|| scalar(*value, Kind::Binary)),
            )
        });
        visit(&parts.collect::<Vec<_>>(), &file);
        Ok(())
    })?;
    manifest.check_whole(bytes, live_entries)
}
