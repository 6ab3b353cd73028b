//! Writes a classic checkpoint. Every reader accepts that kind, even for a table that normally has
//! V2 checkpoints.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType::{Boolean, Int32, Int64, Utf8};
use arrow_schema::{ArrowError, DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::Serialize;
use serde_json::Value;

use super::json_arrays::to_array;
use super::parsed::{ParsedColumns, to_struct};
use crate::common::Error;
use crate::delta::columns::Columns;
use crate::delta::statistics::indexed_fields;
use crate::delta::{Action, FileAction, Metadata, Protocol, write_options};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;
const ROW_GROUP_BYTES: usize = 16 << 20;
const ZSTD_LEVEL: i32 = 1;

/// How a checkpoint is compressed, and in which forms it has the statistics.
pub struct Format {
    compression: Compression,
    has_json_statistics: bool,
    parsed: Option<ParsedColumns>,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            compression: Compression::SNAPPY,
            has_json_statistics: true,
            parsed: None,
        }
    }
}

impl Format {
    /// Follows the table's properties. The statistics are never left out in both forms, because
    /// deletion vectors and row ids need the row counts.
    pub fn of_table(
        protocol: &Protocol,
        metadata: &Metadata,
        clustering: &[Vec<String>],
    ) -> Result<Self, Error> {
        let mut format = Self {
            compression: write_options::compression(metadata, ZSTD_LEVEL)?,
            ..Self::default()
        };
        if metadata.flag("delta.checkpoint.writeStatsAsStruct") == Some(true) {
            let columns = Columns::new(protocol, metadata)?;
            let indexed = indexed_fields(metadata, &columns, clustering)?;
            format.parsed = Some(ParsedColumns::new(columns, &indexed));
            format.has_json_statistics =
                metadata.flag("delta.checkpoint.writeStatsAsJson") != Some(false);
        }
        Ok(format)
    }

