//! `verifyTable`: checks that the files which a table references are in storage.

use futures::FutureExt;

use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::VerifyTableResult;
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind};
use crate::replica;

/// Checks that everything a table reaches is there at its recorded size, and that no row id is given twice. It
/// writes nothing.
#[must_use]
pub struct VerifyTable {
    pub(crate) context: TaskContext,
}

impl VerifyTable {
    /// Checks every snapshot of an Iceberg table, or the current version of a Delta one.
    pub fn new(table: &TableHandle) -> Self {
        Self {
            context: TaskContext::alone(table),
        }
    }

    /// Fails with [`Reason::VerificationFailed`], and the counts, if anything is amiss.
    pub async fn execute(self) -> Result<VerifyTableResult, TaskError<VerifyTableResult>> {
        self.context
            .conclude(self.context.unless_stopped(self.verify().boxed()).await)
    }

    async fn verify(&self) -> Progressed<VerifyTableResult> {
        const ADVICE: &str = "Restore them; in a replica, the next copyTable does that.";
        let (stores, mut previous) = (self.context.table.connection.stores(), None);
        let mut table = replica::load_or_recall(&self.context.table).await?;
        loop {
            let findings = table
                .referenced_files(stores, &self.context.progress)
                .await?
                .findings;
            let failure = match findings.failure(ADVICE) {
                Some(failure) => Some(failure),
                None => table.row_id_fault(stores).await?.map(|fault| {
                    Error::new(ErrorKind::VerificationFailed, format!(
                        "The row ids cannot be trusted: {fault}. Stop the writer that gave them, and have the table's \
                         engine rewrite those files."
                    ))
                }),
            };
            // Files that expired while we looked are not missing, so a table that has changed gets a second look.
            if failure.is_some() && previous.is_none() {
                previous = Some(std::mem::replace(
                    &mut table,
                    replica::load_or_recall(&self.context.table).await?,
                ));
                if previous
                    .as_ref()
                    .is_some_and(|previous| previous.pointer() != table.pointer())
                {
                    continue;
                }
            }
            let result = VerifyTableResult {
                checked_files: findings.checked_files,
                missing_files: findings.missing_files,
                wrong_size_files: findings.wrong_size_files,
            };
            return Ok((result, failure));
        }
    }
}
