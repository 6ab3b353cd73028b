//! `promoteReplica`: verifies a replica, and makes it a table of its own.

mod delta;
mod iceberg;

use futures::FutureExt;

use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::{PromoteReplicaResult, PromoteReplicaSpec, TableFormat, validate};
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::replica::Replica;
use crate::state::StateLocation;
use crate::table::Table;

/// Makes a replica a table of its own. It needs only the replica's storage and catalog.
#[must_use]
pub struct PromoteReplica {
    pub(crate) context: TaskContext,
    pub(crate) spec: PromoteReplicaSpec,
}

impl PromoteReplica {
    /// `table` is the replica, by its identifier or, where its catalog is lost, by its directory.
    pub fn new(table: &TableHandle, spec: PromoteReplicaSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// Only verifies.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// Verifies the replica, registers it if its catalog lacks it, and makes later copies refuse. It can be repeated.
    pub async fn execute(self) -> Result<PromoteReplicaResult, TaskError<PromoteReplicaResult>> {
        self.context.conclude(self.promote().boxed().await)
    }

    async fn promote(&self) -> Progressed<PromoteReplicaResult> {
        validate::promote_replica("promoteReplica", &self.spec).into_result()?;
        let context = &self.context;
        let replica = context.unless_stopped(self.open().boxed()).await?;

        let result = match context.table.format {
            TableFormat::Iceberg => self.promote_iceberg(&replica).boxed().await?,
            TableFormat::Delta => {
                context
                    .unless_stopped(self.promote_delta(&replica).boxed())
                    .await?
            }
        };
        Ok((result, None))
    }

    /// Returns how many files it has checked.
    async fn verify(&self, table: &Table) -> Result<i64, Error> {
        let findings = table
            .referenced_files(
                self.context.table.connection.stores(),
                &self.context.progress,
            )
            .await?
            .findings;
        let failure = findings
            .failure("Nothing was promoted. Restore them, or run copyTable if the source lives.");
        failure.map_or(Ok(findings.checked_files), Err)
    }

    /// The replica, once no commit to it is open.
    async fn open(&self) -> Result<Replica, Error> {
        let (context, connection) = (&self.context, &self.context.table.connection);
        if !context.dry_run {
            connection.create_if_missing().await?;
        }
        let (loaded, replica) = Replica::open(&context.table).await.map_err(|failure| match failure.kind {
            ErrorKind::TableNotFound if context.table.identifier().is_some() => Error::new(failure.kind, format!(
                "{} If the catalog has lost the replica, give the Table its directory as the location.",
                failure
            )),
            _ => failure,
        })?;
        let replica = replica.ok_or_else(|| {
            Error::new(ErrorKind::NotAReplica, format!(
                "{} has no replica record. Name the target of a copyTable, with the stateLocation that its Catalog had.",
                context.table.name()
            ))
        })?;
        loaded.iter().try_for_each(guards::check_current)?;
        let state = StateLocation::of(connection, &replica.identity);
        guards::check_allowed(connection, state.root()).await?;
        match replica.is_promoted {
            true => _ = loaded?,
            false => {
                context
                    .committer_of(&replica.handle)
                    .settle_all(&replica.identity)
                    .await?
            }
        }
        Ok(replica)
    }
}
