//! Reads the rows of a checkpoint that hold one kind of action.
//!
//! Assembling a Parquet row is slow, and most rows of a checkpoint are of one kind. Each kind is
//! therefore read separately, and only from the first row that holds it to the last.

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

macro_rules! with_typed_reader {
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

fn missing_rows() -> ParquetError {
    ParquetError::General("a column lacks rows that its row group counts".to_owned())
}

/// Returns the rows from the first to the last in which the column's top-level field is not null.
fn non_null_range<T: DataType>(
    column: &mut ColumnReaderImpl<T>,
    rows: usize,
) -> Result<Range<usize>> {
    let mut read = 0;
    let mut range: Option<Range<usize>> = None;
    while read < rows {
        let mut levels = Vec::new();
        column.read_records(
            BATCH_ROWS.min(rows - read),
            Some(&mut levels),
            None,
            &mut Vec::new(),
        )?;
        if levels.is_empty() {
            return Err(missing_rows());
        }
        for (row, _) in (read..).zip(&levels).filter(|(_, level)| **level > 0) {
            range.get_or_insert(row..row).end = row + 1;
        }
        read += levels.len();
    }
    Ok(range.unwrap_or_default())
}

/// A view of a row group that skips its first `rows` rows.
struct OffsetRowGroup<'a> {
    group: &'a dyn RowGroupReader,
    rows: usize,
}

impl RowGroupReader for OffsetRowGroup<'_> {
    fn get_column_reader(&self, index: usize) -> Result<ColumnReader> {
        let mut column = self.group.get_column_reader(index)?;
        let skipped = with_typed_reader!(&mut column, reader => reader.skip_records(self.rows))?;
        if skipped == self.rows {
            Ok(column)
        } else {
            Err(missing_rows())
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

/// Returns rows whose only field is `kind`, or `None` if no row holds that kind of action. The
/// field is null in rows within the range that hold another kind.
pub fn read_rows_of_kind(
    group: &dyn RowGroupReader,
    kind: &TypePtr,
) -> Result<Option<Take<ReaderIter>>> {
    let rows = usize::try_from(group.metadata().num_rows()).map_err(|_| missing_rows())?;
    // The definition levels of any leaf that is not repeated show which rows hold this kind.
    let is_indicator = |leaf: &ColumnDescPtr| {
        leaf.max_rep_level() == 0
            && leaf
                .path()
                .parts()
                .first()
                .is_some_and(|top| top == kind.name())
    };
    let leaves = group.metadata().schema_descr().columns();
    let range = match leaves.iter().position(is_indicator) {
        Some(index) if kind.is_optional() => {
            let mut column = group.get_column_reader(index)?;
            with_typed_reader!(&mut column, reader => non_null_range(reader, rows))?
        }
        _ => 0..rows,
    };
    if range.is_empty() {
        return Ok(None);
    }
    let schema = Type::group_type_builder("checkpoint")
        .with_fields(vec![kind.clone()])
        .build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(schema)));
    let offset_group = OffsetRowGroup {
        group,
        rows: range.start,
    };
    let reader = TreeBuilder::new().as_iter(schema, &offset_group)?;
    Ok(Some(reader.take(range.len())))
}
