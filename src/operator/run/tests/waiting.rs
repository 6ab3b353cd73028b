//! Tests of what a run waits for before it starts.

use super::*;

#[test]
fn a_run_waits_for_its_table_and_catalogs_until_its_timeout() {
    let without_catalog = Target {
        catalogs: BTreeMap::new(),
        ..target()
    };
    let late = json!({"metadata": {"creationTimestamp": ago(3600)}});
    let to_other_catalog = copy_with(json!({"targetCatalogRef": {"name": "dr"}}));
    for (fields, target, expected) in [
        (json!({}), target(), "CheckSurveys"),
        (
            with_task(json!({"verifyTable": {}})),
            target(),
            "RequestSlot",
        ),
        (copy_with(json!({"prune": false})), target(), "RequestSlot"),
        (copy_with(json!({"prune": true})), target(), "CheckSurveys"),
        (
            with_task(json!({})),
            target(),
            "ReleaseSlot, Finish: False InvalidSpec",
        ),
        (
            json!({}),
            without_table(),
            "ReleaseSlot, status, 3s: Unknown TableNotFound",
        ),
        (
            late,
            without_table(),
            "ReleaseSlot, Finish: False TableNotFound",
        ),
        (
            json!({}),
            without_catalog,
            "ReleaseSlot, status, 3s: Unknown CatalogNotFound",
        ),
        (
            to_other_catalog,
            target(),
            "ReleaseSlot, status, 3s: Unknown CatalogNotFound",
        ),
    ] {
        let users = TableUsers::default();
        let observed = Observed::Table { target, users };
        assert_eq!(describe(&run("r", fields), observed), expected);
    }
}

#[test]
fn only_one_run_works_on_a_table_at_a_time() {
    let aged = |age| json!({"metadata": {"creationTimestamp": ago(age)}});
    let deleted = |seconds_ago| json!({"metadata": {"deletionTimestamp": ago(seconds_ago)}});
    let on_other_table = json!({"metadata": {"labels": {names::TABLE_LABEL: "u"}}});
    let queued = "ReleaseSlot, status, 3s: Unknown Queued";
    let free = "CheckSurveys";
    for (other_run, pod, expected) in [
        (Some(aged(200)), None, queued),
        (Some(aged(50)), None, free),
        (Some(merged(aged(50), launching("Starting"))), None, queued),
        (Some(finished("True", "Completed", 200)), None, free),
        (Some(merged(aged(200), deleted(0))), None, free),
        (None, Some(json!({})), queued),
        (None, Some(deleted(-5)), queued),
        (None, Some(deleted(5)), free),
        (None, Some(exited(&Summary::default())), free),
        (None, Some(on_other_table), free),
    ] {
        let own = run("r", json!({}));
        let mut runs = vec![own.clone()];
        runs.extend(other_run.map(|fields| run("other", fields)));
        let pods = pod.map(worker_pod).into_iter().collect();
        let observed = Observed::Table {
            target: target(),
            users: TableUsers {
                runs,
                pods,
                ..Default::default()
            },
        };
        assert_eq!(describe(&own, observed), expected);
    }
}

#[test]
fn a_run_that_deletes_waits_for_a_recent_survey_of_every_relevant_catalog() {
    // The run is 100 seconds old, so a survey is fresh enough if it is at most 1000 seconds old.
    let own = |age, ready, checked| vec![surveyed("lake", age, ready, checked)];
    let with_other = |other| vec![surveyed("lake", 1, FINE, FINE), other];
    let outdated = || surveyed("other", 1001, FINE, FINE);
    let without_tables = CatalogClaims {
        tables: Vec::new(),
        ..outdated()
    };
    let claims_deleted = CatalogClaims {
        stored_claims: 0,
        ..surveyed("other", 1, FINE, FINE)
    };
    let no_secret = "False SecretNotFound";
    let waits = |reason| format!("RecordClaimWait, ReleaseSlot, status, 3s: Unknown {reason}");
    let requests = format!("RequestSurvey, {}", waits("SurveyPending"));
    for (catalogs, expected) in [
        (own(1000, FINE, FINE), "RequestSlot"),
        (own(1001, FINE, FINE), &requests),
        (
            own(1, FINE, "Unknown QuotaExceeded"),
            &waits("QuotaExceeded"),
        ),
        (own(101, "False AccessDenied", BLOCKED), &requests),
        (own(100, "False AccessDenied", BLOCKED), "RequestSlot"),
        (own(1001, no_secret, BLOCKED), &waits("SecretNotFound")),
        (own(1001, "False InvalidSpec", BLOCKED), "RequestSlot"),
        (with_other(outdated()), &requests),
        (with_other(without_tables), "RequestSlot"),
        (with_other(claims_deleted), &requests),
        (
            with_other(surveyed("other", 1001, no_secret, BLOCKED)),
            "RequestSlot",
        ),
    ] {
        let observed = Observed::Surveys(claim_wait(catalogs, Vec::new()));
        assert_eq!(describe(&run("r", json!({})), observed), expected);
    }

    let never_read = ClaimWait {
        table: table("new", json!({})),
        ..claim_wait(own(101, FINE, FINE), Vec::new())
    };
    let timed_out = ClaimWait {
        elapsed: Duration::from_hours(1),
        ..claim_wait(own(1001, FINE, FINE), Vec::new())
    };
    let pruning_copy = copy_with(json!({"prune": true}));
    let gives_up = "RequestSurvey, RecordClaimWait, ReleaseSlot, Finish: False SurveyPending";
    for (fields, wait, expected) in [
        (json!({}), never_read, requests.as_str()),
        (json!({}), timed_out, gives_up),
        (
            pruning_copy,
            claim_wait(own(1, FINE, BLOCKED), Vec::new()),
            "RequestSlot",
        ),
    ] {
        assert_eq!(
            describe(&run("r", fields), Observed::Surveys(wait)),
            expected
        );
    }
}

