//! Limits on the size and depth of the files that Lakewarden reads.
//!
//! They prevent a corrupt or malicious file from exhausting memory. `docs/reference/limits.md`
//! lists them.

use std::fmt;

use super::{Error, ErrorKind};

/// An upper bound, with the words that describe it in a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    /// The largest allowed value. Sizes are in bytes.
    pub max: u64,
    /// The unit in which messages show the value.
    unit: &'static str,
    /// The phrase that follows the unit in a message, such as "in a manifest".
    scope: &'static str,
}

const MIB: u64 = 1 << 20;

const fn mib(mebibytes: u64, scope: &'static str) -> Limit {
    Limit {
        max: mebibytes * MIB,
        unit: "MiB",
        scope,
    }
}

pub const FILE_BYTES: Limit = mib(
    512,
    "for metadata, a manifest, a position delete file or a file of a Delta log",
);
pub const JSON_DEPTH: Limit = Limit {
    max: 127,
    unit: "levels",
    scope: "of nesting in JSON",
};
/// Iceberg's Java library writes blocks of 64 KB, but some writers put a whole manifest into one.
pub const AVRO_BLOCK_BYTES: Limit = mib(256, "for an inflated Avro block");
pub const AVRO_FILE_BYTES: Limit = mib(4096, "for an inflated Avro file");
/// For comparison, the schema of a typical manifest has 4 KB, 5 levels and about 100 types.
pub const AVRO_SCHEMA_BYTES: Limit = mib(4, "for an Avro schema");
pub const AVRO_DEPTH: Limit = Limit {
    max: 64,
    unit: "levels",
    scope: "of nesting in an Avro schema",
};
pub const AVRO_TYPES: Limit = Limit {
    max: 50_000,
    unit: "types",
    scope: "in an Avro schema",
};
pub const MANIFESTS: Limit = Limit {
    max: 1_000_000,
    unit: "manifests",
    scope: "in a manifest list",
};
pub const MANIFEST_ENTRIES: Limit = Limit {
    max: 4_000_000,
    unit: "entries",
    scope: "in a manifest",
};
pub const DELETE_ROWS: Limit = Limit {
    max: 100_000_000,
    unit: "rows",
    scope: "in an Avro position delete file",
};
pub const PUFFIN_FOOTER_BYTES: Limit = mib(64, "for a Puffin footer");
pub const PARQUET_FOOTER_BYTES: Limit = mib(64, "for a Parquet footer");

impl Limit {
    /// Returns this limit as the error if `value` exceeds it.
    pub fn check(self, value: u64) -> Result<(), Self> {
        if value > self.max { Err(self) } else { Ok(()) }
    }

    /// Returns the error that reports that `file` exceeds this limit.
    pub fn to_error(self, file: &dyn fmt::Display) -> Error {
        Error::new(ErrorKind::LimitExceeded, format!("{file} exceeds {self}.")).with_hint(
            "If the file is not corrupt, use the table's engine to expire snapshots or to rewrite \
             the file.",
        )
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = if self.unit == "MiB" {
            self.max / MIB
        } else {
            self.max
        };
        write!(
            formatter,
            "Lakewarden's limit of {amount} {} {}",
            self.unit, self.scope
        )
    }
}
