//! Reads the rows of a snapshot by the rules of the Iceberg specification, in the most naive way.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;

use super::manifests::{
    self, CONTENT_EQUALITY_DELETES, DataFile, Entry, Manifest, Partition, UNPARTITIONED,
    count_entries,
};
use super::row_files::{self, FILE_PATH, ID, POSITION, Record, TrackedRow};
use crate::simulation::avro::{STATUS_ADDED, STATUS_EXISTING};
use crate::simulation::world::{CheckResult, Object};

/// Everything that a full scan of one snapshot finds.
#[derive(Default)]
pub struct Scan {
    pub manifests: Vec<ScannedManifest>,
    /// By their paths.
    pub data_files: BTreeMap<String, ScannedFile>,
    pub delete_files: Vec<DataFile>,
    /// The content of every file that the snapshot references.
    pub contents: BTreeMap<String, Bytes>,
}

pub struct ScannedManifest {
    pub manifest: Manifest,
    /// All values that these inherit are filled in.
    pub live_entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct ScannedFile {
    pub file: DataFile,
    /// The rows that are not deleted, by their positions.
    pub rows: BTreeMap<u64, TrackedRow>,
    /// The positions that a deletion vector or position delete files remove.
    pub deleted_positions: BTreeSet<u64>,
}

impl Scan {
    pub fn rows(&self) -> impl Iterator<Item = &TrackedRow> {
        self.data_files.values().flat_map(|file| file.rows.values())
    }
}

impl ScannedFile {
    /// Returns whether an equality delete removes a row that no position delete removes.
    pub fn has_equality_deleted_rows(&self) -> bool {
        self.rows.len() + self.deleted_positions.len() < self.file.record_count as usize
    }
}

/// The files that have been parsed, by their paths.
#[derive(Default)]
pub struct ParseCache {
    manifests: HashMap<String, Vec<Entry>>,
    parquet_files: HashMap<String, Arc<Vec<Record>>>,
}

struct Reader<'a> {
    objects: &'a BTreeMap<String, Object>,
    cache: &'a mut ParseCache,
    scan: Scan,
}

/// Reads the snapshot with this manifest list. The error describes how the snapshot is damaged.
pub fn scan_snapshot(
    manifest_list: &str,
    objects: &BTreeMap<String, Object>,
    cache: &mut ParseCache,
) -> Result<Scan, String> {
    let mut reader = Reader {
        objects,
        cache,
        scan: Scan::default(),
    };
    let list: Vec<Manifest> = manifests::read(&reader.load(manifest_list)?)
        .map_err(|error| format!("{manifest_list} cannot be parsed: {error}"))?;
    let mut entries = Vec::new();
    for manifest in list {
        let live_entries = reader.read_live_entries(&manifest)?;
        entries.extend(live_entries.iter().cloned());
        reader.scan.manifests.push(ScannedManifest {
            manifest,
            live_entries,
        });
    }
    let (data, deletes): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .partition(|entry| entry.data_file.is_data());
    for delete in &deletes {
        let file = &delete.data_file;
        reader.load_with_size(&file.file_path, file.file_size_in_bytes)?;
        reader.scan.delete_files.push(file.clone());
    }
    for entry in &data {
        let path = &entry.data_file.file_path;
        let file = reader.read_data_file(entry, &deletes)?;
        if reader.scan.data_files.insert(path.clone(), file).is_some() {
            return Err(format!("{path} is listed twice"));
        }
    }
    Ok(reader.scan)
}

/// Returns whether a delete file applies to a data file, if no deletion vector overrides it.
fn applies_to(delete: &Entry, data: &Entry) -> bool {
    let file = &delete.data_file;
    let is_in_partition = file.partition == data.data_file.partition;
    if file.content == CONTENT_EQUALITY_DELETES {
        let is_global = file.partition.spec_id == UNPARTITIONED;
        return data.sequence_number < delete.sequence_number && (is_global || is_in_partition);
    }
    let referenced = file.referenced_data_file.as_ref();
    data.sequence_number <= delete.sequence_number
        && is_in_partition
        && referenced.is_none_or(|path| *path == data.data_file.file_path)
}

/// Engines skip a manifest by its counts and its partition summaries, so those must be right.
fn check_manifest_summary(manifest: &Manifest, entries: &[Entry]) -> CheckResult {
    let added = (manifest.added_files_count, manifest.added_rows_count);
    let existing = (manifest.existing_files_count, manifest.existing_rows_count);
    let mut live_entries = entries.iter().filter(|entry| entry.is_live());
    if count_entries(entries, STATUS_ADDED) == added
        && count_entries(entries, STATUS_EXISTING) == existing
        && live_entries.all(|entry| manifest.may_contain(&entry.data_file.partition))
    {
        return Ok(());
    }
    let path = &manifest.manifest_path;
    Err(format!("the manifest list misdescribes {path}"))
}

