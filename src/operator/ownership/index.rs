//! The claims of all Catalogs in a namespace, indexed by place, and the `sharedWith` that follows from them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use kube::{Resource, ResourceExt};

use crate::api::ownership::{Claim, FORMAT_VERSION, Footprint, OverlapIndex, TableClaimSet};
use crate::api::{Catalog, Table, TableStatus};
use crate::operator::cache::{Cache, beside};
use crate::operator::context::Context;
use crate::operator::table::CONCURRENT_WRITES;

const MAX_SHARED_WITH: usize = 20;

pub struct NamespaceClaims {
    sets: Vec<Arc<TableClaimSet>>,
    /// For each position in the overlap index, the set and the claim within it.
    positions: Vec<(usize, usize)>,
    overlaps: OverlapIndex,
}

impl NamespaceClaims {
    fn new(sets: Vec<Arc<TableClaimSet>>) -> Self {
        let of_set = |(set, found): (usize, &Arc<TableClaimSet>)| {
            (0..found.spec.claims.len()).map(move |n| (set, n))
        };
        let positions = sets.iter().enumerate().flat_map(of_set).collect();
        let overlaps = OverlapIndex::new(sets.iter().flat_map(|set| &set.spec.claims));
        Self {
            sets,
            positions,
            overlaps,
        }
    }

    pub fn claim_of(&self, table: &Table) -> Option<&Claim> {
        let key = Claim::empty(&table.spec).key;
        let mut of_catalog = self
            .sets
            .iter()
            .filter(|set| set.spec.catalog_ref == table.spec.catalog_ref);
        of_catalog.find_map(|set| {
            let claims = &set.spec.claims;
            claims
                .binary_search_by(|claim| claim.key.cmp(&key))
                .ok()
                .map(|found| &claims[found])
        })
    }

    /// Returns each overlapping claim with the name of its Catalog. The table's own claim is among them.
    pub fn overlapping<'a>(
        &'a self,
        footprint: &'a Footprint,
    ) -> impl Iterator<Item = (&'a str, &'a Claim)> {
        self.overlaps.overlapping(footprint).map(|position| {
            let (set, claim) = self.positions[position];
            let set = &self.sets[set].spec;
            (set.catalog_ref.name.as_str(), &set.claims[claim])
        })
    }

    fn shared_with(&self, table: &Table) -> Vec<String> {
        let Some(own) = self.claim_of(table) else {
            return Vec::new();
        };
        let mut footprint = Footprint::default();
        footprint.add(own);
        let is_other = |catalog: &str, claim: &Claim| {
            let is_own_claim = catalog == table.spec.catalog_ref.name && claim.key == own.key;
            !is_own_claim && (claim.entry.is_empty() || claim.entry != own.entry)
        };
        let others = self
            .overlapping(&footprint)
            .filter(|(catalog, claim)| is_other(catalog, claim));
        let names = others.take(MAX_SHARED_WITH).map(|(catalog, claim)| {
            if catalog == table.spec.catalog_ref.name {
                claim.name.clone()
            } else {
                format!("{} (Catalog {catalog})", claim.name)
            }
        });
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// One index for each namespace. It is built again when one of the namespace's TableClaimSets has changed.
#[derive(Default)]
pub struct ClaimIndexes(Mutex<HashMap<String, Arc<NamespaceClaims>>>);

impl ClaimIndexes {
    pub fn beside(&self, near: &impl Resource, cache: &Cache) -> Arc<NamespaceClaims> {
        let sets = beside(&cache.claim_sets, near, |set| {
            set.spec.format_version <= FORMAT_VERSION
        });
        let mut indexes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let namespace = near.meta().namespace.clone().unwrap_or_default();
        let is_current = |index: &&Arc<NamespaceClaims>| {
            index.sets.len() == sets.len()
                && index
                    .sets
                    .iter()
                    .zip(&sets)
                    .all(|(old, new)| Arc::ptr_eq(old, new))
        };
        if let Some(index) = indexes.get(&namespace).filter(is_current) {
            return index.clone();
        }
        // An index holds on to its sets. Those of a namespace that has been deleted are dropped here.
        indexes.retain(|_, index| index.sets.iter().any(|set| Arc::strong_count(set) > 1));
        let index = Arc::new(NamespaceClaims::new(sets));
        indexes.insert(namespace, index.clone());
        index
    }
}

pub fn set_shared_with(status: &mut TableStatus, table: &Table, context: &Context) {
    status.shared_with = context
        .claim_indexes
        .beside(table, &context.cache)
        .shared_with(table);
}

/// A new claim of one Catalog can overlap the Tables of any other, so this looks at the whole namespace.
pub async fn refresh_shared_with(catalog: &Catalog, context: &Context) -> kube::Result<()> {
    let index = context.claim_indexes.beside(catalog, &context.cache);
    let is_outdated = |table: &Table| {
        let shown = table
            .status
            .as_ref()
            .map_or(&[][..], |status| &status.shared_with);
        shown != index.shared_with(table)
    };
    let outdated = beside(&context.cache.tables, catalog, is_outdated);
    let write = |position: usize| {
        let table = outdated[position].as_ref();
        context.change_status(table, move |status| set_shared_with(status, table, context))
    };
    tracing::debug!(
        catalog = catalog.name_any(),
        tables = outdated.len(),
        "updating sharedWith"
    );
    stream::iter(0..outdated.len())
        .map(write)
        .buffer_unordered(CONCURRENT_WRITES)
        .try_collect()
        .await
}
