//! Gives the replica's commit files the modification times that they have at the source.
//!
//! Without in-commit timestamps, a Delta reader takes a commit's time from the modification time of
//! its file. Time travel by timestamp returns the same rows in both tables only if those match.

use super::source_and_target::SourceAndTarget;
use crate::common::Error;
use crate::delta::log::{Log, LogFile};
use crate::storage::StoreError;

const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
/// The first version with an in-commit timestamp, in a table that had earlier commits without one.
const ENABLEMENT_VERSION: &str = "delta.inCommitTimestampEnablementVersion";

/// Sets the time of each commit in the replica's log, including those of an interrupted copy or an
/// adopted table. Returns a warning if that fails and time travel by timestamp is affected.
pub async fn copy_commit_times(
    tables: &SourceAndTarget,
    replica_log: &Log,
) -> Result<Option<String>, Error> {
    let stores = tables.target_stores();
    let store = stores.store_for(&replica_log.folder).await?;
    let commits: Vec<&LogFile> = replica_log
        .commits()
        .filter(|file| file.version <= tables.end.snapshot.version)
        .collect();
    // Readers expect the times to increase, so a commit that the source does not have must be
    // older than the one that follows it.
    let mut latest_allowed_ms = i64::MAX;
    for commit in commits.into_iter().rev() {
        let current_ms = commit.location.last_modified;
        let wanted_ms = match tables.end.log.commit(commit.version) {
            Some(original) if commit.version >= tables.first_source_version => {
                original.location.last_modified
            }
            _ => current_ms.min(latest_allowed_ms),
        };
        latest_allowed_ms = wanted_ms.saturating_sub(1);
        if wanted_ms == current_ms {
            continue;
        }
        let file = replica_log.location_of(commit);
        if let Err(error) = store.set_modified(&file, wanted_ms).await {
            return Ok(time_travel_warning(tables, replica_log, &error));
        }
    }
    Ok(None)
}

/// Returns `None` if every commit of the replica has an in-commit timestamp.
fn time_travel_warning(
    tables: &SourceAndTarget,
    replica_log: &Log,
    cause: &StoreError,
) -> Option<String> {
    let properties = tables.end.properties();
    let cause = tables.target.handle.connection.redact(&cause.to_string());
    let problem = format!(
        "Time travel by timestamp can return different rows in this replica than in its source, \
         because the times of its commit files cannot be set ({cause})."
    );
    let has_in_commit_timestamps = properties
        .get(IN_COMMIT_TIMESTAMPS)
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if !has_in_commit_timestamps {
        return Some(format!(
            "{problem} Travel by version, or enable in-commit timestamps on the source \
             ({IN_COMMIT_TIMESTAMPS}=true)."
        ));
    }
    let enabled_at: u64 = properties.get(ENABLEMENT_VERSION)?.parse().ok()?;
    if replica_log.commits().next()?.version >= enabled_at {
        return None;
    }
    Some(format!(
        "{problem} In-commit timestamps start at version {enabled_at}. Before that, travel by \
         version."
    ))
}
