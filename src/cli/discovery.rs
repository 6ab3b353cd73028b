//! Discovers tables for the command line, as the operator does for a Catalog with `spec.discovery`.

use futures::{StreamExt, stream};

use super::CommandError;
use super::connections::Connections;
use super::manifests::{Manifests, ObjectKey, Sourced};
use crate::api::discovery::{DeclaredTables, ListedTable, PropertyLabels};
use crate::api::{Catalog, Table, TableSpec};
use crate::catalog::Connection;
use crate::catalog::listing::Listing;
use crate::storage::metadata_memory::for_one_table;
use crate::worker::survey::{inspect, read_labels};

const CONCURRENT_LOADS: usize = 16;

/// Whether discovery could list every table.
#[derive(Clone, Copy)]
#[must_use]
pub enum Completeness {
    Complete,
    Incomplete,
}

impl Completeness {
    /// Fails if the listing was incomplete. A command calls this last, so that it still processes
    /// the tables that were found.
    pub fn check(self) -> Result<(), CommandError> {
        match self {
            Self::Complete => Ok(()),
            Self::Incomplete => Err(CommandError::Failed(
                "some tables may have been skipped, because a listing failed. See the errors \
                 above."
                    .to_owned(),
            )),
        }
    }
}

/// Adds a Table to the manifests for each discovered table that is not already declared.
pub async fn add_tables(manifests: &mut Manifests) -> Result<Completeness, CommandError> {
    let mut discovered = Vec::new();
    let mut completeness = Completeness::Complete;
    for (catalog_key, catalog) in &manifests.catalogs {
        let Some(discovery) = &catalog.object.spec.discovery else {
            continue;
        };
        let connection = Connections::default()
            .for_catalog(manifests, catalog)
            .map_err(CommandError::invalid)?;
        // The check comes first, because a warehouse that does not exist would be listed as empty.
        let listing = match connection.check().await {
            Ok(()) => connection.list(discovery).await,
            Err(failure) => Listing::failed(connection.to_failure(&failure)),
        };
        if let Some(gap) = listing.first_failure() {
            tracing::error!("{}: not every table could be listed: {gap}", catalog.source);
            completeness = Completeness::Incomplete;
        }
        let declared: Vec<&TableSpec> = manifests
            .tables_of(catalog_key)
            .map(|table| &table.spec)
            .collect();
        for table in
            undeclared_tables(&connection, &catalog.object, &listing.tables, &declared).await
        {
            let identifier = table.spec.identifier.as_deref().unwrap_or_default();
            let source = format!("{}: the discovered table {identifier}", catalog.source);
            discovered.push(Sourced {
                source,
                object: table,
            });
        }
    }
    for table in discovered {
        let key = ObjectKey::of(&table.object);
        manifests.tables.entry(key).or_insert(table);
    }
    Ok(completeness)
}

/// Loads the table if some of its labels come from its properties, and warns of any problem.
async fn labels_of(
    connection: &Connection,
    catalog: &Catalog,
    listed: &ListedTable,
) -> Option<PropertyLabels> {
    let discovery = catalog.spec.discovery.as_ref()?;
    if discovery.labels_from_properties.is_empty() {
        return None;
    }
    let identifier = &listed.identifier;
    let labels = read_labels(connection, &listed.spec(""), discovery).await;
    let warning = match &labels {
        Ok(labels) => labels.warning(discovery),
        Err(failure) => Some(format!(
            "It has no labels from its properties. {}",
            failure.message
        )),
    };
    if let Some(warning) = warning {
        tracing::warn!("{identifier}: {warning}");
    }
    labels.ok()
}

/// Returns a Table for each listed table that is not a duplicate of one of the declared `specs`.
///
/// Identifiers are usually enough to tell. Tables are loaded only if a declared Table uses a
/// location, or an identifier that is not in the listing, since it could then be an alias of a
/// listed table.
async fn undeclared_tables(
    connection: &Connection,
    catalog: &Catalog,
    listed: &[ListedTable],
    specs: &[&TableSpec],
) -> Vec<Table> {
    let mut declared = DeclaredTables::default();
    let mut may_have_aliases = false;
    for spec in specs {
        let is_listed = listed
            .iter()
            .any(|listed| spec.identifier.as_ref() == Some(&listed.identifier));
        let facts = if is_listed {
            None
        } else {
            inspect(connection, spec).await.ok()
        };
        may_have_aliases |= !is_listed;
        declared.add(spec, facts.as_ref());
    }
    let if_undeclared = async |listed: &ListedTable| {
        let labels = labels_of(connection, catalog, listed).await;
        let table = listed.table(catalog, labels.as_ref(), None);
        let facts = if may_have_aliases {
            inspect(connection, &table.spec).await.ok()
        } else {
            None
        };
        (!declared.contains(&listed.identifier, facts.as_ref())).then_some(table)
    };
    stream::iter(listed)
        .map(&if_undeclared)
        .map(for_one_table)
        .buffered(CONCURRENT_LOADS)
        .flat_map(stream::iter)
        .collect()
        .await
}
