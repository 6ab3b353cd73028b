//! Assembling a row is slow, and most rows of a checkpoint are of one kind. So each kind is read by itself, from the
//! first row that holds it to the last.

use std::iter::Take;
use std::ops::Range;
use std::sync::Arc;

use parquet::bloom_filter::Sbbf;
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::RowGroupReader;
use parquet::record::reader::{ReaderIter, RowIter, TreeBuilder};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

const BATCH_ROWS: usize = 4096;

macro_rules! typed {
    ($column:expr, $reader:ident => $work:expr) => {
        match $column {
            ColumnReader::BoolColumnReader($reader) => $work,
            ColumnReader::Int32ColumnReader($reader) => $work,
            ColumnReader::Int64ColumnReader($reader) => $work,
            ColumnReader::Int96ColumnReader($reader) => $work,
            ColumnReader::FloatColumnReader($reader) => $work,
            ColumnReader::DoubleColumnReader($reader) => $work,
            ColumnReader::ByteArrayColumnReader($reader) => $work,
            ColumnReader::FixedLenByteArrayColumnReader($reader) => $work,
        }
    };
}

fn wrong_count() -> ParquetError {
    ParquetError::General("a column lacks rows that its row group counts".to_owned())
}

/// From the first row in which the column's top field is not null to the last.
fn defined<T: DataType>(column: &mut ColumnReaderImpl<T>, rows: usize) -> Result<Range<usize>> {
    let (mut read, mut span) = (0, None::<Range<usize>>);
    while read < rows {
        let mut levels = Vec::new();
        column.read_records(
            BATCH_ROWS.min(rows - read),
            Some(&mut levels),
            None,
            &mut Vec::new(),
        )?;
        if levels.is_empty() {
            return Err(wrong_count());
        }
        for (row, _) in (read..).zip(&levels).filter(|(_, level)| **level > 0) {
            span.get_or_insert(row..row).end = row + 1;
        }
        read += levels.len();
    }
    Ok(span.unwrap_or_default())
}

/// A row group whose columns start at a later row.
struct Skipping<'a> {
    group: &'a dyn RowGroupReader,
    rows: usize,
}

impl RowGroupReader for Skipping<'_> {
    fn get_column_reader(&self, index: usize) -> Result<ColumnReader> {
        let mut column = self.group.get_column_reader(index)?;
        let skipped = typed!(&mut column, reader => reader.skip_records(self.rows))?;
        if skipped == self.rows {
            Ok(column)
        } else {
            Err(wrong_count())
        }
    }

    fn metadata(&self) -> &RowGroupMetaData {
        self.group.metadata()
    }

    fn num_columns(&self) -> usize {
        self.group.num_columns()
    }

    fn get_column_page_reader(&self, index: usize) -> Result<Box<dyn PageReader>> {
        self.group.get_column_page_reader(index)
    }

    fn get_column_bloom_filter(&self, _: usize) -> Option<&Sbbf> {
        None
    }

    fn get_row_iter(&self, projection: Option<Type>) -> Result<RowIter<'_>> {
        RowIter::from_row_group(projection, self)
    }
}

/// Rows with `kind` as their one field. It is null in those that hold another kind. `None` if all do.
pub fn rows_of(group: &dyn RowGroupReader, kind: &TypePtr) -> Result<Option<Take<ReaderIter>>> {
    let rows = usize::try_from(group.metadata().num_rows()).map_err(|_| wrong_count())?;
    let tells = |leaf: &ColumnDescPtr| {
        leaf.max_rep_level() == 0
            && leaf
                .path()
                .parts()
                .first()
                .is_some_and(|top| top == kind.name())
    };
    let span = match group
        .metadata()
        .schema_descr()
        .columns()
        .iter()
        .position(tells)
    {
        Some(index) if kind.is_optional() => {
            typed!(&mut group.get_column_reader(index)?, reader => defined(reader, rows))?
        }
        _ => 0..rows,
    };
    if span.is_empty() {
        return Ok(None);
    }
    let schema = Type::group_type_builder("checkpoint")
        .with_fields(vec![kind.clone()])
        .build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(schema)));
    Ok(Some(
        TreeBuilder::new()
            .as_iter(
                schema,
                &Skipping {
                    group,
                    rows: span.start,
                },
            )?
            .take(span.len()),
    ))
}
