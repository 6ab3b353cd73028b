//! What a compaction needs from a table format.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::commit::{GroupCommitter, NewFile};
use super::new_files::Locator;
use super::planner::{FileFacts, Group, Rules};
use crate::api::task::RewriteDataFilesSettings;
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind};
use crate::data::rewrite::{Partitioning, Rewriter, SourceFile};
use crate::data::write::WrittenFile;
use crate::storage::Stores;
use crate::table::{Table, TableIdentity};
use crate::tasks::context::{PendingWrite, ReadContext, WriteContext};
use crate::tasks::shards::ShardStore;

pub type DataGroup<S> = Group<Arc<<S as Source>::File>>;

/// A file as the reader needs it, or the reason why it cannot be rewritten exactly.
pub type Described = Result<SourceFile, &'static str>;

/// What the table's metadata says about a data file.
pub struct Assessment {
    pub facts: FileFacts,
    /// Why the file cannot be rewritten exactly, if the metadata shows a reason.
    pub obstacle: Option<&'static str>,
}

/// The version of a table from which one pass reads, together with the options of the compaction.
#[async_trait]
pub trait Source: Sized + Send + Sync + 'static {
    /// A live data file.
    type File: Send + Sync + 'static;
    /// The rows of files may be mixed if their pools are equal. A pool is usually a partition.
    type Pool: Ord;
    type NewFile: NewFile;
    /// What the next pass need not read again.
    type Cache: Send;
    /// What the shards need in order to read this same version. It is a stored format.
    type Version: Serialize + DeserializeOwned + Send + Sync;

    fn settings(&self) -> &RewriteDataFilesSettings;
    fn rules(&self) -> &Rules;
    fn rewriter(&self) -> &Arc<Rewriter>;
    fn identity(&self) -> TableIdentity;
    fn cache(&self) -> Self::Cache;

    /// Returns the path exactly as the table records it.
    fn path(file: &Self::File) -> &str;
    fn data_files(&self) -> impl Iterator<Item = &Arc<Self::File>> + Send;
    fn size_bytes(file: &Self::File) -> u64;
    /// Counts the live delete files and deletion vectors.
    fn delete_file_count(&self) -> usize;
    /// Returns the data files that `where` and `partitionIdleFor` select. The oldest come first, so
    /// that a bin-pack keeps the rows in the order in which they arrived.
    fn selected_files(&self, started: SystemTime) -> Vec<&Arc<Self::File>>;
    fn assess(&self, file: &Self::File, is_forced: bool) -> Result<Assessment, Error>;
    fn pool(&self, file: &Self::File) -> Self::Pool;

    /// Describes each of the files, in order. It reads none of their rows.
    async fn describe(
        &self,
        files: &[Arc<Self::File>],
        context: &ReadContext,
    ) -> Result<Vec<Described>, Error>;
    fn partitioning(&self, group: &DataGroup<Self>) -> Partitioning;
    /// Returns the group's partition as the log shows it to people.
    fn describe_partition(&self, group: &DataGroup<Self>) -> String;
    /// Returns whether the rewrite moves rows to another partition spec, which is always progress.
    fn changes_spec(&self, group: &DataGroup<Self>) -> bool;
    fn locator(&self, group: &DataGroup<Self>) -> Locator;
    fn new_file(&self, group: &DataGroup<Self>, file: WrittenFile) -> Self::NewFile;

    /// Returns a hash for the data file, and for each file of its deletes.
    fn input_hashes(&self, file: &Arc<Self::File>) -> Vec<u64>;
    /// Returns such hashes for all that is live in the table now.
    async fn read_live_hashes(&self, context: &ReadContext) -> Result<HashSet<u64>, Error>;

    /// Returns how many delete files would be removed if these data files were rewritten.
    async fn count_removed_deletes(
        &self,
        inputs: &[Arc<Self::File>],
        context: &ReadContext,
    ) -> Result<usize, Error>;
    /// Returns whether a commit would make every group that comes after it conflict.
    fn allows_only_one_commit(&self) -> bool;
    fn committer<'a>(
        &'a self,
        context: &'a WriteContext,
        write: &'a PendingWrite,
    ) -> Box<dyn GroupCommitter<Self::NewFile> + 'a>;

    /// Reads the table's latest version, for a further pass. The runner has checked only the version
    /// on which the run started, so this repeats those checks. Returns `None` if the table has been
    /// emptied or replaced.
    async fn read_latest(
        identity: &TableIdentity,
        settings: &RewriteDataFilesSettings,
        cache: Option<Self::Cache>,
        context: &ReadContext,
    ) -> Result<Option<Arc<Self>>, Error>;

    /// Reads the version that shards were planned on, whatever has been committed since. Returns
    /// `None` if that version has expired.
    async fn read_planned(
        version: &Self::Version,
        latest: &Table,
        store: &ShardStore<'_>,
        settings: &RewriteDataFilesSettings,
        context: &ReadContext,
    ) -> Result<Option<Arc<Self>>, Error>;
}

/// Returns the reason of a `NotRewritable` error, and any other error as it is.
pub fn reason_of(error: Error) -> Result<&'static str, Error> {
    match error.kind {
        ErrorKind::NotRewritable(reason) => Ok(reason),
        _ => Err(error),
    }
}

/// Returns whether the credentials for the table at `root` are meant for the store of `file`. In a
/// table on an object store, a local path would mean the worker's own disk.
pub fn is_accessible(stores: &Stores, root: &Location, file: &Location) -> bool {
    let store = file.store_id();
    store == root.store_id()
        || matches!(store, StoreId::S3 { .. })
        || stores.has_identity_for(root, &store)
}
