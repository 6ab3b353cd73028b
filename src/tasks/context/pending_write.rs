//! Protects the files that a task has written but not yet committed.

use uuid::Uuid;

use super::WriteContext;
use crate::common::Error;
use crate::common::location::Location;
use crate::table::TableIdentity;

/// A record in the state location, which makes our orphan scan keep every file that has
/// [`id`](Self::id) in its name, whatever its age.
pub struct PendingWrite {
    pub id: Uuid,
}

impl WriteContext {
    /// Stores the record. It must be called before the first file is written.
    pub async fn begin_write(&self, table: &TableIdentity) -> Result<PendingWrite, Error> {
        todo!("pending")
    }

    /// Reads the record that another pod of the run has stored. Fails if it is gone or expired.
    pub async fn resume_write(
        &self,
        table: &TableIdentity,
        id: Uuid,
    ) -> Result<PendingWrite, Error> {
        todo!("pending")
    }

    /// Fails unless the record has protected the files until now, and extends it. It must be
    /// called before every commit attempt. It is cheap, so a long rewrite calls it every minute.
    pub async fn renew_write(&self, write: &PendingWrite) -> Result<(), Error> {
        todo!("pending")
    }

    /// Deletes files of this write that no commit references or can come to reference. It ignores
    /// any file without the write's id in its name. A failure is logged, and leaves an orphan.
    pub async fn discard_files(&self, write: &PendingWrite, files: Vec<Location>) {
        todo!("pending")
    }

    /// Removes the record, once no further commit will be attempted. A failure is logged.
    pub async fn end_write(&self, write: PendingWrite) {
        todo!("pending")
    }
}
