//! Puts a plan's files at the target.

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use crate::api::Verification;
use crate::api::prefixes::{Prefixes, check_no_overlap};
use crate::catalog::Connection;
use crate::common::location::{Location, StoreId};
use crate::common::progress::Counter;
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::replica::Target;
use crate::replica::relocation::{Destination, RelocatedFile, RelocationPlan, VerbatimFile};
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;
use crate::storage::transfer::{Transfer, copy_error};
use crate::storage::{CanonicalPaths, StoreError, Stores};
use crate::table::ReferencedFiles;
use crate::tasks::context::{Access, ReadContext};

pub const CONCURRENT_FILES: usize = 32;
pub const BATCH_FILES: usize = 4096;

#[derive(Default)]
pub struct Copied {
    pub files: Counter,
    pub bytes: Counter,
}

impl Copied {
    pub fn note(&self, files: i64, bytes: i64) {
        self.files.add(files as usize);
        self.bytes.add(bytes.max(0) as usize);
    }
}

/// Symbolic links can make local prefixes overlap that look apart.
pub async fn check_prefixes(prefixes: &Prefixes, connection: &Connection) -> Result<(), Error> {
    let (mut sources, mut targets) = (Vec::new(), Vec::new());
    for pair in prefixes.pairs() {
        for (place, real) in [(&pair.source, &mut sources), (&pair.target, &mut targets)] {
            if place.store_id() == StoreId::Local {
                real.push(
                    connection
                        .stores()
                        .store_for(place)
                        .await?
                        .canonical_location(place)
                        .await?,
                );
            }
        }
    }
    for source in &sources {
        for target in &targets {
            check_no_overlap(source, target)?;
        }
    }
    Ok(())
}

pub async fn source_size(context: &ReadContext, plain: &VerbatimFile) -> Result<i64, Error> {
    if let Some(size) = plain.size.filter(|size| *size >= 0) {
        return Ok(size);
    }
    let source = plain.file.source_location()?;
    let store = context.table.connection.stores().store_for(&source).await?;
    store
        .size(&source)
        .await
        .map_err(|error| error.to_read_error(&source))
}

pub struct Copier<'a> {
    context: Access<'a>,
    target: &'a Target,
    held: &'a ReferencedFiles,
    verification: Verification,
    copied: &'a Copied,
    transfer: Transfer<'a>,
    /// Shards have already compared the data files that are there.
    pub follows_shards: bool,
}

impl<'a> Copier<'a> {
    pub fn new(
        context: Access<'a>,
        target: &'a Target,
        held: &'a ReferencedFiles,
        verification: Verification,
        copied: &'a Copied,
    ) -> Self {
        let transfer = Transfer::new(
            context.read().table.connection.stores(),
            target.handle.connection.stores(),
        );
        Self {
            context,
            target,
            held,
            verification,
            copied,
            transfer,
            follows_shards: false,
        }
    }

