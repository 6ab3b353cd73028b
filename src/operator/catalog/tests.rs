//! Tests of a Catalog's decisions.

use std::fmt;

use serde_json::{Value, json};

use super::schedule::GENERATION_ANNOTATION;
use super::*;
use crate::api::condition::{DISCOVERED, OWNERSHIP_CHECKED};
use crate::api::discovery::ListedTable;
use crate::api::ownership::{ClaimUpdate, SurveyEnd};
use crate::api::protocol::{DiscoveredTable, Summary};
use crate::api::{Reason, TableFacts, TableFormat};
use crate::operator::diagnosis::explain_rejection;
use crate::operator::reconciler::Next;
use crate::operator::tests::*;

/// Shows only the step, so that `outline` names it.
impl fmt::Debug for WithStatus<Step> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

/// Returns a Catalog that the Job `last` surveyed a minute ago, with these changes.
fn surveyed(fields: Value) -> Arc<Catalog> {
    let status = json!({
        "observedGeneration": 1,
        "conditions": [
            stored_condition("Ready", "True", "Surveyed"),
            stored_condition("OwnershipChecked", "True", "Surveyed"),
        ],
        "lastSurvey": {
            "jobName": "last",
            "completionTime": ago(60),
            "inputs": "",
            "consecutiveFailures": 0,
        },
    });
    catalog(merged(json!({"status": status}), fields))
}

fn survey_job(name: &str, generation: &str, age: i64) -> Arc<Job> {
    let metadata = json!({
        "annotations": {GENERATION_ANNOTATION: generation},
        "creationTimestamp": ago(age),
    });
    resource(name, json!({"metadata": metadata}))
}

fn discovered(name: &str, fields: Value) -> Arc<Table> {
    table(name, merged(owned_by("Catalog", "lake"), fields))
}

fn line(name: &str, found: Result<TableFacts, Failure>) -> DiscoveredTable {
    let table = ListedTable {
        identifier: format!("db.{name}"),
        format: TableFormat::Iceberg,
    };
    DiscoveredTable {
        table,
        found,
        health: None,
        labels: None,
    }
}

fn failure(reason: Reason) -> Failure {
    Failure::new(reason, "It failed.")
}

fn decide(catalog: &Catalog, value: Observed) -> Decision<Catalog> {
    let status = catalog.first_step().status;
    catalog.decide(WithStatus { status, value }, &now())
}

fn status_of(decision: &Decision<Catalog>) -> &CatalogStatus {
    match &decision.next {
        Next::Step(step) => &step.status,
        _ => decision.status.as_ref().unwrap(),
    }
}

/// Continues through the step that records a failure, if that is the next one.
fn through_failure(catalog: &Catalog, decision: Decision<Catalog>) -> Decision<Catalog> {
    if outline(&decision) != "RecordFailure" {
        return decision;
    }
    let WithStatus { status, value } = next_step(decision);
    let Step::RecordFailure(failed) = value else {
        panic!("{value:?}");
    };
    let value = Observed::Claims {
        failed,
        claim_sets: Vec::new(),
        tables: Vec::new(),
    };
    catalog.decide(WithStatus { status, value }, &now())
}

/// Returns the outline, `Ready` and `OwnershipChecked`.
fn describe(decision: &Decision<Catalog>) -> [String; 3] {
    let conditions = &status_of(decision).conditions;
    [
        outline(decision),
        describe_readiness(conditions),
        describe_condition(conditions, OWNERSHIP_CHECKED),
    ]
}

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

#[test]
fn a_busy_cluster_leaves_a_catalog_ready_but_a_mistake_stalls_it() {
    let rejected = "SaveClaims, status, Throttle, 30s";
    let blocked = "False OwnershipUnknown";
    for (creation, expected) in [
        (
            Creation::Exists,
            ["status, Throttle, 3s", "True Surveyed", "True Surveyed"],
        ),
        (
            Creation::Refused(failure(Reason::QuotaExceeded)),
            [
                "status, Throttle, 30s",
                "True Surveyed",
                "Unknown QuotaExceeded",
            ],
        ),
        (
            Creation::Refused(failure(Reason::PodRejected)),
            [rejected, "False PodRejected Stalled", blocked],
        ),
        (
            Creation::Invalid(failure(Reason::InvalidSpec)),
            [rejected, "False InvalidSpec Stalled", blocked],
        ),
    ] {
        let catalog = surveyed(json!({}));
        let decision = through_failure(&catalog, decide(&catalog, Observed::Launched(creation)));
        assert_eq!(describe(&decision), expected);
    }

    let refused = Observed::Launched(Creation::Refused(failure(Reason::QuotaExceeded)));
    let [_, ready, _] = describe(&decide(&catalog(json!({})), refused));
    assert_eq!(ready, "Unknown QuotaExceeded Reconciling");
}

