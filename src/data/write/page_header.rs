//! Reads and amends the headers of Parquet pages, which use Thrift's compact protocol.
//!
//! The `parquet` crate keeps its own type for them private, and writes no checksums.

use parquet::basic::{Encoding, PageType};

// The types of Thrift fields. Page headers have no lists, sets or maps.
const STOP: u8 = 0;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const BINARY: u8 = 8;
const STRUCT: u8 = 12;
/// The high four bits of a field's first byte are the difference between its id and the last one.
const NEXT_ID: u8 = 1 << 4;
const MAX_DEPTH: usize = 4;

// The ids of the fields of `PageHeader`.
const TYPE: i64 = 1;
const UNCOMPRESSED_SIZE: i64 = 2;
const COMPRESSED_SIZE: i64 = 3;
const CRC: i64 = 4;
const DATA_PAGE_HEADER: i64 = 5;
const DICTIONARY_PAGE_HEADER: i64 = 7;
const DATA_PAGE_HEADER_V2: i64 = 8;
// The ids of the fields of those three structs.
const NUM_VALUES: i64 = 1;
const ENCODING: i64 = 2;
const V2_NUM_ROWS: i64 = 3;
const V2_ENCODING: i64 = 4;

#[derive(Clone, Copy, Debug)]
pub struct PageHeader {
    pub page_type: PageType,
    pub encoding: Encoding,
    pub header_bytes: usize,
    pub compressed_bytes: usize,
    pub uncompressed_bytes: usize,
    pub crc: Option<u32>,
    /// It includes nulls.
    pub value_count: usize,
    /// Only a version 2 data page records this.
    pub row_count: Option<usize>,
}

impl PageHeader {
    /// Parses the header at the start of `bytes`. Returns `None` if it is incomplete or invalid.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader {
            rest: bytes,
            integers: Vec::new(),
        };
        reader.read_struct(None, 0)?;
        let integer = |parent, id| {
            let mut integers = reader.integers.iter();
            let found = integers.find(|integer| integer.parent == parent && integer.id == id)?;
            i32::try_from(found.value).ok()
        };
        let count = |parent, id| usize::try_from(integer(parent, id)?).ok();
        let page_type = integer(None, TYPE)?;
        let page_type = *(PageType::VARIANTS.iter()).find(|known| **known as i32 == page_type)?;
        let (details, encoding_id) = match page_type {
            PageType::DATA_PAGE => (Some(DATA_PAGE_HEADER), ENCODING),
            PageType::DICTIONARY_PAGE => (Some(DICTIONARY_PAGE_HEADER), ENCODING),
            PageType::DATA_PAGE_V2 => (Some(DATA_PAGE_HEADER_V2), V2_ENCODING),
            PageType::INDEX_PAGE => return None,
        };
        let encoding = integer(details, encoding_id)?;
        Some(Self {
            page_type,
            encoding: *(Encoding::VARIANTS.iter()).find(|known| **known as i32 == encoding)?,
            header_bytes: bytes.len() - reader.rest.len(),
            compressed_bytes: count(None, COMPRESSED_SIZE)?,
            uncompressed_bytes: count(None, UNCOMPRESSED_SIZE)?,
            crc: integer(None, CRC).map(i32::cast_unsigned),
            value_count: count(details, NUM_VALUES)?,
            row_count: count(Some(DATA_PAGE_HEADER_V2), V2_NUM_ROWS),
        })
    }

    pub fn is_dictionary(&self) -> bool {
        self.page_type == PageType::DICTIONARY_PAGE
    }

    /// Returns the size of the page in the file, with its header.
    pub fn stored_bytes(&self) -> usize {
        self.header_bytes + self.compressed_bytes
    }
}

/// Returns a whole page, whose header has the size and the checksum of `body`. Returns `None`
/// unless `header` starts with its three required fields, and has no checksum yet.
pub fn page_with_checksum(header: &[u8], body: &[u8]) -> Option<Vec<u8>> {
    const MAX_ADDED_BYTES: usize = 12;
    let mut reader = Reader {
        rest: header,
        integers: Vec::new(),
    };
    let mut kept_fields = header;
    for id in [TYPE, UNCOMPRESSED_SIZE, COMPRESSED_SIZE] {
        if id == COMPRESSED_SIZE {
            kept_fields = &header[..header.len() - reader.rest.len()];
        }
        if reader.read_byte()? != NEXT_ID | I32 {
            return None;
        }
        reader.read_varint()?;
    }
    let next_field = reader.read_byte().filter(|byte| *byte >= 2 * NEXT_ID)?;
    let mut page = Vec::with_capacity(header.len() + MAX_ADDED_BYTES + body.len());
    page.extend_from_slice(kept_fields);
    push_next_field(&mut page, i32::try_from(body.len()).ok()?);
    push_next_field(&mut page, crc32fast::hash(body).cast_signed());
    page.push(next_field - NEXT_ID);
    page.extend_from_slice(reader.rest);
    page.extend_from_slice(body);
    Some(page)
}

fn push_next_field(header: &mut Vec<u8>, value: i32) {
    header.push(NEXT_ID | I32);
    let mut zigzag = ((value << 1) ^ (value >> 31)).cast_unsigned();
    while zigzag >= 0x80 {
        header.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    header.push(zigzag as u8);
}

/// An integer field of the header itself, or of the struct in its field `parent`.
struct Integer {
    parent: Option<i64>,
    id: i64,
    value: i64,
}

struct Reader<'a> {
    rest: &'a [u8],
    integers: Vec<Integer>,
}

impl Reader<'_> {
    fn read_byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn read_varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.read_byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn read_integer(&mut self) -> Option<i64> {
        let zigzag = self.read_varint()?;
        Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn read_struct(&mut self, parent: Option<i64>, depth: usize) -> Option<()> {
        let mut id = 0_i64;
        loop {
            let byte = self.read_byte()?;
            if byte == STOP {
                return Some(());
            }
            id = match byte / NEXT_ID {
                0 => self.read_integer()?,
                difference => id.checked_add(i64::from(difference))?,
            };
            match byte % NEXT_ID {
                TRUE | FALSE => {}
                I16 | I32 | I64 => {
                    let value = self.read_integer()?;
                    if depth <= 1 {
                        self.integers.push(Integer { parent, id, value });
                    }
                }
                BINARY => {
                    let length = usize::try_from(self.read_varint()?).ok()?;
                    self.rest = self.rest.get(length..)?;
                }
                STRUCT if depth < MAX_DEPTH => self.read_struct(Some(id), depth + 1)?,
                _ => return None,
            }
        }
    }
}
