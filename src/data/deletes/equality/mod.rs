//! Applies equality deletes.
//!
//! Delete files and data files are both read with the newest type of each key column, so a key that
//! was written before a type promotion matches one that was written after it.

mod join;
mod table;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_row::Rows;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringBitmap;

use self::join::{Buckets, Join};
use self::table::{ENTRY_BYTES, Insertion, KeyTable, Targets};
use super::bitmap::RowBitmap;
use super::{AppliedDelete, DeleteContent, READING_PERCENT, SourceFile};
use crate::common::Error;
use crate::data::keys::encode_keys;
use crate::data::not_rewritable;
use crate::data::read::{InputFile, OpenFile, ReadOptions};
use crate::data::resources::{Resources, compute};
use crate::data::scan::{FileRows, Results, process_batches, scan};
use crate::data::schema::{Column, NameMapping, Schema, Type};

/// The share of a group's memory for the buffers of a join's buckets.
const BUCKET_BUFFER_PERCENT: usize = 10;
/// The share of a group's memory for the hash tables of a join, during which no file is read.
const JOIN_PERCENT: usize = 50;
const MAX_BUCKETS: u64 = 256;

/// The equality delete files of a group that have the same key columns.
pub struct KeySet {
    schema: Arc<Schema>,
    /// The key columns within `schema`, in the order of their field ids.
    pub columns: Vec<Column>,
    files: Vec<Arc<InputFile>>,
    /// For each of `files`, the indexes of the data files from which it deletes.
    targets: Vec<RoaringBitmap>,
}

impl KeySet {
    /// Groups the equality delete files among `deletes` by their key columns.
    pub fn group(deletes: &[AppliedDelete]) -> Result<Vec<Self>, Error> {
        let mut sets: Vec<Self> = Vec::new();
        for AppliedDelete { delete, targets } in deletes {
            let DeleteContent::Equality {
                key_schema,
                key_ids,
                ..
            } = &delete.content
            else {
                continue;
            };
            let columns = key_columns(key_schema, key_ids).ok_or_else(|| {
                let reason = "its equality field ids are not those of primitive columns";
                not_rewritable(&delete.file.location, reason)
            })?;
            let is_same = |set: &&mut Self| set.columns == columns && set.schema == *key_schema;
            match sets.iter_mut().find(is_same) {
                Some(set) => {
                    set.files.push(delete.file.clone());
                    set.targets.push(targets.clone());
                }
                None => sets.push(Self {
                    schema: key_schema.clone(),
                    columns,
                    files: vec![delete.file.clone()],
                    targets: vec![targets.clone()],
                }),
            }
        }
        Ok(sets)
    }

    pub fn read_options(&self, name_mapping: Option<Arc<NameMapping>>) -> Arc<ReadOptions> {
        Arc::new(ReadOptions {
            schema: self.schema.clone(),
            name_mapping,
            keeps_dictionaries: false,
        })
    }

    /// Finds the key columns in `schema`, unless it lacks one or would give it other values.
    fn columns_in(&self, schema: &Schema) -> Option<Vec<Column>> {
        let find = |key: &Column| {
            schema.column(key.field.id).filter(|column| {
                column.field.field_type == key.field.field_type
                    && column.field.initial_default == key.field.initial_default
            })
        };
        self.columns.iter().map(find).collect()
    }
}

fn key_columns(schema: &Schema, ids: &[i32]) -> Option<Vec<Column>> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids.dedup();
    if ids.is_empty() {
        return None;
    }
    let find = |id| {
        let column = schema.column(id)?;
        let is_nested = column.field.field_type.to_arrow().is_nested();
        (!is_nested).then_some(column)
    };
    ids.into_iter().map(find).collect()
}

/// Refuses a delete file that lacks one of its own key columns. That column would be read as null
/// or as its default, and would delete rows that the file's writer never named.
pub fn check_stores_keys(file: &OpenFile, columns: &[Column]) -> Result<(), Error> {
    let leaves = file.metadata.file_metadata().schema_descr().columns();
    for column in columns {
        let is_stored = leaves.iter().any(|leaf| {
            let info = leaf.self_type().get_basic_info();
            info.has_id() && info.id() == column.field.id
        });
        if !is_stored {
            let reason = "it lacks one of its key columns";
            return Err(not_rewritable(&file.input.location, reason));
        }
    }
    Ok(())
}

