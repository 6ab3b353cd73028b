//! What a table's history proves about one of our requests.

use super::record::Intent;
use crate::api::commit::CommitState;
use crate::catalog::history::{history, read_version};
use crate::catalog::request::Request;
use crate::common::location::{Location, file_name};
use crate::common::{Error, digest, host, safeguard};
use crate::iceberg::absolute;
use crate::iceberg::change::{COMMIT_MARKER, requirements_hold};
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// A day, which we assume that no request outlasts, and the wait for a lock and the difference between clocks.
pub const LONGEST_FLIGHT_HOURS: i64 = 28;

pub struct Evidence {
    pub state: CommitState,
    /// Versions since the base are gone, so an open request may also have landed already.
    pub has_gap: bool,
}

impl From<CommitState> for Evidence {
    fn from(state: CommitState) -> Self {
        Self {
            state,
            has_gap: false,
        }
    }
}

/// `table` must have been loaded after the intent was read.
pub async fn examine(
    intent: &Intent,
    request: &Request,
    table: &IcebergTable,
    stores: &Stores,
) -> Result<Evidence, Error> {
    use CommitState::{Failed, Open, Succeeded, Unprovable};
    if intent.table_uuid.is_some() && intent.table_uuid != table.metadata.table_uuid {
        return Ok(Unprovable.into());
    }
    let (base, current) = (file_name(&intent.base), table.metadata_location.name());
    let is_marked =
        |version: &TableMetadata| version.properties.get(COMMIT_MARKER) == Some(&intent.key());
    let absent = |is_whole: bool| match request {
        Request::Swap {
            locked_ms: Some(made),
            ..
        } if host::utc_now().timestamp_millis()
            < made.saturating_add(LONGEST_FLIGHT_HOURS * 3_600_000) =>
        {
            Open
        }
        // It may have landed, and been overwritten by another such request.
        Request::Swap {
            locked_ms: Some(_), ..
        } => Unprovable,
        _ if safeguard!("a gap in history proves nothing", is_whole, true) => Failed,
        _ => Unprovable,
    };
    let mut has_gap = false;
    let state = match request {
        Request::Swap {
            locked_ms: None, ..
        }
        | Request::NextVersion { .. }
            if current == base =>
        {
            Open
        }
        Request::Swap { file, .. } | Request::Register { file, .. }
            if current == file_name(file) =>
        {
            Succeeded
        }
        Request::Register { .. } if is_marked(&table.metadata) => Succeeded,
        Request::Swap { file, .. } | Request::Register { file, .. } => {
            let history = history(table, base, stores).await?;
            let is_there = history
                .versions
                .iter()
                .any(|entry| file_name(&entry.metadata_file) == file_name(file));
            has_gap = !history.reaches_base;
            if is_there {
                Succeeded
            } else {
                absent(history.reaches_base)
            }
        }
        Request::NextVersion {
            file,
            sha256,
            updated_ms,
            ..
        } => {
            let location: Location = absolute(file, &table.metadata_location)?.to_location();
            let is_ours = stores
                .read_if_present(&location)
                .await?
                .map(|bytes| digest::sha256(&bytes) == *sha256);
            // Once another's version of that number has been cleaned away, ours can be created without being history.
            let logged_ms = match current == location.name() {
                true => Some(table.metadata.last_updated_ms),
                false => (history(table, base, stores).await?.versions.iter())
                    .find(|entry| file_name(&entry.metadata_file) == location.name())
                    .map(|entry| entry.timestamp_ms),
            };
            match (is_ours, logged_ms.map(|logged| logged == *updated_ms)) {
                (Some(true), Some(true)) => Succeeded,
                (Some(false), _) | (_, Some(false)) => Failed,
                _ => Unprovable,
            }
        }
        Request::DeltaVersion { .. } => Unprovable,
        Request::Update { body, .. } => {
            if is_marked(&table.metadata) {
                return Ok(Succeeded.into());
            }
            // A later commit may have replaced the property, so each version since the base is read.
            let history = history(table, base, stores).await?;
            let mut is_whole = history.reaches_base;
            for entry in history.versions.iter().rev() {
                match read_version(&entry.metadata_file, table, stores).await? {
                    Some(version) if is_marked(&version) => return Ok(Succeeded.into()),
                    version => is_whole &= version.is_some(),
                }
            }
            has_gap = !is_whole;
            if requirements_hold(body, &table.metadata) {
                Open
            } else {
                absent(is_whole)
            }
        }
    };
    Ok(Evidence { state, has_gap })
}
