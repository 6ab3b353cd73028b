//! The stores that use the settings or credentials that a REST catalog returned with a table.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::Store;
use crate::common::location::{Location, LocationHash};

/// Stores that nobody leases are kept until there are this many, so that a task which loads its
/// table again finds the same store.
const MAX_IDLE_STORES: usize = 256;

/// Keeps the stores of a table's directories registered. Clones share their leases.
#[derive(Clone, Default)]
pub struct StoreLeases(Arc<Mutex<HashMap<LocationHash, Arc<dyn Store>>>>);

impl StoreLeases {
    pub(super) fn add(&self, directory: &Location, store: Arc<dyn Store>) {
        let mut leases = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        leases.insert(directory.location_hash(), store);
    }

    /// Also leases every store that `other` leases.
    pub fn extend(&self, other: &Self) {
        let added = other
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let mut leases = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        leases.extend(added);
    }
}

struct Registration {
    store: Arc<dyn Store>,
    /// The number of registrations, of any directory, before this one's latest.
    sequence: usize,
}

#[derive(Default)]
pub(super) struct VendedStores {
    by_directory: HashMap<LocationHash, Registration>,
    registrations: usize,
}

impl VendedStores {
    /// Returns the store of `directory`, which `open` creates unless it is registered.
    pub fn register<E>(
        &mut self,
        directory: &Location,
        open: impl FnOnce() -> Result<Arc<dyn Store>, E>,
    ) -> Result<Arc<dyn Store>, E> {
        let key = directory.location_hash();
        let store = match self.by_directory.remove(&key) {
            Some(registration) => registration.store,
            None => open()?,
        };
        let sequence = self.registrations;
        self.registrations += 1;
        if sequence.is_multiple_of(MAX_IDLE_STORES) {
            self.by_directory.retain(|_, registration| {
                let is_in_use = Arc::strong_count(&registration.store) > 1;
                is_in_use || registration.sequence + MAX_IDLE_STORES > sequence
            });
        }
        let registration = Registration {
            store: store.clone(),
            sequence,
        };
        self.by_directory.insert(key, registration);
        Ok(store)
    }

    /// Returns the store of the innermost directory that contains `location`.
    pub fn find(&self, location: &Location) -> Option<Arc<dyn Store>> {
        if self.by_directory.is_empty() {
            return None;
        }
        let mut directories = std::iter::successors(Some(location.clone()), Location::parent);
        let registration =
            directories.find_map(|directory| self.by_directory.get(&directory.location_hash()))?;
        Some(registration.store.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::local::LocalStore;

    #[test]
    fn only_the_leased_and_the_recent_stores_stay_registered() {
        let mut stores = VendedStores::default();
        let directory = |number: usize| Location::parse(&format!("s3://lake/t{number}")).unwrap();
        let open = || Ok::<Arc<dyn Store>, ()>(Arc::new(LocalStore::default()));
        let leases = StoreLeases::default();
        leases.add(&directory(0), stores.register(&directory(0), open).unwrap());
        for number in 1..5000 {
            stores.register(&directory(number), open).unwrap();
        }
        assert!(stores.by_directory.len() <= 2 * MAX_IDLE_STORES + 1);
        assert!(stores.find(&directory(0).join("data/a")).is_some());
        assert!(stores.find(&directory(1)).is_none());
        assert!(stores.find(&directory(4999)).is_some());
    }
}
