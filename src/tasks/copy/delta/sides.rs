//! What the source and the target hold before a copy, and whether we may write there.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use super::DeltaCopy;
use crate::api::OnDiverged;
use crate::api::prefixes::Prefixes;
use crate::catalog::if_present;
use crate::common::{Error, ErrorKind, digest, host};
use crate::delta::log::commit_name;
use crate::delta::paths::PathMapping;
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::replica::{ReplicaRecord, ReplicaRecords, Target};
use crate::storage::Stores;
use crate::table::{ReferencedFiles, Table};
use crate::tasks::copy::access::diverged;
use crate::tasks::copy::identity::another_table;
use crate::tasks::copy::shards::Pin;
use crate::tasks::copy::{access, files, vacancy};

pub struct Sides {
    /// Before either was loaded.
    pub seen_at: SystemTime,
    pub end: DeltaTable,
    pub target: Target,
    pub replica: Option<DeltaTable>,
    pub record: Option<ReplicaRecord>,
    pub mapping: PathMapping,
    /// The replica's live files, if they are all there. In a damaged one nothing is trusted, and the copy mends it.
    pub held: ReferencedFiles,
    pub is_whole: bool,
    /// The live files of a replica that is damaged.
    pub damaged: Option<ReferencedFiles>,
    /// The fingerprint of the target's version, if another tool made it and this copy takes it over.
    pub adopted: Option<String>,
    /// Someone else's commits lie below this version of the replica.
    pub floor: u64,
    /// Shards have copied the end version's data files.
    pub follows_shards: bool,
}

/// What a published version is signed under. `commit` is `None` where a checkpoint alone makes it.
pub fn fingerprint(version: u64, commit: Option<&[u8]>) -> String {
    digest::sha256_of_parts(&[
        &version.to_string(),
        &commit.map(digest::sha256).unwrap_or_default(),
    ])
}

fn past_end_version(version: u64, end: u64) -> Error {
    Error::new(
        ErrorKind::InvalidSpec,
        format!(
            "endVersion: the replica is at version {version} already, and cannot go back to {end}. Copy to a new location."
        ),
    )
}

impl Sides {
    pub fn records(&self) -> ReplicaRecords<'_> {
        ReplicaRecords::of(&self.target.handle.connection, &self.target.identity)
    }

    pub fn stores(&self) -> &Stores {
        self.target.handle.connection.stores()
    }

    /// The versions that the replica may take from the source.
    pub fn versions(&self) -> RangeInclusive<u64> {
        self.floor.max(self.end.log.earliest_version())..=self.end.snapshot.version
    }

    /// Whether a commit that the replica has yet to get gives the table a new id, as `CREATE OR REPLACE` can.
    pub fn continues_earlier_id(&self) -> bool {
        self.replica
            .as_ref()
            .is_some_and(|replica| replica.identity().uuid != self.target.identity.uuid)
    }

    pub fn next_version(&self) -> u64 {
        self.replica
            .as_ref()
            .map_or(0, |replica| replica.snapshot.version + 1)
    }
}

