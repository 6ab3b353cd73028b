//! One of a Delta table's writers: it follows the others' commits, and moves its own past them.

use std::collections::{BTreeMap, HashSet};

use futures::FutureExt;
use serde_json::{Value, json};

use crate::commit::{Attempt, DeltaCommit, Retries};
use crate::common::{Error, ErrorKind, host, safeguard};
use crate::delta::log::commit_name;
use crate::delta::table::{DeltaTable, Head, read_commit};
use crate::delta::{Action, FileAction, row_id, to_json_lines};
use crate::table::TableIdentity;
use crate::tasks::TaskContext;

/// Losing a race costs little here, and a busy table has many. The table's own properties still win.
const RETRIES: [(&str, &str); 3] = [
    ("commit.retry.num-retries", "100"),
    ("commit.retry.min-wait-ms", "10"),
    ("commit.retry.max-wait-ms", "500"),
];

pub struct Writer<'a> {
    context: &'a TaskContext,
    table: TableIdentity,
    pub head: Head,
    /// The in-commit timestamp of the head's version.
    timestamp: Option<i64>,
    /// The data files that others have added or removed since the first version. Adding one again could undo that.
    touched: HashSet<String>,
    pub new_files_without_ids: u64,
    retries: Retries,
}

fn timestamp_of(commit: &[Action]) -> Option<i64> {
    commit
        .iter()
        .find_map(|action| action.commit_info.as_ref()?["inCommitTimestamp"].as_i64())
}

impl<'a> Writer<'a> {
    pub async fn new(context: &'a TaskContext, table: &DeltaTable) -> Result<Self, Error> {
        let latest = read_commit::<Action>(
            context.table.connection.stores(),
            &table.root,
            table.head.version,
        )
        .await?;
        Ok(Self {
            context,
            table: table.identity(),
            head: table.head.clone(),
            timestamp: latest.as_deref().and_then(timestamp_of),
            touched: HashSet::new(),
            new_files_without_ids: 0,
            retries: Retries::default(),
        })
    }

    pub fn is_touched(&self, file: &FileAction) -> bool {
        safeguard!(
            "a backfill leaves out what others have touched",
            self.touched.contains(file.path_key().as_ref()),
            false
        )
    }

    /// Reads the commits that have come since the head, and makes `pending` fit to follow them.
    pub async fn catch_up(&mut self, pending: &mut Vec<Action>) -> Result<(), Error> {
        let (context, root) = (self.context, self.table.location.clone());
        let next = |version| {
            context.unless_stopped(
                read_commit::<Action>(context.table.connection.stores(), &root, version).boxed(),
            )
        };
        // A dry run's head has moved on by commits that were never made.
        while !context.dry_run
            && let Some(winner) = next(self.head.version + 1).await?
        {
            let (mut read_mark, was_supported) = (
                self.head.high_water_mark()?,
                row_id::is_supported(&self.head.protocol),
            );
            self.head.advance(&winner);
            self.timestamp = timestamp_of(&winner);
            let Head {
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
                    format!(
                        "The version {version} suspends or drops row tracking. Find out who wants that, and run again."
                    ),
                ));
            }
            for action in &winner {
                self.new_files_without_ids +=
                    u64::from(action.add.as_ref().is_some_and(|add| !add.has_row_ids()));
                self.touched.extend(
                    action
                        .add
                        .iter()
                        .chain(&action.remove)
                        .map(|file| file.path_key().into_owned()),
                );
            }
            pending.retain(|action| !action.add.as_ref().is_some_and(|add| self.is_touched(add)));
            row_id::reassign_overlapping_row_ids(
                protocol,
                metadata,
                &mut read_mark,
                (*version, &winner),
                pending,
            )?;
        }
        Ok(())
    }

    fn commit_info(&self, operation: &str, parameters: Value, actions: &[Action]) -> Action {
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
            // With this, Spark commits over the change of metadata where it would have failed its query.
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

    /// Tries once, and says whether it landed. If not, the head and `actions` have moved past the winners.
    pub async fn commit(
        &mut self,
        operation: &str,
        parameters: Value,
        actions: &mut Vec<Action>,
    ) -> Result<bool, Error> {
        let (context, version) = (self.context, self.head.version + 1);
        let info = [self.commit_info(operation, parameters, actions)];
        let defaults = RETRIES.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let properties: BTreeMap<_, _> = defaults
            .into_iter()
            .chain(self.head.metadata.configuration.clone())
            .collect();
        let commit = DeltaCommit {
            table: &self.table,
            properties: &properties,
            base: Some(self.head.version),
            version,
            file: (
                commit_name(version),
                to_json_lines(info.iter().chain(actions.iter()))?,
            ),
            checkpoint: None,
        };
        if !context.dry_run
            && let Attempt::Lost(answer) = context.committer().attempt_delta(commit).await?
        {
            self.retries
                .wait(&answer, &properties, &context.stop)
                .await?;
            return self.catch_up(actions).await.map(|()| false);
        }
        self.head.advance(actions);
        (self.timestamp, self.retries) = (timestamp_of(&info), Retries::default());
        Ok(true)
    }
}
