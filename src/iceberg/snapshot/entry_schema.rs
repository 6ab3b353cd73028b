//! Matches the Avro schema of a stored manifest with the fields of an entry and of a spec.

use serde_json::Value as Json;

use super::partition::{StoredField, declared_type, stored_type};
use super::schemas::{ARRAY_FIELDS, ArrayField};
use crate::data::schema::Type;
use crate::data::transform::Transform;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{FieldSchema, Items, Layout, Scanner, Value, encode, record_fields};
use crate::iceberg::field_ids::data_file;
use crate::iceberg::field_ids::manifest_entry::{self, DATA_FILE};
use crate::iceberg::layout::{PartitionField, PartitionSpec};

pub const ENTRY_FIELDS: [i64; 4] = [
    manifest_entry::STATUS,
    manifest_entry::SNAPSHOT_ID,
    manifest_entry::SEQUENCE_NUMBER,
    manifest_entry::FILE_SEQUENCE_NUMBER,
];

pub const FILE_FIELDS: [i64; 11] = [
    data_file::CONTENT,
    data_file::FILE_PATH,
    data_file::FILE_FORMAT,
    data_file::RECORD_COUNT,
    data_file::FILE_SIZE_IN_BYTES,
    data_file::KEY_METADATA,
    data_file::SORT_ORDER_ID,
    data_file::FIRST_ROW_ID,
    data_file::REFERENCED_DATA_FILE,
    data_file::CONTENT_OFFSET,
    data_file::CONTENT_SIZE_IN_BYTES,
];

/// The deprecated fields, and `spec_id`, which only repeats what the manifest list records.
const DISPENSABLE_FILE_FIELDS: [i64; 5] = [
    data_file::BLOCK_SIZE_IN_BYTES,
    data_file::FILE_ORDINAL,
    data_file::SORT_COLUMNS,
    data_file::DISTINCT_COUNTS,
    data_file::SPEC_ID,
];

pub struct EntrySchema {
    /// It selects [`ENTRY_FIELDS`], [`FILE_FIELDS`], [`ARRAY_FIELDS`] and the partition's fields.
    pub scanner: Scanner,
    pub partition: Vec<StoredField>,
    /// For each of [`ARRAY_FIELDS`] that the manifest has, a scanner of its items.
    item_scanners: Vec<Option<Scanner>>,
    /// The name of a field that an [`Entry`](super::entry::Entry) does not hold.
    unknown_field: Option<String>,
}

fn find<'f, 'a>(fields: &'f [FieldSchema<'a>], id: i64) -> Option<&'f FieldSchema<'a>> {
    fields.iter().find(|field| field.id == Some(id))
}

fn nested_fields<'a>(fields: &[FieldSchema<'a>], id: i64) -> Vec<FieldSchema<'a>> {
    find(fields, id).map_or_else(Vec::new, |field| record_fields(field.schema))
}

