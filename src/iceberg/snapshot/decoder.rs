//! Decodes the entries of manifests, and fills in the values that they inherit.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::entry::{Entry, Status};
use super::entry_schema::{ENTRY_FIELDS, EntrySchema, FILE_FIELDS};
use super::list_reader::{ListedManifest, ManifestContent};
use super::list_writer::Manifest;
use super::schemas::ARRAY_FIELDS;
use super::statistics::EntryStatistics;
use crate::common::limits;
use crate::data::value::Partition;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{self, Items, Value};
use crate::iceberg::entries::FileContent;
use crate::iceberg::field_ids::data_file::FILE_PATH;
use crate::iceberg::field_ids::manifest_entry::{DATA_FILE, STATUS};
use crate::iceberg::layout::Layout;
use crate::iceberg::manifest::{self, content, integer, status, text};

/// A spec's id, and the text of a manifest's Avro schema.
type SchemaKey = (i32, Vec<u8>);

/// Decodes the manifests of one version of a table, on any number of threads.
pub struct ManifestDecoder {
    layout: Arc<Layout>,
    /// Compiling a schema takes as long as decoding a small manifest, and most manifests share one.
    schemas: Mutex<HashMap<SchemaKey, Arc<EntrySchema>>>,
    /// The distinct partitions of each spec.
    partitions: RwLock<HashMap<i32, HashSet<Arc<Partition>>>>,
}

impl ManifestDecoder {
    pub fn new(layout: &Arc<Layout>) -> Arc<Self> {
        Arc::new(Self {
            layout: Arc::clone(layout),
            schemas: Mutex::default(),
            partitions: RwLock::default(),
        })
    }

    /// Returns the compiled schema of `file`, which is a manifest of this spec.
    pub fn schema(&self, spec_id: i32, file: &[u8]) -> Result<Arc<EntrySchema>, FormatError> {
        let key = (spec_id, avro::schema_text(file)?.to_vec());
        let mut schemas = self.schemas.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(schema) = schemas.get(&key) {
            return Ok(Arc::clone(schema));
        }
        let spec = self.layout.specs.get(&spec_id).ok_or_else(|| {
            FormatError::damaged(format!(
                "its partition spec, {spec_id}, is not in the table"
            ))
        })?;
        let schema = Arc::new(EntrySchema::new(&avro::parse_schema(&key.1)?, spec)?);
        schemas.insert(key, Arc::clone(&schema));
        Ok(schema)
    }

    /// Returns the one shared copy of this partition.
    pub fn intern(&self, spec_id: i32, partition: &Partition) -> Arc<Partition> {
        let known = self
            .partitions
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = known.get(&spec_id).and_then(|known| known.get(partition)) {
            return Arc::clone(found);
        }
        drop(known);
        // Two threads may both get here. The second copy then only takes a little memory.
        let shared = Arc::new(partition.clone());
        let mut known = self
            .partitions
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        known
            .entry(spec_id)
            .or_default()
            .insert(Arc::clone(&shared));
        shared
    }

