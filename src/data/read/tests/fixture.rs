//! Writes Parquet files from explicit levels and values, and shows the rows that are read as text.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use futures::TryStreamExt;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tempfile::TempDir;

use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::read::{InputFile, ReadOptions, open_files};
use crate::data::resources::Resources;
use crate::data::schema::{Field, Schema, Type};
use crate::storage::Stores;

pub const RESOURCES: Resources = Resources {
    threads: 2,
    memory_bytes: 64 << 20,
};

#[derive(Clone)]
pub enum Values {
    Numbers(Vec<i64>),
    Floats(Vec<f32>),
    Bytes(Vec<Vec<u8>>),
}

#[derive(Clone)]
pub struct Chunk {
    values: Values,
    definitions: Option<Vec<i16>>,
    repetitions: Option<Vec<i16>>,
}

pub fn chunk(values: Values) -> Chunk {
    Chunk {
        values,
        definitions: None,
        repetitions: None,
    }
}

pub fn numbers(values: &[i64]) -> Chunk {
    chunk(Values::Numbers(values.to_vec()))
}

pub fn bytes<T: AsRef<[u8]>>(values: &[T]) -> Chunk {
    let values = values.iter().map(|value| value.as_ref().to_vec());
    chunk(Values::Bytes(values.collect()))
}

impl Chunk {
    pub fn defined(mut self, levels: &[i16]) -> Self {
        self.definitions = Some(levels.to_vec());
        self
    }

    pub fn repeated(mut self, levels: &[i16]) -> Self {
        self.repetitions = Some(levels.to_vec());
        self
    }

    fn write(&self, writer: &mut ColumnWriter<'_>) {
        let definitions = self.definitions.as_deref();
        let repetitions = self.repetitions.as_deref();
        macro_rules! write_all {
            ($writer:ident, $values:ident, $convert:expr) => {{
                let values: Vec<_> = $values.iter().cloned().map($convert).collect();
                $writer
                    .write_batch(&values, definitions, repetitions)
                    .unwrap();
            }};
        }
        match (writer, &self.values) {
            (ColumnWriter::Int32ColumnWriter(writer), Values::Numbers(values)) => {
                write_all!(writer, values, |number| number as i32)
            }
            (ColumnWriter::Int64ColumnWriter(writer), Values::Numbers(values)) => {
                write_all!(writer, values, |number| number)
            }
            (ColumnWriter::FloatColumnWriter(writer), Values::Floats(values)) => {
                write_all!(writer, values, |number| number)
            }
            (ColumnWriter::ByteArrayColumnWriter(writer), Values::Bytes(values)) => {
                write_all!(writer, values, ByteArray::from)
            }
            (ColumnWriter::FixedLenByteArrayColumnWriter(writer), Values::Bytes(values)) => {
                write_all!(writer, values, FixedLenByteArray::from)
            }
            (ColumnWriter::Int96ColumnWriter(writer), Values::Bytes(values)) => {
                write_all!(writer, values, |bytes| {
                    let words = bytes.as_chunks::<4>().0.iter().copied();
                    Int96::from(words.map(u32::from_le_bytes).collect::<Vec<_>>())
                })
            }
            _ => panic!("the values do not have the column's type"),
        }
    }
}

/// Returns a file's bytes and its number of rows. `fields` is the inside of a Parquet message.
pub fn encode(
    fields: &str,
    row_groups: &[Vec<Chunk>],
    properties: WriterProperties,
) -> (Vec<u8>, u64) {
    let schema = parse_message_type(&format!("message table {{ {fields} }}")).unwrap();
    let mut content = Vec::new();
    let mut writer =
        SerializedFileWriter::new(&mut content, Arc::new(schema), Arc::new(properties)).unwrap();
    for chunks in row_groups {
        let mut row_group = writer.next_row_group().unwrap();
        for chunk in chunks {
            let mut column = row_group.next_column().unwrap().unwrap();
            chunk.write(column.untyped());
            column.close().unwrap();
        }
        row_group.close().unwrap();
    }
    let rows = writer.close().unwrap().file_metadata().num_rows();
    (content, rows as u64)
}

pub struct TestFile {
    pub input: InputFile,
    _folder: TempDir,
}

impl TestFile {
    pub async fn new(fields: &str, chunks: &[Chunk]) -> Self {
        let (content, rows) = encode(fields, &[chunks.to_vec()], WriterProperties::default());
        Self::with_content(&content, rows).await
    }

