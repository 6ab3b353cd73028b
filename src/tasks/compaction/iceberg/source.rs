//! The snapshot from which a pass reads.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::commit::{SnapshotCommitter, StartingPoint, count_obsolete_deletes};
use super::inputs::{Inputs, obstacle};
use super::partitions::written_since;
use super::setup::Setup;
use crate::api::task::RewriteDataFilesSettings;
use crate::common::location::{Location, hash_path_text};
use crate::common::{Error, ErrorKind};
use crate::data::resources::compute;
use crate::data::rewrite::{Partitioning, Rewriter};
use crate::data::value::Partition;
use crate::data::write::WrittenFile;
use crate::iceberg::delete_index::{DeleteIndex, sole_data_file};
use crate::iceberg::entries::FileContent;
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{LiveFile, NewDataFile, SnapshotFiles};
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::table::{Table, TableIdentity};
use crate::tasks::compaction::commit::GroupCommitter;
use crate::tasks::compaction::new_files::Locator;
use crate::tasks::compaction::planner::{FileFacts, Rules};
use crate::tasks::compaction::shards::{Assignment, shard_store};
use crate::tasks::compaction::source::{Assessment, DataGroup, Described, Source, reason_of};
use crate::tasks::context::{PendingWrite, ReadContext, WriteContext};
use crate::tasks::shards::ShardStore;

pub struct IcebergSource {
    setup: Setup,
    files: SnapshotFiles,
    deletes: DeleteIndex,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedSnapshot {
    /// The metadata file on which the groups were planned, as the catalog named it.
    metadata_location: String,
    /// The digest of a copy of that file. Writers may delete the original while the shards run.
    metadata: String,
    snapshot_id: i64,
}

impl IcebergSource {
    /// Reads the snapshot. Manifests that `earlier` has are not read again.
    pub async fn read(
        setup: Setup,
        snapshot_id: i64,
        earlier: Option<&SnapshotFiles>,
        context: &ReadContext,
    ) -> Result<Arc<Self>, Error> {
        let files = SnapshotFiles::read(
            &setup.table,
            snapshot_id,
            &setup.layout,
            earlier,
            context.table.connection.stores(),
            &context.progress,
        )
        .await?;
        compute(move || {
            let deletes = DeleteIndex::new(&files, &setup.layout)?;
            Ok(Arc::new(Self {
                setup,
                files,
                deletes,
            }))
        })
        .await
    }

    fn starting_point(&self) -> StartingPoint {
        StartingPoint {
            table: self.setup.table.clone(),
            layout: self.setup.layout.clone(),
            branch: self.setup.settings.branch.clone(),
            files: self.files.clone(),
        }
    }

    /// Stores a copy of the metadata file for the shards. `version` is the one that was read.
    pub async fn store_for_shards(
        &self,
        version: &Version,
        context: &WriteContext,
    ) -> Result<PlannedSnapshot, Error> {
        let store = shard_store(context, &self.identity());
        Ok(PlannedSnapshot {
            metadata_location: version.table.metadata_location.to_string(),
            metadata: store.write_bytes(&version.json).await?,
            snapshot_id: self.files.snapshot_id,
        })
    }

    /// Returns the partition in which all rows of the group belong, or `None` if it is from the
    /// pool of older specs.
    fn partition_of(&self, group: &DataGroup<Self>) -> Option<Arc<Partition>> {
        self.pool(group.files().first()?)
    }
}

#[async_trait]
impl Source for IcebergSource {
    type File = LiveFile;
    /// `None` is the pool of the files of older specs.
    type Pool = Option<Arc<Partition>>;
    type NewFile = NewDataFile;
    type Cache = SnapshotFiles;
    type Version = PlannedSnapshot;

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

    fn cache(&self) -> SnapshotFiles {
        self.files.clone()
    }

    fn path(file: &LiveFile) -> &str {
        &file.path
    }

    fn size_bytes(file: &LiveFile) -> u64 {
        file.size_bytes
    }

    fn delete_file_count(&self) -> usize {
        self.files
            .files()
            .filter(|file| file.delete.is_some())
            .count()
    }

    fn data_files(&self) -> impl Iterator<Item = &Arc<LiveFile>> + Send {
        self.files.files().filter(|file| file.delete.is_none())
    }

