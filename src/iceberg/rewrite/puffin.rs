//! A deletion vector names its data file in the footer. The blobs stay where they are, so their offsets stay true.

use lz4_flex::frame::FrameDecoder;

use super::moved;
use crate::api::prefixes::Prefixes;
use crate::common::limits;
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::{FormatError, inflate_within};

const MAGIC: &[u8] = b"PFA1";
const PLAIN: [u8; 4] = [0; 4];
const COMPRESSED: [u8; 4] = [1, 0, 0, 0];

/// All before the footer's payload, the payload, and the flags.
fn split(file: &[u8]) -> Option<(&[u8], &[u8], [u8; 4])> {
    let (rest, flags) = file.strip_suffix(MAGIC)?.split_last_chunk()?;
    let (rest, size) = rest.split_last_chunk()?;
    let (front, payload) = rest.split_at(
        rest.len()
            .checked_sub(i32::from_le_bytes(*size).try_into().ok()?)?,
    );
    front
        .strip_prefix(MAGIC)?
        .ends_with(MAGIC)
        .then_some((front, payload, *flags))
}

pub fn rewrite(file: &[u8], prefixes: &Prefixes) -> Result<Vec<u8>, FormatError> {
    let (front, payload, flags) =
        split(file).ok_or_else(|| FormatError::damaged("it is not a whole Puffin file"))?;
    limits::PUFFIN_FOOTER_BYTES.check(payload.len() as u64)?;
    let mut footer = match flags {
        PLAIN => RawObject::parse(payload)?,
        COMPRESSED => RawObject::parse(&inflate_within(limits::PUFFIN_FOOTER_BYTES, || {
            FrameDecoder::new(payload)
        })?)?,
        _ => {
            return Err(FormatError::Unsupported(
                "a Puffin flag that is not in the specification".to_owned(),
            ));
        }
    };
    footer.edit_each("blobs", |blob| {
        blob.edit("properties", |properties: &mut RawObject| {
            properties.map_text("referenced-data-file", |path| moved(prefixes, path))
        })
    })?;
    let payload = footer.to_json()?;
    let size = i32::try_from(payload.len()).map_err(FormatError::damaged)?;
    Ok([front, &payload, &size.to_le_bytes(), &PLAIN, MAGIC].concat())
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
    fn only_the_path_changes_and_no_cut_is_taken_for_a_file() {
        let footer = |path| {
            format!(
                r#"{{"blobs":[{{"offset":4,"properties":{{"referenced-data-file":"{path}"}}}},{{}}],"x":1e999}}"#
            )
        };
        let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
        frame.write_all(footer("/a/f").as_bytes()).unwrap();
        let prefixes = Prefixes::new(&[PrefixPair::new("/a", "s3://b")]).unwrap();
        for file in [
            puffin(footer("/a/f").as_bytes(), PLAIN),
            puffin(&frame.finish().unwrap(), COMPRESSED),
        ] {
            assert_eq!(
                rewrite(&file, &prefixes).unwrap(),
                puffin(footer("s3://b/f").as_bytes(), PLAIN)
            );
            assert!((0..file.len()).all(|end| rewrite(&file[..end], &prefixes).is_err()));
        }
    }
}
