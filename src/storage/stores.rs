//! The stores of one Catalog, and which of them holds a location.

use std::collections::{HashMap, hash_map};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, RwLock};

use super::renewing::Vended;
use super::{Entry, Store, StoreError, aws, azure, gcs, local, s3, write_failure};
use crate::api::properties::Properties;
use crate::common::location::{Location, PlaceKey, StoreId, unsupported_store};
use crate::common::{Error, ErrorKind};

/// Whether the properties say who to be in some cloud, as opposed to whatever the environment holds.
pub fn has_identity(properties: &Properties) -> bool {
    aws::has_identity(properties, "s3")
        || gcs::has_identity(properties)
        || azure::has_identity(properties)
}

fn open(
    id: &StoreId,
    properties: &Properties,
    vended: Option<Vended>,
) -> Result<Arc<dyn Store>, Error> {
    Ok(match id {
        StoreId::Local => Arc::new(local::LocalStore::default()),
        StoreId::S3 { bucket } => Arc::new(s3::S3Store::open(bucket, properties, vended)?),
        StoreId::Gcs { bucket } => Arc::new(gcs::GcsStore::open(bucket, properties, vended)?),
        StoreId::Azure { container, host } => Arc::new(azure::AzureStore::open(
            container,
            host.as_ref(),
            properties,
            vended,
        )?),
        StoreId::Unsupported { prefix } => {
            return Err(Error::new(
                ErrorKind::UnsupportedTable,
                unsupported_store(prefix),
            ));
        }
    })
}

/// Each is opened once.
pub struct Stores {
    properties: Properties,
    opened: Mutex<HashMap<StoreId, Arc<dyn Store>>>,
    /// Those that a catalog has given settings or credentials for, by the directory that they serve.
    lent: RwLock<HashMap<PlaceKey, Arc<dyn Store>>>,
}

impl Stores {
    pub fn new(properties: Properties) -> Self {
        Self {
            properties,
            opened: Mutex::default(),
            lent: RwLock::default(),
        }
    }

    #[cfg(test)]
    pub fn opened(stores: HashMap<StoreId, Arc<dyn Store>>) -> Self {
        Self {
            opened: Mutex::new(stores),
            ..Self::new(Properties::default())
        }
    }

    /// Whether `other` is in the same cloud as the table at `home`, or in one that the properties give keys or an
    /// endpoint for. Elsewhere we would act as whoever the environment happens to be.
    pub fn reaches(&self, home: &Location, other: &StoreId) -> bool {
        let is_set_up = match other {
            StoreId::Local => false,
            StoreId::S3 { .. } => {
                aws::has_identity(&self.properties, "s3")
                    || self.properties.get("s3.endpoint").is_some()
            }
            StoreId::Gcs { .. } => gcs::has_identity(&self.properties),
            StoreId::Azure { .. } => azure::has_identity(&self.properties),
            StoreId::Unsupported { .. } => return false,
        };
        is_set_up || std::mem::discriminant(other) == std::mem::discriminant(&home.store_id())
    }

    /// Returns the account of Azure locations that name none.
    pub fn azure_account(&self) -> Option<String> {
        azure::Account::resolve(None, &self.properties)
            .ok()
            .map(|account| account.name)
    }

    /// From now on `directory` is reached with these properties, and with the credentials that are `vended`, if any.
    /// A directory that has been lent stays as it is, since its credentials renew themselves.
    pub async fn lend(
        &self,
        directory: &Location,
        properties: &Properties,
        vended: Option<Vended>,
    ) -> Result<(), Error> {
        let id = directory.store_id();
        if id.is_cloud()
            && let hash_map::Entry::Vacant(slot) = self.lent.write().await.entry(directory.key())
        {
            slot.insert(open(&id, properties, vended)?);
        }
        Ok(())
    }

    async fn lent_for(&self, location: &Location) -> Option<Arc<dyn Store>> {
        let lent = Some(self.lent.read().await).filter(|lent| !lent.is_empty())?;
        std::iter::successors(Some(location.clone()), Location::parent)
            .find_map(|directory| lent.get(&directory.key()).cloned())
    }

    pub async fn holding(&self, location: &Location) -> Result<Arc<dyn Store>, Error> {
        if let Some(store) = self.lent_for(location).await {
            return Ok(store);
        }
        let id = location.store_id();
        let mut opened = self.opened.lock().await;
        if let Some(store) = opened.get(&id) {
            return Ok(store.clone());
        }
        let store = open(&id, &self.properties, None)?;
        opened.insert(id, store.clone());
        Ok(store)
    }

    pub async fn exists(&self, file: &Location) -> Result<bool, Error> {
        Ok(self
            .holding(file)
            .await?
            .resolve(file)
            .await
            .map_err(|error| error.reading(file))?
            .is_some())
    }

    /// `None` if the file does not exist.
    pub async fn read_if_present(&self, location: &Location) -> Result<Option<Bytes>, Error> {
        match self.holding(location).await?.read(location).await {
            Err(StoreError::NotFound) => Ok(None),
            read => read.map(Some).map_err(|error| error.reading(location)),
        }
    }

    pub async fn read(&self, location: &Location) -> Result<Bytes, Error> {
        self.holding(location)
            .await?
            .read(location)
            .await
            .map_err(|error| error.reading(location))
    }

    pub async fn write(&self, location: &Location, content: &[u8]) -> Result<(), Error> {
        self.holding(location)
            .await?
            .write(location, content)
            .await
            .map_err(|error| write_failure(location, &error))
    }

    /// Removes a file of our own bookkeeping. A table's files go through `removal`.
    pub async fn discard(&self, file: &Location) -> Result<(), Error> {
        let (store, directory) = (
            self.holding(file).await?,
            file.parent().unwrap_or_else(|| file.clone()),
        );
        let outcomes = store.delete(&directory, vec![file.name().to_owned()]).await;
        outcomes
            .into_iter()
            .collect::<Result<(), _>>()
            .map_err(|error| write_failure(file, &error))
    }

    pub async fn children(&self, directory: &Location) -> Result<Vec<Entry>, Error> {
        self.holding(directory)
            .await?
            .children(directory)
            .await
            .map_err(|error| error.reading(directory))
    }

    /// Each with its `stat`.
    pub async fn described_children(&self, directory: &Location) -> Result<Vec<Entry>, Error> {
        let (store, listed) = (
            self.holding(directory).await?,
            self.children(directory).await?,
        );
        store
            .fill_stats(directory, listed)
            .await
            .map_err(|error| error.reading(directory))
    }
}
