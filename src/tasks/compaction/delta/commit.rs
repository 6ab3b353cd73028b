//! Commits rewritten file groups to a Delta log, unless a concurrent commit conflicts with them.
//!
//! Every attempt reads the commits since the previous one. A group conflicts if one of them has
//! added or removed any of its inputs, which is how deletes and updates change a file. All groups
//! conflict if the protocol or the metadata has changed, or if those commits cannot all be read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::setup::Setup;
use crate::commit::{AfterCommit, Operation, Prepared, RetryLoop};
use crate::common::location::{Location, LocationHash};
use crate::common::{Error, host, safeguard};
use crate::data::sort::RowOrder;
use crate::delta::live_files::LiveFile;
use crate::delta::{Action, FileAction, row_id};
use crate::tasks::compaction::commit::{
    CommittedTotals, FinishedGroup, GroupCommitter, NewFile, check_row_counts, have_all_outputs,
    inconsistent, locations, may_have_landed,
};
use crate::tasks::context::{PendingWrite, WriteContext};
use crate::tasks::delta_writer::DeltaWriter;

/// The `add` action of a new file. It has no row ids yet, because each attempt assigns fresh ones.
#[derive(Serialize, Deserialize)]
pub struct NewAdd {
    pub location: String,
    pub add: FileAction,
}

impl NewFile for NewAdd {
    fn location(&self) -> &str {
        &self.location
    }

    fn size_bytes(&self) -> u64 {
        self.add.size.unwrap_or(0).cast_unsigned()
    }
}

/// A group whose inputs are in the starting version, and whose row counts agree.
struct Group<'a> {
    inputs: Vec<&'a LiveFile>,
    outputs: Vec<NewAdd>,
}

pub struct OptimizeCommitter<'a> {
    setup: &'a Setup,
    files: &'a [Arc<LiveFile>],
    context: &'a WriteContext,
    write: &'a PendingWrite,
    /// The data files that any commit since the starting version has added or removed, whether it
    /// was ours or not. They are compared by location, however a writer spells their paths.
    changed: HashSet<LocationHash>,
    /// Why every group conflicts, if so.
    table_conflict: Option<&'static str>,
    /// It is `None` until the first commit.
    log: Option<DeltaWriter<'a>>,
    totals: CommittedTotals,
}

impl<'a> OptimizeCommitter<'a> {
    pub fn new(
        setup: &'a Setup,
        files: &'a [Arc<LiveFile>],
        context: &'a WriteContext,
        write: &'a PendingWrite,
    ) -> Self {
        Self {
            setup,
            files,
            context,
            write,
            changed: HashSet::new(),
            table_conflict: None,
            log: None,
            totals: CommittedTotals::default(),
        }
    }

    /// Finds the groups' inputs, and checks their row counts and the paths of their new files.
    fn check_groups(&self, groups: Vec<FinishedGroup<NewAdd>>) -> Result<Vec<Group<'a>>, Error> {
        let root = &self.setup.table.root;
        let files = self.files.iter();
        let mut unused: HashMap<&str, &LiveFile> =
            files.map(|file| (&*file.path, &**file)).collect();
        let mut checked = Vec::with_capacity(groups.len());
        for group in groups {
            let mut inputs = Vec::with_capacity(group.inputs.len());
            for path in &group.inputs {
                inputs.push(unused.remove(path.as_str()).ok_or_else(|| {
                    inconsistent(format!(
                        "{path} was rewritten twice, or is not in the table."
                    ))
                })?);
            }
            // Without statistics, only the rewrite itself has been able to count the rows.
            let counts: Option<Vec<u64>> = inputs.iter().map(|file| file.record_count).collect();
            if let Some(counts) = counts {
                let written = group
                    .outputs
                    .iter()
                    .filter_map(|file| file.add.num_records());
                let written = written.map(i64::cast_unsigned);
                let first_input = group.inputs.first().map(String::as_str);
                check_row_counts(first_input, counts.into_iter(), written, group.deleted_rows)?;
            }
            for NewAdd { location, add } in &group.outputs {
                if add.data_file(root)?.location.to_string() != *location {
                    return Err(inconsistent(format!(
                        "{} does not lead to {location}.",
                        add.path
                    )));
                }
            }
            checked.push(Group {
                inputs,
                outputs: group.outputs,
            });
        }
        Ok(checked)
    }

    fn record_changes(&mut self, commit: &[Action]) -> Result<(), Error> {
        for action in commit {
            for file in action.add.iter().chain(&action.remove) {
                let location = file.data_file(&self.setup.table.root)?.location;
                self.changed.insert(location.location_hash());
            }
        }
        Ok(())
    }

    /// Deletes new files that none of our commits references. If the log has one of them anyway,
    /// another process has committed the same groups, and all are left to the orphan scan.
    async fn discard(&self, files: Vec<Location>) {
        let is_in_log = |file: &Location| self.changed.contains(&file.location_hash());
        if !files.iter().any(is_in_log) {
            self.context.discard_files(self.write, files).await;
        }
    }
}

