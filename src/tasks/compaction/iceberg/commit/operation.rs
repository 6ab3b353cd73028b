//! The commit that replaces the inputs of file groups with their outputs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;

use super::conflicts::{Comparison, Conflict, FilesByPath};
use super::name_mapping::check_mapping;
use super::obsolete::Remainder;
use super::table_changes::{has_same_spec, layout_conflict};
use super::{Compaction, Group};
use crate::commit::{
    AfterCommit, Commit, Operation, Prepared, Proposal, ResendRule, metadata_directory,
};
use crate::common::text::counted;
use crate::common::{Error, ErrorKind, safeguard};
use crate::data::schema::NameMapping;
use crate::iceberg::change::Change;
use crate::iceberg::delete_index::{DeleteIndex, PartitionKey};
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{
    FileKey, FileReplacement, NewDataFile, SnapshotFiles, SnapshotWriter, branch_head,
};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::tasks::compaction::commit::have_all_outputs;
use crate::tasks::compaction::iceberg::inputs::Inputs;

/// How often a commit starts again because an expiry has deleted the metadata that it was reading.
const MAX_RELOADS: usize = 5;

pub struct ReplaceFiles<'a, 'c> {
    compaction: &'a mut Compaction<'c>,
    /// The groups that have not conflicted so far.
    pub groups: Vec<Group>,
    /// The groups that have conflicted. No request that can land references their outputs, because
    /// a commit is only prepared again once its previous attempt is proved to have failed.
    pub dropped: Vec<Group>,
    pub writer: Option<SnapshotWriter>,
    /// The number of delete files that the latest attempt removes.
    pub removed_deletes: usize,
    /// Whether a commit has been prepared, and has not been found to conflict.
    pub is_attempting: bool,
    pub has_committed: bool,
    change: Change,
    reloads: usize,
    /// The name mappings under which the inputs are known to have the same columns as at the start.
    harmless_mappings: Vec<Option<NameMapping>>,
}

/// The head of the branch in one version of the table.
struct Head {
    layout: Arc<Layout>,
    files: SnapshotFiles,
    deletes: DeleteIndex,
}

enum NextStep {
    Commit,
    Finish,
    Replan,
}

#[async_trait]
impl Operation for ReplaceFiles<'_, '_> {
    type Base = IcebergTable;

    async fn load_base(&mut self) -> Result<IcebergTable, Error> {
        self.is_attempting = false;
        let context = self.compaction.context;
        let load = context.table.load_iceberg();
        context.committer().unless_stopped(load).await
    }

    async fn prepare<'a>(&'a mut self, base: &'a IcebergTable) -> Result<Prepared<'a>, Error> {
        let context = self.compaction.context;
        let step = context.unless_stopped(self.build(base).boxed()).await;
        match step {
            Ok(NextStep::Commit) => {}
            Ok(NextStep::Finish) => return Ok(Prepared::NothingToCommit),
            Ok(NextStep::Replan) => return Ok(Prepared::Replan),
            Err(error) if error.kind == ErrorKind::ReadFailed && self.reloads < MAX_RELOADS => {
                // Only the files of the current version are certain to exist.
                if self.load_base().await?.pointer == base.pointer {
                    return Err(error);
                }
                self.reloads += 1;
                return Ok(Prepared::Replan);
            }
            Err(error) => return Err(error),
        }
        let committer = context.committer_for_write(self.compaction.write).await?;
        self.is_attempting = true;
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
        self.has_committed = true;
        let inputs = self.groups.iter().flat_map(|group| &group.inputs);
        let paths = inputs.map(|input| input.path.clone());
        self.compaction.rewritten.extend(paths);
        AfterCommit::Finish
    }
}

impl<'a, 'c> ReplaceFiles<'a, 'c> {
    pub fn new(compaction: &'a mut Compaction<'c>, groups: Vec<Group>) -> Self {
        Self {
            compaction,
            groups,
            dropped: Vec::new(),
            writer: None,
            removed_deletes: 0,
            is_attempting: false,
            has_committed: false,
            change: Change::default(),
            reloads: 0,
            harmless_mappings: Vec::new(),
        }
    }

