//! Decides whether two loaded versions belong to the same table.

use crate::common::location::Location;
use crate::delta::table::DeltaTable;
use crate::iceberg::table::IcebergTable;

/// Identifies a table across its versions. The UUID alone does not, because copies share it.
#[derive(Clone)]
pub struct TableIdentity {
    pub location: Location,
    /// An Iceberg table of format version 1 may have none.
    pub uuid: Option<String>,
}

impl TableIdentity {
    /// Returns true if both have the same UUID and equivalent locations.
    pub fn is_same_table(&self, other: &Self) -> bool {
        self.uuid == other.uuid && self.location.is_same_location(&other.location)
    }
}

impl IcebergTable {
    pub fn identity(&self) -> TableIdentity {
        TableIdentity {
            location: self.location.clone(),
            uuid: self.metadata.table_uuid.clone(),
        }
    }
}

impl DeltaTable {
    pub fn identity(&self) -> TableIdentity {
        TableIdentity {
            location: self.root.clone(),
            uuid: Some(self.snapshot.metadata.id.clone()),
        }
    }
}
