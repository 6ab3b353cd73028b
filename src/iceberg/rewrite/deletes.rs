//! Position deletes and deletion vectors, which name their data files.

use bytes::Bytes;

use super::delete_facts::DeleteFacts;
use super::order::PathRuns;
use super::{moved_value, parquet, puffin};
use crate::api::prefixes::Prefixes;
use crate::common::limits;
use crate::common::parquet_panics::decode_parquet;
use crate::iceberg::avro::{self, encode};
use crate::iceberg::field_ids::position_delete::FILE_PATH;
use crate::iceberg::{FormatError, manifest};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeleteFormat {
    Parquet,
    Avro,
    Puffin,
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
