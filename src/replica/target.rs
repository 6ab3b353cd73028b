//! Works out where a copy puts a table, and under which name.

use super::relocation::Moved;
use super::{Publication, Record};
use crate::api::prefixes::Prefixes;
use crate::api::{ReplicaTarget, TableFormat};
use crate::catalog::{Connection, Source, TableHandle};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::table::TableIdentity;

/// Where a `copyTable` task puts one table.
pub struct Target {
    pub handle: TableHandle,
    pub identity: TableIdentity,
    /// The name that it has in its catalog, or would get in one.
    pub identifier: Option<Identifier>,
}

impl Target {
    pub fn of(
        source: &TableHandle,
        table: &TableIdentity,
        spec: &ReplicaTarget,
        connection: &Connection,
    ) -> Result<Self, Error> {
        let location = Moved::new(
            &Prefixes::new(&spec.prefixes)?,
            &table.location.to_string(),
            &table.location,
        )?
        .to()?;
        let (handle, identifier) = Self::find(source, Some(location.clone()), spec, connection)?;
        Ok(Self {
            handle,
            identifier,
            identity: TableIdentity {
                location,
                uuid: table.uuid.clone(),
            },
        })
    }

    pub fn record(&self, source: &Location, latest: Option<Publication>) -> Record {
        Record {
            table_uuid: self.identity.uuid.clone(),
            location: self.identity.location.to_string(),
            source_location: source.to_string(),
            identifier: self.identifier.as_ref().map(ToString::to_string),
            in_catalog: self.handle.identifier().is_some(),
            latest,
        }
    }

    /// The replica and its name, from the source's name and, if it is known, where the prefixes lead.
    pub fn find(
        source: &TableHandle,
        location: Option<Location>,
        spec: &ReplicaTarget,
        connection: &Connection,
    ) -> Result<(TableHandle, Option<Identifier>), Error> {
        let chosen = spec
            .target_identifier
            .as_deref()
            .map(Identifier::parse)
            .transpose();
        let chosen = chosen.map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?;
        let (identifier, format) = (
            chosen.clone().or(source.identifier().cloned()),
            source.format,
        );
        if format == TableFormat::Delta && chosen.is_some() && connection.has_entries() {
            let advice = "a Delta replica is only a directory, which this catalog cannot name: leave the field out";
            return Err(Error::new(
                ErrorKind::InvalidSpec,
                format!("copyTable.targetIdentifier: {advice}."),
            ));
        }
        // In the source's own catalog its name is taken, so without another the replica is only a directory.
        let is_directory = format == TableFormat::Delta
            || !connection.has_entries()
            || (spec.target_catalog_ref.is_none() && chosen.is_none());
        let source = match (&identifier, location.filter(|_| is_directory)) {
            (_, Some(location)) => {
                Source::Storage(check_directory(&location, chosen.as_ref(), connection)?)
            }
            (Some(identifier), None) => Source::Catalog(identifier.clone()),
            (None, None) => {
                let advice = "the Table has no identifier to give the replica: name one, such as sales.orders";
                return Err(Error::new(
                    ErrorKind::InvalidSpec,
                    format!("copyTable.targetIdentifier: {advice}."),
                ));
            }
        };
        Ok((connection.replica(source, format), identifier))
    }
}

fn check_directory(
    location: &Location,
    name: Option<&Identifier>,
    connection: &Connection,
) -> Result<Location, Error> {
    match name.and_then(|name| Some((name, connection.directory_of(name)?))) {
        Some((name, directory)) if !directory.same_place(location) => Err(Error::new(
            ErrorKind::InvalidPrefix,
            format!(
                "A filesystem catalog looks for {name} in {directory}, but the prefixes lead to {location}. Change them, or \
             leave targetIdentifier out."
            ),
        )),
        _ => Ok(location.clone()),
    }
}
