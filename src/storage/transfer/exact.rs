//! The two copies that the trash needs: one that is proved equal, and one that never overwrites.

use object_store::{ObjectMeta, ObjectStoreExt};

use super::{PART_BYTES, Transfer, copy_failure, read_part};
use crate::api::location::{Location, StoreId};
use crate::api::{Failure, Reason};
use crate::host;
use crate::storage::{Put, Stores, object_path};

fn are_local(source: &Location, target: &Location) -> bool {
    source.store_id() == StoreId::Local && target.store_id() == StoreId::Local
}

/// Whether a file with this name can be copied to `folder`. Only our own code for local disks takes any name.
pub fn can_copy(file: &Location, folder: &Location) -> bool {
    // `object_store` keeps local names such as `a#1` for its uploads.
    let is_upload = |(_, number): (&str, &str)| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    let is_reserved = file.store_id() == StoreId::Local && file.name().split_once('#').is_some_and(is_upload);
    are_local(file, folder) || (object_path(file).is_ok() && !is_reserved)
}

async fn describe(stores: &Stores, file: &Location) -> Result<ObjectMeta, Failure> {
    let store = stores.holding(file).await?;
    let described = async { Ok(store.objects().head(&object_path(file)?).await?) };
    described.await.map_err(|error: crate::storage::StoreError| error.reading(file))
}

impl Transfer<'_> {
    /// `target` must be a name that nothing else uses.
    pub async fn copy_verified(&self, source: &Location, target: &Location, size: u64) -> Result<(), Failure> {
        if are_local(source, target) {
            return self.copy_if_absent(source, target, size).await.map(drop);
        }
        self.copy(source, target, size).await?;
        let (original, copy) = tokio::try_join!(describe(self.from, source), describe(self.to, target))?;
        // An ETag is a digest of the content only where one request wrote it unencrypted, so unequal ones say nothing.
        // Azure's is a time.
        let is_digest = !matches!(source.store_id(), StoreId::Azure { .. }) && original.e_tag.is_some();
        let has_same_digest = is_digest && original.e_tag == copy.e_tag;
        if (original.size, copy.size) == (size, size)
            && (has_same_digest || self.are_equal(source, target, size).await?)
        {
            return Ok(());
        }
        self.to.discard(target).await?;
        Err(Reason::VerificationFailed.because(format!("Its copy, {target}, differs from it")))
    }

    /// `false` if something is at `target`, which then stays as it is.
    pub async fn copy_if_absent(&self, source: &Location, target: &Location, size: u64) -> Result<bool, Failure> {
        let (from, to) = (self.from.holding(source).await?, self.to.holding(target).await?);
        let created = if are_local(source, target) {
            to.create_copy(source, target, size).await
        } else if size <= PART_BYTES && can_copy(target, source) {
            let _memory = self.reserve(size).await;
            to.put(target, read_part(from.as_ref(), source, 0..size, size).await?, Put::IfAbsent).await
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
