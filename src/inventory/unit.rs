//! Defines units, which are the rows of the inventory, with their metadata types and columns.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::common::{Failure, Reason};

/// The `metadata_key` of the unit that describes a table as a whole.
pub const GENERAL_INFO: &str = "GENERAL_INFO";
/// The `metadata_key` of units that belong to no partition.
pub const DEFAULT_SEGMENT: &str = "DEFAULT_SEGMENT";

/// The kind of thing that a unit describes. Each metadata type is stored in its own SQL table.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum MetadataType {
    /// A whole table. It is stored in `tables`.
    #[default]
    Table,
    /// A part of a table whose units are always overwritten together. It is stored in `segments`.
    Segment,
    /// A partition. It is stored in `partitions`.
    Partition,
    /// A data file or a delete file. It is stored in `files`.
    File,
    /// A row group of a Parquet file. It is stored in `row_groups`.
    RowGroup,
}

use MetadataType::{File, Partition, RowGroup, Segment, Table};

const ALL: &[MetadataType] = &[Table, Segment, Partition, File, RowGroup];
/// The metadata types whose units belong to a segment.
pub(super) const SEGMENT_TYPES: &[MetadataType] = &[Segment, Partition, File, RowGroup];

impl MetadataType {
    /// All metadata types, from the coarsest to the finest.
    pub const ALL: &[Self] = ALL;

    /// Returns the name of the SQL table that stores units of this type.
    pub fn table(self) -> &'static str {
        match self {
            Table => "tables",
            Segment => "segments",
            Partition => "partitions",
            File => "files",
            RowGroup => "row_groups",
        }
    }

    /// Returns the value that represents this type in the column `metadata_type`.
    fn stored_name(self) -> &'static str {
        match self {
            Table => "TABLE",
            Segment => "SEGMENT",
            Partition => "PARTITION",
            File => "FILE",
            RowGroup => "ROW_GROUP",
        }
    }

    /// Returns the columns of this type's SQL table.
    pub fn columns(self) -> impl Iterator<Item = Column> {
        Column::ALL
            .iter()
            .copied()
            .filter(move |column| column.is_in(self))
    }
}

/// Identifies the table that a unit describes. The field names are those of Apache Drill.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableKey {
    /// The name of the table's catalog.
    pub storage_plugin: String,
    /// The table's namespace.
    pub workspace: String,
    /// The table's name within its namespace.
    pub table_name: String,
}

impl TableKey {
    /// Creates a key from the names of a catalog, a namespace and a table.
    pub fn new(storage_plugin: &str, workspace: &str, table_name: &str) -> Self {
        Self {
            storage_plugin: storage_plugin.into(),
            workspace: workspace.into(),
            table_name: table_name.into(),
        }
    }
}

/// A non-null value of a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// Text or JSON. It is compared byte by byte.
    Text(String),
    /// A count, a size or a time.
    Integer(i64),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

/// The data type of a column. JSON is stored as text.
#[derive(Clone, Copy, PartialEq)]
pub enum ColumnType {
    Text,
    Json,
    Integer,
}

/// Converts between a field of [`Unit`] and the value of its column, where `None` is null.
pub(super) trait ColumnValue {
    fn to_value(&self) -> Option<Value>;

    /// A null or a value of the wrong type becomes the field's default value.
    fn from_value(value: Option<Value>) -> Self;
}

impl ColumnValue for Option<String> {
    fn to_value(&self) -> Option<Value> {
        self.clone().map(Value::Text)
    }

    fn from_value(value: Option<Value>) -> Self {
        if let Some(Value::Text(text)) = value {
            Some(text)
        } else {
            None
        }
    }
}

impl ColumnValue for Option<i64> {
    fn to_value(&self) -> Option<Value> {
        self.map(Value::Integer)
    }

    fn from_value(value: Option<Value>) -> Self {
        if let Some(Value::Integer(number)) = value {
            Some(number)
        } else {
            None
        }
    }
}

impl ColumnValue for String {
    fn to_value(&self) -> Option<Value> {
        Some(self.as_str().into())
    }

    fn from_value(value: Option<Value>) -> Self {
        Option::<Self>::from_value(value).unwrap_or_default()
    }
}

impl ColumnValue for MetadataType {
    fn to_value(&self) -> Option<Value> {
        Some(self.stored_name().into())
    }

