//! Finds YAML that is nested too deeply, before `serde_yaml` reads it.
//!
//! That crate refuses such a document too, but only after a time that grows with the square of the
//! depth of its brackets.

use granit_parser::{ErrorKind, Parser};

/// The limit on open brackets in a text that the exact check cannot read to its end.
const MAX_OPEN_BRACKETS: usize = 2000;

/// Returns the number of the line on which the nesting becomes too deep, if there is one.
pub fn find_excessive_nesting(text: &str) -> Option<usize> {
    let error = Parser::new_from_str(text).find_map(Result::err)?;
    if *error.kind() == ErrorKind::RecursionLimitExceeded {
        return Some(error.marker().line());
    }
    // `serde_yaml` is more lenient, and may read past this error.
    let mut open_brackets: usize = 0;
    for (index, line) in text.lines().enumerate() {
        for byte in line.bytes() {
            match byte {
                b'[' | b'{' => open_brackets += 1,
                b']' | b'}' => open_brackets = open_brackets.saturating_sub(1),
                _ => {}
            }
            if open_brackets > MAX_OPEN_BRACKETS {
                return Some(index + 1);
            }
        }
    }
    None
}
