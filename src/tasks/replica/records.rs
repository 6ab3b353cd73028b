//! A replica's records in its state location. `docs/copies.md` describes the layout, which may only grow.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::location::Location;
use crate::api::replica::time_of;
use crate::api::{Failure, PrefixPair, Reason, ReplicaOrigin};
use crate::catalog::{Connection, Home};
use crate::storage::Stores;

const FORMAT_VERSION: u32 = 1;

/// Says that this place is a replica's. It is written before any of its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub table_uuid: Option<String>,
    pub location: String,
    pub source_location: String,
    /// The name that it has in its catalog, or would get in one.
    pub identifier: Option<String>,
    /// Otherwise it is a directory in Hadoop's layout.
    pub in_catalog: bool,
    pub latest: Option<Publication>,
}

/// The last version that is known to have been published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    pub metadata_location: String,
    pub source_version: String,
    pub source_updated_ms: i64,
}

/// Written before a version is published, under its fingerprint: a table that shows it has been written by us alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub prefixes: Vec<PrefixPair>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Promotion {
    promoted_at: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

pub struct Records<'a> {
    stores: &'a Stores,
    folder: Location,
}

impl<'a> Records<'a> {
    pub fn of(connection: &'a Connection, home: &Home) -> Self {
        Self::at(connection, &connection.state_location(home))
    }

    pub fn at(connection: &'a Connection, state_location: &Location) -> Self {
        Self { stores: connection.stores(), folder: state_location.join("replica") }
    }

    async fn read<T: DeserializeOwned>(&self, file: &Location) -> Result<Option<T>, Failure> {
        let Some(content) = self.stores.read_if_present(file).await? else { return Ok(None) };
        match serde_json::from_slice::<Stored<T>>(&content) {
            Ok(stored) if stored.format_version <= FORMAT_VERSION => Ok(Some(stored.content)),
            _ => Err(Reason::ReadFailed.because(format!(
                "The replica record {file} is damaged, or from a newer Lakewarden. Upgrade, or restore it."
            ))),
        }
    }

    async fn write(&self, file: &Location, content: impl Serialize) -> Result<(), Failure> {
        let json = serde_json::to_vec(&Stored { format_version: FORMAT_VERSION, content });
        self.stores.write(file, &json.map_err(|error| Reason::WriteFailed.because(error.to_string()))?).await
    }

    pub async fn record(&self) -> Result<Option<Record>, Failure> {
        self.read(&self.folder.join("record.json")).await
    }

    pub async fn set_record(&self, record: &Record) -> Result<(), Failure> {
        self.write(&self.folder.join("record.json"), record).await
    }

    /// A file of its own, so that no copy which is still running can undo it.
    pub fn promotion(&self) -> Location {
        self.folder.join("promoted.json")
    }

    pub async fn is_promoted(&self) -> Result<bool, Failure> {
        Ok(self.read::<Promotion>(&self.promotion()).await?.is_some())
    }

    pub async fn promote(&self) -> Result<(), Failure> {
        self.write(&self.promotion(), Promotion { promoted_at: chrono::Utc::now().to_rfc3339() }).await
    }

    fn signature_file(&self, fingerprint: &str) -> Location {
        self.folder.join(&format!("versions/{fingerprint}.json"))
    }

    pub async fn signature(&self, fingerprint: &str) -> Result<Option<Signature>, Failure> {
        self.read(&self.signature_file(fingerprint)).await
    }

    pub async fn sign(&self, fingerprint: &str, prefixes: &[PrefixPair]) -> Result<(), Failure> {
        self.write(&self.signature_file(fingerprint), Signature { prefixes: prefixes.to_vec() }).await
    }

    pub async fn forget(&self, fingerprint: &str) -> Result<(), Failure> {
        self.stores.discard(&self.signature_file(fingerprint)).await
    }

    /// Holds the lists of files that publications have left behind.
    pub fn retired(&self) -> Location {
        self.folder.join("retired")
    }

    /// `None` for a table that never was a replica.
    pub async fn origin(&self) -> Result<Option<ReplicaOrigin>, Failure> {
        let Some(Record { source_location, latest, .. }) = self.record().await? else { return Ok(None) };
        Ok(Some(ReplicaOrigin {
            source_location,
            source_update_time: latest.as_ref().and_then(|latest| time_of(latest.source_updated_ms)),
            source_version: latest.map(|latest| latest.source_version),
            promoted: self.is_promoted().await?,
        }))
    }
}
