//! Reads and writes Lakewarden's own small JSON files, each of which has a `formatVersion`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Stores;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// A type that is stored as a versioned JSON record.
pub trait RecordFormat: Serialize + DeserializeOwned {
    /// The version that is written, which is also the newest that can be read.
    const VERSION: u32 = 1;
    /// The name of this kind of record in messages, such as "trash record".
    const NAME: &str;
    /// The remedy for a damaged record. It completes the sentence "Upgrade Lakewarden, or ...".
    const REMEDY: &str = "restore it";
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn encode<T: RecordFormat>(content: &T) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(&Versioned {
        format_version: T::VERSION,
        content,
    })
    .map_err(|error| {
        let message = format!("Cannot encode the {} as JSON.", T::NAME);
        Error::new(ErrorKind::WriteFailed, message).with_source(error)
    })
}

/// Returns `None` if the record is damaged, or has a newer format version than `T` supports.
pub fn decode<T: RecordFormat>(json: &[u8]) -> Option<T> {
    let header: Versioned<()> = serde_json::from_slice(json).ok()?;
    if header.format_version > T::VERSION {
        return None;
    }
    serde_json::from_slice(json).ok()
}

/// Returns the error for a record that [`decode`] rejects.
pub fn undecodable_record_error<T: RecordFormat>(file: &Location) -> Error {
    let message = format!(
        "The {} {file} is damaged, or was written by a newer version of Lakewarden.",
        T::NAME
    );
    Error::new(ErrorKind::ReadFailed, message)
        .with_hint(format!("Upgrade Lakewarden, or {}.", T::REMEDY))
}

impl Stores {
    /// Reads a record. Returns `None` if the file does not exist, and fails if it cannot be
    /// decoded.
    pub async fn read_record<T: RecordFormat>(&self, file: &Location) -> Result<Option<T>, Error> {
        let Some(json) = self.read_if_present(file).await? else {
            return Ok(None);
        };
        let record = decode(&json).ok_or_else(|| undecodable_record_error::<T>(file))?;
        Ok(Some(record))
    }

    /// Writes a record, and replaces the file if it exists.
    pub async fn write_record<T: RecordFormat>(
        &self,
        file: &Location,
        content: &T,
    ) -> Result<(), Error> {
        self.write(file, &encode(content)?).await
    }
}
