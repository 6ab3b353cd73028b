//! The claims of all Catalogs in a namespace, indexed by location.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use kube::Resource;

use crate::api::Table;
use crate::api::ownership::{Claim, FORMAT_VERSION, Footprint, OverlapIndex, TableClaimSet};
use crate::operator::cache::Cache;

const MAX_SHARED_WITH: usize = 20;

/// An immutable snapshot of the claims in one namespace.
pub struct ClaimIndex {
    sets: Vec<Arc<TableClaimSet>>,
    /// For each position in `overlaps`, the index of the set and of the claim within that set.
    positions: Vec<(usize, usize)>,
    overlaps: OverlapIndex,
}

impl ClaimIndex {
    pub fn new(sets: Vec<Arc<TableClaimSet>>) -> Self {
        let mut positions = Vec::new();
        for (set_index, set) in sets.iter().enumerate() {
            for claim_index in 0..set.spec.claims.len() {
                positions.push((set_index, claim_index));
            }
        }
        let overlaps = OverlapIndex::new(sets.iter().flat_map(|set| &set.spec.claims));
        Self {
            sets,
            positions,
            overlaps,
        }
    }

    pub fn claim_of(&self, table: &Table) -> Option<&Claim> {
        let key = Claim::empty(&table.spec).key;
        self.sets
            .iter()
            .filter(|set| set.spec.catalog_ref == table.spec.catalog_ref)
            .find_map(|set| {
                let claims = &set.spec.claims;
                let position = claims.binary_search_by(|claim| claim.key.cmp(&key)).ok()?;
                claims.get(position)
            })
    }

    /// Returns each overlapping claim with the name of its Catalog. This includes the claim that
    /// the footprint was taken from.
    pub fn overlapping<'a>(
        &'a self,
        footprint: &'a Footprint,
    ) -> impl Iterator<Item = (&'a str, &'a Claim)> {
        self.overlaps.overlapping(footprint).map(|position| {
            let (set_index, claim_index) = self.positions[position];
            let set = &self.sets[set_index].spec;
            (set.catalog_ref.name.as_str(), &set.claims[claim_index])
        })
    }

    /// Returns the Table's `status.sharedWith`, which names the tables whose claims overlap its
    /// own.
    pub fn shared_with(&self, table: &Table) -> Vec<String> {
        let Some(own) = self.claim_of(table) else {
            return Vec::new();
        };
        let own_catalog = table.spec.catalog_ref.name.as_str();
        let is_same_table = |catalog: &str, claim: &Claim| {
            let is_own_claim = catalog == own_catalog && claim.key == own.key;
            let is_same_entry = !claim.entry.is_empty() && claim.entry == own.entry;
            is_own_claim || is_same_entry
        };
        let mut footprint = Footprint::default();
        footprint.add(own);
        let sorted_names: BTreeSet<String> = self
            .overlapping(&footprint)
            .filter(|(catalog, claim)| !is_same_table(catalog, claim))
            .take(MAX_SHARED_WITH)
            .map(|(catalog, claim)| {
                if catalog == own_catalog {
                    claim.name.clone()
                } else {
                    format!("{} (Catalog {catalog})", claim.name)
                }
            })
            .collect();
        sorted_names.into_iter().collect()
    }

    fn is_built_from(&self, sets: &[Arc<TableClaimSet>]) -> bool {
        let mut pairs = self.sets.iter().zip(sets);
        self.sets.len() == sets.len() && pairs.all(|(old, new)| Arc::ptr_eq(old, new))
    }
}

/// The most recent [`ClaimIndex`] of each namespace.
#[derive(Default)]
pub struct ClaimIndexes(Mutex<HashMap<String, Arc<ClaimIndex>>>);

impl ClaimIndexes {
    /// Returns the index for the namespace of `peer`. It is rebuilt only if one of the namespace's
    /// TableClaimSets has changed.
    pub fn get(&self, peer: &impl Resource, cache: &Cache) -> Arc<ClaimIndex> {
        let mut sets = cache.claim_sets.in_namespace(peer);
        sets.retain(|set| set.spec.format_version <= FORMAT_VERSION);
        let mut indexes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let namespace = peer.meta().namespace.clone().unwrap_or_default();
        if let Some(index) = indexes.get(&namespace)
            && index.is_built_from(&sets)
        {
            return index.clone();
        }
        // An index keeps its sets in memory. If the cache has dropped all of them, as it does for a
        // deleted namespace, the index is dropped too.
        indexes.retain(|_, index| index.sets.iter().any(|set| Arc::strong_count(set) > 1));
        let index = Arc::new(ClaimIndex::new(sets));
        indexes.insert(namespace, index.clone());
        index
    }
}
