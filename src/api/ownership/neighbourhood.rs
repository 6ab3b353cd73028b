//! The claims that a work order gives to a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Claim;
use crate::api::Failure;

/// A table's claim, and the Catalog whose survey computed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Neighbour {
    pub catalog: String,
    pub claim: Claim,
    /// Whether the claim's metadata location is too old to be used as the table's current version.
    pub is_stale: bool,
}

/// The claims that a run checks before it deletes files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Neighbourhood {
    /// The claims, including those of the run's own tables.
    pub neighbours: Vec<Neighbour>,
    /// The Catalogs whose claims are incomplete, each with the cause. Nothing may be deleted from
    /// their tables.
    pub unknown: BTreeMap<String, Failure>,
    /// If this is set, only the claims that overlap the tables at these locations are included.
    pub locations: Option<Vec<String>>,
}
