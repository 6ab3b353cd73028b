//! Decodes Avro's primitive types from a slice of bytes.

use crate::iceberg::FormatError;

const MAX_INTEGER_BYTES: usize = 10;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

/// The bytes that have not been read yet.
pub struct Cursor<'a>(pub &'a [u8]);

#[cold]
fn truncated() -> FormatError {
    FormatError::damaged("its Avro data is truncated or corrupt")
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, size: usize) -> Result<&'a [u8], FormatError> {
        self.0.split_off(..size).ok_or_else(truncated)
    }

    #[inline]
    fn integer_bytes(&mut self) -> Result<&'a [u8], FormatError> {
        if let [..0x80, ..] = self.0 {
            return self.take(1);
        }
        let last = self
            .0
            .iter()
            .take(MAX_INTEGER_BYTES)
            .position(|byte| byte & 0x80 == 0);
        self.take(last.ok_or_else(truncated)? + 1)
    }

    #[inline]
    pub fn skip_integer(&mut self) -> Result<(), FormatError> {
        self.integer_bytes().map(drop)
    }

    /// Skips `count` integers, reading eight bytes at a time. Each byte whose high bit is clear
    /// ends an integer.
    #[inline]
    pub fn skip_integers(&mut self, mut count: u64) -> Result<(), FormatError> {
        while count > 0 {
            let ends = self
                .0
                .first_chunk()
                .map_or(0, |word| !u64::from_le_bytes(*word) & HIGH_BITS);
            let complete_integers = u64::from(ends.count_ones());
            if (1..=count).contains(&complete_integers) {
                self.take(8 - ends.leading_zeros() as usize / 8)?;
                count -= complete_integers;
            } else {
                self.skip_integer()?;
                count -= 1;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64, FormatError> {
        let zigzag = self
            .integer_bytes()?
            .iter()
            .rev()
            .fold(0, |high_bit_probability, byte| {
                high_bit_probability << 7 | u64::from(byte & 0x7f)
            });
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    #[inline]
    pub fn length(&mut self) -> Result<usize, FormatError> {
        usize::try_from(self.integer()?).map_err(|_| truncated())
    }

    /// Skips an integer and then a byte string. The fast path covers column bounds, in which the
    /// key and the length usually take one byte each.
    #[inline]
    pub fn skip_key_and_bytes(&mut self) -> Result<(), FormatError> {
        match *self.0 {
            [..0x80, size @ ..0x80, ..] if size & 1 == 0 => {
                self.take(2 + usize::from(size / 2)).map(drop)
            }
            _ => self.skip_integer().and_then(|()| self.bytes().map(drop)),
        }
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], FormatError> {
        let size = self.length()?;
        self.take(size)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_optimised_skips_behave_like_the_simple_ones() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..5000 {
            let high_bit_probability = random.random_range(0.0..1.0);
            let count = random.random_range(0..12);
            let byte = |_| {
                random.random_range(0..40) | u8::from(random.random_bool(high_bit_probability)) << 7
            };
            let bytes: Vec<u8> = (0..30).map(byte).collect();
            let rest = |skip: &dyn Fn(&mut Cursor<'_>) -> Result<(), FormatError>| {
                let mut cursor = Cursor(&bytes);
                skip(&mut cursor).map(|()| cursor.0.len())
            };
            assert_eq!(
                rest(&|cursor| cursor.skip_integers(count)),
                rest(&|cursor| (0..count).try_for_each(|_| cursor.skip_integer()))
            );
            assert_eq!(
                rest(&|cursor| cursor.skip_key_and_bytes()),
                rest(&|cursor| cursor
                    .skip_integer()
                    .and_then(|()| cursor.bytes().map(drop)))
            );
        }
    }
}
