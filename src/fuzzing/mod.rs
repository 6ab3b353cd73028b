//! The bodies of the fuzz targets in `fuzz/`.
//!
//! Lakewarden may reject any input, but must not panic. If it accepts an input, the properties that
//! these functions assert must hold.

mod delta;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use roaring::RoaringTreemap;
use serde_json::json;

pub use self::delta::{checkpoints, commits};
use crate::api::PrefixPair;
use crate::api::prefixes::Prefixes;
use crate::api::protocol::{Summary, WorkOrder};
use crate::api::replica::time_from_millis;
use crate::api::task::SortKey;
use crate::common::duration;
use crate::common::location::Location;
use crate::common::predicate::Predicate;
use crate::data::deletes::{VECTOR_MAGIC, decode_vector};
use crate::data::write::{PageHeader, page_with_checksum};
use crate::iceberg::change::{Change, requirements_hold};
use crate::iceberg::layout::Layout;
use crate::iceberg::metadata::{LenientMetadata, MetadataAndLocation, TableMetadata};
use crate::iceberg::partition_filter::PartitionFilter;
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::rewrite::delete_file_stats::DeleteFileStats;
use crate::iceberg::rewrite::deletes::DeleteFormat;
use crate::iceberg::rewrite::manifest::{live_files, rewrite_manifest, rewrite_manifest_list};
use crate::iceberg::rewrite::metadata::rewrite_metadata;
use crate::iceberg::snapshot::{ListedManifest, ManifestContent, ManifestDecoder, decode_list};
use crate::iceberg::version::Version;
use crate::iceberg::{avro_position_deletes, manifest, updates};
use crate::storage::record::{self, RecordFormat};
use crate::{commit, removal, replica, tasks};

fn prefixes(source: &str, target: &str) -> Option<Prefixes> {
    Prefixes::new(&[PrefixPair::new(source, target)]).ok()
}

/// Checks that a rewritten manifest list, manifest or Avro delete file has the same entries as the
/// original, with their paths under the new prefix.
pub fn avro(file: &[u8]) {
    let Some(prefixes) = prefixes("/", "s3://moved") else {
        return;
    };
    check_manifest_list(file, &prefixes);
    check_manifest(file, &prefixes);
    check_avro_deletes(file, &prefixes);
}

