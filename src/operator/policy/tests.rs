//! Tests of a policy's decisions.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::*;
use crate::api::condition::DEGRADED;
use crate::api::names;
use crate::operator::reconciler::Next;
use crate::operator::tests::*;

fn decide_on_spec(policy: &MaintenancePolicy) -> Decision<MaintenancePolicy> {
    let validity = validate::policy(policy).into_result();
    policy.decide(Observed::Validity(validity), &now())
}

fn decide_on_round(
    policy: &MaintenancePolicy,
    namespace: Namespace,
    runs: Vec<Arc<MaintenanceRun>>,
) -> Decision<MaintenancePolicy> {
    let Step::PlanRound(spec) = next_step(decide_on_spec(policy)) else {
        panic!("The policy is invalid.");
    };
    let observed = Observed::Resources {
        spec,
        namespace,
        runs,
    };
    policy.decide(observed, &now())
}

fn only_tables(tables: Vec<Arc<Table>>) -> Namespace {
    Namespace {
        tables,
        policies: Vec::new(),
    }
}

/// Returns the fields of a policy whose round `1` opened some seconds ago.
fn with_open_round(seconds_ago: i64) -> Value {
    json!({"status": {"round": {"id": "1", "time": ago(seconds_ago), "requested": false}}})
}

/// Returns the fields of a Table on which the policy's latest run ended with this result.
fn with_record(run_name: &str, succeeded: bool, seconds_ago: i64) -> Value {
    let time = ago(seconds_ago);
    json!({"status": {"policies": [{
        "name": "p",
        "latestRunName": run_name,
        "latestRunTime": time,
        "lastRun": {
            "name": run_name,
            "succeeded": succeeded,
            "reason": "X",
            "completionTime": time,
        },
    }]}})
}

fn own_run(name: &str, table: &str, fields: Value) -> Arc<MaintenanceRun> {
    let fields = merged(fields, json!({"spec": {"tableRef": {"name": table}}}));
    run(name, merged(fields, owned_by("MaintenancePolicy", "p")))
}

fn due_tables(decision: &Decision<MaintenancePolicy>) -> String {
    let Next::Step(Step::CreateRuns(due, _)) = &decision.next else {
        return String::new();
    };
    let names: Vec<String> = due.tables.iter().map(|table| table.name_any()).collect();
    names.join(" ")
}

fn pruning(own_runs: Vec<Arc<MaintenanceRun>>) -> Pruning {
    Pruning {
        own_runs,
        table_count: 1,
        requeue_after: Duration::from_secs(9),
    }
}

#[test]
fn an_invalid_policy_is_stalled_and_closes_its_round() {
    let invalid = json!({"spec": {"schedule": "61 * * * *"}});
    let decision = decide_on_spec(&policy("p", merged(with_open_round(1), invalid)));
    assert_eq!(outline(&decision), "status, await");
    let status = decision.status.unwrap();
    assert_eq!(
        describe_readiness(&status.conditions),
        "False InvalidSpec Stalled"
    );
    assert_eq!(status.round, None);
}

#[test]
fn a_round_is_stored_before_its_runs_are_created() {
    let requested = json!({"metadata": {"annotations": {names::REQUESTED_AT_ANNOTATION: "1"}}});
    let suspended = merged(requested.clone(), json!({"spec": {"suspend": true}}));
    let late = json!({"spec": {"schedule": "@every 70s", "startingDeadlineSeconds": 10}});
    for (fields, expected, ready, sleep) in [
        (json!({}), "status, Prune", "True Active", 300),
        (requested, "status, CreateRuns", "True Active", 5),
        (suspended, "status, Prune", "True Suspended", 300),
        (
            json!({"spec": {"schedule": "@every 70s"}}),
            "status, CreateRuns",
            "True Active",
            40,
        ),
        (
            json!({"spec": {"schedule": "@every 120s"}}),
            "status, Prune",
            "True Active",
            20,
        ),
        (late, "status, Warn, Prune", "True Active", 40),
    ] {
        let namespace = only_tables(vec![table("t", json!({}))]);
        let decision = decide_on_round(&policy("p", fields.clone()), namespace, Vec::new());
        assert_eq!(outline(&decision), expected, "{fields}");
        let status = decision.status.clone().unwrap();
        assert_eq!(describe_readiness(&status.conditions), ready);
        match next_step(decision) {
            Step::CreateRuns(due, pruning) => {
                assert_eq!(due.round_id, status.round.unwrap().id);
                assert_eq!(pruning.requeue_after.as_secs(), sleep);
            }
            Step::Prune(pruning) => assert_eq!(pruning.requeue_after.as_secs(), sleep),
            step => panic!("{step:?}"),
        }
    }
}

#[test]
fn due_tables_are_ordered_by_need_and_limited() {
    let name_in_round = names::run_name("p", "a", "1");
    let unready = json!({"status": {"conditions": [stored_condition("Ready", "False", "X")]}});
    let active = vec![own_run(&name_in_round, "a", json!({}))];
    let by_hand = vec![run("by-hand", json!({"spec": {"tableRef": {"name": "b"}}}))];
    let limit = |count: i32| json!({"maxConcurrentRuns": count});
    for (spec, table_a, runs, expected, waiting) in [
        (json!({}), json!({}), vec![], "a b c", 3),
        (
            json!({}),
            with_record("earlier", true, 900),
            vec![],
            "b c a",
            3,
        ),
        (json!({}), unready, vec![], "b c a", 3),
        (
            json!({}),
            with_record(&name_in_round, true, 1),
            vec![],
            "b c",
            2,
        ),
        (json!({}), json!({}), by_hand, "a c", 3),
        (limit(2), json!({}), active.clone(), "b", 2),
        (limit(1), json!({}), active, "", 2),
        (
            json!({"tables": {"exclude": ["db.b"]}}),
            json!({}),
            vec![],
            "a c",
            2,
        ),
        (json!({"jitter": "1000d"}), json!({}), vec![], "", 3),
    ] {
        let policy = policy("p", merged(with_open_round(1), json!({"spec": spec})));
        let tables = vec![
            table("a", table_a),
            table("b", json!({})),
            table("c", json!({})),
        ];
        let decision = decide_on_round(&policy, only_tables(tables), runs);
        assert_eq!(due_tables(&decision), expected, "{spec}");
        assert_eq!(decision.status.unwrap().waiting_tables, waiting);
    }
}

