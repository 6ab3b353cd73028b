//! `rewriteManifests`: regroups the entries of a snapshot into manifests of a target size.

mod operation;
mod selection;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};

use self::operation::{Phase, ReplaceManifests};
use self::selection::ManifestGroup;
use super::builder::builder;
use super::context::{PendingWrite, ReadContext, WriteContext};
use super::task::{Checked, Step, Task};
use crate::api::task::RewriteManifestsSettings;
use crate::api::{RewriteManifestsResult, RewriteManifestsSpec};
use crate::commit::{RetryLoop, metadata_directory};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::resources::Resources;
use crate::iceberg::change::Change;
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{
    EncodedManifest, ListedManifest, LoadedManifests, ManifestReplacement, ManifestSettings,
    SnapshotWriter, SortedEntries, branch_head, read_snapshot_manifests,
};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::state::StateLocation;

/// How often the task plans before it gives up on a table whose writers keep replacing manifests.
const MAX_PLANS: usize = 4;
const CONCURRENT_UPLOADS: usize = 4;

builder! {
    /// Regroups the entries of an Iceberg table's manifests by partition.
    pub struct RewriteManifests(RewriteManifestsSpec) -> RewriteManifestsResult = ManifestRewrite;
    /// Reports what would be rewritten. It writes nothing.
    pub fn dry_run;
    /// Writes the new files and commits them. It deletes none of the files that they replace.
    pub fn execute;
}

pub(super) struct ManifestRewrite {
    settings: RewriteManifestsSettings,
}

pub(super) struct PlannedRewrite {
    table: IcebergTable,
    layout: Arc<Layout>,
    /// Where the new manifests are written.
    directory: Location,
    groups: Vec<ManifestGroup>,
}

#[async_trait]
impl Task for ManifestRewrite {
    type Spec = RewriteManifestsSpec;
    type Table = IcebergTable;
    type Findings = Location;
    type Plan<'a> = PlannedRewrite;

    fn new(settings: RewriteManifestsSettings) -> Result<Self, Error> {
        Ok(Self { settings })
    }

    async fn check(
        &self,
        table: &IcebergTable,
        context: &ReadContext,
    ) -> Result<Checked<Location>, Error> {
        let directory = metadata_directory(&context.table, table)?;
        let mut written_locations = vec![table.location.clone(), directory.clone()];
        if !context.is_dry_run() {
            let state = StateLocation::of(&context.table.connection, &table.identity());
            written_locations.push(state.root().clone());
        }
        Ok(Checked {
            findings: directory,
            written_locations,
        })
    }

    async fn plan<'a>(
        &'a self,
        table: IcebergTable,
        directory: Location,
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        let stores = context.table.connection.stores();
        let branch = &self.settings.branch;
        let manifests = match branch_head(&table, branch) {
            Some(head) => {
                read_snapshot_manifests(&table, head, stores)
                    .boxed()
                    .await?
            }
            // The table has not been written to yet.
            None if branch == "main" => Vec::new(),
            None => {
                let message = format!("branch: the table has no branch named {branch}.");
                return Err(Error::new(ErrorKind::InvalidSpec, message)
                    .with_hint("Name an existing branch. A tag cannot be written to."));
            }
        };
        let layout = Arc::new(Layout::new(
            &Version::read_for_table(&table, stores).await?,
        )?);
        let mut settings = ManifestSettings::of(&table, &layout)?;
        if let Some(target_bytes) = self.settings.target_manifest_bytes {
            settings.target_bytes = target_bytes;
        }
        let groups = selection::select(manifests, &layout, settings)
            .map_err(|error| error.in_file(&table.metadata_location))?;
        Ok(PlannedRewrite {
            table,
            layout,
            directory,
            groups,
        })
    }

    /// Builds the new manifests and drops them, because only that shows how many there are.
    async fn preview(
        &self,
        plan: Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<RewriteManifestsResult>,
    ) -> Result<(), Error> {
        let mut replacement = ManifestReplacement::default();
        let mut result = RewriteManifestsResult::default();
        for group in &plan.groups {
            let mut manifests = plan
                .rewrite(group, &mut replacement, context)
                .boxed()
                .await?;
            while manifests.try_next().await?.is_some() {
                result.added_manifests += 1;
            }
        }
        result.rewritten_manifests = replacement.replaced.len() as i64;
        *output = Some(result);
        Ok(())
    }

    async fn apply(
        &self,
        plan: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<RewriteManifestsResult>,
    ) -> Result<Step, Error> {
        if plan.groups.is_empty() {
            *output = Some(RewriteManifestsResult::default());
            return Ok(Step::Done);
        }
        let write = context.begin_write(&plan.table.identity()).await?;
        let mut operation = ReplaceManifests {
            context,
            write: &write,
            planned_on: &plan.table,
            branch: &self.settings.branch,
            writer: SnapshotWriter::new(plan.directory.clone(), write.id),
            replacement: ManifestReplacement::default(),
            kept: LoadedManifests::default(),
            change: Change::default(),
            phase: Phase::Preparing,
        };
        let writing = plan.write_manifests(
            &operation.writer,
            &mut operation.replacement,
            &write,
            context,
        );
        let mut outcome = context.unless_stopped(writing.boxed()).await;
        if outcome.is_ok() {
            outcome = RetryLoop::default().run(&mut operation).await.map(drop);
        }
        let ReplaceManifests {
            writer,
            replacement,
            phase,
            ..
        } = operation;

        // Unless the commit is proved to have failed, its files and their record are kept.
        if let Err(error) = &outcome
            && (error.kind == ErrorKind::CommitStateUnknown
                || (phase == Phase::Attempting && !context.ledger.proves_failure(error)))
        {
            return Err(error.clone());
        }
        if phase == Phase::Committed {
            *output = Some(RewriteManifestsResult {
                rewritten_manifests: replacement.replaced.len() as i64,
                added_manifests: replacement.added.len() as i64,
                skipped: None,
            });
            context
                .discard_files(&write, writer.superseded_files())
                .await;
            context.end_write(write).await;
            return Ok(Step::Done);
        }
        context.discard_files(&write, writer.all_files()).await;
        context.end_write(write).await;
        plan_again(outcome, &plan.table, context).await
    }
}

