//! The claims that a work order gives to a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Claim, canonical_url};
use crate::api::Failure;

/// A table's claim, and the Catalog whose survey computed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CatalogClaim {
    pub catalog: String,
    pub claim: Claim,
    /// Whether the claim's metadata location is too old to be used as the table's current version.
    pub is_stale: bool,
}

/// The claims that a run checks before it deletes files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunClaims {
    /// The claims, including those of the run's own tables.
    pub neighbours: Vec<CatalogClaim>,
    /// The Catalogs whose claims are incomplete, each with the cause. Nothing may be deleted from
    /// their tables.
    pub unknown: BTreeMap<String, Failure>,
    /// If this is set, only the claims that overlap the tables at these locations are included.
    pub locations: Option<Vec<String>>,
    /// The write paths, prefixes and scanned directories whose overlapping claims were selected in
    /// addition to those of `locations`.
    pub directories: Vec<String>,
}

impl RunClaims {
    /// Returns false if `neighbours` may lack a table that references this file, because the claims
    /// were selected for other directories. `file` must be in the canonical form of claims.
    pub fn covers(&self, file: &str) -> bool {
        let Some(locations) = &self.locations else {
            return true;
        };
        let mut selected_for = locations.iter().chain(&self.directories);
        selected_for.any(|directory| canonical_url::contains(directory, file))
    }
}
