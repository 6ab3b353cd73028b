//! Tests `DeleteOrphanFiles` with a delete function that the caller provides.

#![cfg(test)]

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakewarden::api::{DeleteOrphanFilesSpec, Reason};
use lakewarden::tasks::DeleteOrphanFiles;
use serde_json::json;

use crate::support::create_table_with_orphans;

/// What a delete function has observed.
#[derive(Default)]
struct DeleteCalls {
    paths: Mutex<BTreeSet<PathBuf>>,
    in_flight: AtomicUsize,
    max_in_flight: AtomicUsize,
}

#[tokio::test]
async fn the_delete_function_is_called_for_each_orphan_within_the_concurrency_limit() {
    let directory = tempfile::tempdir().unwrap();
    let (table, orphans) = create_table_with_orphans(directory.path());
    let calls = Arc::new(DeleteCalls::default());
    let mut spec = DeleteOrphanFilesSpec::default();
    spec.max_concurrent_deletes = Some(3);

    let shared_calls = calls.clone();
    let task = DeleteOrphanFiles::new(&table, spec).delete_with(move |path| {
        let calls = shared_calls.clone();
        async move {
            let in_flight = calls.in_flight.fetch_add(1, SeqCst) + 1;
            calls.max_in_flight.fetch_max(in_flight, SeqCst);
            tokio::time::sleep(Duration::from_millis(5)).await;
            calls.paths.lock().unwrap().insert(PathBuf::from(path));
            calls.in_flight.fetch_sub(1, SeqCst);
            Ok::<_, String>(())
        }
    });
    let result = tokio::spawn(task.execute()).await.unwrap().unwrap();

    assert_eq!(result.deleted_files, 20);
    assert_eq!(calls.max_in_flight.load(SeqCst), 3);
    assert_eq!(*calls.paths.lock().unwrap(), orphans);
    assert!(
        orphans.iter().all(|path| path.exists()),
        "only the caller's function may delete files"
    );
}

#[tokio::test]
async fn one_failed_delete_fails_the_task_and_the_other_files_are_still_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let (table, orphans) = create_table_with_orphans(directory.path());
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
    assert_eq!(result.deleted_files, 19);
    assert_eq!(result.failed_files, 1);
    assert_eq!(orphans.iter().filter(|path| path.exists()).count(), 1);
    let report = std::fs::read_to_string(result.report_location.unwrap()).unwrap();
    assert!(report.contains(r#""error":"on hold""#));
}

#[tokio::test]
async fn the_delete_function_is_not_called_in_a_dry_run_or_a_refused_run() {
    let directory = tempfile::tempdir().unwrap();
    let (table, _) = create_table_with_orphans(directory.path());
    let task = |spec| {
        DeleteOrphanFiles::new(&table, serde_json::from_value(spec).unwrap())
            .delete_with(async |_| Err("called"))
    };

    let preview = task(json!({})).dry_run(true).execute().await.unwrap();
    assert_eq!(preview.orphan_files, 20);
    assert_eq!(preview.deleted_files, 0);
    assert_eq!(preview.failed_files, 0);
    for (spec, reason) in [
        (json!({"olderThan": "1h"}), Reason::RetentionTooShort),
        (json!({"maxConcurrentDeletes": 0}), Reason::InvalidSpec),
    ] {
        let error = task(spec).execute().await.unwrap_err();
        assert_eq!(error.failure.reason, reason);
        assert_eq!(error.result, None);
    }
}
