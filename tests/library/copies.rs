#![cfg(test)]

use lakewarden::api::{CopyTableSpec, PrefixPair, Reason, RewriteTablePathSpec};
use lakewarden::catalog::Connection;
use lakewarden::tasks::{CopyTable, PromoteReplica, RewriteTablePath, VerifyTable};
use serde_json::{from_value, json};

use crate::orphans::table_in;

#[tokio::test]
async fn a_table_is_staged_copied_verified_and_promoted() {
    let folder = tempfile::tempdir().unwrap();
    let (table, _) = table_in(folder.path());
    let root = folder.path().canonicalize().unwrap().display().to_string();
    let prefixes = vec![PrefixPair::new(
        format!("{root}/demo"),
        format!("{root}/copy"),
    )];
    let catalog = from_value(json!({"sql": {"uri": format!("sqlite://{root}/dr.db")}})).unwrap();
    let dr = Connection::new(&catalog, Default::default()).unwrap();
    let replica =
        from_value(json!({"catalogRef": {"name": "-"}, "identifier": "sales.orders"})).unwrap();
    let replica = dr.table(&replica).unwrap();

    let mut spec = RewriteTablePathSpec::default();
    spec.prefixes = prefixes.clone();
    let staged = tokio::spawn(RewriteTablePath::new(&table, spec).execute())
        .await
        .unwrap()
        .unwrap();
    let list = std::fs::read_to_string(staged.file_list_location.unwrap()).unwrap();
    assert!(
        list.lines().count() as i64 == staged.listed_files
            && list.ends_with(&(staged.latest_version.unwrap() + "\n"))
    );

    let mut spec = CopyTableSpec::default();
    spec.prefixes = prefixes;
    let copy = || {
        tokio::spawn(
            CopyTable::new(&table, spec.clone())
                .target_catalog(&dr)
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
