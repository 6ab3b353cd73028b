//! Writes a classic checkpoint. Every reader accepts that kind, even for a table that normally has
//! V2 checkpoints.

use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{Type, TypePtr};
use serde_json::{Value, json};

use crate::delta::Action;

const GROUP_ROWS: usize = 8192;

fn schema() -> Result<TypePtr> {
    let map = |name| {
        let entry = "repeated group key_value { \
                       required binary key (STRING); optional binary value (STRING); \
                     }";
        format!("optional group {name} (MAP) {{ {entry} }}")
    };
    let list = |name| {
        let element = "repeated group list { optional binary element (STRING); }";
        format!("optional group {name} (LIST) {{ {element} }}")
    };
    let [partition_values, tags, options, configuration] =
        ["partitionValues", "tags", "options", "configuration"].map(map);
    let [partition_columns, reader_features, writer_features] =
        ["partitionColumns", "readerFeatures", "writerFeatures"].map(list);
    let file = format!(
        "optional binary path (STRING); {partition_values}
         optional int64 size; optional boolean dataChange;
         optional int64 baseRowId; optional int64 defaultRowCommitVersion;
         optional group deletionVector {{
           optional binary storageType (STRING); optional binary pathOrInlineDv (STRING);
           optional int32 offset; optional int32 sizeInBytes; optional int64 cardinality;
         }}"
    );
    let message = format!(
        "message checkpoint {{
           optional group txn {{
             optional binary appId (STRING); optional int64 version; optional int64 lastUpdated;
           }}
           optional group add {{
             {file} optional int64 modificationTime; optional binary stats (STRING); {tags}
             optional binary clusteringProvider (STRING);
           }}
           optional group remove {{
             {file} optional int64 deletionTimestamp; optional boolean extendedFileMetadata;
           }}
           optional group metaData {{
             optional binary id (STRING); optional binary name (STRING);
             optional binary description (STRING);
             optional group format {{ optional binary provider (STRING); {options} }}
             optional binary schemaString (STRING); {partition_columns} {configuration}
             optional int64 createdTime;
           }}
           optional group protocol {{
             optional int32 minReaderVersion; optional int32 minWriterVersion;
             {reader_features} {writer_features}
           }}
           optional group domainMetadata {{
             optional binary domain (STRING); optional binary configuration (STRING);
             optional boolean removed;
           }}
         }}"
    );
    parse_message_type(&message).map(Arc::new)
}

/// The values of one leaf column, with their Parquet definition and repetition levels.
#[derive(Default)]
struct Column {
    values: Vec<Value>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl Column {
    /// Appends this column's part of `value`. `path` leads from the field that holds `value` down
    /// to the leaf. The schema has no list or map inside another, so the highest repetition level
    /// is 1.
    fn push(&mut self, path: &[&Type], value: &Value, definition: i16, repetition: i16) {
        let Some((field, children)) = path.split_first() else {
            return;
        };
        let is_optional = field.get_basic_info().repetition() == Repetition::OPTIONAL;
        let defined = definition + i16::from(is_optional && !value.is_null());
        let entries: Vec<Value> = match (field.get_basic_info().converted_type(), value) {
            (ConvertedType::MAP, Value::Object(map)) => map
                .iter()
                .map(|(key, value)| json!({"key": key, "value": value}))
                .collect(),
            (ConvertedType::LIST, Value::Array(list)) => {
                list.iter().map(|item| json!({"element": item})).collect()
            }
            (ConvertedType::NONE, Value::Object(fields)) if !children.is_empty() => {
                return self.push(
                    children,
                    fields.get(children[0].name()).unwrap_or(&Value::Null),
                    defined,
                    repetition,
                );
            }
            _ => Vec::new(),
        };
        for (index, entry) in entries.iter().enumerate() {
            let repetition = if index == 0 { repetition } else { 1 };
            self.push(children, entry, defined + 1, repetition);
        }
        if entries.is_empty() {
            if children.is_empty() && !value.is_null() {
                self.values.push(value.clone());
            }
            self.definitions.push(defined);
            self.repetitions.push(repetition);
        }
    }

    fn write_as<T: DataType>(
        &self,
        writer: &mut SerializedColumnWriter<'_>,
        convert: fn(&Value) -> Option<T::T>,
    ) -> Result<()> {
        let convert = |value| {
            convert(value)
                .ok_or_else(|| ParquetError::General(format!("{value} has the wrong type")))
        };
        let values = self
            .values
            .iter()
            .map(convert)
            .collect::<Result<Vec<_>>>()?;
        writer
            .typed::<T>()
            .write_batch(&values, Some(&self.definitions), Some(&self.repetitions))
            .map(drop)
    }

    fn write(&self, leaf: &Type, writer: &mut SerializedColumnWriter<'_>) -> Result<()> {
        match leaf.get_physical_type() {
            Physical::BOOLEAN => self.write_as::<BoolType>(writer, Value::as_bool),
            Physical::INT32 => {
                self.write_as::<Int32Type>(writer, |value| value.as_i64()?.try_into().ok())
            }
            Physical::INT64 => self.write_as::<Int64Type>(writer, Value::as_i64),
            _ => {
                self.write_as::<ByteArrayType>(writer, |value| value.as_str().map(ByteArray::from))
            }
        }
    }
}

/// Returns the path of fields to each leaf column in `group`.
fn leaf_paths(group: &Type) -> Vec<Vec<&Type>> {
    let mut paths = Vec::new();
    for field in group.get_fields().iter().map(Arc::as_ref) {
        if field.is_group() {
            for nested in leaf_paths(field) {
                paths.push([vec![field], nested].concat());
            }
        } else {
            paths.push(vec![field]);
        }
    }
    paths
}

pub struct Writer {
    schema: TypePtr,
    parquet: SerializedFileWriter<Vec<u8>>,
    rows: Vec<Value>,
}

impl Writer {
    pub fn new() -> Result<Self> {
        let schema = schema()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .build();
        Ok(Self {
            parquet: SerializedFileWriter::new(Vec::new(), schema.clone(), properties.into())?,
            schema,
            rows: Vec::new(),
        })
    }

    /// Appends an action. A row count that was read from `stats_parsed` is written to `stats`.
    pub fn push(&mut self, mut action: Action) -> Result<()> {
        for file in action.files_mut() {
            file.data_change = Some(false);
            if let (None, Some(count)) = (&file.stats, file.num_records()) {
                file.set_num_records(count);
            }
        }
        self.rows.push(
            serde_json::to_value(action).map_err(|error| ParquetError::External(error.into()))?,
        );
        if self.rows.len() < GROUP_ROWS {
            Ok(())
        } else {
            self.flush()
        }
    }

    fn flush(&mut self) -> Result<()> {
        let mut group = self.parquet.next_row_group()?;
        for path in leaf_paths(&self.schema) {
            let (Some(mut writer), Some(leaf)) = (group.next_column()?, path.last()) else {
                break;
            };
            let mut column = Column::default();
            for row in &self.rows {
                column.push(&path, &row[path[0].name()], 0, 0);
            }
            column.write(leaf, &mut writer)?;
            writer.close()?;
        }
        self.rows.clear();
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if !self.rows.is_empty() {
            self.flush()?;
        }
        self.parquet.into_inner()
    }
}
