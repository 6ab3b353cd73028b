//! `verifyTable`: checks that the files which a table references are in storage.

use async_trait::async_trait;

use super::context::{ReadContext, RunContext, WriteContext};
use super::runner::{self, TaskError};
use super::task::{Checked, NotLoaded, Step, Task};
use crate::api::{VerifyTableResult, VerifyTableSpec};
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind};
use crate::replica;
use crate::table::Table;

/// Checks that every file which a table references exists at its recorded size, and that no row id
/// is assigned twice. It writes nothing.
#[must_use]
pub struct VerifyTable {
    context: RunContext,
}

impl VerifyTable {
    /// Checks every snapshot of an Iceberg table, or the current version of a Delta table.
    pub fn new(table: &TableHandle) -> Self {
        Self {
            context: RunContext::standalone(table),
        }
    }

    /// Fails with [`VerificationFailed`](crate::api::Reason::VerificationFailed) if it finds a
    /// problem. The error then holds the counts.
    pub async fn execute(self) -> Result<VerifyTableResult, TaskError<VerifyTableResult>> {
        let spec = VerifyTableSpec::default();
        runner::run::<TableVerification>(&spec, &self.context)
            .await
            .result
    }
}

pub(super) struct TableVerification;

/// What the check of one version found.
pub(super) struct Inspection {
    counts: VerifyTableResult,
    problem: Option<Error>,
}

#[async_trait]
impl Task for TableVerification {
    type Spec = VerifyTableSpec;
    /// A replica can be verified from its records, even if its catalog is gone.
    type Table = NotLoaded;
    type Findings = ();
    type Plan<'a> = Inspection;

    fn new((): ()) -> Result<Self, Error> {
        Ok(Self)
    }

    async fn check(&self, _: &Self::Table, _: &ReadContext) -> Result<Checked<()>, Error> {
        Ok(Checked::default())
    }

    /// Does the whole check. The task changes nothing, so the later steps only report the result.
    async fn plan<'a>(
        &'a self,
        _: NotLoaded,
        _: (),
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        let first = replica::load_current_or_last_published(&context.table).await?;
        let inspection = inspect(&first, context).await?;
        if inspection.problem.is_none() {
            return Ok(inspection);
        }
        // Files that an expiry deleted during the check are not missing, so a table that has
        // changed is checked once more.
        let latest = replica::load_current_or_last_published(&context.table).await?;
        if latest.pointer() == first.pointer() {
            return Ok(inspection);
        }
        inspect(&latest, context).await
    }

    async fn preview(
        &self,
        inspection: Self::Plan<'_>,
        _: &ReadContext,
        output: &mut Option<VerifyTableResult>,
    ) -> Result<(), Error> {
        *output = Some(inspection.counts);
        inspection.problem.map_or(Ok(()), Err)
    }

    async fn apply(
        &self,
        inspection: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<VerifyTableResult>,
    ) -> Result<Step, Error> {
        self.preview(inspection, context, output).await?;
        Ok(Step::Done)
    }
}

/// Checks the files of one version. If they are all intact, it also checks the row ids.
async fn inspect(table: &Table, context: &ReadContext) -> Result<Inspection, Error> {
    let stores = context.table.connection.stores();
    let findings = table
        .referenced_files(stores, &context.progress)
        .await?
        .findings;
    let mut problem =
        findings.to_error("Restore them. For a replica, run copyTable with verifyInterval: 0s.");
    if problem.is_none()
        && let Some(row_id_problem) = table.row_id_problem(stores).await?
    {
        let message = format!("The row ids cannot be trusted: {row_id_problem}.");
        let hint = "Stop the writer that assigned them, and have the table's engine rewrite those \
                    files.";
        problem = Some(Error::new(ErrorKind::VerificationFailed, message).with_hint(hint));
    }
    let counts = VerifyTableResult {
        checked_files: findings.checked_files,
        missing_files: findings.missing_files,
        wrong_size_files: findings.wrong_size_files,
    };
    Ok(Inspection { counts, problem })
}
