//! Where the trash is stored. `docs/reference/state-location.md` describes it for users.
//!
//! ```text
//! trash/
//!     inherited.json             the runs that the table left at its former locations
//!     <deletion>/<batch>.json    the record of one batch, which lists the original files
//!     <deletion>/<batch>/<n>     the copy of the file at position n in that list
//! ```

use super::{DeletionName, StateLocation};
use crate::common::location::Location;

const INHERITED_RUNS: &str = "inherited.json";

impl StateLocation {
    /// Returns the folder that holds one folder for each run that has used the trash.
    pub fn trash(&self) -> Location {
        self.0.join("trash")
    }

    /// Returns the folder of one run in the trash.
    pub fn trash_of(&self, deletion: &DeletionName) -> Location {
        self.trash().join(&deletion.0)
    }
}

pub fn inherited_runs(trash: &Location) -> Location {
    trash.join(INHERITED_RUNS)
}

pub fn is_inherited_runs(name: &str) -> bool {
    name == INHERITED_RUNS
}

pub fn batch_folder(run: &Location, number: u64) -> Location {
    run.join(&number.to_string())
}

pub fn batch_record(batch: &Location) -> Location {
    batch.with_path(&format!("{}.json", batch.path()))
}

/// Returns the batch's number, if a file with this name in a run's folder is a batch's record.
pub fn batch_number(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok()
}

pub fn run_of_batch(batch: &Location) -> Location {
    batch.join("..")
}

pub fn trash_of_batch(batch: &Location) -> Location {
    batch.join("../..")
}

/// Returns the name, in a batch's folder, of the copy of the file at this position in the record.
pub fn copy_name(index: usize) -> String {
    index.to_string()
}

/// Parses a name that [`copy_name`] has returned.
pub fn copy_index(name: &str) -> Option<usize> {
    name.parse().ok()
}
