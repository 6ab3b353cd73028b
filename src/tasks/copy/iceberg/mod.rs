//! `copyTable` for Iceberg: copies the data, rewrites the files that contain paths, verifies the
//! result, and then publishes it in one commit.

mod demoted;
mod newest_first;
mod operation;
mod prune;
pub(super) mod prune_lists;
mod rename;
mod replica_state;
mod routine;
mod source_and_target;

use std::collections::HashSet;

use futures::FutureExt;

use self::newest_first::NewestFirst;
use self::operation::PublishReplica;
pub(super) use self::replica_state::find_fingerprint_record;
use self::source_and_target::SourceAndTarget;
use super::existing::{ComparisonScope, ExistingFiles};
use super::files::{Copier, CopyCounts, INCOMPLETE_COPY_REMEDY};
use super::old_state;
use super::routine::millis;
use super::shards::{PlannedVersion, assign_to_shards};
use super::target_checks::diverged_error;
use crate::api::CopyTableResult;
use crate::api::prefixes::Prefixes;
use crate::api::task::CopyTableSettings;
use crate::commit::RetryLoop;
use crate::common::location::Location;
use crate::common::{Error, safeguard};
use crate::iceberg::reader::Reader;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::totals::with_neighbours;
use crate::iceberg::version::Version;
use crate::removal::OwnedLocations;
use crate::replica::relocation::{RelocationPlan, missing_snapshots};
use crate::replica::{Publication, PublishedCopy};
use crate::storage::file_sizes::FileSizes;
use crate::table::{ReferencedFiles, Table};
use crate::tasks::context::{Access, WriteContext};
use crate::tasks::task::Step;

pub struct IcebergCopy<'a> {
    pub context: Access<'a>,
    pub settings: &'a CopyTableSettings,
    pub prefixes: &'a Prefixes,
    pub copied: &'a CopyCounts,
}

/// How far one attempt has got with the files of the next version.
enum Copied {
    /// The target has all of them. This holds the verified files, except in a dry run and if the
    /// replica was up to date. In a routine copy, they are only those of the new snapshots.
    Everything(Option<ReferencedFiles>),
    /// The newer snapshots have been copied, and the source must be loaded again for the rest.
    NewerSnapshots,
    /// A routine copy has met a file that it cannot judge without verifying the whole replica.
    NeedsFullVerification,
    LeftToShards {
        /// The digest of the stored plan.
        plan: String,
    },
}

