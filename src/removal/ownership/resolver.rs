//! Gives a location the one spelling by which claims know it.

use crate::api::ownership::places;
use crate::catalog::Connection;
use crate::common::location::{Location, LocationRef, StoreId};
use crate::storage::RealPaths;

/// Turns locations into places. It follows symbolic links, and adds the account to an Azure location that has none.
pub struct Resolver {
    real_paths: RealPaths,
    azure_account: Option<String>,
}

impl Resolver {
    pub fn of(connection: &Connection) -> Self {
        Self {
            real_paths: RealPaths::default(),
            azure_account: connection.stores().azure_account(),
        }
    }

    pub fn file(&mut self, file: &LocationRef<'_>) -> String {
        let real = file.to_location().with_path(&self.real_paths.of(file));
        match (real.store_id(), &self.azure_account) {
            (
                StoreId::Azure {
                    container,
                    host: None,
                },
                Some(account),
            ) => {
                format!(
                    "abfss://{container}@{account}.dfs.core.windows.net{}",
                    real.as_stored(real.path())
                )
            }
            _ => places::of(&real),
        }
    }

    pub fn directory(&mut self, directory: &Location) -> String {
        self.parent_of(&directory.join("file").as_ref())
    }

    pub fn parent_of(&mut self, file: &LocationRef<'_>) -> String {
        let mut place = self.file(file);
        place.truncate(place.rfind('/').unwrap_or(0));
        place
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_azure_location_without_an_account_gets_the_catalogs() {
        let mut resolver = Resolver {
            real_paths: RealPaths::default(),
            azure_account: Some("a".into()),
        };
        let with_account = Location::parse("wasbs://c@a.blob.core.windows.net/t").unwrap();
        assert_eq!(
            resolver.directory(&Location::parse("abfs://c/t").unwrap()),
            places::of(&with_account)
        );
    }
}
