//! Finds the rows that position deletes, deletion vectors and equality deletes remove.
//!
//! All delete files of a group are read before its data, each of them once. Position deletes and
//! deletion vectors set bits in one bitmap of the group's rows. The keys of equality deletes stay
//! in hash tables, in which each row is looked up as it is rewritten. Keys that cannot be applied
//! in that way are turned into bits of the bitmap beforehand.

mod bitmap;
mod equality;
mod positions;
#[cfg(test)]
pub(super) mod tests;
mod vectors;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringBitmap;

use self::bitmap::RowBitmap;
use self::equality::{KeyFilter, KeySet};
pub use self::positions::named_paths;
pub use self::vectors::MAGIC as VECTOR_MAGIC;
#[cfg(feature = "fuzzing")]
pub use self::vectors::decode as decode_vector;
use super::not_rewritable;
use super::read::{InputFile, OpenFile};
use super::resources::Resources;
use super::scan::FileRows;
use super::schema::{NameMapping, Schema};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// The share of a group's memory that its deletes may keep while its rows are rewritten.
const RETAINED_PERCENT: usize = 40;
/// The part of that share which the bitmap may take.
const BITMAP_PERCENT: usize = 10;
/// The share of a group's memory for reading files while the deletes are loaded.
const READING_PERCENT: usize = 40;
const CONCURRENT_REQUESTS: usize = 32;

const UNREADABLE_DELETE: &str = "a delete file that applies to it cannot be read exactly";

/// Decodes the content of an Avro position delete file, and calls the visitor with the path and the
/// position of each row. The table format supplies it, because this module does not know Avro.
pub type AvroDecoder = fn(&Location, &[u8], &mut dyn FnMut(&str, i64)) -> Result<(), Error>;

/// A data file with its deletes.
#[derive(Clone)]
pub struct SourceFile {
    pub file: Arc<InputFile>,
    /// The path exactly as the table records it, which is how position deletes name the file.
    pub path: String,
    pub data_sequence_number: i64,
    /// Exactly the delete files that apply to this file.
    pub deletes: Vec<Arc<DeleteFile>>,
    /// The NaN counts that the table records for this file, by field id.
    pub nan_counts: BTreeMap<i32, i64>,
}

/// A delete file. The data files to which it applies share one `Arc` of it.
pub struct DeleteFile {
    /// For a deletion vector, this is the file that holds it, and `record_count` is its
    /// cardinality. An inline vector has its data file here.
    pub file: Arc<InputFile>,
    pub content: DeleteContent,
}

pub enum DeleteContent {
    /// A Parquet file of paths and positions.
    Positions,
    /// An Avro file of paths and positions.
    AvroPositions(AvroDecoder),
    /// One blob of a Puffin file, or of one of Delta's files of deletion vectors.
    Vector { offset: u64, size_bytes: u64 },
    /// The magic and the bitmap of a deletion vector that a Delta log holds itself.
    InlineVector(Bytes),
    /// A Parquet file of keys.
    Equality {
        /// The key fields, nested in their structs as in the table. Some may have been dropped from
        /// the table's current schema.
        key_schema: Arc<Schema>,
        key_ids: Vec<i32>,
        /// It deletes only from data files with a lower data sequence number.
        sequence_number: i64,
    },
}

/// A delete file with the data files from which it deletes.
#[derive(Clone)]
struct AppliedDelete {
    delete: Arc<DeleteFile>,
    /// The indexes of those data files in their group.
    targets: RoaringBitmap,
}

/// The deletes of one group of data files.
pub struct Deletes {
    bitmap: Arc<RowBitmap>,
    filters: Vec<KeyFilter>,
}

impl Deletes {
    /// Reads the delete files of `files`, whose rows will be read with `schema`. This may use all
    /// of `resources`, but the result keeps only a part of the memory.
    ///
    /// If a delete file is intact but cannot be read exactly, this fails with `NotRewritable` for
    /// a data file to which it applies.
    pub async fn load(
        files: &[SourceFile],
        schema: &Schema,
        name_mapping: Option<Arc<NameMapping>>,
        resources: Resources,
    ) -> Result<Self, Error> {
        let loaded = Self::read(files, schema, name_mapping, resources).await;
        loaded.map_err(|error| attribute_to_data_file(error, files))
    }

    async fn read(
        files: &[SourceFile],
        schema: &Schema,
        name_mapping: Option<Arc<NameMapping>>,
        resources: Resources,
    ) -> Result<Self, Error> {
        let deletes = distinct_deletes(files);
        let key_sets = KeySet::group(&deletes)?;
        let bitmap_bytes = resources.with_memory_percent(BITMAP_PERCENT).memory_bytes;
        let bitmap = Arc::new(RowBitmap::new(files, bitmap_bytes)?);
        let reading = resources.with_memory_percent(READING_PERCENT);
        positions::mark(files, &deletes, &bitmap, reading).await?;
        vectors::mark(&deletes, &bitmap, reading).await?;

        let retained_bytes = resources.with_memory_percent(RETAINED_PERCENT).memory_bytes;
        let mut free_bytes = retained_bytes.saturating_sub(bitmap.memory_bytes());
        let loader = equality::Loader {
            files,
            schema,
            name_mapping,
            bitmap: bitmap.clone(),
            resources,
        };
        let mut filters = Vec::new();
        for key_set in key_sets {
            if let Some(filter) = loader.load(key_set, free_bytes).await? {
                free_bytes = free_bytes.saturating_sub(filter.memory_bytes());
                filters.push(filter);
            }
        }
        Ok(Self { bitmap, filters })
    }

