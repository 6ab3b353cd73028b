//! Finding a replica: from the task that makes it, or from its own records when nothing else is left.

pub mod delta_log;
mod records;
pub mod relocation;
mod target;

pub use self::records::{Publication, Record, Records, Signature};
pub use self::target::Target;
use crate::api::TableFormat;
use crate::catalog::{Source, TableHandle};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::version::Version;
use crate::state::StateLocation;
use crate::table::{Table, TableIdentity};

pub struct Replica {
    pub record: Record,
    pub identity: TableIdentity,
    pub is_promoted: bool,
    /// Its entry in this catalog, which may not exist, or else its directory.
    pub handle: TableHandle,
}

fn damaged(error: String) -> Error {
    Error::new(
        ErrorKind::ReadFailed,
        format!("A replica record is damaged: {error}."),
    )
}

impl Replica {
    /// `table` is what `handle` loads, if it does.
    async fn find(
        handle: &TableHandle,
        table: Option<&TableIdentity>,
    ) -> Result<Option<Self>, Error> {
        let connection = &handle.connection;
        let places = match (table, &handle.source) {
            (Some(table), _) => vec![StateLocation::of(connection, table)],
            (None, Source::Storage(directory)) => {
                StateLocation::find_by_directory(connection, directory).await?
            }
            (None, Source::Catalog(_)) => StateLocation::list_shared(connection).await?,
        };
        let mut found = Vec::new();
        for place in places {
            let describes_table = |record: &Record| match table {
                Some(table) => record.table_uuid == table.uuid,
                None => handle
                    .identifier()
                    .is_none_or(|name| record.identifier == Some(name.to_string())),
            };
            let record = connection
                .stores()
                .read_record(&place.replica_record())
                .await?;
            if let Some(record) = record.filter(describes_table) {
                let is_promoted = Records::at(connection, place, record.table_uuid.clone())
                    .is_promoted()
                    .await?;
                found.push((record, is_promoted));
            }
        }
        if found.len() > 1 {
            return Err(Error::new(
                ErrorKind::UnsupportedTable,
                format!(
                    "The Catalog's stateLocation records {} replicas as {}. Remove the records of those that are gone.",
                    found.len(),
                    handle.name()
                ),
            ));
        }
        let Some((record, is_promoted)) = found.pop() else {
            return Ok(None);
        };
        let identity = TableIdentity {
            location: Location::parse(&record.location).map_err(damaged)?,
            uuid: record.table_uuid.clone(),
        };
        let source = match (&handle.source, &record.identifier) {
            (Source::Storage(_), Some(name))
                if table.is_none() && record.in_catalog && connection.has_entries() =>
            {
                Source::Catalog(Identifier::parse(name).map_err(damaged)?)
            }
            (own, _) => own.clone(),
        };
        let handle = TableHandle {
            is_replica: !is_promoted,
            ..connection.replica(source, handle.format)
        };
        Ok(Some(Self {
            record,
            identity,
            is_promoted,
            handle,
        }))
    }

    /// The table that `handle` names, and the replica that it is. Its catalog need not have it, if its records do.
    pub async fn open(handle: &TableHandle) -> Result<(Result<Table, Error>, Option<Self>), Error> {
        match Table::load_to_read(handle).await {
            Ok(table) => Self::find(handle, Some(&table.identity()))
                .await
                .map(|replica| (Ok(table), replica)),
            Err(failure) => match Self::find(handle, None).await {
                Ok(Some(replica)) => {
                    let own = Table::load_to_read(&replica.handle).await;
                    let own =
                        own.and_then(|table| replica.check_own(&table.identity()).map(|()| table));
                    Ok((own, Some(replica)))
                }
                _ => Err(failure),
            },
        }
    }

    pub fn check_own(&self, table: &TableIdentity) -> Result<(), Error> {
        if table.is(&self.identity) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::TargetDiverged,
            format!(
                "The catalog has another table, at {}, under the replica's name. Give promoteReplica an identifier.",
                table.location
            ),
        ))
    }

    /// What was last published. Once it is promoted, only its catalog knows what is current.
    pub async fn recall(&self) -> Result<Option<Version>, Error> {
        let Some(latest) = self.record.latest.as_ref().filter(|_| !self.is_promoted) else {
            return Ok(None);
        };
        let file = Location::parse(&latest.metadata_location).map_err(damaged)?;
        Version::read(&file, self.handle.connection.stores())
            .await
            .map(Some)
    }
}

/// For reading only: the table, or else the version that was last published to it.
pub async fn load_or_recall(handle: &TableHandle) -> Result<Table, Error> {
    match Replica::open(handle).await? {
        (Err(failure), Some(replica)) if handle.format == TableFormat::Iceberg => Ok(
            Table::Iceberg(replica.recall().await?.ok_or(failure)?.table),
        ),
        (loaded, _) => loaded,
    }
}
