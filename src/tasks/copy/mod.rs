//! `copyTable`: copy what the target lacks, verify it, and only then publish.

mod delta;
mod existing;
mod files;
mod identity;
pub(super) mod lists;
mod prune;
mod shards;
mod standing;
mod vacancy;

use std::sync::Arc;
use std::time::SystemTime;

use futures::FutureExt;
use uuid::Uuid;

use self::existing::{ExistingFiles, Scope};
use self::files::{Copied, Copier};
use self::shards::Pin;
use self::standing::Standing;
use super::TaskError;
use super::context::{Progressed, TaskContext};
use super::relocation::{Relocation, end_version};
use super::replica::{Publication, Records, Target};
use crate::api::prefixes::Prefixes;
use crate::api::protocol::Stage;
use crate::api::replica::time_of;
use crate::api::{CopyTableResult, CopyTableSpec, LocalRef, TableFormat, validate};
use crate::catalog::{Connection, Proposal, TableHandle};
use crate::commit::{Attempt, Retries};
use crate::common::{Error, ErrorKind, host, safeguard};
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::reader::Reader;
use crate::iceberg::rewrite::metadata::rewrite_metadata;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::ownership::Ownership;
use crate::removal::{OwnedPlaces, guards};
use crate::table::{ReferencedFiles, Table};

/// How often a copy starts over because the source expired a file under it.
const REPLANS: usize = 3;

/// Copies a table to other prefixes, and keeps that replica current each time it is run again.
///
/// ```no_run
/// # use lakewarden::{api::{CopyTableSpec, PrefixPair}, catalog::{Connection, TableHandle}, tasks::CopyTable};
/// # async fn example(table: TableHandle, dr: Connection) -> Result<(), Box<dyn std::error::Error>> {
/// let mut spec = CopyTableSpec::default();
/// spec.prefixes = vec![PrefixPair::new("s3://lake", "s3://lake-dr")];
/// let result = CopyTable::new(&table, spec).target_catalog(&dr).execute().await?;
/// println!("copied {} files, and published {:?}", result.copied_files, result.metadata_location);
/// # Ok(()) }
/// ```
#[must_use]
pub struct CopyTable {
    pub(crate) context: TaskContext,
    pub(crate) spec: CopyTableSpec,
}

/// One attempt's view of both sides.
struct Sides {
    /// Before either was loaded.
    seen_at: SystemTime,
    target: Target,
    standing: Standing,
    end: IcebergTable,
    /// The end version, with the target's paths.
    next: Version,
    fingerprint: String,
    file_id: Uuid,
    /// Shards have copied this version's data files.
    follows_shards: bool,
}

impl Sides {
    fn proposal(&self) -> Proposal<'_> {
        let Standing {
            base,
            seeded_version,
            ..
        } = &self.standing;
        Proposal::Publish {
            base: base.as_ref(),
            next: &self.next,
            file_id: self.file_id,
            seeded_version: *seeded_version,
        }
    }
}

