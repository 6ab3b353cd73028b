//! Avro's encodings of the types that we write.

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

pub fn array<T>(out: &mut Vec<u8>, items: &[T], item: impl Fn(&mut Vec<u8>, &T)) {
    if !items.is_empty() {
        integer(out, items.len() as i64);
        items.iter().for_each(|one| item(out, one));
    }
    integer(out, 0);
}
