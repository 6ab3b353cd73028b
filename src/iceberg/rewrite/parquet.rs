//! Rewrites a Parquet position delete file. It works column by column, so the schema and the
//! optional `row` column are copied unchanged.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::column::reader::{ColumnReader, get_typed_column_reader};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type, Int96Type,
};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::ColumnDescriptor;

use super::delete_file_stats::DeleteFileStats;
use super::order::PathRuns;
use super::target_path;
use crate::api::prefixes::Prefixes;
use crate::iceberg::FormatError;
use crate::iceberg::field_ids::position_delete::FILE_PATH;

const BATCH_ROWS: usize = 4096;

type Reader = SerializedFileReader<Bytes>;

impl From<ParquetError> for FormatError {
    fn from(error: ParquetError) -> Self {
        Self::damaged(error)
    }
}

fn field_id(column: &ColumnDescriptor) -> Option<i64> {
    let info = column.self_type().get_basic_info();
    info.has_id().then(|| info.id().into())
}

/// Returns the index of the `file_path` column. A column without a field id is matched by its name.
fn path_column(reader: &Reader) -> Result<usize, FormatError> {
    let mut columns = reader
        .metadata()
        .file_metadata()
        .schema_descr()
        .columns()
        .iter();
    let found = columns.position(|column| {
        let is_file_path =
            field_id(column).map_or(column.path().parts() == ["file_path"], |id| id == FILE_PATH);
        is_file_path
            && column.physical_type() == Physical::BYTE_ARRAY
            && column.max_rep_level() == 0
    });
    found.ok_or_else(|| FormatError::damaged("it has no file_path column"))
}

fn row_count(reader: &Reader, group: usize) -> Result<usize, FormatError> {
    reader
        .metadata()
        .row_group(group)
        .num_rows()
        .try_into()
        .map_err(FormatError::damaged)
}

