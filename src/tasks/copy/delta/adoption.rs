//! Taking over a Delta table that another tool has copied to the target.

use futures::{StreamExt, TryStreamExt, stream};

use super::DeltaCopy;
use super::log::{CONCURRENT_FILES, LogCopier};
use super::sides::Sides;
use crate::common::{Error, ErrorKind};
use crate::delta::log::commit_name;
use crate::delta::paths::ResolvedFile;
use crate::delta::table::DeltaTable;

impl DeltaCopy<'_> {
    /// Whether `seeded` is an earlier or the same version of the source: the source still has its latest commit, and
    /// each commit that both logs hold is what a copy would have written.
    pub(super) async fn has_the_sources_log(
        &self,
        sides: &Sides,
        seeded: &DeltaTable,
    ) -> Result<bool, Error> {
        let latest = seeded.snapshot.version;
        if seeded.log.commit(latest).is_none() || sides.end.log.commit(latest).is_none() {
            return Ok(false);
        }
        let log = &LogCopier::new(self, sides);
        let matches = |version: u64| async move {
            let Some(expected) = log.commit(version).await? else {
                return Ok(version != latest);
            };
            let found = sides
                .stores()
                .read(&seeded.log.folder.join(&commit_name(version)))
                .await?;
            Ok::<_, Error>(found == expected)
        };
        let versions: Vec<u64> = seeded.log.commits().map(|file| file.version).collect();
        let outcomes: Vec<bool> = stream::iter(versions)
            .map(matches)
            .buffered(CONCURRENT_FILES)
            .try_collect()
            .await?;
        Ok(!outcomes.contains(&false))
    }

    /// Refuses a seeded table that names the source's own files, as a copied checkpoint with absolute paths does.
    /// Such a replica could not be read once the source is lost.
    pub(super) async fn check_independent(
        &self,
        sides: &Sides,
        seeded: &DeltaTable,
    ) -> Result<(), Error> {
        let mut check = |file: ResolvedFile, _| {
            if !file.is_absolute || self.prefixes.map(&file.location.to_string()).is_none() {
                return Ok(());
            }
            Err(Error::new(
                ErrorKind::TargetDiverged,
                format!(
                    "The log at the target names the source's file {}, so it cannot be adopted. Delete {} and copy again: \
                 the data files are still adopted.",
                    file.location, seeded.log.folder
                ),
            ))
        };
        seeded.walk_state(sides.stores(), 0, &mut check).await
    }
}
