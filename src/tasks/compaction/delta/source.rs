//! The version of a Delta table from which a pass reads.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::commit::{NewAdd, OptimizeCommitter};
use super::inputs::{describe, obstacle};
use super::partitions::{RecentWrites, filter_values, pool_of, text_of};
use super::setup::Setup;
use crate::api::task::RewriteDataFilesSettings;
use crate::common::location::hash_path_text;
use crate::common::{Error, host};
use crate::data::rewrite::{Partitioning, Rewriter};
use crate::data::value::Partition;
use crate::data::write::WrittenFile;
use crate::delta::FileAction;
use crate::delta::clustering::OWN_PROVIDER;
use crate::delta::live_files::LiveFile;
use crate::delta::paths::relative_uri;
use crate::delta::statistics::file_statistics;
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::replica::delta_log;
use crate::table::{Table, TableIdentity};
use crate::tasks::compaction::commit::GroupCommitter;
use crate::tasks::compaction::new_files::Locator;
use crate::tasks::compaction::planner::{FileFacts, Rules};
use crate::tasks::compaction::source::{Assessment, DataGroup, Described, Source};
use crate::tasks::context::{PendingWrite, ReadContext, WriteContext};
use crate::tasks::shards::ShardStore;

/// The planner assumes rows of this size in a file whose statistics lack the row count.
const ASSUMED_ROW_BYTES: u64 = 100;

pub struct DeltaSource {
    setup: Setup,
    files: Vec<Arc<LiveFile>>,
    recent_writes: RecentWrites,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedVersion {
    table_id: String,
    version: u64,
}

fn idle_cutoff_ms(settings: &RewriteDataFilesSettings, started: SystemTime) -> Option<i64> {
    let cutoff = started - settings.partition_idle_for?;
    Some(DateTime::<Utc>::from(cutoff).timestamp_millis())
}

impl DeltaSource {
    pub async fn read(setup: Setup, context: &ReadContext) -> Result<Arc<Self>, Error> {
        let stores = context.table.connection.stores();
        let files = setup.table.read_live_files(stores).await?;
        let mut recent_writes = RecentWrites::default();
        if let Some(cutoff_ms) = idle_cutoff_ms(&setup.settings, context.started) {
            recent_writes =
                RecentWrites::read(&setup.table, &setup.columns, cutoff_ms, stores).await?;
        }
        Ok(Arc::new(Self {
            setup,
            files,
            recent_writes,
        }))
    }

    /// Fails if the log is inconsistent or ambiguous. Rewriting a file whose removal it has lost
    /// would make those rows a part of the table for good.
    pub async fn check_log(&self, context: &ReadContext) -> Result<(), Error> {
        let check = delta_log::check_consistency(&context.table.connection, &self.setup.table);
        check.await?.require_unambiguous("Nothing was compacted.")
    }

    pub fn planned_version(&self) -> PlannedVersion {
        let snapshot = &self.setup.table.snapshot;
        PlannedVersion {
            table_id: snapshot.metadata.id.clone(),
            version: snapshot.version,
        }
    }

    async fn read_checked(
        table: DeltaTable,
        settings: &RewriteDataFilesSettings,
        context: &ReadContext,
    ) -> Result<Arc<Self>, Error> {
        let setup = Setup::new(table, settings, context).await?;
        for location in setup.written_locations(context) {
            guards::check_allowed(&context.table.connection, &location).await?;
        }
        Self::read(setup, context).await
    }
}

#[async_trait]
impl Source for DeltaSource {
    type File = LiveFile;
    type Pool = Partition;
    type NewFile = NewAdd;
    type Cache = ();
    type Version = PlannedVersion;

    fn settings(&self) -> &RewriteDataFilesSettings {
        &self.setup.settings
    }

    fn rules(&self) -> &Rules {
        &self.setup.rules
    }

    fn rewriter(&self) -> &Arc<Rewriter> {
        &self.setup.rewriter
    }

    fn identity(&self) -> TableIdentity {
        self.setup.table.identity()
    }

    fn cache(&self) {}

    fn path(file: &LiveFile) -> &str {
        &file.path
    }

    fn size_bytes(file: &LiveFile) -> u64 {
        file.size_bytes
    }

    fn delete_file_count(&self) -> usize {
        self.files
            .iter()
            .filter_map(|file| file.deleted_rows())
            .count()
    }

    fn data_files(&self) -> impl Iterator<Item = &Arc<LiveFile>> + Send {
        self.files.iter()
    }

    /// The protocol does not let us recluster the files of another provider.
    fn selected_files(&self, started: SystemTime) -> Vec<&Arc<LiveFile>> {
        let setup = &self.setup;
        let mut files: Vec<&Arc<LiveFile>> = self.files.iter().collect();
        files.retain(|file| !file.is_clustered_by_others);
        if let Some(filter) = &setup.filter {
            files.retain(|file| {
                filter.may_match(&filter_values(&setup.columns, &file.partition_values))
            });
        }
        if let Some(cutoff_ms) = idle_cutoff_ms(&setup.settings, started) {
            let mut busy = self.recent_writes.pools.clone();
            if self.recent_writes.is_incomplete {
                let recent = self
                    .files
                    .iter()
                    .filter(|file| file.modified_ms > cutoff_ms);
                busy.extend(recent.map(|file| self.pool(file)));
            }
            files.retain(|file| !busy.contains(&self.pool(file)));
        }
        files
    }

