//! The records that a replica keeps in its state location.
//!
//! `docs/reference/state-location.md` describes their layout. It is a stored format, so it may only
//! be extended.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::api::replica::time_from_millis;
use crate::api::{PrefixPair, ReplicaOrigin};
use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::{Error, host};
use crate::iceberg::metadata::TableMetadata;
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
    /// This is empty for a demoted table that has never received a copy.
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
    /// This is absent if a demotion, or a release without routine copies, wrote the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<PublishedCopy>,
}

/// What a later copy needs in order to trust a publication without verifying the replica again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishedCopy {
    pub fingerprint: String,
    pub prefixes: Vec<PrefixPair>,
    /// When a copy last began to verify every file of the replica.
    pub verified_ms: i64,
}

/// Records that a copy produced the version with a certain fingerprint, and with which prefixes.
///
/// A copy writes this record before it publishes the version. If a replica's current version has
/// such a record, no other writer has changed the replica.
///
/// Old records are removed. A source can be rolled back, so that an old fingerprint becomes current
/// again while its record is being deleted. The replica record therefore repeats the latest one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FingerprintRecord {
    pub prefixes: Vec<PrefixPair>,
}

/// The history that a replica and its source had in common when the replica was promoted.
///
/// It lets a copy between them tell an expired commit from one that only one of them has made.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SharedHistory {
    /// The snapshots of an Iceberg table that had no child. Their ancestors are shared too.
    pub snapshots: Vec<i64>,
    /// The version of a Delta table.
    pub version: Option<u64>,
}

impl SharedHistory {
    pub fn of_snapshots(metadata: &TableMetadata) -> Self {
        let all = &metadata.snapshots;
        let parents: HashSet<i64> = all
            .iter()
            .filter_map(|child| child.parent_snapshot_id)
            .collect();
        let ids = all.iter().map(|snapshot| snapshot.snapshot_id);
        Self {
            snapshots: ids.filter(|id| !parents.contains(id)).collect(),
            version: None,
        }
    }
}

/// Marks a replica as promoted, which makes it an independent table.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Promotion {
    promoted_at: String,
    #[serde(default)]
    shared: SharedHistory,
}

/// Marks a table as demoted. The copy that continues its history removes this record.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Demotion {
    pub table_uuid: Option<String>,
    pub demoted_ms: i64,
    pub discard_commits: bool,
    /// The table's metadata file or commit file at the demotion, and the time of that commit.
    pub pointer: String,
    pub updated_ms: i64,
    /// The version of a Delta table at the demotion.
    pub version: Option<u64>,
    /// What the table shares with its recorded source, if it was promoted earlier.
    pub shared: SharedHistory,
}

impl RecordFormat for Demotion {
    const NAME: &str = ReplicaRecord::NAME;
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

    /// Records that the replica has been promoted. `copied` is the history that copies gave it.
    pub async fn mark_promoted(&self, copied: SharedHistory) -> Result<(), Error> {
        // A demoted table that has received no copy may hold commits that its source never had.
        let shared = match self.demotion().await? {
            Some(demotion) => demotion.shared,
            None => copied,
        };
        let promotion = Promotion {
            promoted_at: host::utc_now().to_rfc3339(),
            shared,
        };
        self.stores
            .write_record(&self.state.replica_promotion(), &promotion)
            .await
    }

    /// Returns what the table shared with its source at its promotion, if it is promoted.
    pub async fn shared_at_promotion(&self) -> Result<Option<SharedHistory>, Error> {
        let file = self.state.replica_promotion();
        let promotion: Option<Promotion> = self.stores.read_record(&file).await?;
        Ok(promotion.map(|promotion| promotion.shared))
    }

    /// Returns the record of a demotion that no copy has followed yet. It means nothing while the
    /// table is promoted.
    pub async fn demotion(&self) -> Result<Option<Demotion>, Error> {
        let file = self.state.replica_demotion();
        let demotion: Option<Demotion> = self.stores.read_record(&file).await?;
        Ok(demotion.filter(|demotion| demotion.table_uuid == self.table_uuid))
    }

    /// Makes the table a replica. The promotion is removed last, so that no copy starts before the
    /// other records are in place.
    pub async fn mark_demoted(
        &self,
        demotion: &Demotion,
        record: &ReplicaRecord,
    ) -> Result<(), Error> {
        let file = self.state.replica_demotion();
        self.stores.write_record(&file, demotion).await?;
        self.set_record(record).await?;
        let promotion = self.state.replica_promotion();
        if self.stores.exists(&promotion).await? {
            self.stores.delete_own_file(&promotion).await?;
        }
        Ok(())
    }

    pub async fn clear_demotion(&self) -> Result<(), Error> {
        self.stores
            .delete_own_file(&self.state.replica_demotion())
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
        let file = self.state.replica_signature(fingerprint);
        if let Some(record) = self.stores.read_record(&file).await? {
            return Ok(Some(record));
        }
        let latest = self.record().await?.and_then(|record| record.latest?.copy);
        let latest = latest.filter(|latest| latest.fingerprint == fingerprint);
        Ok(latest.map(|latest| FingerprintRecord {
            prefixes: latest.prefixes,
        }))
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
