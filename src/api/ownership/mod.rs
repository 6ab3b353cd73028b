//! Claims, which record where each table keeps or references files, and the logic on them that
//! needs no I/O. `docs/concepts/ownership.md` explains how claims protect shared files.

mod claim;
mod claims;
mod cursor;
mod neighbourhood;
mod overlap;
pub mod places;

pub use self::claim::{
    Claim, FORMAT_VERSION, OwnershipCheck, OwnershipStatus, TableClaimSet, TableClaimSetSpec,
};
pub use self::claims::{ClaimUpdate, Claims, FRESH_FOR, NamespaceError, SurveyEnd, SurveyStart};
pub use self::cursor::Cursor;
pub use self::neighbourhood::{Neighbour, Neighbourhood};
pub use self::overlap::{Footprint, OverlapIndex};
