//! The local file system. Listing and deleting never follow a symbolic link below the directory
//! that they are given.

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
use std::time::SystemTime;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::stream::{self, BoxStream, StreamExt};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};

use super::{Entry, EntryKind, FileStat, ListDepth, Store, StoreError, run_blocking_io};
use crate::common::location::{Location, LocationRef, StoreId};

const PAGE_ENTRIES: usize = 4096;
const MAX_DELETE_BATCH: usize = 256;
/// Some file systems round modification times to two seconds.
const MTIME_TOLERANCE_SECONDS: u64 = 2;

pub struct LocalStore(Arc<LocalFileSystem>);

impl Default for LocalStore {
    fn default() -> Self {
        // A commit must survive a power failure, because files are deleted once it has succeeded.
        Self(Arc::new(LocalFileSystem::new().with_fsync(true)))
    }
}

/// Resolves the symbolic links in the directories of local files, so that different paths to the
/// same file compare as equal.
#[derive(Default)]
pub struct CanonicalPaths {
    /// The canonical path of each directory that has been looked up. It is `None` if the directory
    /// is already canonical or cannot be resolved.
    directories: HashMap<String, Option<String>>,
}

impl CanonicalPaths {
    /// Returns the path of `file` with its directory made canonical. The file's own name is not
    /// resolved, and the path of a file in an object store is returned unchanged.
    pub fn resolve<'a>(&mut self, file: &'a LocationRef<'_>) -> Cow<'a, str> {
        if !matches!(file.scheme, "" | "file") {
            return Cow::Borrowed(&file.path);
        }
        let Some((directory, name)) = file.path.rsplit_once('/') else {
            return Cow::Borrowed(&file.path);
        };
        if !self.directories.contains_key(directory) {
            let canonical = fs::canonicalize(directory)
                .ok()
                .map(|canonical| canonical.to_string_lossy().into_owned())
                .filter(|canonical| canonical != directory);
            self.directories.insert(directory.to_owned(), canonical);
        }
        match self.directories.get(directory) {
            Some(Some(canonical)) => Cow::Owned(format!("{canonical}/{name}")),
            _ => Cow::Borrowed(&file.path),
        }
    }
}

fn disk_path(location: &Location) -> PathBuf {
    PathBuf::from("/").join(location.path())
}

/// Maps the error for a missing file to `Ok(None)`, and adds `path` to any other error.
fn none_if_missing<T>(
    result: io::Result<T>,
    path: &std::path::Path,
) -> Result<Option<T>, StoreError> {
    let error = match result {
        Ok(value) => return Ok(Some(value)),
        Err(error) => io::Error::new(error.kind(), format!("{}: {error}", path.display())),
    };
    match StoreError::from(error) {
        StoreError::NotFound => Ok(None),
        error => Err(error),
    }
}

/// The state of a listing between two pages.
struct DirectoryWalk {
    root: PathBuf,
    depth: ListDepth,
    /// The key prefixes of the directories that have yet to be read. The root's prefix is empty,
    /// and all others end with a slash.
    pending: Vec<String>,
    /// The key prefix and the remaining entries of the directory that is being read.
    current: Option<(String, fs::ReadDir)>,
}

impl DirectoryWalk {
    /// Returns the next entries. An empty page means that the listing is complete.
    fn next_page(&mut self) -> Result<Vec<Entry>, StoreError> {
        let mut page = Vec::new();
        while page.len() < PAGE_ENTRIES {
            let Some((prefix, children)) = &mut self.current else {
                let Some(prefix) = self.pending.pop() else {
                    break;
                };
                let path = self.root.join(&prefix);
                if let Some(children) = none_if_missing(fs::read_dir(&path), &path)? {
                    self.current = Some((prefix, children));
                }
                continue;
            };
            let Some(child) = children.next().transpose()? else {
                self.current = None;
                continue;
            };
            let Some(file_type) = none_if_missing(child.file_type(), &self.root)? else {
                continue;
            };
            let name = child.file_name();
            let utf8_name = name.to_str();
            let printable_name = utf8_name.map_or_else(|| name.to_string_lossy(), Cow::Borrowed);
            let key = [prefix.as_str(), &printable_name].concat();
            let kind = if utf8_name.is_none() {
                EntryKind::Irregular
            } else if file_type.is_file() {
                EntryKind::File
            } else if file_type.is_symlink() {
                EntryKind::SymbolicLink
            } else if file_type.is_dir() {
                EntryKind::Directory
            } else {
                EntryKind::Irregular
            };
            if kind == EntryKind::Directory
                && let ListDepth::Tree(should_enter) = &self.depth
                && should_enter(&key)
            {
                self.pending.push(key + "/");
                continue;
            }
            page.push(Entry {
                key,
                kind,
                stat: None,
            });
        }
        Ok(page)
    }
}

fn to_stat(metadata: fs::Metadata) -> FileStat {
    FileStat {
        size: metadata.size().cast_signed(),
        modified_micros: metadata
            .mtime()
            .saturating_mul(1_000_000)
            .saturating_add(metadata.mtime_nsec() / 1000),
    }
}

