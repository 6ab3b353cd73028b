//! `copyTable` for Iceberg: copies the data, rewrites the files that hold paths, verifies the
//! result, and then publishes it in one commit.

pub(super) mod lists;
mod operation;
mod prune;
mod standing;

use std::time::SystemTime;

use uuid::Uuid;

use self::operation::PublishReplica;
use self::standing::Standing;
use super::access;
use super::existing::{ExistingFiles, Scope};
use super::files::{self, Copied, Copier};
use super::shards::{self, Copying, Pin};
use crate::api::CopyTableResult;
use crate::api::prefixes::Prefixes;
use crate::api::task::CopyTableSettings;
use crate::commit::{Proposal, RetryLoop, metadata_directory};
use crate::common::{Error, ErrorKind, host, safeguard};
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::reader::Reader;
use crate::iceberg::rewrite::metadata::rewrite_metadata;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::{OwnedLocations, guards};
use crate::replica::relocation::{RelocationPlan, read_end_version};
use crate::replica::{Publication, ReplicaRecords, Target};
use crate::table::{ReferencedFiles, Table};
use crate::tasks::context::{Access, WriteContext};
use crate::tasks::task::Step;

pub struct IcebergCopy<'a> {
    pub context: Access<'a>,
    pub settings: &'a CopyTableSettings,
    pub prefixes: &'a Prefixes,
    pub copied: &'a Copied,
}

/// One attempt's view of both sides.
pub struct Sides {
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

impl IcebergCopy<'_> {
    pub async fn run(&self, pin: Option<Pin>, result: &mut CopyTableResult) -> Result<Step, Error> {
        let mut operation = PublishReplica::new(self, pin, result);
        let sides = RetryLoop::default().run(&mut operation).await?;
        if let Some(plan) = operation.shard_plan {
            return Ok(Step::FanOut { plan });
        }
        let verified = operation.referenced;
        if let Access::Real(context) = self.context {
            let referenced = verified.as_ref().unwrap_or(&sides.standing.held);
            self.finish(&sides, referenced, context, result).await?;
        }
        Ok(Step::Done)
    }

    async fn source_has_moved(&self, sides: &Sides) -> bool {
        self.settings.end_version.is_none()
            && self
                .context
                .table
                .load_iceberg()
                .await
                .is_ok_and(|now| now.pointer != sides.end.pointer)
    }

