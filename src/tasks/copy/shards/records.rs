//! The records through which the Jobs of a sharded copy communicate. They are a stored format.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::api::task::CopyTableSettings;
use crate::common::Error;
use crate::replica::relocation::VerbatimFile;
use crate::replica::{Publication, ReplicaRecord, Target};
use crate::state::StateLocation;
use crate::storage::record::RecordFormat;
use crate::table::Table;
use crate::tasks::context::ReadContext;
use crate::tasks::shards::ShardStore;

/// The source version whose data files the shards copy, and what the plan Job observed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedVersion {
    /// The name of an Iceberg metadata file, or the number of a Delta version.
    pub version: String,
    /// A time before the plan Job loaded either table.
    #[serde(rename = "seenAt")]
    pub observed_at: SystemTime,
    /// The replica's latest publication at that time.
    published: Option<Publication>,
}

impl PlannedVersion {
    pub fn new(version: &str, observed_at: SystemTime, record: Option<&ReplicaRecord>) -> Self {
        Self {
            version: version.to_owned(),
            observed_at,
            published: record.and_then(|record| record.latest.clone()),
        }
    }

    /// Returns false if another copy has published since the plan was made. Publishing the planned
    /// version could then move the replica backwards.
    pub fn is_still_valid(&self, record: Option<&ReplicaRecord>) -> bool {
        self.published.as_ref() == record.and_then(|record| record.latest.as_ref())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardPlan {
    #[serde(rename = "pin")]
    pub planned_version: PlannedVersion,
    /// For each shard, the digests of its [`AssignedList`]s.
    pub lists: Vec<Vec<String>>,
    /// The commit attempts that the run has made so far. The last Job continues their numbering.
    pub attempts: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct AssignedFile {
    #[serde(rename = "plain")]
    pub planned: VerbatimFile,
    /// If this is false, the target has a file of the right size, and the shard only verifies it.
    #[serde(rename = "isLacking")]
    pub is_missing: bool,
}

#[derive(Serialize, Deserialize)]
pub struct AssignedList {
    pub files: Vec<AssignedFile>,
}

/// Shows that a shard has finished, and says how much it has copied.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub files: i64,
    pub bytes: i64,
    /// The number of assigned files that have been deleted at the source since the plan was made.
    #[serde(rename = "vanished")]
    pub deleted_at_source: u64,
}

impl RecordFormat for ShardPlan {
    const NAME: &str = "record of a sharded copy";
    const REMEDY: &str = "run again";
}

impl RecordFormat for AssignedList {
    const NAME: &str = ShardPlan::NAME;
    const REMEDY: &str = ShardPlan::REMEDY;
}

impl RecordFormat for Receipt {
    const NAME: &str = ShardPlan::NAME;
    const REMEDY: &str = ShardPlan::REMEDY;
}

/// Returns the store of the run's records, which is in the replica's state location.
pub fn shard_store<'a>(context: &'a ReadContext, target: &'a Target) -> ShardStore<'a> {
    let connection = &target.handle.connection;
    let folder = StateLocation::of(connection, &target.identity).copy_shards();
    ShardStore::new(connection.stores(), folder, context)
}

/// Returns the target, whose state location holds the records. It loads both tables, because that
/// also fetches any credentials that their catalogs vend.
pub async fn find_target(
    context: &ReadContext,
    settings: &CopyTableSettings,
) -> Result<Target, Error> {
    let identity = Table::load(&context.table).await?.identity();
    let connection = context.catalog(settings.target.target_catalog_ref.as_ref())?;
    let target = Target::of(&context.table, &identity, &settings.target, connection)?;
    if target.handle.identifier().is_some() {
        target.handle.load_iceberg_if_present().await?;
    }
    Ok(target)
}
