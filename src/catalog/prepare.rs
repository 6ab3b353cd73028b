//! From what a commit should do to the request that does it, and the file which that needs.

use uuid::Uuid;

use super::TableHandle;
use super::request::{Protocol, Request, premises};
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind, digest, host};
use crate::iceberg::change::{COMMIT_MARKER, Change, log_version};
use crate::iceberg::metadata::{self, METADATA_PATH, TableMetadata, hadoop_version};
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::iceberg::{FormatError, updates};

#[derive(Clone, Copy)]
pub(crate) enum Proposal<'a> {
    Change {
        base: &'a IcebergTable,
        change: &'a Change,
    },
    /// Makes the table this version. Without a base, it creates the table.
    Publish {
        base: Option<&'a Version>,
        next: &'a Version,
        /// Goes into the new file's name, so that the caller can know that in advance.
        file_id: Uuid,
        /// In Hadoop's layout, a new table's first version comes after this one. It is 0 in an empty directory.
        seeded_version: u64,
    },
}

impl<'a> Proposal<'a> {
    pub fn base(self) -> Option<&'a IcebergTable> {
        match self {
            Self::Change { base, .. } => Some(base),
            Self::Publish { base, .. } => base.map(|base| &base.table),
        }
    }

    /// The table whose location and properties the commit goes by.
    pub fn subject(self) -> &'a IcebergTable {
        match self {
            Self::Change { base, .. } => base,
            Self::Publish { next, .. } => &next.table,
        }
    }
}

/// A replica's log holds its own versions, not the source's, and never another table's.
fn published(base: Option<&Version>, next: &Version) -> Result<RawObject, FormatError> {
    let base = base.filter(|base| {
        base.table.metadata.table_uuid == next.table.metadata.table_uuid
            && base.table.location.same_place(&next.table.location)
    });
    let log = base
        .map(|base| RawObject::parse(&base.json))
        .transpose()?
        .and_then(|mut old| old.0.remove_entry("metadata-log"));
    let mut fields = RawObject::parse(&next.json)?;
    fields.set("metadata-log", &[(); 0])?;
    fields.0.extend(log);
    // The source's marker could pass for that of a commit to the replica by the same run.
    fields.edit("properties", |properties: &mut RawObject| {
        properties.0.remove(COMMIT_MARKER);
        Ok(())
    })?;
    if let Some(base) = base {
        log_version(
            &mut fields,
            &base.table.versioned(),
            next.table.metadata.log_length(),
        )?;
    }
    Ok(fields)
}

impl TableHandle {
    /// Refuses a commit that another writer could overwrite. Otherwise says where its metadata would go.
    pub(crate) fn commit_directory(&self, base: &IcebergTable) -> Result<Location, Error> {
        let own = base.location.join("metadata");
        if self.protocol() != Protocol::NextVersion {
            return Ok(base
                .metadata
                .path_property(METADATA_PATH, &base.metadata_location)?
                .unwrap_or(own));
        }
        self.check_writers_are_conditional(&base.location)
            .map(|()| own)
    }

    /// For a table in `directory` that commits by creating its next version.
    pub(crate) fn check_writers_are_conditional(&self, directory: &Location) -> Result<(), Error> {
        if directory.store_id() != StoreId::Local
            && !self.connection.0.conditional_writers
            && !self.is_replica
        {
            return Err(Error::new(
                ErrorKind::UnsafeCommit,
                format!(
                    "{directory} has no catalog to order its commits, and Spark's default writers would overwrite ours on an object \
                 store. If every writer uses put-if-absent, set conditionalWriters: true on the Catalog."
                ),
            ));
        }
        Ok(())
    }

    /// The request's body, if the catalog's server writes the metadata itself. Refuses what that cannot be told.
    pub(crate) fn table_update(
        &self,
        proposal: Proposal<'_>,
        marker: &str,
    ) -> Result<Option<serde_json::Value>, Error> {
        match proposal {
            _ if self.protocol() != Protocol::Update => Ok(None),
            Proposal::Change { base, change } => Ok(Some(change.rest_request(&base.metadata, marker))),
            Proposal::Publish { base: None, .. } => Ok(None),
            Proposal::Publish { base: Some(base), next, .. } => {
                updates::request(&base.details()?, &next.details()?, marker).map(Some).map_err(|obstacle| {
                    Error::new(ErrorKind::TargetDiverged, format!(
                        "A REST catalog cannot be told to turn {} into the source's version: {obstacle}. Drop it from \
                         that catalog without purging, and copy again with onDiverged: Replace.",
                        self.name()
                    ))
                })
            }
        }
    }

