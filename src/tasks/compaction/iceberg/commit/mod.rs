//! Commits rewritten file groups, unless a concurrent commit conflicts with them.
//!
//! Every attempt compares the state of the branch's head with the starting point. It never walks
//! the snapshots in between, so it does not matter if they or the starting snapshot have expired.

mod conflicts;
mod name_mapping;
mod obsolete;
mod operation;
mod table_changes;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;

use self::conflicts::FilesByPath;
use self::obsolete::{NamedPaths, Remainder};
use self::operation::ReplaceFiles;
use super::inputs::Inputs;
use crate::commit::RetryLoop;
use crate::common::Error;
use crate::common::location::{Location, file_name};
use crate::iceberg::delete_index::DeleteIndex;
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{LiveFile, NewDataFile, SnapshotFiles};
use crate::iceberg::table::IcebergTable;
use crate::tasks::compaction::commit::{
    CommittedTotals, FinishedGroup, GroupCommitter, NewFile, check_row_counts, inconsistent,
    locations, may_have_landed,
};
use crate::tasks::context::{PendingWrite, ReadContext, WriteContext};

/// The version of the table on which a compaction was planned.
#[derive(Clone)]
pub struct StartingPoint {
    pub table: IcebergTable,
    pub layout: Arc<Layout>,
    pub branch: String,
    pub files: SnapshotFiles,
}

impl NewFile for NewDataFile {
    fn location(&self) -> &str {
        &self.path
    }

    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }
}

/// A group whose inputs are in the starting snapshot, and whose row counts agree.
struct Group {
    inputs: Vec<Arc<LiveFile>>,
    outputs: Vec<NewDataFile>,
}

/// What the commits of one compaction have in common.
struct Compaction<'a> {
    context: &'a WriteContext,
    write: &'a PendingWrite,
    start: StartingPoint,
    /// The last snapshot that was read, whose manifests need not be read again.
    latest_files: SnapshotFiles,
    named_paths: NamedPaths,
    /// The inputs of the commits that have landed.
    rewritten: HashSet<String>,
}

pub struct SnapshotCommitter<'a> {
    compaction: Compaction<'a>,
    /// Every output that has been passed to [`GroupCommitter::commit`].
    known_outputs: HashSet<String>,
    /// The error of a commit that may have landed, after which no other may be attempted.
    unknown_outcome: Option<Error>,
    totals: CommittedTotals,
}

impl<'a> SnapshotCommitter<'a> {
    pub fn new(context: &'a WriteContext, start: StartingPoint, write: &'a PendingWrite) -> Self {
        Self {
            compaction: Compaction {
                context,
                write,
                latest_files: start.files.clone(),
                start,
                named_paths: NamedPaths::default(),
                rewritten: HashSet::new(),
            },
            known_outputs: HashSet::new(),
            unknown_outcome: None,
            totals: CommittedTotals::default(),
        }
    }

    /// Deletes files that none of our commits references.
    ///
    /// If the branch has one of them anyway, another process has committed the same groups, and
    /// nothing is known about the others. They are then all left to the orphan scan.
    async fn discard(&self, files: Vec<Location>) {
        let compaction = &self.compaction;
        let names: HashSet<&str> = files.iter().map(Location::name).collect();
        let is_live = |file: &Arc<LiveFile>| names.contains(file_name(&file.path));
        if names.is_empty() || compaction.latest_files.files().any(is_live) {
            return;
        }
        let context = compaction.context;
        context.discard_files(compaction.write, files).await;
    }

    /// Leaves out each group with an output that has been passed before, as when a shard reports
    /// twice. Dropping such a group as a conflict would delete the files of its first report.
    fn without_repeats(
        &mut self,
        mut groups: Vec<FinishedGroup<NewDataFile>>,
    ) -> Vec<FinishedGroup<NewDataFile>> {
        groups.retain(|group| {
            let mut outputs = group.outputs.iter();
            outputs.all(|output| self.known_outputs.insert(output.path.clone()))
        });
        groups
    }
}

