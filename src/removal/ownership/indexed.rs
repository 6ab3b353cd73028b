//! The claims of all known tables, indexed by the places that they cover.

use crate::api::ownership::{Neighbourhood, OverlapIndex};

pub struct Indexed {
    pub known: Neighbourhood,
    pub index: OverlapIndex,
}

impl Indexed {
    pub fn new(known: Neighbourhood) -> Self {
        let index = OverlapIndex::new(known.neighbours.iter().map(|neighbour| &neighbour.claim));
        Self { known, index }
    }
}
