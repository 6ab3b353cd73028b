//! A simulated bucket of an object store, which a worker accesses through its [`Link`].
//!
//! In addition to the network's faults, the bucket can fail a listing midway, refuse one key of a
//! bulk delete, and corrupt a copy.

use std::fmt;
use std::sync::{Arc, Once};

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
};

use super::delta::LogFile;
use super::network::{Link, RequestKind};
use super::oracle::IMPORTS;
use super::world::{Actor, Side, World, parse_metadata_version};
use crate::common::location::Location;
use crate::storage::{Entry, EntryKind, FileStat, ListDepth, Store, StoreError, Stores};

// These limits are tiny, so that even a small table needs several requests.
const LIST_PAGE_SIZE: usize = 12;
const DELETE_BATCH_SIZE: usize = 3;

/// The bytes that are appended to a copy to corrupt it.
const CORRUPTION_SUFFIX: &[u8] = b" torn";

#[derive(Clone)]
struct Bucket {
    link: Link,
    side: Side,
}

/// Returns the stores of one side's catalog, which consist of that side's bucket.
pub fn open_stores(link: &Link, side: Side) -> Stores {
    let bucket: Arc<dyn Store> = Arc::new(Bucket {
        link: link.clone(),
        side,
    });
    let store_id = Location::parse(&side.table_location()).unwrap().store_id();
    Stores::opened([(store_id, bucket)].into())
}

fn no_response() -> StoreError {
    StoreError::Other("no answer".to_owned())
}

fn no_object_store_response() -> object_store::Error {
    object_store::Error::Generic {
        store: "simulated",
        source: no_response().into(),
    }
}

/// Returns the page of a listing that follows the key `start_after`.
fn list_page(world: &World, directory: &str, depth: &ListDepth, start_after: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    for file in world.files_under(directory) {
        let key = &file[directory.len() + 1..];
        let entry = match key.split_once('/') {
            Some((child, _)) if matches!(depth, ListDepth::Children) => Entry {
                key: child.to_owned(),
                kind: EntryKind::Directory,
                stat: None,
            },
            _ => {
                let object = &world.objects[file];
                let stat = FileStat {
                    size: object.content.len() as i64,
                    modified_micros: object.modified_ms * 1000,
                };
                Entry {
                    key: key.to_owned(),
                    kind: EntryKind::File,
                    stat: Some(stat),
                }
            }
        };
        if entry.key.as_str() > start_after {
            entries.push(entry);
        }
    }
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    entries.dedup();
    entries.truncate(LIST_PAGE_SIZE);
    entries
}

/// Returns whether the file is one of the product's own records, which it may delete even during
/// a pause. The copies in the trash are table data, and do not count as records.
fn is_state_record(file: &str) -> bool {
    file.contains("/_lakewarden/") && (file.ends_with(".json") || !file.contains("/trash/"))
}

/// Checks a bulk delete that a worker sends while deletion is paused.
fn check_delete_during_pause(world: &mut World, files: &[String]) {
    let Some(file) = files.iter().find(|file| !is_state_record(file)) else {
        return;
    };
    // A worker may still discard a copy that has failed its verification.
    let is_corrupt_copy = world
        .content(file)
        .is_some_and(|content| content.ends_with(CORRUPTION_SUFFIX));
    if !is_corrupt_copy {
        world.record_violation(format!("{file} was deleted while deletion was paused."));
    }
}

/// Decides at random whether a put stores corrupt content.
///
/// Only a new copy in the replica or the trash can be corrupted, because the product verifies
/// those after writing them. It cannot protect a file that is corrupted after its verification.
fn should_corrupt(world: &mut World, file: &str) -> bool {
    let is_replica_data = file.starts_with(Side::Replica.bucket())
        && file.ends_with(".parquet")
        && LogFile::parse(file).is_none();
    let is_trash_copy = file.contains("/trash/") && !file.ends_with(".json");
    if world.exists(file) || !(is_replica_data || is_trash_copy) {
        return false;
    }
    // Imported files are spared. Their copies are outside the replica's directory, where the
    // product cannot tell its own corrupt file from someone else's file. It then refuses to copy
    // until an administrator deletes the file, as `docs/tasks/copy-table.md` describes.
    world.should_inject_fault("a copy is corrupted", 0.02)
        && !file.contains(&format!("/{IMPORTS}/"))
}

