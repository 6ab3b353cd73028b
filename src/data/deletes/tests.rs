//! Tests of deletes against a naive model, and the files that the tests of rewrites share.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray, StructArray,
};
use arrow_buffer::NullBuffer;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use roaring::RoaringTreemap;

use super::*;
use crate::data::read::ReadOptions;
use crate::data::scan::process_batches;
use crate::data::schema::{DefaultValue, Field, Type};
use crate::data::value::Value;
use crate::storage::{Store, Stores};

pub const AMPLE: usize = 256 << 20;

pub fn resources(memory_bytes: usize) -> Resources {
    Resources {
        threads: 2,
        memory_bytes,
    }
}

/// A temporary folder of data files and delete files.
pub struct Folder {
    directory: tempfile::TempDir,
    pub store: Arc<dyn Store>,
    file_count: AtomicUsize,
}

impl Folder {
    pub async fn new() -> Self {
        let root = Location::parse("/").unwrap();
        let stores = Stores::new(Default::default());
        Self {
            directory: tempfile::tempdir().unwrap(),
            store: stores.store_for(&root).await.unwrap(),
            file_count: AtomicUsize::new(0),
        }
    }

    pub fn new_location(&self) -> Location {
        let number = self.file_count.fetch_add(1, Ordering::Relaxed);
        Location::parse(&format!("{}/{number}", self.directory.path().display())).unwrap()
    }

    fn file(&self, content: &[u8], record_count: usize) -> Arc<InputFile> {
        let location = self.new_location();
        std::fs::write(location.path(), content).unwrap();
        Arc::new(InputFile {
            store: self.store.clone(),
            location,
            size_bytes: content.len() as u64,
            record_count: record_count as u64,
            constants: BTreeMap::new(),
            lineage: None,
        })
    }

    pub fn parquet(&self, schema: &Schema, columns: Vec<ArrayRef>) -> Arc<InputFile> {
        let batch = RecordBatch::try_new(schema.to_arrow(), columns).unwrap();
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(100))
            .build();
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        self.file(&writer.into_inner().unwrap(), batch.num_rows())
    }

    pub fn data(&self, schema: &Schema, columns: Vec<ArrayRef>) -> SourceFile {
        let file = self.parquet(schema, columns);
        SourceFile {
            path: file.location.to_string(),
            file,
            data_sequence_number: 0,
            deletes: Vec::new(),
            nan_counts: BTreeMap::new(),
        }
    }

    pub fn positions(&self, rows: &[(String, i64)]) -> Arc<DeleteFile> {
        let paths = StringArray::from_iter_values(rows.iter().map(|(path, _)| path));
        let positions = Int64Array::from_iter_values(rows.iter().map(|(_, position)| *position));
        let columns: Vec<ArrayRef> = vec![Arc::new(paths), Arc::new(positions)];
        Arc::new(DeleteFile {
            file: self.parquet(&positions::read_options().schema, columns),
            content: DeleteContent::Positions,
        })
    }

    fn avro_positions(&self, rows: &[(String, i64)]) -> Arc<DeleteFile> {
        let schema = apache_avro::Schema::parse_str(
            r#"{"type": "record", "name": "row", "fields": [
                {"name": "file_path", "type": "string", "field-id": 2147483546},
                {"name": "pos", "type": "long", "field-id": 2147483545}]}"#,
        );
        let schema = schema.unwrap();
        let mut writer = apache_avro::Writer::new(&schema, Vec::new()).unwrap();
        for (path, position) in rows {
            let row = apache_avro::types::Value::Record(vec![
                ("file_path".to_owned(), path.as_str().into()),
                ("pos".to_owned(), (*position).into()),
            ]);
            writer.append_value(row).unwrap();
        }
        Arc::new(DeleteFile {
            file: self.file(&writer.into_inner().unwrap(), rows.len()),
            content: DeleteContent::AvroPositions(crate::iceberg::avro_position_deletes::decode),
        })
    }

    fn vector(&self, blob: &[u8], cardinality: usize) -> Arc<DeleteFile> {
        Arc::new(DeleteFile {
            file: self.file(&[b"PFA1", blob, b"PFA1"].concat(), cardinality),
            content: DeleteContent::Vector {
                offset: 4,
                size_bytes: blob.len() as u64,
            },
        })
    }
}

