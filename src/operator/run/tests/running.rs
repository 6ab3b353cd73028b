//! Tests of how a run follows its worker or its shards.

use super::*;

#[test]
fn a_pause_is_passed_on_once_to_a_worker_that_has_not_ended() {
    let told = json!({"metadata": {"annotations": {names::PAUSED_ANNOTATION: "true"}}});
    for (pod, is_paused, expected) in [
        (Some(json!({})), true, "PauseWorker, CheckWorker"),
        (Some(json!({})), false, "CheckWorker"),
        (Some(told), true, "CheckWorker"),
        (Some(exited(&Summary::default())), true, "CheckWorker"),
        (None, true, "CheckWorker"),
    ] {
        let observed = Observed::Job {
            job: resource("job", json!({})),
            pod: pod.map(worker_pod),
            is_paused,
            deadline: now(),
        };
        assert_eq!(describe(&run("r", running("Running")), observed), expected);
    }
}

#[test]
fn the_state_of_the_worker_decides_the_run() {
    use WorkerState::{Blocked, Died, Finished, Running, Starting, SucceededWithoutSummary};
    let plain = || running("Running");
    let planning = merged(plain(), copy_with(json!({"shards": 2})));
    let no_secret = || Blocked(failure(Reason::SecretNotFound));
    let died = |reason| Died(failure(reason));
    let warned = Summary {
        ownership_warning: Some("Files were kept.".to_owned()),
        ..Default::default()
    };
    for (fields, state, overdue, expected) in [
        (plain(), Starting, -1, "status, 3s: Unknown Starting"),
        (plain(), Starting, 0, "Finish: False TimedOut"),
        (
            plain(),
            no_secret(),
            -1,
            "status, 3s: Unknown SecretNotFound",
        ),
        (plain(), no_secret(), 0, "Finish: False SecretNotFound"),
        (plain(), Running, 29, "status, 10s: Unknown Running"),
        (plain(), Running, 30, "Finish: False TimedOut"),
        (
            plain(),
            Finished(Summary::default()),
            99,
            "Finish: True Completed",
        ),
        (
            plain(),
            Finished(failure(Reason::ReadFailed).into()),
            -1,
            "Finish: False ReadFailed",
        ),
        (
            plain(),
            Finished(warned),
            -1,
            "WarnTable, Finish: True Completed",
        ),
        (
            plain(),
            SucceededWithoutSummary,
            -1,
            "Finish: True Completed",
        ),
        (
            planning,
            SucceededWithoutSummary,
            -1,
            "Finish: False Interrupted",
        ),
        (
            plain(),
            died(Reason::TimedOut),
            60,
            "Finish: False TimedOut",
        ),
        (
            running("Unschedulable"),
            died(Reason::TimedOut),
            60,
            "Finish: False Unschedulable",
        ),
        (
            running("Unschedulable"),
            died(Reason::OOMKilled),
            -1,
            "Finish: False OOMKilled",
        ),
    ] {
        assert_eq!(
            describe(&run("r", fields), worker(state, overdue)),
            expected
        );
    }
}

#[test]
fn a_copy_with_shards_gets_three_jobs_in_turn() {
    let planned = Summary {
        shard_plan: Some("plan".to_owned()),
        ..Default::default()
    };
    let mut current = run(
        "r",
        merged(running("Running"), copy_with(json!({"shards": 2}))),
    );
    for (summary, next_stage) in [(planned, "Work"), (Summary::default(), "Finish")] {
        let decision = current.decide(worker(WorkerState::Finished(summary), -1), &now());
        assert_eq!(outline(&decision), "status, 10s");
        let mut next = current.as_ref().clone();
        next.status = decision.status;
        assert_eq!(variant_name(&RunPhase::of(&next)), "Launching");
        assert_eq!(variant_name(&shards::stage(&next)), next_stage);
        assert_ne!(shards::job_name(&next), shards::job_name(&current));
        current = Arc::new(next);
    }
    let published = worker(WorkerState::Finished(Summary::default()), -1);
    assert_eq!(describe(&current, published), "Finish: True Completed");
}

#[test]
fn shards_count_as_one_worker_whose_failed_pods_are_retried() {
    let shard = |index: &str, fields| {
        let annotations = json!({"batch.kubernetes.io/job-completion-index": index});
        let fields = merged(json!({"metadata": {"annotations": annotations}}), fields);
        worker_pod(fields).as_ref().clone()
    };
    let done = |index| shard(index, exited(&Summary::default()));
    let failed = |index| shard(index, exited(&failure(Reason::WriteFailed).into()));
    let busy = |index| shard(index, with_worker_state(json!({"running": {}})));
    let gave_up = json!({"conditions": [{"type": "Failed", "status": "True"}]});
    for (job_status, pods, expected, completed) in [
        (json!({}), vec![], "Pending", 0),
        (json!({}), vec![done("0"), busy("1")], "Running", 1),
        (json!({}), vec![done("0"), done("0")], "Pending", 1),
        (json!({}), vec![done("0"), failed("1")], "Running", 1),
        (
            json!({}),
            vec![failed("1"), shard("1", json!({}))],
            "Pending",
            0,
        ),
        (
            json!({}),
            vec![done("0"), failed("1"), done("1")],
            "Finished",
            2,
        ),
        (json!({"succeeded": 2}), vec![], "Finished", 2),
        (
            gave_up.clone(),
            vec![done("0"), failed("1")],
            "WriteFailed",
            1,
        ),
        (gave_up, vec![], "Interrupted", 0),
    ] {
        let fields = json!({"spec": {"completions": 2, "template": {}}, "status": job_status});
        let job: Arc<Job> = resource("job", fields);
        let shards = shards::combine(&job, &pods);
        let state = match shards.state {
            ShardsState::Pending(_) => "Pending".to_owned(),
            ShardsState::Known(WorkerState::Died(failure)) => failure.reason.to_string(),
            ShardsState::Known(state) => variant_name(&state),
        };
        assert_eq!((state.as_str(), shards.completed), (expected, completed));
    }
}
