//! Finds out whether Spark wrote a file's dates and timestamps in the hybrid Julian calendar.

use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::Type as ParquetType;

/// Spark sets these keys if it has been configured to write the legacy calendar.
const LEGACY_KEYS: [&str; 2] = [
    "org.apache.spark.legacyDateTime",
    "org.apache.spark.legacyINT96",
];
/// The footer key by which Spark knows which calendar its own earlier versions have used.
pub const SPARK_VERSION_KEY: &str = "org.apache.spark.version";
/// The first versions of Spark that write the Gregorian calendar. Spark compares them as text.
const GREGORIAN_VERSION: &str = "3.0.0";
pub const GREGORIAN_INT96_VERSION: &str = "3.1.0";

/// Which values of a file are in the legacy calendar.
#[derive(Clone, Copy)]
pub enum LegacyCalendar {
    None,
    Int96Timestamps,
    All,
}

impl LegacyCalendar {
    /// Spark reads a Delta table with its own Parquet reader, which also goes by the version of
    /// Spark that wrote the file. No Iceberg reader does.
    pub fn of(metadata: &ParquetMetaData, is_delta: bool) -> Self {
        let entries = metadata.file_metadata().key_value_metadata();
        let mut calendar = Self::None;
        for entry in entries.into_iter().flatten() {
            if LEGACY_KEYS.contains(&entry.key.as_str()) {
                return Self::All;
            }
            if is_delta && entry.key == SPARK_VERSION_KEY {
                calendar = match entry.value.as_deref() {
                    Some(version) if version < GREGORIAN_VERSION => Self::All,
                    Some(version) if version < GREGORIAN_INT96_VERSION => Self::Int96Timestamps,
                    _ => Self::None,
                };
            }
        }
        calendar
    }

    pub fn applies_to(self, column: &ParquetType) -> bool {
        match self {
            Self::None => false,
            Self::Int96Timestamps => column.get_physical_type() == Physical::INT96,
            Self::All => true,
        }
    }
}
