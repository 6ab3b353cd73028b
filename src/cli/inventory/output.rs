//! Renders the output of `lakewarden inventory`. JSON and YAML use the database's column names as
//! keys.

use std::cmp::Reverse;

use chrono::{DateTime, SecondsFormat};
use indicatif::HumanBytes;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::cli::CommandError;
use crate::cli::arguments::Format;
use crate::cli::output::{columns, document};
use crate::common::text::counted;
use crate::inventory::{Changes, Column, ColumnType, MetadataType, TableSummary, Unit, Value};

/// The content of a cell whose value is null.
const NULL_CELL: &str = "-";

fn format_text(text: Option<&str>) -> String {
    text.unwrap_or(NULL_CELL).to_owned()
}

/// Joins the two parts of a table's key into its identifier or its location.
fn format_table_name(workspace: &str, table: &str) -> String {
    if workspace.is_empty() {
        table.to_owned()
    } else if workspace.contains('/') {
        format!("{workspace}/{table}")
    } else {
        format!("{workspace}.{table}")
    }
}

fn format_count(number: Option<i64>) -> String {
    match number {
        Some(number) => number.to_string(),
        None => NULL_CELL.to_owned(),
    }
}

fn format_size(bytes: Option<i64>) -> String {
    match bytes {
        Some(bytes) => HumanBytes(bytes.unsigned_abs()).to_string(),
        None => NULL_CELL.to_owned(),
    }
}

fn format_time(millis: Option<i64>) -> String {
    match millis.and_then(DateTime::from_timestamp_millis) {
        Some(time) => time.to_rfc3339_opts(SecondsFormat::Secs, true),
        None => NULL_CELL.to_owned(),
    }
}

fn render_ranking(tables: &[&TableSummary]) -> String {
    let row = |table: &&TableSummary| {
        vec![
            table.storage_plugin.clone(),
            format_table_name(&table.workspace, &table.table_name),
            format_text(table.table_type.as_deref()),
            format_size(table.size_bytes),
            format_count(table.row_count),
            format_count(table.file_count),
            table.small_file_count.to_string(),
            format_time(table.last_modified_time),
        ]
    };
    let header = [
        "CATALOG", "TABLE", "FORMAT", "SIZE", "ROWS", "FILES", "SMALL", "CHANGED",
    ];
    columns(&header, 3..7, tables.iter().map(row).collect())
}

pub fn render_summary(
    tables: &[TableSummary],
    top: usize,
    small_bytes: i64,
    format: Format,
) -> Result<String, CommandError> {
    let rank = |metric: fn(&TableSummary) -> Option<i64>| {
        let mut ranked: Vec<_> = tables.iter().collect();
        ranked.sort_by_key(|table| Reverse(metric(table)));
        ranked.truncate(top);
        ranked
    };
    let by_size = rank(|table| table.size_bytes);
    let mut by_small_files = rank(|table| Some(table.small_file_count));
    by_small_files.retain(|table| table.small_file_count > 0);
    let bytes = tables
        .iter()
        .filter_map(|table| table.size_bytes)
        .fold(0, i64::saturating_add);
    let json = json!({
        "table_count": tables.len(),
        "size_bytes": bytes,
        "small_bytes": small_bytes,
        "by_size": by_size,
        "by_small_files": by_small_files,
    });
    document(&json, format, || {
        format!(
            "{} tables, {}.\n\nLargest tables:\n{}\nTables with the most data files smaller than \
             {}:\n{}",
            tables.len(),
            format_size(Some(bytes)),
            render_ranking(&by_size),
            format_size(Some(small_bytes)),
            render_ranking(&by_small_files)
        )
    })
}

/// Serialises a unit as a map that has only the columns of its kind.
///
/// In JSON output, a column that contains JSON is embedded as a value instead of as a string.
struct Row<'a> {
    unit: &'a Unit,
    format: Format,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Json(Box<RawValue>),
    Plain(Option<Value>),
}

impl Serialize for Row<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cell = |column: Column| match (self.unit.get(column), column.column_type(), self.format)
        {
            (Some(Value::Text(text)), ColumnType::Json, Format::Json) => {
                serde_json::from_str(&text).map_or(Cell::Plain(Some(Value::Text(text))), Cell::Json)
            }
            (value, ..) => Cell::Plain(value),
        };
        serializer.collect_map(
            self.unit
                .metadata_type
                .columns()
                .map(|column| (column.name(), cell(column))),
        )
    }
}

#[derive(Serialize)]
struct Listing<'a> {
    items: Vec<Row<'a>>,
}

pub fn render_units(
    units: &[Unit],
    kind: MetadataType,
    format: Format,
) -> Result<String, CommandError> {
    let (detail_heading, detail_column) = match kind {
        MetadataType::Table | MetadataType::Segment | MetadataType::Partition => {
            ("FILES", Column::FileCount)
        }
        MetadataType::File => ("CONTENT", Column::Content),
        MetadataType::RowGroup => ("INDEX", Column::RowGroupIndex),
    };
    let (name_heading, name_column) = match kind {
        MetadataType::Table => ("LOCATION", Column::Location),
        MetadataType::Segment => ("SEGMENT", Column::MetadataKey),
        MetadataType::Partition => ("PARTITION", Column::MetadataIdentifier),
        MetadataType::File | MetadataType::RowGroup => ("PATH", Column::Path),
    };
    let row = |unit: &Unit| {
        let cell = |column| match unit.get(column) {
            Some(Value::Text(cell)) => cell,
            Some(Value::Integer(number)) => number.to_string(),
            None => NULL_CELL.to_owned(),
        };
        vec![
            cell(Column::StoragePlugin),
            format_table_name(&unit.workspace, &unit.table_name),
            format_size(unit.size_bytes),
            format_count(unit.row_count),
            cell(detail_column),
            format_time(unit.last_modified_time),
            cell(name_column),
        ]
    };
    let header = [
        "CATALOG",
        "TABLE",
        "SIZE",
        "ROWS",
        detail_heading,
        "CHANGED",
        name_heading,
    ];
    let listing = Listing {
        items: units.iter().map(|unit| Row { unit, format }).collect(),
    };
    document(&listing, format, || {
        columns(&header, 2..5, units.iter().map(row).collect())
    })
}

pub fn render_deleted_count(changes: Changes, format: Format) -> Result<String, CommandError> {
    let units = changes.deleted_units;
    document(&json!({"deleted_units": units}), format, || {
        format!("Deleted {}.\n", counted(units, "unit"))
    })
}
