//! Compares the files that are already at the target with the source's, so that a copy neither overwrites someone
//! else's file nor publishes it as the table's.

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

/// Where a file that the replica does not reference may be someone else's.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Only outside the replica's directory. A file inside it was left by an interrupted copy.
    OutsideReplica,
    Everywhere,
}

impl Scope {
    pub fn of(record: Option<&ReplicaRecord>, settings: &CopyTableSettings) -> Self {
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
    pub scope: Scope,
    /// The files that a damaged replica references. They are its own, so the copy may repair them.
    pub repairable: Option<&'a ReferencedFiles>,
}

impl ExistingFiles<'_> {
    /// Fails if one of the `count` planned files exists at the target with other content. It writes nothing.
    pub async fn compare(
        &self,
        files: &mut Spool<VerbatimFile>,
        count: usize,
    ) -> Result<(), Error> {
        let stores = self.target.handle.connection.stores();
        let expected = if self.scope == Scope::Everywhere {
            count
        } else {
            0
        };
        let holdings = FileSizes::prepare(
            stores,
            &self.target.identity.location,
            expected,
            &self.context.progress,
        )
        .await?;
        let transfer = Transfer::new(self.context.table.connection.stores(), stores);
        for batch in files.batches(BATCH_FILES)? {
            let compare = |plain| self.compare_file(plain, &holdings, &transfer);
            stream::iter(batch?)
                .map(Ok)
                .try_for_each_concurrent(CONCURRENT_FILES, compare)
                .await?;
        }
        Ok(())
    }

    async fn compare_file(
        &self,
        plain: VerbatimFile,
        holdings: &FileSizes<'_>,
        transfer: &Transfer<'_>,
    ) -> Result<(), Error> {
        let file = plain.file.target_location()?;
        let is_trusted =
            self.scope == Scope::OutsideReplica && self.target.identity.location.contains(&file);
        if is_trusted
            || self
                .repairable
                .is_some_and(|referenced| referenced.contains(&file))
        {
            return Ok(());
        }
        let Some(found) = holdings.size(&file).await? else {
            return Ok(());
        };
        let source = plain.file.source_location()?;
        let size = source_size(self.context, &plain).await?;
        if found == size
            && transfer
                .are_equal(&source, &file, size.cast_unsigned())
                .await?
        {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::TargetDiverged,
            format!(
                "{file} already exists, and its content differs from that of {source}. Choose another target; or, if \
             nothing needs that file, delete it and copy again."
            ),
        ))
    }
}
