//! The counts of the files that a task could have deleted but kept.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The files that a task kept, by the reason that its report gives, such as `TooRecent`.
pub type KeptByReason = BTreeMap<String, KeptFiles>;

/// The files that a task kept for one reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct KeptFiles {
    /// The number of files that were kept for this reason.
    pub files: i64,
    /// The total size of the files that were kept for this reason.
    pub bytes: i64,
}
