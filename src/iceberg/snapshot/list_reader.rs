//! Reads what a snapshot records about each of its manifests.

use futures::{StreamExt, TryStreamExt, stream};

use super::entry_schema::unknown_field;
use super::partition::value_from_bytes;
use super::schemas::manifest_list_schema;
use crate::common::{Error, ErrorKind};
use crate::data::schema::Type;
use crate::data::value::Value;
use crate::iceberg::avro::{self, Scanner, record_fields};
use crate::iceberg::field_ids::{field_summary, manifest_file};
use crate::iceberg::manifest::{DELETE_MANIFEST, ManifestFile, integer, read_manifest_list};
use crate::iceberg::metadata::HIGHEST_FORMAT_VERSION;
use crate::iceberg::reader::{CONCURRENT_READS, Reader, require_decoded};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::{FormatError, parse_absolute};
use crate::storage::Stores;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ManifestContent {
    Data,
    Deletes,
}

/// An entry of a stored manifest list. Two equal ones give their files the same inherited values.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedManifest {
    pub file: ManifestFile,
    pub spec_id: i32,
    pub content: ManifestContent,
    /// It is 0 in format version 1.
    pub sequence_number: i64,
    pub first_row_id: Option<i64>,
    /// One summary for each partition field, or none if the list lacks them.
    pub summaries: Vec<StoredSummary>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredSummary {
    pub contains_null: bool,
    pub contains_nan: bool,
    pub lower_bound: Option<Vec<u8>>,
    pub upper_bound: Option<Vec<u8>>,
}

impl ListedManifest {
    /// Returns true if this is the same manifest, and its entries inherit the same values. That is
    /// not a given: the first commit after an upgrade assigns row ids to the existing manifests.
    pub fn has_same_entries(&self, other: &Self) -> bool {
        self.file.path == other.file.path
            && self.file.added_snapshot_id == other.file.added_snapshot_id
            && self.spec_id == other.spec_id
            && self.content == other.content
            && self.sequence_number == other.sequence_number
            && self.first_row_id == other.first_row_id
    }

    /// Returns the lowest and the highest value of the partition field at `position`, if the list
    /// records them. Null is below every value, and NaN is above every number.
    pub fn value_range(&self, position: usize, value_type: &Type) -> Option<[Option<Value>; 2]> {
        let summary = self.summaries.get(position)?;
        let mut values = Vec::new();
        if summary.contains_null {
            values.push(None);
        }
        for bound in summary.lower_bound.iter().chain(&summary.upper_bound) {
            values.push(Some(value_from_bytes(bound, value_type)?));
        }
        if summary.contains_nan {
            values.push(Some(value_from_bytes(&f32::NAN.to_le_bytes(), value_type)?));
        }
        Some([values.first()?.clone(), values.last()?.clone()])
    }
}

fn decode_summaries(
    value: avro::Value<'_>,
    scanner: Option<&Scanner>,
) -> Result<Vec<StoredSummary>, FormatError> {
    let mut summaries = Vec::new();
    let (avro::Value::Items(items), Some(scanner)) = (value, scanner) else {
        return Ok(summaries);
    };
    let is_true = |value: avro::Value<'_>| value == avro::Value::Bytes(&[1]);
    let bound = |value: avro::Value<'_>| match value {
        avro::Value::Bytes(bytes) => Some(bytes.to_vec()),
        _ => None,
    };
    scanner.scan_items(items, |values| {
        let [null, nan, lower, upper] = std::array::from_fn(|index| values[index]);
        summaries.push(StoredSummary {
            contains_null: is_true(null),
            contains_nan: is_true(nan),
            lower_bound: bound(lower),
            upper_bound: bound(upper),
        });
        Ok(())
    })?;
    Ok(summaries)
}

