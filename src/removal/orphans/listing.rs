//! Lists the scanned directory into scratch space.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;

use super::live::Hasher;
use super::scope::Scope;
use super::strays::may_be_metadata;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::iceberg::flink::CheckpointManifest;
use crate::removal::guards::OTHER_FORMAT_MARKERS;
use crate::storage::spool::{Spool, TaggedSpool};
use crate::storage::{Depth, Entry, EntryKind};

/// One whole listing of the scan. It is spooled, so that it can run beside the walk of the manifests.
#[derive(Default)]
pub struct Listing {
    /// Tagged with their hashes. Links are apart, since a live one is left unmarked so that its target is looked up.
    pub entries: TaggedSpool<Entry>,
    pub links: Spool<Entry>,
    /// Hidden files apart.
    pub files: i64,
    pub has_links: bool,
    /// The files that may have to be read before anything is deleted.
    pub notable_files: Vec<Entry>,
    /// Keys of the folders in [`OTHER_FORMAT_MARKERS`].
    pub markers: BTreeSet<String>,
}

pub fn is_notable(name: &str) -> bool {
    may_be_metadata(name) || CheckpointManifest::from_name(name).is_some()
}

fn marker_in(key: &str) -> Option<&str> {
    let mut end = 0;
    key.split('/').find_map(|name| {
        end += name.len() + 1;
        OTHER_FORMAT_MARKERS
            .contains(&name)
            .then(|| &key[..end - 1])
    })
}

impl Listing {
    pub async fn of(scope: &Scope, hasher: Hasher, progress: &Progress) -> Result<Self, Error> {
        let filter = scope.clone();
        let mut pages = scope.store.clone().list(
            &scope.root,
            Depth::Tree(Arc::new(move |key| !filter.hides(key))),
        );
        let mut listing = Self::default();
        while let Some(page) = pages
            .try_next()
            .await
            .map_err(|error| error.reading(&scope.root))?
        {
            let before = listing.files;
            for entry in page {
                let is_hidden = scope.hides(&entry.key);
                if !is_hidden {
                    listing.files += 1;
                    if entry.key.rsplit('/').next().is_some_and(is_notable) {
                        listing.notable_files.push(entry.clone());
                    }
                } else if let Some(marker) = marker_in(&entry.key) {
                    listing.markers.insert(marker.to_owned());
                }
                listing.has_links |= entry.kind == EntryKind::SymbolicLink;
                match entry.kind {
                    EntryKind::SymbolicLink if is_hidden => {}
                    EntryKind::SymbolicLink => listing.links.push(&entry)?,
                    _ => listing.entries.push(hasher.listed(&entry), &entry)?,
                }
            }
            progress.listed_files.add((listing.files - before) as usize);
        }
        Ok(listing)
    }
}
