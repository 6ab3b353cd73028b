//! Writes files, and reads them back with the `parquet` crate's own reader.

mod content;
mod copying;
mod sizes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array, RecordBatch};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};

use super::*;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::resources::Resources;
use crate::data::schema::{Field, Schema, Type};
use crate::data::value::{Partition, Value};
use crate::storage::{Store, Stores};

const LARGE_TARGET: u64 = 512 << 20;
const RESOURCES: Resources = Resources {
    threads: 3,
    memory_bytes: 32 << 20,
};

struct Folder {
    directory: tempfile::TempDir,
    file_count: AtomicUsize,
}

impl Folder {
    /// Set `LAKEWARDEN_KEEP_TEST_FILES` to examine the files with other readers afterwards.
    fn new() -> Arc<Self> {
        let keeps_files = std::env::var_os("LAKEWARDEN_KEEP_TEST_FILES").is_some();
        let directory = tempfile::Builder::new()
            .disable_cleanup(keeps_files)
            .tempdir();
        Arc::new(Self {
            directory: directory.unwrap(),
            file_count: AtomicUsize::new(0),
        })
    }

    fn writer(self: &Arc<Self>, options: &Arc<WriteOptions>, target: u64) -> PartitionWriter {
        PartitionWriter::new(options.clone(), self.clone(), Vec::new(), target, RESOURCES).unwrap()
    }

    async fn write_one(self: &Arc<Self>, options: WriteOptions, rows: &RecordBatch) -> WrittenFile {
        let mut writer = self.writer(&Arc::new(options), LARGE_TARGET);
        writer.write(rows.clone()).await.unwrap();
        let mut files = writer.finish().await.unwrap();
        assert_eq!(files.len(), 1);
        files.remove(0)
    }
}

#[async_trait::async_trait]
impl Destination for Folder {
    async fn new_file(&self, _: &Partition) -> Result<(Location, Arc<dyn Store>), Error> {
        let number = self.file_count.fetch_add(1, Ordering::Relaxed);
        let path = format!("{}/{number}.parquet", self.directory.path().display());
        let location = Location::parse(&path).unwrap();
        let store = Stores::new(Default::default()).store_for(&location).await?;
        Ok((location, store))
    }
}

/// Returns Iceberg's default settings, but with full metrics and a codec that is quick to run.
fn options_for(fields: Vec<Field>) -> WriteOptions {
    let schema = Schema::iceberg(fields);
    let column = ColumnOptions {
        metrics: MetricsMode::Full,
        ..ColumnOptions::default()
    };
    let ids = schema.named_fields().into_iter().map(|(_, field)| field.id);
    WriteOptions {
        columns: ids.map(|id| (id, column.clone())).collect(),
        schema: Arc::new(schema),
        compression: Compression::ZSTD(Default::default()),
        uses_version_2_pages: false,
        row_group_bytes: 128 << 20,
        page_bytes: 1 << 20,
        page_rows: 20_000,
        dictionary_bytes: 2 << 20,
        bloom_filter_max_bytes: 1 << 20,
        footer_entries: vec![("origin".to_owned(), "test".to_owned())],
    }
}

fn batch_of(options: &WriteOptions, columns: Vec<ArrayRef>) -> RecordBatch {
    RecordBatch::try_new(options.schema.to_arrow(), columns).unwrap()
}

fn blob_options() -> WriteOptions {
    options_for(vec![
        Field::optional(1, "id", Type::Long),
        Field::optional(2, "blob", Type::Binary),
    ])
}

/// Each blob has `random_bytes` that cannot be compressed, followed by `zeros`.
fn blob_rows(ids: std::ops::Range<i64>, random_bytes: usize, zeros: usize) -> RecordBatch {
    let mut random = StdRng::seed_from_u64(ids.start.cast_unsigned());
    let blobs = ids.clone().map(|_| {
        let mut blob = vec![0; random_bytes + zeros];
        random.fill_bytes(&mut blob[..random_bytes]);
        blob
    });
    let blobs = Arc::new(BinaryArray::from_iter_values(blobs.collect::<Vec<_>>()));
    let ids = Arc::new(Int64Array::from_iter_values(ids));
    batch_of(&blob_options(), vec![ids, blobs])
}

fn open(file: &WrittenFile) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let bytes = Bytes::from(std::fs::read(file.location.path()).unwrap());
    assert_eq!(bytes.len() as u64, file.size_bytes);
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options).unwrap()
}

fn footer_of(file: &WrittenFile) -> Arc<ParquetMetaData> {
    open(file).metadata().clone()
}

fn read(files: &[WrittenFile]) -> Vec<RecordBatch> {
    let readers = files.iter().map(|file| open(file).build().unwrap());
    readers.flatten().map(Result::unwrap).collect()
}

fn ids_in(files: &[WrittenFile]) -> Vec<i64> {
    let ids = |batch: &RecordBatch| {
        batch
            .column(0)
            .as_primitive::<Int64Type>()
            .values()
            .to_vec()
    };
    read(files).iter().flat_map(ids).collect()
}

/// Checks that each file but the last has about the target size, and that none has much more.
fn assert_sizes(files: &[WrittenFile], target: u64) {
    let data_bytes = |file| {
        let footer = footer_of(file);
        assert!(footer.row_groups().iter().all(|group| group.num_rows() > 0));
        let sizes = footer.row_groups().iter().map(|g| g.compressed_size());
        sizes.sum::<i64>() as f64 / target as f64
    };
    let sizes: Vec<f64> = files.iter().map(data_bytes).collect();
    assert!(sizes.iter().all(|size| *size < 1.25), "{target}: {sizes:?}");
    let full = &sizes[..sizes.len() - 1];
    assert!(full.iter().all(|size| *size > 0.75), "{target}: {sizes:?}");
}

/// Formats one value, at any depth.
fn show(array: &dyn Array, row: usize) -> String {
    let show_all = |array: &dyn Array| -> Vec<String> {
        (0..array.len()).map(|row| show(array, row)).collect()
    };
    if array.is_null(row) {
        "null".to_owned()
    } else if let Some(list) = array.as_list_opt::<i32>() {
        format!("[{}]", show_all(&list.value(row)).join(","))
    } else if let Some(map) = array.as_map_opt() {
        format!("<{}>", show_all(&map.value(row)).join(","))
    } else if let Some(record) = array.as_struct_opt() {
        let stored = record.columns().iter().filter(|c| !c.data_type().is_null());
        let fields: Vec<_> = stored.map(|column| show(column, row)).collect();
        format!("({})", fields.join(","))
    } else {
        format!("{:?}", Value::from_array(array, row).unwrap())
    }
}

fn show_rows(batches: &[RecordBatch]) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in batches {
        let batch = arrow_array::StructArray::from(batch.clone());
        rows.extend((0..batch.len()).map(|row| show(&batch, row)));
    }
    rows
}
