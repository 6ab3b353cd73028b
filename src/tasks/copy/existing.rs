//! Compares the files that are already at the target with the source's, so that a copy neither
//! overwrites someone else's file nor publishes it as part of the table.

use futures::{StreamExt, TryStreamExt, stream};

use super::files::{BATCH_FILES, CONCURRENT_FILES, source_size};
use crate::api::task::CopyTableSettings;
use crate::common::{Error, ErrorKind};
use crate::replica::relocation::VerbatimFile;
use crate::replica::{ReplicaRecord, Target};
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;
use crate::storage::transfer::Transfer;
use crate::table::ReferencedFiles;
use crate::tasks::context::ReadContext;

/// Says where an existing file may belong to someone else, and must therefore be compared.
#[derive(Clone, Copy, PartialEq)]
pub enum ComparisonScope {
    /// Only outside the replica's directory. A file inside it was left by an interrupted copy.
    OutsideReplica,
    Everywhere,
}

impl ComparisonScope {
    /// Trusts the replica's directory only if an earlier copy has claimed it with a record, and the
    /// user has not said that another tool wrote there.
    pub fn new(record: Option<&ReplicaRecord>, settings: &CopyTableSettings) -> Self {
        if record.is_none() || settings.adopt_existing_files {
            Self::Everywhere
        } else {
            Self::OutsideReplica
        }
    }
}

pub struct ExistingFiles<'a> {
    pub context: &'a ReadContext,
    pub target: &'a Target,
    pub scope: ComparisonScope,
    /// The files that a damaged replica references. They belong to it, so the copy may overwrite
    /// them.
    pub repairable: Option<&'a ReferencedFiles>,
}

impl ExistingFiles<'_> {
    /// Fails if one of the `count` planned files exists at the target with different content. It
    /// writes nothing.
    pub async fn compare(
        &self,
        files: &mut Spool<VerbatimFile>,
        count: usize,
    ) -> Result<(), Error> {
        let stores = self.target.handle.connection.stores();
        let directory = &self.target.identity.location;
        let lookups_in_directory = match self.scope {
            ComparisonScope::Everywhere => count,
            ComparisonScope::OutsideReplica => 0,
        };
        let progress = &self.context.progress;
        let sizes = FileSizes::prepare(stores, directory, lookups_in_directory, progress).await?;
        let transfer = Transfer::new(self.context.table.connection.stores(), stores);
        for batch in files.batches(BATCH_FILES)? {
            let compare = |planned| self.compare_file(planned, &sizes, &transfer);
            stream::iter(batch?)
                .map(Ok)
                .try_for_each_concurrent(CONCURRENT_FILES, compare)
                .await?;
        }
        Ok(())
    }

    async fn compare_file(
        &self,
        planned: VerbatimFile,
        target_sizes: &FileSizes<'_>,
        transfer: &Transfer<'_>,
    ) -> Result<(), Error> {
        let target = planned.file.target_location()?;
        let is_trusted = self.scope == ComparisonScope::OutsideReplica
            && self.target.identity.location.contains(&target);
        if is_trusted || self.repairable.is_some_and(|files| files.contains(&target)) {
            return Ok(());
        }
        let Some(target_size) = target_sizes.size(&target).await? else {
            return Ok(());
        };
        let source = planned.file.source_location()?;
        let size = source_size(self.context, &planned).await?;
        if target_size == size
            && transfer
                .are_equal(&source, &target, size.cast_unsigned())
                .await?
        {
            return Ok(());
        }
        let message =
            format!("{target} already exists, and its content differs from that of {source}.");
        Err(Error::new(ErrorKind::TargetDiverged, message).with_hint(
            "Choose another target. If nothing needs that file, you can instead delete it and copy \
             again.",
        ))
    }
}