    fn selected_files(&self, started: SystemTime) -> Vec<&Arc<LiveFile>> {
        let setup = &self.setup;
        let mut files: Vec<&Arc<LiveFile>> = self.data_files().collect();
        if let Some(filter) = &setup.filter {
            files.retain(|file| filter.may_match(file.spec_id, &file.partition));
        }
        if let Some(idle_for) = setup.settings.partition_idle_for {
            let cutoff_ms = DateTime::<Utc>::from(started - idle_for).timestamp_millis();
            let busy = written_since(cutoff_ms, &setup.table.metadata, &self.files, &setup.specs);
            files.retain(|file| !busy.contains(&setup.specs.key(file)));
        }
        files.sort_by_key(|file| file.data_sequence_number);
        files
    }

    /// Sums up the delete files of a data file. Their list is not kept, because the lists of all
    /// files together can be as long as the product of the numbers of data and delete files.
    fn assess(&self, file: &LiveFile, is_forced: bool) -> Result<Assessment, Error> {
        let mut facts = FileFacts {
            size_bytes: file.size_bytes,
            column_bytes: file.column_bytes,
            record_count: file.record_count,
            is_forced,
            ..FileFacts::default()
        };
        let deletes = match self.deletes.deletes_for(file) {
            Ok(deletes) => deletes,
            Err(error) => {
                let ErrorKind::NotRewritable(reason) = error.kind else {
                    return Err(error);
                };
                let obstacle = Some(reason);
                return Ok(Assessment { facts, obstacle });
            }
        };
        facts.delete_files = deletes.len();
        for delete in &deletes {
            let details = delete.delete.as_ref();
            let vector_bytes = details.and_then(|details| details.content_size_bytes);
            let bytes = vector_bytes.unwrap_or(delete.size_bytes);
            facts.delete_bytes = facts.delete_bytes.saturating_add(bytes);
            if delete.content != FileContent::EqualityDeletes && sole_data_file(delete).is_some() {
                facts.deleted_rows = facts.deleted_rows.saturating_add(delete.record_count);
            }
        }
        Ok(Assessment {
            facts,
            obstacle: obstacle(file, &deletes),
        })
    }

    fn pool(&self, file: &LiveFile) -> Self::Pool {
        self.setup.specs.translate(file.spec_id, &file.partition)
    }

    async fn describe(
        &self,
        files: &[Arc<LiveFile>],
        context: &ReadContext,
    ) -> Result<Vec<Described>, Error> {
        let stores = context.table.connection.stores();
        let mut inputs = Inputs::new(&self.setup.table, &self.setup.layout, stores);
        let mut described = Vec::with_capacity(files.len());
        for file in files {
            let deletes = self.deletes.deletes_for(file)?;
            described.push(match inputs.source_file(file, &deletes).await {
                Ok(file) => Ok(file),
                Err(error) => Err(reason_of(error)?),
            });
        }
        Ok(described)
    }

    fn partitioning(&self, group: &DataGroup<Self>) -> Partitioning {
        match self.partition_of(group) {
            Some(partition) => Partitioning::Same(Arc::unwrap_or_clone(partition)),
            None => Partitioning::Computed(self.setup.partition_terms.clone()),
        }
    }

    fn describe_partition(&self, group: &DataGroup<Self>) -> String {
        let Some(partition) = self.partition_of(group) else {
            return "(older specs)".to_owned();
        };
        let layout = &self.setup.layout;
        let spec = layout.specs.get(&layout.default_spec_id);
        let fields = spec.iter().flat_map(|spec| &spec.fields);
        let mut parts = Vec::new();
        for (field, value) in fields.zip(partition.iter()) {
            if let (Some(transform), Some(result_type)) = (field.transform, &field.result_type) {
                let value = transform.display(value.as_ref(), result_type);
                parts.push(format!("{}={value}", field.name));
            }
        }
        parts.join("/")
    }

    fn changes_spec(&self, group: &DataGroup<Self>) -> bool {
        let spec_id = self.setup.layout.default_spec_id;
        group.files().iter().any(|file| file.spec_id != spec_id)
    }

    fn locator(&self, _: &DataGroup<Self>) -> Locator {
        let paths = self.setup.paths.clone();
        Box::new(move |partition, name| paths.location(partition, name))
    }

