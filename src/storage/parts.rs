//! Splits a file into the parts of a multipart upload or copy.

use std::ops::Range;

pub const MIB: u64 = 1 << 20;
pub const PART_BYTES: u64 = 8 * MIB;
/// The most parts that S3 allows in one upload.
const MAX_PARTS: u64 = 10_000;

/// Returns the byte range of each part of a file of `size` bytes.
///
/// All parts except the last have `min_part_bytes`, or more if that is needed to stay within
/// [`MAX_PARTS`]. An empty file has one empty part.
pub fn parts(size: u64, min_part_bytes: u64) -> impl Iterator<Item = Range<u64>> + Send {
    let part_bytes = min_part_bytes.max(size.div_ceil(MAX_PARTS).next_multiple_of(MIB));
    let count = size.div_ceil(part_bytes).max(1);
    (0..count).map(move |index| index * part_bytes..size.min((index + 1) * part_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_cover_the_whole_file_and_never_exceed_the_maximum_count() {
        for size in [
            0,
            1,
            PART_BYTES,
            PART_BYTES + 1,
            6 << 30,
            (5 << 40) + 7,
            i64::MAX as u64,
        ] {
            let parts: Vec<_> = parts(size, PART_BYTES).collect();
            assert!(
                parts.len() as u64 <= MAX_PARTS
                    && parts.windows(2).all(|pair| pair[0].end == pair[1].start)
            );
            assert_eq!((parts[0].start, parts.last().unwrap().end), (0, size));
        }
    }
}
