//! Derives the key under which the inventory records a table.

use super::TableKey;
use crate::catalog::TableHandle;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Failure, Reason};

fn invalid_spec(message: String) -> Failure {
    Failure::new(Reason::InvalidSpec, message)
}

impl TableKey {
    /// Returns the key for a table. Its catalog is the inventory's `catalogName` if that is set,
    /// and otherwise the name of the Catalog resource.
    pub(crate) fn of(table: &TableHandle) -> Result<Self, Failure> {
        let configured_name = table
            .connection
            .inventory()
            .and_then(|(spec, _)| spec.catalog_name.as_ref());
        let catalog = configured_name.unwrap_or(&table.spec.catalog_ref.name);
        match &table.spec.identifier {
            Some(identifier) => Self::of_identifier(catalog, identifier),
            None => Self::of_location(catalog, table.spec.location.as_deref().unwrap_or_default()),
        }
    }

    /// Returns the key for a table in a catalog. Its `workspace` is the table's namespace.
    pub(crate) fn of_identifier(catalog: &str, identifier: &str) -> Result<Self, Failure> {
        let Identifier { namespace, name } = Identifier::parse(identifier).map_err(invalid_spec)?;
        // The namespace is formatted as an identifier, which quotes any level that needs it.
        let namespace = Identifier::from_levels(namespace).map(|levels| levels.to_string());
        Ok(Self::new(catalog, &namespace.unwrap_or_default(), &name))
    }

    /// Returns the key for a table that is addressed by its location. Its `workspace` is the parent
    /// directory, and its name is the last segment of the path.
    pub(crate) fn of_location(catalog: &str, location: &str) -> Result<Self, Failure> {
        let location = Location::parse(location).map_err(invalid_spec)?;
        let parent = location.parent().unwrap_or_else(|| location.clone());
        Ok(Self::new(catalog, &parent.to_string(), location.name()))
    }
}
