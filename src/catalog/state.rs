//! What the tasks that serve both formats know of a table.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::{Home, LoadedTable};
use crate::api::replica::time_of;
use crate::api::{RowTrackingStatus, TableFacts};
use crate::common::location::{Location, StoreId};
use crate::common::progress::Progress;
use crate::common::urls::hide_credentials;
use crate::common::{Error, host};
use crate::delta::paths::Named;
use crate::delta::reach::Need;
use crate::delta::row_id;
use crate::delta::snapshot::Snapshot;
use crate::storage::Stores;
use crate::storage::census::Census;

/// One version of a table.
#[async_trait]
pub(crate) trait TableState: Send + Sync {
    fn home(&self) -> Home;

    /// The metadata file or the commit that makes this version.
    fn version_file(&self) -> Location;

    /// That file, exactly as the catalog has it.
    fn pointer(&self) -> String {
        self.version_file().to_string()
    }

    /// `None` for a Delta table.
    fn as_iceberg(&self) -> Option<&LoadedTable> {
        None
    }

    /// Whether something vouched that this version is the current one.
    fn is_current(&self) -> bool {
        true
    }

    /// The storage property by which the catalog's server rules out deleting its files.
    fn deletion_ban(&self) -> Option<&str> {
        None
    }

    fn properties(&self) -> &BTreeMap<String, String>;

    fn facts(&self) -> Result<TableFacts, Error>;

    /// The files that it must have, each held to its recorded size.
    async fn census(&self, stores: &Stores, progress: &Progress) -> Result<Census, Error>;

    /// Adds the files that it names for its history's sake, and that a healthy table may lack.
    async fn name_history(&self, stores: &Stores, census: &mut Census) -> Result<(), Error>;

    async fn row_id_fault(&self, stores: &Stores) -> Result<Option<String>, Error>;
}

/// One version of a table, for code that treats the two formats differently.
pub(crate) enum AnyTable {
    Iceberg(Box<LoadedTable>),
    Delta(Box<Snapshot>),
}

impl AnyTable {
    pub fn state(&self) -> &dyn TableState {
        match self {
            Self::Iceberg(table) => table.as_ref(),
            Self::Delta(table) => table.as_ref(),
        }
    }
}

#[async_trait]
impl TableState for LoadedTable {
    fn home(&self) -> Home {
        self.home()
    }

    fn version_file(&self) -> Location {
        self.metadata_location.clone()
    }

    fn pointer(&self) -> String {
        self.pointer.clone()
    }

    fn as_iceberg(&self) -> Option<&LoadedTable> {
        Some(self)
    }

    fn is_current(&self) -> bool {
        self.is_current
    }

    fn deletion_ban(&self) -> Option<&str> {
        self.deletion_ban.as_deref()
    }

    fn properties(&self) -> &BTreeMap<String, String> {
        &self.metadata.properties
    }

    fn facts(&self) -> Result<TableFacts, Error> {
        Ok(TableFacts {
            format_version: Some(self.metadata.format_version),
            current_snapshot_id: self.metadata.current_snapshot_id().map(|id| id.to_string()),
            snapshots: Some(self.metadata.snapshot_ids().len() as i64),
            last_update_time: time_of(self.metadata.last_updated_ms),
            row_tracking: Some(self.metadata.row_tracking()),
            ..self.home().facts()
        })
    }

    async fn census(&self, stores: &Stores, progress: &Progress) -> Result<Census, Error> {
        Census::verified(stores, progress, &self.metadata, &self.metadata_location).await
    }

    async fn name_history(&self, _stores: &Stores, census: &mut Census) -> Result<(), Error> {
        self.versions()
            .into_iter()
            .flat_map(Location::parse)
            .for_each(|file| census.name(&file));
        Ok(())
    }

    async fn row_id_fault(&self, _stores: &Stores) -> Result<Option<String>, Error> {
        Ok(self.metadata.row_id_fault())
    }
}

#[async_trait]
impl TableState for Snapshot {
    fn home(&self) -> Home {
        Home {
            location: self.root.clone(),
            uuid: Some(self.head.metadata.id.clone()),
        }
    }

    fn version_file(&self) -> Location {
        self.file()
    }

    fn properties(&self) -> &BTreeMap<String, String> {
        &self.head.metadata.configuration
    }

    fn facts(&self) -> Result<TableFacts, Error> {
        let row_tracking = RowTrackingStatus {
            supported: row_id::is_supported(&self.head.protocol),
            enabled: row_id::is_enabled(&self.head.protocol, &self.head.metadata)?,
            high_water_mark: self.head.high_water_mark()?.filter(|mark| *mark >= 0),
        };
        Ok(TableFacts {
            version: Some(self.head.version.cast_signed()),
            last_update_time: time_of(self.updated_ms()),
            row_tracking: Some(row_tracking),
            ..self.home().facts()
        })
    }

    async fn census(&self, stores: &Stores, progress: &Progress) -> Result<Census, Error> {
        self.census(stores, progress).await
    }

    async fn name_history(&self, stores: &Stores, census: &mut Census) -> Result<(), Error> {
        let cutoff_ms = DateTime::<Utc>::from(host::now() - self.retention()?).timestamp_millis();
        let mut name = |file: Named, need| {
            if need == Need::Retained {
                census.name(&file.location);
            }
            Ok(())
        };
        self.walk_state(stores, cutoff_ms, &mut name).await?;
        self.walk_history(stores, cutoff_ms, &mut name).await
    }

    async fn row_id_fault(&self, stores: &Stores) -> Result<Option<String>, Error> {
        self.row_id_fault(stores).await
    }
}

impl Home {
    fn facts(self) -> TableFacts {
        let mut location = self.location.to_string();
        // Only the authority of a store that we do not support can hold a password.
        if matches!(self.location.store_id(), StoreId::Unsupported { .. }) {
            location = hide_credentials(&location).into_owned();
        }
        TableFacts {
            location: Some(location),
            uuid: self.uuid,
            ..Default::default()
        }
    }
}