pub fn equality(file: Arc<InputFile>, key_schema: &Schema, key_ids: &[i32]) -> Arc<DeleteFile> {
    Arc::new(DeleteFile {
        file,
        content: DeleteContent::Equality {
            key_schema: Arc::new(key_schema.clone()),
            key_ids: key_ids.to_vec(),
            sequence_number: 1,
        },
    })
}

pub fn one_column(id: i32, field_type: Type) -> Schema {
    Schema::iceberg(vec![Field::optional(id, &format!("c{id}"), field_type)])
}

pub fn longs(values: impl IntoIterator<Item = i64>) -> Vec<ArrayRef> {
    vec![Arc::new(Int64Array::from_iter_values(values))]
}

fn blob(positions: &[u64]) -> Vec<u8> {
    let mut body = vectors::MAGIC.to_vec();
    let vector: RoaringTreemap = positions.iter().collect();
    vector.serialize_into(&mut body).unwrap();
    let length = (body.len() as u32).to_be_bytes();
    [&length[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat()
}

/// Returns the index of the file and the position of each deleted row.
async fn deleted_rows(
    files: &[SourceFile],
    schema: &Schema,
    memory_bytes: usize,
) -> Result<Vec<(usize, usize)>, Error> {
    let deletes = Deletes::load(files, schema, None, resources(memory_bytes)).await?;
    let options = Arc::new(ReadOptions {
        schema: Arc::new(schema.clone()),
        name_mapping: None,
        keeps_dictionaries: !deletes.reads_strings(),
    });
    let inputs = files.iter().map(|file| file.file.clone()).collect();
    let batches = process_batches(inputs, options, resources(AMPLE), move |rows| {
        let deleted = deletes.find(&rows)?;
        let found = deleted
            .set_indices()
            .map(|row| (rows.file_index, rows.first_position as usize + row));
        Ok(found.collect::<Vec<_>>())
    });
    batches.try_concat().await
}

/// The values of `id`, `name` and `point.x`, and whether `point` is present.
type Row = ([Option<i64>; 3], bool);

const KEY_IDS: [i32; 3] = [1, 2, 4];

fn model_schema() -> Schema {
    let x = Field::optional(4, "x", Type::Long);
    let fields = vec![
        Field::optional(1, "id", Type::Long),
        Field::optional(2, "name", Type::String),
        Field::optional(3, "point", Type::Struct(vec![x])),
    ];
    Schema::iceberg(fields)
}

fn random_rows(random: &mut StdRng, count: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for _ in 0..count {
        let mut values = [900, 3, 900].map(|range| Some(random.random_range(0..range)));
        if random.random_bool(0.03) {
            values[random.random_range(0..3)] = None;
        }
        rows.push((values, values[2].is_some() || random.random_bool(0.5)));
    }
    rows
}

fn model_columns(rows: &[Row]) -> Vec<ArrayRef> {
    let values = |index: usize| rows.iter().map(move |(values, _)| values[index]);
    let names = values(1).map(|value| value.map(|length| "a".repeat(length as usize)));
    let point = StructArray::new(
        vec![Field::optional(4, "x", Type::Long).to_arrow()].into(),
        vec![Arc::new(Int64Array::from_iter(values(2))) as ArrayRef],
        Some(NullBuffer::from_iter(rows.iter().map(|row| row.1))),
    );
    vec![
        Arc::new(Int64Array::from_iter(values(0))),
        Arc::new(StringArray::from_iter(names)),
        Arc::new(point),
    ]
}

#[tokio::test]
async fn every_kind_of_delete_removes_the_same_rows_with_any_memory() {
    let mut random = StdRng::seed_from_u64(16);
    let folder = Folder::new().await;
    let schema = model_schema();
    let mut files = Vec::new();
    let mut contents = Vec::new();
    for index in 0..6 {
        contents.push(random_rows(&mut random, 141));
        files.push(folder.data(&schema, model_columns(&contents[index])));
        files[index].data_sequence_number = index as i64 / 2;
    }
    let mut expected = BTreeSet::new();

    let key_sets: [&[usize]; 3] = [&[0], &[1, 0], &[2]];
    for number in 0..12 {
        let keys = key_sets[number % 3];
        let rows = random_rows(&mut random, 110);
        let sequence_number = random.random_range(0..4);
        let delete = Arc::new(DeleteFile {
            file: folder.parquet(&schema, model_columns(&rows)),
            content: DeleteContent::Equality {
                key_schema: Arc::new(schema.clone()),
                key_ids: keys.iter().map(|key| KEY_IDS[*key]).collect(),
                sequence_number,
            },
        });
        for (index, file) in files.iter_mut().enumerate() {
            if random.random_bool(0.4) {
                continue;
            }
            file.deletes.push(delete.clone());
            for (position, (values, _)) in contents[index].iter().enumerate() {
                let matches = |row: &Row| keys.iter().all(|key| row.0[*key] == values[*key]);
                if file.data_sequence_number < sequence_number && rows.iter().any(matches) {
                    expected.insert((index, position));
                }
            }
        }
    }
    for write in [Folder::positions, Folder::avro_positions] {
        let mut rows = vec![("another file".to_owned(), 0)];
        for _ in 0..120 {
            let index = random.random_range(0..6);
            let position = random.random_range(0..160);
            rows.push((files[index].path.clone(), position as i64));
            if (1..5).contains(&index) && position < 141 {
                expected.insert((index, position));
            }
        }
        let delete = write(&folder, &rows);
        for file in &mut files[1..5] {
            file.deletes.push(delete.clone());
        }
    }
    let vector = folder.vector(&blob(&[0, 99, 100, 140, 141, 1 << 33]), 6);
    files[0].deletes.push(vector);
    expected.extend([(0, 0), (0, 99), (0, 100), (0, 140)]);

    let expected = Vec::from_iter(expected);
    assert!((200..600).contains(&expected.len()), "{}", expected.len());
    for memory_bytes in [0, 30_000, AMPLE] {
        let deleted = deleted_rows(&files, &schema, memory_bytes).await;
        assert_eq!(deleted.unwrap(), expected, "{memory_bytes}");
    }
    let without_keys = one_column(2, Type::String);
    let deleted = deleted_rows(&files, &without_keys, AMPLE).await;
    assert_eq!(deleted.unwrap(), expected);
}

#[tokio::test]
async fn keys_beyond_the_memory_are_joined_and_not_kept() {
    let folder = Folder::new().await;
    let schema = one_column(1, Type::Long);
    let mut file = folder.data(&schema, longs(0..300));
    let keys = folder.parquet(&schema, longs((0..3000).map(|key| key * 2)));
    file.deletes.push(equality(keys, &schema, &[1]));
    let files = [file];
    let deletes = Deletes::load(&files, &schema, None, resources(20_000)).await;
    assert!(deletes.unwrap().memory_bytes() < 100);
    let expected: Vec<_> = (0..300).step_by(2).map(|position| (0, position)).collect();
    let deleted = deleted_rows(&files, &schema, 20_000).await;
    assert_eq!(deleted.unwrap(), expected);
}

#[tokio::test]
async fn null_matches_only_null_all_nans_match_and_the_zeros_differ() {
    let folder = Folder::new().await;
    let schema = one_column(1, Type::Double);
    let doubles = |values: &[Option<f64>]| -> Vec<ArrayRef> {
        vec![Arc::new(Float64Array::from(values.to_vec()))]
    };
    let values = [None, Some(0.0), Some(-0.0), Some(f64::NAN), Some(-f64::NAN)];
    let matches: [&[usize]; 5] = [&[0], &[1], &[2], &[3, 4], &[3, 4]];
    for (key, positions) in values.into_iter().zip(matches) {
        let mut file = folder.data(&schema, doubles(&values));
        let keys = folder.parquet(&schema, doubles(&[key]));
        file.deletes.push(equality(keys, &schema, &[1]));
        let deleted = deleted_rows(&[file], &schema, AMPLE).await.unwrap();
        let expected: Vec<_> = positions.iter().map(|position| (0, *position)).collect();
        assert_eq!(deleted, expected);
    }
}

#[tokio::test]
async fn a_key_may_be_promoted_or_come_from_a_default_or_a_partition_value() {
    let folder = Folder::new().await;
    let mut schema = one_column(1, Type::Long);
    schema.fields[0].initial_default = DefaultValue::Primitive(Value::Long(7));
    let ints = |values: Vec<i32>| {
        let column: ArrayRef = Arc::new(Int32Array::from(values));
        vec![column]
    };
    let mut files = vec![
        folder.data(&one_column(1, Type::Int), ints(vec![6, 7, 8])),
        folder.data(&schema, longs([7, 9])),
    ];
    for constant in [None, Some(5), Some(6)] {
        let mut file = folder.data(&one_column(2, Type::Long), longs([0]));
        if let Some(constant) = constant {
            let input = Arc::make_mut(&mut file.file);
            input.constants.insert(1, Some(Value::Long(constant)));
        }
        files.push(file);
    }
    let keys = folder.parquet(&one_column(1, Type::Int), ints(vec![5, 7]));
    let delete = equality(keys, &schema, &[1]);
    for file in &mut files {
        file.deletes.push(delete.clone());
    }
    for current_schema in [schema, one_column(2, Type::Long)] {
        let deleted = deleted_rows(&files, &current_schema, AMPLE).await;
        assert_eq!(deleted.unwrap(), [(0, 1), (1, 0), (2, 0), (3, 0)]);
    }
}

#[tokio::test]
async fn a_corrupt_delete_file_is_named() {
    let folder = Folder::new().await;
    let schema = one_column(1, Type::Long);
    let data = folder.data(&schema, longs(0..9));
    let intact = blob(&[1, 2]);
    let mut corrupt = vec![
        folder.vector(&intact, 3),
        folder.vector(&intact[..6], 2),
        folder.vector(&[], 0),
        folder.positions(&[(data.path.clone(), -1)]),
        equality(folder.file(b"not a Parquet file", 1), &schema, &[1]),
        Arc::new(DeleteFile {
            file: folder.parquet(&schema, longs([1])),
            content: DeleteContent::Positions,
        }),
    ];
    for index in 0..intact.len() {
        let mut changed = intact.clone();
        changed[index] ^= 4;
        corrupt.push(folder.vector(&changed, 2));
    }
    let mut short = folder.avro_positions(&[(data.path.clone(), 1)]);
    Arc::make_mut(&mut Arc::get_mut(&mut short).unwrap().file).record_count = 2;
    corrupt.push(short);
    for delete in corrupt {
        let mut file = data.clone();
        file.deletes.push(delete.clone());
        let error = deleted_rows(&[file], &schema, AMPLE).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::ReadFailed, "{error}");
        assert!(
            error
                .file()
                .unwrap()
                .is_same_location(&delete.file.location)
        );
    }
}

#[tokio::test]
async fn a_delete_file_without_its_key_column_blocks_only_its_data_files() {
    let folder = Folder::new().await;
    let schema = one_column(1, Type::Long);
    for key_ids in [&[1][..], &[], &[9]] {
        let mut files = [0, 1].map(|value| folder.data(&schema, longs([value])));
        let keys = folder.parquet(&one_column(2, Type::Long), longs([1]));
        files[1].deletes.push(equality(keys, &schema, key_ids));
        let error = deleted_rows(&files, &schema, AMPLE).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::NotRewritable(UNREADABLE_DELETE));
        assert!(
            error
                .file()
                .unwrap()
                .is_same_location(&files[1].file.location)
        );
        let obstacles = find_obstacles(&files).await.unwrap();
        assert_eq!(obstacles, [None, Some(UNREADABLE_DELETE)]);
    }
}

