//! Builds the metadata file and the request of a commit to an Iceberg table.

use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::destination::metadata_directory;
use super::protocol::{
    LockedSwap, MetadataFile, NewRequest, NextVersion, PointerSwap, Registration, ResendRule,
    RestUpdate,
};
use crate::catalog::TableHandle;
use crate::catalog::request::{CommitApi, UpdateRequest};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::change::{COMMIT_MARKER, Change, NewSnapshot, append_to_metadata_log};
use crate::iceberg::metadata::{self, TableMetadata, hadoop_version};
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::iceberg::{FormatError, updates};

const COMPRESSION_CODEC: &str = "write.metadata.compression-codec";

/// What a commit does to an Iceberg table.
#[derive(Clone, Copy)]
pub enum Proposal<'a> {
    /// Applies a change to the table's metadata.
    Change {
        base: &'a IcebergTable,
        change: &'a Change,
    },
    /// Replaces the table's metadata with `next`. Without a base, this creates the table.
    Publish {
        base: Option<&'a Version>,
        next: &'a Version,
        /// The id in the new file's name. The caller chooses it, so as to know the name in advance.
        file_id: Uuid,
        /// In Hadoop's layout, a new table's first version gets the number after this one. It is 0
        /// unless another tool has copied metadata files into the directory.
        seeded_version: u64,
    },
}

impl<'a> Proposal<'a> {
    pub(super) fn base(self) -> Option<&'a IcebergTable> {
        match self {
            Self::Change { base, .. } => Some(base),
            Self::Publish { base, .. } => base.map(|base| &base.table),
        }
    }

    /// Returns the version whose location and properties the commit follows.
    pub(super) fn subject(self) -> &'a IcebergTable {
        match self {
            Self::Change { base, .. } => base,
            Self::Publish { next, .. } => &next.table,
        }
    }

    /// Returns the snapshot that Lakewarden has written for this commit, if there is one.
    pub(super) fn new_snapshot(self) -> Option<&'a NewSnapshot> {
        match self {
            Self::Change { change, .. } => change.added.as_ref(),
            Self::Publish { .. } => None,
        }
    }

    /// Returns the UUID that the table has whether or not the commit lands.
    ///
    /// There is none if the commit creates the table, or replaces a table with another UUID.
    pub(super) fn lasting_uuid(self) -> Option<&'a String> {
        let before = self.base()?.metadata.table_uuid.as_ref();
        let after = self.subject().metadata.table_uuid.as_ref();
        after.filter(|_| before == after)
    }

    /// Fails if the table is in a REST catalog that does not take this commit, or if the change
    /// cannot be expressed as REST updates.
    pub async fn check_can_be_sent(self, table: &TableHandle) -> Result<(), Error> {
        let Some(CommitApi::Update(catalog)) = table.catalog_entry().map(|entry| entry.api) else {
            return Ok(());
        };
        if self.base().is_none() {
            return catalog.check_supports(UpdateRequest::Register).await;
        }
        if let Self::Publish {
            base: Some(base),
            next,
            ..
        } = self
        {
            // The request is discarded, so its marker does not matter.
            rest_updates_between(table, base, next, "unsent")?;
        }
        catalog.check_supports(UpdateRequest::Update).await
    }

    /// Returns the location of the new metadata file, for the case that Lakewarden writes it.
    pub fn new_file_location(self, table: &TableHandle) -> Result<Location, Error> {
        let codec = self.subject().metadata.properties.get(COMPRESSION_CODEC);
        let extension = if codec.is_some_and(|codec| codec.eq_ignore_ascii_case("gzip")) {
            "gz.metadata.json"
        } else {
            "metadata.json"
        };
        let stem = match table.catalog_entry() {
            Some(_) => self.stem_in_catalog(),
            None => self.stem_in_hadoop_layout(),
        };
        Ok(metadata_directory(table, self.subject())?.join(&format!("{stem}.{extension}")))
    }

    /// Returns `v<N>`, where `N` is the next version.
    fn stem_in_hadoop_layout(self) -> String {
        let previous = match self {
            Self::Publish {
                base: None,
                seeded_version,
                ..
            } => Some(seeded_version),
            _ => self.base_file_name().and_then(hadoop_version),
        };
        format!("v{}", previous.unwrap_or(0).saturating_add(1))
    }

    /// Returns `<number>-<UUID>`, as Java names a metadata file.
    fn stem_in_catalog(self) -> String {
        let previous = self
            .base_file_name()
            .and_then(|name| name.split_once('-'))
            .and_then(|(number, _)| number.parse::<u32>().ok());
        let number = previous.map_or(0, |previous| u64::from(previous) + 1);
        let id = match self {
            Self::Change { .. } => host::unique_id(),
            Self::Publish { file_id, .. } => file_id,
        };
        format!("{number:05}-{id}")
    }

    fn base_file_name(self) -> Option<&'a str> {
        self.base().map(|base| base.metadata_location.name())
    }

    /// Chooses the commit protocol, and builds its request and the file that it needs.
    ///
    /// `marker` identifies the attempt, and `staged` is where it may keep a copy of the file.
    pub(super) async fn build_request<'t>(
        self,
        table: &'t TableHandle,
        resend_rule: ResendRule,
        marker: &str,
        staged: &Location,
        stop: &'t CancellationToken,
    ) -> Result<NewRequest<'t>, Error> {
        let stores = table.connection.stores();
        let made_ms = host::utc_now().timestamp_millis();
        let Some(entry) = table.catalog_entry() else {
            let file = self.build_file(table, None).await?;
            return Ok(NextVersion::new_request(file, staged, stores, stop));
        };
        let name = entry.identifier;
        match (entry.api, self) {
            (api, Self::Publish { base: None, .. }) => {
                // A REST server may store a registered table's metadata under another name, so
                // only a marker can identify the commit.
                let marker = match api {
                    CommitApi::Update(_) => Some(marker),
                    CommitApi::Pointer { .. } => None,
                };
                let file = self.build_file(table, marker).await?;
                let pointer = file.location.to_string();
                let request = Registration::new_request(entry, pointer, made_ms, stores, stop);
                Ok(request.with_file(file.location, file.content))
            }
            (CommitApi::Update(catalog), Self::Change { base, change }) => {
                let body = change.rest_request(&base.metadata, marker);
                let update = RestUpdate::new(name, body, resend_rule, &base.metadata, made_ms);
                Ok(update.into_new_request(catalog, name, stop))
            }
            (
                CommitApi::Update(catalog),
                Self::Publish {
                    base: Some(base),
                    next,
                    ..
                },
            ) => {
                let body = rest_updates_between(table, base, next, marker)?;
                let update =
                    RestUpdate::new(name, body, resend_rule, &base.table.metadata, made_ms);
                Ok(update.into_new_request(catalog, name, stop))
            }
            (
                CommitApi::Pointer { catalog, locks },
                Self::Change { base, .. }
                | Self::Publish {
                    base: Some(Version { table: base, .. }),
                    ..
                },
            ) => {
                let file = self.build_file(table, None).await?;
                let old = base.pointer.clone();
                let new = file.location.to_string();
                let request =
                    match locks.filter(|locks| locks.requires_lock(&base.metadata.properties)) {
                        Some(locks) => {
                            LockedSwap::new_request(locks, name, old, new, marker.to_owned(), stop)
                        }
                        None => PointerSwap::new_request(catalog, name, old, new, stop),
                    };
                Ok(request.with_file(file.location, file.content))
            }
        }
    }

    /// Builds the new metadata file. A `marker` is stored in its properties.
    async fn build_file(
        self,
        table: &TableHandle,
        marker: Option<&str>,
    ) -> Result<MetadataFile, Error> {
        let subject = self.subject();
        let (fields, earliest_ms) = match self {
            Self::Change { base, change } => {
                let json = base.json(table.connection.stores()).await?;
                let fields = change.apply(&base.metadata_and_location(), &json);
                let now_ms = host::utc_now().timestamp_millis();
                // Java refuses metadata that is over a minute older than its last snapshot.
                let added = change.added.as_ref();
                let earliest_ms = added.map_or(now_ms, |added| added.timestamp_ms.max(now_ms));
                (fields, earliest_ms)
            }
            Self::Publish { base, next, .. } => (
                published_metadata(base, next),
                subject.metadata.last_updated_ms,
            ),
        };
        // The times in the metadata log must increase, whatever the writers' clocks say.
        let updated_ms = match self.base() {
            Some(base) => earliest_ms.max(base.metadata.last_updated_ms.saturating_add(1)),
            None => earliest_ms,
        };
        let location = self.new_file_location(table)?;
        let content = fields
            .and_then(|fields| encode_metadata(fields, updated_ms, marker, location.name()))
            .map_err(|error| error.in_file(&subject.metadata_location))?;
        Ok(MetadataFile {
            location,
            content: content.into(),
            updated_ms,
        })
    }
}

