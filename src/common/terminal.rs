//! Escapes control characters, so that text from a table, a catalog or a server cannot send
//! commands to a terminal.
//!
//! The escape sequences are those of JSON, such as `\u001b`, so a JSON document keeps its meaning.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

fn escape_where(text: &str, must_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&must_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if must_escape(character) {
            _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// Escapes every control character, including line breaks, which could forge a line of output.
pub fn escape(text: &str) -> Cow<'_, str> {
    escape_where(text, char::is_control)
}

/// Escapes every control character except the line feed. Use it for output that is already laid out
/// in lines.
pub fn escape_lines(text: &str) -> Cow<'_, str> {
    escape_where(text, |character| {
        character.is_control() && character != '\n'
    })
}

/// Writes each log event to standard error as one escaped line.
///
/// It relies on the logger passing a whole event to each call of `write`.
pub struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = format!("{}\n", escape(text.trim_end_matches('\n')));
        // The logger would report an error on standard error too, and panic when that fails.
        _ = io::stderr().write_all(line.as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
