//! The changes that simulated writers make to rows: the files of each, its effect on the model,
//! and the validation that it needs.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use rand::RngExt;

use super::manifests::{
    Bound, CONTENT_EQUALITY_DELETES, DataFile, PARTITIONED, PUFFIN, Partition, ROW_LINEAGE_VERSION,
    UNPARTITIONED, format_version,
};
use super::reader::{Scan, ScannedFile};
use super::row_files::{self, FILE_PATH, ID, Positions, Row, TrackedRow};
use crate::simulation::avro::{CONTENT_DATA, CONTENT_POSITION_DELETES};
use crate::simulation::world::{Actor, Side, World};
use crate::simulation::writer::random_location;

/// There are few ids, so that most upserts replace a row.
const ID_COUNT: i64 = 24;
const CATEGORIES: [Option<&str>; 3] = [None, Some("a"), Some("b")];

/// What must hold at the branch's head for a change to be committed.
///
/// Spark looks for conflicts in the snapshots since the one that it has read. Comparing the two
/// states refuses the same harmful commits.
#[derive(Default)]
enum Validation {
    #[default]
    None,
    /// Position deletes need the data files that they name.
    FilesAreLive(Vec<ScannedFile>),
    /// A deletion vector replaces all earlier position deletes of its data file.
    SameDeletedPositions(Vec<ScannedFile>),
    /// A copy-on-write would undo any change to the rows of its file.
    SameRows(Box<ScannedFile>),
    /// An equality delete in a partition does not reach the files of the other spec.
    AllFilesArePartitioned,
}

/// A change whose data files and delete files are written, but not committed.
#[derive(Default)]
pub struct Change {
    pub operation: &'static str,
    pub added_files: Vec<DataFile>,
    validation: Validation,
    new_rows: Vec<Row>,
    deleted_payloads: BTreeSet<String>,
    deleted_ids: BTreeSet<i64>,
}

fn category_of(id: i64) -> Option<String> {
    CATEGORIES[id as usize % CATEGORIES.len()].map(str::to_owned)
}

/// Some payloads are long, so that a few rows exceed the smallest target file size.
fn new_row(world: &mut World, id: i64) -> Row {
    let words = world.choose(&[1, 1, 2, 30]).unwrap();
    let mut payload = String::new();
    for _ in 0..words {
        payload += &format!("{:016x}", world.rng.random::<u64>());
    }
    Row {
        id,
        category: category_of(id),
        payload,
    }
}

fn random_ids(world: &mut World, max_count: usize) -> BTreeSet<i64> {
    let count = world.rng.random_range(1..=max_count);
    std::iter::repeat_with(|| world.rng.random_range(0..ID_COUNT))
        .take(count)
        .collect()
}

/// Stores a Parquet file, and describes it as a data file.
fn store_parquet(world: &mut World, content: Bytes, partition: Partition, rows: usize) -> DataFile {
    let file_path = random_location(world, "data", ".parquet");
    world.put(&file_path, content.clone(), Actor::Writer);
    DataFile {
        content: CONTENT_DATA,
        file_path,
        file_format: "PARQUET".to_owned(),
        partition,
        record_count: rows as i64,
        file_size_in_bytes: content.len(),
        ..DataFile::default()
    }
}

/// Writes one file for each partition of the default spec.
fn write_data_files(world: &mut World, rows: Vec<TrackedRow>) -> Vec<DataFile> {
    let spec_id = world.table(Side::Source).metadata["default-spec-id"].as_i64();
    let mut partitions: BTreeMap<Partition, Vec<TrackedRow>> = BTreeMap::new();
    for tracked in rows {
        let partition = Partition::of(spec_id.unwrap() as i32, tracked.row.category.clone());
        partitions.entry(partition).or_default().push(tracked);
    }
    let mut files = Vec::new();
    for (partition, rows) in partitions {
        let content = row_files::write_data(&rows);
        files.push(store_parquet(world, content, partition, rows.len()));
    }
    files
}