/// Returns the name of the first field whose id is not among `known_ids`.
pub fn unknown_field(fields: &[FieldSchema<'_>], known_ids: &[i64]) -> Option<String> {
    let mut fields = fields.iter();
    let unknown = fields.find(|field| field.id.is_none_or(|id| !known_ids.contains(&id)))?;
    Some(unknown.name.to_owned())
}

/// Fails if the manifest lacks the field, because its values would be mistaken for nulls.
fn match_partition_field(
    field: &PartitionField,
    stored_fields: &[FieldSchema<'_>],
) -> Result<StoredField, FormatError> {
    let name = &field.name;
    let stored = find(stored_fields, field.id.into());
    let value_type = declared_type(field).or_else(|| stored.and_then(stored_type));
    let is_always_null =
        field.transform == Some(Transform::Void) || value_type == Some(Type::Unknown);
    if stored.is_none() && !is_always_null {
        return Err(FormatError::Unsupported(format!(
            "no values under the field id of the partition field {name}"
        )));
    }
    let stored = stored.filter(|_| !is_always_null);
    let matched = value_type.and_then(|value_type| StoredField::new(value_type, stored));
    matched.ok_or_else(|| {
        FormatError::Unsupported(format!("an unexpected type for the partition field {name}"))
    })
}

fn item_scanner(array: &ArrayField, items: &Json) -> Result<Scanner, FormatError> {
    if array.layout == Layout::Integer {
        return Scanner::new(items, &[&[]]);
    }
    Scanner::new(items, &[&[array.item_id], &[array.item_id + 1]])
}

impl EntrySchema {
    pub fn new(schema: &Json, spec: &PartitionSpec) -> Result<Self, FormatError> {
        let entry_fields = record_fields(schema);
        let file_fields = nested_fields(&entry_fields, DATA_FILE);
        let partition_fields = nested_fields(&file_fields, data_file::PARTITION);

        let mut file_ids = FILE_FIELDS.to_vec();
        file_ids.extend(ARRAY_FIELDS.iter().map(|array| array.id));
        let partition_ids: Vec<i64> = spec.fields.iter().map(|field| field.id.into()).collect();
        let mut paths: Vec<Vec<i64>> = ENTRY_FIELDS.iter().map(|id| vec![*id]).collect();
        paths.extend(file_ids.iter().map(|id| vec![DATA_FILE, *id]));
        for id in &partition_ids {
            paths.push(vec![DATA_FILE, data_file::PARTITION, *id]);
        }
        let wanted: Vec<&[i64]> = paths.iter().map(Vec::as_slice).collect();

        let mut partition = Vec::new();
        for field in &spec.fields {
            partition.push(match_partition_field(field, &partition_fields)?);
        }
        let mut item_scanners = Vec::new();
        for array in &ARRAY_FIELDS {
            // Only an array with an unusual layout needs its scanner, and reports the lack of one.
            let stored = find(&file_fields, array.id);
            item_scanners
                .push(stored.and_then(|field| item_scanner(array, &field.schema["items"]).ok()));
        }

        let entry_ids = [&ENTRY_FIELDS[..], &[DATA_FILE]].concat();
        file_ids.push(data_file::PARTITION);
        file_ids.extend(DISPENSABLE_FILE_FIELDS);
        Ok(Self {
            scanner: Scanner::new(schema, &wanted)?,
            partition,
            item_scanners,
            unknown_field: unknown_field(&entry_fields, &entry_ids)
                .or_else(|| unknown_field(&file_fields, &file_ids))
                .or_else(|| unknown_field(&partition_fields, &partition_ids)),
        })
    }

    pub fn partition_types(&self) -> Vec<Type> {
        let fields = self.partition.iter();
        fields.map(|field| field.value_type.clone()).collect()
    }

    /// Fails if copying the manifest's entries to another manifest would drop one of their fields.
    pub fn check_can_be_carried_over(&self) -> Result<(), FormatError> {
        match &self.unknown_field {
            Some(name) => Err(FormatError::Unsupported(format!("the field {name}"))),
            None => Ok(()),
        }
    }

    /// Returns the value of the array at `index` of [`ARRAY_FIELDS`] in its standard layout.
    ///
    /// Some writers declare the items, keys or values as nullable, which changes their encoding.
    /// Such an array is encoded again, in `buffer`. A null metric means the same as a missing one.
    pub fn standard_array<'a>(
        &self,
        index: usize,
        value: Value<'a>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<Items<'a>>, FormatError> {
        let layout = ARRAY_FIELDS[index].layout;
        let unexpected = || {
            let id = ARRAY_FIELDS[index].id;
            FormatError::Unsupported(format!("an unexpected type for the field with the id {id}"))
        };
        let (items, scanner) = match (value, &self.item_scanners[index]) {
            (Value::Absent, _) => return Ok(None),
            (Value::Items(items), _) if items.layout == layout => return Ok(Some(items)),
            (Value::Items(items), Some(scanner)) => (items, scanner),
            _ => return Err(unexpected()),
        };
        let mut values = Vec::new();
        scanner.scan_items(items, |item| {
            match (layout, item) {
                (Layout::Integer, [Value::Integer(number)]) => {
                    values.push((*number, Value::Absent))
                }
                (Layout::KeyAndInteger, [Value::Integer(key), value @ Value::Integer(_)])
                | (Layout::KeyAndBytes, [Value::Integer(key), value @ Value::Bytes(_)]) => {
                    values.push((*key, *value));
                }
                (_, [Value::Integer(_), Value::Absent]) => {}
                _ => return Err(unexpected()),
            }
            Ok(())
        })?;
        buffer.clear();
        encode::array(buffer, &values, |out, (first, second)| {
            encode::integer(out, *first);
            match second {
                Value::Integer(number) => encode::integer(out, *number),
                Value::Bytes(bytes) => encode::bytes(out, bytes),
                Value::Absent | Value::Items(_) => {}
            }
        });
        Ok(Some(Items {
            layout,
            encoded: buffer,
        }))
    }
}
