//! Sets up the ownership check for the Catalogs and Tables of a set of manifests.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::connections::Connections;
use super::manifests::Manifests;
use crate::api::CatalogSpec;
use crate::common::digest;
use crate::removal::ownership::{LocalCatalog, LocalSurvey};

/// Returns `$XDG_CACHE_HOME` if it is an absolute path, and otherwise `~/.cache`.
fn user_cache_directory() -> Option<PathBuf> {
    match std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(directory) if directory.is_absolute() => Some(directory),
        _ => Some(std::env::home_dir()?.join(".cache")),
    }
}

/// Returns the file that caches the claims of a catalog's tables between commands.
fn cache_file(catalog: &CatalogSpec) -> Option<PathBuf> {
    const NAME_LENGTH: usize = 32;
    let digest = digest::sha256_of_parts(&[&catalog.address()]);
    let name = format!("{}.json", &digest[..NAME_LENGTH]);
    Some(user_cache_directory()?.join("lakewarden/claims").join(name))
}

/// Returns a survey of every Catalog and Table in the namespace. It reads nothing until a task has
/// files to delete.
pub fn survey_of(
    namespace: &str,
    manifests: &Manifests,
    connections: &mut Connections,
) -> Arc<LocalSurvey> {
    let mut catalogs = BTreeMap::new();
    for (key, catalog) in &manifests.catalogs {
        if key.namespace != namespace {
            continue;
        }
        let local = LocalCatalog {
            connection: connections.for_catalog(manifests, catalog),
            tables: manifests
                .tables_of(key)
                .map(|table| table.spec.clone())
                .collect(),
            cache_file: cache_file(&catalog.object.spec),
        };
        catalogs.insert(key.name.clone(), local);
    }
    Arc::new(LocalSurvey::new(catalogs))
}
