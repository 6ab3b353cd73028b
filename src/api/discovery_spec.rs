//! A Catalog's `spec.discovery`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_default, nulls};

/// Makes a Table for each table in the catalog, and removes it when the table is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Discovery {
    /// When set, an identifier must match one of these globs, such as sales.*.
    #[serde(
        default,
        deserialize_with = "nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    #[schemars(length(min = 1))]
    pub include: Option<Vec<String>>,
    /// An identifier that matches one of these is left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// Labels for the Tables, which policies select them by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
}
