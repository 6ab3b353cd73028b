//! Writes the planned files to the target, and verifies them.

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use crate::api::Verification;
use crate::api::prefixes::check_no_overlap;
use crate::common::location::{Location, StoreId};
use crate::common::progress::Counter;
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::replica::Target;
use crate::replica::relocation::{Destination, RelocatedFile, RelocationPlan, VerbatimFile};
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;
use crate::storage::transfer::{Transfer, copy_error};
use crate::storage::{CanonicalPaths, Stores};
use crate::table::ReferencedFiles;
use crate::tasks::context::{Access, ReadContext};

/// The number of files that are copied or compared at the same time.
pub const CONCURRENT_FILES: usize = 32;
/// The number of planned files that are read into memory at a time.
pub const BATCH_FILES: usize = 4096;
/// The remedy for a new version whose files are not all at the target after the copying.
pub const INCOMPLETE_COPY_REMEDY: &str =
    "Nothing was published. Run verifyTable on the source, and copy again.";

/// Counts what a copy has written, or what a dry run would write.
#[derive(Default)]
pub struct CopyCounts {
    pub files: Counter,
    pub bytes: Counter,
}

impl CopyCounts {
    pub fn add(&self, files: i64, bytes: i64) {
        self.files.add(files as usize);
        self.bytes.add(bytes.max(0) as usize);
    }
}

/// Returns the size that the table's metadata records for a file, or else asks the source's store.
pub async fn source_size(context: &ReadContext, planned: &VerbatimFile) -> Result<i64, Error> {
    if let Some(size) = planned.size.filter(|size| *size >= 0) {
        return Ok(size);
    }
    let source = planned.file.source_location()?;
    let store = context.table.connection.stores().store_for(&source).await?;
    store
        .size(&source)
        .await
        .map_err(|error| error.to_read_error(&source))
}

pub fn read_back_error(file: &Location) -> Error {
    let message =
        format!("{file} was read back, and differs from what was written. Nothing was published.");
    Error::new(ErrorKind::VerificationFailed, message).with_hint("Check the store, and copy again.")
}

/// Copies files to the target. In a dry run, it only counts them.
pub struct Copier<'a> {
    context: Access<'a>,
    target: &'a Target,
    /// The files that are known to be intact at the target.
    trusted: &'a ReferencedFiles,
    verification: Verification,
    copied: &'a CopyCounts,
    transfer: Transfer<'a>,
    /// Whether shards have already verified the data files that exist at the target.
    pub follows_shards: bool,
    /// The files that earlier attempts of this run have copied.
    pub copied_earlier: Option<&'a ReferencedFiles>,
    /// Whether the target is listed, if that takes fewer requests than the planned lookups.
    pub may_list_target: bool,
}

impl<'a> Copier<'a> {
    pub fn new(
        context: Access<'a>,
        target: &'a Target,
        trusted: &'a ReferencedFiles,
        verification: Verification,
        copied: &'a CopyCounts,
    ) -> Self {
        let transfer = Transfer::new(
            context.read().table.connection.stores(),
            target.handle.connection.stores(),
        );
        Self {
            context,
            target,
            trusted,
            verification,
            copied,
            transfer,
            follows_shards: false,
            copied_earlier: None,
            may_list_target: true,
        }
    }

