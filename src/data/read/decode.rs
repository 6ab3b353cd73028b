//! Decodes the pages of one row group, and checks the number of its rows.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, StructArray};
use arrow_schema::{DataType, Fields};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use super::batch_size::{batch_rows, is_dictionary_encoding};
use super::convert::Conversion;
use super::fetch::Fetched;
use super::pages::Pages;
use super::plan::{Plan, Rule, Source};
use super::problem::Problem;
use super::project::Projector;

/// A row group whose wanted column chunks have been fetched.
pub struct FetchedRowGroup {
    pub metadata: Arc<ParquetMetaData>,
    pub index: usize,
    /// For each leaf of the decoded schema, the position of its column chunk in the row group.
    pub chunks: Vec<usize>,
    pub fetched: Arc<Fetched>,
}

/// Its methods may panic on a damaged file, so they must be called through `decode_parquet`.
pub struct Decoder {
    /// There is no reader if the file stores none of the wanted fields.
    reader: Option<ParquetRecordBatchReader>,
    projector: Projector,
    batch_rows: usize,
    next_position: u64,
    remaining_rows: usize,
}

impl Decoder {
    pub fn new(
        row_group: &FetchedRowGroup,
        plan: &Plan,
        projector: Projector,
        first_position: u64,
        keeps_dictionaries: bool,
    ) -> Result<Self, Problem> {
        let batch_rows = batch_rows(plan, row_group.footer_entry(), &row_group.fetched)?;
        let mut reader = None;
        if !plan.chunks.is_empty() {
            let mut hint = None;
            if keeps_dictionaries {
                hint = Some(row_group.fields_with_dictionaries(plan)?);
            }
            let mask = ProjectionMask::all();
            let levels = parquet_to_arrow_field_levels(&plan.decoded_schema, mask, hint.as_ref())?;
            reader = Some(ParquetRecordBatchReader::try_new_with_row_groups(
                &levels, row_group, batch_rows, None,
            )?);
        }
        Ok(Self {
            reader,
            projector,
            batch_rows,
            next_position: first_position,
            remaining_rows: row_group.num_rows(),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.remaining_rows == 0
    }

    /// Returns the next rows. It fails if the pages have more or fewer rows than the footer says,
    /// because every later position, and so every position delete, would be in doubt.
    pub fn next_batch(&mut self) -> Result<RecordBatch, Problem> {
        let rows = self.batch_rows.min(self.remaining_rows);
        self.remaining_rows -= rows;
        let decoded = match &mut self.reader {
            None => StructArray::new_empty_fields(rows, None),
            Some(reader) => {
                let batch = reader.next().transpose()?;
                let has_extra_rows =
                    self.remaining_rows == 0 && reader.next().transpose()?.is_some();
                match batch {
                    Some(batch) if batch.num_rows() == rows && !has_extra_rows => batch.into(),
                    _ => {
                        return Err(Problem::damaged(
                            "a row group does not have the number of rows that the footer records",
                        ));
                    }
                }
            }
        };
        let batch = self.projector.project(&decoded, self.next_position)?;
        self.next_position += decoded.len() as u64;
        Ok(batch)
    }
}

impl FetchedRowGroup {
    fn footer_entry(&self) -> &RowGroupMetaData {
        self.metadata.row_group(self.index)
    }

    /// Returns the decoded fields, with a dictionary type for each top-level string column that
    /// has only dictionary-encoded pages. For any other, `parquet` would build a new dictionary.
    fn fields_with_dictionaries(&self, plan: &Plan) -> Result<Fields, Problem> {
        let schema = parquet_to_arrow_schema(&plan.decoded_schema, None)?;
        let mut fields = schema.fields().to_vec();
        for source in &plan.sources {
            if let Source::Decoded { position, rule } = source
                && let Rule::Leaf { chunk, conversion } = rule
                && *conversion == Conversion::Text
                && has_only_dictionary_pages(self.footer_entry().column(*chunk))
            {
                let dictionary =
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Binary));
                Arc::make_mut(&mut fields[*position]).set_data_type(dictionary);
            }
        }
        Ok(fields.into())
    }
}

fn has_only_dictionary_pages(chunk: &ColumnChunkMetaData) -> bool {
    // The mask has the encodings of the data pages alone.
    chunk.page_encoding_stats_mask().is_some_and(|mask| {
        mask.encodings().next().is_some() && mask.encodings().all(is_dictionary_encoding)
    })
}

impl RowGroups for FetchedRowGroup {
    fn num_rows(&self) -> usize {
        self.footer_entry().num_rows() as usize
    }

    /// `leaf` is a position in the decoded schema, and not in the file's.
    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let chunk = self.footer_entry().column(self.chunks[leaf]);
        let column_count = self.chunks.len();
        let pages = Pages::new(self.fetched.clone(), chunk, self.num_rows(), column_count)?;
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.footer_entry()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