fn keys_of(columns: &[Column], batch: &RecordBatch) -> Result<Rows, Error> {
    let values = columns.iter().map(|column| column.values(batch));
    encode_keys(&values.collect::<Result<Vec<ArrayRef>, Error>>()?)
}

/// The deleted keys of one key set, in memory.
pub struct KeyFilter {
    /// The key columns within the batches that are filtered.
    columns: Vec<Column>,
    table: KeyTable,
    /// The indexes of the data files from which any key is deleted.
    data_files: RoaringBitmap,
}

impl KeyFilter {
    pub fn memory_bytes(&self) -> usize {
        self.table.memory_bytes()
    }

    pub fn has_string_key(&self) -> bool {
        let is_string = |column: &Column| column.field.field_type == Type::String;
        self.columns.iter().any(is_string)
    }

    pub fn applies_to(&self, file_index: usize) -> bool {
        self.data_files.contains(file_index as u32)
    }

    /// Returns a bit for each row, which is set if the row is deleted.
    pub fn find(&self, rows: &FileRows) -> Result<BooleanBuffer, Error> {
        let keys = keys_of(&self.columns, &rows.batch)?;
        Ok(BooleanBuffer::collect_bool(keys.num_rows(), |row| {
            let targets = self.table.targets_of(keys.row(row).data());
            targets.is_some_and(|targets| targets.contains(rows.file_index as u32))
        }))
    }
}

/// The keys of a key set that have been read so far.
enum DeletedKeys {
    InMemory(KeyTable),
    Spilled(Buckets),
}

/// What is needed to move the keys of a key set from memory to scratch space.
#[derive(Clone, Copy)]
struct SpillPlan {
    total_keys: u64,
    buffer_bytes: usize,
    /// The memory for the hash table of one bucket.
    table_bytes: usize,
}

impl DeletedKeys {
    fn add(&mut self, keys: &Rows, delete: u32, plan: SpillPlan) -> Result<(), Error> {
        for key in keys {
            if let Self::InMemory(table) = self
                && table.insert(key.data(), delete) == Insertion::Full
            {
                *self = Self::Spilled(spill(table, plan)?);
            }
            if let Self::Spilled(buckets) = self {
                buckets.push(key.data(), delete.into())?;
            }
        }
        Ok(())
    }
}

fn spill(table: &KeyTable, plan: SpillPlan) -> Result<Buckets, Error> {
    // The estimate is doubled, because the buckets are not equally full.
    let key_bytes = 2 * (table.mean_key_bytes() + ENTRY_BYTES) as u64;
    let total_bytes = plan.total_keys.saturating_mul(key_bytes);
    let count = total_bytes.div_ceil(plan.table_bytes.max(1) as u64);
    let count = count.clamp(1, MAX_BUCKETS) as usize;
    tracing::debug!(
        keys = plan.total_keys,
        buckets = count,
        "The equality deletes do not fit in memory, so they are joined in scratch space."
    );
    let mut buckets = Buckets::new(count, plan.buffer_bytes)?;
    table.visit(|key, delete| buckets.push(key, delete.into()))?;
    Ok(buckets)
}

/// Loads the key sets of one group.
pub struct Loader<'a> {
    pub files: &'a [SourceFile],
    /// The schema with which the rows will be rewritten.
    pub schema: &'a Schema,
    pub name_mapping: Option<Arc<NameMapping>>,
    pub bitmap: Arc<RowBitmap>,
    /// The resources of the whole group.
    pub resources: Resources,
}

