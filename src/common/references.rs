//! Types that report the files that a table references, for both table formats.

use super::Error;
use super::location::LocationRef;

/// Says why a table references a file. One file can have several roles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The file is a metadata or statistics file. Such a file may be missing even in a healthy
    /// table.
    Metadata,
    /// The file belongs to an earlier snapshot or version that the table retains.
    History,
    /// The file belongs to the current version, or to the current snapshot of a branch or tag.
    Head,
}

/// Receives each referenced file with its role and its size in bytes. The size is 0 if the table
/// does not record it.
pub trait Visit: FnMut(&LocationRef<'_>, Role, i64) -> Result<(), Error> + Send {}

impl<F: FnMut(&LocationRef<'_>, Role, i64) -> Result<(), Error> + Send> Visit for F {}
