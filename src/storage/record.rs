//! Small JSON files of our own, each with its format version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Stores;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

pub trait Format: Serialize + DeserializeOwned {
    const VERSION: u32 = 1;
    /// What messages call it.
    const NAME: &str;
    /// What to do about one that is damaged.
    const WAY_OUT: &str = "restore it";
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn encode<T: Format>(content: &T) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(&Versioned {
        format_version: T::VERSION,
        content,
    })
    .map_err(|error| Error::new(ErrorKind::WriteFailed, error.to_string()))
}

/// `None` if it is damaged, or of a later version.
pub fn decode<T: Format>(json: &[u8]) -> Option<T> {
    serde_json::from_slice::<Versioned<()>>(json)
        .ok()
        .filter(|found| found.format_version <= T::VERSION)?;
    serde_json::from_slice(json).ok()
}

pub fn unusable<T: Format>(file: &Location) -> Error {
    Error::new(
        ErrorKind::ReadFailed,
        format!(
            "The {} {file} is damaged, or from a newer Lakewarden. Upgrade, or {}.",
            T::NAME,
            T::WAY_OUT
        ),
    )
}

impl Stores {
    /// `None` if the file does not exist.
    pub async fn read_record<T: Format>(&self, file: &Location) -> Result<Option<T>, Error> {
        self.read_if_present(file)
            .await?
            .map(|json| decode(&json).ok_or_else(|| unusable::<T>(file)))
            .transpose()
    }

    pub async fn write_record<T: Format>(&self, file: &Location, content: &T) -> Result<(), Error> {
        self.write(file, &encode(content)?).await
    }
}
