//! The bodies of the fuzz targets in `fuzz/`.
//!
//! Lakewarden may reject any input, but must not panic. If it accepts an input, the properties that
//! these functions assert must hold.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::api::PrefixPair;
use crate::api::prefixes::Prefixes;
use crate::api::protocol::{Summary, WorkOrder};
use crate::api::replica::time_from_millis;
use crate::common::duration;
use crate::common::location::Location;
use crate::iceberg::change::{Change, requirements_hold};
use crate::iceberg::metadata::{LenientMetadata, MetadataAndLocation, TableMetadata};
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::rewrite::delete_file_stats::DeleteFileStats;
use crate::iceberg::rewrite::deletes::DeleteFormat;
use crate::iceberg::rewrite::manifest::{live_files, rewrite_manifest, rewrite_manifest_list};
use crate::iceberg::rewrite::metadata::rewrite_metadata;
use crate::iceberg::{manifest, updates};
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
