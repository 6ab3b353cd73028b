//! The names of metadata files, and the compression that a name implies.

use std::borrow::Cow;
use std::io::Write;

use crate::common::limits;
use crate::iceberg::{FormatError, inflate_within};

pub fn is_metadata_file(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

/// Returns the version in a name such as `v7.metadata.json`, or in one of its gzipped forms. Only a
/// commit in Hadoop's layout creates such a name.
pub fn hadoop_version(name: &str) -> Option<u64> {
    let (number, suffix) = name.strip_prefix('v')?.split_once('.')?;
    let is_known_suffix = matches!(
        suffix,
        "metadata.json" | "gz.metadata.json" | "metadata.json.gz"
    );
    if !is_known_suffix || !number.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    number.parse().ok()
}

fn is_gzipped(name: &str) -> bool {
    name.ends_with(".gz.metadata.json") || name.ends_with(".gz")
}

/// Returns the bytes to store under `name`. The JSON is gzipped if the name says so.
pub fn encode_metadata_file(name: &str, json: Vec<u8>) -> Result<Vec<u8>, FormatError> {
    if !is_gzipped(name) {
        return Ok(json);
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&json)
        .and_then(|()| gzip.finish())
        .map_err(FormatError::damaged)
}

/// Returns the JSON in a metadata file. The content is decompressed if `name` says that it is
/// gzipped.
pub fn decode_metadata_file<'a>(name: &str, file: &'a [u8]) -> Result<Cow<'a, [u8]>, FormatError> {
    if !is_gzipped(name) {
        return Ok(file.into());
    }
    inflate_within(limits::FILE_BYTES, || {
        flate2::read::MultiGzDecoder::new(file)
    })
    .map(Cow::from)
}
