//! Tests of when a survey starts.

use super::*;

#[test]
fn obsolete_jobs_and_duplicate_tables_are_deleted_before_anything_else() {
    let duplicate = discovered("copy", json!({"spec": {"identifier": "db.t"}}));
    let tables = vec![table("t", json!({})), duplicate, discovered("u", json!({}))];
    let invalid = json!({"spec": {"properties": {"token": "hunter2"}}});
    let job = |name, generation| vec![survey_job(name, generation, 1)];
    for (fields, tables, jobs, expected) in [
        (json!({}), vec![], vec![], "ScheduleSurvey"),
        (json!({}), vec![], job("next", "1"), "CheckWorker"),
        (
            json!({}),
            vec![],
            job("last", "1"),
            "DeleteJob, ScheduleSurvey",
        ),
        (
            json!({}),
            vec![],
            job("next", "0"),
            "DeleteJob, ScheduleSurvey",
        ),
        (json!({}), tables, vec![], "DeleteTable, ScheduleSurvey"),
        (invalid, vec![], job("next", "1"), "RecordFailure"),
    ] {
        let decision = decide(&surveyed(fields), Observed::TablesAndJobs { tables, jobs });
        assert_eq!(outline(&decision), expected);
    }
}

#[test]
fn a_new_generation_waits_for_a_survey_and_warns_of_unknown_properties() {
    for (generation, ready, expected) in [
        (1, "True Surveyed", "status, Throttle, 3s"),
        (
            2,
            "Unknown SurveyPending Reconciling",
            "status, Warn, Throttle, 3s",
        ),
    ] {
        let catalog = surveyed(json!({
            "metadata": {"generation": generation},
            "spec": {"properties": {"s3.endpoynt": "x"}},
        }));
        let observed = Observed::TablesAndJobs {
            tables: Vec::new(),
            jobs: Vec::new(),
        };
        let decision = decide(&catalog, observed);
        assert_eq!(describe_readiness(&status_of(&decision).conditions), ready);
        assert_eq!(outline(&decide(&catalog, Observed::NoFreeSlot)), expected);
    }
}

#[test]
fn a_survey_starts_when_it_is_due_requested_or_its_inputs_have_changed() {
    let schedule = |catalog: &Catalog, tables, is_requested| {
        let observed = Observed::SurveyInputs {
            tables,
            is_requested,
        };
        decide(catalog, observed)
    };
    let first = schedule(&catalog(json!({})), vec![], false);
    let Step::LaunchSurvey(first) = next_step(first).value else {
        panic!("A new Catalog must be surveyed.");
    };
    let unchanged = surveyed(json!({}));
    let request = first.into_job_request(&unchanged, Default::default());
    let inputs = &request.annotations[schedule::INPUTS_ANNOTATION];

    let last = |age, failures: i32| {
        let record = json!({"completionTime": ago(age), "consecutiveFailures": failures});
        json!({"lastSurvey": record})
    };
    let unfinished = |failures| merged(last(1, failures), json!({"ownership": {"resumeAt": "k"}}));
    let launch = "LaunchSurvey";
    for (status, tables, is_requested, expected) in [
        (last(60, 0), vec![], false, "status, Throttle, 3540s"),
        (last(3600, 0), vec![], false, launch),
        (last(60, 0), vec![], true, launch),
        (last(1, 1), vec![], false, "status, Throttle, 9s"),
        (last(1, 3), vec![], false, "status, Throttle, 39s"),
        (last(1, 99), vec![], false, "status, Throttle, 3599s"),
        (unfinished(0), vec![], false, launch),
        (unfinished(1), vec![], false, "status, Throttle, 9s"),
        (json!({"conditions": []}), vec![], false, launch),
        (
            last(60, 0),
            vec![discovered("t", json!({}))],
            false,
            "status, Throttle, 3540s",
        ),
    ] {
        let stored = merged(status.clone(), json!({"lastSurvey": {"inputs": inputs}}));
        let catalog = surveyed(json!({"status": stored}));
        let decision = schedule(&catalog, tables, is_requested);
        assert_eq!(outline(&decision), expected, "{status}");
        assert_eq!(Some(status_of(&decision)), catalog.status.as_ref());
    }

    let catalog = surveyed(json!({"status": {"lastSurvey": {"inputs": inputs}}}));
    let decision = schedule(&catalog, vec![table("new", json!({}))], false);
    assert_eq!(
        describe(&decision),
        [launch, "True Surveyed", "Unknown SurveyPending"]
    );
}
