//! Follows the end of a Delta log, and prepares a commit on top of it.

use std::collections::BTreeMap;

use futures::FutureExt;
use serde_json::{Value, json};

use super::context::WriteContext;
use crate::commit::{Commit, DeltaCommit};
use crate::common::{Error, host};
use crate::delta::log::commit_name;
use crate::delta::table::{DeltaSnapshot, DeltaTable, read_commit};
use crate::delta::{Action, to_json_lines};
use crate::table::TableIdentity;

/// A busy table causes many conflicts, and each retry is cheap. The table's own properties override
/// these defaults.
const DEFAULT_RETRIES: [(&str, &str); 3] = [
    ("commit.retry.num-retries", "100"),
    ("commit.retry.min-wait-ms", "10"),
    ("commit.retry.max-wait-ms", "500"),
];

pub struct DeltaWriter<'a> {
    pub context: &'a WriteContext,
    table: TableIdentity,
    /// The latest version that the writer has read or committed.
    pub head: DeltaSnapshot,
    /// The in-commit timestamp of the head's version.
    timestamp: Option<i64>,
    /// The in-commit timestamp of the commit that was prepared last.
    prepared_timestamp: Option<i64>,
    retry_properties: BTreeMap<String, String>,
}

fn in_commit_timestamp(commit: &[Action]) -> Option<i64> {
    commit
        .iter()
        .find_map(|action| action.commit_info.as_ref()?["inCommitTimestamp"].as_i64())
}

impl<'a> DeltaWriter<'a> {
    pub async fn new(context: &'a WriteContext, table: &DeltaTable) -> Result<Self, Error> {
        let stores = context.table.connection.stores();
        let latest = read_commit::<Action>(stores, &table.root, table.snapshot.version).await?;
        Ok(Self {
            context,
            table: table.identity(),
            head: table.snapshot.clone(),
            timestamp: latest.as_deref().and_then(in_commit_timestamp),
            prepared_timestamp: None,
            retry_properties: BTreeMap::new(),
        })
    }

    /// Reads the commit after the head, if there is one, and makes it the head. Fails if it adds a
    /// writer feature that we do not implement.
    pub async fn read_next(&mut self) -> Result<Option<Vec<Action>>, Error> {
        let root = &self.table.location;
        let stores = self.context.table.connection.stores();
        let reading = read_commit::<Action>(stores, root, self.head.version + 1);
        let Some(commit) = self.context.unless_stopped(reading.boxed()).await? else {
            return Ok(None);
        };
        self.head.advance(&commit);
        self.timestamp = in_commit_timestamp(&commit);
        self.head.protocol.check_writable(root)?;
        Ok(Some(commit))
    }

    /// Returns the `commitInfo` of a commit on top of the head that changes no row.
    pub fn commit_info(&self, operation: &str, parameters: Value) -> Value {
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
        });
        if self.head.protocol.has_writer_feature("inCommitTimestamp")
            && self.head.metadata.is_true("delta.enableInCommitTimestamps")
        {
            info["inCommitTimestamp"] = self
                .timestamp
                .map_or(now, |previous| now.max(previous.saturating_add(1)))
                .into();
        }
        info
    }

    /// Builds the version after the head. Its `commitInfo` comes first, as in-commit timestamps
    /// require.
    pub fn build_commit(
        &mut self,
        commit_info: Value,
        actions: &[Action],
    ) -> Result<Commit<'_>, Error> {
        let commit_info = [Action {
            commit_info: Some(Box::new(commit_info)),
            ..Default::default()
        }];
        self.prepared_timestamp = in_commit_timestamp(&commit_info);
        let content = to_json_lines(commit_info.iter().chain(actions))?;
        self.retry_properties = DEFAULT_RETRIES
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        self.retry_properties
            .extend(self.head.metadata.configuration.clone());
        let version = self.head.version + 1;
        let commit = DeltaCommit {
            table: &self.table,
            properties: &self.retry_properties,
            base: Some(self.head.version),
            version,
            file: (commit_name(version), content),
            checkpoint: None,
        };
        Ok(Commit::Delta(commit))
    }

    /// Moves the head past the commit that was prepared last, which has these actions.
    pub fn advance(&mut self, actions: &[Action]) {
        self.head.advance(actions);
        self.timestamp = self.prepared_timestamp;
    }
}
