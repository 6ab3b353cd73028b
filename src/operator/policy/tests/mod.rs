//! Tests of a policy's decisions.

mod need;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::*;
use crate::api::condition::DEGRADED;
use crate::api::names;
use crate::api::namespace_policies::NamespacePolicies;
use crate::operator::catalog::survey_inputs;
use crate::operator::reconciler::Next;
use crate::operator::run_summary::RunSummary;
use crate::operator::tests::*;

fn decide_on_spec<K: PolicyResource>(policy: &K) -> Decision<K> {
    let validity = validate::policy(&policy.to_policy()).into_result();
    policy.decide(Observed::Validity(validity), &now())
}

fn decide_in<K: PolicyResource>(policy: &K, namespaces: Vec<Namespace>) -> Decision<K> {
    let Step::PlanRound(spec) = next_step(decide_on_spec(policy)) else {
        panic!("The policy is invalid.");
    };
    policy.decide(Observed::Resources(spec, namespaces), &now())
}

fn decide_on_round(
    policy: &MaintenancePolicy,
    mut namespace: Namespace,
    runs: Vec<Arc<MaintenanceRun>>,
) -> Decision<MaintenancePolicy> {
    namespace.runs = runs.iter().map(|run| RunSummary::of(run)).collect();
    decide_in(policy, vec![namespace])
}

