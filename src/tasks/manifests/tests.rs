//! Runs the task on a local table, and checks the choice of manifests against a model.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use super::RewriteManifests;
use super::selection::{Candidate, choose};
use crate::catalog::Connection;
use crate::iceberg::snapshot::test_table::{TestTable, data_entry, read_json};

/// Returns the numbers of rewritten and of added manifests.
async fn run(table: &mut TestTable, dry_run: bool) -> [i64; 2] {
    let catalog = json!({"filesystem": {"warehouse": table.warehouse()}});
    let table_spec = json!({"catalogRef": {"name": "lake"}, "identifier": "db.t"});
    let connection = Connection::new(
        &serde_json::from_value(catalog).unwrap(),
        Default::default(),
    );
    let handle = connection
        .unwrap()
        .table(&serde_json::from_value(table_spec).unwrap());
    let task = RewriteManifests::new(&handle.unwrap(), Default::default());
    let result = task.dry_run(dry_run).execute().await.unwrap();
    table.refresh();
    [result.rewritten_manifests, result.added_manifests]
}

#[tokio::test]
async fn entries_are_unchanged_and_sorted_into_ranges() {
    for version in 1..=3 {
        let mut random = StdRng::seed_from_u64(1);
        let mut table = TestTable::new(version);
        table.json["properties"] = json!({
            "commit.manifest.target-size-bytes": "1000",
            "write.manifest.compression-codec": "uncompressed",
        });
        for manifest in 0..3 {
            let entry = |file| {
                let key = Some(random.random_range(-30..30)).filter(|key| key % 9 != 0);
                data_entry(&format!("{manifest}-{file}"), key)
            };
            table.append(&(0..40).map(entry).collect::<Vec<Json>>());
        }
        table.save();
        let before = table.live_entries();
        let predicted = run(&mut table, true).await;
        assert_eq!(table.manifests().len(), 3);
        assert_eq!(run(&mut table, false).await, predicted);

        assert_eq!(table.live_entries(), before);
        let manifests = table.manifests();
        assert_eq!(predicted, [3, manifests.len() as i64]);
        assert!(manifests.len() > 1);
        let entries = manifests
            .iter()
            .flat_map(|manifest| read_json(&manifest["manifest_path"]));
        assert!(
            entries
                .map(|entry| entry["data_file"]["partition"]["k"].as_i64())
                .is_sorted()
        );
        assert_eq!(table.last_snapshot()["summary"]["total-records"], "1200");
        assert_eq!(run(&mut table, false).await, [0, 0]);
    }
}

#[tokio::test]
async fn data_and_deletes_are_combined_apart() {
    let mut table = TestTable::new(2);
    for name in ["a", "b", "x", "y"] {
        let mut entry = data_entry(name, None);
        if name >= "x" {
            entry["data_file"]["content"] = 2.into();
            entry["data_file"]["equality_ids"] = json!([1]);
        }
        table.append(&[entry]);
    }
    table.save();
    let before = table.live_entries();
    assert_eq!(run(&mut table, false).await, [4, 2]);
    assert_eq!(table.live_entries(), before);
    assert_eq!(table.manifests()[1]["min_sequence_number"], 3);
}

const CAPACITY: u64 = 100;

/// Describes a manifest whose entries have these keys and take one byte each.
fn candidate(keys: &[u32]) -> Candidate<u32> {
    Candidate {
        bytes: keys.len() as u64,
        live_files: Some(keys.len() as i64),
        range: Some([*keys.iter().min().unwrap(), *keys.iter().max().unwrap()]),
    }
}

/// Rewrites the chosen manifests, and returns how many there were.
fn rewrite(manifests: &mut Vec<Vec<u32>>) -> usize {
    let candidates: Vec<_> = manifests.iter().map(|keys| candidate(keys)).collect();
    let choices = choose(&candidates, CAPACITY);
    let mut keys = Vec::new();
    for (manifest, is_chosen) in std::mem::take(manifests).into_iter().zip(&choices) {
        if *is_chosen {
            keys.extend(manifest);
        } else {
            manifests.push(manifest);
        }
    }
    keys.sort_unstable();
    manifests.extend(keys.chunks(CAPACITY as usize).map(<[u32]>::to_vec));
    choices.into_iter().filter(|is_chosen| *is_chosen).count()
}

#[test]
fn a_second_run_chooses_nothing() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..50 {
        let mut manifests = Vec::new();
        for _ in 0..15 {
            let start = random.random_range(0..100);
            let end = start + random.random_range(1..100);
            let size = [3, 40, 90, 300][random.random_range(0..4)];
            manifests.push((0..size).map(|_| random.random_range(start..end)).collect());
            if random.random() {
                rewrite(&mut manifests);
                assert_eq!(rewrite(&mut manifests), 0);
            }
        }
    }
}

#[test]
fn a_small_append_does_not_rewrite_a_large_table_but_overlap_does() {
    let mut manifests = vec![Vec::from_iter(0..5010)];
    assert_eq!(rewrite(&mut manifests), 1);
    manifests.push(vec![0, 5000]);
    assert_eq!(rewrite(&mut manifests), 2);

    let mut overlapping = vec![Vec::from_iter(0..100); 3];
    overlapping.push(Vec::from_iter(200..300));
    assert_eq!(rewrite(&mut overlapping), 3);
}
