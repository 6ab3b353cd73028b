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
    /// Whether the claim's metadata location is too old to stand for the table's current version.
    pub is_stale: bool,
}

/// What a run knows about other tables.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Neighbourhood {
    /// The claims of the run's own tables are among these.
    pub neighbours: Vec<Neighbour>,
    /// For each Catalog through which nothing may be deleted now, the reason.
    pub unknown: BTreeMap<String, Failure>,
    /// When set, `neighbours` holds only the claims that overlap the tables at these locations.
    pub locations: Option<Vec<String>>,
}
