//! The claims of all known tables, indexed by the locations that they cover.

use crate::api::ownership::{Neighbourhood, OverlapIndex};

pub struct ClaimIndex {
    pub known: Neighbourhood,
    pub index: OverlapIndex,
}

impl ClaimIndex {
    pub fn new(known: Neighbourhood) -> Self {
        let index = OverlapIndex::new(known.neighbours.iter().map(|neighbour| &neighbour.claim));
        Self { known, index }
    }
}
