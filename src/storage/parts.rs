//! Splits a file into the parts of a multipart upload or copy.

use std::ops::Range;

pub const MIB: u64 = 1 << 20;
pub const PART_BYTES: u64 = 8 * MIB;
/// S3's limit for one upload.
const MAX_PARTS: u64 = 10_000;

pub fn parts(size: u64, smallest: u64) -> impl Iterator<Item = Range<u64>> + Send {
    let part = smallest.max(size.div_ceil(MAX_PARTS).next_multiple_of(MIB));
    (0..size.div_ceil(part).max(1)).map(move |index| index * part..size.min((index + 1) * part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_any_size_within_the_limit_on_their_number() {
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
