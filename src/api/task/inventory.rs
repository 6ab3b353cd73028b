//! The options and the result of `updateInventory`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::text::counted;

/// The options of `updateInventory`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UpdateInventorySpec {
    /// How much detail to record. `File` reads the manifests or the log, which give sizes, row
    /// counts, partitions and column statistics. `RowGroup` also reads the footer of each Parquet
    /// file in a changed segment, with two requests for each file, and fails if a footer cannot be
    /// read. The default is `File`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: InventoryLevel,
    /// If this is true, the task also stores each column's minimum and maximum, which are values
    /// from the table's rows. They are never stored for a column whose metrics the table has turned
    /// off. The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub column_bounds: bool,
}

/// The smallest kind of unit that `updateInventory` records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum InventoryLevel {
    /// Records what the table's own metadata says about each file.
    #[default]
    File,
    /// Also records what the Parquet footers say about each row group.
    RowGroup,
}

/// What `updateInventory` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct UpdateInventoryResult {
    /// The number of inventory rows that were written. These are the table's own row, and all rows
    /// of its new and changed segments.
    pub overwritten_units: i64,
    /// The number of inventory rows that were deleted, because their segments no longer exist.
    pub deleted_units: i64,
}

impl Spec for UpdateInventorySpec {
    const NAME: &'static str = "updateInventory";

    type Settings = Self;
    type Output = UpdateInventoryResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Other,
            commits: Commits::Nowhere,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: None,
            shards: None,
        }
    }

    fn parse(&self, _problems: &mut Problems) -> Self::Settings {
        self.clone()
    }
}

impl Output for UpdateInventoryResult {
    fn sentence(&self, tense: Tense) -> String {
        let wrote = tense.verb("Wrote", "write");
        let deleted = match tense {
            Tense::Done => "deleted",
            Tense::DryRun => "delete",
        };
        format!(
            "{wrote} {} of the inventory, and {deleted} {}.",
            counted(self.overwritten_units, "unit"),
            self.deleted_units
        )
    }

    fn row(&self, tense: Tense) -> Row {
        let written = counted(self.overwritten_units, "unit");
        let deleted = self.deleted_units;
        Row::found(match tense {
            Tense::Done => format!("{written} written, {deleted} deleted"),
            Tense::DryRun => format!("{written} to write, {deleted} to delete"),
        })
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    fn amounts(&self) -> Amounts {
        Amounts::default()
    }

    fn drop_detail(&mut self, _detail: Detail) {}
}
