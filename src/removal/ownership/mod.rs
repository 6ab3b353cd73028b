//! Finds the other tables that may need a file, so that no task deletes it.
//!
//! A survey computes a claim for each table that it can list. Before a task deletes anything, it loads the tables whose
//! claims overlap its own and keeps every file that they reference. `docs/concepts/ownership.md` describes the rules.

mod compute;
mod indexed;
mod local;
mod protect;
mod references;
mod resolver;
mod survey;

pub use self::local::{LocalCatalog, LocalSurvey};
pub use self::protect::Ownership;
pub use self::survey::{CONCURRENT_TABLES, Subject, SurveyPlan, list_tables};
