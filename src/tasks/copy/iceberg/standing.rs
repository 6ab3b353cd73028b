//! What the target holds before a copy, and whether we may write there.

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
use crate::replica::{FingerprintRecord, ReplicaRecord, ReplicaRecords, Target};
use crate::table::{ReferencedFiles, Table};
use crate::tasks::context::Access;
use crate::tasks::copy::access::{check_not_promoted, clear_to_write, diverged};
use crate::tasks::copy::identity::{another_table, are_in_history};
use crate::tasks::copy::vacancy;

const MOST_UNSIGNED_VERSIONS: usize = 16;

#[derive(Default)]
pub struct Standing {
    pub record: Option<ReplicaRecord>,
    /// What the catalog has under the replica's name.
    pub base: Option<Version>,
    pub fingerprint: Option<String>,
    /// The prefixes that we published the base with. `None` if someone else has written it.
    pub prefixes: Option<Vec<PrefixPair>>,
    pub is_whole: bool,
    /// What the base reaches, if it is whole. In a damaged one nothing is trusted, and the copy mends it.
    pub held: ReferencedFiles,
    /// What a damaged base reaches.
    pub damaged: Option<ReferencedFiles>,
    /// Another tool made the base, so the files that it references must be compared with the source's.
    pub adopts_base: bool,
    /// The highest version of Hadoop's layout among metadata files that another tool copied without rewriting them.
    pub seeded_version: u64,
}

/// `None` unless we alone have written the table. Under REST, two commits of ours can combine into a version that
/// neither signed; but each of ours changes the marker, and nobody else's does.
pub async fn signature_of(
    records: &ReplicaRecords<'_>,
    table: &IcebergTable,
    mut fingerprint: String,
) -> Result<Option<FingerprintRecord>, Error> {
    let step = |version: &IcebergTable| {
        let previous = version
            .metadata
            .metadata_log
            .last()
            .and_then(|entry| Location::parse(&entry.metadata_file).ok());
        (
            version.metadata.properties.get(COMMIT_MARKER).cloned(),
            previous,
        )
    };
    let (mut marker, mut previous) = step(table);
    for _ in 0..MOST_UNSIGNED_VERSIONS {
        if let Some(signature) = records.read_fingerprint_record(&fingerprint).await? {
            return Ok(Some(signature));
        }
        let Some(file) = previous.filter(|_| marker.is_some()) else {
            break;
        };
        if !records.stores.exists(&file).await? {
            break;
        }
        let earlier = Version::read(&file, records.stores).await?;
        let later_marker = marker;
        (marker, previous) = step(&earlier.table);
        if marker == later_marker {
            break;
        }
        fingerprint = earlier.details()?.fingerprint();
    }
    Ok(None)
}

