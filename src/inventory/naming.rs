//! The key that a Table has in the inventory.

use super::TableKey;
use crate::catalog::TableHandle;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Failure, Reason};

impl TableKey {
    pub(crate) fn of(table: &TableHandle) -> Result<Self, Failure> {
        let configured = table
            .connection
            .inventory()
            .and_then(|(spec, _)| spec.catalog_name.as_ref());
        let catalog = configured.unwrap_or(&table.spec.catalog_ref.name);
        match &table.spec.identifier {
            Some(identifier) => Self::of_identifier(catalog, identifier),
            None => Self::of_location(catalog, table.spec.location.as_deref().unwrap_or_default()),
        }
        .map_err(|error| Failure::new(Reason::InvalidSpec, error))
    }

    pub(crate) fn of_identifier(catalog: &str, identifier: &str) -> Result<Self, String> {
        let Identifier { namespace, name } = Identifier::parse(identifier)?;
        let namespace = Identifier::of(namespace).map(|levels| levels.to_string());
        Ok(Self::new(catalog, &namespace.unwrap_or_default(), &name))
    }

    pub(crate) fn of_location(catalog: &str, location: &str) -> Result<Self, String> {
        let location = Location::parse(location)?;
        Ok(Self::new(
            catalog,
            &location.parent().as_ref().unwrap_or(&location).to_string(),
            location.name(),
        ))
    }
}
