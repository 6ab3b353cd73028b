//! Rewrites the paths in manifests and manifest lists.

use std::collections::HashMap;

use super::delete_file_stats::DeleteFileStats;
use super::deletes::DeleteFormat;
use super::{map_path_value, target_path};
use crate::api::prefixes::Prefixes;
use crate::common::limits;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{self, Layout, Value, encode};
use crate::iceberg::field_ids::manifest_entry::{DATA_FILE, STATUS};
use crate::iceberg::field_ids::position_delete::FILE_PATH;
use crate::iceberg::field_ids::{data_file, manifest_file};
use crate::iceberg::manifest::{content, integer, is_live, text};

const POSITION_DELETES: Value<'_> = Value::Integer(content::POSITION_DELETES);

/// The file of an added or existing manifest entry.
pub struct LiveFile {
    pub path: String,
    pub target: String,
    pub size: i64,
    /// The format of a position delete file or deletion vector. Such a file contains paths, so it
    /// must be rewritten instead of copied.
    pub delete_format: Option<DeleteFormat>,
}

const LIVE_FILE_FIELDS: [&[i64]; 6] = [
    &[STATUS],
    &[DATA_FILE, data_file::CONTENT],
    &[DATA_FILE, data_file::FILE_FORMAT],
    &[DATA_FILE, data_file::FILE_SIZE_IN_BYTES],
    &[DATA_FILE, data_file::FILE_PATH],
    &[DATA_FILE, data_file::REFERENCED_DATA_FILE],
];