fn encode_metadata(
    mut fields: RawObject,
    updated_ms: i64,
    marker: Option<&str>,
    file_name: &str,
) -> Result<Vec<u8>, FormatError> {
    fields.set("last-updated-ms", &updated_ms)?;
    if let Some(marker) = marker {
        let mut properties: RawObject = fields.get("properties")?.unwrap_or_default();
        properties.set(COMMIT_MARKER, marker)?;
        fields.set("properties", &properties)?;
    }
    let json = fields.to_json()?;
    // Metadata that Lakewarden could not read back must never be committed.
    TableMetadata::parse(&json)?;
    metadata::encode_metadata_file(file_name, json)
}

/// Returns the metadata of `next` with the metadata log that the replica must have.
///
/// That log lists the replica's own earlier versions. It lists neither the source's versions, nor
/// those of another table that the replica replaces.
fn published_metadata(base: Option<&Version>, next: &Version) -> Result<RawObject, FormatError> {
    let base = base.filter(|base| base.table.identity().is_same_table(&next.table.identity()));
    let earlier_log = match base {
        Some(base) => RawObject::parse(&base.json)?.0.remove_entry("metadata-log"),
        None => None,
    };
    let mut fields = RawObject::parse(&next.json)?;
    fields.set("metadata-log", &Vec::<&RawValue>::new())?;
    fields.0.extend(earlier_log);
    // If the same run has committed to the source, the source's marker could be mistaken for that
    // of a commit to the replica.
    fields.edit("properties", |properties: &mut RawObject| {
        properties.0.remove(COMMIT_MARKER);
        Ok(())
    })?;
    if let Some(base) = base {
        let max_length = next.table.metadata.max_previous_versions();
        append_to_metadata_log(&mut fields, &base.table.metadata_and_location(), max_length)?;
    }
    Ok(fields)
}

/// Builds the body of the REST request that turns `base` into `next`.
fn rest_updates_between(
    table: &TableHandle,
    base: &Version,
    next: &Version,
    marker: &str,
) -> Result<Value, Error> {
    updates::request(&base.details()?, &next.details()?, marker).map_err(|obstacle| {
        Error::new(
            ErrorKind::TargetDiverged,
            format!(
                "The REST protocol has no updates that turn {} into the source's version.",
                table.name()
            ),
        )
        .with_source(obstacle)
        .with_hint(
            "Drop it from that catalog without purging, and copy again with onDiverged: Replace.",
        )
    })
}
