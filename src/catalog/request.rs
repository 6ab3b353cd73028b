//! The one conditional request that makes a commit, for each kind of catalog.

use std::io::Write;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{LoadedTable, Source, TableHandle, filesystem};
use crate::api::location::{Location, StoreId};
use crate::api::{Failure, Reason, names};
use crate::iceberg::FormatError;
use crate::iceberg::change::Change;
use crate::iceberg::metadata::{self, METADATA_PATH, TableMetadata, hadoop_version};

/// Part of a stored intent, so it may only grow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    /// Moves the catalog's pointer to `file`, if it is still at the base.
    Swap { table: String, file: String },
    /// Creates `file`, the next version in Hadoop's layout, as a copy of `staged`, if it is absent.
    NextVersion { file: String, staged: String, sha256: String, updated_ms: i64 },
    /// A REST table update. `premises` is a digest of what it was planned from and cannot assert.
    Update { table: String, body: serde_json::Value, premises: String },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Swap,
    NextVersion,
    Update,
}

/// What came back. Something on the way may have sent the request twice, so only `Accepted` is believed as it is.
#[derive(Debug)]
pub enum Answer {
    Accepted,
    /// Its condition did not hold.
    Conflict(String),
    /// It was turned down for good.
    Rejected(String),
    /// It may have landed, or may yet.
    Unclear(String),
}

impl Answer {
    pub(super) fn wrong_protocol() -> Self {
        Self::Rejected("the request was made for another kind of catalog".to_owned())
    }
}

/// A new tag or a longer retention passes every assertion that REST has, but makes sending again unsafe.
pub fn premises(metadata: &TableMetadata) -> String {
    let properties =
        metadata.properties.iter().filter(|(key, _)| key.starts_with("history.") || key.starts_with("gc."));
    names::digest(&[&serde_json::json!([metadata.refs(), properties.collect::<Vec<_>>()]).to_string()])
}

impl TableHandle {
    fn protocol(&self) -> Protocol {
        match &self.source {
            Source::Catalog(_) => self.connection.0.catalog.protocol(),
            Source::Storage(_) => Protocol::NextVersion,
        }
    }

    fn name(&self) -> String {
        match &self.source {
            Source::Catalog(identifier) => identifier.to_string(),
            Source::Storage(location) => location.to_string(),
        }
    }

    /// Whether `request` was made for this entry of this kind of catalog. One table can be registered twice.
    pub(crate) fn can_judge(&self, request: &Request) -> bool {
        match request {
            Request::Swap { table, .. } => self.protocol() == Protocol::Swap && *table == self.name(),
            Request::NextVersion { .. } => self.protocol() == Protocol::NextVersion,
            Request::Update { table, .. } => self.protocol() == Protocol::Update && *table == self.name(),
        }
    }

    /// Refuses a commit that another writer could overwrite. Otherwise says where its metadata would go.
    pub(crate) fn commit_directory(&self, base: &LoadedTable) -> Result<Location, Failure> {
        let own = base.location.join("metadata");
        if self.protocol() != Protocol::NextVersion {
            return Ok(base.metadata.path_property(METADATA_PATH, &base.metadata_location)?.unwrap_or(own));
        }
        if own.store_id() != StoreId::Local && !self.connection.0.conditional_writers {
            return Err(Reason::UnsafeCommit.because(format!(
                "{} has no catalog to order its commits, and Spark's default writers would overwrite ours on an object \
                 store. If every writer uses put-if-absent, set conditionalWriters: true on the Catalog.",
                base.location
            )));
        }
        Ok(own)
    }

    /// Writes the file that the request needs. No reader sees it until the request lands.
    pub(crate) async fn prepare(
        &self,
        base: &LoadedTable,
        change: &Change,
        marker: &str,
        staged: &Location,
    ) -> Result<Request, Failure> {
        let (protocol, table, stores) = (self.protocol(), self.name(), self.connection.stores());
        if protocol == Protocol::Update {
            let body = change.rest_request(&base.metadata, marker);
            return Ok(Request::Update { table, body, premises: premises(&base.metadata) });
        }
        let (base_name, directory) = (base.metadata_location.name(), self.commit_directory(base)?);
        let updated_ms = chrono::Utc::now().timestamp_millis().max(base.metadata.last_updated_ms.saturating_add(1));
        let codec = base.metadata.properties.get("write.metadata.compression-codec");
        let is_gzipped = codec.is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"));
        let extension = if is_gzipped { "gz.metadata.json" } else { "metadata.json" };

        let old = stores.read(&base.metadata_location).await?;
        let encode = || {
            let new = change.apply(&base.versioned(), &metadata::json_of(base_name, &old)?, updated_ms);
            let new = new.map_err(FormatError::damaged)?;
            TableMetadata::parse(&new)?;
            if !is_gzipped {
                return Ok(new);
            }
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            gzip.write_all(&new).and_then(|()| gzip.finish()).map_err(FormatError::damaged)
        };
        let content = Bytes::from(encode().map_err(|error| error.in_file(&base.metadata_location))?);

        if protocol == Protocol::Swap {
            let number = base_name.split_once('-').and_then(|(number, _)| number.parse::<u32>().ok());
            let number = number.map_or(0, |number| u64::from(number) + 1);
            let file = directory.join(&format!("{number:05}-{}.{extension}", uuid::Uuid::new_v4()));
            stores.write(&file, &content).await?;
            return Ok(Request::Swap { table, file: file.to_string() });
        }
        let version = hadoop_version(base_name).unwrap_or_default().saturating_add(1);
        stores.write(staged, &content).await?;
        Ok(Request::NextVersion {
            file: directory.spell(&format!("v{version}.{extension}")),
            staged: staged.to_string(),
            sha256: names::digest_bytes(&content),
            updated_ms,
        })
    }

    /// Sends it once. `base` is the metadata location that it was made from.
    pub(crate) async fn send(&self, base: &str, request: &Request) -> Answer {
        let stores = self.connection.stores();
        match &self.source {
            Source::Catalog(identifier) => self.connection.0.catalog.send(identifier, base, request, stores).await,
            Source::Storage(_) => filesystem::create_version(request, stores).await,
        }
    }

    /// Tidies up after a commit that is known to have landed. Readers do not depend on it.
    pub(crate) async fn landed(&self, request: &Request) {
        if let Request::NextVersion { file, .. } = request
            && let Err(failure) = filesystem::advance_hint(file, self.connection.stores()).await
        {
            tracing::warn!("The version hint is stale. {}", self.connection.redact(&failure.message));
        }
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Accepted => formatter.write_str("it was accepted"),
            Self::Conflict(text) | Self::Rejected(text) | Self::Unclear(text) => formatter.write_str(text),
        }
    }
}
