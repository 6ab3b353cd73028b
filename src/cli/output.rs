use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanBytes;

use super::Exit;
use super::arguments::Format;
use crate::api::{MaintenanceRun, TaskResult};

pub fn render(runs: &[MaintenanceRun], format: Format) -> Result<String, Exit> {
    let list = || serde_json::json!({"apiVersion": "v1", "kind": "List", "items": runs});
    Ok(match format {
        Format::Json => serde_json::to_string_pretty(&list())? + "\n",
        Format::Yaml => serde_yaml::to_string(&list())?,
        Format::Table if runs.is_empty() => {
            "Nothing to run: add a MaintenanceRun, or a policy that selects a Table.\n".to_owned()
        }
        Format::Table => summary(runs),
    })
}

/// Columns without rules, as kubectl prints them.
pub fn columns(header: &[&str], numeric: std::ops::Range<usize>, rows: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

pub fn results(run: &MaintenanceRun) -> impl Iterator<Item = &TaskResult> {
    run.status.iter().flat_map(|status| &status.tasks)
}

/// The columns from TASK on.
fn cells(result: &TaskResult) -> Vec<String> {
    let row = |task: &str, found: String, bytes: i64, counts: [i64; 3]| {
        let start = [task.to_owned(), found, HumanBytes(bytes.unsigned_abs()).to_string()];
        start.into_iter().chain(counts.map(|count| count.to_string())).collect()
    };
    match (&result.delete_orphan_files, &result.expire_snapshots) {
        (Some(result), _) => {
            let found = format!("{} of {} files", result.orphan_files, result.listed_files);
            row(
                "deleteOrphanFiles",
                found,
                result.orphan_bytes,
                [result.deleted_files, result.failed_files, result.kept_files],
            )
        }
        (_, Some(result)) => {
            let found = format!("{} snapshots, {} files", result.expired_snapshots, result.expired_files);
            row(
                "expireSnapshots",
                found,
                result.expired_bytes,
                [result.deleted_files, result.failed_files, result.kept_files],
            )
        }
        _ => vec!["resolveCommits".to_owned()],
    }
}

fn summary(runs: &[MaintenanceRun]) -> String {
    let (mut rows, mut notes) = (Vec::new(), String::new());
    for run in runs {
        let Some(condition) = run.summary() else { continue };
        let table = &run.spec.table_ref.name;
        let outcome = format!("{}{}", condition.reason, if run.spec.dry_run { " (dry run)" } else { "" });
        let row = |cells: Vec<String>| [vec![table.clone(), outcome.clone()], cells].concat();
        for result in results(run) {
            rows.push(row(cells(result)));
            notes.extend(result.report_location().map(|report| format!("{table}: report: {report}\n")));
            notes.extend(result.resolve_commits.is_some().then(|| format!("{table}: {}\n", result.sentence(false))));
        }
        if results(run).next().is_none() {
            rows.push(row(Vec::new()));
        }
        if run.succeeded() != Some(true) {
            notes += &format!("{table}: {}: {}\n", condition.reason, condition.message);
        }
    }
    let header = ["TABLE", "RESULT", "TASK", "FOUND", "SIZE", "DELETED", "FAILED", "KEPT"];
    format!("{}\n{notes}", columns(&header, 4..8, rows))
}