impl Loader<'_> {
    /// Reads the delete files of a key set, and returns a filter of at most `max_bytes`.
    ///
    /// There is no filter if the keys need more memory, or if the rewritten rows will lack a key
    /// column because it has been dropped. The key columns of the data files are then read here,
    /// and the deleted rows are marked in the bitmap.
    pub async fn load(&self, set: KeySet, max_bytes: usize) -> Result<Option<KeyFilter>, Error> {
        let targets: Targets = Arc::new(set.targets.clone());
        let mut data_files = RoaringBitmap::new();
        for of_delete in &set.targets {
            data_files |= of_delete;
        }
        let plan = self.plan_spill(&set);
        let table = KeyTable::new(targets.clone(), plan.total_keys, max_bytes);
        let mut deleted_keys = DeletedKeys::InMemory(table);
        let mut batches = self.read_deleted_keys(&set);
        while let Some((delete, keys)) = batches.try_next().await? {
            deleted_keys = compute(move || {
                deleted_keys.add(&keys, delete, plan)?;
                Ok(deleted_keys)
            })
            .await?;
        }

        let table = match deleted_keys {
            DeletedKeys::InMemory(table) => table,
            DeletedKeys::Spilled(buckets) => {
                self.join(&set, &data_files, buckets, targets, plan).await?;
                return Ok(None);
            }
        };
        if let Some(columns) = set.columns_in(self.schema) {
            return Ok(Some(KeyFilter {
                columns,
                table,
                data_files,
            }));
        }
        let filter = KeyFilter {
            columns: set.columns.clone(),
            table,
            data_files: data_files.clone(),
        };
        let bitmap = self.bitmap.clone();
        let marked = self.process_data_keys(&set, &data_files, move |rows| {
            let first_number = bitmap.first_row_number(&rows)?;
            let mut marker = bitmap.marker();
            for row in filter.find(&rows)?.set_indices() {
                marker.mark(first_number + row as u64)?;
            }
            marker.finish()
        });
        marked.try_collect::<()>().await?;
        Ok(None)
    }

    fn plan_spill(&self, set: &KeySet) -> SpillPlan {
        let share = |percent| self.resources.with_memory_percent(percent).memory_bytes;
        let record_counts = set.files.iter().map(|file| file.record_count);
        SpillPlan {
            total_keys: record_counts.fold(0, u64::saturating_add),
            buffer_bytes: share(BUCKET_BUFFER_PERCENT),
            table_bytes: share(JOIN_PERCENT) / self.resources.threads.max(1),
        }
    }

    /// Streams the keys of the delete files, each batch with the index of its file.
    fn read_deleted_keys(&self, set: &KeySet) -> Results<(u32, Rows)> {
        let columns = set.columns.clone();
        let encode = Arc::new(move |rows: FileRows| {
            Ok((rows.file_index as u32, keys_of(&columns, &rows.batch)?))
        });
        let columns = set.columns.clone();
        let options = set.read_options(None);
        let resources = self.resources.with_memory_percent(READING_PERCENT);
        scan(set.files.clone(), options, resources, move |row_group| {
            if let Err(error) = check_stores_keys(&row_group.file, &columns) {
                return stream::iter([Err(error)]).boxed();
            }
            row_group.process(encode.clone())
        })
    }

    /// Reads only the key columns of some data files. `work` receives each batch with the index of
    /// its file in the whole group.
    fn process_data_keys<T: Send + 'static>(
        &self,
        set: &KeySet,
        data_files: &RoaringBitmap,
        work: impl Fn(FileRows) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Results<T> {
        let indexes: Vec<usize> = data_files.iter().map(|index| index as usize).collect();
        let inputs = indexes
            .iter()
            .map(|index| self.files[*index].file.clone())
            .collect();
        let options = set.read_options(self.name_mapping.clone());
        let resources = self.resources.with_memory_percent(READING_PERCENT);
        process_batches(inputs, options, resources, move |rows| {
            work(FileRows {
                file_index: indexes[rows.file_index],
                ..rows
            })
        })
    }

    async fn join(
        &self,
        set: &KeySet,
        data_files: &RoaringBitmap,
        deleted_keys: Buckets,
        targets: Targets,
        plan: SpillPlan,
    ) -> Result<(), Error> {
        let count = deleted_keys.count();
        let deleted_keys = compute(move || deleted_keys.finish()).await?;
        let mut row_keys = Buckets::new(count, plan.buffer_bytes)?;
        let bitmap = self.bitmap.clone();
        let columns = set.columns.clone();
        let mut batches = self.process_data_keys(set, data_files, move |rows| {
            let first_number = bitmap.first_row_number(&rows)?;
            Ok((first_number, keys_of(&columns, &rows.batch)?))
        });
        while let Some((first_number, keys)) = batches.try_next().await? {
            row_keys = compute(move || {
                for (row, key) in keys.iter().enumerate() {
                    row_keys.push(key.data(), first_number + row as u64)?;
                }
                Ok(row_keys)
            })
            .await?;
        }
        let join = Arc::new(Join {
            deleted_keys,
            row_keys: compute(move || row_keys.finish()).await?,
            targets,
            table_bytes: plan.table_bytes,
        });
        let bitmap = self.bitmap.clone();
        let buckets = stream::iter(0..count).map(move |index| {
            let join = join.clone();
            let bitmap = bitmap.clone();
            compute(move || join.mark_bucket(index, &bitmap))
        });
        let finished = buckets.buffered(self.resources.threads.max(1)).boxed();
        finished.try_collect().await
    }
}