#[test]
fn a_round_closes_when_no_table_waits_and_five_seconds_have_passed() {
    for (age, tables, stays_open) in [
        (4, vec![], true),
        (5, vec![], false),
        (5, vec![table("t", json!({}))], true),
    ] {
        let policy = policy("p", with_open_round(age));
        let decision = decide_on_round(&policy, only_tables(tables), Vec::new());
        assert_eq!(decision.status.unwrap().round.is_some(), stays_open);
    }
}

#[test]
fn a_policy_is_degraded_while_the_last_run_on_a_table_has_failed() {
    for (succeeded, expected) in [(true, "False NoFailedRuns"), (false, "True RunsFailed")] {
        let namespace = only_tables(vec![table("t", with_record("r", succeeded, 10))]);
        let runs = vec![own_run("earlier", "t", finished("True", "Completed", 20))];
        let decision = decide_on_round(&policy("p", json!({})), namespace, runs);
        let status = decision.status.unwrap();
        assert_eq!(describe_condition(&status.conditions, DEGRADED), expected);
        assert_eq!(status.failing_tables, i64::from(!succeeded));
        assert_eq!(status.last_success_time, Some(ago(20)));
    }
}

fn keeping(age: &str) -> Value {
    json!({"spec": {"tasks": [{"expireSnapshots": {"olderThan": age}}]}})
}

fn namespace_with_audit_policy() -> Namespace {
    Namespace {
        tables: vec![table("t", json!({}))],
        policies: vec![policy("audit", keeping("4w"))],
    }
}

#[test]
fn retention_warnings_follow_a_change_and_are_not_repeated() {
    let dry_run = merged(keeping("2d"), json!({"spec": {"dryRun": true}}));
    let unchanged = json!({"status": {"observedGeneration": 1, "selectedTables": 1}});
    for (fields, expected) in [
        (keeping("4w"), "status, Prune"),
        (keeping("2d"), "status, Warn, WarnOtherPolicy, Prune"),
        (keeping("3m"), "status, Warn, Warn, WarnOtherPolicy, Prune"),
        (dry_run, "status, Warn, Prune"),
        (merged(keeping("2d"), unchanged), "status, Prune"),
    ] {
        let policy = policy("p", fields.clone());
        let decision = decide_on_round(&policy, namespace_with_audit_policy(), Vec::new());
        assert_eq!(outline(&decision), expected, "{fields}");
    }
}

#[test]
fn only_the_latest_version_creates_runs_and_they_get_the_longest_retention() {
    for (is_latest, expected) in [(true, "CreateRun, Prune"), (false, "Prune")] {
        let namespace = namespace_with_audit_policy();
        let observed = Observed::BeforeCreating {
            due: DueTables {
                round_id: "1".to_owned(),
                tables: namespace.tables.clone(),
            },
            pruning: pruning(Vec::new()),
            is_latest,
            namespace,
        };
        let decision = policy("p", keeping("2d")).decide(observed, &now());
        assert_eq!(outline(&decision), expected);
        if let [Action::CreateRun(run)] = &decision.before_status[..] {
            assert_eq!(run.name_any(), names::run_name("p", "t", "1"));
            assert_eq!(json!(run.spec.tasks), keeping("4w")["spec"]["tasks"]);
        }
    }
}

#[test]
fn a_run_is_pruned_only_beyond_the_history_limit_and_after_its_table_has_recorded_it() {
    let succeeded = |name, age| own_run(name, "t", finished("True", "Completed", age));
    let failed = |name, age| own_run(name, "t", finished("False", "ReadFailed", age));
    let history = vec![
        succeeded("s2", 20),
        succeeded("s1", 10),
        failed("f1", 30),
        failed("f2", 40),
    ];
    let waiting = own_run("waiting", "t", json!({}));
    let started = own_run("started", "t", json!({"status": {"startTime": ago(5)}}));
    let unfinished = vec![waiting, started];
    for (table_fields, runs, expected) in [
        (Some(with_record("s1", true, 10)), history.clone(), "s2 f2"),
        (Some(with_record("f1", false, 30)), history.clone(), "f2"),
        (Some(json!({})), history.clone(), ""),
        (None, history, "s2 f2"),
        (Some(json!({})), unfinished.clone(), ""),
        (None, unfinished, "waiting"),
        (None, vec![succeeded("old", 90_000)], "old"),
    ] {
        let tables = table_fields.map(|fields| ("t".to_owned(), table("t", fields)));
        let observed = Observed::TablesOfRuns {
            pruning: pruning(runs),
            tables: tables.into_iter().collect(),
        };
        let policy = policy("p", json!({"spec": {"successfulRunsHistoryLimit": 1}}));
        let decision = policy.decide(observed, &now());
        assert!(outline(&decision).ends_with("Throttle, 9s"));
        let mut deleted = Vec::new();
        for action in decision.before_status {
            if let Action::DeleteRun(name) = action {
                deleted.push(name);
            }
        }
        assert_eq!(deleted.join(" "), expected);
    }
}
