//! Converts locations into the canonical form in which claims are stored and compared.

use crate::api::ownership::canonical_url;
use crate::catalog::Connection;
use crate::common::location::{Location, LocationRef, StoreId};
use crate::storage::CanonicalPaths;

/// Converts locations into their canonical form, so that two spellings of one location are equal.
/// It resolves symbolic links, and adds the Catalog's account to an Azure location that has none.
pub struct LocationResolver {
    real_paths: CanonicalPaths,
    azure_account: Option<String>,
}

impl LocationResolver {
    pub fn of(connection: &Connection) -> Self {
        Self {
            real_paths: CanonicalPaths::default(),
            azure_account: connection.stores().azure_account(),
        }
    }

    /// Returns the canonical form of a file's location.
    pub fn file(&mut self, file: &LocationRef<'_>) -> String {
        let real = file.to_location().with_path(&self.real_paths.resolve(file));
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
                    real.stored_path(real.path())
                )
            }
            _ => canonical_url::from_location(&real),
        }
    }

    /// Returns the canonical form of a directory, which may itself be a symbolic link.
    pub fn directory(&mut self, directory: &Location) -> String {
        // Only the parent of a file is resolved, so this passes an arbitrary file in the directory.
        self.parent_of(&directory.join("file").as_ref())
    }

    /// Returns the canonical form of the directory that contains `file`.
    pub fn parent_of(&mut self, file: &LocationRef<'_>) -> String {
        let mut canonical = self.file(file);
        canonical.truncate(canonical.rfind('/').unwrap_or(0));
        canonical
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_azure_location_without_an_account_gets_the_account_of_the_catalog() {
        let mut resolver = LocationResolver {
            real_paths: CanonicalPaths::default(),
            azure_account: Some("a".into()),
        };
        let with_account = Location::parse("wasbs://c@a.blob.core.windows.net/t").unwrap();
        assert_eq!(
            resolver.directory(&Location::parse("abfs://c/t").unwrap()),
            canonical_url::from_location(&with_account)
        );
    }
}
