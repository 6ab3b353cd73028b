//! The table formats that Lakewarden maintains.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A table format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum TableFormat {
    /// Apache Iceberg, format versions 1 to 3.
    #[default]
    Iceberg,
    /// Delta Lake.
    Delta,
}