#[test]
fn a_failed_survey_stalls_the_catalog_only_if_it_needs_a_person() {
    use WorkerState::{Blocked, Died, Finished, Running, SucceededWithoutSummary};
    const LATE: i64 = 20 * 60;
    let reported = |reason| Finished(failure(reason).into());
    let over_quota = || Blocked(explain_rejection("exceeded quota"));
    let polled = "status, Throttle, 3s";
    let failed = "SaveClaims, status, Throttle, 0s";
    let fine = "True Surveyed";
    let pending = "Unknown SurveyPending";
    let blocked = "False OwnershipUnknown";
    for (state, age, expected, failures) in [
        (Running, 1, [polled, fine, fine], 0),
        (
            Running,
            LATE,
            [failed, "False TimedOut Reconciling", blocked],
            1,
        ),
        (
            Finished(Summary::default()),
            LATE,
            ["ReadLog", fine, fine],
            0,
        ),
        (
            reported(Reason::AccessDenied),
            1,
            [failed, "False AccessDenied Stalled", blocked],
            1,
        ),
        (
            reported(Reason::CatalogUnavailable),
            1,
            [failed, "False CatalogUnavailable Reconciling", blocked],
            1,
        ),
        (
            reported(Reason::Interrupted),
            1,
            ["status, Throttle, 0s", fine, pending],
            1,
        ),
        (
            Died(failure(Reason::OOMKilled)),
            1,
            [failed, "False OOMKilled Stalled", blocked],
            1,
        ),
        (
            SucceededWithoutSummary,
            1,
            ["Warn, status, Throttle, 0s", fine, pending],
            1,
        ),
        (over_quota(), 1, [polled, fine, "Unknown QuotaExceeded"], 0),
        (
            over_quota(),
            LATE,
            [failed, "False QuotaExceeded Reconciling", blocked],
            1,
        ),
        (
            Blocked(failure(Reason::SecretNotFound)),
            1,
            [
                "SaveClaims, status, Throttle, 3s",
                "False SecretNotFound Stalled",
                blocked,
            ],
            0,
        ),
    ] {
        let catalog = surveyed(json!({}));
        let observed = Observed::Worker {
            job: survey_job("next", "1", age),
            pod: None,
            state,
        };
        let decision = through_failure(&catalog, decide(&catalog, observed));
        assert_eq!(describe(&decision), expected);
        let last = status_of(&decision).last_survey.as_ref().unwrap();
        assert_eq!(last.consecutive_failures, failures);
        assert_eq!(last.job_name == "next", failures > 0);
    }
}

#[test]
fn runs_wait_for_a_catalog_as_soon_as_its_missing_secret_exists() {
    let conditions = [
        stored_condition("Ready", "False", "SecretNotFound"),
        stored_condition("OwnershipChecked", "False", "OwnershipUnknown"),
    ];
    let before = surveyed(json!({"status": {"conditions": conditions}}));
    for (state, is_still_broken) in [(WorkerState::Starting, true), (WorkerState::Running, false)] {
        let observed = Observed::Worker {
            job: survey_job("next", "1", 1),
            pod: None,
            state,
        };
        let after = catalog(json!({"status": decide(&before, observed).status}));
        assert_eq!(
            freshness::configuration_failure(&after).is_some(),
            is_still_broken
        );
    }
}

#[test]
fn a_repeated_failure_saves_the_claims_only_if_something_has_changed() {
    let record = |catalog: &Catalog, claims: &[Claim], tables: &[Arc<Table>], failure| {
        let observed = Observed::Claims {
            failed: FailedSurvey {
                failure,
                requeue_after: Duration::ZERO,
            },
            claim_sets: vec![claim_set("lake", claims.to_vec())],
            tables: tables.to_vec(),
        };
        decide(catalog, observed)
    };
    let saved = |decision: &Decision<Catalog>| match &decision.before_status[..] {
        [Action::SaveClaims(claims)] => Some(claims.clone()),
        _ => None,
    };
    let at = |location| json!({"status": {"location": location}});
    let no_secret = || failure(Reason::SecretNotFound);
    let read = table("read", json!({}));
    let tables = [read.clone(), table("unread", at("s3://b/unread"))];
    let earlier_claims = [claim_at(&read, "s3://b/read")];

    let before = surveyed(json!({}));
    let first = record(&before, &earlier_claims, &tables, no_secret());
    let claims = saved(&first).unwrap();
    assert_eq!(claims.len(), 2);
    assert!(claims.contains(&earlier_claims[0]));
    let after = catalog(json!({"status": first.status}));
    let again = record(&after, &claims, &tables, no_secret());
    assert_eq!(saved(&again), None);
    assert_eq!(again.status, after.status);

    let moved = [table("unread", at("s3://b/moved"))];
    let added = [table("added", json!({}))];
    for (catalog, claims, tables, failure) in [
        // The claims were saved, but the reconcile stopped before it wrote the status.
        (&before, &claims[..], &tables[..], no_secret()),
        (&after, &earlier_claims[..], &tables[..], no_secret()),
        (&after, &claims[..], &moved[..], no_secret()),
        (&after, &claims[..], &added[..], no_secret()),
        (
            &after,
            &claims[..],
            &tables[..],
            failure(Reason::PodRejected),
        ),
    ] {
        assert!(saved(&record(catalog, claims, tables, failure)).is_some());
    }

    for (failure, blocks_deletion) in [
        (failure(Reason::CatalogUnavailable), [true, true]),
        (explain_rejection("exceeded quota"), [false, true]),
        (failure(Reason::OOMKilled), [false, true]),
        (failure(Reason::AccessDenied), [false, false]),
    ] {
        let claims = saved(&record(&before, &earlier_claims, &tables, failure)).unwrap();
        let blocking = tables.each_ref().map(|table| {
            let key = Claim::empty(&table.spec).key;
            claims
                .iter()
                .any(|claim| claim.key == key && claim.blocks_deletion())
        });
        assert_eq!(blocking, blocks_deletion);
    }
}

