//! Rewrites position delete files and deletion vectors, which contain the paths of data files.

use bytes::Bytes;

use super::delete_file_stats::DeleteFileStats;
use super::order::PathRuns;
use super::{map_path_value, parquet, puffin};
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
        paths.push(manifest::text(path)?.as_bytes());
        Ok(())
    })?;
    Ok(paths)
}

impl DeleteFormat {
    /// Parses the `file_format` of a position delete entry.
    pub fn parse(name: &str) -> Result<Self, FormatError> {
        match name.to_ascii_uppercase().as_str() {
            "PARQUET" => Ok(Self::Parquet),
            "AVRO" => Ok(Self::Avro),
            "PUFFIN" => Ok(Self::Puffin),
            other => Err(FormatError::Unsupported(format!(
                "position deletes in {other}"
            ))),
        }
    }

    /// Returns the content of the delete file with its data file paths mapped to the target.
    pub fn rewrite(self, file: &Bytes, prefixes: &Prefixes) -> Result<Vec<u8>, FormatError> {
        match self {
            Self::Parquet => decode_parquet(|| parquet::rewrite(file, prefixes)),
            Self::Puffin => puffin::rewrite(file, prefixes),
            Self::Avro => {
                let order = avro_paths(file)?.new_order(prefixes)?;
                avro::splice(file, [&[FILE_PATH]], &order, |[path], [new_path]| {
                    encode::bytes(new_path, map_path_value(prefixes, path)?.as_bytes());
                    Ok(())
                })
            }
        }
    }

    /// Reads the values that a manifest entry must record for this delete file.
    pub fn describe(self, file: &Bytes) -> Result<DeleteFileStats, FormatError> {
        let (paths, stats) = match self {
            Self::Parquet => decode_parquet(|| parquet::describe(file))
                .map(|(paths, stats)| (Some(paths), stats))?,
            Self::Avro => (Some(avro_paths(file)?), DeleteFileStats::default()),
            Self::Puffin => (None, DeleteFileStats::default()),
        };
        let rows = paths.as_ref().map(|paths| paths.rows as i64);
        Ok(DeleteFileStats {
            size: file.len() as i64,
            rows,
            path_bounds: paths.and_then(|paths| paths.bounds),
            ..stats
        })
    }
}