fn only_tables(tables: Vec<Arc<Table>>) -> Namespace {
    Namespace {
        catalogs: Vec::new(),
        tables,
        runs: Vec::new(),
        policies: policies_of_team(&[]),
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

fn due_tables<K: PolicyResource>(decision: &Decision<K>) -> String {
    let Next::Step(Step::CreateRuns(due, _)) = &decision.next else {
        return String::new();
    };
    let runs = due.iter().flat_map(|due| &due.runs);
    let names: Vec<String> = runs.map(|run| run.table.name_any()).collect();
    names.join(" ")
}

/// Takes the step that follows `decision`, which must have found Tables that are due.
fn create_runs<K: PolicyResource>(
    policy: &K,
    decision: Decision<K>,
    namespace: Namespace,
    is_latest: bool,
) -> Vec<MaintenanceRun> {
    let Step::CreateRuns(mut due, pruning) = next_step(decision) else {
        panic!("No Table is due.");
    };
    let observed = Observed::BeforeCreating {
        due: vec![(due.remove(0), namespace)],
        pruning,
        is_latest,
    };
    let actions = policy.decide(observed, &now()).before_status;
    let run_of = |action| match action {
        Action::CreateRun(run) => *run,
        other => panic!("{other:?}"),
    };
    actions.into_iter().map(run_of).collect()
}

#[test]
fn an_invalid_policy_is_stalled_and_closes_its_round() {
    let invalid = json!({"spec": {"schedule": "61 * * * *"}});
    let decision = decide_on_spec(&*policy("p", merged(with_open_round(1), invalid)));
    assert_eq!(outline(&decision), "status, await");
    let status = decision.status.unwrap();
    assert_eq!(
        describe_readiness(&status.conditions),
        "False InvalidSpec Stalled"
    );
    assert_eq!(status.round, None);
}

#[test]
fn no_run_that_deletes_is_created_while_a_change_of_a_catalog_is_being_surveyed() {
    let tables = vec![table("t", json!({}))];
    let current = survey_inputs(&catalog(json!({})), &tables);
    for (task, inputs, checked, expected) in [
        (
            "expireSnapshots",
            current.as_str(),
            ["True", "Surveyed"],
            "t",
        ),
        ("expireSnapshots", "earlier", ["True", "Surveyed"], ""),
        (
            "expireSnapshots",
            "earlier",
            ["Unknown", "SurveyPending"],
            "",
        ),
        // The run is created, so that it shows why it cannot start.
        (
            "expireSnapshots",
            "earlier",
            ["Unknown", "QuotaExceeded"],
            "t",
        ),
        ("verifyTable", "earlier", ["True", "Surveyed"], "t"),
    ] {
        let status = json!({
            "conditions": [stored_condition("OwnershipChecked", checked[0], checked[1])],
            "lastSurvey": {
                "jobName": "",
                "completionTime": ago(1),
                "inputs": inputs,
                "consecutiveFailures": 0,
            },
        });
        let namespace = Namespace {
            catalogs: vec![catalog(json!({"status": status}))],
            ..only_tables(tables.clone())
        };
        let policy = policy(
            "p",
            merged(with_open_round(1), json!({"spec": {"tasks": [{task: {}}]}})),
        );
        let decision = decide_on_round(&policy, namespace, Vec::new());
        assert_eq!(
            due_tables(&decision),
            expected,
            "{task} {inputs} {checked:?}"
        );
    }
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
                assert_eq!(due[0].runs[0].attempt_id, status.round.unwrap().id);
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
        policies: policies_of_team(&[policy("audit", keeping("4w"))]),
        ..only_tables(vec![table("t", json!({}))])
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
    let policy = policy("p", merged(with_open_round(1), keeping("2d")));
    let created = |is_latest| {
        let decision = decide_on_round(&policy, namespace_with_audit_policy(), Vec::new());
        create_runs(&*policy, decision, namespace_with_audit_policy(), is_latest)
    };
    assert!(created(false).is_empty());
    let [run] = &created(true)[..] else {
        panic!("There should be one run.");
    };
    assert_eq!(run.name_any(), names::run_name("p", "t", "1"));
    assert_eq!(json!(run.spec.tasks), keeping("4w")["spec"]["tasks"]);
}

#[test]
fn a_run_is_pruned_only_beyond_the_history_limit_and_after_its_table_has_recorded_it() {
    let history = |recorded_from: i64| {
        let ended = |name, status, age: i64| {
            let recorded = json!({"status": {"recorded": age >= recorded_from}});
            own_run(name, "t", merged(finished(status, "X", age), recorded))
        };
        vec![
            ended("s2", "True", 20),
            ended("s1", "True", 10),
            ended("f1", "False", 30),
            ended("f2", "False", 40),
        ]
    };
    let waiting = own_run("waiting", "t", json!({}));
    let started = own_run("started", "t", json!({"status": {"startTime": ago(5)}}));
    let unfinished = vec![waiting, started];
    let old = own_run("old", "t", finished("True", "Completed", 90_000));
    for (has_table, runs, expected) in [
        (true, history(10), "s2 f2"),
        (true, history(30), "f2"),
        (true, history(99), ""),
        (false, history(10), "s2 f2"),
        (true, unfinished.clone(), ""),
        (false, unfinished, "waiting"),
        (false, vec![old], "old"),
    ] {
        let tables = has_table.then(|| table("t", json!({})));
        let policy = policy("p", json!({"spec": {"successfulRunsHistoryLimit": 1}}));
        let decision = decide_on_round(&policy, only_tables(Vec::from_iter(tables)), runs);
        let Step::Prune(pruning) = next_step(decision) else {
            panic!("No Table should be due.");
        };
        let decision = policy.decide(Observed::Nothing(pruning), &now());
        assert!(outline(&decision).ends_with("Throttle, 300s"));
        let mut deleted = Vec::new();
        for action in decision.before_status {
            if let Action::DeleteRun { name, .. } = action {
                deleted.push(name);
            }
        }
        assert_eq!(deleted.join(" "), expected);
    }
}

/// Returns the fields of a Table whose record of the policy has these further fields.
fn with_record_and(mut fields: Value, record_fields: Value) -> Value {
    let record = &mut fields["status"]["policies"][0];
    *record = merged(record.take(), record_fields);
    fields
}

#[test]
fn a_run_is_retried_after_a_backoff_if_that_can_help_and_its_commits_are_settled() {
    let failed = |attempt: &str, age, retryable| {
        let fields = with_record(&names::run_name("p", "t", attempt), false, age);
        with_record_and(fields, json!({"lastRun": {"retryable": retryable}}))
    };
    let unknown = json!({"status": {"unsettledCommits": [unsettled_commit("c", 10)]}});
    for (fields, expected, stays_open) in [
        (failed("1", 9, true), None, true),
        (failed("1", 10, true), Some("1-retry1"), true),
        (failed("1", 10, false), None, false),
        (merged(failed("1", 10, true), unknown), None, true),
        (failed("1-retry1", 19, true), None, true),
        (failed("1-retry1", 20, true), Some("1-retry2"), true),
        (failed("1-retry2", 50, true), None, false),
    ] {
        let spec = json!({"spec": {"retries": 2}});
        let policy = policy("p", merged(with_open_round(60), spec));
        let namespace = || only_tables(vec![table("t", fields.clone())]);
        let decision = decide_on_round(&policy, namespace(), Vec::new());
        let status = decision.status.clone().unwrap();
        assert_eq!(status.round.is_some(), stays_open, "{fields}");
        assert_eq!(due_tables(&decision).is_empty(), expected.is_none());
        if let Some(attempt) = expected {
            let runs = create_runs(&*policy, decision, namespace(), true);
            assert_eq!(runs[0].name_any(), names::run_name("p", "t", attempt));
        }
    }
}

#[test]
fn a_request_for_the_failed_tables_runs_no_others() {
    let annotations = json!({names::REQUESTED_FAILED_AT_ANNOTATION: "1"});
    let policy = policy("p", json!({"metadata": {"annotations": annotations}}));
    let tables = vec![
        table("failed", with_record("r", false, 10)),
        table("succeeded", with_record("r", true, 10)),
        table("new", json!({})),
    ];
    let decision = decide_on_round(&policy, only_tables(tables), Vec::new());
    assert_eq!(due_tables(&decision), "failed");
}

#[test]
fn a_window_ends_its_round_and_its_runs_and_the_tables_that_it_cut_short_come_first() {
    let closed = |count| {
        let record = json!({"closedWindows": count, "lastRun": {"reason": "WindowClosed"}});
        with_record_and(with_record("earlier", false, 70), record)
    };
    let namespace = |count| only_tables(vec![table("a", json!({})), table("b", closed(count))]);
    let opened = |age| {
        let spec = json!({"spec": {"window": "1m"}});
        policy("p", merged(with_open_round(age), spec))
    };

    let decision = decide_on_round(&opened(59), namespace(2), Vec::new());
    assert_eq!(due_tables(&decision), "b a");
    assert_eq!(decision.status.as_ref().unwrap().failing_tables, 0);
    let runs = create_runs(&*opened(59), decision, namespace(2), true);
    assert_eq!(runs[0].spec.window_end, Some(ago(-1)));
    assert_eq!(runs[0].spec.timeout.as_deref(), Some("1h1m"));

    let decision = decide_on_round(&opened(59), namespace(3), Vec::new());
    assert_eq!(due_tables(&decision), "a b");

    let decision = decide_on_round(&opened(60), namespace(3), Vec::new());
    assert_eq!(due_tables(&decision), "");
    let status = decision.status.unwrap();
    assert_eq!((status.round, status.failing_tables), (None, 1));
}

#[test]
fn a_cluster_policy_runs_in_selected_namespaces_the_tasks_that_no_team_policy_has() {
    let spec = json!({
        "namespaceSelector": {"matchLabels": {"lake": "yes"}},
        "tableSelector": {},
        "tasks": [{"expireSnapshots": {}}, {"deleteOrphanFiles": {}}],
    });
    let fields = json!({"metadata": {"namespace": null}, "spec": spec});
    let default = resource::<ClusterMaintenancePolicy>("p", merged(with_open_round(1), fields));
    let both = json!({"spec": {"tasks": spec["tasks"]}});
    for (label, own, expected) in [
        ("yes", None, "expireSnapshots deleteOrphanFiles"),
        ("no", None, ""),
        ("yes", Some(json!({})), "deleteOrphanFiles"),
        ("yes", Some(both.clone()), ""),
        (
            "yes",
            Some(merged(both, json!({"spec": {"dryRun": true}}))),
            "expireSnapshots deleteOrphanFiles",
        ),
    ] {
        let namespace = || {
            let own = own.clone().map(|fields| policy("p", fields).to_policy());
            let policies = own.into_iter().chain([default.to_policy()]);
            let labels = [("lake".to_owned(), label.to_owned())].into();
            Namespace {
                policies: Arc::new(NamespacePolicies::new("team", Some(labels), policies)),
                ..only_tables(vec![table("t", json!({}))])
            }
        };
        let decision = decide_in(&*default, vec![namespace()]);
        assert_eq!(due_tables(&decision).is_empty(), expected.is_empty());
        if !expected.is_empty() {
            let run = create_runs(&*default, decision, namespace(), true).remove(0);
            let tasks: Vec<_> = run.spec.tasks.iter().flat_map(|task| task.name()).collect();
            assert_eq!(tasks.join(" "), expected);
            assert_eq!(run.namespace().as_deref(), Some("team"));
            assert_ne!(run.name_any(), names::run_name("p", "t", "1"));
        }
    }
}
