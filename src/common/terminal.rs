//! Escapes control characters, so that text from a table, a catalog or a server cannot steer a terminal.
//!
//! They are written as JSON writes them, such as `\u001b`. A JSON document therefore keeps its meaning.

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

/// Escapes every control character. That includes line breaks, with which a text could forge a line of our output.
pub fn escape(text: &str) -> Cow<'_, str> {
    escape_where(text, char::is_control)
}

/// Escapes every control character but the line feed. It is for output that we have already laid out in lines.
pub fn escape_lines(text: &str) -> Cow<'_, str> {
    escape_where(text, |character| {
        character.is_control() && character != '\n'
    })
}

/// Writes log events to standard error, one to a line. The logger passes each event in a single call.
pub struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = format!("{}\n", escape(text.trim_end_matches('\n')));
        io::stderr().write_all(line.as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
