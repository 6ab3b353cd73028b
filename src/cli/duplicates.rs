//! Reads the location and UUID of Tables, as a survey would, so that policies can tell which Tables
//! are duplicates.

use futures::{StreamExt, stream};

use super::manifests::{Key, Manifests, key};
use super::workload::{Connections, catalog_of};
use crate::api::other_policies::constrains;
use crate::api::selection::Selection;
use crate::api::{MaintenancePolicy, TableStatus};
use crate::worker::survey::inspect;

const CONCURRENT_LOADS: usize = 16;

/// Sets the status of the Tables on which two policies could meet under different names.
///
/// A Table that cannot be read is left without a status, and is compared by its spec alone.
pub async fn identify_tables(manifests: &mut Manifests) {
    let mut connections = Connections::default();
    let mut loads = Vec::new();
    for key in possible_duplicates(manifests) {
        let Some(table) = manifests.tables.get(&key) else {
            continue;
        };
        if let Ok(connection) =
            catalog_of(manifests, table).and_then(|catalog| connections.to(manifests, catalog))
        {
            let spec = table.object.spec.clone();
            loads.push(async move { (key, inspect(&connection, &spec).await) });
        }
    }
    let mut loaded = stream::iter(loads).buffer_unordered(CONCURRENT_LOADS);
    while let Some((key, facts)) = loaded.next().await {
        if let (Some(table), Ok(facts)) = (manifests.tables.get_mut(&key), facts) {
            table.object.status = Some(TableStatus {
                facts,
                ..Default::default()
            });
        }
    }
}

/// Returns no Table in the usual case, where all are identifiers in one Catalog and so can be
/// compared by name.
fn possible_duplicates(manifests: &Manifests) -> Vec<Key> {
    let policies = || manifests.policies.iter().map(|policy| &policy.object);
    let meets_another = |policy: &&MaintenancePolicy| {
        policies().any(|other| constrains(other, policy) || constrains(policy, other))
    };
    let selections: Vec<_> = policies()
        .filter(meets_another)
        .filter_map(|policy| Selection::of(policy).ok())
        .collect();
    let mut selected: Vec<_> = manifests
        .tables
        .iter()
        .map(|(key, table)| (key, &table.object))
        .collect();
    selected.retain(|(_, table)| selections.iter().any(|selection| selection.selects(table)));

    let mut catalogs = selected
        .iter()
        .map(|(_, table)| key(&table.metadata, &table.spec.catalog_ref.name));
    let first_catalog = catalogs.next();
    let has_one_catalog = catalogs.all(|catalog| Some(catalog) == first_catalog);
    if has_one_catalog
        && selected
            .iter()
            .all(|(_, table)| table.spec.identifier.is_some())
    {
        return Vec::new();
    }
    selected.into_iter().map(|(key, _)| key.clone()).collect()
}