impl Reader<'_> {
    fn load(&mut self, path: &str) -> Result<Bytes, String> {
        let Some(object) = self.objects.get(path) else {
            return Err(format!("{path} is missing"));
        };
        let content = object.content.clone();
        self.scan.contents.insert(path.to_owned(), content.clone());
        Ok(content)
    }

    fn load_with_size(&mut self, path: &str, size: usize) -> Result<Bytes, String> {
        let content = self.load(path)?;
        if content.len() != size {
            return Err(format!("{path} does not have the recorded size"));
        }
        Ok(content)
    }

    fn read_live_entries(&mut self, manifest: &Manifest) -> Result<Vec<Entry>, String> {
        let path = &manifest.manifest_path;
        let content = self.load_with_size(path, manifest.manifest_length)?;
        if !self.cache.manifests.contains_key(path) {
            let entries = manifests::read(&content)
                .map_err(|error| format!("{path} cannot be parsed: {error}"))?;
            self.cache.manifests.insert(path.clone(), entries);
        }
        let mut entries = self.cache.manifests[path].clone();
        check_manifest_summary(manifest, &entries)?;
        entries.retain(Entry::is_live);

        let mut next_row_id = manifest.first_row_id;
        for entry in &mut entries {
            entry.snapshot_id.get_or_insert(manifest.added_snapshot_id);
            if entry.status == STATUS_ADDED {
                let inherited = manifest.sequence_number;
                entry.sequence_number.get_or_insert(inherited);
                entry.file_sequence_number.get_or_insert(inherited);
            }
            if entry.sequence_number < Some(manifest.min_sequence_number) {
                return Err(format!(
                    "an entry of {path} has no sequence number, or one below the recorded minimum"
                ));
            }
            let file = &mut entry.data_file;
            file.partition.spec_id = manifest.partition_spec_id;
            if file.first_row_id.is_none() {
                file.first_row_id = next_row_id;
                next_row_id = next_row_id.map(|id| id + file.record_count);
            }
        }
        Ok(entries)
    }

    fn read_parquet(&mut self, file: &DataFile) -> Result<Arc<Vec<Record>>, String> {
        let path = &file.file_path;
        let content = self.load_with_size(path, file.file_size_in_bytes)?;
        let cache = &mut self.cache.parquet_files;
        if !cache.contains_key(path) {
            let records = row_files::read_parquet(content)
                .map_err(|error| format!("{path} cannot be parsed: {error}"))?;
            cache.insert(path.clone(), Arc::new(records));
        }
        if cache[path].len() as i64 != file.record_count {
            return Err(format!("{path} does not have the recorded number of rows"));
        }
        Ok(cache[path].clone())
    }

    /// `deletes` are the position delete files and deletion vectors that apply to the data file.
    fn read_deleted_positions(
        &mut self,
        data_path: &str,
        deletes: &[&DataFile],
    ) -> Result<BTreeSet<u64>, String> {
        let mut vectors = deletes.iter().filter(|delete| delete.is_vector());
        if let Some(vector) = vectors.next() {
            if vectors.next().is_some() {
                return Err(format!("{data_path} has two deletion vectors"));
            }
            let content = self.load(&vector.file_path)?;
            return vector
                .content_offset
                .and_then(|offset| row_files::read_vector(&content, offset as usize))
                .ok_or_else(|| format!("the deletion vector of {data_path} cannot be parsed"));
        }
        let mut positions = BTreeSet::new();
        for delete in deletes {
            for record in self.read_parquet(delete)?.iter() {
                if record.text(FILE_PATH) == Some(data_path) {
                    positions.insert(record.long(POSITION).unwrap() as u64);
                }
            }
        }
        Ok(positions)
    }

    fn read_data_file(&mut self, entry: &Entry, deletes: &[Entry]) -> Result<ScannedFile, String> {
        let file = &entry.data_file;
        let path = &file.file_path;
        let (equality_deletes, position_deletes): (Vec<_>, Vec<_>) = deletes
            .iter()
            .filter(|delete| applies_to(delete, entry))
            .map(|delete| &delete.data_file)
            .partition(|delete| delete.content == CONTENT_EQUALITY_DELETES);
        let deleted_positions = self.read_deleted_positions(path, &position_deletes)?;
        let mut deleted_ids = BTreeSet::new();
        for delete in equality_deletes {
            if delete.equality_ids.as_deref() != Some(&[ID]) {
                return Err(format!("{} has lost its key", delete.file_path));
            }
            let records = self.read_parquet(delete)?;
            deleted_ids.extend(records.iter().filter_map(|record| record.long(ID)));
        }

        let mut rows = BTreeMap::new();
        for (index, record) in self.read_parquet(file)?.iter().enumerate() {
            let Some(mut tracked) = record.to_row() else {
                return Err(format!("a row of {path} lacks a required value"));
            };
            let category = tracked.row.category.clone();
            if Partition::of(file.partition.spec_id, category) != file.partition {
                return Err(format!("a row of {path} belongs to another partition"));
            }
            if let Some(first_row_id) = file.first_row_id {
                tracked.row_id.get_or_insert(first_row_id + index as i64);
                tracked.last_updated = tracked.last_updated.or(entry.sequence_number);
            }
            let position = index as u64;
            if !deleted_positions.contains(&position) && !deleted_ids.contains(&tracked.row.id) {
                rows.insert(position, tracked);
            }
        }
        Ok(ScannedFile {
            file: file.clone(),
            rows,
            deleted_positions,
        })
    }
}
