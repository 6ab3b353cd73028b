//! The records through which the Jobs of a sharded copy communicate. They are a stored format.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::api::task::CopyTableSettings;
use crate::common::location::Location;
use crate::common::{Error, digest};
use crate::replica::relocation::VerbatimFile;
use crate::replica::{Publication, ReplicaRecord, ReplicaRecords, Target};
use crate::storage::record::{self, RecordFormat};
use crate::table::Table;
use crate::tasks::context::ReadContext;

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

/// Stores one run's records in the replica's state location.
///
/// Plans and lists are named by their digests, and a Job receives the plan's digest from the
/// operator. Someone who can write to the target therefore cannot alter a list, and so make a shard
/// read other files with the source's credentials.
pub struct ShardStore<'a> {
    pub records: ReplicaRecords<'a>,
    pub run_id: &'a str,
}

impl<'a> ShardStore<'a> {
    pub fn new(context: &'a ReadContext, target: &'a Target) -> Self {
        Self {
            records: ReplicaRecords::of(&target.handle.connection, &target.identity),
            run_id: &context.ledger.id,
        }
    }

    fn file(&self, digest: &str) -> Location {
        self.records.state.shard_file(self.run_id, digest)
    }

    /// Writes a plan or a list, and returns its digest.
    pub async fn write(&self, content: &impl RecordFormat) -> Result<String, Error> {
        let json = record::encode(content)?;
        let digest = digest::sha256(&json);
        let file = self.file(&digest);
        self.records.stores.write(&file, &json).await?;
        Ok(digest)
    }

    /// Reads a plan or a list. Fails if its content does not match `digest`.
    pub async fn read<T: RecordFormat>(&self, digest: &str) -> Result<T, Error> {
        let file = self.file(digest);
        let json = self.records.stores.read(&file).await?;
        if digest::sha256(&json) == digest
            && let Some(content) = record::decode(&json)
        {
            return Ok(content);
        }
        Err(record::undecodable_record_error::<T>(&file))
    }

    pub async fn write_receipt(&self, shard: usize, receipt: &Receipt) -> Result<(), Error> {
        let file = self.records.state.shard_receipt(self.run_id, shard);
        self.records.stores.write_record(&file, receipt).await
    }

    pub async fn read_receipt(&self, shard: usize) -> Result<Option<Receipt>, Error> {
        let file = self.records.state.shard_receipt(self.run_id, shard);
        self.records.stores.read_record(&file).await
    }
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