    fn to_batch(&self, actions: &[Action]) -> Result<RecordBatch, ArrowError> {
        let adds: Vec<_> = actions.iter().map(|row| row.add.as_deref()).collect();
        let removes: Vec<_> = actions.iter().map(|row| row.remove.as_deref()).collect();
        let txn = [("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)];
        let metadata = [
            ("id", Utf8),
            ("name", Utf8),
            ("description", Utf8),
            ("format", group(&[("provider", Utf8), ("options", map())])),
            ("schemaString", Utf8),
            ("partitionColumns", list()),
            ("configuration", map()),
            ("createdTime", Int64),
        ];
        let protocol = [
            ("minReaderVersion", Int32),
            ("minWriterVersion", Int32),
            ("readerFeatures", list()),
            ("writerFeatures", list()),
        ];
        let domain = [
            ("domain", Utf8),
            ("configuration", Utf8),
            ("removed", Boolean),
        ];
        let rows = || actions.iter();
        let columns = [
            ("txn", structs(&txn, rows().map(|row| row.txn.as_ref()))?),
            ("add", self.adds(&adds)?),
            ("remove", Self::removes(&removes)?),
            (
                "metaData",
                structs(&metadata, rows().map(|row| row.metadata.as_ref()))?,
            ),
            (
                "protocol",
                structs(&protocol, rows().map(|row| row.protocol.as_ref()))?,
            ),
            (
                "domainMetadata",
                structs(&domain, rows().map(|row| row.domain_metadata.as_ref()))?,
            ),
        ];
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
    }

    fn adds(&self, files: &[Option<&FileAction>]) -> Result<ArrayRef, ArrowError> {
        let mut members = common_members(files)?;
        members.push(other_member(files, "modificationTime", &Int64)?);
        if self.has_json_statistics {
            let statistics = files.iter().map(|file| (*file)?.stats.as_deref());
            members.push(("stats", Arc::new(StringArray::from_iter(statistics))));
        }
        members.push(other_member(files, "tags", &map())?);
        members.push(other_member(files, "clusteringProvider", &Utf8)?);
        if let Some(parsed) = &self.parsed {
            members.extend(parsed.build(files)?);
        }
        to_struct(members, files)
    }

    fn removes(files: &[Option<&FileAction>]) -> Result<ArrayRef, ArrowError> {
        let mut members = common_members(files)?;
        members.push((
            "deletionTimestamp",
            longs(files, |file| file.deletion_timestamp),
        ));
        members.push(other_member(files, "extendedFileMetadata", &Boolean)?);
        to_struct(members, files)
    }
}

type Member = (&'static str, ArrayRef);

/// Returns the fields that both `add` and `remove` have.
fn common_members(files: &[Option<&FileAction>]) -> Result<Vec<Member>, ArrowError> {
    let vector = [
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ];
    let paths = files.iter().map(|file| Some((*file)?.path.as_str()));
    let data_changes = files.iter().map(|file| file.map(|_| false));
    let vectors = files.iter().map(|file| (*file)?.deletion_vector.as_ref());
    Ok(vec![
        ("path", Arc::new(StringArray::from_iter(paths))),
        other_member(files, "partitionValues", &map())?,
        ("size", longs(files, |file| file.size)),
        (
            "dataChange",
            Arc::new(BooleanArray::from_iter(data_changes)),
        ),
        ("baseRowId", longs(files, |file| file.base_row_id)),
        (
            "defaultRowCommitVersion",
            longs(files, |file| file.default_row_commit_version),
        ),
        ("deletionVector", structs(&vector, vectors)?),
    ])
}

fn longs(files: &[Option<&FileAction>], field: fn(&FileAction) -> Option<i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(
        files.iter().map(|file| field((*file)?)),
    ))
}

fn other_member(
    files: &[Option<&FileAction>],
    name: &'static str,
    data_type: &DataType,
) -> Result<Member, ArrowError> {
    let values = files.iter().map(|file| (*file)?.other_field(name));
    Ok((name, to_array(data_type, values)?))
}

fn structs<T: Serialize>(
    fields: &[(&str, DataType)],
    rows: impl Iterator<Item = Option<T>>,
) -> Result<ArrayRef, ArrowError> {
    let values = rows.map(|row| row.map(serde_json::to_value).transpose());
    let values: Vec<Option<Value>> = values
        .collect::<Result<_, _>>()
        .map_err(|error| ArrowError::JsonError(error.to_string()))?;
    to_array(&group(fields), values.iter().map(Option::as_ref))
}

fn group(fields: &[(&str, DataType)]) -> DataType {
    let field = |(name, data_type): &(&str, DataType)| Field::new(*name, data_type.clone(), true);
    DataType::Struct(fields.iter().map(field).collect())
}

fn list() -> DataType {
    DataType::List(Arc::new(Field::new("element", Utf8, true)))
}

fn map() -> DataType {
    let entry = vec![
        Field::new("key", Utf8, false),
        Field::new("value", Utf8, true),
    ];
    DataType::Map(
        Arc::new(Field::new_struct("key_value", entry, false)),
        false,
    )
}

pub struct Writer<W: Write + Send> {
    format: Format,
    parquet: ArrowWriter<W>,
    /// The actions that have not been encoded yet, and the size of their paths and statistics.
    waiting: Vec<Action>,
    waiting_bytes: usize,
}

impl<W: Write + Send> Writer<W> {
    pub fn new(sink: W, format: Format) -> Result<Self> {
        // Paths and statistics make up most of a checkpoint, and they never repeat.
        let properties = WriterProperties::builder()
            .set_compression(format.compression)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let schema = format.to_batch(&[])?.schema();
        Ok(Self {
            format,
            parquet: ArrowWriter::try_new_with_options(sink, schema, options)?,
            waiting: Vec::new(),
            waiting_bytes: 0,
        })
    }

    /// Appends an action. A row count that was read from `stats_parsed` is written to `stats`.
    pub fn push(&mut self, mut action: Action) -> Result<()> {
        for file in action.files_mut() {
            if file.stats.is_none()
                && let Some(count) = file.num_records()
            {
                file.set_num_records(count);
            }
            self.waiting_bytes += file.path.len() + file.stats.as_ref().map_or(0, String::len);
        }
        self.waiting.push(action);
        if self.waiting.len() >= BATCH_ROWS || self.waiting_bytes >= BATCH_BYTES {
            self.encode()?;
        }
        Ok(())
    }

    fn encode(&mut self) -> Result<()> {
        self.parquet.write(&self.format.to_batch(&self.waiting)?)?;
        self.waiting.clear();
        self.waiting_bytes = 0;
        if self.parquet.in_progress_size() >= ROW_GROUP_BYTES {
            self.parquet.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<W> {
        self.encode()?;
        self.parquet.into_inner()
    }
}
