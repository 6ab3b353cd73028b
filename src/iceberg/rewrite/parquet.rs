//! Parquet position deletes, column by column, so that the schema and any `row` column pass through as they are.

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

use super::delete_facts::DeleteFacts;
use super::moved;
use super::order::PathRuns;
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

fn path_column(reader: &Reader) -> Result<usize, FormatError> {
    let mut columns = reader
        .metadata()
        .file_metadata()
        .schema_descr()
        .columns()
        .iter();
    let found = columns.position(|column| {
        let is_named =
            field_id(column).map_or(column.path().parts() == ["file_path"], |id| id == FILE_PATH);
        is_named && column.physical_type() == Physical::BYTE_ARRAY && column.max_rep_level() == 0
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

/// Hands `take` the values, definition levels and repetition levels of these rows, a batch at a time.
fn read_rows<T: DataType>(
    column: ColumnReader,
    rows: Range<usize>,
    mut take: impl FnMut(&mut [T::T], &[i16], &[i16]) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    let mut column = get_typed_column_reader::<T>(column);
    column.skip_records(rows.start)?;
    let mut left = rows.len();
    while left > 0 {
        let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
        match column.read_records(
            left.min(BATCH_ROWS),
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )? {
            (0, ..) => {
                return Err(FormatError::damaged(
                    "a column has fewer rows than its row group counts",
                ));
            }
            (read, ..) => left = left.saturating_sub(read),
        }
        take(&mut values, &definitions, &repetitions)?;
    }
    Ok(())
}

fn paths(reader: &Reader) -> Result<PathRuns, FormatError> {
    let (column, mut paths) = (path_column(reader)?, PathRuns::default());
    for group in 0..reader.num_row_groups() {
        let (chunk, rows) = (
            reader.get_row_group(group)?.get_column_reader(column)?,
            row_count(reader, group)?,
        );
        let before = paths.rows;
        read_rows::<ByteArrayType>(chunk, 0..rows, |values, _, _| {
            values.iter().for_each(|path| paths.push(path.data()));
            Ok(())
        })?;
        if paths.rows - before != rows {
            return Err(FormatError::damaged("a row has no file_path"));
        }
    }
    Ok(paths)
}

pub fn describe(file: &Bytes) -> Result<(PathRuns, DeleteFacts), FormatError> {
    let (reader, mut layout) = (Reader::new(file.clone())?, DeleteFacts::default());
    for group in reader.metadata().row_groups() {
        let first = group.columns().first();
        layout.split_offsets.extend(first.map(|chunk| {
            chunk
                .dictionary_page_offset()
                .unwrap_or(chunk.data_page_offset())
        }));
        for chunk in group.columns() {
            if let Some(size) =
                field_id(chunk.column_descr()).map(|id| layout.column_sizes.entry(id).or_default())
            {
                *size = size.saturating_add(chunk.compressed_size());
            }
        }
    }
    Ok((paths(&reader)?, layout))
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

fn writer_like(reader: &Reader) -> Result<SerializedFileWriter<Vec<u8>>, FormatError> {
    let (file, groups) = (
        reader.metadata().file_metadata(),
        reader.metadata().row_groups(),
    );
    // Bounds that are cut short would all be the table's location, and no reader could skip by them.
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

pub fn rewrite(file: &Bytes, prefixes: &Prefixes) -> Result<Vec<u8>, FormatError> {
    let reader = Reader::new(file.clone())?;
    let (path_column, mut writer) = (path_column(&reader)?, writer_like(&reader)?);
    let mut last: Option<(ByteArray, ByteArray)> = None;
    let mut move_path = |path: &mut ByteArray| {
        let pair = match last.take().filter(|(old, _)| old == path) {
            Some(pair) => pair,
            None => (
                path.clone(),
                moved(prefixes, path.as_utf8()?)?.into_bytes().into(),
            ),
        };
        *path = last.insert(pair).1.clone();
        Ok(())
    };
    for wanted in paths(&reader)?.new_order(prefixes)? {
        let mut first_row = 0;
        for group in 0..reader.num_row_groups() {
            let count = row_count(&reader, group)?;
            let rows = wanted.start.saturating_sub(first_row)
                ..wanted.end.saturating_sub(first_row).min(count);
            first_row += count;
            if rows.is_empty() {
                continue;
            }
            let (from, mut to) = (reader.get_row_group(group)?, writer.next_row_group()?);
            for index in 0..from.num_columns() {
                let (Some(mut column), chunk) = (to.next_column()?, from.get_column_reader(index)?)
                else {
                    break;
                };
                match index == path_column {
                    true => copy_rows::<ByteArrayType>(
                        chunk,
                        rows.clone(),
                        &mut column,
                        &mut move_path,
                    )?,
                    false => copy_column(chunk, rows.clone(), &mut column)?,
                }
                column.close()?;
            }
            to.close()?;
        }
    }
    Ok(writer.into_inner()?)
}
