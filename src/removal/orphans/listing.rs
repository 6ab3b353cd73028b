//! Lists the scanned directory into scratch space.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;

use super::metadata_files::may_be_metadata;
use super::referenced::KeyHasher;
use super::scope::Scope;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::iceberg::flink::CheckpointManifest;
use crate::removal::guards::OTHER_FORMAT_MARKERS;
use crate::storage::spool::{Spool, TaggedSpool};
use crate::storage::{Entry, EntryKind, ListDepth};

/// A complete listing of the scanned directory. It is held in scratch space, so that it can be made
/// while the manifests are still being read.
#[derive(Default)]
pub struct Listing {
    /// Every entry but the symbolic links, each tagged with the hash of its key.
    pub entries: TaggedSpool<Entry>,
    /// The visible symbolic links. They are stored separately, because a referenced link must not
    /// be marked as listed. That causes its target to be resolved and kept.
    pub links: Spool<Entry>,
    /// The number of entries that are not hidden.
    pub files: i64,
    pub has_links: bool,
    /// The metadata files and Flink manifests, which may have to be read before anything is
    /// deleted.
    pub files_to_read: Vec<Entry>,
    /// The keys of the folders whose names are in [`OTHER_FORMAT_MARKERS`].
    pub markers: BTreeSet<String>,
}

/// Returns true if the content of a file with this name may show that other files are needed.
pub fn must_be_read(name: &str) -> bool {
    may_be_metadata(name) || CheckpointManifest::from_name(name).is_some()
}

/// Returns the part of `key` up to its first segment that marks a Delta or Hudi table.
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
    pub async fn of(scope: &Scope, hasher: KeyHasher, progress: &Progress) -> Result<Self, Error> {
        let filter = scope.clone();
        let mut pages = scope.store.clone().list(
            &scope.root,
            ListDepth::Tree(Arc::new(move |key| !filter.is_hidden(key))),
        );
        let mut listing = Self::default();
        while let Some(page) = pages
            .try_next()
            .await
            .map_err(|error| error.to_read_error(&scope.root))?
        {
            let before = listing.files;
            for entry in page {
                let is_hidden = scope.is_hidden(&entry.key);
                if !is_hidden {
                    listing.files += 1;
                    if entry.key.rsplit('/').next().is_some_and(must_be_read) {
                        listing.files_to_read.push(entry.clone());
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
