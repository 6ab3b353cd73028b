use futures::FutureExt;

use super::TaskError;
use super::context::{Progressed, TaskContext};
use super::replica::{Records, Replica};
use crate::api::{PromoteReplicaResult, PromoteReplicaSpec, validate};
use crate::catalog::{LoadedTable, Proposal, Source, TableHandle, TableState, Version};
use crate::commit::Attempt;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::snapshot::Snapshot;
use crate::removal::guards;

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
        let (context, connection) = (&self.context, &self.context.table.connection);
        let replica = context.unless_stopped(self.open().boxed()).await?;
        if let Some(root) = context.table.delta_root() {
            return context
                .unless_stopped(self.promote_delta(root, &replica).boxed())
                .await;
        }
        let (handle, version, is_there) =
            context.unless_stopped(self.find(&replica).boxed()).await?;
        let table = &version.table;
        let mut result = PromoteReplicaResult {
            metadata_location: Some(table.pointer.clone()),
            registered: !is_there,
            checked_files: context.unless_stopped(self.verify(table).boxed()).await?,
            version: None,
        };
        if context.dry_run || replica.is_promoted {
            return Ok((result, None));
        }

        let records = Records::of(connection, &replica.home);
        if !is_there {
            guards::check_allowed(connection, &handle.commit_directory(table)?).await?;
            // First, so that resolveCommits knows where to look if the answer is lost.
            let mut record = replica.record.clone();
            record.in_catalog = handle.identifier().is_some();
            record.identifier = handle
                .identifier()
                .map(Identifier::to_string)
                .or(record.identifier);
            records.set_record(&record).await?;
            let attempt = context
                .committer_of(&handle)
                .attempt(Proposal::Publish {
                    base: None,
                    next: &version,
                    file_id: crate::common::host::unique_id(),
                    seeded_version: 0,
                })
                .await?;
            if let Attempt::Lost(answer) = attempt {
                return Err(Error::new(
                    ErrorKind::CommitFailed,
                    format!("Someone took the name first ({answer}). Run again."),
                ));
            }
            result.metadata_location = Some(handle.load().await?.pointer);
        }
        records.promote().await?;
        Ok((result, None))
    }

    /// It is in no catalog, so its directory is all there is to it.
    async fn promote_delta(
        &self,
        root: &Location,
        replica: &Replica,
    ) -> Progressed<PromoteReplicaResult> {
        let connection = &self.context.table.connection;
        let table = Snapshot::load(connection.stores(), root).await?;
        let (version, checked_files) = (
            Some(table.head.version.cast_signed()),
            self.verify(&table).await?,
        );
        if !self.context.dry_run && !replica.is_promoted {
            Records::of(connection, &replica.home).promote().await?;
        }
        Ok((
            PromoteReplicaResult {
                version,
                checked_files,
                ..Default::default()
            },
            None,
        ))
    }

    /// Returns how many files it has checked.
    async fn verify(&self, table: &dyn TableState) -> Result<i64, Error> {
        let findings = table
            .census(
                self.context.table.connection.stores(),
                &self.context.progress,
            )
            .await?
            .findings;
        let failure = findings
            .failure("Nothing was promoted. Restore them, or run copyTable if the source lives.");
        failure.map_or(Ok(findings.counts.checked_files), Err)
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
        loaded
            .iter()
            .try_for_each(|table| guards::check_current(table.as_ref()))?;
        guards::check_allowed(connection, &connection.state_location(&replica.home)).await?;
        match replica.is_promoted {
            true => _ = loaded?,
            false => {
                context
                    .committer_of(&replica.handle)
                    .settle_all(&replica.home)
                    .await?
            }
        }
        Ok(replica)
    }

    /// Where an Iceberg replica is to be found from now on, its version, and whether it is there already.
    async fn find(&self, replica: &Replica) -> Result<(TableHandle, Version, bool), Error> {
        let connection = &self.context.table.connection;
        let check_own = |table: LoadedTable| replica.check_own(&table.home()).map(|()| table);
        let own = replica.handle.load().await;
        if replica.is_promoted {
            return Ok((
                replica.handle.clone(),
                Version::of(&own?, connection.stores()).await?,
                true,
            ));
        }
        let own = own.and_then(check_own);
        let handle = self.destination(replica, own.is_ok()).await?;
        let registered = match handle.load().await {
            // A directory that holds a catalog's metadata files has no version of Hadoop's layout yet.
            Err(failure)
                if failure.kind == ErrorKind::UnsupportedTable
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
                        replica.home.location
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
                Source::Storage(replica.home.location.clone()),
                replica.handle.format,
            ));
        };
        let named = connection.replica(Source::Catalog(name), replica.handle.format);
        // One that has an entry keeps it, and a directory whose name the source still has stays a directory.
        let stays = is_readable
            && (replica.handle.identifier().is_some()
                || (self.spec.identifier.is_none()
                    && named
                        .load_if_present()
                        .await?
                        .is_some_and(|other| !other.home().is(&replica.home))));
        Ok(if stays { replica.handle.clone() } else { named })
    }
}