#[tokio::test]
async fn the_vectors_of_one_puffin_file_share_requests() {
    let folder = Folder::new().await;
    let schema = one_column(1, Type::Long);
    let blobs: Vec<Vec<u8>> = (0..10).map(|position| blob(&[position])).collect();
    let size_bytes = blobs[0].len() as u64;
    let puffin = folder.file(&blobs.concat(), 1);
    let mut files = Vec::new();
    for index in (0..10).rev() {
        let mut file = folder.data(&schema, longs(0..10));
        file.deletes.push(Arc::new(DeleteFile {
            file: puffin.clone(),
            content: DeleteContent::Vector {
                offset: index * size_bytes,
                size_bytes,
            },
        }));
        files.push(file);
    }
    let requests = vectors::plan_requests(&distinct_deletes(&files), 4 * size_bytes);
    assert_eq!(requests.unwrap().len(), 3);
    let expected: Vec<_> = (0..10).map(|index| (index, 9 - index)).collect();
    let deleted = deleted_rows(&files, &schema, AMPLE).await;
    assert_eq!(deleted.unwrap(), expected);
}

#[tokio::test]
async fn the_named_paths_are_distinct_in_both_formats() {
    let folder = Folder::new().await;
    let rows: Vec<_> = (0..250).map(|row| ((row / 90).to_string(), row)).collect();
    for delete in [folder.positions(&rows), folder.avro_positions(&rows)] {
        let paths = named_paths(&delete, resources(AMPLE)).await.unwrap();
        assert_eq!(Vec::from_iter(paths), ["0", "1", "2"]);
    }
    let vector = folder.vector(&blob(&[1]), 1);
    assert!(named_paths(&vector, resources(AMPLE)).await.is_err());
}
