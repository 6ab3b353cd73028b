//! The records that a replica keeps in its state location.
//!
//! `docs/reference/state-location.md` describes their layout. It is a stored format, so it may only
//! be extended.

use serde::{Deserialize, Serialize};

use crate::api::replica::time_from_millis;
use crate::api::{PrefixPair, ReplicaOrigin};
use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::{Error, host};
use crate::state::StateLocation;
use crate::storage::Stores;
use crate::storage::record::RecordFormat;
use crate::table::TableIdentity;

/// Marks the table with this UUID and location as a replica.
///
/// A copy writes this record before it writes any of the table's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaRecord {
    pub table_uuid: Option<String>,
    pub location: String,
    pub source_location: String,
    /// The replica's name in its catalog, or the name that it would be registered under.
    pub identifier: Option<String>,
    /// Whether the replica has a catalog entry. If not, it is only a directory.
    pub in_catalog: bool,
    pub latest: Option<Publication>,
}

impl ReplicaRecord {
    /// Returns whether this is a replica of the table at `location`.
    pub fn has_source_at(&self, location: &Location) -> bool {
        Location::parse(&self.source_location).is_ok_and(|source| source.is_same_location(location))
    }
}

/// The last version that is known to have been published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    pub metadata_location: String,
    pub source_version: String,
    pub source_updated_ms: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_travel_warning: Option<String>,
}

/// Records that a copy produced the version with a certain fingerprint, and with which prefixes.
///
/// A copy writes this record before it publishes the version. If a replica's current version has
/// such a record, no other writer has changed the replica.
///
/// These records are never removed. A source can be rolled back, so that an old fingerprint becomes
/// current again. A delayed delete of its record would then make the replica look diverged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FingerprintRecord {
    pub prefixes: Vec<PrefixPair>,
}

/// Marks a replica as promoted, which makes it an independent table.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Promotion {
    promoted_at: String,
}

/// The version at which a Delta replica's log starts to consist of the source's commits.
///
/// A copy writes this record before it replaces a replica that another writer has changed. That
/// writer's commits have lower versions, and none of the source's commits may be copied between
/// them.
#[derive(Default, Serialize, Deserialize)]
struct FirstSourceVersion {
    version: u64,
}

impl RecordFormat for FirstSourceVersion {
    const NAME: &str = ReplicaRecord::NAME;
}

impl RecordFormat for ReplicaRecord {
    const NAME: &str = "replica record";
}

impl RecordFormat for FingerprintRecord {
    const NAME: &str = ReplicaRecord::NAME;
}

impl RecordFormat for Promotion {
    const NAME: &str = ReplicaRecord::NAME;
}

/// Reads and writes the replica records of one table.
///
/// The records survive `DROP TABLE ... PURGE`, so the state location may hold those of an earlier
/// table in the same directory. Records that name another UUID are treated as absent.
pub struct ReplicaRecords<'a> {
    pub stores: &'a Stores,
    pub state: StateLocation,
    table_uuid: Option<String>,
}

impl<'a> ReplicaRecords<'a> {
    /// Returns the records in the state location that `connection` uses for `table`.
    pub fn of(connection: &'a Connection, table: &TableIdentity) -> Self {
        Self::at(
            connection,
            StateLocation::of(connection, table),
            table.uuid.clone(),
        )
    }

    /// Returns the records in a state location that has already been found.
    pub fn at(
        connection: &'a Connection,
        state: StateLocation,
        table_uuid: Option<String>,
    ) -> Self {
        Self {
            stores: connection.stores(),
            state,
            table_uuid,
        }
    }

    /// Reads the replica record, even if it describes an earlier table.
    async fn stored_record(&self) -> Result<Option<ReplicaRecord>, Error> {
        self.stores.read_record(&self.state.replica_record()).await
    }

    async fn describes_another_table(&self) -> Result<bool, Error> {
        Ok(self
            .stored_record()
            .await?
            .is_some_and(|record| record.table_uuid != self.table_uuid))
    }

