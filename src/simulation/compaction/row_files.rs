//! Tiny data files and delete files.
//!
//! They are written and read with the column and record APIs of `parquet`, so that the oracle
//! depends neither on Arrow nor on the product's readers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::schema::parser::parse_message_type;
use roaring::RoaringTreemap;
use serde_json::{Value, json};

// The field ids of the table's columns.
pub const ID: i32 = 1;
pub const CATEGORY: i32 = 2;
pub const PAYLOAD: i32 = 3;

// The field ids that the Iceberg specification reserves.
pub const FILE_PATH: i32 = 2_147_483_546;
pub const POSITION: i32 = 2_147_483_545;
const ROW_POSITION: i32 = 2_147_483_645;
const ROW_ID: i32 = 2_147_483_540;
const LAST_UPDATED: i32 = 2_147_483_539;

const PUFFIN_MAGIC: &[u8] = b"PFA1";
const PUFFIN_FLAGS: [u8; 4] = [0; 4];
const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];
/// A deletion vector's bitmap follows its length and its magic bytes.
const VECTOR_HEADER_BYTES: usize = 8;

/// The values of a row in the table's columns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// The key of upserts. Appends do not keep it unique.
    pub id: i64,
    /// The partition column. All rows with the same id have the same category.
    pub category: Option<String>,
    /// No two rows that writers create have the same payload, so it identifies a row.
    pub payload: String,
}

/// A row, with the lineage that format version 3 gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct TrackedRow {
    pub row: Row,
    pub row_id: Option<i64>,
    pub last_updated: Option<i64>,
}

impl From<Row> for TrackedRow {
    fn from(row: Row) -> Self {
        Self {
            row,
            row_id: None,
            last_updated: None,
        }
    }
}

/// One row of any Parquet file, by field id.
pub struct Record(BTreeMap<i32, Field>);

impl Record {
    pub fn long(&self, id: i32) -> Option<i64> {
        match self.0.get(&id)? {
            Field::Long(value) => Some(*value),
            _ => None,
        }
    }

