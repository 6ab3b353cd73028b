//! Rewrites the paths in manifests and manifest lists.

use std::collections::HashMap;

use super::delete_facts::DeleteFacts;
use super::deletes::DeleteFormat;
use super::{moved, moved_value};
use crate::api::prefixes::Prefixes;
use crate::common::limits;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{self, Layout, Value, encode};
use crate::iceberg::field_ids::manifest_entry::{DATA_FILE, STATUS};
use crate::iceberg::field_ids::position_delete::FILE_PATH;
use crate::iceberg::field_ids::{data_file, manifest_file};
use crate::iceberg::manifest::{content, integer, is_live, text};

const POSITION_DELETES: Value<'_> = Value::Integer(content::POSITION_DELETES);

/// A file that a manifest holds as added or existing.
pub struct LiveFile {
    pub path: String,
    pub size: i64,
    /// Set if the file itself holds paths.
    pub deletes: Option<DeleteFormat>,
}

/// Refuses all that [`rewrite_manifest`] would, short of what is in the delete files.
pub fn live_files(file: &[u8], prefixes: &Prefixes) -> Result<Vec<LiveFile>, FormatError> {
    avro::check_records(file, limits::MANIFEST_ENTRIES)?;
    let mut files = Vec::new();
    let fields: [&[i64]; 6] = [
        &[STATUS],
        &[DATA_FILE, data_file::CONTENT],
        &[DATA_FILE, data_file::FILE_PATH],
        &[DATA_FILE, data_file::FILE_FORMAT],
        &[DATA_FILE, data_file::FILE_SIZE_IN_BYTES],
        &[DATA_FILE, data_file::REFERENCED_DATA_FILE],
    ];
    avro::scan(
        file,
        fields,
        |[status, content, path, format, size, referenced]| {
            moved_value(prefixes, path)?;
            (referenced != Value::Absent)
                .then(|| moved_value(prefixes, referenced))
                .transpose()?;
            if is_live(status, content)? {
                let deletes = (content == POSITION_DELETES)
                    .then(|| DeleteFormat::named(text(format)?))
                    .transpose()?;
                files.push(LiveFile {
                    path: text(path)?.to_owned(),
                    size: integer(size).unwrap_or(0),
                    deletes,
                });
            }
            Ok(())
        },
    )?;
    Ok(files)
}

fn unplanned(path: &str) -> FormatError {
    FormatError::damaged(format!(
        "it changed while it was being copied, and now names {path}"
    ))
}