    /// Every refusal that the metadata shows comes here, before anything is written.
    async fn load_source_and_target(&self, pin: Option<Pin>) -> Result<Sides, Error> {
        let prefixes = self.prefixes;
        let (context, settings, stores) = (
            self.context,
            self.settings,
            self.context.table.connection.stores(),
        );
        let (seen_at, first) = (host::now(), context.table.load_iceberg().await?);
        let connection = context.catalog(settings.target.target_catalog_ref.as_ref())?;
        let target = Target::of(
            &context.table,
            &first.identity(),
            &settings.target,
            connection,
        )?;
        files::check_prefixes(prefixes, &context.table.connection).await?;
        let standing = Standing::of(context, &target, &first, settings).await?;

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
            read_end_version(&source, settings.end_version.as_deref().or(pinned), stores).await?;
        drop(source);
        let holder = &end.metadata_location;
        if !end.identity().is_same_table(&first.identity()) {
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
        guards::check_allowed(
            connection,
            &metadata_directory(&target.handle, &next.table)?,
        )
        .await?;
        if settings.prune {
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
        sides.proposal().check_can_be_sent(&sides.target.handle)?;
        Ok(sides)
    }

    /// Brings the target all that it lacks, and returns what the next version reaches there, if that is new.
    async fn copy_missing_files(
        &self,
        sides: &Sides,
    ) -> Result<Copying<Option<ReferencedFiles>>, Error> {
        let prefixes = self.prefixes;
        let Sides {
            target,
            standing,
            end,
            next,
            ..
        } = sides;
        let (context, connection) = (self.context, &target.handle.connection);
        let reader = Reader::new(context.table.connection.stores());
        standing
            .check_mapping(end, prefixes, self.settings, &reader)
            .await?;
        if standing.adopts_base && !sides.follows_shards {
            self.compare_adopted_files(sides, &reader).await?;
        }
        if standing.is_whole && standing.shows(&sides.fingerprint) {
            return Ok(Copying::Done(None));
        }
        let mut copier = Copier::new(
            context,
            target,
            &standing.held,
            self.settings.verify,
            self.copied,
        );
        copier.follows_shards = sides.follows_shards;
        let mut plan =
            RelocationPlan::build(end, prefixes, &reader, &copier, &context.progress).await?;
        copier.check_targets(&mut plan).await?;
        let count = plan.verbatim_tally.files as usize;
        if !standing.adopts_base && !sides.follows_shards {
            let scope = Scope::of(standing.record.as_ref(), self.settings);
            let existing = ExistingFiles {
                context: context.read(),
                target,
                scope,
                repairable: standing.damaged.as_ref(),
            };
            existing.compare(&mut plan.verbatim_files, count).await?;
        }
        let Access::Real(context) = context else {
            copier.count(&mut plan).await?;
            return Ok(Copying::Done(None));
        };
        if standing.record.is_none() {
            ReplicaRecords::of(connection, &target.identity)
                .set_record(&target.record(&end.location, None))
                .await?;
        }
        // What an earlier version reaches, the current one may not, and another copy would prune it under this one.
        if self.settings.end_version.is_none() {
            let new_file = sides.proposal().new_file_location(&target.handle)?;
            lists::announce(target, &mut plan, new_file).await?;
        }
        let pin = Pin::new(
            end.metadata_location.name(),
            sides.seen_at,
            standing.record.as_ref(),
        );
        let dealt = shards::deal(
            context,
            self.settings,
            target,
            &mut plan.verbatim_files,
            count,
            pin,
        )
        .await?;
        if let Some(plan) = dealt {
            return Ok(Copying::LeftToShards { plan });
        }
        plan.write(prefixes, &reader, &copier).await?;
        copier.copy_plain(&mut plan.verbatim_files, count).await?;

        let referenced = Table::from(&next.table)
            .referenced_files(connection.stores(), &context.progress)
            .await?;
        if let Some(failure) = safeguard!(
            "a copy is verified before it is published",
            referenced
                .findings
                .to_error("Nothing was published. Run verifyTable on the source, and copy again."),
            None
        ) {
            return Err(failure);
        }
        lists::retire(target, standing, &referenced).await?;
        Ok(Copying::Done(Some(referenced)))
    }

    /// An ordinary plan leaves out the files that the base references, so this one starts from an empty target.
    async fn compare_adopted_files(&self, sides: &Sides, reader: &Reader<'_>) -> Result<(), Error> {
        let prefixes = self.prefixes;
        let context = self.context;
        let nothing = ReferencedFiles::default();
        let uncounted = Copied::default();
        let copier = Copier::new(
            context,
            &sides.target,
            &nothing,
            self.settings.verify,
            &uncounted,
        );
        let mut plan =
            RelocationPlan::build(&sides.end, prefixes, reader, &copier, &context.progress).await?;
        let existing = ExistingFiles {
            context: context.read(),
            target: &sides.target,
            scope: Scope::Everywhere,
            repairable: None,
        };
        existing
            .compare(&mut plan.verbatim_files, plan.verbatim_tally.files as usize)
            .await
    }

    async fn finish(
        &self,
        sides: &Sides,
        referenced: &ReferencedFiles,
        context: &WriteContext,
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
        let records = ReplicaRecords::of(connection, &target.identity);
        let shown = Version::read_for_table(&table, connection.stores())
            .await?
            .details()?
            .fingerprint();
        if shown != *fingerprint {
            // Another commit of ours has come in between, and the next copy does the rest.
            standing::signature_of(&records, &table, shown)
                .await?
                .ok_or_else(|| access::diverged(target, "differs from what was just published"))?;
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
        if !self.settings.prune {
            return Ok(());
        }
        let lists = lists::due(target, sides.seen_at, self.settings.end_version.is_none()).await?;
        let owned = OwnedLocations::of(&table, self.settings.allow_outside_table);
        prune::prune(context, target, &table, referenced, &lists, owned, result).await
    }
}
