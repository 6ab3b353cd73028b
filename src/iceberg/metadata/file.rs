//! The names of metadata files, and the compression that a name implies.

use std::borrow::Cow;
use std::io::Write;

use crate::common::limits;
use crate::iceberg::{FormatError, inflate_within};

pub fn is_metadata_file(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

/// The number of `v7.metadata.json` and its gzipped spellings, which only a Hadoop-layout commit makes.
pub fn hadoop_version(name: &str) -> Option<u64> {
    let (number, suffix) = name.strip_prefix('v')?.split_once('.')?;
    let known = matches!(
        suffix,
        "metadata.json" | "gz.metadata.json" | "metadata.json.gz"
    );
    (known && number.bytes().all(|byte| byte.is_ascii_digit())).then(|| number.parse().ok())?
}

fn is_gzipped(name: &str) -> bool {
    name.ends_with(".gz.metadata.json") || name.ends_with(".gz")
}

/// The content of a metadata file with this name.
pub fn file_of(name: &str, json: Vec<u8>) -> Result<Vec<u8>, FormatError> {
    if !is_gzipped(name) {
        return Ok(json);
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&json)
        .and_then(|()| gzip.finish())
        .map_err(FormatError::damaged)
}

/// The JSON of a metadata file, whose name says whether it is gzipped.
pub fn json_of<'a>(name: &str, file: &'a [u8]) -> Result<Cow<'a, [u8]>, FormatError> {
    if !is_gzipped(name) {
        return Ok(file.into());
    }
    inflate_within(limits::FILE_BYTES, || {
        flate2::read::MultiGzDecoder::new(file)
    })
    .map(Cow::from)
}