    fn stores(&self) -> &'a Stores {
        self.target.handle.connection.stores()
    }

    /// Refuses, before anything is written, a file that would land where it must not.
    pub async fn check_targets(&self, plan: &mut RelocationPlan) -> Result<(), Error> {
        let mut real = CanonicalPaths::default();
        for file in plan.files_to_rewrite().collect::<Vec<_>>() {
            self.check_target(file, &mut real).await?;
        }
        self.check_plain_targets(&mut plan.verbatim_files).await
    }

    pub async fn check_plain_targets(&self, files: &mut Spool<VerbatimFile>) -> Result<(), Error> {
        let mut real = CanonicalPaths::default();
        for batch in files.batches(BATCH_FILES)? {
            for plain in batch? {
                self.check_target(&plain.file, &mut real).await?;
            }
        }
        Ok(())
    }

    async fn check_target(
        &self,
        file: &RelocatedFile,
        real: &mut CanonicalPaths,
    ) -> Result<(), Error> {
        let (source, target) = (file.source_location()?, file.target_location()?);
        if source.store_id() == StoreId::Local && target.store_id() == StoreId::Local {
            let [source, target] =
                [&source, &target].map(|file| file.with_path(&real.resolve(&file.as_ref())));
            check_no_overlap(&source, &target)?;
        }
        if !self.target.identity.location.contains(&target) {
            guards::check_allowed(&self.target.handle.connection, &target).await?;
        }
        Ok(())
    }

    /// For a dry run.
    pub async fn count(&self, plan: &mut RelocationPlan) -> Result<(), Error> {
        self.copied
            .note(plan.rewritten_tally.files, plan.rewritten_tally.bytes);
        self.copy_plain(&mut plan.verbatim_files, plan.verbatim_tally.files as usize)
            .await
    }

    pub async fn copy_plain(
        &self,
        files: &mut Spool<VerbatimFile>,
        count: usize,
    ) -> Result<(), Error> {
        let progress = &self.context.progress;
        let holdings = &FileSizes::prepare(
            self.stores(),
            &self.target.identity.location,
            count,
            progress,
        )
        .await?;
        progress.total_copies.add(count);
        let files =
            stream::iter(files.batches(BATCH_FILES)?).map_ok(|batch| stream::iter(batch).map(Ok));
        let copy = |plain: VerbatimFile| async move {
            self.ensure(plain, holdings)
                .await
                .map(|()| progress.finished_copies.add(1))
        };
        files
            .try_flatten()
            .boxed()
            .try_for_each_concurrent(CONCURRENT_FILES, copy)
            .await
    }

    /// Files appear whole, so one of the right size is what a run that was killed had copied.
    pub async fn ensure(&self, plain: VerbatimFile, holdings: &FileSizes<'_>) -> Result<(), Error> {
        let (source, target) = (plain.file.source_location()?, plain.file.target_location()?);
        let size = source_size(&self.context, &plain).await?;
        let is_sound = async || match self.verification {
            Verification::Content if !self.context.is_dry_run() => {
                self.transfer
                    .are_equal(&source, &target, size.cast_unsigned())
                    .await
            }
            _ => Ok(true),
        };
        if holdings.size(&target).await? == Some(size)
            && (self.follows_shards || is_sound().await?)
        {
            return Ok(());
        }
        if let Access::Real(_) = self.context {
            self.transfer
                .copy(&source, &target, size.cast_unsigned())
                .await?;
            self.discard_checksum(&target).await?;
        }
        self.copied.note(1, size);
        if is_sound().await? {
            Ok(())
        } else {
            Err(differs(&target))
        }
    }

    /// Hadoop's local file system would reject the new file by an old one's checksum.
    async fn discard_checksum(&self, file: &Location) -> Result<(), Error> {
        match file.store_id() {
            StoreId::Local => {
                self.stores()
                    .delete_own_file(&file.join(&format!("../.{}.crc", file.name())))
                    .await
            }
            _ => Ok(()),
        }
    }
}

pub fn differs(file: &Location) -> Error {
    Error::new(
        ErrorKind::VerificationFailed,
        format!(
            "{file} does not read back as it was written. Nothing was published. Check the store, and copy again."
        ),
    )
}

#[async_trait]
impl Destination for Copier<'_> {
    fn has_file(&self, file: &RelocatedFile) -> Result<bool, Error> {
        Ok(self.held.contains(&file.target_location()?))
    }

    async fn existing_size(&self, file: &RelocatedFile) -> Result<Option<i64>, Error> {
        Ok(self.held.size_of(&file.target_location()?))
    }

    async fn existing_content(&self, file: &RelocatedFile) -> Result<Option<Bytes>, Error> {
        self.stores()
            .read_if_present(&file.target_location()?)
            .await
    }

    async fn put(&self, file: &RelocatedFile, content: Bytes) -> Result<(), Error> {
        let target = file.target_location()?;
        let unwritten = |error: StoreError| copy_error(&target, &error);
        self.stores()
            .store_for(&target)
            .await?
            .write(&target, content.as_ref())
            .await
            .map_err(unwritten)?;
        self.discard_checksum(&target).await?;
        self.copied.note(1, content.len() as i64);
        match self.verification {
            Verification::Content if self.stores().read(&target).await? != content => {
                Err(differs(&target))
            }
            _ => Ok(()),
        }
    }
}