#[async_trait]
impl GroupCommitter<NewAdd> for OptimizeCommitter<'_> {
    async fn commit(&mut self, groups: Vec<FinishedGroup<NewAdd>>) -> Result<(), Error> {
        if groups.is_empty() {
            return Ok(());
        }
        let context = self.context;
        let groups = self.check_groups(groups)?;
        let log = match self.log.take() {
            Some(log) => log,
            None => DeltaWriter::new(context, &self.setup.table).await?,
        };
        let mut optimize = Optimize {
            committer: self,
            log,
            groups,
            dropped: Vec::new(),
            actions: Vec::new(),
            has_loaded: false,
            is_attempting: false,
            has_committed: false,
        };
        let result = RetryLoop::default().run(&mut optimize).await;
        let Optimize {
            log,
            groups,
            dropped,
            actions,
            is_attempting,
            has_committed,
            ..
        } = optimize;
        self.log = Some(log);
        self.totals.conflicted_groups += dropped.len() as i64;
        let mut unused = locations(dropped.iter().flat_map(|group| &group.outputs));
        let inputs = || groups.iter().flat_map(|group| &group.inputs);
        let outputs = || groups.iter().flat_map(|group| &group.outputs);
        if has_committed {
            self.totals.add_commit(
                inputs().map(|file| file.size_bytes),
                outputs().map(NewAdd::size_bytes),
                inputs().filter_map(|file| file.deleted_rows()).count(),
            );
            self.record_changes(&actions)?;
        } else if !matches!(&result, Err(error) if may_have_landed(error, is_attempting, context)) {
            unused.extend(locations(outputs()));
        }
        self.discard(unused).await;
        result
    }

    fn totals(&self) -> CommittedTotals {
        self.totals
    }
}

/// One commit, which is rebased on the other writers' commits before each attempt.
struct Optimize<'c, 'a> {
    committer: &'c mut OptimizeCommitter<'a>,
    log: DeltaWriter<'a>,
    /// The groups that have not conflicted so far.
    groups: Vec<Group<'a>>,
    dropped: Vec<Group<'a>>,
    /// The actions of the latest attempt.
    actions: Vec<Action>,
    has_loaded: bool,
    /// Whether a commit has been prepared, and has not been found to conflict.
    is_attempting: bool,
    has_committed: bool,
}

impl Optimize<'_, '_> {
    async fn catch_up(&mut self) -> Result<(), Error> {
        let context = self.committer.context;
        let start = &self.committer.setup.table;
        // A missing commit looks like the end of the log. Only a listing shows that the log has
        // been cleaned up instead, or that the table has been replaced.
        let mut listed_version = 0;
        if !self.has_loaded {
            let latest = context
                .unless_stopped(context.table.load_delta().boxed())
                .await?;
            self.has_loaded = true;
            listed_version = latest.snapshot.version;
            if !latest.identity().is_same_table(&start.identity())
                || listed_version < self.log.head.version
            {
                self.committer.table_conflict = Some("the table has been replaced");
                return Ok(());
            }
        }
        while let Some(commit) = self.log.read_next().await? {
            self.committer.record_changes(&commit)?;
            let head = &self.log.head;
            if head.protocol != start.snapshot.protocol
                || !head.metadata.is_equivalent(&start.snapshot.metadata)
            {
                self.committer.table_conflict = Some("the protocol or the metadata has changed");
            }
        }
        if self.log.head.version < listed_version {
            self.committer.table_conflict =
                Some("the commits since the start have been cleaned up");
        }
        Ok(())
    }