    /// Reads the replica record. Returns `None` if this table never was a replica.
    pub async fn record(&self) -> Result<Option<ReplicaRecord>, Error> {
        Ok(self
            .stored_record()
            .await?
            .filter(|record| record.table_uuid == self.table_uuid))
    }

    /// Writes the replica record, after removing what an earlier table left in the state location.
    ///
    /// The promotion record and the lists of files to prune contain no UUID. Once the replica
    /// record names this table, an earlier table's would be mistaken for its own, and pruning could
    /// delete its live files. They are therefore deleted first, so that a crash in between does no
    /// harm.
    pub async fn set_record(&self, record: &ReplicaRecord) -> Result<(), Error> {
        if self.describes_another_table().await? {
            for folder in [self.state.retired_lists(), self.state.announced_lists()] {
                for list in self.stores.children(&folder).await? {
                    self.stores.delete_own_file(&folder.join(&list.key)).await?;
                }
            }
            if self.stores.exists(&self.state.replica_promotion()).await? {
                self.stores
                    .delete_own_file(&self.state.replica_promotion())
                    .await?;
            }
        }
        self.stores
            .write_record(&self.state.replica_record(), record)
            .await
    }

    pub async fn is_promoted(&self) -> Result<bool, Error> {
        let has_promotion = self
            .stores
            .read_record::<Promotion>(&self.state.replica_promotion())
            .await?
            .is_some();
        Ok(has_promotion && !self.describes_another_table().await?)
    }

    /// Records that the replica has been promoted.
    pub async fn mark_promoted(&self) -> Result<(), Error> {
        let promotion = Promotion {
            promoted_at: host::utc_now().to_rfc3339(),
        };
        self.stores
            .write_record(&self.state.replica_promotion(), &promotion)
            .await
    }

    /// Returns the version from which a Delta replica's log consists of the source's commits. It is
    /// 0 unless a copy has replaced another writer's commits.
    pub async fn first_source_version(&self) -> Result<u64, Error> {
        let file = self.state.replica_floor();
        let first: Option<FirstSourceVersion> = self.stores.read_record(&file).await?;
        Ok(first.unwrap_or_default().version)
    }

    pub async fn set_first_source_version(&self, version: u64) -> Result<(), Error> {
        self.stores
            .write_record(&self.state.replica_floor(), &FirstSourceVersion { version })
            .await
    }

    /// Returns `None` unless a copy produced the version with this fingerprint.
    pub async fn read_fingerprint_record(
        &self,
        fingerprint: &str,
    ) -> Result<Option<FingerprintRecord>, Error> {
        self.stores
            .read_record(&self.state.replica_signature(fingerprint))
            .await
    }

    /// Records that a copy produced the version with this fingerprint. Call it before publishing.
    pub async fn record_fingerprint(
        &self,
        fingerprint: &str,
        prefixes: &[PrefixPair],
    ) -> Result<(), Error> {
        self.stores
            .write_record(
                &self.state.replica_signature(fingerprint),
                &FingerprintRecord {
                    prefixes: prefixes.to_vec(),
                },
            )
            .await
    }

    /// Returns the Table's `status.replicaOf`, or `None` if the table never was a replica.
    pub async fn origin(&self) -> Result<Option<ReplicaOrigin>, Error> {
        let Some(record) = self.record().await? else {
            return Ok(None);
        };
        let mut origin = ReplicaOrigin {
            source_location: record.source_location,
            source_version: None,
            source_update_time: None,
            time_travel_warning: None,
            promoted: self.is_promoted().await?,
        };
        if let Some(latest) = record.latest {
            origin.source_version = Some(latest.source_version);
            origin.source_update_time = time_from_millis(latest.source_updated_ms);
            origin.time_travel_warning = latest.time_travel_warning;
        }
        Ok(Some(origin))
    }
}