    pub fn known_files(&self) -> impl Iterator<Item = &'a ReferencedFiles> {
        std::iter::once(self.trusted).chain(self.copied_earlier)
    }

    fn target_stores(&self) -> &'a Stores {
        self.target.handle.connection.stores()
    }

    /// Fails if a planned file would overwrite its own source through a symbolic link, or would be
    /// written outside `allowedLocations`. Call it before anything is written.
    pub async fn check_targets(&self, plan: &mut RelocationPlan) -> Result<(), Error> {
        let mut canonical = CanonicalPaths::default();
        for file in plan.files_to_rewrite().collect::<Vec<_>>() {
            self.check_target(file, &mut canonical).await?;
        }
        self.check_verbatim_targets(&mut plan.verbatim_files).await
    }

    /// Does the checks of [`Self::check_targets`] for files that are copied unchanged.
    pub async fn check_verbatim_targets(
        &self,
        files: &mut Spool<VerbatimFile>,
    ) -> Result<(), Error> {
        let mut canonical = CanonicalPaths::default();
        for batch in files.batches(BATCH_FILES)? {
            for planned in batch? {
                self.check_target(&planned.file, &mut canonical).await?;
            }
        }
        Ok(())
    }

    async fn check_target(
        &self,
        file: &RelocatedFile,
        canonical: &mut CanonicalPaths,
    ) -> Result<(), Error> {
        let source = file.source_location()?;
        let target = file.target_location()?;
        if source.store_id() == StoreId::Local && target.store_id() == StoreId::Local {
            let resolved_source = source.with_path(&canonical.resolve(&source.as_ref()));
            let resolved_target = target.with_path(&canonical.resolve(&target.as_ref()));
            check_no_overlap(&resolved_source, &resolved_target)?;
        }
        // The replica's directory has been checked as a whole.
        if !self.target.identity.location.contains(&target) {
            guards::check_allowed(&self.target.handle.connection, &target).await?;
        }
        Ok(())
    }

    /// Counts the files that a real run would write. Only a dry run may call this.
    pub async fn count_for_dry_run(&self, plan: &mut RelocationPlan) -> Result<(), Error> {
        self.copied
            .add(plan.rewritten_tally.files, plan.rewritten_tally.bytes);
        let count = plan.verbatim_tally.files as usize;
        self.copy_verbatim_files(&mut plan.verbatim_files, count)
            .await
    }

    /// Calls [`Self::copy_if_missing`] for each of the `count` files.
    pub async fn copy_verbatim_files(
        &self,
        files: &mut Spool<VerbatimFile>,
        count: usize,
    ) -> Result<(), Error> {
        let progress = &self.context.progress;
        let directory = &self.target.identity.location;
        let lookups = if self.may_list_target { count } else { 0 };
        let sizes = &FileSizes::prepare(self.target_stores(), directory, lookups, progress).await?;
        progress.total_copies.add(count);
        let files =
            stream::iter(files.batches(BATCH_FILES)?).map_ok(|batch| stream::iter(batch).map(Ok));
        let copy = |planned: VerbatimFile| async move {
            self.copy_if_missing(planned, sizes).await?;
            progress.finished_copies.add(1);
            Ok::<_, Error>(())
        };
        files
            .try_flatten()
            .boxed()
            .try_for_each_concurrent(CONCURRENT_FILES, copy)
            .await
    }

    /// Copies a file, unless the target already has it.
    ///
    /// Files are written atomically, so a file of the right size is a complete one from an
    /// interrupted copy. With `verify: Content`, it is still replaced if its bytes differ.
    pub async fn copy_if_missing(
        &self,
        planned: VerbatimFile,
        target_sizes: &FileSizes<'_>,
    ) -> Result<(), Error> {
        let source = planned.file.source_location()?;
        let target = planned.file.target_location()?;
        let size = source_size(&self.context, &planned).await?;
        let passes_verification = async || match self.verification {
            Verification::Content if !self.context.is_dry_run() => {
                self.transfer
                    .are_equal(&source, &target, size.cast_unsigned())
                    .await
            }
            _ => Ok(true),
        };
        if target_sizes.size(&target).await? == Some(size)
            && (self.follows_shards || passes_verification().await?)
        {
            return Ok(());
        }
        if let Access::Real(_) = self.context {
            self.transfer
                .copy(&source, &target, size.cast_unsigned())
                .await?;
            self.target_stores().delete_hadoop_checksum(&target).await?;
        }
        self.copied.add(1, size);
        if !passes_verification().await? {
            return Err(read_back_error(&target));
        }
        Ok(())
    }
}

#[async_trait]
impl Destination for Copier<'_> {
    fn has_file(&self, file: &RelocatedFile) -> Result<bool, Error> {
        let target = file.target_location()?;
        Ok(self.known_files().any(|files| files.contains(&target)))
    }

    async fn existing_size(&self, file: &RelocatedFile) -> Result<Option<i64>, Error> {
        let target = file.target_location()?;
        Ok(self.known_files().find_map(|files| files.size_of(&target)))
    }

    async fn existing_content(&self, file: &RelocatedFile) -> Result<Option<Bytes>, Error> {
        let target = file.target_location()?;
        self.target_stores().read_if_present(&target).await
    }

    async fn put(&self, file: &RelocatedFile, content: Bytes) -> Result<(), Error> {
        let stores = self.target_stores();
        let target = file.target_location()?;
        let store = stores.store_for(&target).await?;
        store
            .write(&target, content.as_ref())
            .await
            .map_err(|error| copy_error(&target, &error))?;
        self.target_stores().delete_hadoop_checksum(&target).await?;
        self.copied.add(1, content.len() as i64);
        if self.verification == Verification::Content && stores.read(&target).await? != content {
            return Err(read_back_error(&target));
        }
        Ok(())
    }
}
