//! Tests of how a survey's findings change the claims and the discovered Tables.

use super::*;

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
