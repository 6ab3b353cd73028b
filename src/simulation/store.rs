//! A bucket, as one process sees it through its link.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
};

use super::delta::log_entry;
use super::network::{Call, Link};
use super::world::{Actor, Side, World, version_number};
use crate::common::location::Location;
use crate::storage::{Depth, Entry, EntryKind, Stat, Store, StoreError, Stores};

const PAGE_ENTRIES: usize = 12;
const DELETE_BATCH: usize = 3;

#[derive(Clone)]
struct Bucket {
    link: Link,
    side: Side,
}

pub fn stores(link: &Link, side: Side) -> Stores {
    let bucket: Arc<dyn Store> = Arc::new(Bucket {
        link: link.clone(),
        side,
    });
    Stores::opened([(Location::parse(&side.root()).unwrap().store_id(), bucket)].into())
}

fn no_answer() -> StoreError {
    StoreError::Other("no answer".to_owned())
}

fn failed() -> object_store::Error {
    object_store::Error::Generic {
        store: "simulated",
        source: no_answer().into(),
    }
}

fn page(world: &World, directory: &str, depth: &Depth, after: &str) -> Vec<Entry> {
    let entries = world.files_under(directory).map(|file| {
        let (key, object) = (&file[directory.len() + 1..], &world.objects[file]);
        match key
            .split_once('/')
            .filter(|_| matches!(depth, Depth::Children))
        {
            Some((child, _)) => Entry {
                key: child.to_owned(),
                kind: EntryKind::Directory,
                stat: None,
            },
            None => {
                let stat = Stat {
                    size: object.content.len() as i64,
                    modified_micros: object.modified_ms * 1000,
                };
                Entry {
                    key: key.to_owned(),
                    kind: EntryKind::File,
                    stat: Some(stat),
                }
            }
        }
    });
    let mut entries: Vec<Entry> = entries.filter(|entry| entry.key.as_str() > after).collect();
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    entries.dedup();
    entries.truncate(PAGE_ENTRIES);
    entries
}

#[async_trait]
impl Store for Bucket {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        Arc::new(self.clone())
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: Depth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let directory = directory.to_string().trim_end_matches('/').to_owned();
        let next = move |after: Option<String>| {
            let (link, directory, depth) = (self.link.clone(), directory.clone(), depth.clone());
            async move {
                let Some(after) = after else { return Ok(None) };
                let list = move |world: &mut World| {
                    let breaks = !after.is_empty() && world.strikes("a listing breaks", 0.01);
                    (!breaks).then(|| page(world, &directory, &depth, &after))
                };
                let entries = link
                    .call(Call::Read, list)
                    .await
                    .flatten()
                    .ok_or_else(no_answer)?;
                let after = entries.get(PAGE_ENTRIES - 1).map(|last| last.key.clone());
                Ok(Some((entries, after)))
            }
        };
        stream::try_unfold(Some(String::new()), next).boxed()
    }

    async fn fill_stats(
        &self,
        _directory: &Location,
        entries: Vec<Entry>,
    ) -> Result<Vec<Entry>, StoreError> {
        Ok(entries)
    }

    fn has_aliases(&self) -> bool {
        false
    }

    async fn resolve(&self, location: &Location) -> Result<Option<Location>, StoreError> {
        let file = location.to_string();
        let exists = self
            .link
            .call(Call::Read, move |world| world.objects.contains_key(&file));
        Ok(exists
            .await
            .ok_or_else(no_answer)?
            .then(|| location.clone()))
    }

    fn max_delete_batch(&self) -> usize {
        DELETE_BATCH
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let files: Vec<String> = keys.iter().map(|key| directory.spell(key)).collect();
        let is_bookkeeping = |file: &&String| {
            file.contains("/_lakewarden/") && (file.ends_with(".json") || !file.contains("/trash/"))
        };
        if let Some(file) = files.iter().find(|file| !is_bookkeeping(file)).filter(|_| self.link.pause.is_on())
            // A copy in the trash that failed its check is discarded.
            && !self.link.world.with(|world| world.content(file).is_some_and(|content| content.ends_with(TORN)))
        {
            self.link
                .world
                .with(|world| world.require(Err(format!("{file} was deleted during the pause"))));
        }
        let delete = move |world: &mut World| {
            let one = |file: &String| {
                let is_refused = world.strikes("one key is refused", 0.01);
                (!is_refused)
                    .then(|| world.delete(file))
                    .ok_or_else(|| StoreError::Other("slow down".to_owned()))
            };
            files.iter().map(one).collect()
        };
        self.link
            .call(Call::Write, delete)
            .await
            .unwrap_or_else(|| vec![Err(no_answer()); keys.len()])
    }

    async fn create_copy(
        &self,
        _source: &Location,
        _target: &Location,
        _size: u64,
    ) -> Result<bool, StoreError> {
        unreachable!("every file here is small enough to be put")
    }
}

