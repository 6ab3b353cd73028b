use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanBytes;

use super::Exit;
use super::arguments::Format;
use crate::api::{DeleteOrphanFilesResult, MaintenanceRun};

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

pub fn results(run: &MaintenanceRun) -> impl Iterator<Item = &DeleteOrphanFilesResult> {
    run.status.iter().flat_map(|status| &status.tasks).filter_map(|task| task.delete_orphan_files.as_ref())
}

fn summary(runs: &[MaintenanceRun]) -> String {
    let (mut rows, mut notes) = (Vec::new(), String::new());
    for run in runs {
        let Some(condition) = run.summary() else { continue };
        let table = &run.spec.table_ref.name;
        let outcome = format!("{}{}", condition.reason, if run.spec.dry_run { " (dry run)" } else { "" });
        let row = |cells: Vec<String>| [vec![table.clone(), outcome.clone()], cells].concat();
        for result in results(run) {
            rows.push(row(vec![
                result.listed_files.to_string(),
                result.orphan_files.to_string(),
                HumanBytes(result.orphan_bytes.unsigned_abs()).to_string(),
                result.deleted_files.to_string(),
                result.failed_files.to_string(),
                result.kept_files.to_string(),
            ]));
            notes.extend(result.report_location.iter().map(|report| format!("{table}: report: {report}\n")));
        }
        if results(run).next().is_none() {
            rows.push(row(vec!["-".to_owned(); 6]));
        }
        if run.succeeded() != Some(true) {
            notes += &format!("{table}: {}: {}\n", condition.reason, condition.message);
        }
    }
    let header = ["TABLE", "RESULT", "LISTED", "ORPHANS", "SIZE", "DELETED", "FAILED", "KEPT"];
    format!("{}\n{notes}", columns(&header, 2..8, rows))
}
