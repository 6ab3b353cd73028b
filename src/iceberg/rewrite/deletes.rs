//! Position deletes and deletion vectors, which name their data files.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::order::PathRuns;
use super::{moved_value, parquet, puffin};
use crate::api::prefixes::Prefixes;
use crate::common::limits;
use crate::common::parquet_panics::decode_parquet;
use crate::iceberg::avro::{self, encode};
use crate::iceberg::{FormatError, manifest};

/// The field id of a position delete file's `file_path` column.
pub const FILE_PATH: i64 = 2_147_483_546;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeleteFormat {
    Parquet,
    Avro,
    Puffin,
}

/// What a manifest's entry records about the bytes of a delete file.
#[derive(Debug, Default)]
pub struct DeleteFacts {
    pub size: i64,
    /// Absent for Puffin, where an entry counts one blob.
    pub rows: Option<i64>,
    pub path_bounds: Option<[Vec<u8>; 2]>,
    pub column_sizes: BTreeMap<i64, i64>,
    pub split_offsets: Vec<i64>,
}

fn avro_paths(file: &[u8]) -> Result<PathRuns, FormatError> {
    avro::check_records(file, limits::DELETE_ROWS)?;
    let mut paths = PathRuns::default();
    avro::scan(file, [&[FILE_PATH]], |[path]| {
        manifest::text(path).map(|path| paths.push(path.as_bytes()))
    })?;
    Ok(paths)
}

impl DeleteFormat {
    pub fn named(name: &str) -> Result<Self, FormatError> {
        match name.to_ascii_uppercase().as_str() {
            "PARQUET" => Ok(Self::Parquet),
            "AVRO" => Ok(Self::Avro),
            "PUFFIN" => Ok(Self::Puffin),
            other => Err(FormatError::Unsupported(format!(
                "position deletes in {other}"
            ))),
        }
    }

    pub fn rewrite(self, file: &Bytes, prefixes: &Prefixes) -> Result<Vec<u8>, FormatError> {
        match self {
            Self::Parquet => decode_parquet(|| parquet::rewrite(file, prefixes)),
            Self::Puffin => puffin::rewrite(file, prefixes),
            Self::Avro => avro::splice(
                file,
                [&[FILE_PATH]],
                &avro_paths(file)?.new_order(prefixes)?,
                |[path], [new]| {
                    moved_value(prefixes, path).map(|path| encode::bytes(new, path.as_bytes()))
                },
            ),
        }
    }

    pub fn describe(self, file: &Bytes) -> Result<DeleteFacts, FormatError> {
        let (paths, layout) = match self {
            Self::Parquet => decode_parquet(|| parquet::describe(file))
                .map(|(paths, layout)| (Some(paths), layout))?,
            Self::Avro => (Some(avro_paths(file)?), DeleteFacts::default()),
            Self::Puffin => (None, DeleteFacts::default()),
        };
        let rows = paths.as_ref().map(|paths| paths.rows as i64);
        Ok(DeleteFacts {
            size: file.len() as i64,
            rows,
            path_bounds: paths.and_then(|paths| paths.bounds),
            ..layout
        })
    }
}
