//! A replica's records in its state location. `docs/reference/state-location.md` describes the
//! layout, which may only grow.

use serde::{Deserialize, Serialize};

use crate::api::replica::time_of;
use crate::api::{PrefixPair, ReplicaOrigin};
use crate::catalog::Connection;
use crate::common::Error;
use crate::common::location::Location;
use crate::state::StateLocation;
use crate::storage::Stores;
use crate::storage::record::Format;
use crate::table::TableIdentity;

/// Says that the table with this UUID, at this location, is a replica. It is written before any of the table's files.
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

impl Record {
    pub fn has_source_at(&self, location: &Location) -> bool {
        Location::parse(&self.source_location).is_ok_and(|source| source.same_place(location))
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

/// Written before a version is published, under its fingerprint: a table that shows it has been written by us alone.
/// It is never removed: a source can return to an earlier state, and a late delete would then disown the replica.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub prefixes: Vec<PrefixPair>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Promotion {
    promoted_at: String,
}

/// Written before a Delta replica that someone else has written is replaced. Their commits lie below this version, and
/// none of the source's may come between them.
#[derive(Default, Serialize, Deserialize)]
struct Floor {
    version: u64,
}

impl Format for Floor {
    const NAME: &str = Record::NAME;
}

impl Format for Record {
    const NAME: &str = "replica record";
}

impl Format for Signature {
    const NAME: &str = Record::NAME;
}

impl Format for Promotion {
    const NAME: &str = Record::NAME;
}

/// The replica records of one table. They outlive `DROP TABLE ... PURGE`, so the folder may hold those of an earlier
/// table in the same directory. Records that name another UUID count as absent.
pub struct Records<'a> {
    pub stores: &'a Stores,
    pub state: StateLocation,
    table_uuid: Option<String>,
}

impl<'a> Records<'a> {
    pub fn of(connection: &'a Connection, table: &TableIdentity) -> Self {
        Self::at(
            connection,
            StateLocation::of(connection, table),
            table.uuid.clone(),
        )
    }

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

    /// Whichever table it names.
    async fn stored_record(&self) -> Result<Option<Record>, Error> {
        self.stores.read_record(&self.state.replica_record()).await
    }

    async fn belong_to_another_table(&self) -> Result<bool, Error> {
        Ok(self
            .stored_record()
            .await?
            .is_some_and(|record| record.table_uuid != self.table_uuid))
    }

    pub async fn record(&self) -> Result<Option<Record>, Error> {
        Ok(self
            .stored_record()
            .await?
            .filter(|record| record.table_uuid == self.table_uuid))
    }

    /// An earlier table's promotion and lists of prunable files name no UUID, and would pass for this table's once the
    /// record does. So they are removed first.
    pub async fn set_record(&self, record: &Record) -> Result<(), Error> {
        if self.belong_to_another_table().await? {
            for folder in [self.state.retired_lists(), self.state.announced_lists()] {
                for list in self.stores.children(&folder).await? {
                    self.stores.discard(&folder.join(&list.key)).await?;
                }
            }
            if self.stores.exists(&self.state.replica_promotion()).await? {
                self.stores.discard(&self.state.replica_promotion()).await?;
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
        Ok(has_promotion && !self.belong_to_another_table().await?)
    }

    pub async fn promote(&self) -> Result<(), Error> {
        self.stores
            .write_record(
                &self.state.replica_promotion(),
                &Promotion {
                    promoted_at: crate::common::host::utc_now().to_rfc3339(),
                },
            )
            .await
    }

    /// The first version of a Delta replica's history that is the source's.
    pub async fn floor(&self) -> Result<u64, Error> {
        Ok(self
            .stores
            .read_record::<Floor>(&self.state.replica_floor())
            .await?
            .unwrap_or_default()
            .version)
    }

    pub async fn set_floor(&self, version: u64) -> Result<(), Error> {
        self.stores
            .write_record(&self.state.replica_floor(), &Floor { version })
            .await
    }

    pub async fn signature(&self, fingerprint: &str) -> Result<Option<Signature>, Error> {
        self.stores
            .read_record(&self.state.replica_signature(fingerprint))
            .await
    }

    pub async fn sign(&self, fingerprint: &str, prefixes: &[PrefixPair]) -> Result<(), Error> {
        self.stores
            .write_record(
                &self.state.replica_signature(fingerprint),
                &Signature {
                    prefixes: prefixes.to_vec(),
                },
            )
            .await
    }

    /// `None` for a table that never was a replica.
    pub async fn origin(&self) -> Result<Option<ReplicaOrigin>, Error> {
        let Some(Record {
            source_location,
            latest,
            ..
        }) = self.record().await?
        else {
            return Ok(None);
        };
        Ok(Some(ReplicaOrigin {
            source_location,
            source_update_time: latest
                .as_ref()
                .and_then(|latest| time_of(latest.source_updated_ms)),
            time_travel_warning: latest
                .as_ref()
                .and_then(|latest| latest.time_travel_warning.clone()),
            source_version: latest.map(|latest| latest.source_version),
            promoted: self.is_promoted().await?,
        }))
    }
}
