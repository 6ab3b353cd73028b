//! Determines the location and the name of the replica that a copy writes.

use super::relocation::RelocatedFile;
use super::{Publication, ReplicaRecord};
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
    /// The replica's name in its catalog, or the name that it would be registered under.
    pub identifier: Option<Identifier>,
}

impl Target {
    /// Returns the target for the source `table`. `connection` is the replica's catalog.
    pub fn of(
        source: &TableHandle,
        table: &TableIdentity,
        spec: &ReplicaTarget,
        connection: &Connection,
    ) -> Result<Self, Error> {
        let prefixes = Prefixes::new(&spec.prefixes)?;
        let location = RelocatedFile::new(&prefixes, &table.location.to_string(), &table.location)?
            .target_location()?;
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

    /// Builds the replica record for a copy of the table at `source`.
    pub fn record(&self, source: &Location, latest: Option<Publication>) -> ReplicaRecord {
        ReplicaRecord {
            table_uuid: self.identity.uuid.clone(),
            location: self.identity.location.to_string(),
            source_location: source.to_string(),
            identifier: self.identifier.as_ref().map(ToString::to_string),
            in_catalog: self.handle.identifier().is_some(),
            latest,
        }
    }

    /// Returns the replica's handle and identifier, without needing the source's metadata.
    ///
    /// `location` is the source's location after the prefixes have been applied, if it is known.
    pub fn find(
        source: &TableHandle,
        location: Option<Location>,
        spec: &ReplicaTarget,
        connection: &Connection,
    ) -> Result<(TableHandle, Option<Identifier>), Error> {
        let target_identifier = spec
            .target_identifier
            .as_deref()
            .map(Identifier::parse)
            .transpose()
            .map_err(|message| Error::new(ErrorKind::InvalidSpec, message))?;
        let identifier = target_identifier.clone().or(source.identifier().cloned());
        let is_delta = source.format == TableFormat::Delta;
        if is_delta && target_identifier.is_some() && connection.has_entries() {
            let message = "copyTable.targetIdentifier is set, but a Delta replica is only a \
                           directory, and this catalog cannot give it a name.";
            return Err(Error::new(ErrorKind::InvalidSpec, message).with_hint("Remove the field."));
        }

        // In the source's own catalog, the source's name is in use. A replica that is given no
        // other name can then only be a directory.
        let has_no_free_name = spec.target_catalog_ref.is_none() && target_identifier.is_none();
        let is_directory = is_delta || !connection.has_entries() || has_no_free_name;
        let replica = match (&identifier, location) {
            (_, Some(location)) if is_directory => {
                if let Some(name) = &target_identifier {
                    check_directory_matches_name(&location, name, connection)?;
                }
                Source::Storage(location)
            }
            (Some(identifier), _) => Source::Catalog(identifier.clone()),
            (None, _) => {
                let message = "The Table has no identifier that the replica could use.";
                return Err(Error::new(ErrorKind::InvalidSpec, message)
                    .with_hint("Set copyTable.targetIdentifier to a name such as sales.orders."));
            }
        };
        Ok((
            connection.replica_handle(replica, source.format),
            identifier,
        ))
    }
}

/// Fails if a filesystem catalog would look for `name` in a directory other than `location`.
fn check_directory_matches_name(
    location: &Location,
    name: &Identifier,
    connection: &Connection,
) -> Result<(), Error> {
    if let Some(directory) = connection.directory_of(name)
        && !directory.is_same_location(location)
    {
        let message = format!(
            "A filesystem catalog looks for {name} in {directory}, but the prefixes map the table \
             to {location}."
        );
        return Err(Error::new(ErrorKind::InvalidPrefix, message)
            .with_hint("Change the prefixes, or remove targetIdentifier."));
    }
    Ok(())
}
