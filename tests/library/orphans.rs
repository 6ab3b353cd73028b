#![cfg(test)]

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use lakewarden::api::{DeleteOrphanFilesSpec, Reason};
use lakewarden::catalog::{Connection, TableHandle};
use lakewarden::tasks::DeleteOrphanFiles;
use serde_json::json;

/// The demo's table, cleaned of all but its notes, with 20 new orphans.
pub fn table_in(folder: &Path) -> (TableHandle, BTreeSet<PathBuf>) {
    let demo = folder.canonicalize().unwrap().join("demo");
    let made = Command::new(env!("CARGO_BIN_EXE_lakewarden"))
        .args(["demo", "--keep"])
        .arg(&demo)
        .output()
        .unwrap();
    assert!(made.status.success());
    let root = demo.join("warehouse/sales/orders");
    std::fs::remove_file(root.join("README.md")).unwrap();
    let orphans: BTreeSet<PathBuf> = (0..20)
        .map(|number| root.join(format!("data/{number}")))
        .collect();
    orphans.iter().for_each(|path| {
        File::create(path)
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap()
    });

    let catalog =
        serde_json::from_value(json!({"filesystem": {"warehouse": demo.join("warehouse")}}))
            .unwrap();
    let table =
        serde_json::from_value(json!({"catalogRef": {"name": "-"}, "identifier": "sales.orders"}))
            .unwrap();
    (
        Connection::new(&catalog, Default::default())
            .unwrap()
            .table(&table)
            .unwrap(),
        orphans,
    )
}

#[tokio::test]
async fn a_callers_function_gets_each_orphan_within_its_bound() {
    let folder = tempfile::tempdir().unwrap();
    let (table, orphans) = table_in(folder.path());
    let seen = Arc::new((
        Mutex::new(BTreeSet::new()),
        AtomicUsize::new(0),
        AtomicUsize::new(0),
    ));
    let mut spec = DeleteOrphanFilesSpec::default();
    spec.max_concurrent_deletes = Some(3);

    let shared = seen.clone();
    let task = DeleteOrphanFiles::new(&table, spec).delete_with(move |path| {
        let shared = shared.clone();
        async move {
            let (paths, in_flight, peak) = shared.as_ref();
            peak.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_millis(5)).await;
            paths.lock().unwrap().insert(PathBuf::from(path));
            in_flight.fetch_sub(1, SeqCst);
            Ok::<_, String>(())
        }
    });
    let result = tokio::spawn(task.execute()).await.unwrap().unwrap();

    assert_eq!((result.deleted_files, seen.2.load(SeqCst)), (20, 3));
    assert_eq!(*seen.0.lock().unwrap(), orphans);
    assert!(
        orphans.iter().all(|path| path.exists()),
        "the store must not delete as well"
    );
}

#[tokio::test]
async fn one_failed_delete_fails_the_task_but_not_the_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let (table, orphans) = table_in(folder.path());
    let delete = |path: String| async move {
        if path.ends_with("/7") {
            Err(std::io::Error::other("on hold"))
        } else {
            tokio::fs::remove_file(path).await
        }
    };

    let error = DeleteOrphanFiles::new(&table, Default::default())
        .delete_with(delete)
        .execute()
        .await
        .unwrap_err();

    assert_eq!(error.failure.reason, Reason::DeleteFailed);
    let result = error.result.unwrap();
    assert_eq!((result.deleted_files, result.failed_files), (19, 1));
    assert_eq!(orphans.iter().filter(|path| path.exists()).count(), 1);
    assert!(
        std::fs::read_to_string(result.report_location.unwrap())
            .unwrap()
            .contains(r#""error":"on hold""#)
    );
}

#[tokio::test]
async fn a_dry_run_and_a_refusal_never_call_the_function() {
    let folder = tempfile::tempdir().unwrap();
    let (table, _) = table_in(folder.path());
    let task = |spec| {
        DeleteOrphanFiles::new(&table, serde_json::from_value(spec).unwrap())
            .delete_with(async |_| Err("called"))
    };

    let preview = task(json!({})).dry_run(true).execute().await.unwrap();
    assert_eq!(
        (
            preview.orphan_files,
            preview.deleted_files,
            preview.failed_files
        ),
        (20, 0, 0)
    );
    for (spec, reason) in [
        (json!({"olderThan": "1h"}), Reason::RetentionTooShort),
        (json!({"maxConcurrentDeletes": 0}), Reason::InvalidSpec),
    ] {
        let error = task(spec).execute().await.unwrap_err();
        assert_eq!((error.failure.reason, error.result), (reason, None));
    }
}