    /// Where the metadata goes, if we write it.
    pub(crate) fn new_file(&self, proposal: Proposal<'_>) -> Result<Location, Error> {
        let codec = proposal
            .subject()
            .metadata
            .properties
            .get("write.metadata.compression-codec");
        let is_gzipped = codec.is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"));
        let extension = if is_gzipped {
            "gz.metadata.json"
        } else {
            "metadata.json"
        };
        let base_name = proposal
            .base()
            .map_or("", |base| base.metadata_location.name());
        let name = if self.protocol() == Protocol::NextVersion {
            let previous = match proposal {
                Proposal::Publish {
                    base: None,
                    seeded_version,
                    ..
                } => seeded_version,
                _ => hadoop_version(base_name).unwrap_or_default(),
            };
            format!("v{}.{extension}", previous.saturating_add(1))
        } else {
            let number = base_name
                .split_once('-')
                .and_then(|(number, _)| number.parse::<u32>().ok());
            let id = match proposal {
                Proposal::Change { .. } => host::unique_id(),
                Proposal::Publish { file_id, .. } => file_id,
            };
            format!(
                "{:05}-{id}.{extension}",
                number.map_or(0, |number| u64::from(number) + 1)
            )
        };
        Ok(self.commit_directory(proposal.subject())?.join(&name))
    }

    /// Writes the file that the request needs. No reader sees it until the request lands.
    pub(crate) async fn prepare(
        &self,
        proposal: Proposal<'_>,
        marker: &str,
        staged: &Location,
    ) -> Result<Request, Error> {
        let (protocol, table, stores) = (self.protocol(), self.name(), self.connection.stores());
        let (base, subject) = (proposal.base(), proposal.subject());
        let made_ms = host::utc_now().timestamp_millis();
        if let Some((body, base)) = self.table_update(proposal, marker)?.zip(base) {
            return Ok(Request::Update {
                table,
                body,
                premises: premises(&base.metadata),
                made_ms,
            });
        }
        let (fields, earliest_ms) = match proposal {
            Proposal::Change { base, change } => {
                let json = Version::of(base, stores).await?.json;
                (
                    change.apply(&base.versioned(), &json),
                    host::utc_now().timestamp_millis(),
                )
            }
            Proposal::Publish { base, next, .. } => {
                (published(base, next), subject.metadata.last_updated_ms)
            }
        };
        let updated_ms = base.map_or(earliest_ms, |base| {
            earliest_ms.max(base.metadata.last_updated_ms.saturating_add(1))
        });
        let location = self.new_file(proposal)?;
        let content = fields.and_then(|mut fields| {
            fields.set("last-updated-ms", &updated_ms)?;
            // A REST server may store a registered table under a name of its own.
            if protocol == Protocol::Update {
                let mut properties: RawObject = fields.get("properties")?.unwrap_or_default();
                properties.set(COMMIT_MARKER, marker)?;
                fields.set("properties", &properties)?;
            }
            let json = fields.to_json()?;
            TableMetadata::parse(&json)?;
            metadata::file_of(location.name(), json)
        });
        let content = content.map_err(|error| error.in_file(&subject.metadata_location))?;

        let file = location.to_string();
        stores
            .write(
                if protocol == Protocol::NextVersion {
                    staged
                } else {
                    &location
                },
                &content,
            )
            .await?;
        Ok(match (protocol, base) {
            (Protocol::NextVersion, _) => Request::NextVersion {
                file,
                staged: staged.to_string(),
                sha256: digest::sha256(&content),
                updated_ms,
            },
            (_, None) => Request::Register {
                table,
                file,
                made_ms,
            },
            (_, Some(base)) => {
                let is_locked = self
                    .connection
                    .0
                    .catalog
                    .swaps_under_lock(&base.metadata.properties);
                Request::Swap {
                    table,
                    file,
                    locked_ms: is_locked.then(|| host::utc_now().timestamp_millis()),
                }
            }
        })
    }
}