    fn new_file(&self, _: &DataGroup<Self>, file: WrittenFile) -> NewDataFile {
        let setup = &self.setup;
        NewDataFile::new(file, setup.layout.default_spec_id, setup.sort_order_id)
    }

    fn input_hashes(&self, file: &Arc<LiveFile>) -> Vec<u64> {
        let deletes = self.deletes.deletes_for(file).unwrap_or_default();
        let inputs = deletes.iter().chain([file]);
        inputs.map(|input| hash_path_text(&input.path)).collect()
    }

    async fn read_live_hashes(&self, context: &ReadContext) -> Result<HashSet<u64>, Error> {
        let stores = context.table.connection.stores();
        let table = context.table.load_iceberg().await?;
        let refs = table.metadata.refs();
        let Some(head) = refs.get(&self.setup.settings.branch) else {
            return Ok(HashSet::new());
        };
        let version = Version::read_for_table(&table, stores).await?;
        let files = SnapshotFiles::read(
            &version.table,
            head.snapshot_id,
            &Arc::new(Layout::new(&version)?),
            Some(&self.files),
            stores,
            &context.progress,
        )
        .await?;
        let hashes = files.files().map(|file| hash_path_text(&file.path));
        Ok(hashes.collect())
    }

    async fn count_removed_deletes(
        &self,
        inputs: &[Arc<LiveFile>],
        context: &ReadContext,
    ) -> Result<usize, Error> {
        let inputs: HashSet<&str> = inputs.iter().map(|file| file.path.as_str()).collect();
        count_obsolete_deletes(&self.starting_point(), &inputs, context).await
    }

    /// The first commit after an upgrade to format version 3 gives row ids to all other files.
    /// Every later group would lack those ids.
    fn allows_only_one_commit(&self) -> bool {
        self.setup.table.metadata.has_row_lineage()
            && self.data_files().any(|file| file.first_row_id.is_none())
    }

    fn committer<'a>(
        &'a self,
        context: &'a WriteContext,
        write: &'a PendingWrite,
    ) -> Box<dyn GroupCommitter<NewDataFile> + 'a> {
        Box::new(SnapshotCommitter::new(
            context,
            self.starting_point(),
            write,
        ))
    }

    async fn read_latest(
        identity: &TableIdentity,
        settings: &RewriteDataFilesSettings,
        cache: Option<SnapshotFiles>,
        context: &ReadContext,
    ) -> Result<Option<Arc<Self>>, Error> {
        let connection = &context.table.connection;
        let table = context.table.load_iceberg().await?;
        if !table.identity().is_same_table(identity) {
            return Ok(None);
        }
        let version = Version::read_for_table(&table, connection.stores()).await?;
        let setup = Setup::new(&version, settings, context)?;
        drop(version);
        for location in setup.written_locations(&table, context)? {
            guards::check_allowed(connection, &location).await?;
        }
        let Some(head) = setup.head()? else {
            return Ok(None);
        };
        Self::read(setup, head, cache.as_ref(), context)
            .await
            .map(Some)
    }

    async fn read_planned(
        planned: &PlannedSnapshot,
        latest: &Table,
        store: &ShardStore<'_>,
        settings: &RewriteDataFilesSettings,
        context: &ReadContext,
    ) -> Result<Option<Arc<Self>>, Error> {
        let snapshot_id = planned.snapshot_id;
        if !matches!(latest, Table::Iceberg(table) if table.metadata.snapshot(snapshot_id).is_some())
        {
            return Ok(None);
        }
        let json = store.read_bytes::<Assignment>(&planned.metadata).await?;
        let location = Location::parse(&planned.metadata_location).map_err(|error| {
            let message = "The plan does not name a metadata file.";
            Error::new(ErrorKind::WorkerFailed, message).with_source(error)
        })?;
        let setup = Setup::new(&Version::parse(location, json.into())?, settings, context)?;
        guards::check_allowed(&context.table.connection, &setup.paths.directory).await?;
        let error = match Self::read(setup, snapshot_id, None, context).await {
            Ok(source) => return Ok(Some(source)),
            Err(error) => error,
        };
        let latest = context.table.load_iceberg().await?;
        match latest.metadata.snapshot(snapshot_id) {
            Some(_) => Err(error),
            None => Ok(None),
        }
    }
}