fn decide_on_log(catalog: &Catalog, findings: Result<SurveyOutput, Failure>) -> Decision<Catalog> {
    let observed = Observed::Log {
        job: survey_job("next", "1", 1),
        findings,
        claim_sets: Vec::new(),
    };
    decide(catalog, observed)
}

/// Decides on the findings through to the last step.
fn decide_on_findings(
    catalog: &Catalog,
    findings: SurveyOutput,
    rejection: Option<Failure>,
    tables: Vec<Arc<Table>>,
) -> Decision<Catalog> {
    let WithStatus { status, value } = next_step(decide_on_log(catalog, Ok(findings)));
    let Step::CreateDiscoveredTables(results) = value else {
        panic!("{value:?}");
    };
    let value = Observed::TablesCreated {
        results,
        rejection,
        tables,
    };
    catalog.decide(WithStatus { status, value }, &now())
}

fn complete_findings() -> SurveyOutput {
    SurveyOutput {
        claims_end: Some(SurveyEnd::default()),
        ..Default::default()
    }
}

#[test]
fn results_are_applied_only_from_a_complete_log_and_once_the_catalog_is_ready() {
    let unready = json!({"status": {"conditions": [stored_condition("Ready", "False", "X")]}});
    let applied = "SaveClaims, UpdateDeclaredTables, CreateDiscoveredTables";
    for (fields, findings, expected, last_job) in [
        (json!({}), Ok(complete_findings()), applied, "last"),
        (
            json!({}),
            Ok(SurveyOutput::default()),
            "UpdateDeclaredTables, CreateDiscoveredTables",
            "last",
        ),
        (
            json!({}),
            Err(failure(Reason::ReadFailed)),
            "Warn, status, Throttle, 0s",
            "next",
        ),
        (
            unready,
            Ok(complete_findings()),
            "status, Throttle, 0s",
            "last",
        ),
    ] {
        let decision = decide_on_log(&surveyed(fields), findings);
        let [outline, ready, _] = describe(&decision);
        assert_eq!(outline, expected);
        assert_eq!(ready, "True Surveyed");
        let last = status_of(&decision).last_survey.as_ref().unwrap();
        assert_eq!(last.job_name, last_job);
    }
}

#[test]
fn ownership_is_checked_only_when_every_table_has_a_usable_claim() {
    let read = claim_at(&table("t", json!({})), "s3://b/t");
    let unread = Claim {
        cursor: None,
        retryable: true,
        ..read.clone()
    };
    for (claim, tables, resume_at, expected, failures) in [
        (&read, 1, None, "True Surveyed", 0),
        (&read, 2, Some("key"), "Unknown SurveyPending", 0),
        (&read, 2, None, "Unknown SurveyPending", 1),
        (&unread, 1, None, "False OwnershipUnknown", 1),
    ] {
        let findings = SurveyOutput {
            claims: vec![ClaimUpdate::Replace(claim.clone())],
            claims_end: Some(SurveyEnd {
                tables,
                resume_at: resume_at.map(str::to_owned),
                ..Default::default()
            }),
            ..Default::default()
        };
        let decision = decide_on_findings(&surveyed(json!({})), findings, None, Vec::new());
        assert_eq!(
            describe(&decision),
            ["status, Throttle, 0s", "True Surveyed", expected]
        );
        let last = decision.status.unwrap().last_survey.unwrap();
        assert_eq!(last.job_name, "next");
        assert_eq!(last.consecutive_failures, failures);
    }
}