/// What is added to a copy that goes wrong.
const TORN: &[u8] = b" torn";

/// Only a copy that is yet to be verified: nothing protects a file that goes bad later.
fn may_tear(world: &World, file: &str) -> bool {
    let is_replica_data = file.starts_with(Side::Replica.bucket())
        && file.ends_with(".parquet")
        && log_entry(file).is_none();
    !world.objects.contains_key(file)
        && (is_replica_data || (file.contains("/trash/") && !file.ends_with(".json")))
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
        let (file, content) = (format!("{self}/{path}"), Bytes::from(payload));
        let call = if version_number(&file).is_some() || log_entry(&file).is_some() {
            Call::Commit
        } else {
            Call::Write
        };
        self.link
            .world
            .with(|world| world.commits.observe_attempt(&file, &content));
        let only_if_absent = options.mode == PutMode::Create;
        let first_arrival = std::sync::Once::new();
        let put = move |world: &mut World| {
            if only_if_absent && world.objects.contains_key(&file) {
                return false;
            }
            let mut tears = false;
            first_arrival.call_once(|| {
                tears = may_tear(world, &file) && world.strikes("a copy is torn", 0.02)
            });
            // Outside the replica's directory, a copy cannot tell its own torn file from someone else's. It then refuses
            // until a person deletes the file, as docs/tasks/copy-table.md says.
            tears &= !file.contains("/_imports/");
            world.put(
                &file,
                if tears {
                    [&content, TORN].concat().into()
                } else {
                    content.clone()
                },
                Actor::Maintainer,
            );
            true
        };
        match self.link.call(call, put).await.ok_or_else(failed)? {
            true => Ok(PutResult {
                e_tag: None,
                version: None,
                extensions: Default::default(),
            }),
            false => Err(object_store::Error::AlreadyExists {
                path: path.to_string(),
                source: "412".into(),
            }),
        }
    }

    async fn get_opts(&self, path: &Path, _options: GetOptions) -> object_store::Result<GetResult> {
        let file = format!("{self}/{path}");
        let read =
            move |world: &mut World| (!world.neighbour_fails(&file)).then(|| world.content(&file));
        let content = self
            .link
            .call(Call::Read, read)
            .await
            .flatten()
            .ok_or_else(failed)?;
        let content = content.ok_or_else(|| object_store::Error::NotFound {
            path: path.to_string(),
            source: "404".into(),
        })?;
        let size = content.len() as u64;
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter([Ok(content)]).boxed()),
            meta: ObjectMeta {
                location: path.clone(),
                last_modified: Default::default(),
                size,
                e_tag: None,
                version: None,
            },
            range: 0..size,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        unreachable!("every file here is small enough to be put")
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        unreachable!("tasks delete through Store")
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        unreachable!("tasks list through Store")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> object_store::Result<ListResult> {
        unreachable!("tasks list through Store")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> object_store::Result<()> {
        unreachable!("tasks copy through Store")
    }
}
