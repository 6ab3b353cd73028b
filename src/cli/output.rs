use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanBytes;

use super::Exit;
use super::arguments::Format;
use crate::api::{MaintenanceRun, TaskResult};
use crate::common::terminal::escape;

pub fn list<T: serde::Serialize>(
    items: &[T],
    format: Format,
    as_table: fn(&[T]) -> String,
) -> Result<String, Exit> {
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
) -> Result<String, Exit> {
    Ok(match format {
        Format::Json => serde_json::to_string_pretty(value)? + "\n",
        Format::Yaml => serde_yaml::to_string(value)?,
        Format::Table => as_table(),
    })
}

pub fn render(runs: &[MaintenanceRun], format: Format) -> Result<String, Exit> {
    list(runs, format, summary)
}

/// Columns without rules, as kubectl prints them.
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

/// The columns from TASK on.
fn cells(result: &TaskResult) -> Vec<String> {
    let row = |task: &str, found: String, bytes: i64, counts: &[i64]| {
        let start = [
            task.to_owned(),
            found,
            HumanBytes(bytes.unsigned_abs()).to_string(),
        ];
        start
            .into_iter()
            .chain(counts.iter().map(i64::to_string))
            .collect()
    };
    if let Some(result) = &result.delete_orphan_files {
        let found = format!("{} of {} files", result.orphan_files, result.listed_files);
        row(
            "deleteOrphanFiles",
            found,
            result.orphan_bytes,
            &[result.deleted_files, result.failed_files, result.kept_files],
        )
    } else if let Some(result) = &result.expire_snapshots {
        let found = format!(
            "{} snapshots, {} files",
            result.expired_snapshots, result.expired_files
        );
        row(
            "expireSnapshots",
            found,
            result.expired_bytes,
            &[result.deleted_files, result.failed_files, result.kept_files],
        )
    } else if let Some(result) = &result.copy_table {
        row(
            "copyTable",
            format!("{} new files", result.copied_files),
            result.copied_bytes,
            &[result.pruned_files],
        )
    } else if let Some(result) = &result.restore_files {
        row(
            "restoreFiles",
            format!("{} files", result.restored_files),
            result.restored_bytes,
            &[0, result.failed_files],
        )
    } else if let Some(result) = &result.rewrite_table_path {
        vec![
            "rewriteTablePath".to_owned(),
            format!("{} files to copy", result.listed_files),
        ]
    } else if let Some(result) = &result.enable_row_tracking {
        vec![
            "enableRowTracking".to_owned(),
            format!("{} files without ids", result.backfilled_files),
        ]
    } else if let Some(result) = &result.update_inventory {
        let found = format!(
            "{} units to write, {} to delete",
            result.overwritten_units, result.deleted_units
        );
        vec!["updateInventory".to_owned(), found]
    } else if let Some(result) = &result.verify_table {
        let bad = result.missing_files + result.wrong_size_files;
        vec![
            "verifyTable".to_owned(),
            format!("{bad} of {} files amiss", result.checked_files),
        ]
    } else if let Some(result) = &result.promote_replica {
        vec![
            "promoteReplica".to_owned(),
            format!("{} files", result.checked_files),
        ]
    } else {
        vec!["resolveCommits".to_owned()]
    }
}

/// What a result has to say besides its counts.
fn remarks(result: &TaskResult) -> Vec<String> {
    let (staged, copied, promoted) = (
        result.rewrite_table_path.as_ref(),
        result.copy_table.as_ref(),
        result.promote_replica.as_ref(),
    );
    let orphans = result.delete_orphan_files.as_ref();
    let version = copied
        .and_then(|result| result.version)
        .or(promoted.and_then(|result| result.version));
    let [version, change_data] = [
        version,
        orphans
            .and_then(|result| result.change_data_files)
            .filter(|files| *files > 0),
    ]
    .map(|number| number.map(|number| number.to_string()));
    let expiry = result.expire_snapshots.as_ref();
    let trash = orphans.and_then(|result| result.trash_location.as_ref());
    let emptied_trash = orphans.and_then(|result| result.trash_report_location.as_ref());
    let labelled = [
        ("version", version.as_ref()),
        (
            "files of change data among the orphans",
            change_data.as_ref(),
        ),
        (
            "new protocol, which locks out older writers",
            result
                .enable_row_tracking
                .as_ref()
                .and_then(|result| result.protocol.as_ref()),
        ),
        (
            "latest version",
            staged.and_then(|result| result.latest_version.as_ref()),
        ),
        (
            "file list",
            staged.and_then(|result| result.file_list_location.as_ref()),
        ),
        (
            "replica",
            copied.and_then(|result| result.metadata_location.as_ref()),
        ),
        (
            "warning",
            copied.and_then(|result| result.time_travel_warning.as_ref()),
        ),
        (
            "metadata",
            promoted.and_then(|result| result.metadata_location.as_ref()),
        ),
        ("report", result.report_location()),
        (
            "trash",
            trash.or(expiry.and_then(|result| result.trash_location.as_ref())),
        ),
        (
            "emptied trash",
            emptied_trash.or(expiry.and_then(|result| result.trash_report_location.as_ref())),
        ),
        ("skipped", result.skipped()),
    ];
    let labelled = labelled
        .into_iter()
        .filter_map(|(label, text)| Some(format!("{label}: {}", text?)));
    labelled
        .chain(
            result
                .resolve_commits
                .is_some()
                .then(|| result.sentence(false)),
        )
        .collect()
}

fn summary(runs: &[MaintenanceRun]) -> String {
    if runs.is_empty() {
        return "Nothing to run: add a MaintenanceRun, or a policy that selects a Table.\n"
            .to_owned();
    }
    let (mut rows, mut notes) = (Vec::new(), String::new());
    for run in runs {
        let Some(condition) = run.summary() else {
            continue;
        };
        let table = &run.spec.table_ref.name;
        let outcome = format!(
            "{}{}",
            condition.reason,
            if run.spec.dry_run { " (dry run)" } else { "" }
        );
        let row = |cells: Vec<String>| [vec![table.clone(), outcome.clone()], cells].concat();
        for result in results(run) {
            rows.push(row(cells(result)));
            notes.extend(
                remarks(result)
                    .iter()
                    .map(|remark| format!("{table}: {}\n", escape(remark))),
            );
        }
        if results(run).next().is_none() {
            rows.push(row(Vec::new()));
        }
        if run.succeeded() != Some(true) {
            notes += &format!(
                "{table}: {}: {}\n",
                condition.reason,
                escape(&condition.message)
            );
        } else if let Some(note) = run.retention_note() {
            notes += &format!("{table}: {}\n", escape(note));
        }
    }
    let header = [
        "TABLE", "RESULT", "TASK", "FOUND", "SIZE", "DELETED", "FAILED", "KEPT",
    ];
    format!("{}\n{notes}", columns(&header, 4..8, rows))
}
