//! The checks for adopting a Delta table that another tool has copied to the target.

use futures::{StreamExt, TryStreamExt, stream};

use super::DeltaCopy;
use super::log::{CONCURRENT_LOG_FILES, LogCopier};
use super::source_and_target::SourceAndTarget;
use crate::common::{Error, ErrorKind};
use crate::delta::log::commit_name;
use crate::delta::paths::ResolvedFile;
use crate::delta::table::{DeltaTable, log_file_budget};

impl DeltaCopy<'_> {
    /// Returns whether `existing` is the end version of the source, or an earlier one.
    ///
    /// That is so if the source still has the latest commit of `existing`, and each commit that is
    /// in both logs is exactly what a copy would have written.
    pub(super) async fn log_matches_source(
        &self,
        tables: &SourceAndTarget,
        existing: &DeltaTable,
    ) -> Result<bool, Error> {
        let latest = existing.snapshot.version;
        if existing.log.commit(latest).is_none() || tables.end.log.commit(latest).is_none() {
            return Ok(false);
        }
        let log = &LogCopier::new(self, tables);
        let memory = &log_file_budget();
        let commit_matches = |version: u64| async move {
            let commit = existing.log.commit(version);
            let _reservation = memory
                .reserve(commit.map_or(0, |file| file.location.size))
                .await;
            let Some(expected) = log.read_mapped_commit(version).await? else {
                return Ok(version != latest);
            };
            let file = existing.log.folder.join(&commit_name(version));
            let found = tables.target_stores().read(&file).await?;
            Ok::<_, Error>(found == expected)
        };
        let versions: Vec<u64> = existing.log.commits().map(|file| file.version).collect();
        let matches: Vec<bool> = stream::iter(versions)
            .map(commit_matches)
            .buffered(CONCURRENT_LOG_FILES)
            .try_collect()
            .await?;
        Ok(!matches.contains(&false))
    }

    /// Refuses a table that references the source's own files, as a copied checkpoint with absolute
    /// paths does. Such a replica could not be read once the source is lost.
    pub(super) async fn check_references_no_source_file(
        &self,
        tables: &SourceAndTarget,
        existing: &DeltaTable,
    ) -> Result<(), Error> {
        let mut check = |file: ResolvedFile, _| {
            if !file.is_absolute || self.prefixes.map(&file.location.to_string()).is_none() {
                return Ok(());
            }
            let message = format!(
                "The log at the target references the source's file {}, so it cannot be adopted.",
                file.location
            );
            let hint = format!(
                "Delete {} and copy again. The data files will still be adopted.",
                existing.log.folder
            );
            Err(Error::new(ErrorKind::TargetDiverged, message).with_hint(hint))
        };
        existing
            .walk_state(tables.target_stores(), 0, &mut check)
            .await
    }
}
