//! Renders the results of commands as JSON, YAML or a table.

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanBytes;

use super::CommandError;
use super::arguments::Format;
use crate::api::task::{TaskOutput, Tense};
use crate::api::{MaintenanceRun, TaskResult};
use crate::common::terminal::escape;

/// Renders resources as a Kubernetes `List`, or as a table.
pub fn list<T: serde::Serialize>(
    items: &[T],
    format: Format,
    as_table: fn(&[T]) -> String,
) -> Result<String, CommandError> {
    document(
        &serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}),
        format,
        || as_table(items),
    )
}

pub fn document(
    value: &impl serde::Serialize,
    format: Format,
    as_table: impl Fn() -> String,
) -> Result<String, CommandError> {
    Ok(match format {
        Format::Json => serde_json::to_string_pretty(value)? + "\n",
        Format::Yaml => serde_yaml::to_string(value)?,
        Format::Table => as_table(),
    })
}

pub fn render(runs: &[MaintenanceRun], format: Format) -> Result<String, CommandError> {
    list(runs, format, table_of_runs)
}

/// Lays out a table without borders, as kubectl does. The `numeric` columns are aligned right.
pub fn columns(header: &[&str], numeric: std::ops::Range<usize>, rows: Vec<Vec<String>>) -> String {
    let rows = rows.iter().map(|row| {
        row.iter()
            .map(|cell| escape(cell).into_owned())
            .collect::<Vec<_>>()
    });
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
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

/// Returns the cells of one result, from the column TASK on.
fn cells(output: &TaskOutput, tense: Tense) -> Vec<String> {
    let row = output.as_output().row(tense);
    let size = row
        .bytes
        .map(|bytes| HumanBytes(bytes.unsigned_abs()).to_string());
    let count = |count: Option<i64>| count.map(|count| count.to_string()).unwrap_or_default();
    vec![
        output.name().to_owned(),
        row.found.unwrap_or_default(),
        size.unwrap_or_default(),
        count(row.deleted_files),
        count(row.failed_files),
        count(row.kept_files),
    ]
}

/// Returns the lines that are printed below the table for one result.
fn remarks(output: &TaskOutput) -> Vec<String> {
    let output = output.as_output();
    let mut remarks = output.remarks();
    if let Some(reason) = output.skip_reason() {
        remarks.push(format!("skipped: {reason}"));
    }
    remarks
}

/// Returns a table with a row for each task's result, followed by remarks and failures.
fn table_of_runs(runs: &[MaintenanceRun]) -> String {
    if runs.is_empty() {
        return "Nothing to run: add a MaintenanceRun, or a policy that selects a Table.\n"
            .to_owned();
    }
    let mut rows = Vec::new();
    let mut notes = String::new();
    for run in runs {
        let Some(condition) = run.succeeded_condition() else {
            continue;
        };
        let table = &run.spec.table_ref.name;
        let (tense, suffix) = if run.spec.dry_run {
            (Tense::DryRun, " (dry run)")
        } else {
            (Tense::Done, "")
        };
        let first_cells = vec![table.clone(), format!("{}{suffix}", condition.reason)];
        let outputs: Vec<TaskOutput> = results(run).filter_map(TaskResult::output).collect();
        for output in &outputs {
            rows.push([first_cells.clone(), cells(output, tense)].concat());
            for remark in remarks(output) {
                notes += &format!("{table}: {}\n", escape(&remark));
            }
        }
        if outputs.is_empty() {
            rows.push(first_cells);
        }
        if run.succeeded() != Some(true) {
            let message = escape(&condition.message);
            notes += &format!("{table}: {}: {message}\n", condition.reason);
        } else if let Some(note) = run.retention_note() {
            notes += &format!("{table}: {}\n", escape(note));
        }
    }
    let header = [
        "TABLE", "RESULT", "TASK", "FOUND", "SIZE", "DELETED", "FAILED", "KEPT",
    ];
    let numeric_columns = 4..header.len();
    format!("{}\n{notes}", columns(&header, numeric_columns, rows))
}
