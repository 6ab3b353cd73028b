//! The fuzz targets for a Delta log.

use std::sync::{LazyLock, Once};

use tokio::runtime::{Builder, Runtime};

use crate::common::location::Location;
use crate::common::parquet_panics::install_panic_hook;
use crate::common::{Error, ErrorKind};
use crate::delta::checkpoint::classic_name;
use crate::delta::columns::Columns;
use crate::delta::consistency::LogOrigin;
use crate::delta::log::{LOG_FOLDER, commit_name};
use crate::delta::statistics::indexed_fields;
use crate::delta::table::DeltaTable;
use crate::delta::write_options;
use crate::storage::Stores;

/// Tries the input as the first commit of a table.
pub fn commits(json: &[u8]) {
    check_log(&commit_name(0), json);
}

/// Tries the input as a Parquet checkpoint that is the only file of a log.
pub fn checkpoints(file: &[u8]) {
    check_log(&classic_name(0), file);
}

fn check_log(name: &str, content: &[u8]) {
    static HOOK: Once = Once::new();
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build());
    HOOK.call_once(install_panic_hook);
    let (Ok(runtime), Ok(folder)) = (&*RUNTIME, tempfile::tempdir()) else {
        return;
    };
    let Ok(root) = Location::parse(&folder.path().to_string_lossy()) else {
        return;
    };
    let result = runtime.block_on(check_table(&root, name, content));
    // A panic on another thread arrives as this kind of error.
    assert!(!result.is_err_and(|error| error.kind == ErrorKind::WorkerFailed));
}

/// Checks that a log which can be read has the same files when it is read from our checkpoint.
async fn check_table(root: &Location, name: &str, content: &[u8]) -> Result<(), Error> {
    let stores = &Stores::new(Default::default());
    stores
        .write(&root.join(LOG_FOLDER).join(name), content)
        .await?;
    let table = DeltaTable::load(stores, root).await?;
    let protocol = &table.snapshot.protocol;
    let metadata = &table.snapshot.metadata;
    _ = table.schema();
    _ = write_options::target_file_bytes(metadata);
    let clustering = table.clustering_columns(stores).await?;
    if let Ok(columns) = Columns::new(protocol, metadata) {
        let indexed = indexed_fields(metadata, &columns, &clustering)?;
        _ = write_options::for_data_files(protocol, metadata, &columns, &indexed);
    }
    let expected = logical_files(&table, stores).await?;

    let format = table.checkpoint_format(stores).await?;
    let checkpoint = table
        .build_checkpoint(stores, LogOrigin::Writers, format)
        .await?;
    if table.store_checkpoint(stores, checkpoint).await?.is_some() {
        let reading = async { logical_files(&DeltaTable::load(stores, root).await?, stores).await };
        assert_eq!(reading.await.ok(), Some(expected));
    }
    Ok(())
}

async fn logical_files(table: &DeltaTable, stores: &Stores) -> Result<Vec<String>, Error> {
    let mut ids = Vec::new();
    for file in table.read_live_files(stores).await? {
        _ = file.vector_content(&table.root);
        ids.push(file.logical_id());
    }
    ids.sort();
    Ok(ids)
}