impl DeltaCopy<'_> {
    /// Every refusal that the two versions show comes here, before anything is written.
    pub(super) async fn load_source_and_target(&self, pin: Option<Pin>) -> Result<Sides, Error> {
        let (context, settings, stores) = (
            self.context,
            self.settings,
            self.context.table.connection.stores(),
        );
        let (seen_at, mut source) = (host::now(), DeltaTable::load(stores, self.root).await?);
        let connection = context.catalog(settings.target.target_catalog_ref.as_ref())?;
        let target = Target::of(
            &context.table,
            &source.identity(),
            &settings.target,
            connection,
        )?;
        files::check_prefixes(self.prefixes, &context.table.connection).await?;
        let records = access::clear_to_write(context, &target).await?;
        let replica =
            if_present(DeltaTable::load(connection.stores(), &target.identity.location).await)?;
        let (record, floor) = (
            records.record().await?,
            records.first_source_version().await?,
        );
        match &replica {
            None => vacancy::check_vacant(&target, record.as_ref(), settings, None).await?,
            // Another copy may have got further meanwhile.
            Some(replica) if replica.snapshot.version > source.snapshot.version => {
                source = DeltaTable::load(stores, self.root).await?
            }
            Some(_) => {}
        }
        if settings.prune {
            guards::check_table(&Table::from(&source))?;
        }

        let (from, to) = (self.root.clone(), target.identity.location.clone());
        let mapping = PathMapping {
            source: from,
            target: to,
            prefixes: self.prefixes.clone(),
            earlier_prefixes: None,
        };
        let reachable = source.log.earliest_version().max(
            replica
                .as_ref()
                .map_or(0, |replica| replica.snapshot.version),
        )..=source.snapshot.version;
        let pin = pin.filter(|pin| {
            pin.holds(record.as_ref())
                && pin
                    .version
                    .parse()
                    .is_ok_and(|version| reachable.contains(&version))
        });
        let wanted = settings
            .end_version
            .as_ref()
            .or(pin.as_ref().map(|pin| &pin.version));
        let (end, held) = (
            self.end_version(&source, wanted).await?,
            ReferencedFiles::default(),
        );
        let (follows_shards, seen_at) = (pin.is_some(), pin.map_or(seen_at, |pin| pin.seen_at));
        let floor = if replica.is_some() { floor } else { 0 };
        let mut sides = Sides {
            seen_at,
            end,
            target,
            replica,
            record,
            mapping,
            held,
            is_whole: false,
            damaged: None,
            adopted: None,
            floor,
            follows_shards,
        };
        self.check_replica(&mut sides, &source).await?;
        Ok(sides)
    }

    async fn end_version(
        &self,
        source: &DeltaTable,
        wanted: Option<&String>,
    ) -> Result<DeltaTable, Error> {
        let Some(text) = wanted else {
            return Ok(source.clone());
        };
        let (log, first, latest) = (
            &source.log,
            source.log.earliest_version(),
            source.snapshot.version,
        );
        let version = text.parse().ok().filter(|version| (first..=latest).contains(version)).ok_or_else(|| {
            Error::new(ErrorKind::InvalidSpec, format!(
                "endVersion: {text} is not in the table's log. Give a number from {first} to {latest}."
            ))
        })?;
        DeltaTable::load_version(
            self.context.table.connection.stores(),
            self.root,
            log.clone(),
            version,
        )
        .await
    }

    async fn check_replica(&self, sides: &mut Sides, source: &DeltaTable) -> Result<(), Error> {
        let Some(replica) = sides.replica.clone() else {
            return Ok(());
        };
        let (version, end) = (replica.snapshot.version, sides.end.snapshot.version);
        let own = sides
            .stores()
            .read_if_present(&replica.log.folder.join(&commit_name(version)))
            .await?;
        let own_fingerprint = fingerprint(version, own.as_deref());
        let own_records = ReplicaRecords::of(&sides.target.handle.connection, &replica.identity());
        access::check_not_promoted(&own_records, &replica.identity()).await?;
        let signature = own_records
            .read_fingerprint_record(&own_fingerprint)
            .await?;
        sides.mapping.earlier_prefixes = signature
            .map(|signature| Prefixes::new(&signature.prefixes))
            .transpose()?;

        let problem = match &sides.mapping.earlier_prefixes {
            None => Some("a version that no copy published"),
            Some(earlier) => {
                let as_then = PathMapping {
                    prefixes: earlier.clone(),
                    earlier_prefixes: None,
                    ..sides.mapping.clone()
                };
                let file = source.log.folder.join(&commit_name(version));
                let original = self
                    .context
                    .table
                    .connection
                    .stores()
                    .read_if_present(&file)
                    .await?;
                let is_shared = match original
                    .zip(own)
                    .filter(|_| version >= source.log.earliest_version())
                {
                    Some((original, own)) => as_then
                        .map_lines(&file, &original)
                        .is_ok_and(|mapped| mapped == own),
                    // No commit is left to compare. Copies of a table share its id, so the location must agree too.
                    None => {
                        version <= source.snapshot.version
                            && replica.snapshot.metadata.id == source.snapshot.metadata.id
                            && sides
                                .record
                                .as_ref()
                                .is_none_or(|record| record.has_source_at(self.root))
                    }
                };
                (!is_shared).then_some("which is not in the source's history")
            }
        };
        if let Some(problem) = problem {
            if sides.continues_earlier_id() {
                return Err(another_table(
                    &sides.target,
                    Some(&replica.snapshot.metadata.id),
                ));
            }
            let was_published = sides
                .record
                .as_ref()
                .is_some_and(|record| record.latest.is_some());
            if self.settings.adopt_existing_files
                && !was_published
                && self.has_the_sources_log(sides, &replica).await?
            {
                self.check_independent(sides, &replica).await?;
                if version > end {
                    return Err(past_end_version(version, end));
                }
                sides.adopted = Some(own_fingerprint);
                sides.floor = 0;
                return Ok(());
            }
            if self.settings.on_diverged == OnDiverged::Refuse {
                return Err(diverged(
                    &sides.target,
                    &format!("is at version {version}, {problem}"),
                ));
            }
            if version >= end {
                return Err(Error::new(
                    ErrorKind::TargetDiverged,
                    format!(
                        "The target is at version {version}, {problem}, and a Delta log only grows: the source, at {end}, \
                     cannot replace that yet. Wait until it is further, or remove {} and copy again.",
                        replica.log.folder
                    ),
                ));
            }
            (sides.floor, sides.mapping.earlier_prefixes) = (end, None);
            return Ok(());
        }
        if version > end {
            return Err(past_end_version(version, end));
        }
        let referenced = Table::from(&replica)
            .referenced_files(sides.stores(), &self.context.progress)
            .await?;
        match referenced
            .findings
            .to_error("The copy mends what the source still has.")
        {
            Some(damage) => {
                tracing::warn!("The replica is damaged. {}", damage);
                sides.damaged = Some(referenced);
            }
            None => (sides.is_whole, sides.held) = (true, referenced),
        }
        Ok(())
    }
}
