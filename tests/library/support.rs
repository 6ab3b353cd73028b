//! The table that the tests of the tasks share.

#![cfg(test)]

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use lakewarden::catalog::{Connection, TableHandle};
use serde_json::{from_value, json};

/// Creates the demo's table in `<directory>/demo`, with exactly 20 orphan files that are old enough
/// to delete. Returns the table and the paths of those files.
pub fn create_table_with_orphans(directory: &Path) -> (TableHandle, BTreeSet<PathBuf>) {
    let demo = directory.canonicalize().unwrap().join("demo");
    let output = Command::new(env!("CARGO_BIN_EXE_lakewarden"))
        .args(["demo", "--keep"])
        .arg(&demo)
        .output()
        .unwrap();
    assert!(output.status.success());

    // The demo has deleted its own old orphans, except for this one, which it excludes.
    let root = demo.join("warehouse/sales/orders");
    std::fs::remove_file(root.join("README.md")).unwrap();

    let orphans: BTreeSet<PathBuf> = (0..20)
        .map(|number| root.join(format!("data/{number}")))
        .collect();
    for path in &orphans {
        let file = File::create(path).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }

    let catalog_spec = json!({"filesystem": {"warehouse": demo.join("warehouse")}});
    let connection =
        Connection::new(&from_value(catalog_spec).unwrap(), Default::default()).unwrap();
    (orders_table(&connection), orphans)
}

/// Returns the table `sales.orders` of a catalog.
pub fn orders_table(connection: &Connection) -> TableHandle {
    let spec = json!({"catalogRef": {"name": "-"}, "identifier": "sales.orders"});
    connection.table(&from_value(spec).unwrap()).unwrap()
}