/// Writers differ in how an entry tells the data files that it names: by `referenced_data_file`,
/// by the bounds of `file_path`, or not at all.
fn write_position_deletes(world: &mut World, partition: Partition, rows: &Positions) -> DataFile {
    let content = row_files::write_position_deletes(rows);
    let count = rows.values().map(BTreeSet::len).sum();
    let mut file = store_parquet(world, content, partition, count);
    file.content = CONTENT_POSITION_DELETES;
    let bounds = |path: &String| {
        vec![Bound {
            key: FILE_PATH,
            value: path.clone().into_bytes(),
        }]
    };
    if rows.len() == 1 && world.random_bool(0.4) {
        file.referenced_data_file = rows.keys().next().cloned();
    } else if world.random_bool(0.6) {
        file.lower_bounds = rows.keys().next().map(bounds);
        file.upper_bounds = rows.keys().next_back().map(bounds);
    }
    file
}

/// Writes one Puffin file, whose vectors also have the positions that were deleted before.
fn write_vectors(world: &mut World, scan: &Scan, mut rows: Positions) -> Vec<DataFile> {
    for (path, positions) in &mut rows {
        positions.extend(&scan.data_files[path].deleted_positions);
    }
    let (content, blobs) = row_files::write_vectors(&rows);
    let file_path = random_location(world, "data", ".puffin");
    world.put(&file_path, content.clone(), Actor::Writer);
    let mut vectors = Vec::new();
    for ((path, positions), blob) in rows.into_iter().zip(blobs) {
        vectors.push(DataFile {
            content: CONTENT_POSITION_DELETES,
            file_path: file_path.clone(),
            file_format: PUFFIN.to_owned(),
            partition: scan.data_files[&path].file.partition.clone(),
            record_count: positions.len() as i64,
            file_size_in_bytes: content.len(),
            referenced_data_file: Some(path),
            content_offset: blob["offset"].as_u64(),
            content_size_in_bytes: blob["length"].as_u64(),
            ..DataFile::default()
        });
    }
    vectors
}

/// Returns a random live row as its file and its position, or `None` if there is no row.
fn choose_row<'a>(world: &mut World, scan: &'a Scan) -> Option<(&'a ScannedFile, u64)> {
    let mut rows = Vec::new();
    for file in scan.data_files.values() {
        rows.extend(file.rows.keys().map(|position| (file, *position)));
    }
    world.choose(&rows)
}

fn are_all_files_partitioned(scan: &Scan) -> bool {
    let mut files = scan.data_files.values();
    files.all(|scanned| scanned.file.partition.spec_id == PARTITIONED)
}

impl Change {
    pub fn append(world: &mut World) -> Self {
        let ids = random_ids(world, 10);
        Self::insert(world, &ids)
    }

    fn insert(world: &mut World, ids: &BTreeSet<i64>) -> Self {
        let new_rows: Vec<Row> = ids.iter().map(|id| new_row(world, *id)).collect();
        let tracked_rows = new_rows.iter().cloned().map(TrackedRow::from).collect();
        Self {
            operation: "append",
            added_files: write_data_files(world, tracked_rows),
            new_rows,
            ..Self::default()
        }
    }

    /// Replaces all rows with some ids by means of equality deletes, as Flink does.
    pub fn upsert(world: &mut World, scan: &Scan) -> Self {
        let ids = random_ids(world, 4);
        let mut change = Self::insert(world, &ids);
        change.operation = "overwrite";
        let mut spec_id = UNPARTITIONED;
        if are_all_files_partitioned(scan) && world.random_bool(0.7) {
            spec_id = PARTITIONED;
            change.validation = Validation::AllFilesArePartitioned;
        }
        let mut partitions: BTreeMap<Partition, BTreeSet<i64>> = BTreeMap::new();
        for id in &ids {
            let partition = Partition::of(spec_id, category_of(*id));
            partitions.entry(partition).or_default().insert(*id);
        }
        for (partition, ids) in partitions {
            let content = row_files::write_equality_deletes(&ids);
            change.added_files.push(DataFile {
                content: CONTENT_EQUALITY_DELETES,
                equality_ids: Some(vec![ID]),
                ..store_parquet(world, content, partition, ids.len())
            });
        }
        change.deleted_ids = ids;
        change
    }

