//! Caches when each run's trash comes due, so that a task reads only the records of new runs and of
//! those that are due.
//!
//! The cache can only postpone the reading of a record, and never causes a deletion. A cache that
//! cannot be read or written therefore fails no task.

use std::collections::BTreeMap;
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::catalog::Connection;
use crate::common::location::Location;
use crate::removal::guards;
use crate::state::StateLocation;
use crate::storage::record::RecordFormat;
use crate::table::TableIdentity;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    table_uuid: Option<String>,
    /// The time of the first batch of each run, by the run's folder.
    runs: BTreeMap<String, DateTime<Utc>>,
}

impl RecordFormat for Record {
    const NAME: &str = "cache of the trash";
    const REMEDY: &str = "delete it";
}

pub struct DueTimes {
    file: Location,
    stored: Record,
    /// The time that the task compares with. It is `None` if the cache is not used.
    due_by: Option<SystemTime>,
}

impl DueTimes {
    pub async fn load(
        connection: &Connection,
        table: &TableIdentity,
        due_by: Option<SystemTime>,
    ) -> Self {
        let file = StateLocation::of(connection, table).trash_cache();
        let mut stored = Record {
            table_uuid: table.uuid.clone(),
            runs: BTreeMap::new(),
        };
        if due_by.is_some()
            && let Ok(Some(record)) = connection.stores().read_record::<Record>(&file).await
            && record.table_uuid == table.uuid
        {
            stored = record;
        }
        Self {
            file,
            stored,
            due_by,
        }
    }

    /// Returns when the run in `folder` comes due, if it is known not to be due yet.
    pub fn known_later_time(&self, folder: &Location) -> Option<DateTime<Utc>> {
        let time = *self.stored.runs.get(&folder.to_string())?;
        (SystemTime::from(time) > self.due_by?).then_some(time)
    }

    pub async fn save(&self, connection: &Connection, runs: BTreeMap<String, DateTime<Utc>>) {
        if self.due_by.is_none() || runs == self.stored.runs {
            return;
        }
        let record = Record {
            table_uuid: self.stored.table_uuid.clone(),
            runs,
        };
        let write = async {
            guards::check_allowed(connection, &self.file).await?;
            connection.stores().write_record(&self.file, &record).await
        };
        if let Err(error) = write.await {
            let message = connection.to_failure(&error).message;
            tracing::warn!("The next run has to read all records of the trash again. {message}");
        }
    }
}