    /// As in Spark, a file that has a deletion vector but no row count is always rewritten.
    fn assess(&self, file: &LiveFile, is_forced: bool) -> Result<Assessment, Error> {
        let has_vector = file.deleted_rows().is_some();
        let assumed_rows = file.size_bytes.div_ceil(ASSUMED_ROW_BYTES);
        let facts = FileFacts {
            size_bytes: file.size_bytes,
            record_count: file.record_count.unwrap_or(assumed_rows),
            delete_files: usize::from(has_vector),
            deleted_rows: file.record_count.and(file.deleted_rows()).unwrap_or(0),
            is_forced: is_forced || (has_vector && file.record_count.is_none()),
            ..FileFacts::default()
        };
        let obstacle = obstacle(&self.setup, file);
        Ok(Assessment { facts, obstacle })
    }

    fn pool(&self, file: &LiveFile) -> Partition {
        pool_of(&self.setup.columns, &file.partition_values)
    }

    async fn describe(
        &self,
        files: &[Arc<LiveFile>],
        context: &ReadContext,
    ) -> Result<Vec<Described>, Error> {
        describe(&self.setup, files, context.table.connection.stores()).await
    }

    /// The new files take the texts of their partition values from the inputs, so the writer needs
    /// none.
    fn partitioning(&self, _: &DataGroup<Self>) -> Partitioning {
        Partitioning::Same(Partition::new())
    }

    fn describe_partition(&self, group: &DataGroup<Self>) -> String {
        let columns = &self.setup.columns;
        let values = group
            .files()
            .first()
            .map_or(&Json::Null, |file| &file.partition_values);
        let names = &self.setup.table.snapshot.metadata.partition_columns;
        let parts = names
            .iter()
            .zip(columns.partition_fields())
            .map(|(name, field)| format!("{name}={}", text_of(values, field).unwrap_or("null")));
        parts.collect::<Vec<_>>().join("/")
    }

    fn changes_spec(&self, _: &DataGroup<Self>) -> bool {
        false
    }

    /// The new files go into the folder of the group's first file, and so follow the layout of the
    /// table's own writers. If that file is outside the table, as in a clone, they go into its root.
    fn locator(&self, group: &DataGroup<Self>) -> Locator {
        let root = &self.setup.table.root;
        let first = group
            .files()
            .first()
            .and_then(|file| file.location(root).ok());
        let folder = first
            .and_then(|file| file.parent())
            .filter(|folder| root.contains(folder));
        let folder = folder.map_or_else(|| root.clone(), |folder| root.with_path(folder.path()));
        Box::new(move |_, name| folder.join(name))
    }

    fn new_file(&self, group: &DataGroup<Self>, file: WrittenFile) -> NewAdd {
        let mut add = FileAction::default();
        add.path = relative_uri(&self.setup.table.root, &file.location);
        add.size = Some(file.size_bytes.cast_signed());
        add.stats = Some(file_statistics(&file, &self.setup.indexed));
        add.data_change = Some(false);
        let values = group
            .files()
            .first()
            .map(|input| Json::clone(&input.partition_values));
        add.set_other_field("partitionValues", values);
        add.set_other_field("modificationTime", host::utc_now().timestamp_millis());
        if self.setup.is_clustering {
            add.set_other_field("clusteringProvider", OWN_PROVIDER);
        }
        NewAdd {
            location: file.location.to_string(),
            add,
        }
    }

    fn input_hashes(&self, file: &Arc<LiveFile>) -> Vec<u64> {
        vec![hash_path_text(&file.logical_id())]
    }

    async fn read_live_hashes(&self, context: &ReadContext) -> Result<HashSet<u64>, Error> {
        let table = context.table.load_delta().await?;
        let files = table
            .read_live_files(context.table.connection.stores())
            .await?;
        Ok(files
            .iter()
            .flat_map(|file| self.input_hashes(file))
            .collect())
    }

    async fn count_removed_deletes(
        &self,
        inputs: &[Arc<LiveFile>],
        _: &ReadContext,
    ) -> Result<usize, Error> {
        Ok(inputs.iter().filter_map(|file| file.deleted_rows()).count())
    }

    fn allows_only_one_commit(&self) -> bool {
        false
    }

    fn committer<'a>(
        &'a self,
        context: &'a WriteContext,
        write: &'a PendingWrite,
    ) -> Box<dyn GroupCommitter<NewAdd> + 'a> {
        Box::new(OptimizeCommitter::new(
            &self.setup,
            &self.files,
            context,
            write,
        ))
    }

    async fn read_latest(
        identity: &TableIdentity,
        settings: &RewriteDataFilesSettings,
        _: Option<()>,
        context: &ReadContext,
    ) -> Result<Option<Arc<Self>>, Error> {
        let table = context.table.load_delta().await?;
        if !table.identity().is_same_table(identity) {
            return Ok(None);
        }
        Self::read_checked(table, settings, context).await.map(Some)
    }

    async fn read_planned(
        planned: &PlannedVersion,
        latest: &Table,
        _: &ShardStore<'_>,
        settings: &RewriteDataFilesSettings,
        context: &ReadContext,
    ) -> Result<Option<Arc<Self>>, Error> {
        let Table::Delta(latest) = latest else {
            return Ok(None);
        };
        if latest.snapshot.metadata.id != planned.table_id
            || latest.log.segment(planned.version).is_err()
        {
            return Ok(None);
        }
        let stores = context.table.connection.stores();
        let log = latest.log.clone();
        let table = DeltaTable::load_version(stores, &latest.root, log, planned.version).await?;
        Self::read_checked(table, settings, context).await.map(Some)
    }
}
