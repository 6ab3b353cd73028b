//! Finds out what the target of an Iceberg copy holds, and whether the copy may change it.

use crate::api::prefixes::Prefixes;
use crate::api::task::CopyTableSettings;
use crate::api::{OnDiverged, PrefixPair};
use crate::catalog::lacks_usable_version;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::change::COMMIT_MARKER;
use crate::iceberg::reader::Reader;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::replica::relocation::{RelocatedFile, read_manifest, read_manifest_lists};
use crate::replica::{Demotion, FingerprintRecord, ReplicaRecord, ReplicaRecords, Target};
use crate::tasks::context::Access;
use crate::tasks::copy::identity::{are_in_history, uuid_mismatch_error};
use crate::tasks::copy::replica_files::ReplicaFiles;
use crate::tasks::copy::target_checks::{check_not_promoted, diverged_error, prepare_target};
use crate::tasks::copy::target_directory::{check_unoccupied, highest_hadoop_version};

/// The number of versions that are searched for a recorded fingerprint.
const MAX_VERSIONS_SEARCHED: usize = 16;

/// The state of the target before a copy.
#[derive(Default)]
pub struct ReplicaState {
    pub record: Option<ReplicaRecord>,
    /// This is set if the target has been demoted, and no copy has followed yet.
    pub demotion: Option<Demotion>,
    /// The version that the catalog has under the replica's name.
    pub base: Option<Version>,
    base_fingerprint: Option<String>,
    /// The prefixes with which a copy published the base. This is `None` if there is no base, or if
    /// another writer made it.
    pub published_prefixes: Option<Vec<PrefixPair>>,
    /// Whether the base is in the directory that the prefixes give the replica.
    pub is_in_target_directory: bool,
    /// It is empty until the copy has decided how much of the replica to verify.
    pub files: ReplicaFiles,
    /// Whether the copy takes over a base that another tool made. The files that it references must
    /// then be compared with the source's.
    pub adopts_base: bool,
    /// The highest version in Hadoop's layout among the metadata files that another tool has copied
    /// without rewriting them. The replica's first version comes after it.
    pub seeded_version: u64,
}

impl ReplicaState {
    /// Examines the target, and fails if a copy must not overwrite what it holds.
    pub async fn load(
        context: Access<'_>,
        target: &Target,
        source: &IcebergTable,
        settings: &CopyTableSettings,
    ) -> Result<Self, Error> {
        let handle = &target.handle;
        let connection = &handle.connection;
        let records = prepare_target(context, target).await?;
        let loaded = handle.load_iceberg_destination(context.is_dry_run()).await;
        let mut state = Self {
            record: records.record().await?,
            ..Default::default()
        };
        let record = state.record.as_ref();
        let was_published = record.is_some_and(|record| record.latest.is_some());
        let may_adopt = settings.adopt_existing_files && !was_published;
        let found = match loaded {
            Ok(found) => found,
            Err(error) if !shows_foreign_metadata(&error) => return Err(error),
            // Metadata files that still name the source's location do not form a table here.
            Err(_) if may_adopt && handle.identifier().is_none() => {
                let directory = &target.identity.location;
                state.seeded_version =
                    highest_hadoop_version(connection.stores(), directory).await?;
                None
            }
            Err(error) => return Err(foreign_metadata_error(error)),
        };
        let Some(found) = found else {
            check_unoccupied(target, record, settings, Some(&source.metadata)).await?;
            return Ok(state);
        };
        check_can_be_replica(target, &found, source)?;

        let base = Version::read_for_table(&found, connection.stores()).await?;
        let fingerprint = base.details()?.fingerprint();
        let published = find_fingerprint_record(&records, &found, fingerprint.clone()).await?;
        state.published_prefixes = published.map(|published| published.prefixes);
        let found_identity = found.identity();
        let is_in_target_directory = found_identity.is_same_table(&target.identity);
        if !state.was_published_by_copy() {
            // The catalog's entry may be a promoted replica in another directory.
            let found_records = ReplicaRecords::of(connection, &found_identity);
            check_not_promoted(&found_records, &found_identity).await?;
            state.adopts_base = may_adopt && is_in_target_directory;
        }
        state.is_in_target_directory = is_in_target_directory;
        if is_in_target_directory && state.record.is_some() {
            state.demotion = records.demotion().await?;
        }
        // A demoted table is compared with the version to publish, once that has been built.
        if settings.on_diverged == OnDiverged::Refuse && state.demotion.is_none() {
            state.check_not_diverged(target, &found, source)?;
        }
        if !is_in_target_directory {
            check_unoccupied(target, record, settings, Some(&source.metadata)).await?;
        }
        state.base = Some(base);
        state.base_fingerprint = Some(fingerprint);
        Ok(state)
    }

    pub fn was_published_by_copy(&self) -> bool {
        self.published_prefixes.is_some()
    }

    /// Returns whether the replica is already at the version with this fingerprint.
    pub fn has_fingerprint(&self, fingerprint: &str) -> bool {
        self.base_fingerprint.as_deref() == Some(fingerprint)
    }