    /// Drops the groups that conflict with `base`, and writes a snapshot for the others.
    async fn build(&mut self, base: &IcebergTable) -> Result<NextStep, Error> {
        let context = self.compaction.context;
        let write = self.compaction.write;
        let connection = &context.table.connection;
        if let Some(writer) = &self.writer {
            writer.check_not_landed(base)?;
        }
        let head = match self.read_head(base).await? {
            Ok(head) => head,
            Err(conflict) => {
                self.drop_groups(vec![Err(conflict); self.groups.len()]);
                return Ok(NextStep::Finish);
            }
        };
        let verdicts = self.check_groups(&head)?;
        self.drop_groups(verdicts);
        let start = &self.compaction.start;
        let mapping = head.layout.name_mapping()?;
        if mapping != start.layout.name_mapping()? && !self.harmless_mappings.contains(&mapping) {
            let stores = connection.stores();
            let verdicts = check_mapping(&self.groups, start, mapping.as_ref(), stores).await?;
            self.drop_groups(verdicts);
            self.harmless_mappings.push(mapping);
        }
        let removed = self.files_to_remove(base, &head).await?;
        if self.groups.is_empty() && removed.is_empty() {
            return Ok(NextStep::Finish);
        }

        let writer = match &mut self.writer {
            Some(writer) => writer,
            unset => {
                let directory = metadata_directory(&context.table, base)?;
                guards::check_allowed(connection, &directory).await?;
                unset.insert(SnapshotWriter::new(directory, write.id))
            }
        };
        let start = &self.compaction.start;
        let added: Vec<_> = self.groups.iter().flat_map(outputs_of).collect();
        let replacement = FileReplacement {
            removed: &removed,
            added: &added,
            data_sequence_number: safeguard!(
                "a compaction's outputs keep the starting sequence number",
                start.files.sequence_number,
                head.files.sequence_number
            ),
        };
        let snapshot = writer
            .replace_files(
                base,
                &head.layout,
                &start.branch,
                &head.files,
                replacement,
                connection.stores(),
            )
            .await?;
        self.change.added = Some(snapshot);

        // These checks come last, so that as little time as possible passes before the request.
        let verdicts = self.check_outputs_exist(base).await?;
        if verdicts.iter().any(Result::is_err) {
            self.drop_groups(verdicts);
            return Ok(NextStep::Replan);
        }
        Ok(NextStep::Commit)
    }

    /// Reads the branch's head, unless the table has changed in a way that affects every group.
    async fn read_head(&mut self, base: &IcebergTable) -> Result<Result<Head, Conflict>, Error> {
        let context = self.compaction.context;
        let stores = context.table.connection.stores();
        let start = &self.compaction.start;
        if !base.identity().is_same_table(&start.table.identity()) {
            return Ok(Err("the table has been replaced or moved"));
        }
        let Some(snapshot_id) = branch_head(base, &start.branch) else {
            return Ok(Err("the branch has been removed"));
        };
        let version = Version::read_for_table(base, stores).await?;
        let layout = Arc::new(Layout::new(&version)?);
        drop(version);
        if let Some(conflict) = layout_conflict(&start.layout, &layout)? {
            return Ok(Err(conflict));
        }
        let earlier = Some(&self.compaction.latest_files);
        let progress = &context.progress;
        let files =
            SnapshotFiles::read(base, snapshot_id, &layout, earlier, stores, progress).await?;
        self.compaction.latest_files = files.clone();
        Ok(Ok(Head {
            deletes: DeleteIndex::new(&files, &layout)?,
            layout,
            files,
        }))
    }

