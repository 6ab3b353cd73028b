//! The commit that puts the new manifests in place of the old ones.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;

use crate::commit::{AfterCommit, Commit, Operation, Prepared, Proposal, ResendRule};
use crate::common::Error;
use crate::iceberg::change::Change;
use crate::iceberg::layout::Layout;
use crate::iceberg::new_snapshot::NewSnapshot;
use crate::iceberg::snapshot::{
    ListedManifest, LoadedManifests, ManifestReplacement, SnapshotWriter, branch_head,
    read_snapshot_manifests,
};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::tasks::context::{PendingWrite, WriteContext};

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// No attempt is under way, and every earlier one has failed.
    Preparing,
    Attempting,
    Committed,
}

pub struct ReplaceManifests<'a> {
    pub context: &'a WriteContext,
    pub write: &'a PendingWrite,
    pub planned_on: &'a IcebergTable,
    pub branch: &'a str,
    pub writer: SnapshotWriter,
    pub replacement: ManifestReplacement,
    /// The other manifests of the head at the last attempt.
    pub kept: LoadedManifests,
    pub change: Change,
    pub phase: Phase,
}

#[async_trait]
impl Operation for ReplaceManifests<'_> {
    type Base = IcebergTable;

    async fn load_base(&mut self) -> Result<IcebergTable, Error> {
        // The loop loads the table again only after an attempt that is proved to have failed.
        self.phase = Phase::Preparing;
        let load = self.context.table.load_iceberg();
        self.context.committer().unless_stopped(load).await
    }

    async fn prepare<'a>(&'a mut self, base: &'a IcebergTable) -> Result<Prepared<'a>, Error> {
        let context = self.context;
        let writing = self.write_snapshot(base).boxed();
        let Some(snapshot) = context.unless_stopped(writing).await? else {
            return Ok(Prepared::NothingToCommit);
        };
        let committer = context.committer_for_write(self.write).await?;
        self.change.added = Some(snapshot);
        self.phase = Phase::Attempting;
        let commit = Commit::Iceberg {
            proposal: Proposal::Change {
                base,
                change: &self.change,
            },
            resend_rule: ResendRule::WhileSchemasAreUnchanged,
        };
        Ok(Prepared::Commit(committer, commit))
    }

    fn on_committed(&mut self) -> AfterCommit {
        self.phase = Phase::Committed;
        AfterCommit::Finish
    }
}

impl ReplaceManifests<'_> {
    /// Writes a child of the branch's head in `base`. Returns `None` if the plan is obsolete.
    async fn write_snapshot(&mut self, base: &IcebergTable) -> Result<Option<NewSnapshot>, Error> {
        let stores = self.context.table.connection.stores();
        self.writer.check_not_landed(base)?;
        let is_comparable = base.identity().is_same_table(&self.planned_on.identity())
            && base.metadata.format_version == self.planned_on.metadata.format_version;
        let Some(head) = branch_head(base, self.branch).filter(|_| is_comparable) else {
            return Ok(None);
        };
        let manifests = read_snapshot_manifests(base, head, stores).await?;
        let Some(kept) = without_replaced(manifests, &self.replacement.replaced) else {
            return Ok(None);
        };
        let layout = Arc::new(Layout::new(&Version::read_for_table(base, stores).await?)?);
        let progress = &self.context.progress;
        self.kept = self
            .kept
            .reload_totals(kept, base, &layout, stores, progress)
            .await?;
        let writing = self.writer.replace_manifests(
            base,
            &layout,
            self.branch,
            &self.kept,
            &self.replacement,
            stores,
        );
        writing.await.map(Some)
    }
}

/// Returns the head's manifests that are not replaced, or `None` if it lacks a replaced one.
///
/// A writer that removes a file replaces the manifest that lists it. Our copy of that manifest
/// would bring the file back, so the plan cannot be used.
fn without_replaced(
    mut head: Vec<ListedManifest>,
    replaced: &[ListedManifest],
) -> Option<Vec<ListedManifest>> {
    let mut missing: HashMap<&str, Vec<&ListedManifest>> = HashMap::new();
    for manifest in replaced {
        missing
            .entry(&manifest.file.path)
            .or_default()
            .push(manifest);
    }
    head.retain(|manifest| {
        let copies = missing.get_mut(manifest.file.path.as_str());
        let found = copies.and_then(|copies| copies.pop_if(|copy| copy.has_same_entries(manifest)));
        found.is_none()
    });
    Some(head).filter(|_| missing.values().all(Vec::is_empty))
}
