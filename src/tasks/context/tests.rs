//! Tests that a task can do only what its effects declare.

use serde_json::json;

use super::*;
use crate::api::task::{Deletes, Purpose};
use crate::commit::{Commit, CommitOutcome, Contention, Proposal, ResendRule};
use crate::iceberg::change::Change;
use crate::iceberg::snapshot::test_table::{TestTable, data_entry};
use crate::removal::Plan;
use crate::table::Table;

/// Returns a table with two snapshots, and the context of a real run with these effects.
fn declare(commits: Commits, deletes: Deletes) -> (TestTable, WriteContext) {
    let mut table = TestTable::new(2);
    table.append(&[data_entry("a", None)]);
    table.append(&[data_entry("b", None)]);
    table.save();
    let catalog = json!({"filesystem": {"warehouse": table.warehouse()}});
    let catalog = serde_json::from_value(catalog).unwrap();
    let connection = Connection::new(&catalog, Default::default()).unwrap();
    let table_spec = json!({"catalogRef": {"name": "lake"}, "identifier": "db.t"});
    let table_spec = serde_json::from_value(table_spec).unwrap();
    let handle = connection.table(&table_spec).unwrap();
    let effects = Effects {
        commits,
        deletes,
        ..Effects::reading_only(Purpose::Other)
    };
    match RunContext::standalone(&handle).for_task(&effects, host::now(), 1) {
        TaskContext::Real(context) => (table, context),
        TaskContext::DryRun(_) => panic!("The run must be a real one."),
    }
}

/// Returns false if the context refused. Any other error fails the test.
fn is_allowed<T>(result: Result<T, Error>) -> bool {
    if let Err(error) = &result {
        assert!(error.to_string().contains("declared effects"), "{error}");
    }
    result.is_ok()
}

/// Tries to expire the first snapshot, and returns whether that has changed the table.
async fn commits_with(committer: Committer<'_>) -> bool {
    let base = committer.table.load_iceberg().await.unwrap();
    let change = Change {
        snapshots: [base.metadata.snapshots[0].snapshot_id].into(),
        ..Default::default()
    };
    let commit = Commit::Iceberg {
        proposal: Proposal::Change {
            base: &base,
            change: &change,
        },
        resend_rule: ResendRule::WhileRefsAndRetentionAreUnchanged,
    };
    let outcome = committer.attempt(commit, Contention::Unknown).await;
    let is_committed = matches!(outcome, Ok(CommitOutcome::Committed));
    assert_eq!(is_allowed(outcome), is_committed);
    let latest = committer.table.load_iceberg().await.unwrap();
    latest.pointer != base.pointer
}

#[tokio::test]
async fn a_task_commits_and_writes_files_only_as_it_has_declared() {
    for (commits, may_commit, may_write) in [
        (Commits::Nowhere, false, false),
        (Commits::ResendsUnsettled, false, false),
        (Commits::ToOwnTable, true, false),
        (Commits::NewFilesToOwnTable, false, true),
    ] {
        let (_table, context) = declare(commits, Deletes::Nothing);
        assert_eq!(commits_with(context.committer()).await, may_commit);
        let identity = context.table.load_iceberg().await.unwrap().identity();
        assert_eq!(is_allowed(context.begin_write(&identity).await), may_write);
    }
}

#[tokio::test]
async fn new_files_are_committed_through_their_pending_write() {
    let (_table, context) = declare(Commits::NewFilesToOwnTable, Deletes::Nothing);
    let identity = context.table.load_iceberg().await.unwrap().identity();
    let write = context.begin_write(&identity).await.unwrap();
    let committer = context.committer_for_write(&write).await.unwrap();
    assert!(commits_with(committer).await);
}

#[tokio::test]
async fn a_task_deletes_only_if_it_has_declared_so() {
    for (deletes, may_delete) in [
        (Deletes::Nothing, false),
        (Deletes::OwnFiles { directory: None }, true),
    ] {
        let (_table, context) = declare(Commits::Nowhere, deletes);
        let table = Table::load(&context.table).await.unwrap();
        let connection = &context.table.connection;
        let plan = Plan::new(connection, &table, table.identity().location).await;
        let removal = context
            .access()
            .remove(&table, plan.unwrap(), Deletion::default());
        assert_eq!(is_allowed(removal.await), may_delete);
    }
}