fn check_manifest_list(file: &[u8], prefixes: &Prefixes) {
    let Ok(list) = manifest::read_manifest_list(file) else {
        return;
    };
    // Each rewritten manifest is given this arbitrary length, which the new list must record.
    let new_length = 7;
    let lengths = list.iter().map(|item| (item.path.clone(), new_length));
    let Ok(rewritten) = rewrite_manifest_list(file, prefixes, &lengths.collect()) else {
        return;
    };
    let expected = list
        .iter()
        .map(|item| (prefixes.map(&item.path), item.length.map(|_| new_length)));
    let found = manifest::read_manifest_list(&rewritten)
        .unwrap_or_default()
        .into_iter()
        .map(|item| (Some(item.path), item.length));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

fn check_manifest(file: &[u8], prefixes: &Prefixes) {
    let original = manifest::read_live_files(file);
    let files = live_files(file, prefixes);
    let (Ok(original), Ok(files)) = (original, files) else {
        return;
    };
    let facts = || DeleteFileStats {
        rows: Some(i64::MAX),
        path_bounds: Some([vec![1], vec![2]]),
        ..Default::default()
    };
    let deletes: HashMap<_, _> = files.into_iter().map(|file| (file.path, facts())).collect();
    let Ok(rewritten) = rewrite_manifest(file, prefixes, &deletes) else {
        return;
    };
    let expected = original.iter().map(|(path, _)| prefixes.map(path));
    let found = manifest::read_live_files(&rewritten)
        .unwrap_or_default()
        .into_iter()
        .map(|(path, _)| Some(path));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

fn check_avro_deletes(file: &[u8], prefixes: &Prefixes) {
    let file = Bytes::copy_from_slice(file);
    if let Ok(rewritten) = DeleteFormat::Avro.rewrite(&file, prefixes) {
        let rows = |file| DeleteFormat::Avro.describe(file).map(|facts| facts.rows);
        assert_eq!(rows(&rewritten.into()), rows(&file));
    }
}

/// A table with a column and an identity partition spec for each of several types. The columns are
/// named `c1`, `c2` and so on, and the spec 0 is unpartitioned.
static LAYOUT: LazyLock<Option<Arc<Layout>>> = LazyLock::new(|| {
    let layout = layout_of_many_types();
    assert!(layout.is_some(), "the table of many types is invalid");
    layout.map(Arc::new)
});

fn layout_of_many_types() -> Option<Layout> {
    let types = [
        "string",
        "int",
        "double",
        "decimal(9,2)",
        "date",
        "timestamptz",
        "uuid",
        "boolean",
    ];
    let mut columns = Vec::new();
    let mut specs = vec![json!({"spec-id": 0, "fields": []})];
    for (index, column_type) in types.iter().enumerate() {
        let id = index + 1;
        let name = format!("c{id}");
        columns.push(json!({"id": id, "name": name, "required": false, "type": column_type}));
        let field =
            json!({"field-id": 1000, "source-id": id, "name": name, "transform": "identity"});
        specs.push(json!({"spec-id": id, "fields": [field]}));
    }
    let metadata = json!({
        "format-version": 2,
        "table-uuid": "00000000-0000-0000-0000-000000000001",
        "location": "/t",
        "last-sequence-number": 0,
        "last-updated-ms": 1,
        "last-column-id": types.len(),
        "last-partition-id": 1000,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": columns}],
        "default-spec-id": 0,
        "partition-specs": specs,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
    });
    let file = Location::parse("/t/metadata/v1.metadata.json").ok()?;
    let version = Version::parse(file, metadata.to_string().into_bytes()).ok()?;
    Layout::new(&version).ok()
}

/// Checks that compaction, which decodes every field of a manifest list or a manifest, finds the
/// same files as the tasks that decode only the paths.
pub fn manifests(file: &[u8]) {
    let Some(layout) = &*LAYOUT else {
        return;
    };
    if let Ok(list) = decode_list(file) {
        let files = Vec::from_iter(list.iter().map(|listed| listed.file.clone()));
        assert_eq!(manifest::read_manifest_list(file).ok(), Some(files));
        let fields = layout.specs.values().flat_map(|spec| &spec.fields);
        for value_type in fields.filter_map(|field| field.result_type.as_ref()) {
            for listed in &list {
                _ = listed.value_range(0, value_type);
            }
        }
    }
    for spec_id in layout.specs.keys() {
        check_entries(file, layout, *spec_id, ManifestContent::Data);
        check_entries(file, layout, *spec_id, ManifestContent::Deletes);
    }
    if let Ok(location) = Location::parse("/t/data/deletes.avro") {
        _ = avro_position_deletes::decode(&location, file, &mut |_, _| {});
    }
}

fn check_entries(file: &[u8], layout: &Arc<Layout>, spec_id: i32, content: ManifestContent) {
    let listed = ListedManifest {
        file: manifest::ManifestFile {
            added_snapshot_id: Some(1),
            ..Default::default()
        },
        spec_id,
        content,
        sequence_number: 0,
        first_row_id: Some(0),
        summaries: Vec::new(),
    };
    let mut paths = Vec::new();
    let decoded = ManifestDecoder::new(layout).decode(&listed, file, |entry| {
        paths.push(entry.path.to_owned());
        Ok(())
    });
    if decoded.is_ok()
        && let Ok(expected) = manifest::read_live_files(file)
    {
        let expected = expected.into_iter().map(|(path, _)| path);
        assert_eq!(paths, Vec::from_iter(expected));
    }
}

/// Checks that the positions of a deletion vector ascend, because compaction stops at the first one
/// that is beyond the data file's rows. The input is tried as a whole blob, and then as the bitmap
/// in a valid blob, since a mutated blob would nearly always fail its checksum.
pub fn vectors(input: &[u8]) {
    const CHECKED_POSITIONS: usize = 100_000;
    _ = decode_vector(input, 0);
    let body = [&VECTOR_MAGIC[..], input].concat();
    let length = (body.len() as u32).to_be_bytes();
    let checksum = crc32fast::hash(&body).to_be_bytes();
    let blob = [&length[..], &body[..], &checksum[..]].concat();
    let cardinality = RoaringTreemap::deserialize_from(input).map_or(0, |vector| vector.len());
    if let Ok(vector) = decode_vector(&blob, cardinality) {
        assert!(vector.iter().take(CHECKED_POSITIONS).is_sorted());
    }
}

/// Checks that the header of a Parquet page ends where its parser says, and that adding a checksum
/// to a page keeps its body.
pub fn pages(page: &[u8]) {
    let Some(header) = PageHeader::parse(page) else {
        return;
    };
    let (header_bytes, body) = page.split_at(header.header_bytes);
    let alone = PageHeader::parse(header_bytes).map(|alone| alone.stored_bytes());
    assert_eq!(alone, Some(header.stored_bytes()));
    if let Some(amended) = page_with_checksum(header_bytes, body) {
        assert!(amended.ends_with(body));
    }
}

/// Checks that any text can be given as a key of `sortBy` or as `where`, whose literals are then
/// converted to the types of their columns.
pub fn expressions(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    _ = SortKey::parse(&text);
    if let Ok(predicate) = Predicate::parse(&text)
        && let Some(layout) = &*LAYOUT
        && let Ok(schema) = layout.schema()
    {
        _ = PartitionFilter::new(&predicate, layout, &schema);
    }
}

/// Checks that rewriting a Puffin file loses nothing: rewriting the result back to the old prefix,
/// and then to the new one again, gives the same bytes.
pub fn puffin(file: &[u8]) {
    let Some(forward) = prefixes("/", "s3://moved") else {
        return;
    };
    let Some(backward) = prefixes("s3://moved", "file:///") else {
        return;
    };
    let rewrite = |file: &[u8], prefixes| {
        DeleteFormat::Puffin.rewrite(&Bytes::copy_from_slice(file), prefixes)
    };
    if let Ok(moved) = rewrite(file, &forward) {
        assert_eq!(
            rewrite(&moved, &backward).and_then(|old| rewrite(&old, &forward)),
            Ok(moved)
        );
    }
}

/// Checks the parsing and the rewriting of locations. The input has three lines: a path, a source
/// prefix and a target prefix.
pub fn locations(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.splitn(3, '\n');
    let path = lines.next().unwrap_or_default();
    let source = lines.next().unwrap_or_default();
    let target = lines.next().unwrap_or_default();
    _ = duration::parse_cutoff(path, SystemTime::UNIX_EPOCH + Duration::from_hours(500_000));
    let Ok(location) = Location::parse(path) else {
        return;
    };
    assert!(
        Location::parse(&location.to_string()).is_ok_and(|again| again.is_same_location(&location))
    );
    assert!(
        location
            .path()
            .split('/')
            .skip(1)
            .all(|name| !matches!(name, "" | "." | ".."))
    );
    assert!(
        location
            .parent()
            .is_none_or(|parent| parent.join(location.name()).is_same_location(&location))
    );
    if let Some(moved) = prefixes(source, target).and_then(|prefixes| prefixes.map(path)) {
        let is_under = |prefix| {
            Location::parse(prefix).is_ok_and(|prefix| {
                Location::parse(&moved).is_ok_and(|moved| prefix.contains(&moved))
            })
        };
        assert!(is_under(target) && !is_under(source), "{moved}");
    }
}

/// Checks that a record that can be decoded can be decoded again after it has been encoded.
fn check_round_trip<T: RecordFormat>(json: &[u8]) -> Option<T> {
    let stored = record::encode(&record::decode::<T>(json)?).ok()?;
    let again = record::decode::<T>(&stored);
    assert!(again.is_some());
    again
}

/// Checks that stored records survive a round trip, and that any accepted table metadata can have
/// its snapshots expired and its paths rewritten.
pub fn records(json: &[u8]) {
    check_round_trip::<commit::Intent>(json);
    check_round_trip::<removal::trash::Record>(json);
    check_round_trip::<tasks::FileList>(json);
    check_round_trip::<replica::FingerprintRecord>(json);
    check_round_trip::<replica::ReplicaRecord>(json)
        .and_then(|record| time_from_millis(record.latest?.source_updated_ms));
    _ = serde_json::from_slice::<WorkOrder>(json);
    _ = serde_json::from_slice::<Summary>(json);

    if let Some(found) = LenientMetadata::parse(json) {
        _ = found.ref_snapshot_ids();
        _ = found.metadata_log();
    }
    let Ok(metadata) = &TableMetadata::parse(json) else {
        return;
    };
    let Ok(details) = metadata.details(json) else {
        return;
    };
    let Some(prefixes) = prefixes("/", "s3://moved") else {
        return;
    };
    let heads = metadata.ref_snapshot_ids();
    let snapshots = metadata
        .snapshot_ids()
        .into_iter()
        .filter(|id| !heads.contains(id))
        .collect();
    let change = Change {
        added: None,
        snapshots,
        ..Default::default()
    };
    assert!(requirements_hold(
        &change.rest_request(metadata, ""),
        metadata
    ));
    if let Ok(next_json) = change
        .apply(
            &MetadataAndLocation {
                metadata,
                file: "/base",
            },
            json,
        )
        .and_then(|fields| fields.to_json())
        && let Ok(next) = TableMetadata::parse(&next_json)
        && let Ok(next) = next.details(&next_json)
    {
        assert_eq!(next.metadata.snapshot_ids(), heads);
        _ = updates::request(&details, &next, "");
        _ = updates::request(&next, &details, "");
        _ = next.fingerprint();
    }
    let moved = RawObject::parse(json)
        .and_then(|mut fields| rewrite_metadata(&mut fields, &prefixes).and(fields.to_json()));
    if let Ok(moved) = moved.and_then(|json| TableMetadata::parse(&json)) {
        assert!(moved.location.starts_with("s3://moved"));
    }
}