    pub async fn with_content(content: &[u8], record_count: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("input.parquet");
        std::fs::write(&path, content).unwrap();
        let location = Location::parse(path.to_str().unwrap()).unwrap();
        let stores = Stores::new(Default::default());
        let input = InputFile {
            store: stores.store_for(&location).await.unwrap(),
            location,
            size_bytes: content.len() as u64,
            record_count,
            constants: BTreeMap::new(),
            lineage: None,
        };
        Self {
            input,
            _folder: folder,
        }
    }

    pub async fn batches(&self, options: ReadOptions) -> Result<Vec<RecordBatch>, Error> {
        let input = Arc::new(self.input.clone());
        let mut files = open_files(vec![input], Arc::new(options), RESOURCES);
        let file = files.try_next().await?.unwrap();
        let mut batches = Vec::new();
        for index in 0..file.metadata.num_row_groups() {
            let row_group = file.clone().read_row_group(index, RESOURCES);
            batches.extend(row_group.try_collect::<Vec<_>>().await?);
        }
        Ok(batches)
    }

    /// Returns the rows, separated by ` | `, or the reason why the file is not rewritable.
    pub async fn show_with(&self, options: ReadOptions) -> String {
        let schema = options.schema.to_arrow();
        let keeps_dictionaries = options.keeps_dictionaries;
        match self.batches(options).await {
            Ok(batches) => {
                for batch in &batches {
                    assert!(keeps_dictionaries || batch.schema() == schema);
                    for column in batch.columns() {
                        column.to_data().validate_full().unwrap();
                    }
                }
                show_rows(&batches).join(" | ")
            }
            Err(error) => match error.kind {
                ErrorKind::NotRewritable(reason) => reason.to_owned(),
                _ => panic!("{error}"),
            },
        }
    }

    pub async fn show(&self, fields: &[Field]) -> String {
        self.show_with(options(fields)).await
    }
}

pub fn options(fields: &[Field]) -> ReadOptions {
    let fields = fields.to_vec();
    ReadOptions {
        schema: Arc::new(Schema::iceberg(fields)),
        name_mapping: None,
        keeps_dictionaries: false,
    }
}

pub fn optional(id: i32, field_type: Type) -> Field {
    Field::optional(id, &format!("field_{id}"), field_type)
}

pub fn required(id: i32, field_type: Type) -> Field {
    Field {
        is_required: true,
        ..optional(id, field_type)
    }
}

pub fn list(element: Field) -> Type {
    Type::List(Box::new(element))
}

pub fn map(key: Field, value: Field) -> Type {
    Type::Map {
        key: Box::new(key),
        value: Box::new(value),
    }
}

pub fn show_rows(batches: &[RecordBatch]) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in batches {
        for row in 0..batch.num_rows() {
            let values = batch.columns().iter().map(|column| show(column, row));
            rows.push(values.collect::<Vec<_>>().join(" "));
        }
    }
    rows
}

fn show(array: &dyn Array, row: usize) -> String {
    let show_all = |items: &dyn Array| {
        let items = (0..items.len()).map(|item| show(items, item));
        format!("[{}]", items.collect::<Vec<_>>().join(" "))
    };
    match array.data_type() {
        _ if array.is_null(row) => "null".to_owned(),
        DataType::Null => "null".to_owned(),
        DataType::Struct(_) => {
            let members = array.as_struct().columns().iter();
            let members: Vec<_> = members.map(|member| show(member, row)).collect();
            format!("{{{}}}", members.join(" "))
        }
        DataType::List(_) => show_all(&array.as_list::<i32>().value(row)),
        DataType::Map(..) => show_all(&array.as_map().value(row)),
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let key = show(dictionary.keys(), row).parse().unwrap();
            show(dictionary.values(), key)
        }
        DataType::Utf8 => array.as_string::<i32>().value(row).to_owned(),
        DataType::Binary => format!("{:?}", array.as_binary::<i32>().value(row)),
        DataType::FixedSizeBinary(_) => format!("{:?}", array.as_fixed_size_binary().value(row)),
        DataType::Float32 => array.as_primitive::<Float32Type>().value(row).to_string(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).to_string(),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().value_as_string(row),
        DataType::Int32 | DataType::Date32 => array.to_data().buffer::<i32>(0)[row].to_string(),
        _ => array.to_data().buffer::<i64>(0)[row].to_string(),
    }
}