    /// Calls `visit` for each live entry of `file`, which is the content of `listed`. Returns what
    /// a new manifest list must record about the manifest.
    ///
    /// Truncation is detected only at the end, so the caller must discard what it has received if
    /// this fails.
    pub fn decode(
        &self,
        listed: &ListedManifest,
        file: &[u8],
        mut visit: impl FnMut(Entry<'_>) -> Result<(), FormatError>,
    ) -> Result<Manifest, FormatError> {
        avro::check_records(file, limits::MANIFEST_ENTRIES)?;
        let schema = self.schema(listed.spec_id, file)?;
        let mut statistics = EntryStatistics::new(schema.partition.len());
        let mut next_row_id = listed.first_row_id;
        let mut adding_snapshot_id = listed.file.added_snapshot_id;
        let mut any_snapshot_id = None;
        let mut partition = Partition::new();
        let mut buffers: [Vec<u8>; ARRAY_FIELDS.len()] = Default::default();
        schema.scanner.scan(file, |values| {
            let (scalars, rest) = values.split_at(ENTRY_FIELDS.len() + FILE_FIELDS.len());
            let (stored_arrays, stored_partition) = rest.split_at(ARRAY_FIELDS.len());
            partition.clear();
            for (field, value) in schema.partition.iter().zip(stored_partition) {
                partition.push(field.decode(*value)?);
            }
            let mut arrays = [None; ARRAY_FIELDS.len()];
            for (index, buffer) in buffers.iter_mut().enumerate() {
                arrays[index] = schema.standard_array(index, stored_arrays[index], buffer)?;
            }
            let mut entry = inherit(listed, scalars, arrays, &partition)?;
            statistics.add_entry(&entry);
            any_snapshot_id = Some(entry.snapshot_id);
            if entry.status != Status::Existing {
                adding_snapshot_id = adding_snapshot_id.or(any_snapshot_id);
            }
            if !entry.is_live() {
                return Ok(());
            }
            // Only the live data files without row ids of their own take some from the manifest.
            if let (FileContent::Data, None, Some(first)) =
                (entry.content, entry.first_row_id, next_row_id)
            {
                entry.first_row_id = Some(first);
                let next = first.checked_add(entry.record_count);
                next_row_id =
                    Some(next.ok_or_else(|| FormatError::damaged("its row ids overflow"))?);
            }
            visit(entry)
        })?;
        let live_entries = usize::try_from(statistics.live().files).unwrap_or(usize::MAX);
        listed.file.check_not_truncated(file, live_entries)?;
        Ok(Manifest {
            path: listed.file.path.clone(),
            length: file.len() as i64,
            spec_id: listed.spec_id,
            content: listed.content,
            sequence_number: Some(listed.sequence_number),
            // Only a manifest without entries has no id, and no new list includes one of those.
            added_snapshot_id: adding_snapshot_id.or(any_snapshot_id).unwrap_or_default(),
            first_row_id: listed.first_row_id,
            statistics,
        })
    }
}

fn optional_integer(value: Value<'_>) -> Result<Option<i64>, FormatError> {
    match value {
        Value::Absent => Ok(None),
        Value::Integer(number) => Ok(Some(number)),
        other => Err(FormatError::damaged(format!(
            "an entry has {other} in place of a number"
        ))),
    }
}

fn missing(field: &str, path: &str) -> FormatError {
    FormatError::damaged(format!("its entry for {path} has no {field}"))
}

/// Builds an entry from the values of [`ENTRY_FIELDS`] and [`FILE_FIELDS`], which are `scalars`.
fn inherit<'a>(
    listed: &ListedManifest,
    scalars: &[Value<'a>],
    arrays: [Option<Items<'a>>; ARRAY_FIELDS.len()],
    partition: &'a Partition,
) -> Result<Entry<'a>, FormatError> {
    let [
        status,
        snapshot_id,
        data_sequence_number,
        file_sequence_number,
        content,
        path,
        format,
        record_count,
        size_bytes,
        key_metadata,
        sort_order_id,
        first_row_id,
        referenced_data_file,
        content_offset,
        content_size_bytes,
    ] = std::array::from_fn(|index| scalars[index]);
    let [metrics @ .., split_offsets, equality_ids] = arrays;
    let path = text(path)?;
    let status = if !manifest::is_live(status, content)? {
        Status::Deleted
    } else if status == Value::Integer(status::ADDED) {
        Status::Added
    } else {
        Status::Existing
    };
    let content = match integer(content) {
        Some(content::POSITION_DELETES) => FileContent::PositionDeletes,
        Some(content::EQUALITY_DELETES) => FileContent::EqualityDeletes,
        _ => FileContent::Data,
    };
    if (content == FileContent::Data) != (listed.content == ManifestContent::Data) {
        return Err(FormatError::damaged(format!(
            "its manifest list gives it another content type than {path} has"
        )));
    }
    // An existing entry inherits only in a manifest of format version 1, where every number is 0.
    // Elsewhere its manifest's number is too high, and would make older deletes miss the file. The
    // numbers of a deleted entry are never used.
    let may_inherit = status != Status::Existing || listed.sequence_number == 0;
    let inherited_number = Some(listed.sequence_number).filter(|_| may_inherit);
    Ok(Entry {
        status,
        snapshot_id: optional_integer(snapshot_id)?
            .or(listed.file.added_snapshot_id)
            .ok_or_else(|| missing("snapshot_id", path))?,
        data_sequence_number: optional_integer(data_sequence_number)?
            .or(inherited_number)
            .ok_or_else(|| missing("sequence_number", path))?,
        file_sequence_number: optional_integer(file_sequence_number)?.or(inherited_number),
        content,
        path,
        format: text(format)?,
        partition,
        record_count: integer(record_count).ok_or_else(|| missing("record_count", path))?,
        size_bytes: integer(size_bytes).ok_or_else(|| missing("file_size_in_bytes", path))?,
        metrics,
        key_metadata: match key_metadata {
            Value::Absent => None,
            Value::Bytes(bytes) => Some(bytes),
            _ => return Err(missing("binary key_metadata", path)),
        },
        split_offsets,
        equality_ids,
        sort_order_id: optional_integer(sort_order_id)?,
        first_row_id: optional_integer(first_row_id)?,
        referenced_data_file: match referenced_data_file {
            Value::Absent => None,
            value => Some(text(value)?),
        },
        content_offset: optional_integer(content_offset)?,
        content_size_bytes: optional_integer(content_size_bytes)?,
    })
}

/// Returns the paths of the files that were added by the snapshot that added this manifest.
pub fn read_added_paths(file: &[u8]) -> Result<Vec<String>, FormatError> {
    avro::check_records(file, limits::MANIFEST_ENTRIES)?;
    let mut paths = Vec::new();
    avro::scan(
        file,
        [&[STATUS], &[DATA_FILE, FILE_PATH]],
        |[status, path]| {
            if status == Value::Integer(status::ADDED) {
                paths.push(text(path)?.to_owned());
            }
            Ok(())
        },
    )?;
    Ok(paths)
}