    fn find_conflict(&self, group: &Group<'_>) -> Option<&'static str> {
        let committer = &*self.committer;
        let is_changed = |file: &&LiveFile| {
            let Ok(location) = file.location(&committer.setup.table.root) else {
                return true;
            };
            committer.changed.contains(&location.location_hash())
        };
        let has_changed_input = safeguard!(
            "a Delta compaction drops a group whose input has changed",
            group.inputs.iter().any(is_changed),
            false
        );
        let of_group = has_changed_input.then_some("another commit has changed one of its files");
        committer.table_conflict.or(of_group)
    }

    fn drop_groups(&mut self, conflicts: Vec<Option<&'static str>>) {
        for (group, conflict) in std::mem::take(&mut self.groups).into_iter().zip(conflicts) {
            match conflict {
                Some(conflict) => {
                    tracing::info!("A group is not committed, because {conflict}.");
                    self.dropped.push(group);
                }
                None => self.groups.push(group),
            }
        }
    }

    fn build_actions(&self) -> Result<Vec<Action>, Error> {
        let now_ms = host::utc_now().timestamp_millis();
        let mut actions = Vec::new();
        for group in &self.groups {
            actions.extend(group.inputs.iter().map(|input| Action {
                remove: Some(Box::new(input.to_remove(now_ms))),
                ..Action::default()
            }));
            actions.extend(group.outputs.iter().map(|output| Action {
                add: Some(Box::new(output.add.clone())),
                ..Action::default()
            }));
        }
        let head = &self.log.head;
        let mark = safeguard!(
            "a Delta compaction takes fresh row ids on each attempt",
            head.high_water_mark()?,
            self.committer.setup.table.snapshot.high_water_mark()?
        );
        let version = head.version + 1;
        row_id::assign_fresh_row_ids(&head.protocol, &head.metadata, mark, version, &mut actions)?;
        Ok(actions)
    }

    /// The parameters and the metrics have the names and the form that Spark gives them.
    fn commit_info(&self) -> Result<Value, Error> {
        let setup = self.committer.setup;
        let names = match &setup.rewriter.order {
            RowOrder::Unsorted => Vec::new(),
            RowOrder::Sorted(keys) => keys.iter().map(|key| &key.term.column.field.name).collect(),
            RowOrder::ZOrder(columns) => columns.iter().map(|column| &column.field.name).collect(),
        };
        let mut parameters = json!({"predicate": "[]", "zOrderBy": "[]", "clusterBy": "[]"});
        let parameter = if setup.is_clustering {
            "clusterBy"
        } else {
            "zOrderBy"
        };
        parameters[parameter] = json!(names).to_string().into();
        let mut info = self.log.commit_info("OPTIMIZE", parameters);

        let inputs = || self.groups.iter().flat_map(|group| &group.inputs);
        let outputs = || self.groups.iter().flat_map(|group| &group.outputs);
        let removed_bytes = inputs()
            .map(|file| file.size_bytes)
            .fold(0, u64::saturating_add);
        info["operationMetrics"] = json!({
            "numRemovedFiles": inputs().count().to_string(),
            "numRemovedBytes": removed_bytes.to_string(),
            "numAddedFiles": outputs().count().to_string(),
            "numAddedBytes": outputs().map(NewAdd::size_bytes).fold(0, u64::saturating_add).to_string(),
            "numDeletionVectorsRemoved": inputs().filter_map(|file| file.deleted_rows()).count().to_string(),
        });
        let head = &self.log.head;
        if row_id::is_supported(&head.protocol) {
            let is_preserved = row_id::is_enabled(&head.protocol, &head.metadata)?;
            info["tags"] = json!({"delta.rowTracking.preserved": is_preserved.to_string()});
        }
        Ok(info)
    }
}

#[async_trait]
impl Operation for Optimize<'_, '_> {
    type Base = ();

    async fn load_base(&mut self) -> Result<(), Error> {
        self.is_attempting = false;
        // The files are checked first, so that little time passes between reading the log and the
        // request. On a busy table, the commit would otherwise lose every race.
        let context = self.committer.context;
        let outputs = self.groups.iter().map(|group| &group.outputs[..]).collect();
        let checking = have_all_outputs(outputs, &self.committer.setup.table.root, context);
        let complete = context.unless_stopped(checking.boxed()).await?;
        let conflict =
            |has_all: bool| (!has_all).then_some("a new file has been deleted or overwritten");
        self.drop_groups(complete.into_iter().map(conflict).collect());
        self.catch_up().await
    }

    async fn prepare<'a>(&'a mut self, _: &'a ()) -> Result<Prepared<'a>, Error> {
        let conflicts = self
            .groups
            .iter()
            .map(|group| self.find_conflict(group))
            .collect();
        self.drop_groups(conflicts);
        if self.groups.is_empty() {
            return Ok(Prepared::NothingToCommit);
        }
        self.actions = self.build_actions()?;
        let commit_info = self.commit_info()?;
        let context = self.committer.context;
        let committer = context.committer_for_write(self.committer.write).await?;
        self.is_attempting = true;
        let commit = self.log.build_commit(commit_info, &self.actions)?;
        Ok(Prepared::Commit(committer, commit))
    }

    fn on_committed(&mut self) -> AfterCommit {
        self.has_committed = true;
        self.log.advance(&self.actions);
        AfterCommit::Finish
    }
}
