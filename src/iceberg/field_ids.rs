//! The field ids that the Iceberg specification assigns to the fields of its own files.
//!
//! Writers disagree on some field names, so every reader and writer goes by these ids.

/// The fields of a `manifest_file` record, which is one entry of a manifest list.
pub mod manifest_file {
    pub const MANIFEST_PATH: i64 = 500;
    pub const MANIFEST_LENGTH: i64 = 501;
    pub const PARTITION_SPEC_ID: i64 = 502;
    pub const ADDED_SNAPSHOT_ID: i64 = 503;
    pub const ADDED_FILES_COUNT: i64 = 504;
    pub const EXISTING_FILES_COUNT: i64 = 505;
    pub const DELETED_FILES_COUNT: i64 = 506;
    pub const PARTITIONS: i64 = 507;
    pub const ADDED_ROWS_COUNT: i64 = 512;
    pub const EXISTING_ROWS_COUNT: i64 = 513;
    pub const DELETED_ROWS_COUNT: i64 = 514;
    pub const SEQUENCE_NUMBER: i64 = 515;
    pub const MIN_SEQUENCE_NUMBER: i64 = 516;
    pub const CONTENT: i64 = 517;
    pub const KEY_METADATA: i64 = 519;
    pub const FIRST_ROW_ID: i64 = 520;
}

/// The `field_summary` record, which describes one partition field of a manifest.
pub mod field_summary {
    pub const ELEMENT: i64 = 508;
    pub const CONTAINS_NULL: i64 = 509;
    pub const LOWER_BOUND: i64 = 510;
    pub const UPPER_BOUND: i64 = 511;
    pub const CONTAINS_NAN: i64 = 518;
}

/// The fields of a `manifest_entry` record, which is one entry of a manifest.
pub mod manifest_entry {
    pub const STATUS: i64 = 0;
    pub const SNAPSHOT_ID: i64 = 1;
    pub const DATA_FILE: i64 = 2;
    pub const SEQUENCE_NUMBER: i64 = 3;
    pub const FILE_SEQUENCE_NUMBER: i64 = 4;
}

/// The fields of the `data_file` record inside a manifest entry.
pub mod data_file {
    pub const FILE_PATH: i64 = 100;
    pub const FILE_FORMAT: i64 = 101;
    pub const PARTITION: i64 = 102;
    pub const RECORD_COUNT: i64 = 103;
    pub const FILE_SIZE_IN_BYTES: i64 = 104;
    pub const BLOCK_SIZE_IN_BYTES: i64 = 105;
    pub const FILE_ORDINAL: i64 = 106;
    pub const SORT_COLUMNS: i64 = 107;
    pub const COLUMN_SIZES: i64 = 108;
    pub const VALUE_COUNTS: i64 = 109;
    pub const NULL_VALUE_COUNTS: i64 = 110;
    pub const DISTINCT_COUNTS: i64 = 111;
    pub const LOWER_BOUNDS: i64 = 125;
    pub const UPPER_BOUNDS: i64 = 128;
    pub const KEY_METADATA: i64 = 131;
    pub const SPLIT_OFFSETS: i64 = 132;
    pub const CONTENT: i64 = 134;
    pub const EQUALITY_IDS: i64 = 135;
    pub const NAN_VALUE_COUNTS: i64 = 137;
    pub const SORT_ORDER_ID: i64 = 140;
    pub const SPEC_ID: i64 = 141;
    pub const FIRST_ROW_ID: i64 = 142;
    pub const REFERENCED_DATA_FILE: i64 = 143;
    pub const CONTENT_OFFSET: i64 = 144;
    pub const CONTENT_SIZE_IN_BYTES: i64 = 145;
}

/// The keys of the maps in `data_file`, and the elements of its lists. The id of a map's value is
/// the one after that of its key.
pub mod data_file_item {
    pub const COLUMN_SIZES_KEY: i64 = 117;
    pub const VALUE_COUNTS_KEY: i64 = 119;
    pub const NULL_VALUE_COUNTS_KEY: i64 = 121;
    pub const LOWER_BOUNDS_KEY: i64 = 126;
    pub const UPPER_BOUNDS_KEY: i64 = 129;
    pub const SPLIT_OFFSETS_ELEMENT: i64 = 133;
    pub const EQUALITY_IDS_ELEMENT: i64 = 136;
    pub const NAN_VALUE_COUNTS_KEY: i64 = 138;
}

/// The columns of a position delete file.
pub mod position_delete {
    pub const FILE_PATH: i64 = 2_147_483_546;
    pub const POS: i64 = 2_147_483_545;
}
