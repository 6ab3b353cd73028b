//! A reference from one resource to another in the same namespace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reference within the namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LocalRef {
    /// The object's name, in the same namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}
