//! Removes what earlier copies have left in a replica's directory and state location.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::routine::millis;
use crate::common::location::Location;
use crate::common::{Error, host};
use crate::replica::Target;
use crate::state::StateLocation;
use crate::state::commits::parse_unsettled_flag;
use crate::storage::{Entry, EntryKind, ListDepth, Stores};
use crate::tasks::context::WriteContext;

/// No copy runs for this long, so none can still be using such a record or upload.
const ABANDONED_AFTER: Duration = Duration::from_hours(7 * 24);
/// An intent is the evidence for its commit's outcome, which someone may ask for long afterwards.
const INTENT_RETENTION: Duration = Duration::from_hours(30 * 24);
const CONCURRENT_DELETES: usize = 16;

fn is_older(entry: &Entry, age: Duration) -> bool {
    let cutoff_ms = millis(host::now() - age);
    entry
        .stat
        .is_some_and(|stat| stat.modified_micros / 1000 < cutoff_ms)
}

/// Removes old records and unfinished uploads. A failure is only logged, because the replica does
/// not depend on this. `fingerprint` is that of the replica's current version.
pub async fn remove(context: &WriteContext, target: &Target, fingerprint: &str) {
    if context.check_not_paused().is_err() {
        return;
    }
    let connection = &target.handle.connection;
    let stores = connection.stores();
    let state = StateLocation::of(connection, &target.identity);
    let removal = async {
        let mut files = find_old_intents(context, stores, &state).await?;
        let current = state.replica_signature(fingerprint);
        for folder in [&state.replica_signatures(), state.copy_shards().location()] {
            let mut entries = stores.children_with_stats(folder).await?;
            entries.retain(|entry| is_older(entry, ABANDONED_AFTER) && entry.key != current.name());
            files.extend(entries.iter().map(|entry| folder.join(&entry.key)));
        }
        let delete = |file: Location| async move { stores.delete_own_file(&file).await };
        stream::iter(files)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_DELETES, delete)
            .await?;
        let directory = &target.identity.location;
        let store = stores.store_for(directory).await?;
        let aborted = store
            .abort_uploads(directory, host::now() - ABANDONED_AFTER)
            .await;
        aborted.map_err(|error| error.to_read_error(directory))
    };
    if let Err(error) = context.unless_stopped(Box::pin(removal)).await {
        let error = error.with_context("The leftovers of earlier copies were not all removed.");
        tracing::warn!("{}", connection.to_failure(&error).message);
    }
}

/// Returns the intents and staged files of the commits that are settled, and whose files are all old.
async fn find_old_intents(
    context: &WriteContext,
    stores: &Stores,
    state: &StateLocation,
) -> Result<Vec<Location>, Error> {
    let mut files_by_id: HashMap<String, Vec<Location>> = HashMap::new();
    let unresolved = context.ledger.commits_to_resolve.iter();
    let mut needed_ids: HashSet<String> = unresolved.map(|commit| commit.id.clone()).collect();
    for folder in [state.commits(), state.staged()] {
        let store = stores.store_for(&folder).await?;
        let list = async {
            let pages = store
                .clone()
                .list(&folder, ListDepth::Tree(Arc::new(|_| true)));
            store.fill_stats(&folder, pages.try_concat().await?).await
        };
        let entries = list.await.map_err(|error| error.to_read_error(&folder))?;
        for entry in entries.iter().filter(|entry| entry.kind == EntryKind::File) {
            let id = entry
                .key
                .split(['/', '.'])
                .next()
                .unwrap_or_default()
                .to_owned();
            if !is_older(entry, INTENT_RETENTION) {
                needed_ids.insert(id.clone());
            }
            files_by_id
                .entry(id)
                .or_default()
                .push(folder.join(&entry.key));
        }
    }
    for flag in stores.children(&state.unsettled_flags()).await? {
        needed_ids.extend(parse_unsettled_flag(&flag.key).map(|(id, _)| id.to_owned()));
    }
    files_by_id.retain(|id, _| !needed_ids.contains(id));
    let mut files: Vec<Location> = files_by_id.into_values().flatten().collect();
    files.sort_by(|a, b| a.path().cmp(b.path()));
    Ok(files)
}
