//! Loads the source and the target for one attempt of a Delta copy.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use super::DeltaCopy;
use crate::catalog::if_present;
use crate::common::{Error, ErrorKind, digest, host};
use crate::delta::paths::PathMapping;
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::replica::{ReplicaRecord, ReplicaRecords, Target};
use crate::storage::Stores;
use crate::table::Table;
use crate::tasks::copy::replica_files::ReplicaFiles;
use crate::tasks::copy::shards::PlannedVersion;
use crate::tasks::copy::target_checks::{check_local_prefixes, prepare_target};
use crate::tasks::copy::target_directory::check_unoccupied;

/// The state of both tables, on which one attempt is planned.
pub struct SourceAndTarget {
    /// A time before either table was loaded.
    pub observed_at: SystemTime,
    /// The version of the source that is copied.
    pub end: DeltaTable,
    pub target: Target,
    /// The table in the target's directory, if there is one.
    pub replica: Option<DeltaTable>,
    pub record: Option<ReplicaRecord>,
    pub mapping: PathMapping,
    pub replica_files: ReplicaFiles,
    /// The fingerprint of the target's version, if another tool made it and this copy adopts it.
    pub adopted_fingerprint: Option<String>,
    /// The version from which the replica's log consists of the source's commits. Below it are the
    /// commits of another writer, which a copy has replaced.
    pub first_source_version: u64,
    /// Whether shards have copied the end version's data files.
    pub follows_shards: bool,
}

/// Returns the fingerprint under which a published version is recorded. `commit` is the content of
/// its commit file, or `None` if the version consists only of a checkpoint.
pub fn fingerprint(version: u64, commit: Option<&[u8]>) -> String {
    digest::sha256_of_parts(&[
        &version.to_string(),
        &commit.map(digest::sha256).unwrap_or_default(),
    ])
}

impl SourceAndTarget {
    pub fn records(&self) -> ReplicaRecords<'_> {
        ReplicaRecords::of(&self.target.handle.connection, &self.target.identity)
    }

    pub fn target_stores(&self) -> &Stores {
        self.target.handle.connection.stores()
    }

    /// Returns the versions whose log files may be copied to the replica.
    pub fn copyable_versions(&self) -> RangeInclusive<u64> {
        let first = self.end.log.earliest_version();
        first.max(self.first_source_version)..=self.end.snapshot.version
    }

    /// Returns whether the replica's table id differs from the source's. That is legitimate if a
    /// commit that is yet to be copied changes the id, as `CREATE OR REPLACE` can.
    pub fn replica_has_other_id(&self) -> bool {
        self.replica
            .as_ref()
            .is_some_and(|replica| replica.identity().uuid != self.target.identity.uuid)
    }

    pub fn replica_version(&self) -> Option<u64> {
        self.replica
            .as_ref()
            .map(|replica| replica.snapshot.version)
    }

    /// Returns the version that follows the replica's current one.
    pub fn next_version(&self) -> u64 {
        self.replica_version().map_or(0, |version| version + 1)
    }
}

impl DeltaCopy<'_> {
    /// Loads both tables. It makes every check that needs only their logs, so that such a refusal
    /// comes before any file is copied.
    ///
    /// The version that shards have copied is used if it is still valid, is still in the source's
    /// log, and is not older than the replica.
    pub(super) async fn load_source_and_target(
        &self,
        planned: Option<PlannedVersion>,
    ) -> Result<SourceAndTarget, Error> {
        let context = self.context;
        let settings = self.settings;
        let started = host::now();
        let mut source = DeltaTable::load(self.source_stores(), self.source_root).await?;
        let connection = context.catalog(settings.target.target_catalog_ref.as_ref())?;
        let identity = source.identity();
        let target = Target::of(&context.table, &identity, &settings.target, connection)?;
        check_local_prefixes(self.prefixes, &context.table.connection).await?;
        let records = prepare_target(context, &target).await?;
        let target_root = &target.identity.location;
        let replica = if_present(DeltaTable::load(connection.stores(), target_root).await)?;
        let record = records.record().await?;
        let mut first_source_version = records.first_source_version().await?;
        let mut earliest_usable = 0;
        if let Some(replica) = &replica {
            earliest_usable = replica.snapshot.version;
            // Another copy may have published a newer version since the source was loaded.
            if replica.snapshot.version > source.snapshot.version {
                source = DeltaTable::load(self.source_stores(), self.source_root).await?;
            }
        } else {
            check_unoccupied(&target, record.as_ref(), settings, None).await?;
            // A recorded value belongs to an earlier log in this directory.
            first_source_version = 0;
        }
        if settings.prune {
            guards::check_table(&Table::from(&source))?;
        }

        let usable = earliest_usable.max(source.log.earliest_version())..=source.snapshot.version;
        let planned = planned.filter(|planned| {
            let version = planned.version.parse();
            planned.is_still_valid(record.as_ref())
                && version.is_ok_and(|version| usable.contains(&version))
        });
        let planned_version = planned.as_ref().map(|planned| planned.version.as_str());
        let end = match settings.end_version.as_deref().or(planned_version) {
            Some(version) => self.load_source_version(&source, version).await?,
            None => source.clone(),
        };
        let mapping = PathMapping {
            source: self.source_root.clone(),
            target: target_root.clone(),
            prefixes: self.prefixes.clone(),
            earlier_prefixes: None,
        };
        let mut tables = SourceAndTarget {
            follows_shards: planned.is_some(),
            observed_at: planned.map_or(started, |planned| planned.observed_at),
            end,
            target,
            replica,
            record,
            mapping,
            replica_files: ReplicaFiles::default(),
            adopted_fingerprint: None,
            first_source_version,
        };
        self.examine_replica(&mut tables, &source).await?;
        Ok(tables)
    }

    /// Loads the version of the source whose number is `text`.
    async fn load_source_version(
        &self,
        source: &DeltaTable,
        text: &str,
    ) -> Result<DeltaTable, Error> {
        let first = source.log.earliest_version();
        let latest = source.snapshot.version;
        let version = text.parse().ok();
        let Some(version) = version.filter(|version| (first..=latest).contains(version)) else {
            let message = format!("endVersion: {text} is not in the table's log.");
            return Err(Error::new(ErrorKind::InvalidSpec, message)
                .with_hint(format!("Give a number from {first} to {latest}.")));
        };
        let log = source.log.clone();
        DeltaTable::load_version(self.source_stores(), self.source_root, log, version).await
    }
}
