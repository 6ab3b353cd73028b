//! Claims, and all that can be worked out from them without I/O. `docs/concepts/ownership.md`
//! explains how they are used.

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
