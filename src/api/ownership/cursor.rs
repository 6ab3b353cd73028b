//! A cursor tells a survey which version of a table the previous survey read.

use std::fmt;

/// The version of a table that a survey read. Its text is kept short, because the cursors of all of
/// a Catalog's tables must fit in one ConfigMap.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    /// A hash of the table's UUID, location and write paths. If it changes, the earlier claim is
    /// invalid.
    pub identity: String,
    /// A hash of the version. It is empty if the survey must report the table even if it is
    /// unchanged.
    pub version: String,
    /// Iceberg's highest sequence number, or Delta's version.
    pub position: i64,
    /// When that version was committed, in seconds since 1970.
    pub committed_at: i64,
}

impl Cursor {
    /// Returns `None` if the text is not a cursor. The table is then read from the start.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.');
        Some(Self {
            identity: parts.next()?.to_owned(),
            version: parts.next()?.to_owned(),
            position: parts.next()?.parse().ok()?,
            committed_at: parts.next()?.parse().ok()?,
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}.{}.{}.{}",
            self.identity, self.version, self.position, self.committed_at
        )
    }
}
