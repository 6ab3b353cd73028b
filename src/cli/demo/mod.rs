//! `lakewarden demo`: the ordinary `run`, on a table that is made for the purpose.

mod table;

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::arguments::{DemoArguments, Format, RunArguments};
use super::{Exit, output, print, run};
use crate::worker;

pub async fn demo(arguments: &DemoArguments) -> Result<(), Exit> {
    let temporary = tempfile::Builder::new()
        .prefix("lakewarden-demo-")
        .tempdir()?;
    let folder = arguments.keep.as_deref().unwrap_or(temporary.path());
    if arguments.keep.is_some() {
        std::fs::create_dir(folder).map_err(|error| {
            Exit::Invalid(vec![format!(
                "--keep: {}: {error}; name a new directory",
                folder.display()
            )])
        })?;
    }
    let warehouse = folder.canonicalize()?.join("warehouse");
    let root = warehouse.join("sales/orders");
    let files = table::write(&root)?;
    let manifests =
        include_str!("manifests.yaml").replace("WAREHOUSE", &serde_json::to_string(&warehouse)?);
    let manifests_file = folder.join("lake.yaml");
    std::fs::write(&manifests_file, &manifests)?;

    print(&format!(
        "An Iceberg table with two snapshots and some leftovers is in {}.\n\n",
        root.display()
    ))?;
    print(&format!(
        "$ cat lake.yaml\n{manifests}\n$ lakewarden run -f lake.yaml\n"
    ))?;
    let run = RunArguments {
        files: vec![manifests_file],
        dry_run: false,
        tables: Vec::new(),
        report_dir: None,
        output: Format::Table,
    };
    let runs = run::run_and_print(&run, &worker::stop_on_signal()?).await?;

    let mut reasons = HashMap::new();
    for report in runs
        .iter()
        .flat_map(output::results)
        .filter_map(|result| result.report_location())
    {
        reasons.extend(reasons_in(Path::new(&report))?);
    }
    let rows = files.into_iter().map(|(name, what)| {
        let file = root.join(&name);
        let fate = match (file.exists(), reasons.get(file.to_string_lossy().as_ref())) {
            (false, _) => "removed".to_owned(),
            (true, Some(reason)) => format!("kept: {reason}"),
            (true, None) => "kept".to_owned(),
        };
        vec![fate, name, what.to_owned()]
    });
    print(&format!(
        "\n{}",
        output::columns(&["NOW", "FILE", "WHAT IT IS"], 0..0, rows.collect())
    ))
}

/// Why each kept file of a report was kept.
fn reasons_in(report: &Path) -> Result<Vec<(String, String)>, Exit> {
    let text = std::fs::read_to_string(report)?;
    let lines: Vec<Value> = text
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    let reason = |line: &Value| {
        Some((
            line["path"].as_str()?.to_owned(),
            line["reason"].as_str()?.to_owned(),
        ))
    };
    Ok(lines.iter().filter_map(reason).collect())
}
