//! Finds out which Tables refer to the same underlying table.
//!
//! A policy must respect the retention of every other policy that selects the same table, even
//! through another Table. On a cluster, a survey records each Table's location and UUID for that
//! purpose. This module does the same for the command line.

use futures::{StreamExt, stream};

use super::connections::Connections;
use super::manifests::{Manifests, ObjectKey};
use crate::api::other_policies::constrains;
use crate::api::selection::Selection;
use crate::api::{Policy, TableStatus};
use crate::storage::metadata_memory::for_one_table;
use crate::worker::survey::inspect;

const CONCURRENT_LOADS: usize = 16;

/// Loads each Table that may be a duplicate, and records its location and UUID in its status.
///
/// A Table that cannot be loaded is left without a status, and is compared by its spec alone.
pub async fn identify_tables(manifests: &mut Manifests) {
    let mut connections = Connections::default();
    let mut loads = Vec::new();
    for key in possible_duplicates(manifests) {
        let Some(table) = manifests.tables.get(&key) else {
            continue;
        };
        if let Ok(connection) = connections.for_table(manifests, table) {
            let spec = table.object.spec.clone();
            loads.push(async move { (key, inspect(&connection, &spec).await) });
        }
    }
    let mut loaded = stream::iter(loads)
        .map(for_one_table)
        .buffer_unordered(CONCURRENT_LOADS);
    while let Some((key, facts)) = loaded.next().await {
        if let (Some(table), Ok(facts)) = (manifests.tables.get_mut(&key), facts) {
            table.object.status = Some(TableStatus {
                facts,
                ..Default::default()
            });
        }
    }
}

/// Returns the Tables that are selected by a policy that constrains, or is constrained by, another.
///
/// The result is empty in the usual case, in which all of those Tables have identifiers in one
/// Catalog. They can then be compared by name, without being loaded.
fn possible_duplicates(manifests: &Manifests) -> Vec<ObjectKey> {
    let policies = || manifests.policies.iter().map(|policy| &policy.object);
    let interacts_with_another = |policy: &&Policy| {
        policies().any(|other| constrains(other, policy) || constrains(policy, other))
    };
    let selections: Vec<_> = policies()
        .filter(interacts_with_another)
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
        .map(|(_, table)| ObjectKey::of_catalog_ref(table));
    let first_catalog = catalogs.next();
    let has_one_catalog = catalogs.all(|catalog| Some(catalog) == first_catalog);
    let all_have_identifiers = selected
        .iter()
        .all(|(_, table)| table.spec.identifier.is_some());
    if has_one_catalog && all_have_identifiers {
        return Vec::new();
    }
    selected.into_iter().map(|(key, _)| key.clone()).collect()
}
