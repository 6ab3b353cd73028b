//! Claims, which record where each table keeps or references files, and the logic on them that
//! needs no I/O. `docs/concepts/ownership.md` explains how claims protect shared files.

pub mod canonical_url;
mod claim;
mod claims;
mod cursor;
mod overlap;
mod run_claims;

pub use self::claim::{
    Claim, FORMAT_VERSION, OwnershipCheck, OwnershipStatus, TableClaimSet, TableClaimSetSpec,
};
pub use self::claims::{
    ClaimUpdate, Claims, MAX_CLAIM_AGE, NamespaceError, SurveyEnd, SurveyStart,
};
pub use self::cursor::Cursor;
pub use self::overlap::{Footprint, OverlapIndex};
pub use self::run_claims::{CatalogClaim, RunClaims};