impl IcebergCopy<'_> {
    pub async fn run(
        &self,
        planned: Option<PlannedVersion>,
        result: &mut CopyTableResult,
    ) -> Result<Step, Error> {
        let context = self.context;
        let source = context
            .unless_stopped(self.load_source(result).boxed())
            .await?;
        let is_current = self.is_known_to_be_current(&source, result).boxed();
        if context.unless_stopped(is_current).await? {
            return Ok(Step::Done);
        }
        let mut operation = PublishReplica::new(self, source, planned, result);
        let tables = RetryLoop::default().run(&mut operation).await?;
        if let Some(plan) = operation.shard_plan {
            return Ok(Step::FanOut { plan });
        }
        let verified = operation.referenced;
        tables.discarded.report(result);
        if let Access::Real(context) = self.context {
            // A real run verifies no new version only if the replica is intact and up to date.
            let referenced = verified.as_ref().unwrap_or(&tables.replica.files.trusted);
            self.finish(&tables, referenced, context, result).await?;
        }
        Ok(Step::Done)
    }

    /// Returns whether planning again would choose another version of the source.
    async fn source_has_changed(&self, tables: &SourceAndTarget) -> bool {
        if self.settings.end_version.is_some() {
            return false;
        }
        let current = self.context.table.load_iceberg().await;
        current.is_ok_and(|current| current.pointer != tables.end.pointer)
    }

    /// Writes the files that the next version needs and the target lacks.
    async fn copy_missing_files(
        &self,
        tables: &SourceAndTarget,
        newest_first: &mut NewestFirst,
    ) -> Result<Copied, Error> {
        let context = self.context;
        let settings = self.settings;
        let prefixes = self.prefixes;
        let target = &tables.target;
        let replica = &tables.replica;
        let end = &tables.end;
        let reader = Reader::new(context.table.connection.stores());
        replica
            .check_path_spelling(end, prefixes, settings, &reader)
            .await?;
        if replica.adopts_base && !tables.follows_shards {
            self.compare_adopted_files(tables, &reader).await?;
        }
        if replica.files.is_intact && tables.is_up_to_date() {
            return Ok(Copied::Everything(None));
        }

        let trusted = &replica.files.trusted;
        let mut copier = Copier::new(context, target, trusted, settings.verify, self.copied);
        copier.follows_shards = tables.follows_shards;
        copier.copied_earlier = Some(&newest_first.copied);
        let missing = missing_snapshots(end, prefixes, &copier)?;
        let copies_here = matches!(context, Access::Real(context) if context.shards().is_none());
        let step = newest_first
            .choose(&end.metadata, &missing)
            .filter(|_| copies_here);
        let ids = step.as_ref().map_or(&missing, |step| &step.snapshots);
        let progress = &context.progress;
        let mut plan =
            RelocationPlan::for_snapshots(end, ids, prefixes, &reader, &copier, progress).await?;
        copier.check_targets(&mut plan).await?;
        let stores = target.handle.connection.stores();
        if replica.files.is_routine() && routine::would_replace_a_file(&plan, stores).await? {
            return Ok(Copied::NeedsFullVerification);
        }
        let count = plan.verbatim_tally.files as usize;
        let lookups = replica.files.lookups(count);
        copier.may_list_target = lookups > 0;
        if !replica.adopts_base && !tables.follows_shards {
            let claim = replica
                .record
                .as_ref()
                .filter(|_| replica.demotion.is_none());
            let existing = ExistingFiles {
                context: context.read(),
                target,
                scope: ComparisonScope::new(claim, settings),
                repairable: replica.files.damaged.as_ref(),
            };
            existing.compare(&mut plan.verbatim_files, lookups).await?;
        }
        let Access::Real(context) = context else {
            copier.count_for_dry_run(&mut plan).await?;
            return Ok(Copied::Everything(None));
        };

        self.write_records(tables, &mut plan).await?;
        let planned = PlannedVersion::new(
            end.metadata_location.name(),
            tables.observed_at,
            replica.record.as_ref(),
        );
        let files = &mut plan.verbatim_files;
        let shard_plan =
            assign_to_shards(context, settings, target, files, lookups, planned).await?;
        if let Some(plan) = shard_plan {
            return Ok(Copied::LeftToShards { plan });
        }
        plan.write(prefixes, &reader, &copier).await?;
        copier
            .copy_verbatim_files(&mut plan.verbatim_files, count)
            .await?;

        if let Some(step) = &step {
            let files = self.read_copied_snapshots(tables, ids, &copier).await?;
            newest_first.record_step(step, files);
            return Ok(Copied::NewerSnapshots);
        }
        let referenced = if replica.files.is_routine() {
            let mut files = self.read_copied_snapshots(tables, ids, &copier).await?;
            let sizes =
                FileSizes::prepare(stores, &target.identity.location, lookups, progress).await?;
            files.check_sizes_in(&sizes).await?;
            files
        } else {
            Table::from(&tables.next.table)
                .referenced_files(stores, progress)
                .await?
        };
        let error = referenced.findings.to_error(INCOMPLETE_COPY_REMEDY);
        match safeguard!("a copy is verified before it is published", error, None) {
            Some(_) if replica.files.is_routine() => return Ok(Copied::NeedsFullVerification),
            Some(error) => return Err(error),
            None => {}
        }
        prune_lists::record_superseded_files(target, replica, &referenced).await?;
        Ok(Copied::Everything(Some(referenced)))
    }

    /// Reads these snapshots from the target as an engine would, except for the manifests that the
    /// target had before.
    async fn read_copied_snapshots(
        &self,
        tables: &SourceAndTarget,
        ids: &HashSet<i64>,
        copier: &Copier<'_>,
    ) -> Result<ReferencedFiles, Error> {
        let next = &tables.next.table;
        let mut snapshots = Vec::from_iter(&next.metadata.snapshots);
        let is_known = |file: &Location| copier.known_files().any(|files| files.contains(file));
        if tables.replica.files.is_routine() {
            // The parents' totals show whether a shortfall in the new lists is a writer's mistake.
            snapshots = with_neighbours(&next.metadata, ids);
            snapshots.retain(|snapshot| {
                let list = snapshot.manifest_list.as_deref().map(Location::parse);
                ids.contains(&snapshot.snapshot_id)
                    || matches!(list, Some(Ok(list)) if is_known(&list))
            });
        } else {
            snapshots.retain(|snapshot| ids.contains(&snapshot.snapshot_id));
        }
        let stores = tables.target.handle.connection.stores();
        let progress = &self.context.progress;
        ReferencedFiles::of_snapshots(next, snapshots, &is_known, stores, progress).await
    }

    /// Stores what later copies must know about the target, before any file is written to it.
    async fn write_records(
        &self,
        tables: &SourceAndTarget,
        plan: &mut RelocationPlan,
    ) -> Result<(), Error> {
        let target = &tables.target;
        if tables.replica.record.is_none() {
            let record = target.record(&tables.end.location, None);
            tables.records().set_record(&record).await?;
        }
        // The files of an older version are not listed. The current version may not reference them,
        // so a concurrent copy of the current version could prune them while this copy needs them.
        if self.settings.end_version.is_none() {
            let metadata_file = tables.proposal().new_file_location(&target.handle)?;
            prune_lists::record_planned_files(target, plan, metadata_file).await?;
        }
        Ok(())
    }

    /// Compares every data file of an adopted table with the source's.
    ///
    /// An ordinary plan leaves out the files that the replica references, so this one is built as
    /// if the target were empty.
    async fn compare_adopted_files(
        &self,
        tables: &SourceAndTarget,
        reader: &Reader<'_>,
    ) -> Result<(), Error> {
        let context = self.context;
        let target = &tables.target;
        let no_files = ReferencedFiles::default();
        let ignored_counts = CopyCounts::default();
        let verification = self.settings.verify;
        let copier = Copier::new(context, target, &no_files, verification, &ignored_counts);
        let progress = &context.progress;
        let mut plan =
            RelocationPlan::build(&tables.end, self.prefixes, reader, &copier, progress).await?;
        let existing = ExistingFiles {
            context: context.read(),
            target,
            scope: ComparisonScope::Everywhere,
            repairable: None,
        };
        let count = plan.verbatim_tally.files as usize;
        existing.compare(&mut plan.verbatim_files, count).await
    }

    /// Checks that the catalog shows the published version, records it, and prunes the replica.
    /// `referenced` holds the files of that version.
    async fn finish(
        &self,
        tables: &SourceAndTarget,
        referenced: &ReferencedFiles,
        context: &WriteContext,
        result: &mut CopyTableResult,
    ) -> Result<(), Error> {
        let target = &tables.target;
        let stores = target.handle.connection.stores();
        let table = target.handle.load_iceberg().await?;
        let fingerprint = Version::read_for_table(&table, stores)
            .await?
            .details()?
            .fingerprint();
        if fingerprint != tables.next_fingerprint {
            let record = find_fingerprint_record(&tables.records(), &table, fingerprint).await?;
            if record.is_none() {
                let problem = "differs from the version that was just published";
                return Err(diverged_error(target, problem));
            }
            // Another copy has committed too. `referenced` may not describe the current version, so
            // recording and pruning are left to the next copy.
            result.metadata_location = Some(table.pointer);
            return Ok(());
        }
        result.metadata_location = Some(table.pointer.clone());
        record_publication(tables, &table, self.settings).await?;
        if tables.replica.demotion.is_some() {
            tables.records().clear_demotion().await?;
        }
        if tables.replica.files.is_routine() {
            return Ok(());
        }
        old_state::remove(context, target, &tables.next_fingerprint).await;
        if !self.settings.prune {
            return prune_lists::merge_old_lists(target, &table, referenced).await;
        }
        let is_latest = self.settings.end_version.is_none();
        let lists = prune_lists::find_due_lists(target, tables.observed_at, is_latest).await?;
        let owned = OwnedLocations::of(&table, self.settings.allow_outside_table);
        prune::prune(context, target, &table, referenced, &lists, owned, result).await
    }
}

