//! Reads some columns of a Parquet file that is not a data file, such as a Delta checkpoint.
//!
//! The columns keep the file's own names and types, except that an INT96 timestamp is returned as
//! its twelve bytes. `parquet` would convert it to nanoseconds, and wrap around silently.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::decode::FetchedRowGroup;
use super::fetch::{self, SMALL_FILE_BYTES, Segment, TAIL_BYTES};
use super::footer;
use super::input::InputFile;
use super::plan::INT96_BYTES;
use super::problem::Problem;
use crate::common::Error;
use crate::common::location::Location;
use crate::common::parquet_panics::decode_parquet;
use crate::data::resources::compute;
use crate::storage::{Store, StoreError};

const BATCH_ROWS: usize = 2048;
/// The column chunks of a row group go to scratch space if they exceed this.
const MEMORY_BYTES: u64 = 32 << 20;

/// A file whose footer has been read.
pub struct RawFile {
    input: Arc<InputFile>,
    cached: Segment,
    metadata: Arc<ParquetMetaData>,
    /// The schema of the wanted columns.
    schema: SchemaDescriptor,
    /// For each leaf of `schema`, the position of its column chunk in a row group.
    chunks: Vec<usize>,
}

struct RowGroupReader {
    batches: ParquetRecordBatchReader,
    remaining_rows: usize,
}

impl RawFile {
    /// `is_wanted` receives the path of each leaf column. `expected_bytes` only decides whether the
    /// file is downloaded whole, because the file may have been replaced since it was listed.
    pub async fn open(
        store: Arc<dyn Store>,
        location: Location,
        expected_bytes: u64,
        is_wanted: impl Fn(&[String]) -> bool + Send + 'static,
    ) -> Result<Self, Error> {
        let to_error = |error: StoreError| error.to_read_error(&location);
        let mut content = None;
        if expected_bytes <= SMALL_FILE_BYTES {
            content = Some(store.read(&location).await.map_err(to_error)?);
        }
        let size_bytes = match &content {
            Some(content) => content.len() as u64,
            None => store
                .size(&location)
                .await
                .map_err(to_error)?
                .cast_unsigned(),
        };
        let input = Arc::new(InputFile {
            store,
            location,
            size_bytes,
            record_count: 0,
            constants: BTreeMap::new(),
            lineage: None,
        });
        let cached = match content {
            Some(bytes) => Segment { start: 0, bytes },
            None => fetch::tail(&input, TAIL_BYTES).await?,
        };
        let footer = fetch::footer(&input, &cached).await?;
        let file = input.clone();
        decode(&input, move || {
            let metadata = footer::decode(&footer, size_bytes)?;
            let (schema, chunks) = project(metadata.file_metadata().schema_descr(), is_wanted)?;
            Ok(Self {
                input: file,
                cached,
                metadata: Arc::new(metadata),
                schema,
                chunks,
            })
        })
        .await
    }

    /// Streams the rows. `convert` receives each batch on the thread that has decoded it.
    pub fn read<T: Send + 'static>(
        self,
        convert: impl Fn(RecordBatch) -> Result<T, Error> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T, Error>> {
        let file = Arc::new(self);
        let convert = Arc::new(convert);
        let input = file.input.clone();
        let row_groups = stream::iter(0..file.metadata.num_row_groups());
        let readers = row_groups.then(move |index| file.clone().start_reader(index));
        let batches = readers.map_ok(move |reader| {
            let input = input.clone();
            let convert = convert.clone();
            stream::try_unfold(reader, move |reader| {
                next_batch(input.clone(), reader, convert.clone())
            })
        });
        batches.try_flatten().boxed()
    }

