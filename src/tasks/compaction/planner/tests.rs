//! Tests of the planner's thresholds, budget and splitting.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::group::MAX_GROUP_BYTES;
use super::*;
use crate::api::RewriteDataFilesSpec;
use crate::api::task::Spec;
use crate::common::Error;

/// The target size is 10,000 bytes, so the default limits are 7,500 and 18,000.
fn try_rules(spec: Value) -> Result<Rules, Error> {
    let spec: RewriteDataFilesSpec = serde_json::from_value(spec).unwrap();
    let defaults = Defaults {
        target_file_bytes: 10_000,
        min_input_files: 5,
        deleted_rows_percent: 30,
        splits_large_files: true,
    };
    Rules::new(&spec.settings()?, &defaults)
}

fn rules() -> Rules {
    try_rules(json!({})).unwrap()
}

fn file(size_bytes: u64) -> FileFacts {
    FileFacts {
        size_bytes,
        record_count: 100,
        ..FileFacts::default()
    }
}

fn files(sizes: &[u64]) -> Vec<FileFacts> {
    sizes.iter().copied().map(file).collect()
}

/// Each file is identified by its size.
fn pool(sizes: &[u64]) -> Group<u64> {
    let mut pool = Group::default();
    for size in sizes {
        pool.push(*size, file(*size));
    }
    pool
}

fn sizes(groups: &[Group<u64>]) -> Vec<Vec<u64>> {
    groups.iter().map(|group| group.files().to_vec()).collect()
}

#[test]
fn a_limit_on_the_wrong_side_of_the_target_is_refused_by_name() {
    for (spec, field) in [
        (json!({"minFileSize": 10_000}), "minFileSize"),
        (json!({"maxFileSize": "10k"}), "maxFileSize"),
        (
            json!({"targetFileSize": "1Mi", "minFileSize": "2Mi"}),
            "minFileSize",
        ),
        (json!({"targetFileSize": 1023}), "targetFileSize"),
    ] {
        let error = try_rules(spec).unwrap_err();
        assert!(error.to_string().contains(field), "{error}");
    }
}

#[test]
fn a_candidate_is_outside_the_sizes_or_reaches_a_delete_threshold() {
    let changed = |size, change: fn(&mut FileFacts)| {
        let mut facts = file(size);
        change(&mut facts);
        facts
    };
    for (facts, expected) in [
        (file(7_499), true),
        (file(7_500), false),
        (file(18_000), false),
        (file(18_001), true),
        (changed(99_000, |file| file.record_count = 1), false),
        (changed(99_000, |file| file.column_bytes = Some(9)), false),
        (changed(1 << 30, |file| file.column_bytes = Some(9)), true),
        (changed(9_000, |file| file.delete_files = 9), false),
        (changed(9_000, |file| file.delete_files = 10), true),
        (changed(9_000, |file| file.deleted_rows = 29), false),
        (changed(9_000, |file| file.deleted_rows = 30), true),
        (changed(9_000, |file| file.is_forced = true), true),
    ] {
        assert_eq!(rules().is_candidate(&facts), expected, "{facts:?}");
    }
}

#[test]
fn a_pool_needs_enough_files_or_enough_bytes_and_the_largest_starts_first() {
    let pools = [
        &[1, 2, 3, 4][..],
        &[1, 2, 3, 4, 5],
        &[5_000, 5_000],
        &[5_000, 5_001],
        &[20_000],
    ];
    let groups = plan(pools.map(pool).into(), &rules(), None);
    let expected = [vec![20_000], vec![5_000, 5_001], vec![1, 2, 3, 4, 5]];
    assert_eq!(sizes(&groups), expected);

    let eager = try_rules(json!({"minInputFiles": 1})).unwrap();
    assert!(plan(vec![pool(&[1])], &eager, None).is_empty());
}

#[test]
fn only_a_small_remainder_is_spread() {
    for (bytes, count, target_file_bytes) in [
        (500, 1, 14_000),
        (9_000, 1, 14_000),
        (10_900, 1, 14_000),
        (11_000, 2, 10_000),
        (101_000, 10, 10_403),
        (108_000, 11, 10_000),
    ] {
        let expected = rules().expected_files(&[file(bytes)]);
        assert_eq!(expected.count, count, "{bytes}");
        assert_eq!(expected.target_file_bytes, target_file_bytes, "{bytes}");
    }
}

#[test]
fn a_result_must_have_fewer_small_files_or_a_much_smaller_large_one() {
    for (inputs, outputs, expected) in [
        (&[6_000, 6_000][..], &[10_000, 2_000][..], true),
        (&[6_000, 6_000], &[6_100, 5_900], false),
        (&[19_000], &[17_000, 2_000], true),
        (&[90_000], &[30_000, 30_000, 30_000], true),
        (&[30_000, 30_000, 30_000], &[29_000, 31_000], false),
    ] {
        let is_better = rules().is_improvement(&files(inputs), &files(outputs));
        assert_eq!(is_better, expected, "{inputs:?}");
    }
    let mut with_deletes = file(9_000);
    with_deletes.delete_files = 1;
    assert!(rules().is_improvement(&[with_deletes], &[file(9_000)]));
}

#[test]
fn a_budget_prefers_small_files_and_always_allows_some_progress() {
    let within = |bytes, is_unused| {
        let pools = vec![pool(&[7_000, 7_000]), pool(&[50, 10, 40, 20, 30])];
        let budget = Budget { bytes, is_unused };
        sizes(&plan(pools, &rules(), Some(budget)))
    };
    assert_eq!(within(14_150, true).len(), 2);
    assert_eq!(within(14_149, true), [[50, 10, 40, 20, 30]]);
    assert_eq!(within(99, true), [[10, 20, 30]]);
    assert_eq!(within(1, true), [[10, 20]]);
    assert!(within(99, false).is_empty());
}

#[test]
fn every_shard_gets_work_unless_the_parts_would_be_below_the_target() {
    let count = |sizes: &[u64]| split_for_shards(vec![pool(sizes)], 4, &rules()).len();
    assert_eq!(count(&[5_000; 10]), 4);
    assert_eq!(count(&[5_000; 5]), 2);
    assert_eq!(count(&[100; 50]), 1);
}

#[test]
fn no_file_is_planned_twice_and_no_limit_is_exceeded() {
    for seed in 0..200 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut pools = Vec::new();
        for pool_number in 0..rng.random_range(1..5) {
            let mut pool = Group::default();
            for number in 0..rng.random_range(1..40) {
                pool.push(
                    (pool_number, number),
                    file(rng.random_range(20_000..20 << 30)),
                );
            }
            pools.push(pool);
        }
        let file_count: usize = pools.iter().map(|pool| pool.files().len()).sum();
        let bytes = rng.random_range(20 << 30..500 << 30);
        let budget = Some(Budget {
            bytes,
            is_unused: true,
        })
        .filter(|_| seed % 2 == 0);
        let groups = plan(pools, &rules(), budget);
        let groups = split_for_shards(groups, rng.random_range(1..9), &rules());

        let mut seen = std::collections::BTreeSet::new();
        for group in &groups {
            assert!(group.bytes() <= MAX_GROUP_BYTES, "{seed}");
            for file in group.files() {
                assert_eq!(file.0, group.files()[0].0, "{seed}");
                assert!(seen.insert(*file), "{seed}");
            }
        }
        let planned_bytes: u64 = groups.iter().map(Group::bytes).sum();
        match budget {
            Some(_) => assert!((1..=bytes).contains(&planned_bytes), "{seed}"),
            None => assert_eq!(seen.len(), file_count, "{seed}"),
        }
    }
}
