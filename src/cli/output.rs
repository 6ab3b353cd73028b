//! Renders the results of commands as JSON, YAML or a table.

use std::collections::HashSet;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanBytes;

use super::CommandError;
use super::arguments::Format;
use crate::api::task::{Amounts, Row, TaskOutput, Tense, is_maintenance};
use crate::api::{MaintenanceRun, TableFormat, Task, TaskResult};
use crate::common::terminal::escape;
use crate::common::text::counted;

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
    let row = match output.as_output().skip_reason() {
        Some(_) => Row::found("skipped".to_owned()),
        None => output.as_output().row(tense),
    };
    let trashed_files = output.as_output().amounts().trashed_files;
    let size = row
        .bytes
        .map(|bytes| HumanBytes(bytes.unsigned_abs()).to_string());
    let count = |count: Option<i64>| count.map(|count| count.to_string()).unwrap_or_default();
    vec![
        output.name().to_owned(),
        row.found.unwrap_or_default(),
        size.unwrap_or_default(),
        count(row.deleted_files.map(|files| files - trashed_files)),
        count(row.deleted_files.map(|_| trashed_files)),
        count(row.failed_files),
        count(row.kept_files),
    ]
}

/// Returns the lines that are printed below the table for one result.
fn remarks(output: &TaskOutput) -> Vec<String> {
    let task = output.name();
    let output = output.as_output();
    let mut remarks = output.remarks();
    if let Some(reason) = output.skip_reason() {
        remarks.push(format!("{task} was skipped. {reason}"));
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
        "TABLE", "RESULT", "TASK", "FOUND", "SIZE", "DELETED", "TRASHED", "FAILED", "KEPT",
    ];
    let numeric_columns = 4..header.len();
    let table = columns(&header, numeric_columns, rows);
    format!("{table}\n{notes}{}", total_of_dry_runs(runs))
}

/// Returns one line that sums up what the dry runs would do, if they would remove or merge files.
fn total_of_dry_runs(runs: &[MaintenanceRun]) -> String {
    let dry_runs = || runs.iter().filter(|run| run.spec.dry_run);
    let can_save = |run: &MaintenanceRun| {
        let mut names = run.spec.tasks.iter().filter_map(Task::name);
        let formats = [TableFormat::Iceberg, TableFormat::Delta];
        names.any(|name| formats.iter().any(|format| is_maintenance(name, *format)))
    };
    if !dry_runs().any(can_save) {
        return String::new();
    }
    let sum = |amount: fn(Amounts) -> i64| {
        let amounts = dry_runs().flat_map(results).map(TaskResult::amounts);
        amounts.map(amount).fold(0, i64::saturating_add)
    };
    let size = |amount| HumanBytes(sum(amount).unsigned_abs());
    let tables: HashSet<_> = dry_runs()
        .map(|run| (&run.metadata.namespace, &run.spec.table_ref.name))
        .collect();
    let mut line = format!(
        "Total for {}: a real run would remove {} ({}), empty {} from the trash, and merge {}.",
        counted(tables.len(), "Table"),
        counted(sum(|amounts| amounts.planned_files), "file"),
        size(|amounts| amounts.planned_bytes),
        size(|amounts| amounts.emptied_bytes),
        counted(sum(|amounts| amounts.rewritten_files), "data file"),
    );
    let failed = dry_runs()
        .filter(|run| run.succeeded() != Some(true))
        .count();
    if failed > 0 {
        line += &format!(
            " It is incomplete, because {} failed.",
            counted(failed, "dry run")
        );
    }
    line + "\n"
}