impl CopyTable {
    /// A real run.
    pub fn new(table: &TableHandle, spec: CopyTableSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// The replica's catalog and credentials, in place of what `target_catalog_ref` names.
    pub fn target_catalog(mut self, connection: &Connection) -> Self {
        let name = &self
            .spec
            .target_catalog_ref
            .get_or_insert(LocalRef {
                name: "target".to_owned(),
            })
            .name;
        self.context.catalogs = Arc::new([(name.clone(), connection.clone())].into());
        self.context.ownership =
            Arc::new(Ownership::of_table(&self.context.table, Some(connection)));
        self
    }

    /// Counts what would be copied, and writes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// With nothing new, it copies and commits nothing. After a failure or a kill, run it again to resume.
    pub async fn execute(self) -> Result<CopyTableResult, TaskError<CopyTableResult>> {
        let (copied, mut result) = (Copied::default(), CopyTableResult::default());
        let failure = self.copy(&copied, &mut result).boxed().await.err();
        (result.copied_files, result.copied_bytes) = (
            copied.files.get().cast_signed(),
            copied.bytes.get().cast_signed(),
        );
        let outcome: Progressed<_> = match failure {
            Some(failure) if result.copied_files == 0 && !result.is_published() => Err(failure),
            failure => Ok((result, failure)),
        };
        self.context.conclude(outcome)
    }

    async fn copy(&self, copied: &Copied, result: &mut CopyTableResult) -> Result<(), Error> {
        validate::copy_table("copyTable", &self.spec).into_result()?;
        let (context, prefixes) = (&self.context, Prefixes::new(&self.spec.prefixes)?);
        // Only the first attempt has it. A second starts from the source's current version, as in one pod.
        let mut pin = match (&context.stage, self.spec.shard_count()) {
            (Stage::Copy { plan, shard }, Some(_)) => {
                let share = shards::copy_share(context, &self.spec, (plan, *shard), copied);
                return context.unless_stopped(share.boxed()).await;
            }
            (Stage::Publish { plan }, Some(_)) => {
                context
                    .unless_stopped(shards::gather(context, &self.spec, plan, copied).boxed())
                    .await?
            }
            _ => None,
        };
        if context.table.format == TableFormat::Delta {
            let root = context.table.delta_directory()?;
            return delta::DeltaCopy {
                context,
                spec: &self.spec,
                root,
                prefixes,
                copied,
            }
            .run(pin, result)
            .await;
        }
        let (mut retries, mut replans) = (Retries::default(), 0..REPLANS);
        loop {
            let sides = context
                .unless_stopped(self.look(&prefixes, pin.take()).boxed())
                .await?;
            let end = &sides.end;
            result.source_version = Some(end.metadata_location.name().to_owned());
            result.source_update_time = time_of(end.metadata.last_updated_ms);
            let referenced = match context
                .unless_stopped(self.fill(&sides, &prefixes, copied).boxed())
                .await
            {
                Err(failure)
                    if failure.kind == ErrorKind::ReadFailed
                        && self.source_has_moved(&sides).await =>
                {
                    replans.next().ok_or_else(|| failure.clone())?;
                    tracing::info!("The source changed during the copy, so it is planned again.");
                    continue;
                }
                filled => filled?,
            };
            if context.dry_run || context.shard_plan.get().is_some() {
                return Ok(());
            }
            match self.publish(&sides).await? {
                Attempt::Landed => {
                    return self
                        .finish(
                            &sides,
                            referenced.as_ref().unwrap_or(&sides.standing.held),
                            result,
                        )
                        .await;
                }
                Attempt::Lost(answer) => {
                    retries
                        .wait(&answer, &end.metadata.properties, &context.stop)
                        .await?
                }
            }
        }
    }

    async fn source_has_moved(&self, sides: &Sides) -> bool {
        self.spec.end_version.is_none()
            && self
                .context
                .table
                .load_iceberg()
                .await
                .is_ok_and(|now| now.pointer != sides.end.pointer)
    }

    /// Every refusal that the metadata shows comes here, before anything is written.
    async fn look(&self, prefixes: &Prefixes, pin: Option<Pin>) -> Result<Sides, Error> {
        let (context, spec, stores) = (
            &self.context,
            &self.spec,
            self.context.table.connection.stores(),
        );
        let (seen_at, first) = (host::now(), context.table.load_iceberg().await?);
        let connection = context.catalog(spec.target_catalog_ref.as_ref())?;
        let target = Target::of(
            &context.table,
            &first.identity(),
            &spec.target(),
            connection,
        )?;
        files::check_prefixes(prefixes, &context.table.connection).await?;
        let standing = Standing::of(context, &target, &first, spec).await?;

        // After the target, so that two copies at once never publish an older version over a newer one.
        let source = context.table.load_iceberg().await?;
        let pin = pin.filter(|pin| {
            pin.holds(standing.record.as_ref()) && source.find_version("", &pin.version).is_ok()
        });
        let pinned = pin
            .as_ref()
            .map(|pin| pin.version.as_str())
            .filter(|name| *name != source.metadata_location.name());
        let Version { table: end, json } =
            end_version(&source, spec.end_version.as_deref().or(pinned), stores).await?;
        drop(source);
        let holder = &end.metadata_location;
        if !end.identity().is(&first.identity()) {
            let message = format!(
                "{holder} puts the table at another location or UUID. Pick another endVersion, or run again."
            );
            return Err(Error::new(ErrorKind::ReadFailed, message));
        }
        let json = RawObject::parse(&json).and_then(|mut fields| {
            drop(json);
            fields.0.remove("metadata-log");
            rewrite_metadata(&mut fields, prefixes)?;
            fields.to_json()
        });
        let name = target
            .identity
            .location
            .join("metadata")
            .join(holder.name());
        let next = Version::parse(name, json.map_err(|error| error.in_file(holder))?)?;
        guards::check_allowed(connection, &target.handle.commit_directory(&next.table)?).await?;
        if spec.prune {
            guards::check_table(&Table::from(&next.table))?;
        }
        let (fingerprint, file_id) = (next.details()?.fingerprint(), host::unique_id());
        let (follows_shards, seen_at) = (pin.is_some(), pin.map_or(seen_at, |pin| pin.seen_at));
        let sides = Sides {
            seen_at,
            target,
            standing,
            end,
            next,
            fingerprint,
            file_id,
            follows_shards,
        };
        sides.target.handle.table_update(sides.proposal(), "")?;
        Ok(sides)
    }

    /// Brings the target all that it lacks, and returns what the next version reaches there, if that is new.
    async fn fill(
        &self,
        sides: &Sides,
        prefixes: &Prefixes,
        copied: &Copied,
    ) -> Result<Option<ReferencedFiles>, Error> {
        let Sides {
            target,
            standing,
            end,
            next,
            ..
        } = sides;
        let (context, connection) = (&self.context, &target.handle.connection);
        let reader = Reader::new(context.table.connection.stores());
        standing
            .check_mapping(end, prefixes, &self.spec, &reader)
            .await?;
        if standing.adopts_base && !sides.follows_shards {
            self.compare_adopted_files(sides, prefixes, &reader).await?;
        }
        if standing.is_whole && standing.shows(&sides.fingerprint) {
            return Ok(None);
        }
        let mut copier = Copier::new(context, target, &standing.held, self.spec.verify, copied);
        copier.follows_shards = sides.follows_shards;
        let mut plan = Relocation::plan(end, prefixes, &reader, &copier, &context.progress).await?;
        copier.check_targets(&mut plan).await?;
        let count = plan.plain_tally.files as usize;
        if !standing.adopts_base && !sides.follows_shards {
            let scope = Scope::of(standing.record.as_ref(), &self.spec);
            let existing = ExistingFiles {
                context,
                target,
                scope,
                repairable: standing.damaged.as_ref(),
            };
            existing.compare(&mut plan.plain, count).await?;
        }
        if context.dry_run {
            copier.count(&mut plan).await?;
            return Ok(None);
        }
        if standing.record.is_none() {
            Records::of(connection, &target.identity)
                .set_record(&target.record(&end.location, None))
                .await?;
        }
        // What an earlier version reaches, the current one may not, and another copy would prune it under this one.
        if self.spec.end_version.is_none() {
            lists::announce(target, &mut plan, target.handle.new_file(sides.proposal())?).await?;
        }
        let pin = Pin::new(
            end.metadata_location.name(),
            sides.seen_at,
            standing.record.as_ref(),
        );
        if shards::deal(context, &self.spec, target, (&mut plan.plain, count), pin).await? {
            return Ok(None);
        }
        plan.write(prefixes, &reader, &copier).await?;
        copier.copy_plain(&mut plan.plain, count).await?;

        let referenced = Table::from(&next.table)
            .referenced_files(connection.stores(), &context.progress)
            .await?;
        if let Some(failure) = safeguard!(
            "a copy is verified before it is published",
            referenced
                .findings
                .failure("Nothing was published. Run verifyTable on the source, and copy again."),
            None
        ) {
            return Err(failure);
        }
        lists::retire(target, standing, &referenced).await?;
        Ok(Some(referenced))
    }

    /// An ordinary plan leaves out the files that the base references, so this one starts from an empty target.
    async fn compare_adopted_files(
        &self,
        sides: &Sides,
        prefixes: &Prefixes,
        reader: &Reader<'_>,
    ) -> Result<(), Error> {
        let context = &self.context;
        let nothing = ReferencedFiles::default();
        let uncounted = Copied::default();
        let copier = Copier::new(
            context,
            &sides.target,
            &nothing,
            self.spec.verify,
            &uncounted,
        );
        let mut plan =
            Relocation::plan(&sides.end, prefixes, reader, &copier, &context.progress).await?;
        let existing = ExistingFiles {
            context,
            target: &sides.target,
            scope: Scope::Everywhere,
            repairable: None,
        };
        existing
            .compare(&mut plan.plain, plan.plain_tally.files as usize)
            .await
    }

    async fn publish(&self, sides: &Sides) -> Result<Attempt, Error> {
        let Sides {
            target,
            standing,
            fingerprint,
            ..
        } = sides;
        let records = Records::of(&target.handle.connection, &target.identity);
        if !standing.shows(fingerprint) || standing.prefixes.as_ref() != Some(&self.spec.prefixes) {
            // The copy may have taken hours.
            standing::check_not_promoted(&records, &target.identity).await?;
            records.sign(fingerprint, &self.spec.prefixes).await?;
        }
        if standing.shows(fingerprint) {
            return Ok(Attempt::Landed);
        }
        self.context
            .committer_of(&target.handle)
            .attempt(sides.proposal())
            .await
    }

    async fn finish(
        &self,
        sides: &Sides,
        referenced: &ReferencedFiles,
        result: &mut CopyTableResult,
    ) -> Result<(), Error> {
        let Sides {
            target,
            standing,
            end,
            fingerprint,
            ..
        } = sides;
        let (connection, table) = (
            &target.handle.connection,
            target.handle.load_iceberg().await?,
        );
        let records = Records::of(connection, &target.identity);
        let shown = Version::of(&table, connection.stores())
            .await?
            .details()?
            .fingerprint();
        if shown != *fingerprint {
            // Another commit of ours has come in between, and the next copy does the rest.
            standing::signature_of(&records, &table, shown)
                .await?
                .ok_or_else(|| {
                    standing::diverged(target, "differs from what was just published")
                })?;
            result.metadata_location = Some(table.pointer);
            return Ok(());
        }
        result.metadata_location = Some(table.pointer.clone());
        let latest = Publication {
            metadata_location: table.pointer.clone(),
            source_version: end.metadata_location.name().to_owned(),
            source_updated_ms: end.metadata.last_updated_ms,
            time_travel_warning: None,
        };
        let record = target.record(&end.location, Some(latest));
        if standing.record.as_ref() != Some(&record) {
            if let Some(earlier) = standing
                .record
                .as_ref()
                .and_then(|earlier| earlier.latest.as_ref())
                && standing.prefixes.is_some()
            {
                lists::retire_between(&records, &earlier.metadata_location, &table).await?;
            }
            records.set_record(&record).await?;
        }
        if !self.spec.prune {
            return Ok(());
        }
        let lists = lists::due(target, sides.seen_at, self.spec.end_version.is_none()).await?;
        let owned = OwnedPlaces::of(&table, self.spec.allow_outside_table);
        prune::prune(
            &self.context,
            target,
            &table,
            referenced,
            &lists,
            owned,
            result,
        )
        .await
    }
}
