//! Adds to the manifests the Tables that the operator would discover.

use futures::{StreamExt, stream};
use kube::ResourceExt;

use super::Exit;
use super::manifests::{Manifests, Sourced, key};
use super::workload::Connections;
use crate::api::discovery::{Declared, Listed};
use crate::api::{Catalog, Table, TableSpec};
use crate::catalog::Connection;
use crate::catalog::listing::Listing;
use crate::worker::survey::inspect;

const CONCURRENT_LOADS: usize = 16;

/// A listing that was not whole is an error, to be returned once the rest of the work is done.
pub async fn add_tables(manifests: &mut Manifests) -> Result<Result<(), Exit>, Exit> {
    let (mut discovered, mut whole) = (Vec::new(), Ok(()));
    for (catalog_key, catalog) in &manifests.catalogs {
        let Some(discovery) = &catalog.object.spec.discovery else {
            continue;
        };
        let connection = Connections::default()
            .to(manifests, catalog)
            .map_err(|error| Exit::Invalid(vec![error]))?;
        // A warehouse that is not there would list as an empty one.
        let listing = match connection.check().await {
            Ok(()) => connection.list(discovery).await,
            Err(failure) => Listing::refused(connection.to_failure(&failure)),
        };
        if let Some(gap) = listing.first_gap() {
            tracing::error!("{}: not every table could be listed: {gap}", catalog.source);
            whole = Err(Exit::Failed(
                "Tables may have been left out, since a listing failed: see above.".to_owned(),
            ));
        }
        let tables = manifests.tables.values().map(|table| &table.object);
        let declared = tables
            .filter(|table| key(&table.metadata, &table.spec.catalog_ref.name) == *catalog_key);
        let declared: Vec<&TableSpec> = declared.map(|table| &table.spec).collect();
        for table in without_twins(&connection, &catalog.object, &listing.tables, &declared).await {
            let identifier = table.spec.identifier.as_deref().unwrap_or_default();
            let source = format!("{}: the discovered {identifier}", catalog.source);
            discovered.push((
                key(&table.metadata, &table.name_any()),
                Sourced {
                    source,
                    object: table,
                },
            ));
        }
    }
    for (key, table) in discovered {
        manifests.tables.entry(key).or_insert(table);
    }
    Ok(whole)
}

/// Tables are loaded only if some declared one goes by another name than the catalog's.
async fn without_twins(
    connection: &Connection,
    catalog: &Catalog,
    listed: &[Listed],
    specs: &[&TableSpec],
) -> Vec<Table> {
    let (mut declared, mut has_aliases) = (Declared::default(), false);
    for spec in specs {
        let is_listed = listed
            .iter()
            .any(|listed| spec.identifier.as_ref() == Some(&listed.identifier));
        let facts = if is_listed {
            None
        } else {
            inspect(connection, spec).await.ok()
        };
        has_aliases |= !is_listed;
        declared.add(spec, facts.as_ref());
    }
    let unless_twin = async |listed: &Listed| {
        let table = listed.table(catalog);
        let facts = if has_aliases {
            inspect(connection, &table.spec).await.ok()
        } else {
            None
        };
        (!declared.has_twin(&listed.identifier, facts.as_ref())).then_some(table)
    };
    stream::iter(listed)
        .map(&unless_twin)
        .buffered(CONCURRENT_LOADS)
        .flat_map(stream::iter)
        .collect()
        .await
}