    /// Deletes some rows by their positions. Returns `None` if there is no row.
    pub fn delete_by_position(world: &mut World, scan: &Scan) -> Option<Self> {
        let mut change = Self {
            operation: "delete",
            ..Self::default()
        };
        let mut rows = Positions::new();
        for _ in 0..world.rng.random_range(1..=4) {
            let (scanned, position) = choose_row(world, scan)?;
            let path = scanned.file.file_path.clone();
            rows.entry(path).or_default().insert(position);
            let payload = scanned.rows[&position].row.payload.clone();
            change.deleted_payloads.insert(payload);
        }
        let targets = rows.keys().map(|path| scan.data_files[path].clone());
        if format_version(&world.table(Side::Source).metadata) == ROW_LINEAGE_VERSION {
            change.validation = Validation::SameDeletedPositions(targets.collect());
            change.added_files = write_vectors(world, scan, rows);
            return Some(change);
        }

        change.validation = Validation::FilesAreLive(targets.collect());
        // This is Spark's `write.delete.granularity`, which is either the file or the partition.
        let is_file_scoped = world.random_bool(0.4);
        let mut groups: BTreeMap<(Partition, Option<String>), Positions> = BTreeMap::new();
        for (path, positions) in rows {
            let partition = scan.data_files[&path].file.partition.clone();
            let scope = (partition, is_file_scoped.then(|| path.clone()));
            groups.entry(scope).or_default().insert(path, positions);
        }
        for ((partition, _), rows) in groups {
            let file = write_position_deletes(world, partition, &rows);
            change.added_files.push(file);
        }
        Some(change)
    }

    /// Updates or deletes one row by writing its file again. Returns `None` if there is no row.
    pub fn copy_on_write(world: &mut World, scan: &Scan) -> Option<Self> {
        let (scanned, position) = choose_row(world, scan)?;
        let mut rows = scanned.rows.clone();
        let old = rows.remove(&position)?;
        let mut new_rows = Vec::new();
        if world.random_bool(0.5) {
            let row = new_row(world, old.row.id);
            new_rows.push(row.clone());
            let updated = TrackedRow {
                row_id: old.row_id,
                ..row.into()
            };
            rows.insert(position, updated);
        }
        Some(Self {
            operation: "overwrite",
            added_files: write_data_files(world, rows.into_values().collect()),
            validation: Validation::SameRows(Box::new(scanned.clone())),
            new_rows,
            deleted_payloads: [old.row.payload].into(),
            ..Self::default()
        })
    }

    pub fn is_valid_at(&self, head: &Scan) -> bool {
        let current = |read: &ScannedFile| head.data_files.get(&read.file.file_path);
        match &self.validation {
            Validation::None => true,
            Validation::FilesAreLive(files) => files.iter().all(|read| current(read).is_some()),
            Validation::SameDeletedPositions(files) => files.iter().all(|read| {
                current(read).is_some_and(|file| file.deleted_positions == read.deleted_positions)
            }),
            Validation::SameRows(read) => current(read).is_some_and(|file| file.rows == read.rows),
            Validation::AllFilesArePartitioned => are_all_files_partitioned(head),
        }
    }

    /// Returns whether the commit removes this live file. That is the data file of a copy-on-write,
    /// or a deletion vector whose data file is removed or gets a new vector.
    pub fn removes(&self, file: &DataFile) -> bool {
        let is_vector_of = |read: &ScannedFile| {
            file.is_vector() && file.referenced_data_file.as_ref() == Some(&read.file.file_path)
        };
        match &self.validation {
            Validation::SameDeletedPositions(files) => files.iter().any(is_vector_of),
            Validation::SameRows(read) => {
                file.file_path == read.file.file_path || is_vector_of(read)
            }
            _ => false,
        }
    }

    /// Applies the change to the model's rows. This does not depend on any file.
    pub fn apply_to_model(&self, rows: &mut Vec<Row>) {
        rows.retain(|row| {
            !self.deleted_ids.contains(&row.id) && !self.deleted_payloads.contains(&row.payload)
        });
        rows.extend(self.new_rows.iter().cloned());
    }
}
