//! A reference from one resource to another in the same namespace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reference to an object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LocalRef {
    /// The name of the object, which must be in the same namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}