#[async_trait]
impl GroupCommitter<NewDataFile> for SnapshotCommitter<'_> {
    /// The snapshot also removes the delete files that then apply to no data file. Without groups,
    /// it is committed only if there are such files.
    async fn commit(&mut self, groups: Vec<FinishedGroup<NewDataFile>>) -> Result<(), Error> {
        let context = self.compaction.context;
        let groups = self.without_repeats(groups);
        let outputs = locations(groups.iter().flat_map(|group| &group.outputs));
        let checked = match &self.unknown_outcome {
            Some(error) => Err(error.clone()),
            None => check_groups(&self.compaction.start, groups),
        };
        let groups = match checked {
            Ok(groups) => groups,
            Err(error) => {
                self.discard(outputs).await;
                return Err(error);
            }
        };

        let mut operation = ReplaceFiles::new(&mut self.compaction, groups);
        let result = RetryLoop::default().run(&mut operation).await.map(drop);
        let mut unused = locations(operation.dropped.iter().flat_map(|group| &group.outputs));
        self.totals.conflicted_groups += operation.dropped.len() as i64;
        let may_have_landed = match &result {
            Ok(()) => operation.has_committed,
            Err(error) => may_have_landed(error, operation.is_attempting, context),
        };
        if !may_have_landed {
            let outputs = operation.groups.iter().flat_map(|group| &group.outputs);
            unused.extend(locations(outputs));
        }
        if let Some(writer) = &operation.writer {
            if operation.has_committed {
                unused.extend(writer.superseded_files());
            } else if !may_have_landed {
                unused.extend(writer.all_files());
            }
        }
        if operation.has_committed {
            let inputs = operation.groups.iter().flat_map(|group| &group.inputs);
            let outputs = operation.groups.iter().flat_map(|group| &group.outputs);
            self.totals.add_commit(
                inputs.map(|file| file.size_bytes),
                outputs.map(|file| file.size_bytes),
                operation.removed_deletes,
            );
        } else if may_have_landed {
            self.unknown_outcome = result.clone().err();
        }
        self.discard(unused).await;
        result
    }

    fn totals(&self) -> CommittedTotals {
        self.totals
    }
}

/// Finds the groups' inputs in the starting snapshot, and checks their row counts. A failure means
/// a fault in Lakewarden or a damaged record of a shard, so none of the groups is committed.
fn check_groups(
    start: &StartingPoint,
    groups: Vec<FinishedGroup<NewDataFile>>,
) -> Result<Vec<Group>, Error> {
    let paths = groups.iter().flat_map(|group| &group.inputs);
    let files = FilesByPath::find(paths.map(String::as_str), start.files.files());
    let mut inputs_by_group = Vec::with_capacity(groups.len());
    for group in &groups {
        let mut inputs = Vec::with_capacity(group.inputs.len());
        for path in &group.inputs {
            let file = files.only(path).ok_or_else(|| {
                inconsistent(format!(
                    "{path} was rewritten, but the starting snapshot does not list it exactly once."
                ))
            })?;
            inputs.push(file.clone());
        }
        let written = group.outputs.iter().map(|output| output.record_count);
        let read = inputs.iter().map(|input| input.record_count);
        let first_input = group.inputs.first().map(String::as_str);
        check_row_counts(first_input, read, written, group.deleted_rows)?;
        inputs_by_group.push(inputs);
    }
    drop(files);
    let checked = groups.into_iter().zip(inputs_by_group);
    Ok(checked
        .map(|(group, inputs)| Group {
            inputs,
            outputs: group.outputs,
        })
        .collect())
}

/// Returns how many delete files would be removed if the data files at `inputs` were rewritten.
pub async fn count_obsolete_deletes(
    start: &StartingPoint,
    inputs: &HashSet<&str>,
    context: &ReadContext,
) -> Result<usize, Error> {
    let index = DeleteIndex::new(&start.files, &start.layout)?;
    // The outputs are left out, because no delete file of the starting snapshot applies to them.
    let remainder = Remainder {
        files: start.files.files().collect(),
        index: &index,
        layout: &start.layout,
        removed: inputs,
        added: HashMap::new(),
    };
    let stores = context.table.connection.stores();
    let mut reader = Inputs::new(&start.table, &start.layout, stores);
    let mut named_paths = NamedPaths::default();
    let obsolete = remainder
        .find_obsolete_deletes(&mut named_paths, &mut reader, context)
        .await?;
    Ok(obsolete.len())
}
