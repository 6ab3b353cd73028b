//! The five kinds of unit, and their columns.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::common::{Failure, Reason};

/// The `metadata_key` of a table's own unit.
pub const GENERAL_INFO: &str = "GENERAL_INFO";
/// The `metadata_key` of what lies in no partition.
pub const DEFAULT_SEGMENT: &str = "DEFAULT_SEGMENT";

/// A kind of unit. Each has a SQL table of its own.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum MetadataType {
    /// In `tables`.
    #[default]
    Table,
    /// In `segments`: the part of a table that is overwritten as one.
    Segment,
    /// In `partitions`.
    Partition,
    /// In `files`.
    File,
    /// In `row_groups`.
    RowGroup,
}

use MetadataType::{File, Partition, RowGroup, Segment, Table};

const ALL: &[MetadataType] = &[Table, Segment, Partition, File, RowGroup];
/// Those that lie in a segment.
pub(super) const PARTS: &[MetadataType] = &[Segment, Partition, File, RowGroup];

impl MetadataType {
    /// Every kind, from the largest down.
    pub const ALL: &[Self] = ALL;

    /// The SQL table that holds this kind.
    pub fn table(self) -> &'static str {
        self.names().0
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Table => ("tables", "TABLE"),
            Segment => ("segments", "SEGMENT"),
            Partition => ("partitions", "PARTITION"),
            File => ("files", "FILE"),
            RowGroup => ("row_groups", "ROW_GROUP"),
        }
    }

    /// The columns of its SQL table.
    pub fn columns(self) -> impl Iterator<Item = Column> {
        Column::ALL
            .iter()
            .copied()
            .filter(move |column| column.is_in(self))
    }
}

/// Which table a unit describes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableKey {
    /// The catalog.
    pub storage_plugin: String,
    /// The namespace.
    pub workspace: String,
    /// The table's name in it.
    pub table_name: String,
}

impl TableKey {
    /// From a catalog, a namespace and a name.
    pub fn new(storage_plugin: &str, workspace: &str, table_name: &str) -> Self {
        Self {
            storage_plugin: storage_plugin.into(),
            workspace: workspace.into(),
            table_name: table_name.into(),
        }
    }
}

/// What a column holds, unless it is null.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// Text or JSON, which compares byte by byte.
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

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Text,
    Json,
    Integer,
}

/// A Rust type that stands for a column.
pub(super) trait Field {
    fn to_value(&self) -> Option<Value>;
    fn from_value(value: Option<Value>) -> Self;
}

impl Field for Option<String> {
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

impl Field for Option<i64> {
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

impl Field for String {
    fn to_value(&self) -> Option<Value> {
        Some(self.as_str().into())
    }

    fn from_value(value: Option<Value>) -> Self {
        Option::<Self>::from_value(value).unwrap_or_default()
    }
}

impl Field for MetadataType {
    fn to_value(&self) -> Option<Value> {
        Some(self.names().1.into())
    }

