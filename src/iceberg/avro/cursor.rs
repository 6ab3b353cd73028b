use crate::iceberg::FormatError;

const MAX_INTEGER_BYTES: usize = 10;

/// Avro's primitive encodings, read from the front of a slice.
pub struct Cursor<'a>(pub &'a [u8]);

#[cold]
fn cut_short() -> FormatError {
    FormatError::damaged("its Avro data is cut short or garbled")
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, size: usize) -> Result<&'a [u8], FormatError> {
        self.0.split_off(..size).ok_or_else(cut_short)
    }

    #[inline]
    fn integer_bytes(&mut self) -> Result<&'a [u8], FormatError> {
        if let [..0x80, ..] = self.0 {
            return self.take(1);
        }
        let last = self.0.iter().take(MAX_INTEGER_BYTES).position(|byte| byte & 0x80 == 0);
        self.take(last.ok_or_else(cut_short)? + 1)
    }

    #[inline]
    pub fn skip_integer(&mut self) -> Result<(), FormatError> {
        self.integer_bytes().map(drop)
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64, FormatError> {
        let zigzag = self.integer_bytes()?.iter().rev().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f));
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    #[inline]
    pub fn length(&mut self) -> Result<usize, FormatError> {
        usize::try_from(self.integer()?).map_err(|_| cut_short())
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], FormatError> {
        let size = self.length()?;
        self.take(size)
    }
}
