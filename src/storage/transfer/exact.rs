//! The two kinds of copy that the trash needs: a verified copy into the trash, and a copy out of it
//! that never overwrites a file.

use std::sync::atomic::Ordering;

use super::{Transfer, are_on_same_server, check_size, copy_error, read_range};
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind, host};
use crate::storage::parts::PART_BYTES;
use crate::storage::{Fingerprint, StoreError, WriteMode, object_path};

fn are_local(source: &Location, target: &Location) -> bool {
    source.store_id() == StoreId::Local && target.store_id() == StoreId::Local
}

/// Returns whether `object_store` reserves this name. It stages a local upload as `NAME#<number>`.
fn is_reserved_local_name(file: &Location) -> bool {
    file.store_id() == StoreId::Local
        && file.name().split_once('#').is_some_and(|(_, suffix)| {
            !suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_digit())
        })
}

/// Returns whether the name of `file` allows it to be copied to `directory`.
///
/// A copy between two local paths accepts any name. All other copies go through `object_store`,
/// which rejects some names.
pub fn can_copy(file: &Location, directory: &Location) -> bool {
    are_local(file, directory) || (object_path(file).is_ok() && !is_reserved_local_name(file))
}

impl Transfer<'_> {
    /// Copies `source` to `target`, and succeeds only if the copy is known to match. The caller may
    /// then delete `source`.
    ///
    /// `original` is the fingerprint of `source`. Nothing else may use the name `target`. A copy
    /// must have the original's size, and its content is verified in one of these ways:
    ///
    /// - A local copy is a hard link, or is compared byte by byte when it is made.
    /// - If the stores have checksums for both files, equal checksums are sufficient.
    /// - If a checksum is missing, the server's confirmation of a server-side copy is sufficient.
    /// - Otherwise both files are downloaded and compared. That includes the case of different
    ///   checksums, because some S3 servers return ETags that only look like checksums.
    ///
    /// A copy that does not match is deleted.
    pub async fn copy_verified(
        &self,
        source: &Location,
        target: &Location,
        original: &Fingerprint,
    ) -> Result<(), Error> {
        let size = original.size;
        if are_local(source, target) {
            if self.copy_if_absent(source, target, size).await? {
                return Ok(());
            }
            return Err(Error::new(
                ErrorKind::WriteFailed,
                format!("The file cannot be copied, because {target} already exists."),
            ));
        }
        let source_store = self.source_stores.store_for(source).await?;
        let target_store = self.target_stores.store_for(target).await?;
        let mut server_result = None;
        if !self.must_stream.load(Ordering::Relaxed) {
            server_result = target_store
                .copy_to_unused_name(&*source_store, source, target, size)
                .await;
        }
        let was_copied_on_server = server_result == Some(Ok(()));
        if !was_copied_on_server {
            self.stream(&*source_store, &*target_store, source, target, size)
                .await?;
            // The server also denies the copy of an archived object. Server-side copies are
            // therefore only given up after streaming has shown that the source is readable.
            if matches!(server_result, Some(Err(StoreError::Denied(_)))) {
                self.must_stream.store(true, Ordering::Relaxed);
            }
        }
        let copy = target_store
            .fingerprint(target)
            .await
            .map_err(|error| error.to_read_error(target))?;
        let is_confirmed = match (&original.digest, &copy.digest) {
            (Some(original_digest), Some(copy_digest)) => original_digest == copy_digest,
            _ => was_copied_on_server,
        };
        if copy.size == size && (is_confirmed || self.are_equal(source, target, size).await?) {
            return Ok(());
        }
        self.target_stores.delete_own_file(target).await?;
        Err(Error::new(
            ErrorKind::VerificationFailed,
            format!("The copy at {target} differs from the original."),
        ))
    }

    /// Copies `source`, which must have `size` bytes, to `target`, and never overwrites.
    ///
    /// Returns `false`, and leaves `target` unchanged, if it exists.
    pub async fn copy_if_absent(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, Error> {
        let source_store = self.source_stores.store_for(source).await?;
        let target_store = self.target_stores.store_for(target).await?;
        let result = if are_local(source, target) {
            target_store.copy_if_absent(source, target, size).await
        } else if size <= PART_BYTES && can_copy(target, source) {
            let _memory = self.reserve_memory(size).await;
            let content = read_range(&*source_store, source, 0..size, size).await?;
            target_store.put(target, content, WriteMode::IfAbsent).await
        } else if are_on_same_server(&*source_store, &*target_store) {
            check_size(&*source_store, source, size).await?;
            target_store.copy_if_absent(source, target, size).await
        } else {
            // A streamed upload cannot be conditional, so the content is staged next to the target.
            // If the process is killed, the staged file is left behind as an ordinary orphan.
            let staged = target.join(&format!("../lakewarden-restoring-{}", host::unique_id()));
            self.copy(source, &staged, size).await?;
            let result = target_store.copy_if_absent(&staged, target, size).await;
            self.target_stores.delete_own_file(&staged).await?;
            result
        };
        result.map_err(|error| copy_error(target, &error))
    }
}
