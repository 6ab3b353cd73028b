//! Tests of when a run is cancelled or deleted, and of what it leaves in its Table's status.

use super::*;
use crate::api::{Savings, TaskResult};
use crate::operator::table::savings;

fn waiting(reason: &str) -> Value {
    json!({"status": {"conditions": [stored_condition("Succeeded", "Unknown", reason)]}})
}

#[test]
fn a_waiting_run_is_cancelled_only_if_it_had_found_what_is_now_missing() {
    let without_catalog = || Target {
        catalogs: BTreeMap::new(),
        ..target()
    };
    for (reason, target, expected) in [
        ("Queued", without_table(), "Finish: False TableNotFound"),
        (
            "SurveyPending",
            without_catalog(),
            "Finish: False CatalogNotFound",
        ),
        (
            "CatalogNotFound",
            without_table(),
            "Finish: False TableNotFound",
        ),
        (
            "TableNotFound",
            without_table(),
            "status, 3s: Unknown TableNotFound",
        ),
        (
            "TableNotFound",
            without_catalog(),
            "status, 3s: Unknown CatalogNotFound",
        ),
    ] {
        let users = TableUsers::default();
        let decision = describe(
            &run("r", waiting(reason)),
            Observed::Table { target, users },
        );
        assert_eq!(decision, format!("ReleaseSlot, {expected}"));
    }
}

#[test]
fn deleting_the_table_cancels_a_worker_unless_it_has_reported() {
    let run = run("r", running("Running"));
    for (state, expected) in [
        (WorkerState::Running, "Finish: False TableNotFound"),
        (
            WorkerState::Finished(Summary::default()),
            "Finish: True Completed",
        ),
    ] {
        let worker = Worker {
            state,
            completed_shards: None,
            cancellation: without_table().cancellation(&run),
            deadline: ago(-100),
        };
        assert_eq!(describe(&run, Observed::Worker(worker)), expected);
    }
}

#[test]
fn a_table_or_a_catalog_that_is_created_again_cancels_the_run() {
    let annotations = target().job_annotations();
    let job: Arc<Job> = resource("job", json!({"metadata": {"annotations": annotations}}));
    let new_uid = || json!({"metadata": {"uid": "new"}});
    let with_catalog = |name: &str| Target {
        catalogs: BTreeMap::from([(name.to_owned(), catalog(new_uid()))]),
        ..target()
    };
    for (target, expected) in [
        (target(), None),
        (target_with(new_uid()), Some("the Table t has replaced")),
        (with_catalog("lake"), Some("the Catalog lake has replaced")),
        // The Table has been edited to name another Catalog.
        (with_catalog("other"), None),
    ] {
        let cancellation = target.cancellation_after_replacement(&job);
        assert_eq!(cancellation.is_some(), expected.is_some());
        if let Some((cancellation, words)) = cancellation.zip(expected) {
            assert!(cancellation.message.contains(words));
        }
    }
}

#[test]
fn a_listing_waits_only_for_another_listing() {
    let listing = || with_task(json!({"listTrash": {}}));
    for (own, other, expected) in [
        (listing(), json!({}), "status, 3s: Unknown Starting"),
        (
            listing(),
            listing(),
            "ReleaseSlot, status, 3s: Unknown Queued",
        ),
        (json!({}), listing(), "CheckSurveys"),
    ] {
        let own = run("r", own);
        let users = TableUsers {
            runs: vec![own.clone(), run("other", merged(other, running("Running")))],
            ..Default::default()
        };
        let target = target();
        assert_eq!(describe(&own, Observed::Table { target, users }), expected);
    }
}

#[test]
fn a_namespace_has_a_limit_on_listings() {
    let listing = || with_task(json!({"listTrash": {}}));
    for (others, expected) in [
        (3, "status, 3s: Unknown Starting"),
        (4, "ReleaseSlot, status, 3s: Unknown Queued"),
    ] {
        let users = TableUsers {
            listings: vec![run("other", merged(listing(), running("Running"))); others],
            ..Default::default()
        };
        let target = target();
        let decision = describe(&run("r", listing()), Observed::Table { target, users });
        assert_eq!(decision, expected);
    }
}

#[test]
fn a_run_is_deleted_after_its_time_to_live_unless_its_table_needs_it() {
    let last_run = json!({"name": "r", "succeeded": true, "reason": "", "completionTime": ago(60)});
    let recorded = json!({"lastRun": last_run});
    let unknown = json!({"lastRun": last_run, "unsettledCommits": [unsettled_commit("r-uid", 60)]});
    let replica = json!({"prefixes": [], "lastRun": last_run});
    let replicated = json!({"lastRun": last_run, "replicas": [replica]});
    for (ttl, table_status, expected) in [
        (Some(60), &replicated, "30s"),
        (None, &recorded, "await"),
        (Some(100), &recorded, "40s"),
        (Some(60), &recorded, "DeleteRun, await"),
        (Some(60), &json!({}), "30s"),
        (Some(60), &unknown, "30s"),
    ] {
        let spec = json!({"spec": {"ttlSecondsAfterFinished": ttl}});
        let run = run("r", merged(finished("True", "Completed", 60), spec));
        let table = table("t", json!({"status": table_status}));
        assert_eq!(
            describe(&run, Observed::Leftovers(Vec::new(), Some(table))),
            expected
        );
    }
}

#[test]
fn savings_count_each_run_once_and_credit_the_policy_that_filled_the_trash() {
    let mut status = TableStatus::default();
    let mut add = |name: &str, fields: Value, results: Value| {
        let results: Vec<TaskResult> = serde_json::from_value(results).unwrap();
        for _ in 0..2 {
            savings::add_run(&mut status, &run(name, fields.clone()), &results);
        }
    };
    let scan = json!({"deleteOrphanFiles": {"deletedBytes": 100, "trashedBytes": 70}});
    let compaction = json!({"rewriteDataFiles": {"rewrittenFiles": 9}});
    add(
        "1",
        owned_by("MaintenancePolicy", "a"),
        json!([scan, compaction]),
    );
    add(
        "2",
        json!({"spec": {"dryRun": true}}),
        json!([scan, compaction]),
    );
    let expiry = json!({"expireSnapshots": {"deletedBytes": 5, "emptiedBytes": 50}});
    add("3", owned_by("MaintenancePolicy", "b"), json!([expiry]));

    let figures = |savings: Savings| {
        (
            savings.freed_bytes,
            savings.trash_bytes,
            savings.merged_files,
        )
    };
    assert_eq!(figures(status.savings), (85, 20, 9));
    let of_policies: Vec<_> = status
        .policies
        .iter()
        .map(|record| figures(record.savings))
        .collect();
    assert_eq!(of_policies, [(80, 20, 9), (5, 0, 0)]);
}
