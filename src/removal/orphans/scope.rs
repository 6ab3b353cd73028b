//! Decides which directory a scan covers, and which paths in it are hidden from the scan.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::owned_paths::OwnedPaths;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::catalog::Connection;
use crate::common::location::{Location, relative_path};
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::state::{StateLocation, is_in_default_folder};
use crate::storage::Store;
use crate::table::TableIdentity;

/// The part of storage that a scan covers. A *key* is a path relative to `root`.
#[derive(Clone)]
pub struct Scope {
    pub root: Location,
    pub store: Arc<dyn Store>,
    pub owned: OwnedPaths,
    visible_prefixes: BTreeSet<String>,
    /// The keys of the state location, the catalog's own files and the format's protected folders.
    /// Everything at or below them is hidden.
    reserved: Vec<String>,
}

/// The rules that a table's format has for its directory.
pub struct Layout {
    pub owned: OwnedPaths,
    /// Name prefixes that are not hidden even if they start with `_` or `.`, such as
    /// `<partition field>=`.
    pub visible_prefixes: BTreeSet<String>,
    /// Folders whose files are needed although no metadata references them, such as `_delta_log`.
    pub protected: Vec<Location>,
}

fn not_allowed(message: String, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::LocationNotAllowed, message).with_hint(hint)
}

impl Scope {
    /// Creates the scope of the task's `location`, or else of the table's location.
    ///
    /// Fails if that directory is not safe to scan:
    ///
    /// - It is outside the Catalog's `allowedLocations`.
    /// - It is outside the table, and the task does not set `allowOutsideTable`.
    /// - It appears to be inside the table, but a symbolic link leads elsewhere.
    /// - It is inside the state location or a protected folder, where every file is unreferenced.
    pub async fn new(
        connection: &Connection,
        table: &TableIdentity,
        layout: Layout,
        settings: &DeleteOrphanFilesSettings,
    ) -> Result<Self, Error> {
        let table_location = &table.location;
        let root = match &settings.location {
            Some(location) => location.clone(),
            None => table_location.clone(),
        };
        let store = connection.stores().store_for(&root).await?;
        guards::check_allowed(connection, &root).await?;

        let real_root = store.canonical_location(&root).await?;
        let path_in_table = relative_path(table_location.path(), root.path())
            .filter(|_| table_location.contains(&root));
        if let Some(relative) = path_in_table {
            let real_table = store.canonical_location(table_location).await?;
            if !real_table.join(relative).is_same_location(&real_root) {
                return Err(not_allowed(
                    format!(
                        "{root} leads through a symbolic link, and nothing is deleted through one."
                    ),
                    format!("Name its target, {real_root}, with allowOutsideTable: true."),
                ));
            }
        } else if !settings.allow_outside_table {
            return Err(not_allowed(
                format!("{root} is outside the table's location, {table_location}."),
                "If only this table writes there, set allowOutsideTable: true.",
            ));
        }

        let mut reserved = Vec::new();
        for location in connection
            .reserved_locations()
            .filter(|location| location.store_id() == root.store_id())
        {
            let location = store.canonical_location(&location).await?;
            reserved.extend(relative_path(real_root.path(), location.path()).map(str::to_owned));
        }
        let state = StateLocation::of(connection, table);
        // An empty key means that the scanned directory is itself reserved.
        if reserved.contains(&String::new())
            || state.root().contains(&root)
            || is_in_default_folder(&root)
        {
            return Err(not_allowed(
                format!("{root} holds Lakewarden's own records, which are never scanned."),
                "Choose another location, or move the Catalog's stateLocation.",
            ));
        }
        for folder in layout
            .protected
            .iter()
            .filter(|folder| folder.store_id() == root.store_id())
        {
            let real = store.canonical_location(folder).await?;
            if real.contains(&real_root) {
                return Err(not_allowed(
                    format!("{folder} holds the table's own metadata."),
                    "Choose another location.",
                ));
            }
            reserved.extend(relative_path(real_root.path(), real.path()).map(str::to_owned));
        }
        let owned = if settings.location.is_some() {
            OwnedPaths::Everything
        } else {
            layout.owned
        };
        Ok(Self {
            root,
            store,
            owned,
            visible_prefixes: layout.visible_prefixes,
            reserved,
        })
    }

    /// Returns true if the scan must ignore this key. As in Iceberg and Delta, a path is hidden if
    /// one of its segments starts with `_` or `.`. Reserved paths are hidden too.
    pub fn is_hidden(&self, key: &str) -> bool {
        let is_hidden_name = |name: &str| {
            name.starts_with(['_', '.'])
                && !self
                    .visible_prefixes
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
        };
        // This test avoids splitting most keys, which would take about 5% of a scan's time.
        let may_be_hidden = key.starts_with(['_', '.']) || key.contains("/_") || key.contains("/.");
        (may_be_hidden && key.split('/').any(is_hidden_name))
            || self
                .reserved
                .iter()
                .any(|reserved| relative_path(reserved, key).is_some())
    }

    /// Returns the key of `location`, or `None` if it is outside the scanned directory.
    pub fn key_of<'a>(&self, location: &'a Location) -> Option<&'a str> {
        relative_path(self.root.path(), location.path()).filter(|_| self.root.contains(location))
    }
}
