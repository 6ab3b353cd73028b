//! Promotes an Iceberg replica, and registers it if its catalog lacks it.

use futures::FutureExt;

use super::PromoteReplica;
use crate::api::PromoteReplicaResult;
use crate::catalog::{Source, TableHandle, lacks_usable_version};
use crate::commit::{Commit, CommitOutcome, Proposal, ResendRule, metadata_directory};
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::replica::{Records, Replica};
use crate::table::Table;

impl PromoteReplica {
    pub(super) async fn promote_iceberg(
        &self,
        replica: &Replica,
    ) -> Result<PromoteReplicaResult, Error> {
        let context = &self.context;
        let connection = &context.table.connection;
        let (handle, version, is_there) =
            context.unless_stopped(self.find(replica).boxed()).await?;
        let table = &version.table;
        let mut result = PromoteReplicaResult {
            metadata_location: Some(table.pointer.clone()),
            registered: !is_there,
            checked_files: context
                .unless_stopped(self.verify(&Table::from(table)).boxed())
                .await?,
            version: None,
        };
        if context.dry_run || replica.is_promoted {
            return Ok(result);
        }

        let records = Records::of(connection, &replica.identity);
        if !is_there {
            guards::check_allowed(connection, &metadata_directory(&handle, table)?).await?;
            // First, so that resolveCommits knows where to look if the answer is lost.
            let mut record = replica.record.clone();
            record.in_catalog = handle.identifier().is_some();
            record.identifier = handle
                .identifier()
                .map(Identifier::to_string)
                .or(record.identifier);
            records.set_record(&record).await?;
            self.register(&handle, &version).await?;
            result.metadata_location = Some(handle.load_iceberg().await?.pointer);
        }
        records.promote().await?;
        Ok(result)
    }

    /// Creates the table at `version`. A conflict is not retried, because the name is then taken.
    async fn register(&self, handle: &TableHandle, version: &Version) -> Result<(), Error> {
        let commit = Commit::Iceberg {
            proposal: Proposal::Publish {
                base: None,
                next: version,
                file_id: host::unique_id(),
                seeded_version: 0,
            },
            resend_rule: ResendRule::WhileRefsAndRetentionAreUnchanged,
        };
        match self.context.committer_of(handle).attempt(commit).await? {
            CommitOutcome::Committed => Ok(()),
            CommitOutcome::Conflict(explanation) => Err(Error::new(
                ErrorKind::CommitFailed,
                "Another writer took the replica's name first.",
            )
            .with_source(explanation)
            .with_hint("Run again.")),
            CommitOutcome::Rejected(error) | CommitOutcome::Unknown(error) => Err(error),
        }
    }

    /// Where an Iceberg replica is to be found from now on, its version, and whether it is there already.
    async fn find(&self, replica: &Replica) -> Result<(TableHandle, Version, bool), Error> {
        let connection = &self.context.table.connection;
        let check_own = |table: IcebergTable| replica.check_own(&table.identity()).map(|()| table);
        let own = replica.handle.load_iceberg().await;
        if replica.is_promoted {
            return Ok((
                replica.handle.clone(),
                Version::of(&own?, connection.stores()).await?,
                true,
            ));
        }
        let own = own.and_then(check_own);
        let handle = self.destination(replica, own.is_ok()).await?;
        let registered = match handle.load_iceberg().await {
            // A directory that holds a catalog's metadata files has no version of Hadoop's layout yet.
            Err(error)
                if lacks_usable_version(&error)
                    && handle.identifier().is_none()
                    && replica.record.in_catalog =>
            {
                None
            }
            Err(failure) if failure.kind == ErrorKind::TableNotFound => None,
            loaded => Some(check_own(loaded?)?),
        };
        let is_there = registered.is_some();
        let version = match registered.ok_or(()).or(own) {
            Ok(table) => Version::of(&table, connection.stores()).await?,
            Err(_) => replica.recall().await?.ok_or_else(|| {
                Error::new(
                    ErrorKind::NotAReplica,
                    format!(
                        "No copy to {} was ever finished. Run copyTable.",
                        replica.identity.location
                    ),
                )
            })?,
        };
        Ok((handle, version, is_there))
    }

    async fn destination(
        &self,
        replica: &Replica,
        is_readable: bool,
    ) -> Result<TableHandle, Error> {
        let connection = &replica.handle.connection;
        let name = self
            .spec
            .identifier
            .as_ref()
            .or(replica.record.identifier.as_ref());
        let name = name
            .filter(|_| connection.has_entries())
            .map(|name| Identifier::parse(name))
            .transpose();
        let Some(name) = name.map_err(|error| Error::new(ErrorKind::InvalidSpec, error))? else {
            return Ok(connection.replica(
                Source::Storage(replica.identity.location.clone()),
                replica.handle.format,
            ));
        };
        let named = connection.replica(Source::Catalog(name), replica.handle.format);
        // One that has an entry keeps it, and a directory whose name the source still has stays a directory.
        let stays = is_readable
            && (replica.handle.identifier().is_some()
                || (self.spec.identifier.is_none()
                    && named
                        .load_iceberg_if_present()
                        .await?
                        .is_some_and(|other| !other.identity().is(&replica.identity))));
        Ok(if stays { replica.handle.clone() } else { named })
    }
}