    pub fn memory_bytes(&self) -> usize {
        let filter_bytes: usize = self.filters.iter().map(KeyFilter::memory_bytes).sum();
        self.bitmap.memory_bytes() + filter_bytes
    }

    /// Returns whether [`Deletes::find`] reads string columns, which must not be dictionaries then.
    pub fn reads_strings(&self) -> bool {
        self.filters.iter().any(KeyFilter::has_string_key)
    }

    /// Returns a bit for each row, which is set if the row is deleted.
    pub fn find(&self, rows: &FileRows) -> Result<BooleanBuffer, Error> {
        let mut deleted = self.bitmap.get(rows)?;
        for filter in &self.filters {
            if filter.applies_to(rows.file_index) {
                deleted = &deleted | &filter.find(rows)?;
            }
        }
        Ok(deleted)
    }
}

/// Reads the footers of the Parquet delete files, and returns for each data file why its deletes
/// cannot be applied exactly, if so.
pub async fn find_obstacles(files: &[SourceFile]) -> Result<Vec<Option<&'static str>>, Error> {
    let checks = stream::iter(distinct_deletes(files)).map(|applied| async move {
        match check_footer(&applied).await {
            Ok(()) => Ok(RoaringBitmap::new()),
            Err(error) if is_unsupported(&error) => Ok(applied.targets),
            Err(error) => Err(error),
        }
    });
    let mut checks = checks.buffered(CONCURRENT_REQUESTS).boxed();
    let mut obstacles = vec![None; files.len()];
    while let Some(affected) = checks.try_next().await? {
        for index in affected {
            obstacles[index as usize] = Some(UNREADABLE_DELETE);
        }
    }
    Ok(obstacles)
}

async fn check_footer(applied: &AppliedDelete) -> Result<(), Error> {
    let file = applied.delete.file.clone();
    if let DeleteContent::Positions = applied.delete.content {
        OpenFile::open(file.clone(), positions::read_options()).await?;
    }
    for key_set in KeySet::group(std::slice::from_ref(applied))? {
        let opened = OpenFile::open(file.clone(), key_set.read_options(None)).await?;
        equality::check_stores_keys(&opened, &key_set.columns)?;
    }
    Ok(())
}

/// Returns each delete file once, in the order of first appearance.
fn distinct_deletes(files: &[SourceFile]) -> Vec<AppliedDelete> {
    let mut distinct = Vec::new();
    let mut indexes = HashMap::with_hasher(foldhash::fast::FixedState::default());
    for (file_index, file) in files.iter().enumerate() {
        for delete in &file.deletes {
            if let DeleteContent::Equality {
                sequence_number, ..
            } = delete.content
                && sequence_number <= file.data_sequence_number
            {
                continue;
            }
            let index = *indexes.entry(Arc::as_ptr(delete)).or_insert_with(|| {
                distinct.push(AppliedDelete {
                    delete: delete.clone(),
                    targets: RoaringBitmap::new(),
                });
                distinct.len() - 1
            });
            distinct[index].targets.insert(file_index as u32);
        }
    }
    distinct
}

fn is_unsupported(error: &Error) -> bool {
    matches!(
        error.kind,
        ErrorKind::NotRewritable(_) | ErrorKind::UnsupportedFileContent
    )
}

/// Turns the refusal of a delete file into that of the first data file to which it applies.
fn attribute_to_data_file(error: Error, files: &[SourceFile]) -> Error {
    let Some(refused) = error.file().filter(|_| is_unsupported(&error)) else {
        return error;
    };
    let is_refused = |delete: &Arc<DeleteFile>| delete.file.location.is_same_location(refused);
    let affected = files
        .iter()
        .find(|file| file.deletes.iter().any(is_refused));
    match affected {
        Some(file) => not_rewritable(&file.file.location, UNREADABLE_DELETE).with_source(error),
        None => error,
    }
}

/// Returns the error for a corrupt file. `problem` is a clause.
fn damaged(file: &Location, problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::ReadFailed, format!("Cannot read {file}."))
        .with_source(problem.into())
        .with_hint("Restore the file from a replica or a backup.")
        .with_file(file)
}

/// Returns how many downloads of up to `largest_bytes` may be in progress at once.
fn concurrent_downloads(largest_bytes: u64, resources: Resources) -> usize {
    let affordable = resources.memory_bytes as u64 / largest_bytes.max(1);
    affordable.clamp(1, CONCURRENT_REQUESTS as u64) as usize
}
