//! Finds the history that a replica has received from its source, for the record of its promotion.
//!
//! Another writer may have committed to the replica. Its commits must not count as shared, because
//! a later copy would then discard them without permission.

use super::delta::read_fingerprint;
use super::iceberg::find_fingerprint_record;
use crate::common::Error;
use crate::delta::table::DeltaTable;
use crate::iceberg::version::Version;
use crate::replica::{Replica, ReplicaRecords, SharedHistory};

pub async fn of_iceberg(
    replica: &Replica,
    records: &ReplicaRecords<'_>,
    current: &Version,
) -> Result<SharedHistory, Error> {
    let fingerprint = current.details()?.fingerprint();
    let published = find_fingerprint_record(records, &current.table, fingerprint).await?;
    if published.is_some() {
        return Ok(SharedHistory::of_snapshots(&current.table.metadata));
    }
    // A promotion does not need this file. Without it, a later copy only asks for more permission.
    Ok(match replica.read_last_published().await {
        Ok(Some(last)) => SharedHistory::of_snapshots(&last.table.metadata),
        Ok(None) | Err(_) => SharedHistory::default(),
    })
}

pub async fn of_delta(
    replica: &Replica,
    records: &ReplicaRecords<'_>,
    current: &DeltaTable,
) -> Result<SharedHistory, Error> {
    let (_, fingerprint) = read_fingerprint(records.stores, current).await?;
    let version = if records
        .read_fingerprint_record(&fingerprint)
        .await?
        .is_some()
    {
        Some(current.snapshot.version)
    } else {
        let latest = replica.record.latest.as_ref();
        latest.and_then(|latest| latest.source_version.parse().ok())
    };
    Ok(SharedHistory {
        snapshots: Vec::new(),
        version,
    })
}
