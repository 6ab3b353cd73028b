//! The store for local disks.

mod copy;
mod link;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps};

use super::{Depth, Entry, EntryKind, Stat, Store, StoreError, blocking};
use crate::common::location::{Location, LocationRef, StoreId};

const PAGE_ENTRIES: usize = 4096;

pub struct LocalStore(Arc<LocalFileSystem>);

impl Default for LocalStore {
    fn default() -> Self {
        // Files are deleted on the strength of a commit, which must therefore outlive a power cut.
        Self(Arc::new(LocalFileSystem::new().with_fsync(true)))
    }
}

/// Gives local files one path each, however the links to their directories run.
#[derive(Default)]
pub struct RealPaths(HashMap<String, Option<String>>);

impl RealPaths {
    pub fn of<'a>(&mut self, file: &'a LocationRef<'_>) -> Cow<'a, str> {
        let parts = file
            .path
            .rsplit_once('/')
            .filter(|_| matches!(file.scheme, "" | "file"));
        let Some((directory, name)) = parts else {
            return Cow::Borrowed(&file.path);
        };
        if !self.0.contains_key(directory) {
            let real = fs::canonicalize(directory)
                .ok()
                .map(|real| real.to_string_lossy().into_owned());
            self.0
                .insert(directory.to_owned(), real.filter(|real| real != directory));
        }
        match self.0.get(directory) {
            Some(Some(real)) => Cow::Owned(format!("{real}/{name}")),
            _ => Cow::Borrowed(&file.path),
        }
    }
}

fn disk_path(location: &Location) -> PathBuf {
    PathBuf::from("/").join(location.path())
}