    /// Refuses a target that has the source's UUID, but may hold commits that the source never had.
    fn check_not_diverged(
        &self,
        target: &Target,
        found: &IcebergTable,
        source: &IcebergTable,
    ) -> Result<(), Error> {
        if !self.was_published_by_copy() {
            if self.adopts_base
                && are_in_history(found.metadata.ref_snapshot_ids(), &source.metadata)
            {
                return Ok(());
            }
            let problem = format!("is at {}, a version that no copy published", found.pointer);
            return Err(diverged_error(target, &problem));
        }
        // All copies of a table share its UUID, so a source at another location may be a table
        // whose history differs.
        if let Some(record) = &self.record
            && !record.has_source_at(&source.location)
            && !are_in_history(found.metadata.current_snapshot_id(), &source.metadata)
        {
            let message = format!(
                "The target {} is a replica of the table at {}, and its current snapshot is not in \
                 the history of the source at {}.",
                target.handle.name(),
                record.source_location,
                source.location
            );
            return Err(Error::new(ErrorKind::TargetDiverged, message).with_hint(
                "Choose another target, or set onDiverged: Replace to discard its contents.",
            ));
        }
        Ok(())
    }

    /// Fails if changed prefixes would spell the path of an existing file differently.
    ///
    /// A position delete names its data file by the exact text of its path. The manifests that the
    /// replica already has would keep the old spelling, while new delete files would use the new
    /// one. Those deletes would not apply, so deleted rows would reappear.
    pub async fn check_path_spelling(
        &self,
        end: &IcebergTable,
        prefixes: &Prefixes,
        settings: &CopyTableSettings,
        reader: &Reader<'_>,
    ) -> Result<(), Error> {
        let has_same_prefixes = self.published_prefixes.as_ref() == Some(&settings.target.prefixes);
        if !self.files.is_intact || self.files.is_routine() || has_same_prefixes {
            return Ok(());
        }
        let existing = &self.files.trusted;
        let ids = end.metadata.snapshot_ids();
        for (path, manifest) in read_manifest_lists(end, &ids, reader, |_, _| Ok(())).await? {
            let manifest_file = RelocatedFile::new(prefixes, &path, &end.metadata_location)?;
            let has_manifest = existing.contains(&manifest_file.target_location()?);
            let (live_files, _) = read_manifest(reader, &manifest_file, manifest, prefixes).await?;
            for live in live_files {
                let file = RelocatedFile::new(prefixes, &live.path, &end.metadata_location)?;
                let is_in_replica = has_manifest || existing.contains(&file.target_location()?);
                if is_in_replica && !existing.contains_exact_path(&file.target) {
                    let message = format!(
                        "The prefixes map {} to {}, but the replica has another path for that \
                         file.",
                        file.source, file.target
                    );
                    return Err(Error::new(ErrorKind::InvalidPrefix, message).with_hint(
                        "Spell the prefixes as the replica does, or copy to a new location.",
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Returns whether loading the target failed because of metadata that no copy can have written. A
/// catalog's entry counts too, if it is not an Iceberg table or is in an unsupported store.
fn shows_foreign_metadata(error: &Error) -> bool {
    lacks_usable_version(error) || error.kind == ErrorKind::UnsupportedTable
}

fn foreign_metadata_error(cause: Error) -> Error {
    let message = "The target holds metadata that no copy wrote.";
    Error::new(ErrorKind::TargetDiverged, message)
        .with_source(cause)
        .with_hint(
            "Choose another target, or remove that metadata. If another tool copied the source's \
             files there, set adoptExistingFiles: true.",
        )
}

/// Refuses a table under the replica's name that overlaps the source, or has another UUID.
fn check_can_be_replica(
    target: &Target,
    found: &IcebergTable,
    source: &IcebergTable,
) -> Result<(), Error> {
    if found.location.contains(&source.location) || source.location.contains(&found.location) {
        let message = format!(
            "The target {} is at {}, which overlaps the source.",
            target.handle.name(),
            found.location
        );
        return Err(Error::new(ErrorKind::InvalidPrefix, message)
            .with_hint("Give the replica another targetIdentifier or catalog."));
    }
    let found_uuid = &found.metadata.table_uuid;
    if *found_uuid != target.identity.uuid {
        return Err(uuid_mismatch_error(target, found_uuid.as_deref()));
    }
    Ok(())
}

/// Returns the record which shows that copies alone made the table's current version, or `None` if
/// another writer may have. `fingerprint` is that of the current version.
///
/// In a REST catalog, the commits of two copies can combine into a version whose fingerprint
/// neither has recorded. Each commit of a copy changes the commit marker, and no other writer's
/// does. So the search goes back through the metadata log for as long as the marker changes.
pub async fn find_fingerprint_record(
    records: &ReplicaRecords<'_>,
    table: &IcebergTable,
    mut fingerprint: String,
) -> Result<Option<FingerprintRecord>, Error> {
    let mut marker = commit_marker(table);
    let mut previous_file = previous_metadata_file(table);
    for _ in 0..MAX_VERSIONS_SEARCHED {
        if let Some(record) = records.read_fingerprint_record(&fingerprint).await? {
            return Ok(Some(record));
        }
        let Some(file) = previous_file else {
            break;
        };
        if marker.is_none() || !records.stores.exists(&file).await? {
            break;
        }
        let previous = Version::read(&file, records.stores).await?;
        let previous_marker = commit_marker(&previous.table);
        if previous_marker == marker {
            break;
        }
        marker = previous_marker;
        previous_file = previous_metadata_file(&previous.table);
        fingerprint = previous.details()?.fingerprint();
    }
    Ok(None)
}

fn commit_marker(table: &IcebergTable) -> Option<String> {
    table.metadata.properties.get(COMMIT_MARKER).cloned()
}

fn previous_metadata_file(table: &IcebergTable) -> Option<Location> {
    let entry = table.metadata.metadata_log.last()?;
    Location::parse(&entry.metadata_file).ok()
}
