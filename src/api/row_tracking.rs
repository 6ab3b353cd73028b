use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Verdict;
use super::{Reason, is_default};

/// The state of a table's row ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RowTrackingStatus {
    /// Whether writers assign ids to the rows that they add.
    pub supported: bool,
    /// Whether every row has an id, so that readers may rely on the ids.
    pub enabled: bool,
    /// The highest id that has been assigned, if any has. For an Iceberg table, it is `next-row-id`
    /// minus one.
    #[serde(skip_serializing_if = "is_default")]
    pub high_water_mark: Option<i64>,
}

impl RowTrackingStatus {
    pub(super) fn verdict(&self) -> Verdict {
        let mark = self
            .high_water_mark
            .map_or("No id has been given".to_owned(), |id| {
                format!("The highest id is {id}")
            });
        if self.enabled {
            Verdict::yes(
                Reason::RowTrackingEnabled,
                format!("Rows have ids. {mark}."),
            )
        } else if self.supported {
            let message = format!(
                "New rows get ids, but older ones may lack them. {mark}. Run enableRowTracking."
            );
            Verdict::no(Reason::RowTrackingNotEnabled, message)
        } else {
            let message = "Rows have no ids. Delta gets them by enableRowTracking, and Iceberg with format version 3.";
            Verdict::no(Reason::RowTrackingNotSupported, message)
        }
    }
}