#[test]
fn a_table_is_deleted_only_after_two_complete_listings_have_missed_it() {
    let missed_by = |job| discovered("t", json!({"status": {"missedBySurvey": job}}));
    let known = || discovered("t", json!({}));
    let readable = || vec![line("t", Ok(TableFacts::default()))];
    let unreadable = vec![line("t", Err(failure(Reason::ReadFailed)))];
    let denied = Some(failure(Reason::AccessDenied));
    let rejected = Some(failure(Reason::TableRejected));
    let fine = "True Surveyed";
    for (table, lines, gap, rejection, expected) in [
        (known(), readable(), None, None, ("", fine, 0)),
        (known(), unreadable, None, None, ("", fine, 1)),
        (
            known(),
            readable(),
            None,
            rejected,
            ("", "False TableRejected", 1),
        ),
        (known(), vec![], None, None, ("Mark", fine, 0)),
        (missed_by("next"), vec![], None, None, ("", fine, 0)),
        (missed_by("last"), vec![], None, None, ("Delete", fine, 0)),
        (
            missed_by("last"),
            vec![],
            denied,
            None,
            ("", "False AccessDenied", 1),
        ),
        (table("t", json!({})), vec![], None, None, ("", fine, 0)),
    ] {
        let findings = SurveyOutput {
            discovered: lines,
            listing_failure: gap,
            ..complete_findings()
        };
        let catalog = surveyed(json!({"spec": {"discovery": {}}}));
        let decision = decide_on_findings(&catalog, findings, rejection, vec![table]);
        let change = match &decision.before_status[..] {
            [Action::UpdateMissingTables { tables, .. }] => variant_name(&tables[0]),
            _ => String::new(),
        };
        let status = decision.status.unwrap();
        let discovered = describe_condition(&status.conditions, DISCOVERED);
        let failures = status.last_survey.unwrap().consecutive_failures;
        assert_eq!((change.as_str(), discovered.as_str(), failures), expected);
    }
}

#[test]
fn a_table_in_use_is_not_deleted() {
    let open_commit = json!({"status": {"unsettledCommits": [unsettled_commit("c", 1)]}});
    for (table_fields, run_fields, expected) in [
        (json!({}), json!({}), true),
        (json!({}), finished("True", "Completed", 1), true),
        (json!({}), json!({"status": {"startTime": ago(1)}}), false),
        (open_commit, json!({}), false),
        (
            json!({"metadata": {"deletionTimestamp": now()}}),
            json!({}),
            false,
        ),
    ] {
        let table = table("t", table_fields);
        assert_eq!(
            discovery::can_delete(&table, &[run("r", run_fields)]),
            expected
        );
    }
}

#[test]
fn a_discovered_table_is_written_only_if_it_is_new_or_has_changed() {
    let labelled = |labels: Value| catalog(json!({"spec": {"discovery": {"labels": labels}}}));
    let gold = labelled(json!({"tier": "gold"}));
    let line = line("t", Ok(TableFacts::default()));
    let decide = |catalog: &Catalog, tables: &[Arc<Table>], existing| {
        let declared = discovery::declared_tables(catalog, tables);
        discovery::decide_on_found_table(catalog, &declared, &line, existing)
    };
    let discovery::FoundTable::Apply(created) = decide(&gold, &[], None) else {
        panic!("A new table must get a Table.");
    };
    let created = Arc::new(*created);
    for (catalog, tables, existing, expected) in [
        (gold.clone(), vec![], Some(created.clone()), "UpToDate"),
        (
            labelled(json!({"tier": "bronze"})),
            vec![],
            Some(created.clone()),
            "Apply",
        ),
        (labelled(json!({})), vec![], Some(created), "Apply"),
        (gold.clone(), vec![table("t", json!({}))], None, "Declared"),
        (gold, vec![], Some(table("foreign", json!({}))), "Rejected"),
    ] {
        assert_eq!(variant_name(&decide(&catalog, &tables, existing)), expected);
    }
}

#[test]
fn a_shard_is_written_only_if_its_claims_have_changed() {
    let catalog = catalog(json!({}));
    let at = |location| {
        vec![Claim {
            key: "41".to_owned(),
            ..claim_at(&table("t", json!({})), location)
        }]
    };
    for (stored, wanted, expected) in [
        (None, vec![], "Unchanged"),
        (None, at("/a"), "Create"),
        (Some(at("/a")), at("/a"), "Unchanged"),
        (Some(at("/a")), at("/b"), "Replace"),
        (Some(at("/a")), vec![], "Delete"),
    ] {
        let stored = stored.map(|claims| claim_set("lake", claims));
        // The first byte of the key is 65, which belongs in the second of 64 shards.
        let shard = claims::split_into_shards(&catalog, wanted).remove(1);
        let write = claims::decide_on_shard(&catalog, shard, stored.as_deref());
        assert_eq!(variant_name(&write), expected);
    }
}
