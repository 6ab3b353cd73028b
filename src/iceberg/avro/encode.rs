//! Encodes the Avro types that manifests and manifest lists use.

/// Appends an `int` or a `long`, in zigzag and variable-length encoding.
pub fn integer(out: &mut Vec<u8>, number: i64) {
    let mut zigzag = (number << 1 ^ number >> 63).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    integer(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Appends an array as a single block, followed by the empty block that ends it.
pub fn array<T>(out: &mut Vec<u8>, items: &[T], encode_item: impl Fn(&mut Vec<u8>, &T)) {
    if !items.is_empty() {
        integer(out, items.len() as i64);
        for item in items {
            encode_item(out, item);
        }
    }
    integer(out, 0);
}

/// Appends a value of a union whose first branch is `null`.
pub fn optional<T>(out: &mut Vec<u8>, value: Option<T>, encode: impl FnOnce(&mut Vec<u8>, T)) {
    integer(out, value.is_some().into());
    if let Some(value) = value {
        encode(out, value);
    }
}

pub fn boolean(out: &mut Vec<u8>, value: bool) {
    out.push(value.into());
}
