//! Streams every file that a table references, for tasks that decide what may be deleted.

use super::Table;
use crate::common::Error;
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::common::references::{Role, Visit};
use crate::delta::consistency::{LogCheck, LogOrigin};
use crate::delta::paths::ResolvedFile;
use crate::delta::references::FileStatus;
use crate::delta::table::DeltaTable;
use crate::iceberg::references::ManifestWalker;
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// Decides which of the files in a Delta log count as referenced.
#[derive(Clone, Copy)]
pub struct LogRules {
    /// A file that was removed before this time does not count as referenced.
    pub cutoff_ms: i64,
    pub origin: LogOrigin,
}

/// Walks one table, and then any later versions of that same table.
///
/// It remembers what it has read, so a later version costs only its new manifests or commits, and
/// files that an earlier walk has visited need not be visited again. A file can also be visited
/// more than once.
///
/// A walk fails if any manifest list, manifest or needed commit is missing or damaged, because a
/// file that it overlooked would be deleted. [`Table::referenced_files`] continues after damage,
/// and must not be used to find files to delete.
pub struct ReferenceWalker<'a> {
    stores: &'a Stores,
    manifests: ManifestWalker<'a>,
    log_rules: Option<LogRules>,
    walked_delta_version: Option<u64>,
}

impl<'a> ReferenceWalker<'a> {
    /// Without `log_rules`, a Delta table uses its own retention, and its log is assumed to
    /// have been written by ordinary writers. An Iceberg table needs no rules.
    pub fn new(stores: &'a Stores, progress: &'a Progress, log_rules: Option<LogRules>) -> Self {
        Self {
            stores,
            manifests: ManifestWalker::new(stores, progress),
            log_rules,
            walked_delta_version: None,
        }
    }

    /// Visits the files that this version references.
    ///
    /// The first walk of a Delta table also checks its log. If the result says that the log is
    /// inconsistent, the table may need files that were not visited. Every other walk returns an
    /// empty result.
    pub async fn walk(&mut self, table: &Table, visit: &mut impl Visit) -> Result<LogCheck, Error> {
        self.walk_and_report_expired(table, visit, drop).await
    }

    /// Does what [`ReferenceWalker::walk`] does, and also calls `on_expired` with each file that a
    /// Delta log removed before the cutoff. If such a file is also visited, it is still referenced
    /// and must be kept.
    pub async fn walk_and_report_expired(
        &mut self,
        table: &Table,
        visit: &mut impl Visit,
        on_expired: impl FnMut(Location) + Send,
    ) -> Result<LogCheck, Error> {
        match table {
            Table::Iceberg(table) => {
                Box::pin(self.walk_iceberg(table, visit)).await?;
                Ok(LogCheck::default())
            }
            Table::Delta(table) => Box::pin(self.walk_delta(table, visit, on_expired)).await,
        }
    }

    async fn walk_iceberg(
        &mut self,
        table: &IcebergTable,
        visit: &mut impl Visit,
    ) -> Result<(), Error> {
        for file in &table.entry_point_files {
            visit(&file.as_ref(), Role::Metadata, 0)?;
        }
        self.manifests
            .walk(&table.metadata, &table.metadata_location, visit)
            .await
    }

    async fn walk_delta(
        &mut self,
        table: &DeltaTable,
        visit: &mut impl Visit,
        mut on_expired: impl FnMut(Location) + Send,
    ) -> Result<LogCheck, Error> {
        let mut visit_file = |file: ResolvedFile, status: FileStatus| {
            let size = file.size.unwrap_or(0);
            match status {
                FileStatus::Live => visit(&file.location.as_ref(), Role::Head, size),
                FileStatus::Retained => visit(&file.location.as_ref(), Role::History, size),
                FileStatus::Expired => {
                    on_expired(file.location);
                    Ok(())
                }
            }
        };
        let check = match self.walked_delta_version {
            Some(earlier) => {
                table
                    .walk_since(self.stores, earlier, &mut visit_file)
                    .await?;
                LogCheck::default()
            }
            None => {
                let LogRules { cutoff_ms, origin } = self.log_rules.unwrap_or_else(|| LogRules {
                    cutoff_ms: table.retention_cutoff_ms(),
                    origin: LogOrigin::Writers,
                });
                table
                    .walk_and_check_log(self.stores, cutoff_ms, origin, &mut visit_file)
                    .await?
            }
        };
        self.walked_delta_version = Some(table.snapshot.version);
        Ok(check)
    }
}
