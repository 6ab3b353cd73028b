//! The two copies that the trash needs: one that is proved equal, and one that never overwrites.

use std::sync::atomic::Ordering;

use super::{Transfer, copy_failure, read_part};
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind, host};
use crate::storage::parts::PART_BYTES;
use crate::storage::{Fingerprint, Put, StoreError, object_path};

fn are_local(source: &Location, target: &Location) -> bool {
    source.store_id() == StoreId::Local && target.store_id() == StoreId::Local
}

/// Whether a file with this name can be copied to `folder`. Only our own code for local disks takes any name.
pub fn can_copy(file: &Location, folder: &Location) -> bool {
    // `object_store` keeps local names such as `a#1` for its uploads.
    let is_upload = |(_, number): (&str, &str)| {
        !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    };
    let is_reserved =
        file.store_id() == StoreId::Local && file.name().split_once('#').is_some_and(is_upload);
    are_local(file, folder) || (object_path(file).is_ok() && !is_reserved)
}

impl Transfer<'_> {
    /// Copies `source`, which `original` describes, to a name that nothing else uses, and checks the copy.
    ///
    /// A copy that the server made and confirmed is not downloaded: it must have the original's size, and its checksum
    /// if the store has one for both. Both files are read only if the bytes passed through us and no checksum vouches
    /// for them, or if the checksums differ, since some S3 servers have ETags that only look like checksums.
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
                format!("The name of its copy, {target}, is taken"),
            ));
        }
        let from = self.from.holding(source).await?;
        let to = self.to.holding(target).await?;
        let mut on_server = None;
        if !self.must_stream.load(Ordering::Relaxed) {
            on_server = to
                .copy_to_unused_name(from.as_ref(), source, target, size)
                .await;
        }
        let is_server_side = on_server == Some(Ok(()));
        if !is_server_side {
            self.stream(from.as_ref(), to.as_ref(), source, target, size)
                .await?;
            // An archived source is denied as well, so only a streamed copy that works shows that the server's cannot.
            if matches!(on_server, Some(Err(StoreError::Denied(_)))) {
                self.must_stream.store(true, Ordering::Relaxed);
            }
        }
        let copy = to
            .fingerprint(target)
            .await
            .map_err(|error| error.reading(target))?;
        let is_vouched_for = match (&original.digest, &copy.digest) {
            (Some(original), Some(copy)) => original == copy,
            _ => is_server_side,
        };
        if copy.size == size && (is_vouched_for || self.are_equal(source, target, size).await?) {
            return Ok(());
        }
        self.to.discard(target).await?;
        Err(Error::new(
            ErrorKind::VerificationFailed,
            format!("Its copy, {target}, differs from it"),
        ))
    }

    /// `false` if something is at `target`, which then stays as it is.
    pub async fn copy_if_absent(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, Error> {
        let (from, to) = (
            self.from.holding(source).await?,
            self.to.holding(target).await?,
        );
        let created = if are_local(source, target) {
            to.create_copy(source, target, size).await
        } else if size <= PART_BYTES && can_copy(target, source) {
            let _memory = self.reserve(size).await;
            to.put(
                target,
                read_part(from.as_ref(), source, 0..size, size).await?,
                Put::IfAbsent,
            )
            .await
        } else if from.server().is_some() && from.server() == to.server() {
            read_part(from.as_ref(), source, 0..1, size).await?;
            to.create_copy(source, target, size).await
        } else {
            // A streamed upload cannot be made conditional. If a kill leaves this file, it is an ordinary orphan.
            let staged = target.join(&format!("../lakewarden-restoring-{}", host::unique_id()));
            self.copy(source, &staged, size).await?;
            let created = to.create_copy(&staged, target, size).await;
            self.to.discard(&staged).await?;
            created
        };
        created.map_err(|error| copy_failure(target, &error))
    }
}
