//! Rewrites the paths in a Puffin file of deletion vectors.
//!
//! The path of each vector's data file is in the footer. The blobs come before the footer and do
//! not move, so the offsets in the manifests stay valid.

use lz4_flex::frame::FrameDecoder;

use super::target_path;
use crate::api::prefixes::Prefixes;
use crate::common::limits;
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::{FormatError, inflate_within};

const MAGIC: &[u8] = b"PFA1";
const UNCOMPRESSED_FLAGS: [u8; 4] = [0; 4];
const COMPRESSED_FLAGS: [u8; 4] = [1, 0, 0, 0];

/// Returns the bytes before the footer's payload, the payload, and the footer's flags.
fn split_footer(file: &[u8]) -> Option<(&[u8], &[u8], [u8; 4])> {
    let (rest, flags) = file.strip_suffix(MAGIC)?.split_last_chunk()?;
    let (rest, size) = rest.split_last_chunk()?;
    let payload_size = usize::try_from(i32::from_le_bytes(*size)).ok()?;
    let (front, payload) = rest.split_at(rest.len().checked_sub(payload_size)?);
    // The magic starts both the file and its footer.
    if !front.strip_prefix(MAGIC)?.ends_with(MAGIC) {
        return None;
    }
    Some((front, payload, *flags))
}

pub fn rewrite(file: &[u8], prefixes: &Prefixes) -> Result<Vec<u8>, FormatError> {
    let (front, payload, flags) = split_footer(file)
        .ok_or_else(|| FormatError::damaged("it is not a complete Puffin file"))?;
    limits::PUFFIN_FOOTER_BYTES.check(payload.len() as u64)?;
    let mut footer = match flags {
        UNCOMPRESSED_FLAGS => RawObject::parse(payload)?,
        COMPRESSED_FLAGS => {
            RawObject::parse(&inflate_within(limits::PUFFIN_FOOTER_BYTES, || {
                FrameDecoder::new(payload)
            })?)?
        }
        _ => {
            return Err(FormatError::Unsupported(
                "a Puffin flag that is not in the specification".to_owned(),
            ));
        }
    };
    footer.edit_each("blobs", |blob| {
        blob.edit("properties", |properties: &mut RawObject| {
            properties.map_text("referenced-data-file", |path| target_path(prefixes, path))
        })
    })?;
    let payload = footer.to_json()?;
    let size = i32::try_from(payload.len()).map_err(FormatError::damaged)?;
    Ok([
        front,
        &payload,
        &size.to_le_bytes(),
        &UNCOMPRESSED_FLAGS,
        MAGIC,
    ]
    .concat())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::api::PrefixPair;

    fn puffin(payload: &[u8], flags: [u8; 4]) -> Vec<u8> {
        [
            b"PFA1blobPFA1",
            payload,
            &(payload.len() as i32).to_le_bytes(),
            &flags,
            MAGIC,
        ]
        .concat()
    }

    #[test]
    fn only_the_path_changes_and_a_truncated_file_is_rejected() {
        let footer = |path| {
            let properties = format!(r#"{{"referenced-data-file":"{path}"}}"#);
            format!(r#"{{"blobs":[{{"offset":4,"properties":{properties}}},{{}}],"x":1e999}}"#)
        };
        let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
        frame.write_all(footer("/a/f").as_bytes()).unwrap();
        let prefixes = Prefixes::new(&[PrefixPair::new("/a", "s3://b")]).unwrap();
        for file in [
            puffin(footer("/a/f").as_bytes(), UNCOMPRESSED_FLAGS),
            puffin(&frame.finish().unwrap(), COMPRESSED_FLAGS),
        ] {
            assert_eq!(
                rewrite(&file, &prefixes).unwrap(),
                puffin(footer("s3://b/f").as_bytes(), UNCOMPRESSED_FLAGS)
            );
            assert!((0..file.len()).all(|end| rewrite(&file[..end], &prefixes).is_err()));
        }
    }
}