#[test]
fn a_run_that_deletes_waits_for_a_table_or_a_catalog_that_no_survey_has_read() {
    let own = || surveyed("lake", 1, FINE, FINE);
    let other = || surveyed("other", 1, FINE, FINE);
    let broken = || with_new_table(surveyed("other", 1, "False SecretNotFound", BLOCKED));
    let new_catalog = CatalogClaims {
        catalog: catalog(json!({"metadata": {"name": "other"}})),
        tables: Vec::new(),
        stored_claims: 0,
    };
    let claimed = vec![Claim::empty(&broken().tables[1].spec)];
    let waits = "RecordClaimWait, ReleaseSlot, status, 3s: Unknown SurveyPending";
    let requests = format!("RequestSurvey, {waits}");
    for (catalogs, other_claims, expected) in [
        (vec![own(), other()], vec![], "RequestSlot"),
        (vec![with_new_table(own())], vec![], waits),
        (vec![own(), with_new_table(other())], vec![], waits),
        (vec![own(), new_catalog], vec![], &requests),
        (vec![own(), broken()], vec![], &requests),
        (vec![own(), broken()], claimed, "RequestSlot"),
    ] {
        let observed = Observed::Surveys(claim_wait(catalogs, other_claims));
        assert_eq!(describe(&run("r", json!({})), observed), expected);
    }
}

#[test]
fn a_table_whose_catalog_does_not_exist_blocks_deletion_but_no_copy() {
    let waits = "RecordClaimWait, ReleaseSlot, status, 3s: Unknown OwnershipUnknown";
    for (fields, expected) in [
        (json!({}), waits),
        (copy_with(json!({"prune": true})), "RequestSlot"),
    ] {
        let mut wait = claim_wait(vec![surveyed("lake", 1, FINE, FINE)], Vec::new());
        wait.claims.table_without_catalog = Some(table("clone", json!({})));
        assert_eq!(
            describe(&run("r", fields), Observed::Surveys(wait)),
            expected
        );
    }
}

#[test]
fn an_unread_table_blocks_other_catalogs_only_if_it_has_a_table_resource() {
    let in_other = json!({"spec": {"catalogRef": {"name": "other"}}});
    let unread = table("unread", merged(in_other, owned_by("Catalog", "lake")));
    let claim = Claim {
        retryable: true,
        ..Claim::empty(&unread.spec)
    };
    let waits = "RecordClaimWait, ReleaseSlot, status, 3s: Unknown OwnershipUnknown";
    for (own, other, tables, expected) in [
        (FINE, FINE, vec![], "RequestSlot"),
        (BLOCKED, FINE, vec![], waits),
        (FINE, BLOCKED, vec![], "RequestSlot"),
        (FINE, BLOCKED, vec![unread.clone()], waits),
    ] {
        let catalogs = vec![
            surveyed("lake", 1, FINE, own),
            CatalogClaims {
                tables,
                ..surveyed("other", 1, FINE, other)
            },
        ];
        let wait = claim_wait(catalogs, vec![claim.clone()]);
        let observed = Observed::Surveys(wait);
        assert_eq!(describe(&run("r", json!({})), observed), expected);
    }
}

#[test]
fn a_run_starts_with_its_slot_and_does_not_poll_the_queue() {
    let limits = Limits {
        running_jobs: NonZeroU32::MIN,
        running_jobs_per_namespace: NonZeroU32::MIN,
        starts_per_second: NonZeroU32::MIN,
    };
    for (slot, expected, condition_state, start_time) in [
        (Slot::Granted, "status, 3s", "Unknown Starting", Some(now())),
        (Slot::Queued(limits), "status, 300s", "Unknown Queued", None),
    ] {
        let decision = run("r", json!({})).decide(Observed::Slot(slot), &now());
        assert_eq!(outline(&decision), expected);
        let status = decision.status.unwrap();
        assert_eq!(
            describe_condition(&status.conditions, SUCCEEDED),
            condition_state
        );
        assert_eq!(status.start_time, start_time);
    }
}
