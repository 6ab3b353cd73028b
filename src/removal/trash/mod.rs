//! Files that have left their table and can still come back. `docs/reference/state-location.md` describes the layout, which may only grow.

mod empty;
mod former;
mod runs;
mod stow;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use self::empty::{Due, DueBatches};
pub use self::former::locations_in_paths;
pub use self::runs::Runs;
pub use self::stow::{Original, Stowed, Stower, Takes, Trash};
use crate::common::Error;
use crate::common::location::Location;
use crate::state::trash::{batch_folder, batch_number, batch_record, copy_name};
use crate::storage::record::{Format, unusable};
use crate::storage::{Entry, EntryKind, Stores};

/// Written before any of its files is copied, so a file that it names may never have come.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub table_uuid: Option<String>,
    pub table_location: String,
    /// The version of the table by which the files were judged. Older records lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata_location: Option<String>,
    pub trashed_at: chrono::DateTime<chrono::Utc>,
    pub due_at: chrono::DateTime<chrono::Utc>,
    /// Each one's copy is named by its place in this list.
    pub files: Vec<Origin>,
}

impl Format for Record {
    const NAME: &str = "trash record";
    const WAY_OUT: &str =
        "remove it and the folder of the same name, whose files are kept until then";
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub path: String,
    pub size: i64,
}

/// The files that were copied together. A batch has one record and one folder in a run's trash.
#[derive(Clone)]
pub struct Batch {
    pub folder: Location,
    /// Set if the table's directory may have been moved since. Files then belong under this location, and no longer
    /// under the one in the record.
    pub moved_to: Option<Location>,
}

impl Batch {
    fn at(folder: Location) -> Self {
        Self {
            folder,
            moved_to: None,
        }
    }

    /// In the order in which they were written.
    pub async fn of_run(stores: &Stores, run: &Location) -> Result<Vec<Self>, Error> {
        let number = |entry: &Entry| batch_number(&entry.key);
        let mut numbers: Vec<u64> = stores
            .children(run)
            .await?
            .iter()
            .filter_map(number)
            .collect();
        numbers.sort_unstable();
        Ok(numbers
            .iter()
            .map(|number| Self::at(batch_folder(run, *number)))
            .collect())
    }

    fn record_file(&self) -> Location {
        batch_record(&self.folder)
    }

    pub fn copy(&self, index: usize) -> Location {
        self.folder.join(&copy_name(index))
    }

    /// With each file's origin. `None` if it has been emptied meanwhile.
    pub async fn read(&self, stores: &Stores) -> Result<Option<(Record, Vec<Location>)>, Error> {
        let Some(record) = stores.read_record::<Record>(&self.record_file()).await? else {
            return Ok(None);
        };
        let origins = record
            .files
            .iter()
            .map(|file| Location::parse(&file.path).ok().filter(|_| file.size >= 0));
        let mut origins: Vec<Location> = origins
            .collect::<Option<_>>()
            .ok_or_else(|| unusable::<Record>(&self.record_file()))?;
        if let (Some(new), Ok(old)) = (&self.moved_to, Location::parse(&record.table_location))
            && !new.same_place(&old)
        {
            for origin in &mut origins {
                if let Some(moved) = old.key_of(&origin.as_ref()).map(|key| new.join(key)) {
                    *origin = moved;
                }
            }
        }
        Ok(Some((record, origins)))
    }

    /// The size of each file in the folder, by its name.
    pub async fn contents(&self, stores: &Stores) -> Result<HashMap<String, i64>, Error> {
        let listed = stores.described_children(&self.folder).await?;
        let files = listed
            .into_iter()
            .filter(|entry| entry.kind == EntryKind::File);
        Ok(files
            .filter_map(|entry| Some((entry.key, entry.stat?.size)))
            .collect())
    }
}
