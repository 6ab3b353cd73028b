//! What a scan covers, and what it never looks at.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::owned::OwnedPaths;
use crate::api::DeleteOrphanFilesSpec;
use crate::catalog::Connection;
use crate::common::location::{Location, below};
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::state::{StateLocation, is_in_default_folder};
use crate::storage::Store;
use crate::table::TableIdentity;

#[derive(Clone)]
pub struct Scope {
    pub root: Location,
    pub store: Arc<dyn Store>,
    pub owned: OwnedPaths,
    visible_prefixes: BTreeSet<String>,
    /// Keys of the state location, the catalog's own files, and the format's.
    reserved: Vec<String>,
}

/// What a table's format says of its directory.
pub struct Layout {
    pub owned: OwnedPaths,
    /// How the names start that are never hidden, such as `<partition field>=`.
    pub visible_prefixes: BTreeSet<String>,
    /// Folders whose files no metadata names, and that are needed all the same.
    pub protected: Vec<Location>,
}

fn not_allowed(message: String) -> Error {
    Error::new(ErrorKind::LocationNotAllowed, message)
}

impl Scope {
    pub async fn new(
        connection: &Connection,
        table: &TableIdentity,
        layout: Layout,
        spec: &DeleteOrphanFilesSpec,
    ) -> Result<Self, Error> {
        let own = &table.location;
        let chosen = spec.location.as_deref().map(Location::parse).transpose();
        let root = chosen
            .map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?
            .unwrap_or_else(|| own.clone());
        let store = connection.stores().holding(&root).await?;
        guards::check_allowed(connection, &root).await?;

        let real_root = store.real_location(&root).await?;
        match below(own.path(), root.path()).filter(|_| own.contains(&root)) {
            Some(relative)
                if !store
                    .real_location(own)
                    .await?
                    .join(relative)
                    .same_place(&real_root) =>
            {
                return Err(not_allowed(format!(
                    "{root} leads through a symbolic link, and nothing is deleted through one. \
                     Name its target, {real_root}, with allowOutsideTable: true."
                )));
            }
            None if !spec.allow_outside_table => {
                return Err(not_allowed(format!(
                    "{root} is outside the table's location, {own}. \
                     If only this table writes there, set allowOutsideTable: true."
                )));
            }
            _ => {}
        }

        let mut reserved = Vec::new();
        for place in connection
            .reserved_locations()
            .filter(|place| place.store_id() == root.store_id())
        {
            let place = store.real_location(&place).await?;
            reserved.extend(below(real_root.path(), place.path()).map(str::to_owned));
        }
        let state = StateLocation::of(connection, table);
        if reserved.contains(&String::new())
            || state.root().contains(&root)
            || is_in_default_folder(&root)
        {
            return Err(not_allowed(format!(
                "{root} holds Lakewarden's own records, which are never scanned. \
                 Choose another location, or move the Catalog's stateLocation."
            )));
        }
        for folder in layout
            .protected
            .iter()
            .filter(|folder| folder.store_id() == root.store_id())
        {
            let real = store.real_location(folder).await?;
            if real.contains(&real_root) {
                return Err(not_allowed(format!(
                    "{folder} holds the table's own metadata. Choose another location."
                )));
            }
            reserved.extend(below(real_root.path(), real.path()).map(str::to_owned));
        }
        let owned = if spec.location.is_some() {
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

    /// Both formats' rule for hidden paths, and our reserved ones.
    pub fn hides(&self, key: &str) -> bool {
        let is_hidden = |name: &str| {
            name.starts_with(['_', '.'])
                && !self
                    .visible_prefixes
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
        };
        // Splitting every key would be a twentieth of a scan.
        let may_be_hidden = key.starts_with(['_', '.']) || key.contains("/_") || key.contains("/.");
        (may_be_hidden && key.split('/').any(is_hidden))
            || self
                .reserved
                .iter()
                .any(|reserved| below(reserved, key).is_some())
    }

    /// The key of `location`, if it lies in the scan's directory tree.
    pub fn key_of<'a>(&self, location: &'a Location) -> Option<&'a str> {
        below(self.root.path(), location.path()).filter(|_| self.root.contains(location))
    }
}