/// Treats a file that has vanished as absent, and names the path in any other error.
fn if_present<T>(result: io::Result<T>, path: &std::path::Path) -> Result<Option<T>, StoreError> {
    match result.map_err(|error| {
        io::Error::new(error.kind(), format!("{}: {error}", path.display())).into()
    }) {
        Err(StoreError::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

struct Walk {
    root: PathBuf,
    depth: Depth,
    /// Keys of directories still to read, each ending in `/` but the root's.
    pending: Vec<String>,
    open: Option<(String, fs::ReadDir)>,
}

impl Walk {
    /// Empty at the end.
    fn next_page(&mut self) -> Result<Vec<Entry>, StoreError> {
        let mut page = Vec::new();
        while page.len() < PAGE_ENTRIES {
            let Some((prefix, directory)) = &mut self.open else {
                let Some(prefix) = self.pending.pop() else {
                    break;
                };
                let path = self.root.join(&prefix);
                self.open =
                    if_present(fs::read_dir(&path), &path)?.map(|directory| (prefix, directory));
                continue;
            };
            let Some(found) = directory.next().transpose()? else {
                self.open = None;
                continue;
            };
            let Some(file_type) = if_present(found.file_type(), &self.root)? else {
                continue;
            };
            let name = found.file_name();
            let text = name.to_str();
            let key = [
                prefix.as_str(),
                &text.map_or_else(|| name.to_string_lossy(), Cow::Borrowed),
            ]
            .concat();
            let kind = match &self.depth {
                _ if text.is_none() => EntryKind::Irregular,
                _ if file_type.is_file() => EntryKind::File,
                _ if file_type.is_symlink() => EntryKind::SymbolicLink,
                _ if !file_type.is_dir() => EntryKind::Irregular,
                Depth::Tree(enters) if enters(&key) => {
                    self.pending.push(key + "/");
                    continue;
                }
                _ => EntryKind::Directory,
            };
            page.push(Entry {
                key,
                kind,
                stat: None,
            });
        }
        Ok(page)
    }
}

/// Opens each directory below `root` by descriptor, so that one swapped for a link after the listing leads nowhere.
fn unlink_below(root: &std::path::Path, key: &str) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut directory: OwnedFd = rustix::fs::open(root, flags, Mode::empty())?;
    let (parents, name) = key.rsplit_once('/').unwrap_or(("", key));
    for parent in parents.split_terminator('/') {
        directory =
            rustix::fs::openat(&directory, parent, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok(rustix::fs::unlinkat(&directory, name, AtFlags::empty())?)
}

#[async_trait]
impl Store for LocalStore {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.0.clone()
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: Depth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let walk = Walk {
            root: disk_path(directory),
            depth,
            pending: vec![String::new()],
            open: None,
        };
        stream::try_unfold(walk, |mut walk| async move {
            blocking(move || {
                walk.next_page()
                    .map(|page| (!page.is_empty()).then_some((page, walk)))
            })
            .await?
        })
        .boxed()
    }

    async fn fill_stats(
        &self,
        directory: &Location,
        entries: Vec<Entry>,
    ) -> Result<Vec<Entry>, StoreError> {
        let root = disk_path(directory);
        blocking(move || {
            let mut present = Vec::new();
            for mut entry in entries {
                let path = root.join(&entry.key);
                entry.stat = if_present(fs::symlink_metadata(&path), &path)?.map(|found| Stat {
                    size: found.size().cast_signed(),
                    modified_micros: found
                        .mtime()
                        .saturating_mul(1_000_000)
                        .saturating_add(found.mtime_nsec() / 1000),
                });
                // A name that is not UTF-8 cannot be looked up by its key, but is still there.
                if entry.stat.is_some() || entry.kind == EntryKind::Irregular {
                    present.push(entry);
                }
            }
            Ok(present)
        })
        .await?
    }

    async fn known_sizes(&self, files: &[Location]) -> Vec<Option<i64>> {
        let paths: Vec<_> = files
            .iter()
            .map(|file| (file.store_id() == StoreId::Local).then(|| disk_path(file)))
            .collect();
        let size = |path: Option<PathBuf>| {
            Some(
                fs::metadata(path?)
                    .ok()
                    .filter(fs::Metadata::is_file)?
                    .size()
                    .cast_signed(),
            )
        };
        blocking(move || paths.into_iter().map(size).collect())
            .await
            .unwrap_or_else(|_| vec![None; files.len()])
    }

    fn has_aliases(&self) -> bool {
        true
    }

    async fn resolve(&self, location: &Location) -> Result<Option<Location>, StoreError> {
        let path = disk_path(location);
        let real = match tokio::fs::canonicalize(&path).await {
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) => {
                None
            }
            real => if_present(real, &path)?,
        };
        Ok(real.map(|real| location.with_path(&real.to_string_lossy())))
    }

    async fn link_into(
        &self,
        folder: &Location,
        sources_and_names: Vec<(Location, String)>,
    ) -> Vec<bool> {
        let count = sources_and_names.len();
        let folder = disk_path(folder);
        let linked = blocking(move || link::link_into(&folder, &sources_and_names)).await;
        linked
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| vec![false; count])
    }

    async fn create_copy(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, StoreError> {
        let (source, target) = (disk_path(source), disk_path(target));
        Ok(blocking(move || copy::create_copy(&source, &target, size)).await??)
    }

    async fn touch(&self, file: &Location) {
        // Unlike a given time, "now" needs only the right to write.
        let (file, now) = (
            disk_path(file),
            Timespec {
                tv_sec: 0,
                tv_nsec: rustix::fs::UTIME_NOW,
            },
        );
        let times = Timestamps {
            last_access: now,
            last_modification: now,
        };
        _ = blocking(move || {
            rustix::fs::utimensat(rustix::fs::CWD, file, &times, AtFlags::SYMLINK_NOFOLLOW)
        })
        .await;
    }

    async fn set_modified(&self, file: &Location, millis: i64) -> Result<(), StoreError> {
        let path = disk_path(file);
        let time = Timespec {
            tv_sec: millis.div_euclid(1000),
            tv_nsec: millis.rem_euclid(1000) * 1_000_000,
        };
        let times = Timestamps {
            last_access: time,
            last_modification: time,
        };
        let set = move || {
            rustix::fs::utimensat(rustix::fs::CWD, &path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
            // A mounted bucket can accept the call and ignore it, and some file systems round to two seconds.
            if fs::symlink_metadata(&path)?.mtime().abs_diff(time.tv_sec) > 2 {
                return Err(io::Error::other("the file system ignores the time"));
            }
            Ok(())
        };
        blocking(set)
            .await?
            .map_err(|error| StoreError::Other(error.to_string()))
    }

    async fn remove_if_empty(&self, directory: &Location) {
        _ = tokio::fs::remove_dir(disk_path(directory)).await;
    }

    fn max_delete_batch(&self) -> usize {
        256
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let (root, count) = (disk_path(directory), keys.len());
        let unlink = move |key: &String| match unlink_below(&root, key) {
            // Already gone is success, as on S3.
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(StoreError::Other(error.to_string()))
            }
            _ => Ok(()),
        };
        blocking(move || keys.iter().map(unlink).collect())
            .await
            .unwrap_or_else(|error| vec![Err(error); count])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn never_deletes_through_a_link_or_recursively() {
        let folder = tempfile::tempdir().unwrap();
        for directory in ["table/full", "elsewhere"] {
            fs::create_dir_all(folder.path().join(directory)).unwrap();
            fs::write(folder.path().join(directory).join("file"), "").unwrap();
        }
        std::os::unix::fs::symlink("../elsewhere", folder.path().join("table/link")).unwrap();
        let table = Location::parse(folder.path().join("table").to_str().unwrap()).unwrap();

        let keys = ["link/file", "full", "gone"].map(String::from).to_vec();
        let outcomes = LocalStore::default().delete(&table, keys).await;

        assert_eq!(
            outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(),
            [false, false, true]
        );
        assert!(
            folder.path().join("elsewhere/file").exists()
                && folder.path().join("table/full/file").exists()
        );
    }
}