    fn from_value(value: Option<Value>) -> Self {
        ALL.iter()
            .copied()
            .find(|kind| kind.to_value() == value)
            .unwrap_or_default()
    }
}

/// Generates [`Unit`] and [`Column`] from one list, so that they always agree.
///
/// Each entry has the form `field: RustType = ColumnVariant, DataType, metadata_types;`.
macro_rules! columns {
    ($($(#[$doc:meta])+ $field:ident: $type:ty = $column:ident, $column_type:ident, $kinds:expr;)+) => {
        /// One row of the inventory. A field must be `None` if the unit's metadata type does not
        /// have that column.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Unit {
            $($(#[$doc])+ pub $field: $type,)+
        }

        /// A column of one or more of the SQL tables.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Column {
            $($(#[$doc])+ $column,)+
        }

        impl Column {
            /// Every column.
            pub const ALL: &[Self] = &[$(Self::$column),+];

            /// Returns the column's name in SQL.
            pub fn name(self) -> &'static str {
                match self { $(Self::$column => stringify!($field),)+ }
            }

            /// Returns whether units of this metadata type have the column.
            pub fn is_in(self, kind: MetadataType) -> bool {
                match self { $(Self::$column => $kinds.contains(&kind),)+ }
            }

            pub(crate) fn column_type(self) -> ColumnType {
                match self { $(Self::$column => ColumnType::$column_type,)+ }
            }
        }

        impl Unit {
            /// Returns the value of a column, or `None` if it is null.
            pub fn get(&self, column: Column) -> Option<Value> {
                match column { $(Column::$column => self.$field.to_value(),)+ }
            }

            pub(super) fn set(&mut self, column: Column, value: Option<Value>) {
                match column {
                    $(Column::$column => self.$field = ColumnValue::from_value(value),)+
                }
            }
        }
    };
}

columns! {
    /// The name of the table's catalog.
    storage_plugin: String = StoragePlugin, Text, ALL;
    /// The table's namespace.
    workspace: String = Workspace, Text, ALL;
    /// The table's name.
    table_name: String = TableName, Text, ALL;
    /// The segment that the unit belongs to. For a table's unit, it is [`GENERAL_INFO`].
    metadata_key: String = MetadataKey, Text, ALL;
    /// Identifies the unit among those of the same metadata type and segment. It is required for
    /// all units except a table's.
    metadata_identifier: Option<String> = MetadataIdentifier, Text, SEGMENT_TYPES;
    /// The kind of thing that the unit describes.
    metadata_type: MetadataType = MetadataType, Text, ALL;
    /// The directory of the table or the file.
    location: Option<String> = Location, Text, [Table, Segment, File, RowGroup];
    /// The file's location.
    path: Option<String> = Path, Text, [Segment, File, RowGroup];
    /// The size in bytes.
    size_bytes: Option<i64> = SizeBytes, Integer, ALL;
    /// The number of rows, including those that are marked as deleted.
    row_count: Option<i64> = RowCount, Integer, ALL;
    /// The number of rows that position deletes and deletion vectors mark as deleted.
    deleted_row_count: Option<i64> = DeletedRowCount, Integer, [Table, Segment, Partition, File];
    /// The number of files, including delete files.
    file_count: Option<i64> = FileCount, Integer, [Table, Segment, Partition];
    /// The number of delete files.
    delete_file_count: Option<i64> = DeleteFileCount, Integer, [Table, Segment, Partition];
    /// The time of the last modification, in milliseconds since the epoch.
    last_modified_time: Option<i64> = LastModifiedTime, Integer, ALL;
    /// The table's format.
    table_type: Option<String> = TableType, Text, [Table];
    /// The table's UUID.
    table_uuid: Option<String> = TableUuid, Text, [Table];
    /// The snapshot or version of the table that the inventory describes.
    version: Option<String> = Version, Text, [Table];
    /// The table's owner.
    owner: Option<String> = Owner, Text, [Table];
    /// The names of the partition fields, as a JSON array.
    partition_keys: Option<String> = PartitionKeys, Json, [Table];
    /// The columns that have statistics, as a JSON array.
    interesting_columns: Option<String> = InterestingColumns, Json, [Table];
    /// The partition field that defines a segment, or the last field of a partition.
    column: Option<String> = Column, Text, [Segment, Partition];
    /// The partition values, as a JSON object.
    partition_values: Option<String> = PartitionValues, Json, [Segment, Partition, File];
    /// The locations of the files, as a JSON array.
    locations: Option<String> = Locations, Json, [Segment, Partition];
    /// Whether the file holds data or deletes.
    content: Option<String> = Content, Text, [File];
    /// The file's format.
    file_format: Option<String> = FileFormat, Text, [File];
    /// The zero-based index of the row group in its file.
    row_group_index: Option<i64> = RowGroupIndex, Integer, [RowGroup];
    /// The fraction of the row group that each host stores, as a JSON object.
    host_affinity: Option<String> = HostAffinity, Json, [RowGroup];
    /// The schema, as JSON.
    schema: Option<String> = Schema, Json, ALL;
    /// Each column's statistics, as a JSON object.
    columns_statistics: Option<String> = ColumnsStatistics, Json, ALL;
    /// Other statistics, as a JSON array.
    metadata_statistics: Option<String> = MetadataStatistics, Json, ALL;
    /// Free-form text.
    additional_metadata: Option<String> = AdditionalMetadata, Text, ALL;
    /// A value that `updateInventory` compares to find the tables and segments that have changed.
    fingerprint: Option<String> = Fingerprint, Text, [Table, Segment];
}

impl Column {
    /// Returns the failure for an invalid value. `problem` continues "The column <name> ".
    fn invalid_value(self, problem: &str) -> Failure {
        let message = format!("The column {} {problem}.", self.name());
        Failure::new(Reason::InvalidSpec, message)
    }

    /// Fails if `value` has the wrong type or contains a NUL character. PostgreSQL rejects such
    /// values and SQLite does not, so this check makes both behave alike.
    pub(super) fn validate_value(self, value: &Value) -> Result<(), Failure> {
        match (self.column_type(), value) {
            (ColumnType::Integer, Value::Integer(_)) => Ok(()),
            (ColumnType::Integer, _) => {
                Err(self.invalid_value("holds integers, but the value is text"))
            }
            (_, Value::Integer(_)) => {
                Err(self.invalid_value("holds text, but the value is an integer"))
            }
            (_, Value::Text(text)) if text.contains('\0') => {
                Err(self.invalid_value("cannot hold a NUL character. Remove it from the value"))
            }
            (_, Value::Text(_)) => Ok(()),
        }
    }
}

impl Unit {
    /// Creates the unit that describes a table as a whole. Only its key is set.
    pub fn table(table: &TableKey) -> Self {
        Self {
            metadata_identifier: None,
            ..Self::new(Table, table, GENERAL_INFO, "")
        }
    }

    /// Creates a unit in the segment `metadata_key`. Only its key is set.
    pub fn new(
        kind: MetadataType,
        table: &TableKey,
        metadata_key: &str,
        metadata_identifier: &str,
    ) -> Self {
        let TableKey {
            storage_plugin,
            workspace,
            table_name,
        } = table.clone();
        Self {
            storage_plugin,
            workspace,
            table_name,
            metadata_key: metadata_key.to_owned(),
            metadata_identifier: Some(metadata_identifier.to_owned()),
            metadata_type: kind,
            ..Default::default()
        }
    }

    /// Returns the key of the table that this unit describes.
    pub fn table_key(&self) -> TableKey {
        TableKey::new(&self.storage_plugin, &self.workspace, &self.table_name)
    }

    /// Fails if the unit's key is incomplete, if it sets a column that its metadata type does not
    /// have, or if a value does not suit its column.
    pub(super) fn validate(&self) -> Result<(), Failure> {
        let kind = self.metadata_type;
        let sql_table = kind.table();
        if kind != Table && self.metadata_identifier.is_none() {
            let problem = format!("is part of the key of the SQL table {sql_table}. Set it");
            return Err(Column::MetadataIdentifier.invalid_value(&problem));
        }
        for &column in Column::ALL {
            let Some(value) = self.get(column) else {
                continue;
            };
            column.validate_value(&value)?;
            if !column.is_in(kind) {
                let problem = format!("is not in the SQL table {sql_table}. Leave it unset");
                return Err(column.invalid_value(&problem));
            }
            if column.column_type() == ColumnType::Json
                && let Value::Text(json) = &value
                && let Err(error) = serde_json::from_str::<IgnoredAny>(json)
            {
                let problem = format!("holds JSON, but the value is not valid JSON: {error}");
                return Err(column.invalid_value(&problem));
            }
        }
        Ok(())
    }
}
