//! Loads the source and the target for one attempt of a Delta copy.

use super::DeltaCopy;
use super::routine::RoutineStart;
use super::source_and_target::SourceAndTarget;
use crate::catalog::if_present;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::delta::paths::PathMapping;
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::replica::{ReplicaRecords, Target};
use crate::table::Table;
use crate::tasks::copy::demoted::DiscardedCommits;
use crate::tasks::copy::replica_files::ReplicaFiles;
use crate::tasks::copy::shards::PlannedVersion;
use crate::tasks::copy::target_checks::{check_local_prefixes, prepare_target};
use crate::tasks::copy::target_directory::check_unoccupied;

impl DeltaCopy<'_> {
    /// Loads both tables. It makes every check that needs only their logs, so that such a refusal
    /// comes before any file is copied.
    ///
    /// The version that shards have copied is used if it is still valid, is still in the source's
    /// log, and is not older than the replica.
    pub(super) async fn load_source_and_target(
        &self,
        planned: Option<PlannedVersion>,
        routine: Option<RoutineStart>,
    ) -> Result<SourceAndTarget, Error> {
        let context = self.context;
        let settings = self.settings;
        let started = host::now();
        let verified_ms = routine.as_ref().map(|start| start.verified_ms);
        let (mut source, known_replica) = match routine {
            Some(start) => (start.source, Some(start.replica)),
            None => (
                DeltaTable::load(self.source_stores(), self.source_root).await?,
                None,
            ),
        };
        let connection = context.catalog(settings.target.target_catalog_ref.as_ref())?;
        let identity = source.identity();
        let source_records = ReplicaRecords::of(&context.table.connection, &identity);
        let replaced_at = source_records.first_source_version().await?;
        if let Some(replica) = &known_replica
            && replica.snapshot.version < replaced_at
        {
            // A routine copy can only add commits to the replica's state.
            return Box::pin(self.load_source_and_target(planned, None)).await;
        }
        let target = Target::of(&context.table, &identity, &settings.target, connection)?;
        check_local_prefixes(self.prefixes, &context.table.connection).await?;
        let records = prepare_target(context, &target).await?;
        let target_root = &target.identity.location;
        let replica = match known_replica {
            Some(replica) => Some(replica),
            None => if_present(DeltaTable::load(connection.stores(), target_root).await)?,
        };
        let record = records.record().await?;
        let recorded_first_version = records.first_source_version().await?;
        let mut earliest_usable = 0;
        if let Some(replica) = &replica {
            earliest_usable = replica.snapshot.version;
            // Another copy may have published a newer version since the source was loaded.
            if replica.snapshot.version > source.snapshot.version {
                source = DeltaTable::load(self.source_stores(), self.source_root).await?;
            }
        } else {
            check_unoccupied(&target, record.as_ref(), settings, None).await?;
        }
        // A recorded value above the replica's version belongs to an earlier log in this directory,
        // to commits that have been discarded, or to a replacement that was never published.
        let first_source_version = recorded_first_version.min(earliest_usable);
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
        let mapping = self.mapping_to(target_root);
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
            demotion: None,
            continued_fingerprint: None,
            discarded: DiscardedCommits::default(),
            truncation: None,
            first_source_version,
            recorded_first_version,
        };
        self.examine_replica(&mut tables, &source, verified_ms)
            .await?;
        tables.skip_replaced_history(replaced_at);
        Ok(tables)
    }

    pub(super) fn mapping_to(&self, target: &Location) -> PathMapping {
        PathMapping {
            source: self.source_root.clone(),
            target: target.clone(),
            prefixes: self.prefixes.clone(),
            earlier_prefixes: None,
        }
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
