//! The commits that enable row tracking: the protocol upgrade, the backfill and the property.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::writer::Writer;
use crate::commit::{AfterCommit, Operation, Prepared};
use crate::common::Error;
use crate::delta::table::DeltaSnapshot;
use crate::delta::{Action, FileAction, row_id};

#[derive(Clone, Copy)]
enum Step {
    AddFeature { files_without_ids: u64 },
    Backfill { batch_number: usize },
    SetProperty { is_last_round: bool },
}

impl Step {
    /// Returns the operation's name in `commitInfo`.
    fn name(self) -> &'static str {
        match self {
            Self::AddFeature { .. } => "UPGRADE PROTOCOL",
            // Spark recognises a backfill by this name, and does not treat it as a conflict.
            Self::Backfill { .. } => "ROW TRACKING BACKFILL",
            Self::SetProperty { .. } => "SET TBLPROPERTIES",
        }
    }
}

/// Returns the actions that add `files` again, with row ids that follow those of `head`.
pub fn backfill_actions(
    head: &DeltaSnapshot,
    files: Vec<FileAction>,
) -> Result<Vec<Action>, Error> {
    let mut actions = Vec::new();
    for mut add in files {
        add.data_change = Some(false);
        actions.push(Action {
            add: Some(Box::new(add)),
            ..Default::default()
        });
    }
    row_id::check_stats_collected_if_row_tracking_supported(&head.protocol, &actions)?;
    row_id::assign_fresh_row_ids(
        &head.protocol,
        &head.metadata,
        head.high_water_mark()?,
        head.version + 1,
        &mut actions,
    )?;
    Ok(actions)
}

/// One commit of the task. After a conflict, it is rebased on the other writers' commits.
pub struct Transaction<'w, 'c> {
    writer: &'w mut Writer<'c>,
    step: Step,
    actions: Vec<Action>,
    has_attempted: bool,
    /// Whether the commit has landed.
    pub is_committed: bool,
}

impl<'w, 'c> Transaction<'w, 'c> {
    fn new(writer: &'w mut Writer<'c>, step: Step, actions: Vec<Action>) -> Self {
        Self {
            writer,
            step,
            actions,
            has_attempted: false,
            is_committed: false,
        }
    }

    /// Adds the row tracking feature to the protocol, unless the table has it.
    pub fn add_feature(writer: &'w mut Writer<'c>, files_without_ids: u64) -> Self {
        Self::new(writer, Step::AddFeature { files_without_ids }, Vec::new())
    }

    /// Adds the files of `batch` again, with row ids. It leaves out each file that another writer
    /// has added or removed since the table was loaded.
    pub async fn backfill(
        writer: &'w mut Writer<'c>,
        batch_number: usize,
        mut batch: Vec<FileAction>,
    ) -> Result<Self, Error> {
        writer.catch_up(&mut Vec::new()).await?;
        batch.retain(|add| !writer.is_changed_by_others(add));
        let actions = backfill_actions(&writer.log.head, batch)?;
        Ok(Self::new(writer, Step::Backfill { batch_number }, actions))
    }

    /// Sets `delta.enableRowTracking`, unless it is set or the table needs another round.
    pub async fn set_property(
        writer: &'w mut Writer<'c>,
        is_last_round: bool,
    ) -> Result<Self, Error> {
        writer.catch_up(&mut Vec::new()).await?;
        let step = Step::SetProperty { is_last_round };
        Ok(Self::new(writer, step, Vec::new()))
    }

    pub fn added_files(&self) -> usize {
        let adds = self.actions.iter().filter(|action| action.add.is_some());
        adds.count()
    }

    /// Validates the step on `head`, sets its actions, and returns its `operationParameters`.
    ///
    /// Returns `None` if there is nothing to commit.
    fn plan(&mut self, head: &DeltaSnapshot) -> Result<Option<Value>, Error> {
        match self.step {
            Step::AddFeature { files_without_ids } => {
                let protocol = row_id::protocol_with_row_tracking(&head.protocol);
                if protocol == head.protocol {
                    return Ok(None);
                }
                let metadata = &head.metadata;
                row_id::verify_metadata(Some(metadata), &protocol, metadata, files_without_ids)?;
                let parameters = json!({"newProtocol": json!(protocol).to_string()});
                self.actions = vec![Action {
                    protocol: Some(protocol),
                    ..Default::default()
                }];
                Ok(Some(parameters))
            }
            Step::Backfill { batch_number } => {
                if self.added_files() == 0 {
                    return Ok(None);
                }
                Ok(Some(json!({"batchId": batch_number.to_string()})))
            }
            Step::SetProperty { is_last_round } => {
                let files_without_ids = self.writer.new_files_without_ids;
                let needs_another_round = files_without_ids > 0 && !is_last_round;
                if needs_another_round || row_id::is_enabled(&head.protocol, &head.metadata)? {
                    return Ok(None);
                }
                let metadata = row_id::metadata_with_row_tracking(&head.metadata);
                row_id::verify_metadata(
                    Some(&head.metadata),
                    &head.protocol,
                    &metadata,
                    files_without_ids,
                )?;
                self.actions = vec![Action {
                    metadata: Some(Box::new(metadata)),
                    ..Default::default()
                }];
                let properties = r#"{"delta.enableRowTracking":"true"}"#;
                Ok(Some(json!({"properties": properties})))
            }
        }
    }
}

#[async_trait]
impl Operation for Transaction<'_, '_> {
    type Base = DeltaSnapshot;

    async fn load_base(&mut self) -> Result<DeltaSnapshot, Error> {
        if self.has_attempted {
            self.writer.catch_up(&mut self.actions).await?;
        }
        Ok(self.writer.log.head.clone())
    }

    async fn prepare<'a>(&'a mut self, head: &'a DeltaSnapshot) -> Result<Prepared<'a>, Error> {
        let Some(parameters) = self.plan(head)? else {
            return Ok(Prepared::NothingToCommit);
        };
        let mut commit_info = self.writer.log.commit_info(self.step.name(), parameters);
        commit_info["tags"] = json!({"delta.rowTracking.preserved": "true"});
        if self.actions.iter().any(|action| action.metadata.is_some()) {
            // Without this tag, a concurrent Spark query would fail on the change of metadata.
            commit_info["tags"]["rowTrackingEnablementOnly"] = "true".into();
        }
        self.has_attempted = true;
        let committer = self.writer.log.context.committer();
        let commit = self.writer.log.build_commit(commit_info, &self.actions)?;
        Ok(Prepared::Commit(committer, commit))
    }

    fn on_committed(&mut self) -> AfterCommit {
        self.writer.log.advance(&self.actions);
        self.is_committed = true;
        AfterCommit::Finish
    }
}