/// Calls `visit` with the values, definition levels and repetition levels of each batch of `rows`.
fn read_rows<T: DataType>(
    column: ColumnReader,
    rows: Range<usize>,
    mut visit: impl FnMut(&mut [T::T], &[i16], &[i16]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    let mut column = get_typed_column_reader::<T>(column);
    column.skip_records(rows.start)?;
    let mut remaining = rows.len();
    while remaining > 0 {
        let mut values = Vec::new();
        let mut definitions = Vec::new();
        let mut repetitions = Vec::new();
        let (rows_read, ..) = column.read_records(
            remaining.min(BATCH_ROWS),
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        if rows_read == 0 {
            return Err(FormatError::damaged(
                "a column has fewer rows than its row group counts",
            ));
        }
        remaining = remaining.saturating_sub(rows_read);
        visit(&mut values, &definitions, &repetitions)?;
    }
    Ok(())
}

fn paths(reader: &Reader) -> Result<PathRuns, FormatError> {
    let column = path_column(reader)?;
    let mut paths = PathRuns::default();
    for group in 0..reader.num_row_groups() {
        let chunk = reader.get_row_group(group)?.get_column_reader(column)?;
        let rows = row_count(reader, group)?;
        let before = paths.rows;
        read_rows::<ByteArrayType>(chunk, 0..rows, |values, _, _| {
            for path in values {
                paths.push(path.data());
            }
            Ok(())
        })?;
        if paths.rows - before != rows {
            return Err(FormatError::damaged("a row has no file_path"));
        }
    }
    Ok(paths)
}

/// Returns the file's paths, and its split offsets and column sizes.
pub fn describe(file: &Bytes) -> Result<(PathRuns, DeleteFileStats), FormatError> {
    let reader = Reader::new(file.clone())?;
    let mut stats = DeleteFileStats::default();
    for group in reader.metadata().row_groups() {
        if let Some(first) = group.columns().first() {
            let offset = first
                .dictionary_page_offset()
                .unwrap_or(first.data_page_offset());
            stats.split_offsets.push(offset);
        }
        for chunk in group.columns() {
            if let Some(id) = field_id(chunk.column_descr()) {
                let size = stats.column_sizes.entry(id).or_default();
                *size = size.saturating_add(chunk.compressed_size());
            }
        }
    }
    Ok((paths(&reader)?, stats))
}

fn copy_rows<T: DataType>(
    from: ColumnReader,
    rows: Range<usize>,
    to: &mut SerializedColumnWriter<'_>,
    mut edit: impl FnMut(&mut T::T) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    read_rows::<T>(from, rows, |values, definitions, repetitions| {
        values.iter_mut().try_for_each(&mut edit)?;
        let [definitions, repetitions] =
            [definitions, repetitions].map(|levels| (!levels.is_empty()).then_some(levels));
        Ok(to
            .typed::<T>()
            .write_batch(values, definitions, repetitions)
            .map(drop)?)
    })
}

fn copy_column(
    from: ColumnReader,
    rows: Range<usize>,
    to: &mut SerializedColumnWriter<'_>,
) -> Result<(), FormatError> {
    match from {
        ColumnReader::BoolColumnReader(_) => copy_rows::<BoolType>(from, rows, to, |_| Ok(())),
        ColumnReader::Int32ColumnReader(_) => copy_rows::<Int32Type>(from, rows, to, |_| Ok(())),
        ColumnReader::Int64ColumnReader(_) => copy_rows::<Int64Type>(from, rows, to, |_| Ok(())),
        ColumnReader::Int96ColumnReader(_) => copy_rows::<Int96Type>(from, rows, to, |_| Ok(())),
        ColumnReader::FloatColumnReader(_) => copy_rows::<FloatType>(from, rows, to, |_| Ok(())),
        ColumnReader::DoubleColumnReader(_) => copy_rows::<DoubleType>(from, rows, to, |_| Ok(())),
        ColumnReader::ByteArrayColumnReader(_) => {
            copy_rows::<ByteArrayType>(from, rows, to, |_| Ok(()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(_) => {
            copy_rows::<FixedLenByteArrayType>(from, rows, to, |_| Ok(()))
        }
    }
}

fn writer_with_settings_of(reader: &Reader) -> Result<SerializedFileWriter<Vec<u8>>, FormatError> {
    let file = reader.metadata().file_metadata();
    let groups = reader.metadata().row_groups();
    // Truncated bounds would hold only the table's location, so readers could not skip by them.
    let mut properties = WriterProperties::builder()
        .set_key_value_metadata(file.key_value_metadata().cloned())
        .set_statistics_truncate_length(None)
        .set_column_index_truncate_length(None);
    for chunk in groups.iter().take(1).flat_map(|group| group.columns()) {
        properties =
            properties.set_column_compression(chunk.column_path().clone(), chunk.compression());
    }
    Ok(SerializedFileWriter::new(
        Vec::new(),
        file.schema_descr().root_schema_ptr(),
        Arc::new(properties.build()),
    )?)
}

/// Returns the file with its paths mapped to the target, and its rows reordered to stay sorted.
pub fn rewrite(file: &Bytes, prefixes: &Prefixes) -> Result<Vec<u8>, FormatError> {
    let reader = Reader::new(file.clone())?;
    let path_column = path_column(&reader)?;
    let mut writer = writer_with_settings_of(&reader)?;
    // Consecutive rows usually have the same path, so the latest source and target are cached.
    let mut cached: Option<(ByteArray, ByteArray)> = None;
    let mut map_path = |path: &mut ByteArray| {
        let (source, target) = match cached.take().filter(|(source, _)| source == path) {
            Some(pair) => pair,
            None => {
                let target = target_path(prefixes, path.as_utf8()?)?;
                (path.clone(), ByteArray::from(target.into_bytes()))
            }
        };
        *path = target.clone();
        cached = Some((source, target));
        Ok(())
    };
    for wanted in paths(&reader)?.new_order(prefixes)? {
        let mut first_row = 0;
        for group in 0..reader.num_row_groups() {
            // `wanted` numbers the rows of the whole file, and `rows` those of this row group.
            let count = row_count(&reader, group)?;
            let rows = wanted.start.saturating_sub(first_row)
                ..wanted.end.saturating_sub(first_row).min(count);
            first_row += count;
            if rows.is_empty() {
                continue;
            }
            let source_group = reader.get_row_group(group)?;
            let mut target_group = writer.next_row_group()?;
            for index in 0..source_group.num_columns() {
                let column = target_group.next_column()?;
                let chunk = source_group.get_column_reader(index)?;
                let Some(mut column) = column else {
                    break;
                };
                if index == path_column {
                    copy_rows::<ByteArrayType>(chunk, rows.clone(), &mut column, &mut map_path)?;
                } else {
                    copy_column(chunk, rows.clone(), &mut column)?;
                }
                column.close()?;
            }
            target_group.close()?;
        }
    }
    Ok(writer.into_inner()?)
}
