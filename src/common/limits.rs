//! The most that is read of anything. `docs/safety.md` lists these.

use std::fmt;

use super::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub most: u64,
    unit: &'static str,
    of: &'static str,
}

const MIB: u64 = 1 << 20;

const fn mib(most: u64, of: &'static str) -> Limit {
    Limit {
        most: most * MIB,
        unit: "MiB",
        of,
    }
}

pub const FILE_BYTES: Limit = mib(
    512,
    "for metadata, a manifest, a position delete file or a file of a Delta log",
);
pub const JSON_DEPTH: Limit = Limit {
    most: 127,
    unit: "levels",
    of: "of nesting in JSON",
};
/// Java writes blocks of 64 KB, but some writers put a whole manifest into one.
pub const AVRO_BLOCK_BYTES: Limit = mib(256, "for an inflated Avro block");
pub const AVRO_FILE_BYTES: Limit = mib(4096, "for an inflated Avro file");
/// A manifest's schema has 4 KB, is 5 deep, and has about 100 types.
pub const AVRO_SCHEMA_BYTES: Limit = mib(4, "for an Avro schema");
pub const AVRO_DEPTH: Limit = Limit {
    most: 64,
    unit: "levels",
    of: "of nesting in an Avro schema",
};
pub const AVRO_TYPES: Limit = Limit {
    most: 50_000,
    unit: "types",
    of: "in an Avro schema",
};
pub const MANIFESTS: Limit = Limit {
    most: 1_000_000,
    unit: "manifests",
    of: "in a manifest list",
};
pub const MANIFEST_ENTRIES: Limit = Limit {
    most: 4_000_000,
    unit: "entries",
    of: "in a manifest",
};
pub const DELETE_ROWS: Limit = Limit {
    most: 100_000_000,
    unit: "rows",
    of: "in an Avro position delete file",
};
pub const PUFFIN_FOOTER_BYTES: Limit = mib(64, "for a Puffin footer");
pub const PARQUET_FOOTER_BYTES: Limit = mib(64, "for a Parquet footer");

impl Limit {
    pub fn check(self, found: u64) -> Result<(), Self> {
        if found > self.most { Err(self) } else { Ok(()) }
    }

    pub fn refusal(self, file: &dyn fmt::Display) -> Error {
        Error::new(
            ErrorKind::LimitExceeded,
            format!(
                "{file} is past {self}. If it is sound, have the table's engine expire snapshots or rewrite that file."
            ),
        )
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most = if self.unit == "MiB" {
            self.most / MIB
        } else {
            self.most
        };
        write!(
            formatter,
            "Lakewarden's limit of {most} {} {}",
            self.unit, self.of
        )
    }
}
