//! Collects the files that a Delta table references.

use chrono::{DateTime, Utc};

use super::ReferencedFiles;
use crate::common::{Error, host};
use crate::delta::paths::ResolvedFile;
use crate::delta::references::FileStatus;
use crate::delta::table::DeltaTable;
use crate::storage::Stores;

impl ReferencedFiles {
    /// Collects the live files and their deletion vectors.
    pub(super) async fn of_delta(table: &DeltaTable, stores: &Stores) -> Result<Self, Error> {
        let mut files = Self::default();
        let mut add = |file: ResolvedFile, status: FileStatus| match status {
            FileStatus::Live => {
                files.add(&file.location, &file.location.to_string(), file.size, false)
            }
            FileStatus::Retained | FileStatus::Expired => Ok(()),
        };
        table.walk_state(stores, 0, &mut add).await?;
        Ok(files)
    }

    /// Adds the removed files and the change data that are within the table's retention.
    pub(super) async fn add_retained_files(
        &mut self,
        table: &DeltaTable,
        stores: &Stores,
    ) -> Result<(), Error> {
        let cutoff_ms = DateTime::<Utc>::from(host::now() - table.retention()?).timestamp_millis();
        let mut add = |file: ResolvedFile, status: FileStatus| {
            if status == FileStatus::Retained {
                self.add_optional(&file.location);
            }
            Ok(())
        };
        table.walk_state(stores, cutoff_ms, &mut add).await?;
        table.walk_history(stores, cutoff_ms, &mut add).await
    }
}