    /// Returns `None` if there is nothing to read in the row group.
    async fn start_reader(self: Arc<Self>, index: usize) -> Result<Option<RowGroupReader>, Error> {
        let row_group = self.metadata.row_group(index);
        let rows = row_group.num_rows() as usize;
        if rows == 0 || self.chunks.is_empty() {
            return Ok(None);
        }
        let mut ranges = Vec::new();
        for chunk in &self.chunks {
            let range = footer::chunk_range(row_group.column(*chunk));
            ranges.push(range.map_err(|problem| problem.into_error(&self.input.location))?);
        }
        let fetched = fetch::fetch(&self.input, &self.cached, ranges, MEMORY_BYTES).await?;
        let row_group = FetchedRowGroup {
            metadata: self.metadata.clone(),
            index,
            chunks: self.chunks.clone(),
            fetched: Arc::new(fetched),
        };
        let input = self.input.clone();
        decode(&input, move || {
            let levels = parquet_to_arrow_field_levels(&self.schema, ProjectionMask::all(), None)?;
            let batches = ParquetRecordBatchReader::try_new_with_row_groups(
                &levels, &row_group, BATCH_ROWS, None,
            )?;
            Ok(Some(RowGroupReader {
                batches,
                remaining_rows: rows,
            }))
        })
        .await
    }
}

async fn next_batch<T: Send + 'static>(
    input: Arc<InputFile>,
    reader: Option<RowGroupReader>,
    convert: Arc<impl Fn(RecordBatch) -> Result<T, Error> + Send + Sync + 'static>,
) -> Result<Option<(T, Option<RowGroupReader>)>, Error> {
    let Some(mut reader) = reader else {
        return Ok(None);
    };
    compute(move || {
        let batch = decode_parquet(|| reader.next_batch());
        match batch.map_err(|problem| problem.into_error(&input.location))? {
            Some(batch) => Ok(Some((convert(batch)?, Some(reader)))),
            None => Ok(None),
        }
    })
    .await
}

impl RowGroupReader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Problem> {
        let batch = self.batches.next().transpose()?;
        let rows = batch.as_ref().map_or(0, RecordBatch::num_rows);
        if rows != self.remaining_rows.min(BATCH_ROWS) {
            return Err(Problem::damaged(
                "a row group does not have the number of rows that the footer records",
            ));
        }
        self.remaining_rows -= rows;
        Ok(batch)
    }
}

async fn decode<T: Send + 'static>(
    input: &InputFile,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Error> {
    let location = input.location.clone();
    compute(move || decode_parquet(work).map_err(|problem| problem.into_error(&location))).await
}

/// Returns the schema of the wanted leaves, and their positions among all leaves.
fn project(
    schema: &SchemaDescriptor,
    is_wanted: impl Fn(&[String]) -> bool,
) -> Result<(SchemaDescriptor, Vec<usize>), Problem> {
    let leaves = schema.columns().iter();
    let wanted: Vec<bool> = leaves.map(|leaf| is_wanted(leaf.path().parts())).collect();
    let chunks = (0..wanted.len()).filter(|chunk| wanted[*chunk]).collect();
    let fields = keep_wanted(schema.root_schema().get_fields(), &mut wanted.into_iter())?;
    let root = Type::group_type_builder("file").with_fields(fields);
    Ok((SchemaDescriptor::new(Arc::new(root.build()?)), chunks))
}

/// `wanted` yields one answer for each leaf, in order.
fn keep_wanted(
    fields: &[TypePtr],
    wanted: &mut std::vec::IntoIter<bool>,
) -> Result<Vec<TypePtr>, Problem> {
    let mut kept = Vec::new();
    for field in fields {
        let basic_info = field.get_basic_info();
        if field.is_group() {
            let fields = keep_wanted(field.get_fields(), wanted)?;
            if !fields.is_empty() {
                let basic_info = basic_info.clone();
                kept.push(Arc::new(Type::GroupType { basic_info, fields }));
            }
        } else if wanted.next() != Some(true) {
            continue;
        } else if field.get_physical_type() == Physical::INT96 {
            let bytes = Type::primitive_type_builder(field.name(), Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(INT96_BYTES)
                .with_repetition(basic_info.repetition());
            kept.push(Arc::new(bytes.build()?));
        } else {
            kept.push(field.clone());
        }
    }
    Ok(kept)
}
