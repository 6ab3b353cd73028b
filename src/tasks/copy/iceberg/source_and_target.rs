//! Loads the source and the target for one attempt of an Iceberg copy.

use std::time::SystemTime;

use uuid::Uuid;

use super::IcebergCopy;
use super::rename::follow_rename;
use super::replica_state::ReplicaState;
use crate::api::CopyTableResult;
use crate::commit::{Proposal, metadata_directory};
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::rewrite::metadata::rewrite_metadata;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::replica::relocation::read_end_version;
use crate::replica::{ReplicaRecord, ReplicaRecords, Target};
use crate::table::Table;
use crate::tasks::copy::demoted::DiscardedCommits;
use crate::tasks::copy::replica_files::ReplicaFiles;
use crate::tasks::copy::shards::PlannedVersion;
use crate::tasks::copy::target_checks::{check_allowed, check_local_prefixes};
use crate::tasks::copy::target_directory::METADATA_FOLDER;

/// The state of both tables, on which one attempt is planned.
pub struct SourceAndTarget {
    /// A time before either table was loaded.
    pub observed_at: SystemTime,
    pub target: Target,
    pub replica: ReplicaState,
    /// The version of the source that is copied.
    pub end: IcebergTable,
    /// The version to publish, which is the end version with the target's paths.
    pub next: Version,
    pub next_fingerprint: String,
    /// Makes the name of the new metadata file unique.
    file_id: Uuid,
    /// Whether shards have copied the end version's data files.
    pub follows_shards: bool,
    pub discarded: DiscardedCommits,
}

/// The source, and where its replica is.
pub struct LoadedSource {
    /// A time before the source was loaded.
    started: SystemTime,
    pub table: IcebergTable,
    pub target: Target,
    /// The replica record, as it was before any rename.
    pub record: Option<ReplicaRecord>,
}

impl SourceAndTarget {
    pub fn records(&self) -> ReplicaRecords<'_> {
        ReplicaRecords::of(&self.target.handle.connection, &self.target.identity)
    }

    /// Returns whether the replica is already at the version to publish.
    pub fn is_up_to_date(&self) -> bool {
        self.replica.has_fingerprint(&self.next_fingerprint)
    }

    pub fn proposal(&self) -> Proposal<'_> {
        Proposal::Publish {
            base: self.replica.base.as_ref(),
            next: &self.next,
            file_id: self.file_id,
            seeded_version: self.replica.seeded_version,
        }
    }
}

impl IcebergCopy<'_> {
    /// Loads the source, and renames the replica if the source has been renamed.
    pub(super) async fn load_source(
        &self,
        result: &mut CopyTableResult,
    ) -> Result<LoadedSource, Error> {
        let context = self.context;
        let started = host::now();
        let table = context.table.load_iceberg().await?;
        let spec = &self.settings.target;
        let connection = context.catalog(spec.target_catalog_ref.as_ref())?;
        let mut target = Target::of(&context.table, &table.identity(), spec, connection)?;
        check_local_prefixes(self.prefixes, &context.table.connection).await?;
        check_allowed(&target).await?;
        let record = ReplicaRecords::of(connection, &target.identity)
            .record()
            .await?;
        if let Some(former_name) = follow_rename(context, &mut target, record.as_ref()).await? {
            result.renamed_from = Some(former_name);
        }
        Ok(LoadedSource {
            started,
            table,
            target,
            record,
        })
    }

    /// Loads the target, and builds the version to publish. It makes every check that needs only
    /// the metadata, so that such a refusal comes before any file is copied.
    ///
    /// The version that shards have copied is used if it is still valid and still in the source's
    /// metadata log.
    pub(super) async fn load_source_and_target(
        &self,
        loaded: LoadedSource,
        planned: Option<PlannedVersion>,
        may_be_routine: bool,
    ) -> Result<SourceAndTarget, Error> {
        let context = self.context;
        let settings = self.settings;
        let LoadedSource {
            started,
            table: first_loaded,
            target,
            ..
        } = loaded;
        let identity = first_loaded.identity();
        let connection = &target.handle.connection.clone();
        let replica = ReplicaState::load(context, &target, &first_loaded, settings).await?;
        drop(first_loaded);

        // The source is loaded again after the target, so it is at least as new as whatever another
        // copy has published. Two concurrent copies thus never move the replica backwards.
        let source = context.table.load_iceberg().await?;
        let planned = planned.filter(|planned| {
            planned.is_still_valid(replica.record.as_ref())
                && source.find_version("", &planned.version).is_ok()
        });
        let planned_older_version = planned
            .as_ref()
            .map(|planned| planned.version.as_str())
            .filter(|name| *name != source.metadata_location.name());
        let end_name = settings.end_version.as_deref().or(planned_older_version);
        let stores = context.table.connection.stores();
        let Version { table: end, json } = read_end_version(&source, end_name, stores).await?;
        // Metadata can be very large, so each copy of it is dropped as early as possible.
        drop(source);
        let end_file = &end.metadata_location;
        if !end.identity().is_same_table(&identity) {
            let message = format!("{end_file} gives the table another location or UUID.");
            return Err(Error::new(ErrorKind::ReadFailed, message)
                .with_hint("Choose another endVersion, or run again."));
        }

        let next_json = RawObject::parse(&json).and_then(|mut fields| {
            drop(json);
            // The source's earlier metadata files are not copied. The replica has its own log.
            fields.0.remove("metadata-log");
            rewrite_metadata(&mut fields, self.prefixes)?;
            fields.to_json()
        });
        let next_json = next_json.map_err(|error| error.in_file(end_file))?;
        let metadata_folder = target.identity.location.join(METADATA_FOLDER);
        let next = Version::parse(metadata_folder.join(end_file.name()), next_json)?;
        let commit_directory = metadata_directory(&target.handle, &next.table)?;
        guards::check_allowed(connection, &commit_directory).await?;
        if settings.prune {
            guards::check_table(&Table::from(&next.table))?;
        }

        let mut tables = SourceAndTarget {
            discarded: DiscardedCommits::default(),
            next_fingerprint: next.details()?.fingerprint(),
            file_id: host::unique_id(),
            follows_shards: planned.is_some(),
            observed_at: planned.map_or(started, |planned| planned.observed_at),
            target,
            replica,
            end,
            next,
        };
        tables.discarded = self.check_demoted_target(&tables).await?;
        tables
            .proposal()
            .check_can_be_sent(&tables.target.handle)
            .await?;
        tables.replica.files = self.examine_files(&tables, may_be_routine).await?;
        Ok(tables)
    }

    /// Returns the files that the copy may skip. It verifies all of them unless the copy is routine.
    async fn examine_files(
        &self,
        tables: &SourceAndTarget,
        may_be_routine: bool,
    ) -> Result<ReplicaFiles, Error> {
        let replica = &tables.replica;
        let Some(base) = replica
            .base
            .as_ref()
            .filter(|_| replica.is_in_target_directory)
        else {
            return Ok(ReplicaFiles::default());
        };
        // Whatever fails here is met again by the full verification, which handles or reports it.
        if may_be_routine && let Ok(Some(files)) = self.trust_earlier_copies(tables).await {
            return Ok(files);
        }
        let connection = &tables.target.handle.connection;
        ReplicaFiles::verify(Table::from(&base.table), connection, &self.context.progress).await
    }
}
