//! Follows the commits of a Delta table's other writers, and rebases pending actions on them.

use std::collections::HashSet;

use futures::FutureExt;
use serde_json::{Value, json};

use crate::common::{Error, ErrorKind, host, safeguard};
use crate::delta::table::{DeltaSnapshot, DeltaTable, read_commit};
use crate::delta::{Action, FileAction, row_id};
use crate::table::TableIdentity;
use crate::tasks::context::WriteContext;

/// The task's view of the table while it commits.
pub struct Writer<'a> {
    pub context: &'a WriteContext,
    pub table: TableIdentity,
    /// The latest version that the writer has read or committed.
    pub head: DeltaSnapshot,
    /// The in-commit timestamp of the head's version.
    timestamp: Option<i64>,
    /// The data files that other writers have added or removed since the table was loaded. Adding
    /// such a file again could undo their change.
    changed_by_others: HashSet<String>,
    /// How many files other writers have added without row ids since the table was loaded.
    pub new_files_without_ids: u64,
}

fn in_commit_timestamp(commit: &[Action]) -> Option<i64> {
    commit
        .iter()
        .find_map(|action| action.commit_info.as_ref()?["inCommitTimestamp"].as_i64())
}

impl<'a> Writer<'a> {
    pub async fn new(context: &'a WriteContext, table: &DeltaTable) -> Result<Self, Error> {
        let latest = read_commit::<Action>(
            context.table.connection.stores(),
            &table.root,
            table.snapshot.version,
        )
        .await?;
        Ok(Self {
            context,
            table: table.identity(),
            head: table.snapshot.clone(),
            timestamp: latest.as_deref().and_then(in_commit_timestamp),
            changed_by_others: HashSet::new(),
            new_files_without_ids: 0,
        })
    }

    pub fn is_changed_by_others(&self, file: &FileAction) -> bool {
        safeguard!(
            "a backfill skips the files that other commits changed",
            self.changed_by_others.contains(file.path_key().as_ref()),
            false
        )
    }

    /// Reads other writers' commits since the head, and rebases `pending` on them.
    ///
    /// It drops each pending add whose file those commits touch, and reassigns the row ids that
    /// they have used. Fails if one of them suspends or drops row tracking.
    pub async fn catch_up(&mut self, pending: &mut Vec<Action>) -> Result<(), Error> {
        let context = self.context;
        let root = self.table.location.clone();
        let read_version = |version| {
            context.unless_stopped(
                read_commit::<Action>(context.table.connection.stores(), &root, version).boxed(),
            )
        };
        while let Some(other_commit) = read_version(self.head.version + 1).await? {
            let mut high_water_mark_read = self.head.high_water_mark()?;
            let was_supported = row_id::is_supported(&self.head.protocol);
            self.head.advance(&other_commit);
            self.timestamp = in_commit_timestamp(&other_commit);
            let DeltaSnapshot {
                protocol,
                metadata,
                version,
                ..
            } = &self.head;
            protocol.check_writable(&root)?;
            if row_id::is_suspended(metadata) || (was_supported && !row_id::is_supported(protocol))
            {
                return Err(Error::new(
                    ErrorKind::CommitFailed,
                    format!("Version {version} suspends or drops row tracking."),
                )
                .with_hint("Find out why that was committed, and then run again."));
            }
            for action in &other_commit {
                if action.add.as_ref().is_some_and(|add| !add.has_row_ids()) {
                    self.new_files_without_ids += 1;
                }
                for file in action.add.iter().chain(&action.remove) {
                    self.changed_by_others.insert(file.path_key().into_owned());
                }
            }
            pending.retain(|action| {
                !action
                    .add
                    .as_ref()
                    .is_some_and(|add| self.is_changed_by_others(add))
            });
            row_id::reassign_overlapping_row_ids(
                protocol,
                metadata,
                &mut high_water_mark_read,
                (*version, &other_commit),
                pending,
            )?;
        }
        Ok(())
    }

    /// Builds the `commitInfo` action for a commit of `actions` on top of the head.
    pub fn commit_info(&self, operation: &str, parameters: Value, actions: &[Action]) -> Action {
        let now = host::utc_now().timestamp_millis();
        let mut info = json!({
            "timestamp": now,
            "operation": operation,
            "operationParameters": parameters,
            "readVersion": self.head.version,
            "isolationLevel": "SnapshotIsolation",
            "isBlindAppend": false,
            "engineInfo": concat!("Lakewarden/", env!("CARGO_PKG_VERSION")),
            "txnId": host::unique_id().to_string(),
            "tags": {"delta.rowTracking.preserved": "true"},
        });
        if actions.iter().any(|action| action.metadata.is_some()) {
            // Without this tag, a concurrent Spark query would fail on the change of metadata.
            info["tags"]["rowTrackingEnablementOnly"] = "true".into();
        }
        if self.head.protocol.has_writer_feature("inCommitTimestamp")
            && self.head.metadata.is_true("delta.enableInCommitTimestamps")
        {
            info["inCommitTimestamp"] = self
                .timestamp
                .map_or(now, |previous| now.max(previous.saturating_add(1)))
                .into();
        }
        Action {
            commit_info: Some(Box::new(info)),
            ..Default::default()
        }
    }

    /// Moves the head past a commit that this writer has made.
    pub fn advance(&mut self, commit_info: &[Action], actions: &[Action]) {
        self.head.advance(actions);
        self.timestamp = in_commit_timestamp(commit_info);
    }
}
