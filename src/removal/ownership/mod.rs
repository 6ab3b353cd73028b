//! Finds the other tables that may need a file, so that no task deletes it.
//!
//! A survey computes a claim for each table that it can list. A claim consists of the table's
//! location, its write paths, and prefixes that cover the other files that it references. Before a
//! task deletes anything, it loads the tables whose claims overlap its own, and keeps every file
//! that they reference. `docs/concepts/ownership.md` describes the rules.

mod claim_index;
mod compute;
mod local;
mod protect;
mod references;
mod resolver;
mod survey;
mod unread_claims;

pub use self::local::{LocalCatalog, LocalSurvey};
pub use self::protect::OwnershipChecker;
pub use self::survey::{CONCURRENT_TABLES, SurveyPlan, TableToSurvey, list_tables};