impl Standing {
    pub async fn of(
        context: Access<'_>,
        target: &Target,
        source: &IcebergTable,
        settings: &CopyTableSettings,
    ) -> Result<Self, Error> {
        let (handle, connection) = (&target.handle, &target.handle.connection);
        let records = clear_to_write(context, target).await?;
        let loaded = handle.load_iceberg_if_present().await;
        let mut standing = Self {
            record: records.record().await?,
            ..Default::default()
        };
        let was_published = standing
            .record
            .as_ref()
            .is_some_and(|record| record.latest.is_some());
        let may_adopt = settings.adopt_existing_files && !was_published;
        // A catalog's entry may also be unusable: it may be no Iceberg table, or be in an
        // unsupported store.
        let holds_foreign_metadata = |error: &Error| {
            lacks_usable_version(error) || error.kind == ErrorKind::UnsupportedTable
        };
        let loaded = match loaded {
            Err(error) if !holds_foreign_metadata(&error) => return Err(error),
            // Metadata files that still name the source's location make no table. The first version comes after them.
            Err(_) if may_adopt && handle.identifier().is_none() => {
                standing.seeded_version =
                    vacancy::highest_hadoop_version(connection.stores(), &target.identity.location)
                        .await?;
                None
            }
            Err(failure) => {
                return Err(Error::new(
                    ErrorKind::TargetDiverged,
                    format!(
                        "The target holds metadata that no copy of ours left. Choose another target, or remove that. If \
                     another tool copied the source's files there, set adoptExistingFiles: true. {}",
                        failure
                    ),
                ));
            }
            Ok(loaded) => loaded,
        };
        let Some(loaded) = loaded else {
            vacancy::check_vacant(
                target,
                standing.record.as_ref(),
                settings,
                Some(&source.metadata),
            )
            .await?;
            return Ok(standing);
        };
        if loaded.location.contains(&source.location) || source.location.contains(&loaded.location)
        {
            return Err(Error::new(
                ErrorKind::InvalidPrefix,
                format!(
                    "The target {} is at {}, which overlaps the source. Give the replica another targetIdentifier or catalog.",
                    handle.name(),
                    loaded.location
                ),
            ));
        }
        if loaded.metadata.table_uuid != target.identity.uuid {
            return Err(another_table(target, loaded.metadata.table_uuid.as_deref()));
        }
        let base = Version::read_for_table(&loaded, connection.stores()).await?;
        let fingerprint = base.details()?.fingerprint();
        standing.prefixes = signature_of(&records, &loaded, fingerprint.clone())
            .await?
            .map(|signature| signature.prefixes);
        if standing.prefixes.is_none() {
            check_not_promoted(
                &ReplicaRecords::of(connection, &loaded.identity()),
                &loaded.identity(),
            )
            .await?;
            standing.adopts_base = may_adopt && loaded.identity().is_same_table(&target.identity);
        }
        if settings.on_diverged == OnDiverged::Refuse {
            standing.check_not_diverged(target, &loaded, source)?;
        }
        if !loaded.identity().is_same_table(&target.identity) {
            vacancy::check_vacant(
                target,
                standing.record.as_ref(),
                settings,
                Some(&source.metadata),
            )
            .await?;
        } else {
            let referenced = Table::from(&base.table)
                .referenced_files(connection.stores(), &context.progress)
                .await?;
            match referenced
                .findings
                .to_error("The copy mends what the source still has.")
            {
                Some(damage) => {
                    tracing::warn!("The replica is damaged. {}", damage);
                    standing.damaged = Some(referenced);
                }
                None => (standing.is_whole, standing.held) = (true, referenced),
            }
        }
        Ok(Self {
            base: Some(base),
            fingerprint: Some(fingerprint),
            ..standing
        })
    }

    /// Refuses a target of the source's UUID that may hold commits which the source has never had.
    fn check_not_diverged(
        &self,
        target: &Target,
        found: &IcebergTable,
        source: &IcebergTable,
    ) -> Result<(), Error> {
        if self.prefixes.is_none() {
            if self.adopts_base
                && are_in_history(found.metadata.ref_snapshot_ids(), &source.metadata)
            {
                return Ok(());
            }
            return Err(diverged(
                target,
                &format!("is at {}, a version that no copy published", found.pointer),
            ));
        }
        // Copies of a table share its UUID, so a source at another location may be a different table.
        match self
            .record
            .as_ref()
            .filter(|record| !record.has_source_at(&source.location))
        {
            Some(record)
                if !are_in_history(found.metadata.current_snapshot_id(), &source.metadata) =>
            {
                Err(Error::new(
                    ErrorKind::TargetDiverged,
                    format!(
                        "The target {} is a replica of the table at {}, and its current snapshot is not in the history of \
                     the source at {}. Choose another target; or, to discard what it holds, set onDiverged: Replace.",
                        target.handle.name(),
                        record.source_location,
                        source.location
                    ),
                ))
            }
            _ => Ok(()),
        }
    }

    pub fn shows(&self, fingerprint: &str) -> bool {
        self.fingerprint.as_deref() == Some(fingerprint)
    }

    /// A position delete finds its data file by its exact text. If that changed, the replica's manifests would keep the
    /// old one, and deleted rows would come back.
    pub async fn check_mapping(
        &self,
        end: &IcebergTable,
        prefixes: &Prefixes,
        settings: &CopyTableSettings,
        reader: &Reader<'_>,
    ) -> Result<(), Error> {
        if !self.is_whole || self.prefixes.as_ref() == Some(&settings.target.prefixes) {
            return Ok(());
        }
        for (path, manifest) in read_manifest_lists(end, reader, |_, _| Ok(true)).await? {
            let file = RelocatedFile::new(prefixes, &path, &end.metadata_location)?;
            let is_held = self.held.contains(&file.target_location()?);
            for live in read_manifest(reader, &file, manifest, prefixes).await?.0 {
                let live = RelocatedFile::new(prefixes, &live.path, &end.metadata_location)?;
                if (is_held || self.held.contains(&live.target_location()?))
                    && !self.held.contains_exact_path(&live.target)
                {
                    return Err(Error::new(
                        ErrorKind::InvalidPrefix,
                        format!(
                            "The prefixes now make {} into {}, which is not how the target names it. Spell them as the \
                         target does, or copy to a new location.",
                            live.source, live.target
                        ),
                    ));
                }
            }
        }
        Ok(())
    }
}
