use futures::FutureExt;

use super::TaskError;
use super::context::{Progressed, TaskContext};
use super::replica;
use crate::api::VerifyTableResult;
use crate::catalog::TableHandle;
use crate::iceberg::census::Census;

/// Checks that everything a table reaches is there at its recorded size. It writes nothing.
#[must_use]
pub struct VerifyTable {
    pub(crate) context: TaskContext,
}

impl VerifyTable {
    /// Checks every snapshot.
    pub fn new(table: &TableHandle) -> Self {
        Self { context: TaskContext::alone(table) }
    }

    /// Fails with [`Reason::VerificationFailed`](crate::api::Reason), and the counts, if anything is amiss.
    pub async fn execute(self) -> Result<VerifyTableResult, TaskError<VerifyTableResult>> {
        self.context.conclude(self.context.unless_stopped(self.verify().boxed()).await)
    }

    async fn verify(&self) -> Progressed<VerifyTableResult> {
        const ADVICE: &str = "Restore them; in a replica, the next copyTable does that.";
        let (stores, mut previous) = (self.context.table.connection.stores(), None);
        let mut table = replica::load_or_recall(&self.context.table).await?;
        loop {
            let census = Census::verified(stores, &self.context.progress, &table.metadata, &table.metadata_location);
            let findings = census.await?.findings;
            let failure = findings.failure(ADVICE);
            // Files that expired while we looked are not missing, so a table that has changed gets a second look.
            if failure.is_some() && previous.is_none() {
                previous = Some(std::mem::replace(&mut table, replica::load_or_recall(&self.context.table).await?));
                if previous.as_ref().is_some_and(|previous| previous.pointer != table.pointer) {
                    continue;
                }
            }
            return Ok((findings.counts, failure));
        }
    }
}
