//! Tests of `runWhen: Needed`, and of which Tables count as stale.

use super::*;
use crate::api::ReplicaOrigin;

fn when_needed(fields: Value) -> Arc<MaintenancePolicy> {
    policy("p", merged(json!({"spec": {"runWhen": "Needed"}}), fields))
}

/// Returns a namespace whose Catalog was last surveyed some seconds ago.
fn surveyed(seconds_ago: i64, tables: Vec<Arc<Table>>) -> Namespace {
    let time = ago(seconds_ago);
    let survey = json!({
        "jobName": "survey",
        "startTime": time,
        "completionTime": time,
        "inputs": survey_inputs(&catalog(json!({})), &tables),
        "consecutiveFailures": 0,
    });
    let status = json!({"lastSurvey": survey, "lastSuccessTime": time});
    Namespace {
        catalogs: vec![catalog(json!({"status": status}))],
        ..only_tables(tables)
    }
}

/// Returns the fields of a Table that is as a run of `when_needed` left it some seconds ago.
fn up_to_date(seconds_ago: i64, changes: Value) -> Value {
    let policy = when_needed(with_open_round(30));
    let namespace = || surveyed(10, vec![table("t", json!({}))]);
    let decision = decide_on_round(&policy, namespace(), Vec::new());
    let run = create_runs(&*policy, decision, namespace(), true).remove(0);
    let state = json!({
        "versionHash": "v1",
        "inputs": run.annotations()[names::INPUTS_ANNOTATION],
        "nextDueTime": ago(-1),
    });
    let record = json!({"lastSuccessTime": ago(seconds_ago), "upToDate": merged(state, changes)});
    let facts = json!({
        "metadata": {"creationTimestamp": ago(90_000)},
        "status": {"versionHash": "v1", "conditions": [stored_condition("Ready", "True", "X")]},
    });
    merged(
        with_record_and(with_record("earlier", true, seconds_ago), record),
        facts,
    )
}

#[test]
fn a_table_gets_a_run_only_if_it_or_the_tasks_have_changed_or_work_has_become_due() {
    let other_tasks = keeping("9d");
    let always = json!({"spec": {"runWhen": "Always"}});
    for (policy_fields, changes, expected) in [
        (json!({}), json!({}), ""),
        (json!({}), json!({"versionHash": "v0"}), "t"),
        (json!({}), json!({"nextDueTime": now()}), "t"),
        (json!({}), json!({"outdatedSince": ago(5)}), "t"),
        (other_tasks, json!({}), "t"),
        (always, json!({}), "t"),
    ] {
        let policy = when_needed(merged(with_open_round(30), policy_fields));
        let namespace = surveyed(10, vec![table("t", up_to_date(900, changes.clone()))]);
        let decision = decide_on_round(&policy, namespace, Vec::new());
        assert_eq!(due_tables(&decision), expected, "{changes}");
        assert_eq!(decision.status.unwrap().round.is_some(), expected == "t");
    }
}

#[test]
fn a_table_gets_a_run_when_it_becomes_or_stops_being_a_replica() {
    let origin = ReplicaOrigin::default();
    let fields = merged(
        up_to_date(900, json!({})),
        json!({"status": {"replicaOf": origin}}),
    );
    let namespace = surveyed(10, vec![table("t", fields)]);
    let decision = decide_on_round(&when_needed(with_open_round(30)), namespace, Vec::new());
    assert_eq!(due_tables(&decision), "t");
}

#[test]
fn a_round_first_waits_for_a_survey_that_is_as_recent_as_itself() {
    let namespace = surveyed(31, vec![table("t", json!({}))]);
    let decision = decide_on_round(&when_needed(with_open_round(30)), namespace, Vec::new());
    assert_eq!(outline(&decision), "status, RequestSurvey, Prune");
    assert_eq!(decision.status.unwrap().waiting_tables, 1);
}

#[test]
fn a_table_is_not_skipped_on_the_word_of_a_survey_that_failed_or_may_have_missed_it() {
    let failed =
        |age| json!({"lastSurvey": {"completionTime": ago(age)}, "lastSuccessTime": ago(900)});
    let with =
        |kind, status, reason| json!({"conditions": [stored_condition(kind, status, reason)]});
    let unavailable = merged(failed(10), with("Ready", "False", "CatalogUnavailable"));
    for (status, expected) in [
        (unavailable, "status, Prune"),
        (failed(60), "status, RequestSurvey, Prune"),
        (
            with("Stalled", "True", "AccessDenied"),
            "status, CreateRuns",
        ),
        (
            with("Discovered", "False", "AccessDenied"),
            "status, CreateRuns",
        ),
    ] {
        let fields = merged(up_to_date(900, json!({})), owned_by("Catalog", "lake"));
        let mut namespace = surveyed(10, vec![table("t", fields)]);
        let changed = merged(json!(namespace.catalogs[0].status), status);
        namespace.catalogs = vec![catalog(json!({"status": changed}))];
        let decision = decide_on_round(&when_needed(with_open_round(90)), namespace, Vec::new());
        assert_eq!(outline(&decision), expected);
        assert_eq!(decision.status.unwrap().waiting_tables, 1);
    }
}

#[test]
fn the_least_healthy_table_comes_first_unless_another_is_stale() {
    let with_excess = |name, files| {
        let fields = json!({"status": {"health": {"excessFiles": files}}});
        table(name, fields)
    };
    let tables = vec![
        with_excess("a", 0),
        with_excess("b", 9),
        with_excess("c", 5),
    ];
    let old = json!({"metadata": {"creationTimestamp": ago(90_000)}});
    let tables = [tables, vec![table("stale", old.clone())]].concat();
    let policy = when_needed(merged(old, json!({"spec": {"schedule": "@hourly"}})));
    let decision = decide_on_round(&policy, surveyed(0, tables), Vec::new());
    assert_eq!(due_tables(&decision), "stale b c a");
}

#[test]
fn a_table_is_stale_once_it_has_needed_a_run_for_three_rounds() {
    // The current time is on the hour, so the third last round opened two hours ago.
    const CUTOFF: i64 = 7200;
    let always = json!({"runWhen": "Always"});
    let suspended = json!({"runWhen": "Always", "suspend": true});
    let outdated = |age| json!({"outdatedSince": ago(age)});
    for (spec, success_age, changes, survey_age, expected) in [
        (always.clone(), CUTOFF, json!({}), 10, 0),
        (always, CUTOFF + 1, json!({}), 10, 1),
        (suspended, 80_000, json!({}), 10, 0),
        (json!({}), 80_000, json!({}), 10, 0),
        (json!({}), 80_000, outdated(CUTOFF), 10, 0),
        (json!({}), 80_000, outdated(CUTOFF + 1), 10, 1),
        // Without surveys, nobody knows whether the table has changed.
        (json!({}), 80_000, json!({}), CUTOFF + 1, 1),
    ] {
        let spec = merged(json!({"schedule": "@hourly"}), spec);
        let fields = json!({"metadata": {"creationTimestamp": ago(90_000)}, "spec": spec});
        let tables = vec![table("t", up_to_date(success_age, changes))];
        let decision = decide_in(&*when_needed(fields), vec![surveyed(survey_age, tables)]);
        assert_eq!(decision.status.unwrap().stale_tables, expected, "{spec}");
    }
}