/// Counts those of a snapshot's manifests that have live files, and that the task would rewrite
/// with its default options.
pub(super) fn count_to_rewrite(
    version: &Version,
    manifests: Vec<ListedManifest>,
) -> Result<usize, Error> {
    let layout = Layout::new(version)?;
    let settings = ManifestSettings::of(&version.table, &layout)?;
    let groups = selection::select(manifests, &layout, settings)
        .map_err(|error| error.in_file(&version.table.metadata_location))?;
    let chosen = groups.iter().flat_map(|group| &group.manifests);
    Ok(chosen
        .filter(|manifest| manifest.file.live_files != Some(0))
        .count())
}

/// Decides what follows a plan that was not committed. Without an error, the plan was obsolete.
async fn plan_again(
    outcome: Result<(), Error>,
    planned_on: &IcebergTable,
    context: &ReadContext,
) -> Result<Step, Error> {
    let may_plan_again = context.attempt < MAX_PLANS;
    match outcome {
        Ok(()) if may_plan_again => Ok(Step::PlanAgain),
        Ok(()) => {
            let message = format!(
                "Other writers replaced some of the manifests during each of {MAX_PLANS} rewrites."
            );
            Err(Error::new(ErrorKind::CommitFailed, message)
                .with_hint("Run again when the table is less busy.")
                .with_retryable(true))
        }
        // An expiry may have deleted a manifest after another writer replaced it.
        Err(error) if error.kind == ErrorKind::ReadFailed && may_plan_again => {
            let current = context
                .unless_stopped(context.table.load_iceberg().boxed())
                .await;
            if current.is_ok_and(|current| current.pointer != planned_on.pointer) {
                return Ok(Step::PlanAgain);
            }
            Err(error)
        }
        Err(error) => Err(error),
    }
}

impl PlannedRewrite {
    /// Reads the group's manifests, adds them to `replacement`, and returns the new ones.
    async fn rewrite(
        &self,
        group: &ManifestGroup,
        replacement: &mut ManifestReplacement,
        context: &ReadContext,
    ) -> Result<BoxStream<'static, Result<EncodedManifest, Error>>, Error> {
        let reading = SortedEntries::read(
            group.manifests.clone(),
            &group.format,
            replacement,
            &self.table,
            &self.layout,
            context.table.connection.stores(),
            &context.progress,
        );
        Ok(reading
            .await?
            .into_manifests(Resources::of_this_process().threads))
    }

    async fn write_manifests(
        &self,
        writer: &SnapshotWriter,
        replacement: &mut ManifestReplacement,
        write: &PendingWrite,
        context: &WriteContext,
    ) -> Result<(), Error> {
        let stores = context.table.connection.stores();
        for group in &self.groups {
            let encoded = self.rewrite(group, replacement, context).await?;
            let store = |manifest: EncodedManifest| writer.store_manifest(manifest, stores).boxed();
            let mut stored = encoded
                .map_ok(store)
                .try_buffered(CONCURRENT_UPLOADS)
                .boxed();
            while let Some(manifest) = stored.try_next().await? {
                replacement.added.push(manifest);
                context.renew_write(write).await?;
            }
        }
        Ok(())
    }
}