#[async_trait]
impl Store for Bucket {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        Arc::new(self.clone())
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: ListDepth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let directory = directory.to_string().trim_end_matches('/').to_owned();
        // The stream's state is the key after which the next page starts, or `None` at the end.
        let next_page = move |start_after: Option<String>| {
            let link = self.link.clone();
            let directory = directory.clone();
            let depth = depth.clone();
            async move {
                let Some(start_after) = start_after else {
                    return Ok(None);
                };
                let handler = move |world: &mut World| {
                    let is_first_page = start_after.is_empty();
                    if !is_first_page && world.should_inject_fault("a listing fails midway", 0.01) {
                        return None;
                    }
                    Some(list_page(world, &directory, &depth, &start_after))
                };
                let response = link.send(RequestKind::Read, handler).await;
                let entries = response.flatten().ok_or_else(no_response)?;
                let last_of_full_page = entries.get(LIST_PAGE_SIZE - 1);
                let start_after = last_of_full_page.map(|entry| entry.key.clone());
                Ok(Some((entries, start_after)))
            }
        };
        stream::try_unfold(Some(String::new()), next_page).boxed()
    }

    async fn fill_stats(
        &self,
        _directory: &Location,
        entries: Vec<Entry>,
    ) -> Result<Vec<Entry>, StoreError> {
        Ok(entries)
    }

    fn has_symbolic_links(&self) -> bool {
        false
    }

    async fn resolve(&self, location: &Location) -> Result<Option<Location>, StoreError> {
        let file = location.to_string();
        let handler = move |world: &mut World| world.exists(&file);
        let response = self.link.send(RequestKind::Read, handler).await;
        let exists = response.ok_or_else(no_response)?;
        Ok(exists.then(|| location.clone()))
    }

    fn max_delete_batch(&self) -> usize {
        DELETE_BATCH_SIZE
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let files: Vec<String> = keys
            .iter()
            .map(|key| directory.join_verbatim(key))
            .collect();
        if self.link.pause.is_on() {
            let world = &self.link.world;
            world.with(|world| check_delete_during_pause(world, &files));
        }
        let handler = move |world: &mut World| {
            let mut results = Vec::new();
            for file in &files {
                if world.should_inject_fault("one key of a bulk delete is refused", 0.01) {
                    results.push(Err(StoreError::Other("slow down".to_owned())));
                } else {
                    world.delete(file);
                    results.push(Ok(()));
                }
            }
            results
        };
        let response = self.link.send(RequestKind::Write, handler).await;
        response.unwrap_or_else(|| vec![Err(no_response()); keys.len()])
    }

    async fn copy_if_absent(
        &self,
        _source: &Location,
        _target: &Location,
        _size: u64,
    ) -> Result<bool, StoreError> {
        unreachable!("every simulated file is small enough for a single put")
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.side.bucket())
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        let file = format!("{}/{path}", self.side.bucket());
        let content = Bytes::from(payload);
        let kind = if parse_metadata_version(&file).is_some() || LogFile::parse(&file).is_some() {
            RequestKind::Commit
        } else {
            RequestKind::Write
        };
        let world = &self.link.world;
        world.with(|world| world.commits.record_sent_intent(&file, &content));

        let only_if_absent = options.mode == PutMode::Create;
        let first_write = Once::new();
        let path = path.to_string();
        let handler = move |world: &mut World| {
            if only_if_absent && world.exists(&file) {
                return Err(object_store::Error::AlreadyExists {
                    path: path.clone(),
                    source: "412".into(),
                });
            }
            // A duplicate of the request is never corrupted, because it may arrive after the
            // worker has verified the file.
            let mut is_corrupt = false;
            first_write.call_once(|| is_corrupt = should_corrupt(world, &file));
            let stored_content = if is_corrupt {
                [&content, CORRUPTION_SUFFIX].concat().into()
            } else {
                content.clone()
            };
            world.put(&file, stored_content, Actor::Maintainer);
            Ok(PutResult {
                e_tag: None,
                version: None,
                extensions: Default::default(),
            })
        };
        let response = self.link.send(kind, handler).await;
        response.ok_or_else(no_object_store_response)?
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        let file = format!("{}/{path}", self.side.bucket());
        let handler = move |world: &mut World| {
            if world.should_fail_neighbour_read(&file) {
                return None;
            }
            Some(world.content(&file))
        };
        let response = self.link.send(RequestKind::Read, handler).await;
        let Some(content) = response.flatten().ok_or_else(no_object_store_response)? else {
            return Err(object_store::Error::NotFound {
                path: path.to_string(),
                source: "404".into(),
            });
        };
        let size = content.len() as u64;
        let range = match options.range {
            Some(range) => range.as_range(size).unwrap(),
            None => 0..size,
        };
        let content = content.slice(range.start as usize..range.end as usize);
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter([Ok(content)]).boxed()),
            meta: ObjectMeta {
                location: path.clone(),
                last_modified: Default::default(),
                size,
                e_tag: None,
                version: None,
            },
            range,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        unreachable!("every simulated file is small enough for a single put")
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        unreachable!("tasks delete through the Store trait")
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        unreachable!("tasks list through the Store trait")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> object_store::Result<ListResult> {
        unreachable!("tasks list through the Store trait")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> object_store::Result<()> {
        unreachable!("tasks copy through the Store trait")
    }
}
