//! Recognizes the stray files that writers, file systems and people leave next to a table's
//! metadata files or log files.

const LEFTOVER_WORDS: [&str; 12] = [
    "tmp", "temp", "crc", "lock", "part", "partial", "copying", "folder", "bak", "backup", "old",
    "orig",
];

/// Returns true for the name of a temporary file, a checksum, a lock or a backup, such as
/// `v3.metadata.json.tmp`. No reader treats such a file as a version of the table.
pub fn is_leftover(name: &str) -> bool {
    let mut words = name.split(|character: char| !character.is_ascii_alphabetic());
    // The `object_store` crate stages a local upload as `NAME#1`.
    name.contains(['#', '~'])
        || words.any(|word| {
            LEFTOVER_WORDS
                .iter()
                .any(|leftover_word| word.eq_ignore_ascii_case(leftover_word))
        })
}
