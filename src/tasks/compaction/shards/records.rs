//! The records through which the Jobs of a sharded compaction communicate. They are a stored
//! format.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::api::task::RewriteDataFilesSettings;
use crate::common::{Error, ErrorKind};
use crate::state::StateLocation;
use crate::storage::record::RecordFormat;
use crate::table::{Table, TableIdentity};
use crate::tasks::compaction::commit::NewFile;
use crate::tasks::compaction::group::GroupReport;
use crate::tasks::compaction::source::Source;
use crate::tasks::context::ReadContext;
use crate::tasks::shards::ShardStore;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardPlan<V> {
    /// The version of the table on which the groups were planned.
    #[serde(flatten)]
    pub version: V,
    /// The number of live data files in that version.
    pub data_files: usize,
    /// The id of the pending write, which all Jobs share.
    pub write_id: Uuid,
    /// For each shard, the digest of its [`Assignment`].
    pub assignments: Vec<String>,
    /// The commit attempts that the run has made so far. The last Job continues their numbering.
    pub attempts: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Assignment {
    pub groups: Vec<AssignedGroup>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AssignedGroup {
    /// It is unique among the groups of all shards.
    pub number: usize,
    pub paths: Vec<String>,
    pub is_part: bool,
}

/// Describes some groups that a shard has ended. A receipt is never replaced, so two pods of one
/// shard may each report the same group.
#[derive(Serialize, Deserialize)]
pub struct Receipt<N> {
    pub groups: Vec<GroupReport<N>>,
}

impl RecordFormat for Assignment {
    const NAME: &str = "record of a sharded compaction";
    const REMEDY: &str = "run again";
}

impl<V: Serialize + DeserializeOwned + Send + Sync> RecordFormat for ShardPlan<V> {
    const NAME: &'static str = Assignment::NAME;
    const REMEDY: &'static str = Assignment::REMEDY;
}

impl<N: NewFile> RecordFormat for Receipt<N> {
    const NAME: &'static str = Assignment::NAME;
    const REMEDY: &'static str = Assignment::REMEDY;
}

pub fn shard_store<'a>(context: &'a ReadContext, table: &TableIdentity) -> ShardStore<'a> {
    let connection = &context.table.connection;
    let folder = StateLocation::of(connection, table).compaction_shards();
    ShardStore::new(connection.stores(), folder, context)
}

/// The stored plan of this run, and the table as it is now.
pub struct StoredPlan<'a, S: Source> {
    pub context: &'a ReadContext,
    pub store: ShardStore<'a>,
    pub plan: ShardPlan<S::Version>,
    pub table: Table,
}

impl<'a, S: Source> StoredPlan<'a, S> {
    pub async fn read(digest: &str, context: &'a ReadContext) -> Result<Self, Error> {
        let table = Table::load(&context.table).await?;
        let store = shard_store(context, &table.identity());
        let plan = store.read(digest).await?;
        Ok(Self {
            context,
            store,
            plan,
            table,
        })
    }

    pub async fn assignment(&self, shard: usize) -> Result<Assignment, Error> {
        let Some(digest) = self.plan.assignments.get(shard) else {
            let message = format!("The plan has no shard {shard}.");
            return Err(Error::new(ErrorKind::WorkerFailed, message));
        };
        self.store.read(digest).await
    }

    /// Returns every report that any pod of this shard has stored.
    pub async fn reports(&self, shard: usize) -> Result<Vec<GroupReport<S::NewFile>>, Error> {
        let receipts: Vec<Receipt<S::NewFile>> = self.store.read_added_receipts(shard).await?;
        let reports = receipts.into_iter().flat_map(|receipt| receipt.groups);
        Ok(reports.collect())
    }

    /// Returns `None` if the planned version has expired.
    pub async fn source(
        &self,
        settings: &RewriteDataFilesSettings,
    ) -> Result<Option<Arc<S>>, Error> {
        let version = &self.plan.version;
        S::read_planned(version, &self.table, &self.store, settings, self.context).await
    }
}
