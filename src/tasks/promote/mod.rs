//! `promoteReplica`: verifies a replica, and makes it an independent table.

mod delta;
mod iceberg;

use async_trait::async_trait;
use futures::FutureExt;

use super::builder::builder;
use super::context::{Access, ReadContext, WriteContext};
use super::task::{Checked, NotLoaded, Step, Task};
use crate::api::replica::time_from_millis;
use crate::api::task::PromoteReplicaSettings;
use crate::api::{PromoteReplicaResult, PromoteReplicaSpec, TableFormat};
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::replica::Replica;
use crate::state::StateLocation;
use crate::table::Table;

builder! {
    /// Makes a replica an independent table. It needs only the replica's storage and catalog.
    ///
    /// Name the replica by its identifier, or by its directory if its catalog is lost.
    pub struct PromoteReplica(PromoteReplicaSpec) -> PromoteReplicaResult = Promotion;
    /// Only verifies the replica.
    pub fn dry_run;
    /// Verifies the replica, registers it if its catalog lacks it, and records that no copy may
    /// write to it again. It is safe to repeat.
    pub fn execute;
}

pub(super) struct Promotion {
    settings: PromoteReplicaSettings,
}

#[async_trait]
impl Task for Promotion {
    type Spec = PromoteReplicaSpec;
    /// A replica is promoted after a disaster, when its catalog may be lost.
    type Table = NotLoaded;
    type Findings = ();
    /// Nothing can be planned without writing. The version to promote is known only after the
    /// catalog has been created and the last copy's commit has been settled.
    type Plan<'a> = ();

    fn new(settings: PromoteReplicaSettings) -> Result<Self, Error> {
        Ok(Self { settings })
    }

    async fn check(&self, _: &Self::Table, _: &ReadContext) -> Result<Checked<()>, Error> {
        Ok(Checked::default())
    }

    async fn plan<'a>(
        &'a self,
        _: NotLoaded,
        _: (),
        _: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        Ok(())
    }

    async fn preview(
        &self,
        _: Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<PromoteReplicaResult>,
    ) -> Result<(), Error> {
        *output = Some(self.promote(Access::DryRun(context)).await?);
        Ok(())
    }

    async fn apply(
        &self,
        _: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<PromoteReplicaResult>,
    ) -> Result<Step, Error> {
        *output = Some(self.promote(context.access()).await?);
        Ok(Step::Done)
    }
}

impl Promotion {
    async fn promote(&self, access: Access<'_>) -> Result<PromoteReplicaResult, Error> {
        let replica = access.unless_stopped(open_replica(access).boxed()).await?;
        let promoted = match access.table.format {
            TableFormat::Iceberg => {
                let identifier = self.settings.identifier.as_ref();
                iceberg::promote(&replica, identifier, access).boxed().await
            }
            TableFormat::Delta => {
                access
                    .unless_stopped(delta::promote(&replica, access).boxed())
                    .await
            }
        };
        let latest = replica.record.latest.as_ref();
        Ok(PromoteReplicaResult {
            source_update_time: latest
                .and_then(|latest| time_from_millis(latest.source_updated_ms)),
            ..promoted?
        })
    }
}

/// Finds the replica, and makes sure that no commit to it can still land.
async fn open_replica(access: Access<'_>) -> Result<Replica, Error> {
    let handle = &access.read().table;
    let connection = &handle.connection;
    if let Access::Real(_) = access {
        connection.create_if_missing().await?;
    }
    let (loaded, replica) = match Replica::open(handle).await {
        Err(error) if error.kind == ErrorKind::TableNotFound && handle.identifier().is_some() => {
            // The catalog's error has a remedy of its own, which a hint would replace.
            return Err(error.with_context(
                "The replica was not found. If the catalog has lost it, set the Table's location \
                 to the replica's directory.",
            ));
        }
        opened => opened?,
    };
    let Some(replica) = replica else {
        let message = format!("{} has no replica record.", handle.name());
        return Err(Error::new(ErrorKind::NotAReplica, message).with_hint(
            "Point the Table at the target of a copyTable task, and use the stateLocation that the \
             target's Catalog had during the copy.",
        ));
    };
    if let Ok(table) = &loaded {
        guards::check_current(table)?;
    }
    let state = StateLocation::of(connection, &replica.identity);
    guards::check_allowed(connection, state.root()).await?;
    if replica.is_promoted {
        // After a promotion, only the catalog knows the current version.
        loaded?;
    } else {
        access
            .settle_commits(&replica.handle, &replica.identity)
            .await?;
    }
    Ok(replica)
}

/// Fails unless every file that the table references is intact. Returns the number of files.
async fn verify(table: &Table, context: &ReadContext) -> Result<i64, Error> {
    let stores = context.table.connection.stores();
    let findings = table
        .referenced_files(stores, &context.progress)
        .await?
        .findings;
    let remedy = "Nothing was promoted. Restore those files, or run copyTable with \
                  verifyInterval: 0s if the source still \
                  exists.";
    if let Some(error) = findings.to_error(remedy) {
        return Err(error);
    }
    Ok(findings.checked_files)
}
