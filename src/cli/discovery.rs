//! Adds to the manifests the Tables that the operator would discover.

use kube::ResourceExt;

use super::Exit;
use super::manifests::{Manifests, Sourced, key};
use super::workload::Connections;
use crate::api::discovery::Declared;
use crate::worker::survey::inspect;

/// The listings that were not whole are an error, to be returned once the rest of the work is done.
pub async fn add_tables(manifests: &mut Manifests) -> Result<Result<(), Exit>, Exit> {
    let (mut discovered, mut gaps) = (Vec::new(), Vec::new());
    for (catalog_key, catalog) in &manifests.catalogs {
        let Some(discovery) = &catalog.object.spec.discovery else { continue };
        let connection = Connections::default().to(manifests, catalog).map_err(|error| Exit::Invalid(vec![error]))?;
        let listing = connection.list(discovery).await;
        gaps.extend(listing.gap.map(|gap| format!("{}: not every table could be listed: {gap}", catalog.source)));

        let (mut declared, mut has_aliases) = (Declared::default(), false);
        for Sourced { object: table, .. } in manifests.tables.values() {
            if key(&table.metadata, &table.spec.catalog_ref.name) == *catalog_key {
                let is_listed =
                    listing.tables.iter().any(|listed| table.spec.identifier.as_ref() == Some(&listed.identifier));
                let facts = if is_listed { None } else { inspect(&connection, &table.spec).await.ok() };
                has_aliases |= facts.is_some();
                declared.add(&table.spec, facts.as_ref());
            }
        }
        for listed in listing.tables {
            let table = listed.table(&catalog.object);
            let facts = if has_aliases { inspect(&connection, &table.spec).await.ok() } else { None };
            if !declared.has_twin(&listed.identifier, facts.as_ref()) {
                let source = format!("{}: the discovered {}", catalog.source, listed.identifier);
                discovered.push((key(&table.metadata, &table.name_any()), Sourced { source, object: table }));
            }
        }
    }
    for (key, table) in discovered {
        manifests.tables.entry(key).or_insert(table);
    }
    Ok(if gaps.is_empty() { Ok(()) } else { Err(Exit::Broken(gaps.join("\n"))) })
}
