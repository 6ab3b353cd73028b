//! A Catalog's `spec.discovery`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_default, nulls};

/// Selects the tables for which the operator creates a Table. The operator removes a Table when its
/// table no longer exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Discovery {
    /// If this is set, a table is discovered only if its whole identifier matches one of these
    /// globs, such as `sales.*`. By default, every table is discovered.
    #[serde(
        default,
        deserialize_with = "nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    #[schemars(length(min = 1))]
    pub include: Option<Vec<String>>,
    /// A table is not discovered if its identifier matches one of these globs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// The labels to put on each discovered Table, so that policies can select it. Each Table also
    /// gets the label `lakewarden.io/discovered-by`. The Catalog's own labels are not copied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The labels whose values come from table properties, such as `{tier: owner.tier}`. Anybody
    /// who can alter a table can then choose its policies. If a table does not set the property,
    /// the value in `labels` applies, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels_from_properties: BTreeMap<String, String>,
}