    /// Returns a verdict for each group. Of two groups with a common input, the first one wins.
    fn check_groups(&self, head: &Head) -> Result<Vec<Result<(), Conflict>>, Error> {
        let start = &self.compaction.start;
        let inputs = self.groups.iter().flat_map(|group| &group.inputs);
        let paths = inputs.map(|input| input.path.as_str());
        let start_deletes = DeleteIndex::new(&start.files, &start.layout)?;
        let start_schema = start.layout.schema()?;
        let comparison = Comparison {
            start_deletes: &start_deletes,
            start_sequence_number: start.files.sequence_number,
            start_schema: &start_schema,
            start_last_column_id: start.layout.last_column_id,
            head_files: FilesByPath::find(paths, head.files.files()),
            head_deletes: &head.deletes,
            named_paths: &self.compaction.named_paths,
        };
        let mut claimed = HashSet::new();
        let mut verdicts = Vec::with_capacity(self.groups.len());
        for group in &self.groups {
            let is_sole_use = group.inputs.iter().all(|input| {
                !self.compaction.rewritten.contains(&input.path) && claimed.insert(&input.path)
            });
            let has_its_specs = outputs_of(group)
                .all(|output| has_same_spec(&start.layout, &head.layout, output.spec_id));
            verdicts.push(if !is_sole_use {
                Err("an input is also in another group")
            } else if !has_its_specs {
                Err("the partition spec of the new files has been removed")
            } else {
                comparison.check(&group.inputs, &output_partitions(group, &head.layout)?)
            });
        }
        Ok(verdicts)
    }

    /// `verdicts` has one item for each of the remaining groups.
    fn drop_groups(&mut self, verdicts: Vec<Result<(), Conflict>>) {
        for (group, verdict) in std::mem::take(&mut self.groups).into_iter().zip(verdicts) {
            match verdict {
                Ok(()) => self.groups.push(group),
                Err(conflict) => {
                    let files = counted(group.inputs.len(), "file");
                    tracing::warn!("A group of {files} is not committed: {conflict}.");
                    self.dropped.push(group);
                }
            }
        }
    }

    /// Returns the groups' inputs, and the delete files that apply to no other data file.
    async fn files_to_remove(
        &mut self,
        base: &IcebergTable,
        head: &Head,
    ) -> Result<HashSet<FileKey>, Error> {
        let context = self.compaction.context;
        let mut paths = HashSet::new();
        let mut added = HashMap::new();
        for group in &self.groups {
            paths.extend(group.inputs.iter().map(|input| input.path.as_str()));
            for partition in output_partitions(group, &head.layout)? {
                added.insert(partition, self.compaction.start.files.sequence_number);
            }
        }
        let remainder = Remainder {
            files: head.files.files().collect(),
            index: &head.deletes,
            layout: &head.layout,
            removed: &paths,
            added,
        };
        let mut inputs = Inputs::new(base, &head.layout, context.table.connection.stores());
        let obsolete = remainder
            .find_obsolete_deletes(&mut self.compaction.named_paths, &mut inputs, context)
            .await?;
        self.removed_deletes = obsolete.len();
        let files = head.files.files();
        let replaced = files.filter(|file| paths.contains(file.path.as_str()));
        Ok(replaced.map(|file| file.key()).chain(obsolete).collect())
    }

    /// Returns a verdict for each group.
    async fn check_outputs_exist(
        &self,
        base: &IcebergTable,
    ) -> Result<Vec<Result<(), Conflict>>, Error> {
        let outputs = self.groups.iter().map(|group| &group.outputs[..]).collect();
        let complete = have_all_outputs(outputs, &base.location, self.compaction.context).await?;
        let verdict = |has_all: bool| {
            has_all
                .then_some(())
                .ok_or("a new file has been deleted or overwritten")
        };
        Ok(complete.into_iter().map(verdict).collect())
    }
}

fn outputs_of(group: &Group) -> std::slice::Iter<'_, NewDataFile> {
    group.outputs.iter()
}

fn output_partitions(group: &Group, layout: &Layout) -> Result<Vec<PartitionKey>, Error> {
    outputs_of(group)
        .map(|output| Ok((output.spec_id, Arc::new(output.partition(layout)?))))
        .collect()
}
