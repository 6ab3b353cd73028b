//! Tests of surveys that cannot start or that fail.

use super::*;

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
