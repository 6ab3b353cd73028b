//! Tests of what a run records and deletes when it ends.

use super::*;

fn records(table_fields: Value) -> CommitRecords {
    CommitRecords {
        is_latest: true,
        table: Some(table("t", table_fields)),
        runs: HashMap::new(),
    }
}

fn table_status_in(decision: &Decision<MaintenanceRun>) -> &TableStatus {
    match decision.before_status.last() {
        Some(Action::WriteTableStatus(_, status)) => status,
        action => panic!("{action:?}"),
    }
}

#[test]
fn a_worker_that_may_have_committed_without_reporting_leaves_an_unknown_commit() {
    let died = || WorkerState::Died(failure(Reason::OOMKilled));
    let reported = |state| {
        WorkerState::Finished(Summary {
            commits: vec![update("r-uid", state)],
            ..failure(Reason::CatalogUnavailable).into()
        })
    };
    let plain = || running("Running");
    let dry_run = merged(plain(), json!({"spec": {"dryRun": true}}));
    let committed_by_plan = [update("r-uid", CommitState::Succeeded)];
    let unknown = "Unknown CommitStateUnknown";
    for (fields, state, expected) in [
        (plain(), died(), unknown),
        (plain(), WorkerState::Running, unknown),
        (
            plain(),
            WorkerState::Blocked(failure(Reason::Unschedulable)),
            "absent",
        ),
        (
            plain(),
            reported(CommitState::Succeeded),
            "True CommitSucceeded",
        ),
        (plain(), reported(CommitState::Open), unknown),
        (dry_run, died(), "absent"),
        (sharded("Copy", &[]), died(), "absent"),
        (
            sharded("Copy", &committed_by_plan),
            died(),
            "True CommitSucceeded",
        ),
        (sharded("Publish", &committed_by_plan), died(), unknown),
    ] {
        let run = run("r", fields);
        let Step::Finish(ending) = next_step(run.decide(worker(state, 60), &now())) else {
            panic!("The run must end.");
        };
        let recorded = json!({"status": {"committingRun": unsettled_commit("r-uid", 5)}});
        let decision = run.decide(Observed::Ending(ending, records(recorded)), &now());
        assert_eq!(
            outline(&decision),
            "WriteTableStatus, status, CountFinishedRun, 3s"
        );

        let on_table = table_status_in(&decision);
        assert_eq!(
            describe_condition(&on_table.conditions, COMMITTED),
            expected
        );
        assert_eq!(on_table.unsettled_commits.is_empty(), expected != unknown);
        assert_eq!(on_table.committing_run, None);
        let on_run = decision.status.unwrap();
        assert_eq!(describe_condition(&on_run.conditions, COMMITTED), expected);
        assert_eq!(condition::holds(&on_run.conditions, STALLED), Some(true));
        assert_eq!(on_run.completion_time, Some(now()));
    }
}

#[test]
fn a_resolved_commit_is_written_to_its_run_and_the_table_before_the_resolvers_own_status() {
    let with_commit = || CommitRecords {
        runs: HashMap::from([("c".to_owned(), run("earlier", json!({})))]),
        ..records(json!({"status": {"unsettledCommits": [unsettled_commit("c", 5)]}}))
    };
    let stale = CommitRecords {
        is_latest: false,
        ..with_commit()
    };
    let without_table = CommitRecords {
        table: None,
        ..with_commit()
    };
    let settled = "WriteEarlierRunStatus, WriteTableStatus, status, CountFinishedRun, 3s";
    for (dry_run, records, expected, commits_left) in [
        (false, with_commit(), settled, Some(0)),
        (
            true,
            with_commit(),
            "WriteTableStatus, status, CountFinishedRun, 3s",
            Some(1),
        ),
        (false, stale, "3s", None),
        (false, without_table, "status, CountFinishedRun, 3s", None),
    ] {
        let spec = json!({"dryRun": dry_run, "tasks": [{"resolveCommits": {}}]});
        let ending = Box::new(Ending {
            status: Default::default(),
            condition_state: ConditionState::yes(Reason::Completed, ""),
            commits: WorkerCommits::Known(vec![update("c", CommitState::Failed)]),
        });
        let resolver = run("r", json!({"spec": spec}));
        let decision = resolver.decide(Observed::Ending(ending, records), &now());
        assert_eq!(outline(&decision), expected);
        if let Some(count) = commits_left {
            assert_eq!(table_status_in(&decision).unsettled_commits.len(), count);
        }
        if let Some(Action::WriteEarlierRunStatus(earlier, status)) = decision.before_status.first()
        {
            assert_eq!(earlier.name_any(), "earlier");
            assert_eq!(
                describe_condition(&status.conditions, COMMITTED),
                "False CommitFailed"
            );
        }
    }
}

#[test]
fn a_finished_run_deletes_only_the_jobs_that_would_not_end() {
    let done = || exited(&Summary::default());
    let sidecar = json!({"spec": {"containers": [{"name": "worker"}, {"name": "mesh"}]}});
    let indexed = json!({"spec": {"backoffLimitPerIndex": 3, "template": {}}});
    let deleted = "DeleteJob, await";
    for (run_fields, job_fields, pod, expected) in [
        (json!({}), json!({}), Some(done()), "await"),
        (
            json!({}),
            json!({}),
            Some(json!({"status": {"phase": "Failed"}})),
            "await",
        ),
        (json!({}), json!({}), None, deleted),
        (json!({}), json!({}), Some(json!({})), deleted),
        (json!({}), json!({}), Some(merged(done(), sidecar)), deleted),
        (sharded("Copy", &[]), indexed.clone(), Some(done()), deleted),
        (sharded("Publish", &[]), indexed, Some(done()), "await"),
    ] {
        let pod = pod.map(|fields| worker_pod(fields).as_ref().clone());
        let leftover = JobWithPods {
            job: resource("job", job_fields),
            pods: pod.into_iter().collect(),
        };
        let observed = Observed::Leftovers(vec![leftover], None);
        assert_eq!(describe(&run("r", run_fields), observed), expected);
    }
}

#[test]
fn a_pod_that_a_sidecar_keeps_alive_is_deleted_after_time_to_read_its_log() {
    let sidecar = json!({"spec": {"containers": [{"name": "worker"}, {"name": "mesh"}]}});
    for (seconds_ago, is_deleted) in [(14 * 60, false), (15 * 60, true)] {
        let state = json!({"terminated": {"exitCode": 0, "finishedAt": ago(seconds_ago)}});
        let pod = worker_pod(merged(with_worker_state(state), sidecar.clone()));
        let leftover = JobWithPods {
            job: resource("job", json!({})),
            pods: vec![pod.as_ref().clone()],
        };
        let observed = Observed::Leftovers(vec![leftover], None);
        let decision = describe(&run("r", json!({})), observed);
        assert_eq!(decision.contains("DeleteJob"), is_deleted, "{decision}");
    }
}
