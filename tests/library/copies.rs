//! Tests the tasks that copy a table and manage its replica.

#![cfg(test)]

use lakewarden::api::{CopyTableSpec, PrefixPair, Reason, RewriteTablePathSpec};
use lakewarden::catalog::Connection;
use lakewarden::tasks::{CopyTable, PromoteReplica, RewriteTablePath, VerifyTable};
use serde_json::{from_value, json};

use crate::support::{create_table_with_orphans, orders_table};

#[tokio::test]
async fn a_table_is_staged_copied_verified_and_promoted() {
    let directory = tempfile::tempdir().unwrap();
    let (table, _) = create_table_with_orphans(directory.path());
    let root = directory
        .path()
        .canonicalize()
        .unwrap()
        .display()
        .to_string();
    let prefixes = vec![PrefixPair::new(
        format!("{root}/demo"),
        format!("{root}/copy"),
    )];
    let catalog = from_value(json!({"sql": {"uri": format!("sqlite://{root}/dr.db")}})).unwrap();
    let target_catalog = Connection::new(&catalog, Default::default()).unwrap();
    let replica = orders_table(&target_catalog);

    // Each task is spawned, which also checks that its future is `Send` and `'static`.
    let mut spec = RewriteTablePathSpec::default();
    spec.prefixes = prefixes.clone();
    let staged = tokio::spawn(RewriteTablePath::new(&table, spec).execute())
        .await
        .unwrap()
        .unwrap();
    let file_list = std::fs::read_to_string(staged.file_list_location.unwrap()).unwrap();
    assert_eq!(file_list.lines().count() as i64, staged.listed_files);
    assert!(file_list.ends_with(&(staged.latest_version.unwrap() + "\n")));

    let mut spec = CopyTableSpec::default();
    spec.prefixes = prefixes;
    let copy = || {
        tokio::spawn(
            CopyTable::new(&table, spec.clone())
                .target_catalog(&target_catalog)
                .execute(),
        )
    };
    let copied = copy().await.unwrap().unwrap();
    let verified = tokio::spawn(VerifyTable::new(&replica).execute())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(verified.checked_files, copied.copied_files);

    let promoted = tokio::spawn(PromoteReplica::new(&replica, Default::default()).execute())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(promoted.metadata_location, copied.metadata_location);
    assert_eq!(
        copy().await.unwrap().unwrap_err().failure.reason,
        Reason::TargetDiverged
    );
}
