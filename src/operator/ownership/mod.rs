//! The operator's in-memory state for the ownership check, which `docs/concepts/ownership.md`
//! describes.
//!
//! A Catalog stores claims, a Table shows which claims overlap its own, and a run that deletes
//! waits for fresh claims. All of this state is rebuilt under a new leader.

mod index;
mod requests;
mod waits;

pub use self::index::{ClaimIndex, ClaimIndexes};
pub use self::requests::SurveyRequests;
pub use self::waits::ClaimWaits;
