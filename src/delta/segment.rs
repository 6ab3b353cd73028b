//! Reads the actions of one version from its commits and its checkpoint, newest first.

use std::sync::Arc;

use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use memchr::memmem;

use super::log::{Log, LogFile, SIDECAR_FOLDER};
use super::{Action, ActionProjection, checkpoint, parse_actions};
use crate::common::location::Location;
use crate::common::{Error, host};
use crate::data::resources::compute;
use crate::storage::{Store, Stores};

/// Consecutive commits are downloaded and parsed together, up to this number and this size.
const CHUNK_COMMITS: usize = 8;
const CHUNK_BYTES: u64 = 2 << 20;
const CONCURRENT_CHUNKS: usize = 4;
/// A commit above this size is read while no other is.
const LARGE_COMMIT_BYTES: u64 = 8 << 20;

/// The kind of log file that an action was read from.
#[derive(Clone, Copy, PartialEq)]
pub enum ActionSource {
    Commit,
    Checkpoint,
}

pub type ActionBatches = BoxStream<'static, Result<(Vec<Action>, ActionSource), Error>>;

/// The location of a file, and the size that it is expected to have.
type SizedFile = (Location, u64);

/// Streams the actions of `version`. Those of one commit are in reverse order, because a replay
/// uses the first action that it sees for a file, and within a commit the later one must win.
pub async fn read_actions(
    stores: &Stores,
    log: &Log,
    version: u64,
    projection: ActionProjection,
) -> Result<ActionBatches, Error> {
    let segment = log.segment(version)?;
    let store = stores.store_for(&log.folder).await?;
    let sized = |file: &LogFile| (log.location_of(file), file.location.size);
    let commits = segment.commits.into_iter().rev().map(sized).collect();
    let commits = read_commits(store.clone(), commits, projection);
    let parts = segment.checkpoint.iter().map(sized).collect();
    let sidecar_folder = log.folder.join(SIDECAR_FOLDER);
    let checkpoint = read_checkpoint(store, parts, sidecar_folder, projection);
    let commits = commits.map_ok(|actions| (actions, ActionSource::Commit));
    let checkpoint = checkpoint.map_ok(|actions| (actions, ActionSource::Checkpoint));
    Ok(commits.chain(checkpoint).boxed())
}

fn read_commits(
    store: Arc<dyn Store>,
    commits: Vec<SizedFile>,
    projection: ActionProjection,
) -> BoxStream<'static, Result<Vec<Action>, Error>> {
    let runs = commits.chunk_by(|(_, a), (_, b)| *a.max(b) <= LARGE_COMMIT_BYTES);
    let runs: Vec<Vec<Vec<Location>>> = runs.map(into_chunks).collect();
    let read_run = move |chunks: Vec<Vec<Location>>| {
        let store = store.clone();
        let read = move |chunk| host::spawn(read_chunk(store.clone(), chunk, projection));
        stream::iter(chunks).map(read).buffered(CONCURRENT_CHUNKS)
    };
    let chunks = stream::iter(runs).flat_map(read_run).map(|joined| joined?);
    chunks.boxed()
}

fn into_chunks(commits: &[SizedFile]) -> Vec<Vec<Location>> {
    let mut chunks: Vec<Vec<Location>> = Vec::new();
    let mut chunk_bytes = 0;
    for (file, size) in commits {
        match chunks.last_mut() {
            Some(chunk) if chunk.len() < CHUNK_COMMITS && chunk_bytes + size <= CHUNK_BYTES => {
                chunk.push(file.clone());
                chunk_bytes += size;
            }
            _ => {
                chunks.push(vec![file.clone()]);
                chunk_bytes = *size;
            }
        }
    }
    chunks
}

async fn read_chunk(
    store: Arc<dyn Store>,
    files: Vec<Location>,
    projection: ActionProjection,
) -> Result<Vec<Action>, Error> {
    let downloads = files.iter().map(|file| async {
        let content = store.read(file).await;
        content.map_err(|error| error.to_read_error(file))
    });
    let contents = try_join_all(downloads.collect::<Vec<_>>()).await?;
    compute(move || {
        let mut actions = Vec::new();
        for (file, json) in files.iter().zip(contents) {
            if projection == ActionProjection::WithoutFiles && has_only_files(&json) {
                continue;
            }
            let start = actions.len();
            for action in parse_actions(file, &json) {
                actions.push(action?);
            }
            actions[start..].reverse();
        }
        Ok(actions)
    })
    .await
}

/// Returns true if a commit certainly has no protocol, metadata or domain, and does not end in the
/// middle of an action. Searching is many times faster than parsing, and a log without a checkpoint
/// must be read back to its first commit to find the protocol.
fn has_only_files(json: &[u8]) -> bool {
    // The last of these starts every escape that could spell a letter of the others.
    let names: [&[u8]; 4] = [
        b"\"protocol\"",
        b"\"metaData\"",
        b"\"domainMetadata\"",
        b"\\u00",
    ];
    json.trim_ascii_end().ends_with(b"}}")
        && names.iter().all(|name| memmem::find(json, name).is_none())
}

/// Reads the parts of a checkpoint, and then the sidecars that they reference. A sidecar is always
/// read from the table's own folder, whatever directory its path names.
fn read_checkpoint(
    store: Arc<dyn Store>,
    parts: Vec<SizedFile>,
    sidecar_folder: Location,
    projection: ActionProjection,
) -> BoxStream<'static, Result<Vec<Action>, Error>> {
    let read_files = move |files: Vec<SizedFile>| {
        let store = store.clone();
        let read = move |(file, size)| checkpoint::read_file(store.clone(), file, size, projection);
        stream::iter(files).flat_map(read).boxed()
    };
    let batches = read_files(parts).map_ok(move |actions| {
        let mut sidecars = Vec::new();
        if projection != ActionProjection::WithoutFiles {
            for sidecar in actions.iter().filter_map(|action| action.sidecar.as_ref()) {
                let size = sidecar
                    .other_field("sizeInBytes")
                    .and_then(|size| size.as_u64());
                let file = sidecar_folder.join(&sidecar.sidecar_name());
                sidecars.push((file, size.unwrap_or(0)));
            }
        }
        stream::iter([Ok(actions)]).chain(read_files(sidecars))
    });
    batches.try_flatten().boxed()
}
