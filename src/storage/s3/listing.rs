//! Lists a large tree by its folders, several at a time. It relies on no order of keys, so nothing can fall between two
//! parts.

use std::collections::HashSet;
use std::sync::Arc;

use futures::stream::{self, BoxStream, FuturesUnordered, StreamExt};

use super::{S3Store, wire};
use crate::storage::remote::{Call, next_token};
use crate::storage::{Depth, Entry, EntryKind, StoreError, http};

const CONCURRENT_PAGES: usize = 16;
/// Each folder costs a request, so a tree of smaller ones is listed whole, a thousand keys at a time.
const FEWEST_FILES_PER_FOLDER: usize = 100;

#[derive(Clone)]
struct Part {
    /// Below the listed directory: empty, or ending in `/`.
    folder: String,
    is_delimited: bool,
    token: Option<String>,
}

impl Part {
    fn first(folder: String, is_delimited: bool) -> Self {
        Self {
            folder,
            is_delimited,
            token: None,
        }
    }

    /// Judges by the first page.
    fn is_worth_splitting(&self, page: &[Entry]) -> bool {
        let subfolder = |entry: &'_ Entry| {
            Some(
                entry
                    .key
                    .strip_prefix(&self.folder)?
                    .split_once('/')?
                    .0
                    .to_owned(),
            )
        };
        let subfolders: Vec<String> = page.iter().filter_map(subfolder).collect();
        let distinct = subfolders.iter().collect::<HashSet<_>>().len();
        distinct > 0 && subfolders.len() >= distinct * FEWEST_FILES_PER_FOLDER
    }
}

struct Listing {
    store: Arc<S3Store>,
    prefix: String,
    is_tree: bool,
}

impl Listing {
    /// One page's entries, and the parts that are left of it.
    async fn read(self: Arc<Self>, part: Part) -> Result<(Vec<Entry>, Vec<Part>), StoreError> {
        let prefix = http::encode(&format!("{}{}", self.prefix, part.folder));
        let delimiter = if part.is_delimited {
            "&delimiter=%2F"
        } else {
            ""
        };
        let token = part
            .token
            .as_ref()
            .map(|token| format!("&continuation-token={}", http::encode(token)));
        let url = format!(
            "{}?list-type=2&encoding-type=url&prefix={prefix}{delimiter}{}",
            self.store.bucket.url,
            token.unwrap_or_default()
        );
        let reply = self
            .store
            .remote
            .send(Call::new("s3:ListBucket", ::http::Method::GET, url))
            .await?;
        let (mut entries, next) = wire::listing_page(&reply.text, &self.prefix)?;
        let next = next_token(part.token.as_deref(), next)?;
        if next.is_some()
            && part.token.is_none()
            && !part.is_delimited
            && part.is_worth_splitting(&entries)
        {
            return Ok((Vec::new(), vec![Part::first(part.folder, true)]));
        }
        let mut parts = Vec::from_iter(next.map(|token| Part {
            token: Some(token),
            ..part.clone()
        }));
        for folder in entries.extract_if(.., |entry| {
            self.is_tree && entry.kind == EntryKind::Directory
        }) {
            if !folder.key.starts_with(&part.folder) {
                return Err(StoreError::Other(
                    "the store's listing names a folder outside the listed one".to_owned(),
                ));
            }
            parts.push(Part::first(folder.key + "/", false));
        }
        Ok((entries, parts))
    }
}

pub fn list(
    store: Arc<S3Store>,
    prefix: String,
    depth: &Depth,
) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
    let is_tree = matches!(depth, Depth::Tree(_));
    let listing = Arc::new(Listing {
        store,
        prefix,
        is_tree,
    });
    let start = (
        vec![Part::first(String::new(), !is_tree)],
        FuturesUnordered::new(),
    );
    stream::try_unfold(start, move |(mut left, mut reading)| {
        let room = CONCURRENT_PAGES - reading.len();
        let next = left.drain(left.len().saturating_sub(room)..);
        reading.extend(next.map(|part| listing.clone().read(part)));
        async move {
            let Some((entries, parts)) = reading.next().await.transpose()? else {
                return Ok(None);
            };
            left.extend(parts);
            Ok(Some((entries, (left, reading))))
        }
    })
    .boxed()
}