/// Decodes a manifest list. Fails if it has a field that the next list would not have.
pub fn decode_list(file: &[u8]) -> Result<Vec<ListedManifest>, FormatError> {
    let mut files = read_manifest_list(file)?.into_iter();
    let schema = avro::parse_schema(avro::schema_text(file)?)?;
    let fields = record_fields(&schema);
    let latest_schema = manifest_list_schema(HIGHEST_FORMAT_VERSION);
    let known_fields = record_fields(&latest_schema);
    let known_ids: Vec<i64> = known_fields.iter().filter_map(|field| field.id).collect();
    if let Some(name) = unknown_field(&fields, &known_ids) {
        return Err(FormatError::Unsupported(format!("the field {name}")));
    }
    let summary_fields: [&[i64]; 4] = [
        &[field_summary::CONTAINS_NULL],
        &[field_summary::CONTAINS_NAN],
        &[field_summary::LOWER_BOUND],
        &[field_summary::UPPER_BOUND],
    ];
    let summary_scanner = fields
        .iter()
        .find(|field| field.id == Some(manifest_file::PARTITIONS))
        .and_then(|field| Scanner::new(&field.schema["items"], &summary_fields).ok());
    let wanted: [&[i64]; 4] = [
        &[manifest_file::CONTENT],
        &[manifest_file::SEQUENCE_NUMBER],
        &[manifest_file::FIRST_ROW_ID],
        &[manifest_file::PARTITIONS],
    ];
    let mut manifests = Vec::new();
    Scanner::new(&schema, &wanted)?.scan(file, |values| {
        let [content, sequence_number, first_row_id, summaries] =
            std::array::from_fn(|index| values[index]);
        // Both scans visit the same records.
        let file = files.next().unwrap_or_default();
        manifests.push(ListedManifest {
            spec_id: file.spec_id.try_into().map_err(FormatError::damaged)?,
            file,
            content: match integer(content) {
                Some(DELETE_MANIFEST) => ManifestContent::Deletes,
                _ => ManifestContent::Data,
            },
            sequence_number: integer(sequence_number).unwrap_or(0),
            first_row_id: integer(first_row_id),
            summaries: decode_summaries(summaries, summary_scanner.as_ref())?,
        });
        Ok(())
    })?;
    Ok(manifests)
}

/// Describes a manifest that a snapshot of format version 1 names without a manifest list. Only the
/// manifest's own header has its spec.
async fn describe_inline(
    file: ManifestFile,
    table: &IcebergTable,
    reader: &Reader<'_>,
) -> Result<ListedManifest, Error> {
    let location = parse_absolute(&file.path, &table.metadata_location)?.to_location();
    let reading = reader.read(&location, None, |bytes| {
        let id = avro::header_value(bytes, "partition-spec-id")?.unwrap_or(b"0");
        let id = String::from_utf8_lossy(id).parse::<i32>();
        id.map_err(|_| FormatError::damaged("its partition-spec-id is not a number"))
    });
    let (spec_id, length) = reading.await?;
    Ok(ListedManifest {
        file: ManifestFile {
            length: Some(length),
            spec_id: spec_id.into(),
            ..file
        },
        spec_id,
        content: ManifestContent::Data,
        sequence_number: 0,
        first_row_id: None,
        summaries: Vec::new(),
    })
}

/// Returns the manifests of a snapshot. Fails if its manifest list is unreadable or truncated.
pub async fn read_snapshot_manifests(
    table: &IcebergTable,
    snapshot_id: i64,
    stores: &Stores,
) -> Result<Vec<ListedManifest>, Error> {
    let metadata_file = &table.metadata_location;
    let snapshot = table.metadata.snapshot(snapshot_id).ok_or_else(|| {
        let message = format!("{metadata_file} does not have the snapshot {snapshot_id}.");
        Error::new(ErrorKind::ReadFailed, message).with_hint("Run again.")
    })?;
    let reader = &Reader::new(stores);
    let Some(list) = &snapshot.manifest_list else {
        let inline = reader.read_manifest_list(snapshot, metadata_file).await?;
        let (files, _) = require_decoded(inline.outcome, &inline.file)?;
        let describe = |file: ManifestFile| describe_inline(file, table, reader);
        let manifests = stream::iter(files).map(describe).buffered(CONCURRENT_READS);
        return manifests.try_collect().await;
    };
    let list = parse_absolute(list, metadata_file)?.to_location();
    let (manifests, _) = reader.read(&list, None, |bytes| decode_list(bytes)).await?;
    let files: Vec<ManifestFile> = manifests.iter().map(|listed| listed.file.clone()).collect();
    table
        .check_list_not_truncated(snapshot, &files, reader)
        .await?;
    Ok(manifests)
}
