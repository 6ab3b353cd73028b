//! Sets up the ownership check for the Catalogs and Tables of a set of manifests.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::manifests::{Manifests, key};
use super::workload::Connections;
use crate::api::CatalogSpec;
use crate::common::digest;
use crate::removal::ownership::{LocalCatalog, LocalSurvey};

/// Returns `lakewarden` in the user's cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    Some(
        configured
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))?
            .join("lakewarden"),
    )
}

fn cache_file(catalog: &CatalogSpec) -> Option<PathBuf> {
    Some(cache_folder()?.join("claims").join(format!(
        "{}.json",
        &digest::sha256_of_parts(&[&catalog.address()])[..32]
    )))
}

/// Returns a survey of every Catalog and Table in the namespace. It reads nothing until a task has
/// files to delete.
pub fn survey_of(
    namespace: &str,
    manifests: &Manifests,
    connections: &mut Connections,
) -> Arc<LocalSurvey> {
    let mut catalogs = BTreeMap::new();
    for (catalog_key, catalog) in manifests
        .catalogs
        .iter()
        .filter(|(found, _)| found.0 == namespace)
    {
        let tables = manifests.tables.values().map(|table| &table.object);
        let own_tables = tables
            .filter(|table| key(&table.metadata, &table.spec.catalog_ref.name) == *catalog_key);
        let local = LocalCatalog {
            connection: connections.to(manifests, catalog),
            tables: own_tables.map(|table| table.spec.clone()).collect(),
            cache_file: cache_file(&catalog.object.spec),
        };
        catalogs.insert(catalog_key.1.clone(), local);
    }
    Arc::new(LocalSurvey::new(catalogs))
}
