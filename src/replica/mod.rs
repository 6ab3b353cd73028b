//! Replicas, which are tables that `copyTable` maintains.
//!
//! A replica can be found from the task that copies to it, or from its own records. The records are
//! enough even after the source table and the replica's catalog entry have been lost.

pub mod delta_log;
mod records;
pub mod relocation;
mod target;

pub use self::records::{
    Demotion, FingerprintRecord, Publication, PublishedCopy, ReplicaRecord, ReplicaRecords,
    SharedHistory,
};
pub use self::target::Target;
use crate::api::TableFormat;
use crate::catalog::{Source, TableHandle};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::version::Version;
use crate::state::StateLocation;
use crate::table::{Table, TableIdentity};

/// A table that is or was a replica, as its records describe it.
pub struct Replica {
    pub record: ReplicaRecord,
    pub identity: TableIdentity,
    pub is_promoted: bool,
    /// The replica's catalog entry, which may not exist, or else its directory.
    pub handle: TableHandle,
}

fn damaged_record_error(cause: String) -> Error {
    Error::new(ErrorKind::ReadFailed, "A replica record is damaged.").with_source(cause)
}

/// A replica record that describes the table that is being looked for.
struct MatchingRecord {
    record: ReplicaRecord,
    is_promoted: bool,
}

/// Reads every replica record that describes the table that `handle` names.
///
/// If the table could be loaded, `loaded` is its identity, and its record must have the same UUID.
/// Otherwise the record is found by the table's directory or identifier.
async fn find_matching_records(
    handle: &TableHandle,
    loaded: Option<&TableIdentity>,
) -> Result<Vec<MatchingRecord>, Error> {
    let connection = &handle.connection;
    let state_locations = match (loaded, &handle.source) {
        (Some(table), _) => vec![StateLocation::of(connection, table)],
        (None, Source::Storage(directory)) => {
            StateLocation::find_by_directory(connection, directory).await?
        }
        (None, Source::Catalog(_)) => StateLocation::list_shared(connection).await?,
    };
    let describes_table = |record: &ReplicaRecord| match loaded {
        Some(table) => record.table_uuid == table.uuid,
        None => handle
            .identifier()
            .is_none_or(|name| record.identifier == Some(name.to_string())),
    };
    let mut matches = Vec::new();
    for state in state_locations {
        let record = connection
            .stores()
            .read_record(&state.replica_record())
            .await?;
        if let Some(record) = record.filter(describes_table) {
            let records = ReplicaRecords::at(connection, state, record.table_uuid.clone());
            let is_promoted = records.is_promoted().await?;
            matches.push(MatchingRecord {
                record,
                is_promoted,
            });
        }
    }
    Ok(matches)
}

impl Replica {
    /// Returns the replica that `handle` names, or `None` if no record describes it.
    ///
    /// `loaded` is the table's identity, if the table could be loaded.
    async fn find(
        handle: &TableHandle,
        loaded: Option<&TableIdentity>,
    ) -> Result<Option<Self>, Error> {
        let connection = &handle.connection;
        let mut matches = find_matching_records(handle, loaded).await?;
        if matches.len() > 1 {
            let message = format!(
                "The Catalog's stateLocation records {} replicas as {}.",
                matches.len(),
                handle.name()
            );
            return Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Remove the records of the replicas that have been dropped."));
        }
        let Some(MatchingRecord {
            record,
            is_promoted,
        }) = matches.pop()
        else {
            return Ok(None);
        };
        let identity = TableIdentity {
            location: Location::parse(&record.location).map_err(damaged_record_error)?,
            uuid: record.table_uuid.clone(),
        };
        let source = match (&handle.source, &record.identifier) {
            // Only the catalog knows the current version of the table in this directory.
            (Source::Storage(_), Some(name))
                if loaded.is_none() && record.in_catalog && connection.has_entries() =>
            {
                Source::Catalog(Identifier::parse(name).map_err(damaged_record_error)?)
            }
            (source, _) => source.clone(),
        };
        let handle = TableHandle {
            is_replica: !is_promoted,
            ..connection.replica_handle(source, handle.format)
        };
        Ok(Some(Self {
            record,
            identity,
            is_promoted,
            handle,
        }))
    }

    /// Loads the table that `handle` names, and looks for its replica record.
    ///
    /// A replica is returned even if its table cannot be loaded, for example because its catalog
    /// entry is lost. The inner result then holds the error. If there is neither a table nor a
    /// record, the call fails with the error from loading the table.
    pub async fn open(handle: &TableHandle) -> Result<(Result<Table, Error>, Option<Self>), Error> {
        let load_error = match Table::load_to_read(handle).await {
            Ok(table) => {
                let replica = Self::find(handle, Some(&table.identity())).await?;
                return Ok((Ok(table), replica));
            }
            Err(error) => error,
        };
        let Ok(Some(replica)) = Self::find(handle, None).await else {
            return Err(load_error);
        };
        let loaded = Table::load_to_read(&replica.handle)
            .await
            .and_then(|table| {
                replica.check_is_same_table(&table.identity())?;
                Ok(table)
            });
        Ok((loaded, Some(replica)))
    }

    /// Fails with `TargetDiverged` unless `table` is this replica.
    pub fn check_is_same_table(&self, table: &TableIdentity) -> Result<(), Error> {
        if table.is_same_table(&self.identity) {
            return Ok(());
        }
        let message = format!(
            "The catalog has another table, at {}, under the replica's name.",
            table.location
        );
        Err(Error::new(ErrorKind::TargetDiverged, message)
            .with_hint("Set promoteReplica.identifier to a name that is not in use."))
    }

    /// Reads the Iceberg version that a copy last published to this replica.
    ///
    /// Returns `None` if nothing has been published. It also returns `None` after a promotion,
    /// because other writers may have committed since, and only the catalog knows the current
    /// version.
    pub async fn read_last_published(&self) -> Result<Option<Version>, Error> {
        if self.is_promoted {
            return Ok(None);
        }
        let Some(latest) = &self.record.latest else {
            return Ok(None);
        };
        let file = Location::parse(&latest.metadata_location).map_err(damaged_record_error)?;
        Version::read(&file, self.handle.connection.stores())
            .await
            .map(Some)
    }
}

/// Loads a table. For an Iceberg replica that cannot be loaded, returns its last published version.
///
/// That version may not be the current one, so the result must never be the base of a commit or a
/// deletion.
pub async fn load_current_or_last_published(handle: &TableHandle) -> Result<Table, Error> {
    match Replica::open(handle).await? {
        (Err(load_error), Some(replica)) if handle.format == TableFormat::Iceberg => {
            let last_published = replica.read_last_published().await?.ok_or(load_error)?;
            Ok(Table::Iceberg(last_published.table))
        }
        (loaded, _) => loaded,
    }
}
