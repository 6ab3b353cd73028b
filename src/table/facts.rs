//! Describes a table for the status of its Table resource.

use super::Table;
use crate::api::replica::time_from_millis;
use crate::api::{RowTrackingStatus, TableFacts};
use crate::common::Error;
use crate::common::location::StoreId;
use crate::common::urls::hide_credentials;
use crate::delta::row_id;
use crate::delta::table::DeltaTable;
use crate::iceberg::metadata::TableMetadata;

const RECENT_COMMITS: usize = 8;

impl Table {
    /// Returns what the metadata alone says about the table. It reads no file.
    pub fn facts(&self) -> Result<TableFacts, Error> {
        let facts = match self {
            Self::Iceberg(table) => iceberg_facts(&table.metadata),
            Self::Delta(table) => delta_facts(table)?,
        };
        let identity = self.identity();
        let mut location = identity.location.to_string();
        // Only the authority of a store that we do not support can hold a password.
        if matches!(identity.location.store_id(), StoreId::Unsupported { .. }) {
            location = hide_credentials(&location).into_owned();
        }
        let commit_times = self.commit_times_ms();
        let first_recent = commit_times.len().saturating_sub(RECENT_COMMITS);
        Ok(TableFacts {
            recent_commit_times_ms: commit_times[first_recent..].to_vec(),
            location: Some(location),
            uuid: identity.uuid,
            version_hash: Some(self.version_hash()),
            ..facts
        })
    }

    /// Returns the times of the commits that the metadata log or the Delta log has, oldest first.
    pub fn commit_times_ms(&self) -> Vec<i64> {
        match self {
            Self::Iceberg(table) => {
                let earlier = table
                    .metadata
                    .metadata_log
                    .iter()
                    .map(|entry| entry.timestamp_ms);
                earlier.chain([table.metadata.last_updated_ms]).collect()
            }
            Self::Delta(table) => {
                let earlier = table
                    .log
                    .commits()
                    .filter(|file| file.version < table.snapshot.version);
                let earlier = earlier.map(|file| file.location.last_modified);
                earlier.chain([table.updated_ms()]).collect()
            }
        }
    }
}

fn iceberg_facts(metadata: &TableMetadata) -> TableFacts {
    let row_tracking = RowTrackingStatus {
        supported: metadata.has_row_lineage(),
        enabled: metadata.has_row_lineage(),
        high_water_mark: metadata.highest_row_id(),
    };
    TableFacts {
        format_version: Some(metadata.format_version),
        current_snapshot_id: metadata.current_snapshot_id().map(|id| id.to_string()),
        snapshots: Some(metadata.snapshot_ids().len() as i64),
        last_update_time: time_from_millis(metadata.last_updated_ms),
        row_tracking: Some(row_tracking),
        ..Default::default()
    }
}

fn delta_facts(table: &DeltaTable) -> Result<TableFacts, Error> {
    let head = &table.snapshot;
    let row_tracking = RowTrackingStatus {
        supported: row_id::is_supported(&head.protocol),
        enabled: row_id::is_enabled(&head.protocol, &head.metadata)?,
        high_water_mark: head.high_water_mark()?.filter(|mark| *mark >= 0),
    };
    Ok(TableFacts {
        version: Some(head.version.cast_signed()),
        last_update_time: time_from_millis(table.updated_ms()),
        row_tracking: Some(row_tracking),
        ..Default::default()
    })
}