/// Sets the access time and the modification time. A symbolic link is not followed.
fn set_times(path: &std::path::Path, time: Timespec) -> io::Result<()> {
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    rustix::fs::utimensat(rustix::fs::CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(())
}

/// Deletes the file `key` under `root`. It never deletes a directory.
///
/// Each directory below `root` is opened relative to its parent's descriptor, with `O_NOFOLLOW`. If
/// someone replaces a directory with a symbolic link after the listing, this fails instead of
/// deleting a file outside `root`.
fn unlink_without_following_links(root: &std::path::Path, key: &str) -> io::Result<()> {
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
        depth: ListDepth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let walk = DirectoryWalk {
            root: disk_path(directory),
            depth,
            pending: vec![String::new()],
            current: None,
        };
        stream::try_unfold(walk, |mut walk| async move {
            run_blocking_io(move || {
                let page = walk.next_page()?;
                if page.is_empty() {
                    return Ok(None);
                }
                Ok(Some((page, walk)))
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
        run_blocking_io(move || {
            let mut present = Vec::new();
            for mut entry in entries {
                let path = root.join(&entry.key);
                entry.stat = none_if_missing(fs::symlink_metadata(&path), &path)?.map(to_stat);
                // A file whose name is not UTF-8 exists, although its key does not find it.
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
        // A lookup in an open directory is much cheaper than one of a whole path.
        let mut directory: Option<(PathBuf, fs::File)> = None;
        let size = move |path: Option<PathBuf>| {
            let path = path?;
            let parent = path.parent()?;
            if directory.as_ref().is_none_or(|(open, _)| open != parent) {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
                let opened = rustix::fs::open(parent, flags, Mode::empty()).ok()?;
                directory = Some((parent.to_owned(), opened.into()));
            }
            let (_, opened) = directory.as_ref()?;
            let stat = rustix::fs::statat(opened, path.file_name()?, AtFlags::empty()).ok()?;
            FileType::from_raw_mode(stat.st_mode)
                .is_file()
                .then_some(stat.st_size)
        };
        run_blocking_io(move || paths.into_iter().map(size).collect())
            .await
            .unwrap_or_else(|_| vec![None; files.len()])
    }

    /// An unfinished upload is a file whose name ends in `#` and a number.
    async fn abort_uploads(
        self: Arc<Self>,
        directory: &Location,
        cutoff: SystemTime,
    ) -> Result<(), StoreError> {
        let is_upload = |entry: &Entry| {
            let number = entry
                .key
                .rsplit_once('#')
                .map(|(_, number)| number.parse::<u32>());
            entry.kind == EntryKind::File && matches!(number, Some(Ok(_)))
        };
        let cutoff_micros = DateTime::<Utc>::from(cutoff).timestamp_micros();
        let mut pages = self
            .clone()
            .list(directory, ListDepth::Tree(Arc::new(|_| true)));
        while let Some(mut page) = pages.next().await.transpose()? {
            page.retain(is_upload);
            let mut uploads = self.fill_stats(directory, page).await?;
            uploads.retain(|entry| {
                entry
                    .stat
                    .is_some_and(|stat| stat.modified_micros < cutoff_micros)
            });
            let keys = uploads.into_iter().map(|entry| entry.key).collect();
            self.delete(directory, keys)
                .await
                .into_iter()
                .collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    fn has_symbolic_links(&self) -> bool {
        true
    }

    async fn resolve(&self, location: &Location) -> Result<Option<Location>, StoreError> {
        let path = disk_path(location);
        let canonical = match tokio::fs::canonicalize(&path).await {
            // A cycle of symbolic links leads to no file.
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) => {
                None
            }
            result => none_if_missing(result, &path)?,
        };
        Ok(canonical.map(|canonical| location.with_path(&canonical.to_string_lossy())))
    }

    async fn link_into(
        &self,
        directory: &Location,
        sources_and_names: Vec<(Location, String)>,
    ) -> Vec<bool> {
        let count = sources_and_names.len();
        let directory = disk_path(directory);
        match run_blocking_io(move || link::link_into(&directory, &sources_and_names)).await {
            Ok(Ok(is_linked)) => is_linked,
            _ => vec![false; count],
        }
    }

    async fn copy_if_absent(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, StoreError> {
        let source = disk_path(source);
        let target = disk_path(target);
        Ok(run_blocking_io(move || copy::create_copy(&source, &target, size)).await??)
    }

    async fn touch(&self, file: &Location) {
        let path = disk_path(file);
        // `UTIME_NOW` requires only write permission, whereas an explicit time requires ownership.
        let now = Timespec {
            tv_sec: 0,
            tv_nsec: rustix::fs::UTIME_NOW,
        };
        _ = run_blocking_io(move || set_times(&path, now)).await;
    }

    async fn set_modified(&self, file: &Location, millis: i64) -> Result<(), StoreError> {
        let path = disk_path(file);
        let time = Timespec {
            tv_sec: millis.div_euclid(1000),
            tv_nsec: millis.rem_euclid(1000) * 1_000_000,
        };
        let set_and_verify = move || {
            set_times(&path, time)?;
            // A mounted bucket can report success without changing the time.
            let actual_seconds = fs::symlink_metadata(&path)?.mtime();
            if actual_seconds.abs_diff(time.tv_sec) > MTIME_TOLERANCE_SECONDS {
                return Err(io::Error::other(
                    "the file system ignored the new modification time",
                ));
            }
            Ok(())
        };
        run_blocking_io(set_and_verify)
            .await?
            .map_err(|error| StoreError::Other(error.to_string()))
    }

    async fn remove_if_empty(&self, directory: &Location) {
        _ = tokio::fs::remove_dir(disk_path(directory)).await;
    }

    fn max_delete_batch(&self) -> usize {
        MAX_DELETE_BATCH
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let root = disk_path(directory);
        let count = keys.len();
        let unlink = move |key: &String| match unlink_without_following_links(&root, key) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(StoreError::Other(error.to_string()))
            }
            // A file that does not exist counts as deleted, as it does on S3.
            _ => Ok(()),
        };
        run_blocking_io(move || keys.iter().map(unlink).collect())
            .await
            .unwrap_or_else(|error| vec![Err(error); count])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn delete_neither_follows_links_nor_removes_directories() {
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
