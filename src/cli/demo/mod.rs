//! `lakewarden demo`, which creates a sample table and executes an ordinary `lakewarden run` on it.

mod avro;
mod table;

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::arguments::{DemoArguments, Format, RunArguments};
use super::{CommandError, output, print, run};
use crate::worker;

pub async fn demo(arguments: &DemoArguments) -> Result<(), CommandError> {
    let temporary = tempfile::Builder::new()
        .prefix("lakewarden-demo-")
        .tempdir()?;
    let directory = arguments.keep.as_deref().unwrap_or(temporary.path());
    if arguments.keep.is_some() {
        std::fs::create_dir(directory).map_err(|error| {
            CommandError::invalid(format!(
                "--keep: cannot create {}: {error}. Specify a directory that does not exist yet.",
                directory.display()
            ))
        })?;
    }
    let warehouse = directory.canonicalize()?.join("warehouse");
    let root = warehouse.join("sales/orders");
    let files = table::write(&root)?;
    let manifests =
        include_str!("manifests.yaml").replace("WAREHOUSE", &serde_json::to_string(&warehouse)?);
    let manifests_file = directory.join("lake.yaml");
    std::fs::write(&manifests_file, &manifests)?;

    print(&format!(
        "Created an Iceberg table with two snapshots and some orphan files in {}.\n\n",
        root.display()
    ))?;
    print(&format!(
        "$ cat lake.yaml\n{manifests}\n$ lakewarden run -f lake.yaml\n"
    ))?;
    let run_arguments = RunArguments {
        files: vec![manifests_file],
        dry_run: false,
        tables: Vec::new(),
        report_dir: None,
        output: Format::Table,
    };
    let runs = run::run_and_print(&run_arguments, &worker::stop_on_signal()?).await?;

    let mut reasons = HashMap::new();
    for report in runs
        .iter()
        .flat_map(output::results)
        .filter_map(|result| result.report_location())
    {
        reasons.extend(read_keep_reasons(Path::new(&report))?);
    }
    let rows = files.into_iter().map(|file| {
        let path = root.join(file.name);
        let outcome = match (path.exists(), reasons.get(path.to_string_lossy().as_ref())) {
            (false, _) => "removed".to_owned(),
            (true, Some(reason)) => format!("kept: {reason}"),
            (true, None) => "kept".to_owned(),
        };
        vec![outcome, file.name.to_owned(), file.description.to_owned()]
    });
    print(&format!(
        "\n{}",
        output::columns(&["NOW", "FILE", "WHAT IT IS"], 0..0, rows.collect())
    ))
}

/// Reads a report, and returns the reason why each kept file was kept, by the file's path.
fn read_keep_reasons(report: &Path) -> Result<HashMap<String, String>, CommandError> {
    let mut reasons = HashMap::new();
    for line in std::fs::read_to_string(report)?.lines() {
        let entry: Value = serde_json::from_str(line)?;
        if let Some(path) = entry["path"].as_str()
            && let Some(reason) = entry["reason"].as_str()
        {
            reasons.insert(path.to_owned(), reason.to_owned());
        }
    }
    Ok(reasons)
}
