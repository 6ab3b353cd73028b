//! The records through which the Jobs of a sharded compaction communicate. They are a stored
//! format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::api::task::RewriteDataFilesSettings;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::state::StateLocation;
use crate::storage::record::RecordFormat;
use crate::table::TableIdentity;
use crate::tasks::compaction::iceberg::group::GroupReport;
use crate::tasks::compaction::iceberg::setup::Setup;
use crate::tasks::compaction::iceberg::source::Source;
use crate::tasks::context::ReadContext;
use crate::tasks::shards::ShardStore;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardPlan {
    /// The metadata file on which the groups were planned, as the catalog named it.
    pub metadata_location: String,
    /// The digest of a copy of that file. Writers may delete the original while the shards run.
    pub metadata: String,
    pub snapshot_id: i64,
    /// The number of live data files in that snapshot.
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
pub struct Receipt {
    pub groups: Vec<GroupReport>,
}

impl RecordFormat for ShardPlan {
    const NAME: &str = "record of a sharded compaction";
    const REMEDY: &str = "run again";
}

impl RecordFormat for Assignment {
    const NAME: &str = ShardPlan::NAME;
    const REMEDY: &str = ShardPlan::REMEDY;
}

impl RecordFormat for Receipt {
    const NAME: &str = ShardPlan::NAME;
    const REMEDY: &str = ShardPlan::REMEDY;
}

pub fn shard_store<'a>(context: &'a ReadContext, table: &TableIdentity) -> ShardStore<'a> {
    let connection = &context.table.connection;
    let folder = StateLocation::of(connection, table).compaction_shards();
    ShardStore::new(connection.stores(), folder, context)
}

/// The stored plan of this run, and the table as it is now.
pub struct StoredPlan<'a> {
    pub context: &'a ReadContext,
    pub store: ShardStore<'a>,
    pub plan: ShardPlan,
    pub table: IcebergTable,
}

impl<'a> StoredPlan<'a> {
    pub async fn read(digest: &str, context: &'a ReadContext) -> Result<Self, Error> {
        let table = context.table.load_iceberg().await?;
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
    pub async fn reports(&self, shard: usize) -> Result<Vec<GroupReport>, Error> {
        let receipts: Vec<Receipt> = self.store.read_added_receipts(shard).await?;
        let reports = receipts.into_iter().flat_map(|receipt| receipt.groups);
        Ok(reports.collect())
    }

    /// Reads the planned snapshot with the planned metadata, whatever has been committed since.
    /// Returns `None` if that snapshot has expired.
    pub async fn source(
        &self,
        settings: &RewriteDataFilesSettings,
    ) -> Result<Option<Arc<Source>>, Error> {
        let snapshot_id = self.plan.snapshot_id;
        if self.table.metadata.snapshot(snapshot_id).is_none() {
            return Ok(None);
        }
        let setup = self.setup(settings).await?;
        guards::check_allowed(&self.context.table.connection, &setup.paths.directory).await?;
        let error = match Source::read(setup, snapshot_id, None, self.context).await {
            Ok(source) => return Ok(Some(source)),
            Err(error) => error,
        };
        let latest = self.context.table.load_iceberg().await?;
        match latest.metadata.snapshot(snapshot_id) {
            Some(_) => Err(error),
            None => Ok(None),
        }
    }

    async fn setup(&self, settings: &RewriteDataFilesSettings) -> Result<Setup, Error> {
        let plan = &self.plan;
        let json = self.store.read_bytes::<ShardPlan>(&plan.metadata).await?;
        let location = Location::parse(&plan.metadata_location).map_err(|error| {
            let message = "The plan does not name a metadata file.";
            Error::new(ErrorKind::WorkerFailed, message).with_source(error)
        })?;
        let version = Version::parse(location, json.into())?;
        Setup::new(&version, settings, self.context)
    }
}