    pub fn text(&self, id: i32) -> Option<&str> {
        match self.0.get(&id)? {
            Field::Str(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the row of a data file, with only the lineage that the file itself stores. Returns
    /// `None` if a required value is missing.
    pub fn to_row(&self) -> Option<TrackedRow> {
        let row = Row {
            id: self.long(ID)?,
            category: self.text(CATEGORY).map(str::to_owned),
            payload: self.text(PAYLOAD)?.to_owned(),
        };
        Some(TrackedRow {
            row,
            row_id: self.long(ROW_ID),
            last_updated: self.long(LAST_UPDATED),
        })
    }
}

pub fn read_parquet(content: Bytes) -> Result<Vec<Record>, ParquetError> {
    let reader = SerializedFileReader::new(content)?;
    let columns = reader.metadata().file_metadata().schema().get_fields();
    let mut records = Vec::new();
    for row in reader.get_row_iter(None)? {
        let ids = columns.iter().map(|column| column.get_basic_info().id());
        let fields = row?.into_columns().into_iter().map(|(_, field)| field);
        records.push(Record(ids.zip(fields).collect()));
    }
    Ok(records)
}

enum Values {
    Longs(Vec<i64>),
    Texts(Vec<ByteArray>),
}

struct Column {
    /// The column in the syntax of a Parquet message type.
    declaration: String,
    definition_levels: Vec<i16>,
    /// The values that are not null.
    values: Values,
}

impl Column {
    fn longs(repetition: &str, name: &str, id: i32, values: Vec<Option<i64>>) -> Self {
        Self {
            declaration: format!("{repetition} int64 {name} = {id};"),
            definition_levels: values.iter().map(|value| value.is_some().into()).collect(),
            values: Values::Longs(values.into_iter().flatten().collect()),
        }
    }

    fn texts(repetition: &str, name: &str, id: i32, values: Vec<Option<&str>>) -> Self {
        Self {
            declaration: format!("{repetition} binary {name} (STRING) = {id};"),
            definition_levels: values.iter().map(|value| value.is_some().into()).collect(),
            values: Values::Texts(values.into_iter().flatten().map(ByteArray::from).collect()),
        }
    }
}

fn write_parquet(columns: &[Column]) -> Bytes {
    let declarations: String = columns.iter().map(|column| &*column.declaration).collect();
    let schema = parse_message_type(&format!("message table {{ {declarations} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let mut row_group = file.next_row_group().unwrap();
    for column in columns {
        let mut chunk = row_group.next_column().unwrap().unwrap();
        let levels = Some(column.definition_levels.as_slice());
        let written = match &column.values {
            Values::Longs(values) => chunk.typed::<Int64Type>().write_batch(values, levels, None),
            Values::Texts(values) => {
                let writer = chunk.typed::<ByteArrayType>();
                writer.write_batch(values, levels, None)
            }
        };
        written.unwrap();
        chunk.close().unwrap();
    }
    row_group.close().unwrap();
    file.into_inner().unwrap().into()
}

/// Writes a data file. It has the lineage columns only if a row already has a row id.
pub fn write_data(rows: &[TrackedRow]) -> Bytes {
    let values = || rows.iter().map(|tracked| &tracked.row);
    let ids = values().map(|row| Some(row.id)).collect();
    let categories = values().map(|row| row.category.as_deref()).collect();
    let payloads = values().map(|row| Some(row.payload.as_str())).collect();
    let mut columns = vec![
        Column::longs("required", "id", ID, ids),
        Column::texts("optional", "category", CATEGORY, categories),
        Column::texts("required", "payload", PAYLOAD, payloads),
    ];
    if rows.iter().any(|row| row.row_id.is_some()) {
        let row_ids = rows.iter().map(|row| row.row_id).collect();
        columns.push(Column::longs("optional", "_row_id", ROW_ID, row_ids));
        let name = "_last_updated_sequence_number";
        let numbers = rows.iter().map(|row| row.last_updated).collect();
        columns.push(Column::longs("optional", name, LAST_UPDATED, numbers));
    }
    write_parquet(&columns)
}

pub fn write_equality_deletes(ids: &BTreeSet<i64>) -> Bytes {
    let ids = ids.iter().copied().map(Some).collect();
    write_parquet(&[Column::longs("required", "id", ID, ids)])
}

/// Positions of rows, by the path of their data file.
pub type Positions = BTreeMap<String, BTreeSet<u64>>;

pub fn write_position_deletes(deletes: &Positions) -> Bytes {
    let mut paths = Vec::new();
    let mut positions = Vec::new();
    for (path, of_file) in deletes {
        for position in of_file {
            paths.push(Some(path.as_str()));
            positions.push(Some(*position as i64));
        }
    }
    write_parquet(&[
        Column::texts("required", "file_path", FILE_PATH, paths),
        Column::longs("required", "pos", POSITION, positions),
    ])
}

/// Returns a deletion vector with its length, its magic and its checksum.
pub fn frame_vector(bitmap: &RoaringTreemap) -> Vec<u8> {
    let mut vector = VECTOR_MAGIC.to_vec();
    bitmap.serialize_into(&mut vector).unwrap();
    let length = (vector.len() as u32).to_be_bytes();
    let checksum = crc32fast::hash(&vector).to_be_bytes();
    [&length[..], &vector, &checksum].concat()
}

/// Writes a Puffin file with a deletion vector for each data file. It also returns the metadata of
/// those blobs, in the same order.
pub fn write_vectors(deletes: &Positions) -> (Bytes, Vec<Value>) {
    let mut file = PUFFIN_MAGIC.to_vec();
    let mut blobs = Vec::new();
    for (path, positions) in deletes {
        let bitmap: RoaringTreemap = positions.iter().copied().collect();
        let offset = file.len();
        file.extend(frame_vector(&bitmap));
        blobs.push(json!({
            "type": "deletion-vector-v1",
            "fields": [ROW_POSITION],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": offset,
            "length": file.len() - offset,
            "properties": {"referenced-data-file": path, "cardinality": bitmap.len().to_string()},
        }));
    }
    let footer = json!({"blobs": blobs}).to_string();
    file.extend(PUFFIN_MAGIC);
    file.extend(footer.as_bytes());
    file.extend((footer.len() as u32).to_le_bytes());
    file.extend(PUFFIN_FLAGS);
    file.extend(PUFFIN_MAGIC);
    (file.into(), blobs)
}

/// Returns the positions in the deletion vector that starts at `offset` of a Puffin file.
pub fn read_vector(content: &[u8], offset: usize) -> Option<BTreeSet<u64>> {
    let bitmap = content.get(offset + VECTOR_HEADER_BYTES..)?;
    let bitmap = RoaringTreemap::deserialize_from(bitmap).ok()?;
    Some(bitmap.iter().collect())
}