fn path_bound(bounds: Value<'_>) -> Result<Option<Value<'_>>, FormatError> {
    let Value::Items(bounds) = bounds else {
        return Ok(None);
    };
    Ok(bounds
        .pairs()?
        .into_iter()
        .find(|(id, _)| *id == FILE_PATH)
        .map(|(_, bound)| bound))
}

/// Sets or removes the bound of the `file_path` column, where there is one.
fn set_path_bound(
    bounds: Value<'_>,
    bound: Option<&[u8]>,
    out: &mut Vec<u8>,
) -> Result<(), FormatError> {
    let Value::Items(bounds) = bounds else {
        return Ok(());
    };
    let pairs = bounds.pairs()?.into_iter();
    let pairs = pairs.filter_map(|(id, old)| {
        Some((
            id,
            if id == FILE_PATH {
                Value::Bytes(bound?)
            } else {
                old
            },
        ))
    });
    bounds.replace(out, &pairs.collect::<Vec<_>>())
}

/// `deletes` describes the rewritten file of each live position delete, by its old path.
pub fn rewrite_manifest(
    file: &[u8],
    prefixes: &Prefixes,
    deletes: &HashMap<String, DeleteFacts>,
) -> Result<Vec<u8>, FormatError> {
    let fields: [&[i64]; 10] = [
        &[STATUS],
        &[DATA_FILE, data_file::CONTENT],
        &[DATA_FILE, data_file::RECORD_COUNT],
        &[DATA_FILE, data_file::FILE_PATH],
        &[DATA_FILE, data_file::REFERENCED_DATA_FILE],
        &[DATA_FILE, data_file::FILE_SIZE_IN_BYTES],
        &[DATA_FILE, data_file::COLUMN_SIZES],
        &[DATA_FILE, data_file::SPLIT_OFFSETS],
        &[DATA_FILE, data_file::LOWER_BOUNDS],
        &[DATA_FILE, data_file::UPPER_BOUNDS],
    ];
    avro::splice(file, fields, &[], |values, edits| {
        let [
            status,
            content,
            rows,
            path,
            referenced,
            _size,
            columns,
            splits,
            lower,
            upper,
        ] = values;
        let [
            ..,
            new_path,
            new_referenced,
            new_size,
            new_columns,
            new_splits,
            new_lower,
            new_upper,
        ] = edits;
        encode::bytes(new_path, moved_value(prefixes, path)?.as_bytes());
        if referenced != Value::Absent {
            encode::bytes(
                new_referenced,
                moved_value(prefixes, referenced)?.as_bytes(),
            );
        }
        if content != POSITION_DELETES {
            return Ok(());
        }
        let path = text(path)?;
        let facts = is_live(status, content)?
            .then(|| deletes.get(path).ok_or_else(|| unplanned(path)))
            .transpose()?;
        let bounds = match (
            facts.and_then(|facts| facts.path_bounds.clone()),
            path_bound(lower)?,
        ) {
            (Some(bounds), _) => Some(bounds),
            // A dead entry's file may be gone, so only a bound that is one whole path can be carried over.
            (None, Some(only)) if Some(only) == path_bound(upper)? => text(only)
                .ok()
                .and_then(|only| prefixes.map(only))
                .map(|only| [only.clone().into(), only.into()]),
            _ => None,
        };
        set_path_bound(
            lower,
            bounds.as_ref().map(|[lower, _]| lower.as_slice()),
            new_lower,
        )?;
        set_path_bound(
            upper,
            bounds.as_ref().map(|[_, upper]| upper.as_slice()),
            new_upper,
        )?;

        let Some(facts) = facts else { return Ok(()) };
        if let Some((found, recorded)) = facts
            .rows
            .zip(integer(rows))
            .filter(|(found, recorded)| found < recorded)
        {
            return Err(FormatError::damaged(format!(
                "it records {recorded} rows in {path}, which has {found}"
            )));
        }
        encode::integer(new_size, facts.size);
        if let Value::Items(columns) = columns {
            let known = |(id, _)| Some((id, Value::Integer(*facts.column_sizes.get(&id)?)));
            columns.replace(
                new_columns,
                &columns
                    .pairs()?
                    .into_iter()
                    .filter_map(known)
                    .collect::<Vec<_>>(),
            )?;
        }
        if matches!(splits, Value::Items(splits) if splits.layout == Layout::Integer)
            && facts.rows.is_some()
        {
            encode::array(new_splits, &facts.split_offsets, |out, offset| {
                encode::integer(out, *offset)
            });
        }
        Ok(())
    })
}

/// `lengths` has the length of each rewritten manifest, by its old path.
pub fn rewrite_list(
    file: &[u8],
    prefixes: &Prefixes,
    lengths: &HashMap<String, i64>,
) -> Result<Vec<u8>, FormatError> {
    avro::splice(
        file,
        [
            &[manifest_file::MANIFEST_PATH],
            &[manifest_file::MANIFEST_LENGTH],
        ],
        &[],
        |[path, _length], [new_path, new_length]| {
            let path = text(path)?;
            encode::bytes(new_path, moved(prefixes, path)?.as_bytes());
            encode::integer(
                new_length,
                *lengths.get(path).ok_or_else(|| unplanned(path))?,
            );
            Ok(())
        },
    )
}