/// Stores `published` as the latest version in the replica record, unless it is there already.
async fn record_publication(
    tables: &SourceAndTarget,
    published: &IcebergTable,
    settings: &CopyTableSettings,
) -> Result<(), Error> {
    let end = &tables.end;
    let publication = Publication {
        metadata_location: published.pointer.clone(),
        source_version: end.metadata_location.name().to_owned(),
        source_updated_ms: end.metadata.last_updated_ms,
        time_travel_warning: None,
        copy: Some(PublishedCopy {
            fingerprint: tables.next_fingerprint.clone(),
            prefixes: settings.target.prefixes.clone(),
            verified_ms: tables
                .replica
                .files
                .verified_earlier_ms
                .unwrap_or(millis(tables.observed_at)),
        }),
    };
    let record = tables.target.record(&end.location, Some(publication));
    let previous_record = tables.replica.record.as_ref();
    if previous_record == Some(&record) {
        return Ok(());
    }
    let records = tables.records();
    if let Some(previous) = previous_record.and_then(|record| record.latest.as_ref())
        && previous.metadata_location != published.pointer
        && tables.replica.demotion.is_none()
        && tables.replica.was_published_by_copy()
    {
        let last_recorded = &previous.metadata_location;
        prune_lists::record_intermediate_versions(
            &records,
            last_recorded,
            &tables.replica,
            published,
        )
        .await?;
    }
    records.set_record(&record).await
}
