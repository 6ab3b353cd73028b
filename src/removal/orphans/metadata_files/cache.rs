//! Caches a summary of each metadata file in the state location, so that a file is read only once.
//!
//! The cache stores facts about files and no conclusions, so it stays valid when the table's
//! history changes. It only saves time, so a cache that cannot be read or written never fails a
//! task.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ListedFile, MetadataContent};
use crate::common::Error;
use crate::common::location::Location;
use crate::removal::guards;
use crate::removal::orphans::ScanContext;
use crate::storage::FileStat;
use crate::storage::record::RecordFormat;

/// This is enough for about 15,000 files. Any further files are read by every run.
const MAX_RECORD_BYTES: usize = 6 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The keys are the files' locations.
    files: BTreeMap<String, Cached>,
}

impl RecordFormat for Record {
    const NAME: &str = "cache of metadata files";
    const REMEDY: &str = "delete it";
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cached {
    size: i64,
    modified_micros: i64,
    content: MetadataContent,
}

pub struct Cache {
    location: Location,
    /// The stored entries that this run has not used. They are left out of the next record.
    unused: Record,
    used: Record,
    used_bytes: usize,
    has_new_entries: bool,
}

impl Cache {
    pub async fn load(context: &dyn ScanContext, location: Location) -> Self {
        let connection = &context.handle().connection;
        let stored = connection
            .stores()
            .read_record::<Record>(&location)
            .await
            .unwrap_or_else(|error| {
                tracing::debug!(
                    "The metadata files are read again. {}",
                    connection.to_failure(&error).message
                );
                None
            });
        let unused = stored.unwrap_or_default();
        Self {
            location,
            unused,
            used: Record::default(),
            used_bytes: 0,
            has_new_entries: false,
        }
    }

    /// Returns the cached content, or `None` if there is none or if the file's size or modification
    /// time has changed.
    pub fn get(&self, file: &ListedFile) -> Option<&MetadataContent> {
        let key = file.location.to_string();
        let cached = self
            .used
            .files
            .get(&key)
            .or_else(|| self.unused.files.get(&key))?;
        let is_unchanged = file.stat
            == Some(FileStat {
                size: cached.size,
                modified_micros: cached.modified_micros,
            });
        is_unchanged.then_some(&cached.content)
    }

    /// Adds the file to the record that will be saved, if there is room.
    pub fn insert(&mut self, file: &ListedFile, content: &MetadataContent) {
        let Some(FileStat {
            size,
            modified_micros,
        }) = file.stat
        else {
            return;
        };
        let is_new = self.get(file) != Some(content);
        let key = file.location.to_string();
        let cached = Cached {
            size,
            modified_micros,
            content: content.clone(),
        };
        let Ok(json) = serde_json::to_vec(&(&key, &cached)) else {
            return;
        };
        if self.used_bytes + json.len() <= MAX_RECORD_BYTES {
            self.used_bytes += json.len();
            self.has_new_entries |= is_new;
            self.unused.files.remove(&key);
            self.used.files.insert(key, cached);
        }
    }

    /// Writes the record if it has new entries, except in a dry run.
    pub async fn save(&self, context: &dyn ScanContext) {
        if !self.has_new_entries || context.is_dry_run() {
            return;
        }
        if let Err(error) = self.write(context).await {
            let message = context.handle().connection.to_failure(&error).message;
            tracing::warn!("The next run has to read the same metadata files again. {message}");
        }
    }

    async fn write(&self, context: &dyn ScanContext) -> Result<(), Error> {
        let connection = &context.handle().connection;
        guards::check_allowed(connection, &self.location).await?;
        connection
            .stores()
            .write_record(&self.location, &self.used)
            .await
    }
}
