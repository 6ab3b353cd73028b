//! Measures a table's health, by asking the planners of the tasks what they would do.

mod verdict;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use self::verdict::Findings;
use super::compaction::{self, Outlook};
use super::context::{ReadContext, RunContext};
use super::{checkpoint, manifests};
use crate::api::TableHealth;
use crate::api::health::Measurement;
use crate::catalog::TableHandle;
use crate::common::text::shorten;
use crate::common::{Error, Failure, Reason};
use crate::data::resources::Resources;
use crate::delta::table::DeltaTable;
use crate::iceberg::snapshot::{ListedManifest, branch_head, read_snapshot_manifests};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::replica::ReplicaRecords;
use crate::table::{DataFile, DeletionVector, FileContent, Projection, Table};

/// The memory that the compaction planner needs for each live file.
const BYTES_PER_FILE: usize = 600;
/// Reading a snapshot of a metadata file again takes as much memory as this many files.
const FILES_PER_SNAPSHOT: u64 = 6;
/// The least size of a file's entry in a manifest or a checkpoint, and in a Delta commit.
const MIN_ENTRY_BYTES: u64 = 30;
const MIN_ACTION_BYTES: u64 = 200;
/// At most this many tables are measured at once, however few files they have.
const CONCURRENT_TABLES: u32 = 8;
/// One slow table must not use up the time that a survey has for all of them.
const TIME_FOR_TABLE: Duration = Duration::from_mins(1);
const MAX_MESSAGE_BYTES: usize = 300;

/// Measures tables within the memory of this process. A survey that ran out of memory would hold up
/// all deletion.
pub struct HealthMeter {
    /// The number of live files that fit in memory.
    capacity: u32,
    /// It has a permit for each of those files.
    memory: Semaphore,
}

/// What has been read of a table before its files are.
struct Metadata {
    health: TableHealth,
    findings: Findings,
    version: Option<Version>,
}

impl HealthMeter {
    pub fn new() -> Self {
        let files = Resources::of_this_process().memory_bytes / BYTES_PER_FILE;
        let capacity = u32::try_from(files).unwrap_or(u32::MAX);
        Self {
            capacity,
            memory: Semaphore::new(capacity as usize),
        }
    }

    /// Measures a loaded version of a table. It writes nothing.
    pub async fn measure(&self, handle: &TableHandle, table: &Table) -> Measurement {
        let context = RunContext::for_reading(handle);
        let mut measurement = match self.try_measure(table, &context).boxed().await {
            Ok(measurement) => measurement,
            Err(error) => handle.connection.to_failure(&error).into(),
        };
        measurement.message = shorten(&measurement.message, MAX_MESSAGE_BYTES);
        measurement
    }

    async fn try_measure(
        &self,
        table: &Table,
        context: &ReadContext,
    ) -> Result<Measurement, Error> {
        let manifests = current_manifests(table, context).await?;
        let estimated_files = match table {
            Table::Iceberg(_) => manifests
                .iter()
                .map(estimate_entries)
                .fold(0, u64::saturating_add),
            Table::Delta(table) => estimate_delta_files(table)?,
        };
        let _permit = self.reserve(table, estimated_files).await;
        let measuring = self.measure_files(table, manifests, estimated_files, context);
        let measured = tokio::time::timeout(TIME_FOR_TABLE, measuring).await;
        measured.unwrap_or_else(|_| {
            let message = "Reading the table's list of files took over a minute.";
            Ok(Failure::new(Reason::NotMeasured, message).into())
        })
    }

    async fn measure_files(
        &self,
        table: &Table,
        manifests: Vec<ListedManifest>,
        estimated_files: u64,
        context: &ReadContext,
    ) -> Result<Measurement, Error> {
        let connection = &context.table.connection;
        let Metadata {
            mut health,
            mut findings,
            version,
        } = match table {
            Table::Iceberg(table) => read_iceberg(table, manifests, context).await?,
            Table::Delta(table) => read_delta(table)?,
        };
        health.measured_hash = table.version_and_checkpoint_hash();

        let origin = ReplicaRecords::of(connection, &table.identity())
            .origin()
            .await?;
        if origin.is_some_and(|origin| !origin.promoted) {
            let counts_only = Findings {
                compaction: count_files(table, context).await?,
                ..Findings::default()
            };
            return Ok(Measurement {
                message: "It is a replica, which only copyTable changes.".to_owned(),
                ..counts_only.into_measurement(health)
            });
        }
        if estimated_files > self.capacity.into() {
            findings.compaction = count_files(table, context).await?;
            let files = findings.compaction.data_files + findings.compaction.delete_files;
            if files > self.capacity.into() {
                findings.compaction_failure = Some(too_many_files(files));
                return Ok(findings.into_measurement(health));
            }
        }
        match compaction::outlook(table, version, context).await {
            Ok(outlook) => findings.compaction = outlook,
            Err(error) if error.is_retryable => return Err(error),
            Err(error) => {
                findings.compaction = count_files(table, context).await?;
                let error = error.with_context("rewriteDataFiles would fail.");
                findings.compaction_failure = Some(connection.to_failure(&error));
                findings.manifests_to_rewrite = 0;
            }
        }
        Ok(findings.into_measurement(health))
    }

