//! JSON and YAML carry the columns' own names.

use std::cmp::Reverse;

use chrono::{DateTime, SecondsFormat};
use indicatif::HumanBytes;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::cli::Exit;
use crate::cli::arguments::Format;
use crate::cli::output::{columns, document};
use crate::inventory::{Changes, Column, MetadataType, Shape, TableSummary, Unit, Value};

fn text(text: Option<&str>) -> String {
    text.unwrap_or("-").to_owned()
}

fn name(workspace: &str, table: &str) -> String {
    let separator = if workspace.contains('/') {
        "/"
    } else if workspace.is_empty() {
        ""
    } else {
        "."
    };
    text(Some(&[workspace, separator, table].concat()))
}

fn count(number: Option<i64>) -> String {
    text(number.map(|number| number.to_string()).as_deref())
}

fn size(bytes: Option<i64>) -> String {
    text(
        bytes
            .map(|bytes| HumanBytes(bytes.unsigned_abs()).to_string())
            .as_deref(),
    )
}

fn time(millis: Option<i64>) -> String {
    let time = millis.and_then(DateTime::from_timestamp_millis);
    text(
        time.map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
            .as_deref(),
    )
}

fn ranking(tables: &[&TableSummary]) -> String {
    let row = |table: &&TableSummary| {
        vec![
            text(Some(&table.storage_plugin)),
            name(&table.workspace, &table.table_name),
            text(table.table_type.as_deref()),
            size(table.size_bytes),
            count(table.row_count),
            count(table.file_count),
            table.small_file_count.to_string(),
            time(table.last_modified_time),
        ]
    };
    let header = [
        "CATALOG", "TABLE", "FORMAT", "SIZE", "ROWS", "FILES", "SMALL", "CHANGED",
    ];
    columns(&header, 3..7, tables.iter().map(row).collect())
}

pub fn summary(
    tables: &[TableSummary],
    top: usize,
    small_bytes: i64,
    format: Format,
) -> Result<String, Exit> {
    let rank = |figure: fn(&TableSummary) -> Option<i64>| {
        let mut ranked: Vec<_> = tables.iter().collect();
        ranked.sort_by_key(|table| Reverse(figure(table)));
        ranked.truncate(top);
        ranked
    };
    let (by_size, mut by_small_files) = (
        rank(|table| table.size_bytes),
        rank(|table| Some(table.small_file_count)),
    );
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
            "{} tables, {}.\n\nThe largest:\n{}\nWith the most data files under {}:\n{}",
            tables.len(),
            size(Some(bytes)),
            ranking(&by_size),
            size(Some(small_bytes)),
            ranking(&by_small_files)
        )
    })
}

/// A unit with its kind's columns. In JSON, those that hold JSON are not quoted again.
struct Row<'a>(&'a Unit, Format);

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Json(Box<RawValue>),
    Plain(Option<Value>),
}

impl Serialize for Row<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cell = |column: Column| match (self.0.get(column), column.shape(), self.1) {
            (Some(Value::Text(text)), Shape::Json, Format::Json) => {
                serde_json::from_str(&text).map_or(Cell::Plain(Some(Value::Text(text))), Cell::Json)
            }
            (value, ..) => Cell::Plain(value),
        };
        serializer.collect_map(
            self.0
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

pub fn list(units: &[Unit], kind: MetadataType, format: Format) -> Result<String, Exit> {
    let (detail, subject) = match kind {
        MetadataType::Table => (("FILES", Column::FileCount), ("LOCATION", Column::Location)),
        MetadataType::Segment => (
            ("FILES", Column::FileCount),
            ("SEGMENT", Column::MetadataKey),
        ),
        MetadataType::Partition => (
            ("FILES", Column::FileCount),
            ("PARTITION", Column::MetadataIdentifier),
        ),
        MetadataType::File => (("CONTENT", Column::Content), ("PATH", Column::Path)),
        MetadataType::RowGroup => (("INDEX", Column::RowGroupIndex), ("PATH", Column::Path)),
    };
    let row = |unit: &Unit| {
        let cell = |column| match unit.get(column) {
            Some(Value::Text(cell)) => text(Some(&cell)),
            Some(Value::Integer(number)) => number.to_string(),
            None => text(None),
        };
        vec![
            cell(Column::StoragePlugin),
            name(&unit.workspace, &unit.table_name),
            size(unit.size_bytes),
            count(unit.row_count),
            cell(detail.1),
            time(unit.last_modified_time),
            cell(subject.1),
        ]
    };
    let header = [
        "CATALOG", "TABLE", "SIZE", "ROWS", detail.0, "CHANGED", subject.0,
    ];
    let listing = Listing {
        items: units.iter().map(|unit| Row(unit, format)).collect(),
    };
    document(&listing, format, || {
        columns(&header, 2..5, units.iter().map(row).collect())
    })
}

pub fn deleted(changes: Changes, format: Format) -> Result<String, Exit> {
    let units = changes.deleted_units;
    document(&json!({"deleted_units": units}), format, || {
        format!("Deleted {units} units.\n")
    })
}
