//! Emptying the trash that is due, which both the orphan scan and expiry do.

use std::collections::HashSet;
use std::time::SystemTime;

use futures::FutureExt;

use super::context::{Deletion, TaskContext};
use crate::common::location::{Location, LocationRef, text_key};
use crate::common::{Error, safeguard};
use crate::iceberg::table::IcebergTable;
use crate::removal::orphans::check_other_histories;
use crate::removal::trash::{Due, DueBatches};
use crate::removal::{Keep, Removed, guards};
use crate::table::{ReferenceWalker, Table};

impl TaskContext {
    /// Deletes what `due` has planned, and writes a report for `task`. A dry run counts as deleted what would be.
    pub async fn empty_trash(
        &self,
        task: &'static str,
        table: &Table,
        mut due: Due,
        max_concurrent: Option<i32>,
    ) -> Result<Removed, Error> {
        let connection = &self.table.connection;
        if !self.dry_run {
            due.trouble = due.trouble.or(due.runs.remember(connection).await.err());
        }
        let Some(plan) = due.plan.take() else {
            return Ok(Removed {
                failure: due.trouble,
                ..Default::default()
            });
        };
        let needed = plan.kept_by_reason.files(Keep::NeededByTable);
        if needed > 0 {
            tracing::warn!(
                "{needed} files in the trash are kept, because a table needs them. Run restoreFiles."
            );
        }
        let details = serde_json::json!({"emptiesTrash": true});
        let mut emptied = self
            .remove(
                table,
                plan,
                Deletion {
                    task,
                    details,
                    max_concurrent,
                    ..Default::default()
                },
            )
            .await?;
        if self.dry_run {
            emptied.deleted = emptied.doomed;
        } else if emptied.failure.is_none() {
            emptied.failure = due.discard_records(connection).await.err();
        }
        Ok(Removed {
            failure: emptied.failure.or(due.trouble),
            ..emptied
        })
    }

    /// For a task that has not collected the files that the table references. They are read only if some trash is due.
    pub async fn empty_trash_of(
        &self,
        task: &'static str,
        iceberg: &IcebergTable,
        dropped_uuids: &[String],
        started: SystemTime,
    ) -> Result<Removed, Error> {
        let connection = &self.table.connection;
        let table = &Table::from(iceberg);
        let plan = async {
            let batches = DueBatches::find(connection, table, dropped_uuids, started).await?;
            if batches.is_empty() {
                return batches.into_due(connection, table, |_| true).await;
            }
            guards::check_no_other_format(connection, iceberg).await?;
            let others = check_other_histories(self, iceberg, dropped_uuids)
                .boxed()
                .await?;
            let referenced = self.referenced_paths(table).await?;
            let is_referenced = |file: &Location| {
                safeguard!(
                    "an expiry leaves in the trash what the table lacks",
                    referenced.contains(&text_key(file.path())),
                    false
                ) || others.contains(file)
            };
            batches.into_due(connection, table, is_referenced).await
        };
        let due = self.unless_stopped(plan.boxed()).await?;
        self.empty_trash(task, table, due, None).await
    }

    /// Hashes of the paths that the latest version references. It fails if a manifest is missing, since the trash may
    /// hold both that manifest and the files that it names.
    async fn referenced_paths(&self, first: &Table) -> Result<HashSet<u64>, Error> {
        self.committer()
            .check_none_can_land(&first.identity())
            .await?;
        let table = Table::load(&self.table).await?;
        guards::check_same_table(first, &table)?;
        let mut paths = HashSet::new();
        let mut note = |file: &LocationRef<'_>, _, _| {
            paths.insert(text_key(&file.path));
            Ok(())
        };
        let stores = self.table.connection.stores();
        let mut walker = ReferenceWalker::new(stores, &self.progress, None);
        walker.walk(&table, &mut note).await?;
        Ok(paths)
    }
}