    /// Waits until there is room for the table. The semaphore is never closed.
    async fn reserve(&self, table: &Table, files: u64) -> Option<SemaphorePermit<'_>> {
        let snapshots = match table {
            Table::Iceberg(table) => table.metadata.snapshots.len() as u64,
            Table::Delta(_) => 0,
        };
        let wanted = files.saturating_add(snapshots * FILES_PER_SNAPSHOT);
        let wanted = u32::try_from(wanted).unwrap_or(u32::MAX);
        let permits = wanted.clamp(self.capacity / CONCURRENT_TABLES, self.capacity);
        self.memory.acquire_many(permits).await.ok()
    }
}

fn too_many_files(files: u64) -> Failure {
    let message = format!(
        "The table's {files} files are too many to plan a compaction in this worker's memory. \
         Raise resources.limits.memory in the Catalog's worker."
    );
    Failure::new(Reason::NotMeasured, message)
}

async fn current_manifests(
    table: &Table,
    context: &ReadContext,
) -> Result<Vec<ListedManifest>, Error> {
    if let Table::Iceberg(table) = table
        && let Some(head) = branch_head(table, "main")
    {
        let stores = context.table.connection.stores();
        return read_snapshot_manifests(table, head, stores).boxed().await;
    }
    Ok(Vec::new())
}

fn estimate_entries(manifest: &ListedManifest) -> u64 {
    match manifest.file.live_files {
        Some(files) => files.unsigned_abs(),
        None => manifest.file.length.unwrap_or(0).unsigned_abs() / MIN_ENTRY_BYTES,
    }
}

fn estimate_delta_files(table: &DeltaTable) -> Result<u64, Error> {
    let segment = table.log.segment(table.snapshot.version)?;
    let checkpoint_bytes: u64 = segment
        .checkpoint
        .iter()
        .map(|part| part.location.size)
        .sum();
    let commit_bytes: u64 = segment
        .commits
        .iter()
        .map(|commit| commit.location.size)
        .sum();
    // Only `_last_checkpoint` shows how many files the sidecars of a checkpoint hold. Without it,
    // the highest estimate makes the caller count the files first.
    let log = &table.log;
    let hinted_files = match segment.checkpoint.first() {
        None => 0,
        Some(part) if log.last_checkpoint_version == Some(part.version) => {
            log.last_checkpoint_add_files.unwrap_or(u64::MAX)
        }
        Some(_) => u64::MAX,
    };
    let in_checkpoint = hinted_files.max(checkpoint_bytes / MIN_ENTRY_BYTES);
    Ok(in_checkpoint.saturating_add(commit_bytes / MIN_ACTION_BYTES))
}

async fn read_iceberg(
    table: &IcebergTable,
    manifests: Vec<ListedManifest>,
    context: &ReadContext,
) -> Result<Metadata, Error> {
    let version = Version::read_for_table(table, context.table.connection.stores()).await?;
    let lengths = manifests.iter().filter_map(|manifest| manifest.file.length);
    let health = TableHealth {
        manifests: Some(manifests.len() as i64),
        snapshots: Some(table.metadata.snapshots.len() as i64),
        metadata_bytes: lengths.fold(version.json.len() as i64, i64::saturating_add),
        ..TableHealth::default()
    };
    // If the task refuses the table, it would not improve it.
    let findings = Findings {
        manifests_to_rewrite: manifests::count_to_rewrite(&version, manifests).unwrap_or(0),
        ..Findings::default()
    };
    Ok(Metadata {
        health,
        findings,
        version: Some(version),
    })
}

fn read_delta(table: &DeltaTable) -> Result<Metadata, Error> {
    let segment = table.log.segment(table.snapshot.version)?;
    let files = segment.checkpoint.iter().chain(segment.commits);
    let commits = checkpoint::commits_since_checkpoint(table);
    let health = TableHealth {
        commits_since_checkpoint: Some(commits.cast_signed()),
        metadata_bytes: files.map(|file| file.location.size.cast_signed()).sum(),
        ..TableHealth::default()
    };
    let mut findings = Findings::default();
    if checkpoint::is_due(table).unwrap_or(false) {
        findings.commits_to_checkpoint = commits;
    }
    Ok(Metadata {
        health,
        findings,
        version: None,
    })
}

/// Counts the live files without planning a compaction, in memory that does not grow with them.
async fn count_files(table: &Table, context: &ReadContext) -> Result<Outlook, Error> {
    let shared = Arc::new(Mutex::new(Outlook::default()));
    let counts = shared.clone();
    let count = move |file: DataFile<'_>| {
        let mut counts = counts.lock().unwrap_or_else(PoisonError::into_inner);
        let is_data = file.content == FileContent::Data;
        if is_data {
            let bytes = file.size_bytes.unwrap_or(0);
            counts.data_files += 1;
            counts.data_bytes = counts.data_bytes.saturating_add_signed(bytes);
        }
        if !is_data || matches!(file.deletion_vector, Some(DeletionVector::Attached { .. })) {
            counts.delete_files += 1;
        }
        Ok(())
    };
    let projection = Projection {
        includes_column_metrics: false,
        columns_with_bounds: Default::default(),
    };
    let stores = context.table.connection.stores();
    let counting = table.live_files(stores, &context.progress, projection, count);
    counting.boxed().await?;
    let mut counts = shared.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(std::mem::take(&mut *counts))
}