/// Adds an entry's file to `files` if it is live, and encodes the entry's mapped paths in `edits`.
fn examine_entry(
    [status, content, format, size, path, referenced]: [Value<'_>; 6],
    prefixes: &Prefixes,
    [.., new_path, new_referenced]: &mut [Vec<u8>; 6],
    files: &mut Vec<LiveFile>,
) -> Result<(), FormatError> {
    let target = map_path_value(prefixes, path)?;
    encode::bytes(new_path, target.as_bytes());
    if referenced != Value::Absent {
        let referenced = map_path_value(prefixes, referenced)?;
        encode::bytes(new_referenced, referenced.as_bytes());
    }
    if is_live(status, content)? {
        let delete_format = if content == POSITION_DELETES {
            Some(DeleteFormat::parse(text(format)?)?)
        } else {
            None
        };
        files.push(LiveFile {
            path: text(path)?.to_owned(),
            target,
            size: integer(size).unwrap_or(0),
            delete_format,
        });
    }
    Ok(())
}

/// Returns the live files of a manifest. It also checks that the path of every entry can be mapped,
/// so that a copy fails while it plans and not after it has started to write.
pub fn live_files(file: &[u8], prefixes: &Prefixes) -> Result<Vec<LiveFile>, FormatError> {
    avro::check_records(file, limits::MANIFEST_ENTRIES)?;
    let mut files = Vec::new();
    let mut unused_edits: [Vec<u8>; 6] = Default::default();
    avro::scan(file, LIVE_FILE_FIELDS, |values| {
        unused_edits.iter_mut().for_each(Vec::clear);
        examine_entry(values, prefixes, &mut unused_edits, &mut files)
    })?;
    Ok(files)
}

/// Does what [`live_files`] and [`rewrite_manifest`] do, in one pass. There is no rewritten
/// manifest if an entry has position deletes, because its file has to be rewritten first.
pub fn live_files_and_rewritten(
    file: &[u8],
    prefixes: &Prefixes,
) -> Result<(Vec<LiveFile>, Option<Vec<u8>>), FormatError> {
    avro::check_records(file, limits::MANIFEST_ENTRIES)?;
    let mut files = Vec::new();
    let mut has_position_deletes = false;
    let rewritten = avro::splice(file, LIVE_FILE_FIELDS, &[], |values, edits| {
        let [_status, content, ..] = values;
        has_position_deletes |= content == POSITION_DELETES;
        examine_entry(values, prefixes, edits, &mut files)
    })?;
    Ok((files, (!has_position_deletes).then_some(rewritten)))
}

fn not_in_plan(path: &str) -> FormatError {
    FormatError::damaged(format!(
        "it changed while it was being copied, and now references {path}"
    ))
}

/// Returns the bound of the `file_path` column in a `lower_bounds` or `upper_bounds` map.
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

/// Encodes `bounds` with a new bound for the `file_path` column, or without one if `bound` is
/// `None`. A map that has no bound for that column does not get one.
fn set_path_bound(
    bounds: Value<'_>,
    bound: Option<&[u8]>,
    out: &mut Vec<u8>,
) -> Result<(), FormatError> {
    let Value::Items(bounds) = bounds else {
        return Ok(());
    };
    let mut pairs = Vec::new();
    for (id, old_bound) in bounds.pairs()? {
        if id != FILE_PATH {
            pairs.push((id, old_bound));
        } else if let Some(bound) = bound {
            pairs.push((id, Value::Bytes(bound)));
        }
    }
    bounds.replace(out, &pairs)
}

/// Returns the new lower and upper bounds of the `file_path` column of a position delete entry.
///
/// They come from the rewritten file if that is known. The file of a deleted entry may be gone, and
/// a Puffin file has no such column. The old bounds are then mapped if they are equal, because they
/// are one complete path. Other bounds are dropped: wrong ones would make readers skip deletes.
fn new_path_bounds(
    stats: Option<&DeleteFileStats>,
    lower: Value<'_>,
    upper: Value<'_>,
    prefixes: &Prefixes,
) -> Result<Option<[Vec<u8>; 2]>, FormatError> {
    let old_lower = path_bound(lower)?;
    if let Some(bounds) = stats.and_then(|stats| stats.path_bounds.clone()) {
        return Ok(Some(bounds));
    }
    let Some(old_lower) = old_lower else {
        return Ok(None);
    };
    if Some(old_lower) != path_bound(upper)? {
        return Ok(None);
    }
    let path = text(old_lower).ok().and_then(|path| prefixes.map(path));
    Ok(path.map(|path| [path.clone().into(), path.into()]))
}

/// Returns the manifest with its paths mapped to the target.
///
/// Rewriting a position delete file changes its size, bounds and offsets, so its entry is updated
/// too. `deletes` must describe the rewritten file of each live position delete entry, by its
/// source path.
pub fn rewrite_manifest(
    file: &[u8],
    prefixes: &Prefixes,
    deletes: &HashMap<String, DeleteFileStats>,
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
        encode::bytes(new_path, map_path_value(prefixes, path)?.as_bytes());
        if referenced != Value::Absent {
            encode::bytes(
                new_referenced,
                map_path_value(prefixes, referenced)?.as_bytes(),
            );
        }
        if content != POSITION_DELETES {
            return Ok(());
        }
        let path = text(path)?;
        let stats = if is_live(status, content)? {
            Some(deletes.get(path).ok_or_else(|| not_in_plan(path))?)
        } else {
            None
        };
        let bounds = new_path_bounds(stats, lower, upper, prefixes)?;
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

        let Some(stats) = stats else { return Ok(()) };
        if let (Some(found), Some(recorded)) = (stats.rows, integer(rows))
            && found < recorded
        {
            return Err(FormatError::damaged(format!(
                "it records {recorded} rows in {path}, which has {found}"
            )));
        }
        encode::integer(new_size, stats.size);
        if let Value::Items(columns) = columns {
            let mut sizes = Vec::new();
            for (id, _old_size) in columns.pairs()? {
                if let Some(size) = stats.column_sizes.get(&id) {
                    sizes.push((id, Value::Integer(*size)));
                }
            }
            columns.replace(new_columns, &sizes)?;
        }
        if matches!(splits, Value::Items(splits) if splits.layout == Layout::Integer)
            && stats.rows.is_some()
        {
            encode::array(new_splits, &stats.split_offsets, |out, offset| {
                encode::integer(out, *offset)
            });
        }
        Ok(())
    })
}

/// Returns the manifest list with its paths mapped to the target. `lengths` must hold the length of
/// each rewritten manifest, by its source path.
pub fn rewrite_manifest_list(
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
            encode::bytes(new_path, target_path(prefixes, path)?.as_bytes());
            encode::integer(
                new_length,
                *lengths.get(path).ok_or_else(|| not_in_plan(path))?,
            );
            Ok(())
        },
    )
}
