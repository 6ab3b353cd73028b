//! Checks, before a vacuum deletes removed files, that the files which replaced them exist.
//!
//! If a replacement is missing, the removed files may hold the only copy of its rows. The vacuum's
//! own listing covers the scanned directory, and this module checks the live files elsewhere.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::file_key::FileKey;
use super::history::CommitLine;
use super::table::DeltaTable;
use super::{Action, ActionProjection};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::storage::Stores;
use crate::storage::spool::Spool;

const BATCH_FILES: usize = 1024;
const CONCURRENT_CHECKS: usize = 32;

impl DeltaTable {
    /// Returns the files that were added by a commit which also removed files.
    async fn replacements(&self, stores: &Stores) -> Result<HashSet<FileKey>, Error> {
        let mut replacements = HashSet::new();
        let mut commits = self.commits::<CommitLine>(
            stores,
            self.log.commits().map(|file| file.version).collect(),
        );
        while let Some((_, lines)) = commits.try_next().await? {
            let lines = lines.unwrap_or_default();
            if lines.iter().any(|line| line.remove.is_some()) {
                replacements.extend(lines.iter().filter_map(|line| line.add));
            }
        }
        Ok(replacements)
    }

    /// Fails with `LiveFilesMissing` if a live file outside `scanned` is missing.
    ///
    /// Every live file in the table's directory is checked. Outside it, only the files that
    /// replaced others are, so that a shallow clone does not cost one request for each file of its
    /// source. The table's credentials may not have access to those files, so any error but "not
    /// found" is ignored there.
    pub async fn check_replacements_outside(
        &self,
        stores: &Stores,
        scanned: &Location,
    ) -> Result<(), Error> {
        let replacements = self.replacements(stores).await?;
        let mut required = Spool::<String>::default();
        let collect_required = |action: Action| {
            let Some(add) = action.add else { return Ok(()) };
            let is_replacement = replacements.contains(&FileKey::of(&add));
            for file in add
                .referenced_files(&self.root)?
                .map(|resolved| resolved.location)
            {
                if !scanned.contains(&file) && (is_replacement || self.root.contains(&file)) {
                    required.push(&file.to_string())?;
                }
            }
            Ok(())
        };
        self.replay(stores, ActionProjection::Paths, collect_required)
            .await?;
        for batch in required.batches(BATCH_FILES)? {
            let check = |file: String| async move { self.check_exists(stores, &file).await };
            stream::iter(batch?)
                .map(Ok)
                .try_for_each_concurrent(CONCURRENT_CHECKS, check)
                .await?;
        }
        Ok(())
    }

    async fn check_exists(&self, stores: &Stores, file: &str) -> Result<(), Error> {
        let file =
            Location::parse(file).map_err(|error| Error::new(ErrorKind::ReadFailed, error))?;
        match stores.exists(&file).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::new(
                ErrorKind::LiveFilesMissing,
                format!(
                    "{file} belongs to the current version but is not in the store, so the files \
                     that the log has removed may be the only copy of its rows."
                ),
            )
            .with_hint(
                "Restore the file (restoreFiles looks in the trash), restore the table to an \
                 earlier version, or set allowMissingFiles: true.",
            )),
            Err(error) if self.root.contains(&file) => Err(error),
            Err(error) => {
                let failure = error.to_failure([]);
                tracing::debug!(
                    "A file outside the table could not be checked. {}",
                    failure.message
                );
                Ok(())
            }
        }
    }
}
