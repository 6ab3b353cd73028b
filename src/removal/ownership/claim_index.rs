//! The claims of all known tables, indexed by the locations that they cover.

use crate::api::ownership::{OverlapIndex, RunClaims};

pub struct ClaimIndex {
    pub known: RunClaims,
    pub index: OverlapIndex,
}

impl ClaimIndex {
    pub fn new(known: RunClaims) -> Self {
        let index = OverlapIndex::new(known.neighbours.iter().map(|neighbour| &neighbour.claim));
        Self { known, index }
    }
}
