//! Tests of how a run's Job is created.

use super::*;

#[test]
fn a_job_is_created_only_once_and_only_before_the_deadline() {
    for (fields, target, deadline, expected) in [
        (launching("Starting"), target(), ago(-1), "PrepareJob"),
        (
            running("Running"),
            target(),
            ago(-1),
            "Finish: False Interrupted",
        ),
        (
            launching("Starting"),
            target(),
            now(),
            "Finish: False TimedOut",
        ),
        (
            launching("QuotaExceeded"),
            target(),
            now(),
            "Finish: False QuotaExceeded",
        ),
        (
            launching("Starting"),
            without_table(),
            ago(-1),
            "Finish: False TableNotFound",
        ),
    ] {
        let observed = Observed::NoJob { target, deadline };
        assert_eq!(describe(&run("r", fields), observed), expected);
    }
}

fn start_inputs(target: Target, is_latest: bool) -> StartInputs {
    StartInputs {
        target,
        is_latest,
        claims: None,
        deadline: ago(-60),
    }
}

#[test]
fn a_run_that_may_commit_is_recorded_on_its_table_before_its_job_is_created() {
    let recorded = |id, identifier| {
        let tables =
            json!({"tables": [{"catalogRef": {"name": "lake"}, "identifier": identifier}]});
        let commit = merged(unsettled_commit(id, 5), tables);
        target_with(json!({"status": {"committingRun": commit}}))
    };
    let records = "WriteTableStatus, CreateJob";
    for (fields, target, is_latest, expected) in [
        (json!({}), target(), true, records),
        (json!({}), recorded("r-uid", "db.t"), true, "CreateJob"),
        (
            json!({}),
            recorded("r-uid", "db.before_edit"),
            true,
            records,
        ),
        (
            json!({"spec": {"dryRun": true}}),
            target(),
            true,
            "CreateJob",
        ),
        (
            with_task(json!({"verifyTable": {}})),
            target(),
            true,
            "CreateJob",
        ),
        (json!({}), target(), false, "status, 3s: Unknown Starting"),
        (
            json!({}),
            without_table(),
            true,
            "status, 3s: Unknown TableNotFound",
        ),
    ] {
        let observed = Observed::StartInputs(start_inputs(target, is_latest));
        assert_eq!(describe(&run("r", fields), observed), expected);
    }

    // The record of an earlier run that never reported must not be overwritten.
    let observed = Observed::StartInputs(start_inputs(recorded("lost", "db.t"), true));
    let decision = run("r", json!({})).decide(observed, &now());
    let [Action::WriteTableStatus(_, status)] = &decision.before_status[..] else {
        panic!("{}", outline(&decision));
    };
    assert_eq!(status.committing_run.as_ref().unwrap().id, "r-uid");
    assert_eq!(status.unsettled_commits[0].id, "lost");
}

fn planned_job(fields: Value, inputs: StartInputs) -> Box<PlannedJob> {
    match next_step(run("r", fields).decide(Observed::StartInputs(inputs), &now())) {
        Step::CreateJob(job) => job,
        step => panic!("{step:?}"),
    }
}

#[test]
fn only_a_resolver_gets_the_catalogs_of_earlier_commits() {
    let replicas = json!({"replicas": [{"prefixes": [], "targetCatalogRef": {"name": "dr"}}]});
    let commit = merged(unsettled_commit("c", 5), replicas);
    for (task, expected) in [("verifyTable", false), ("resolveCommits", true)] {
        let mut target = target_with(json!({"status": {"unsettledCommits": [commit]}}));
        target.catalogs.insert("dr".to_owned(), catalog(json!({})));
        let job = planned_job(with_task(json!({task: {}})), start_inputs(target, true));
        assert_eq!(job.work_order.targets.contains_key("dr"), expected);
        assert_eq!(job.work_order.unsettled.len(), 1);
    }
}

#[test]
fn the_work_order_has_the_claims_that_overlap_where_the_run_deletes() {
    let scan = with_task(json!({"deleteOrphanFiles": {"location": "s3://b/scanned"}}));
    for (fields, expected) in [
        (json!({}), vec!["db.t"]),
        (scan, vec!["db.scanned", "db.t"]),
        (
            copy_with(json!({"prune": true})),
            vec!["db.replica", "db.t"],
        ),
    ] {
        let others = [("scanned", "s3://b/scanned"), ("replica", "s3://dr/t")]
            .map(|(name, location)| claim_at(&table(name, json!({})), location));
        let catalogs = vec![
            surveyed("lake", 1, FINE, BLOCKED),
            CatalogClaims {
                tables: Vec::new(),
                ..surveyed("other", 13 * 3600, FINE, FINE)
            },
        ];
        let claims = claim_wait(catalogs, others.to_vec()).claims;
        let inputs = StartInputs {
            claims: Some(claims),
            ..start_inputs(target(), true)
        };
        let ownership = planned_job(fields, inputs).work_order.ownership.unwrap();
        let mut names = Vec::new();
        for neighbour in &ownership.neighbours {
            assert_eq!(neighbour.is_stale, neighbour.catalog == "other");
            names.push(neighbour.claim.name.as_str());
        }
        names.sort_unstable();
        assert_eq!(names, expected);
        assert!(ownership.unknown.contains_key("lake"));
        for (name, file) in [
            ("db.t", "s3://b/t/file"),
            ("db.scanned", "s3://b/scanned/file"),
            ("db.replica", "s3://dr/t/file"),
        ] {
            assert_eq!(ownership.covers(file), expected.contains(&name), "{file}");
        }
    }
}

#[test]
fn no_job_is_created_if_the_claims_became_incomplete_after_the_run_got_its_slot() {
    let own = || surveyed("lake", 1, FINE, FINE);
    let claims_deleted = CatalogClaims {
        stored_claims: 0,
        ..own()
    };
    let first_job = || launching("QuotaExceeded");
    let shards = sharded("Copy", &[]);
    for (fields, catalog, expected) in [
        (first_job(), own(), "WriteTableStatus, CreateJob"),
        (
            first_job(),
            with_new_table(own()),
            "status, 3s: Unknown SurveyPending",
        ),
        (shards, with_new_table(own()), "WriteTableStatus, CreateJob"),
        (
            first_job(),
            claims_deleted,
            "RequestSurvey, status, 3s: Unknown SurveyPending",
        ),
    ] {
        let observed = Observed::StartInputs(StartInputs {
            claims: Some(claim_wait(vec![catalog], Vec::new()).claims),
            ..start_inputs(target(), true)
        });
        assert_eq!(describe(&run("r", fields), observed), expected);
    }
}

#[test]
fn a_refused_job_is_retried_and_an_invalid_one_fails_the_run() {
    let run = run("r", launching("Starting"));
    for (creation, expected) in [
        (Creation::Exists, "status, 3s: Unknown Starting"),
        (
            Creation::Refused(failure(Reason::QuotaExceeded)),
            "status, 3s: Unknown QuotaExceeded",
        ),
        (
            Creation::Invalid(failure(Reason::PodRejected)),
            "Finish: False PodRejected",
        ),
    ] {
        assert_eq!(describe(&run, Observed::Launched(creation)), expected);
    }
    let decision = run.decide(Observed::Launched(Creation::Exists), &now());
    assert_eq!(
        decision.status.unwrap().job_name,
        Some(shards::job_name(&run))
    );
}