    fn from_value(value: Option<Value>) -> Self {
        ALL.iter()
            .copied()
            .find(|kind| kind.to_value() == value)
            .unwrap_or_default()
    }
}

/// Makes [`Unit`] and [`Column`] from one list, so that they cannot drift apart.
macro_rules! columns {
    ($($(#[$doc:meta])+ $field:ident: $type:ty = $column:ident, $shape:ident, $kinds:expr;)+) => {
        /// One row of the inventory. A field that its kind has no column for must stay `None`.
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

            /// Its name in SQL.
            pub fn name(self) -> &'static str {
                match self { $(Self::$column => stringify!($field),)+ }
            }

            /// Whether units of this kind have it.
            pub fn is_in(self, kind: MetadataType) -> bool {
                match self { $(Self::$column => $kinds.contains(&kind),)+ }
            }

            pub(crate) fn shape(self) -> Shape {
                match self { $(Self::$column => Shape::$shape,)+ }
            }
        }

        impl Unit {
            /// `None` for null.
            pub fn get(&self, column: Column) -> Option<Value> {
                match column { $(Column::$column => self.$field.to_value(),)+ }
            }

            pub(super) fn set(&mut self, column: Column, value: Option<Value>) {
                match column { $(Column::$column => self.$field = Field::from_value(value),)+ }
            }
        }
    };
}

columns! {
    /// The catalog.
    storage_plugin: String = StoragePlugin, Text, ALL;
    /// The table's namespace.
    workspace: String = Workspace, Text, ALL;
    /// The table's name.
    table_name: String = TableName, Text, ALL;
    /// The segment that it lies in, or for a table [`GENERAL_INFO`].
    metadata_key: String = MetadataKey, Text, ALL;
    /// Tells it from the other units of its kind and segment. Only a table has none.
    metadata_identifier: Option<String> = MetadataIdentifier, Text, PARTS;
    /// Its kind.
    metadata_type: MetadataType = MetadataType, Text, ALL;
    /// Its directory.
    location: Option<String> = Location, Text, [Table, Segment, File, RowGroup];
    /// The file's location.
    path: Option<String> = Path, Text, [Segment, File, RowGroup];
    /// Its size in bytes.
    size_bytes: Option<i64> = SizeBytes, Integer, ALL;
    /// Its rows, those that are marked as deleted included.
    row_count: Option<i64> = RowCount, Integer, ALL;
    /// The rows that position deletes and deletion vectors mark.
    deleted_row_count: Option<i64> = DeletedRowCount, Integer, [Table, Segment, Partition, File];
    /// Its files.
    file_count: Option<i64> = FileCount, Integer, [Table, Segment, Partition];
    /// Those of them that are delete files.
    delete_file_count: Option<i64> = DeleteFileCount, Integer, [Table, Segment, Partition];
    /// In milliseconds since 1970.
    last_modified_time: Option<i64> = LastModifiedTime, Integer, ALL;
    /// The table's format.
    table_type: Option<String> = TableType, Text, [Table];
    /// The table's UUID.
    table_uuid: Option<String> = TableUuid, Text, [Table];
    /// The snapshot or version that is recorded.
    version: Option<String> = Version, Text, [Table];
    /// The table's owner.
    owner: Option<String> = Owner, Text, [Table];
    /// The names of the partition fields, as a JSON array.
    partition_keys: Option<String> = PartitionKeys, Json, [Table];
    /// The columns that have statistics, as a JSON array.
    interesting_columns: Option<String> = InterestingColumns, Json, [Table];
    /// The partition field that it is a value of.
    column: Option<String> = Column, Text, [Segment, Partition];
    /// Its partition, as a JSON object.
    partition_values: Option<String> = PartitionValues, Json, [Segment, Partition, File];
    /// The places of its files, as a JSON array.
    locations: Option<String> = Locations, Json, [Segment, Partition];
    /// Whether the file holds data or deletes.
    content: Option<String> = Content, Text, [File];
    /// The file's format.
    file_format: Option<String> = FileFormat, Text, [File];
    /// The row group's place in its file, from 0.
    row_group_index: Option<i64> = RowGroupIndex, Integer, [RowGroup];
    /// The share of the row group that each host has, as a JSON object.
    host_affinity: Option<String> = HostAffinity, Json, [RowGroup];
    /// Its schema, as JSON.
    schema: Option<String> = Schema, Json, ALL;
    /// Each column's statistics, as a JSON object.
    columns_statistics: Option<String> = ColumnsStatistics, Json, ALL;
    /// Other statistics, as a JSON array.
    metadata_statistics: Option<String> = MetadataStatistics, Json, ALL;
    /// Any text.
    additional_metadata: Option<String> = AdditionalMetadata, Text, ALL;
    /// By this, `updateInventory` tells what has changed.
    fingerprint: Option<String> = Fingerprint, Text, [Table, Segment];
}

impl Column {
    pub(super) fn refusal(self, problem: &str) -> Failure {
        Failure::new(
            Reason::InvalidSpec,
            format!("The column {} {problem}.", self.name()),
        )
    }

    /// SQLite would take what PostgreSQL does not.
    pub(super) fn check(self, value: &Value) -> Result<(), Failure> {
        match (self.shape(), value) {
            (Shape::Integer, Value::Integer(_)) => Ok(()),
            (Shape::Integer, _) => Err(self.refusal("holds integers: give one")),
            (_, Value::Integer(_)) => Err(self.refusal("holds text: give some")),
            (_, Value::Text(text)) if text.contains('\0') => {
                Err(self.refusal("cannot hold a NUL: leave it out"))
            }
            (_, Value::Text(_)) => Ok(()),
        }
    }
}

impl Unit {
    /// A table's own unit, with nothing but its key.
    pub fn table(table: &TableKey) -> Self {
        Self {
            metadata_identifier: None,
            ..Self::new(Table, table, GENERAL_INFO, "")
        }
    }

    /// A unit in a segment, with nothing but its key.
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

    /// The table that it describes.
    pub fn table_key(&self) -> TableKey {
        TableKey::new(&self.storage_plugin, &self.workspace, &self.table_name)
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        let kind = self.metadata_type;
        if kind != Table && self.metadata_identifier.is_none() {
            return Err(Column::MetadataIdentifier
                .refusal(&format!("is part of the key of {}: set it", kind.table())));
        }
        for (column, value) in Column::ALL
            .iter()
            .filter_map(|column| Some((*column, self.get(*column)?)))
        {
            column.check(&value)?;
            if !column.is_in(kind) {
                return Err(column.refusal(&format!("is not in {}: leave it unset", kind.table())));
            }
            if let (Shape::Json, Value::Text(json)) = (column.shape(), &value) {
                serde_json::from_str::<IgnoredAny>(json)
                    .map_err(|error| column.refusal(&format!("holds JSON: {error}")))?;
            }
        }
        Ok(())
    }
}
