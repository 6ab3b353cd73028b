//! Names the new data files of one group, and remembers them until the group has finished.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use uuid::Uuid;

use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::{Error, host};
use crate::data::value::Partition;
use crate::data::write::Destination;
use crate::storage::Store;

/// Returns the location for a new file of a partition, given its name.
pub type Locator = Box<dyn Fn(&Partition, &str) -> Location + Send + Sync>;

pub struct NewFiles {
    connection: Connection,
    locate: Locator,
    write_id: Uuid,
    locations: Mutex<Vec<Location>>,
}

impl NewFiles {
    pub fn new(connection: &Connection, locate: Locator, write_id: Uuid) -> Arc<Self> {
        Arc::new(Self {
            connection: connection.clone(),
            locate,
            write_id,
            locations: Mutex::default(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Location>> {
        let locked = self.locations.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns every file that has been started, and forgets them.
    pub fn take(&self) -> Vec<Location> {
        std::mem::take(&mut self.lock())
    }
}

#[async_trait]
impl Destination for NewFiles {
    /// The write's id protects the file from the orphan scan. The second id is random, so that no
    /// retry and no other pod can overwrite the file.
    async fn new_file(&self, partition: &Partition) -> Result<(Location, Arc<dyn Store>), Error> {
        let name = format!("{}-{}.parquet", self.write_id, host::unique_id().simple());
        let location = (self.locate)(partition, &name);
        let store = self.connection.stores().store_for(&location).await?;
        self.lock().push(location.clone());
        Ok((location, store))
    }
}
