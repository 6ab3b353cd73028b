//! The listing of a table's `_delta_log`, with each file classified by its name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use delta_kernel::FileMeta;
use delta_kernel::log_segment_files::group_checkpoint_parts;
pub use delta_kernel::path::{LogPathFileType as Kind, ParsedLogPath as LogFile};
use url::Url;

use super::damaged;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::storage::leftovers::is_leftover;
use crate::storage::{Entry, EntryKind, Stores};

pub const LOG_FOLDER: &str = "_delta_log";
pub const SIDECAR_FOLDER: &str = "_sidecars";
pub const LAST_CHECKPOINT: &str = "_last_checkpoint";
const VERSION_DIGITS: usize = 20;

/// The URL under which every log is presented to `delta_kernel`. The kernel requires URLs, and a
/// table's location may contain characters that a URL would change.
pub(super) static KERNEL_LOG_URL: LazyLock<Option<Url>> =
    LazyLock::new(|| Url::parse("memory:///_delta_log/").ok());

pub fn commit_name(version: u64) -> String {
    format!("{version:020}.json")
}

pub fn checksum_name(version: u64) -> String {
    format!("{version:020}.crc")
}

/// Returns the last version that a file covers. Only a log compaction file covers several.
pub fn last_version(file: &LogFile) -> u64 {
    if let Kind::CompactedCommit { hi } = file.file_type {
        hi
    } else {
        file.version
    }
}

/// The files from which one version is read.
pub struct Segment<'a> {
    /// The parts of the latest checkpoint up to that version, if there is one.
    pub checkpoint: &'a [LogFile],
    /// Every commit after that checkpoint, oldest first.
    pub commits: Vec<&'a LogFile>,
}

#[derive(Clone)]
pub struct Log {
    pub folder: Location,
    /// The log files, sorted by name and therefore by version.
    pub files: Vec<LogFile>,
    /// The parts of one complete checkpoint, for each version that has any.
    pub checkpoints: BTreeMap<u64, Vec<LogFile>>,
    /// The version that `_last_checkpoint` names.
    pub last_checkpoint_version: Option<u64>,
    /// How many `add` actions `_last_checkpoint` counts in that version's checkpoint.
    pub last_checkpoint_add_files: Option<u64>,
    /// The version, the name and the size of each checksum file that Hadoop's local file system has
    /// put beside a log file.
    pub hadoop_checksums: Vec<(u64, String, i64)>,
    /// The version and name of the newest file that is numbered like a log file but is of an
    /// unknown kind.
    newest_unknown: Option<(u64, String)>,
}

/// Returns the version and the name of a file such as `00000000000000000007.json.zst`. The entry
/// must not be a known kind of log file.
fn unknown_version(entry: &Entry) -> Option<(u64, String)> {
    let (number, _) = entry.key.split_once('.')?;
    let is_numbered =
        number.len() == VERSION_DIGITS && number.bytes().all(|byte| byte.is_ascii_digit());
    if !is_numbered || entry.kind == EntryKind::Directory || is_leftover(&entry.key) {
        return None;
    }
    Some((number.parse().ok()?, entry.key.clone()))
}

/// Describes a file such as `.00000000000000000007.json.crc`.
fn hadoop_checksum(entry: &Entry) -> Option<(u64, String, i64)> {
    let name = entry.key.strip_prefix('.')?.strip_suffix(".crc")?;
    let (number, _) = name.split_once('.')?;
    let stat = entry
        .stat
        .filter(|_| entry.kind == EntryKind::File && number.len() == VERSION_DIGITS)?;
    Some((number.parse().ok()?, entry.key.clone(), stat.size))
}

/// Returns `None` unless the entry is a known kind of log file.
fn parse_log_file(entry: &Entry) -> Option<LogFile> {
    let stat = entry.stat.filter(|_| entry.kind != EntryKind::Directory)?;
    let mut location = KERNEL_LOG_URL.clone()?;
    location
        .path_segments_mut()
        .ok()?
        .pop_if_empty()
        .push(&entry.key);
    let file = LogFile::try_from(FileMeta::new(
        location,
        stat.modified_micros / 1000,
        stat.size.cast_unsigned(),
    ))
    .ok()??;
    let is_known = file.file_type != Kind::Unknown
        && file.filename == entry.key
        && i64::try_from(last_version(&file)).is_ok();
    is_known.then_some(file)
}

/// Returns the version and the parts of one complete checkpoint among the files of a version.
fn complete_checkpoint(files_of_version: &[LogFile]) -> Option<(u64, Vec<LogFile>)> {
    let parts = files_of_version
        .iter()
        .filter(|file| file.is_checkpoint() && file.location.size > 0);
    let is_complete = |parts: &Vec<LogFile>| match parts[0].file_type {
        Kind::MultiPartCheckpoint { num_parts, .. } => {
            num_parts > 1 && num_parts as usize == parts.len()
        }
        _ => true,
    };
    let complete = group_checkpoint_parts(parts.cloned().collect())
        .into_iter()
        .filter(|(_, parts)| is_complete(parts));
    complete
        .min_by(|a, b| a.0.cmp(&b.0))
        .map(|(_, parts)| (parts[0].version, parts))
}

impl Log {
    pub async fn list(stores: &Stores, root: &Location) -> Result<Self, Error> {
        let folder = root.join(LOG_FOLDER);
        // A writer updates `_last_checkpoint` after it has written the checkpoint. Reading it
        // before the listing therefore guarantees that the listing includes its version.
        let hint = stores
            .read_if_present(&folder.join(LAST_CHECKPOINT))
            .await?;
        let hint: serde_json::Value = hint
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default();
        let mut files = Vec::new();
        let mut hadoop_checksums = Vec::new();
        let mut newest_unknown = None;
        for entry in &stores.children_with_stats(&folder).await? {
            hadoop_checksums.extend(hadoop_checksum(entry));
            match parse_log_file(entry) {
                Some(file) => files.push(file),
                None => newest_unknown = newest_unknown.max(unknown_version(entry)),
            }
        }
        files.sort_by(|a, b| a.filename.cmp(&b.filename));
        let checkpoints = files
            .chunk_by(|a, b| a.version == b.version)
            .filter_map(complete_checkpoint)
            .collect();
        let last_checkpoint_add_files = hint["numOfAddFiles"].as_u64();
        Ok(Self {
            folder,
            files,
            checkpoints,
            last_checkpoint_version: hint["version"].as_u64(),
            last_checkpoint_add_files,
            hadoop_checksums,
            newest_unknown,
        })
    }

    /// Fails if the newest version may be in a file of an unknown kind. An older version would
    /// otherwise be mistaken for the current one, and the newer files would look like orphans.
    pub fn check_no_unknown_version(&self) -> Result<(), Error> {
        match &self.newest_unknown {
            Some((version, name)) if Some(*version) > self.latest_version() => Err(Error::new(
                ErrorKind::UnsupportedTable,
                format!(
                    "{} may hold version {version} of the table, in a form that this version of \
                     Lakewarden does not know.",
                    self.folder.join(name)
                ),
            )
            .with_hint(
                "Maintain this table with its own engine, or move that file out of the log if it \
                 is not a commit.",
            )),
            _ => Ok(()),
        }
    }

    /// Returns the log as it would be without the files that cover a later version.
    pub fn truncated_to(&self, version: u64) -> Self {
        let mut log = self.clone();
        log.files.retain(|file| last_version(file) <= version);
        log.checkpoints
            .retain(|checkpoint, _| *checkpoint <= version);
        if log.last_checkpoint_version > Some(version) {
            log.last_checkpoint_version = None;
            log.last_checkpoint_add_files = None;
        }
        log
    }

    pub fn location_of(&self, file: &LogFile) -> Location {
        self.folder.join(&file.filename)
    }

    pub fn find(&self, name: &str) -> Option<&LogFile> {
        self.files
            .binary_search_by(|file| file.filename.as_str().cmp(name))
            .ok()
            .map(|index| &self.files[index])
    }

    pub fn commit(&self, version: u64) -> Option<&LogFile> {
        self.find(&commit_name(version))
    }

    pub fn commits(&self) -> impl DoubleEndedIterator<Item = &LogFile> {
        self.files.iter().filter(|file| file.is_commit())
    }

    /// Returns the highest version that a commit, a checksum, a log compaction file, a complete
    /// checkpoint or `_last_checkpoint` shows to exist. If that version's commit is lost, loading
    /// fails instead of mistaking an earlier version for the current one.
    pub fn latest_version(&self) -> Option<u64> {
        let versions = self
            .files
            .iter()
            .filter(|file| !file.is_checkpoint())
            .map(last_version);
        versions
            .chain(self.checkpoints.keys().copied())
            .chain(self.last_checkpoint_version)
            .max()
    }

    /// Returns the earliest version that can be read: 0 if its commit exists, and otherwise that of
    /// the oldest checkpoint. An earlier commit cannot be trusted, because a delayed request may
    /// have created it after log cleanup deleted the real one.
    pub fn earliest_version(&self) -> u64 {
        if self.commit(0).is_some() {
            return 0;
        }
        self.checkpoints.keys().next().copied().unwrap_or(0)
    }

    /// Returns the version's commit, or else the last part of its checkpoint.
    pub fn version_file(&self, version: u64) -> Option<&LogFile> {
        self.commit(version)
            .or_else(|| self.checkpoints.get(&version)?.last())
    }

    /// Fails if one of the commits that `version` needs is missing.
    pub fn segment(&self, version: u64) -> Result<Segment<'_>, Error> {
        let checkpoint = self.checkpoints.range(..=version).next_back();
        let first_commit = checkpoint.map_or(0, |(checkpoint_version, _)| checkpoint_version + 1);
        let commits = (first_commit..=version).map(|version| {
            self.commit(version)
                .ok_or_else(|| damaged(&self.folder, format!("it lacks {}", commit_name(version))))
        });
        Ok(Segment {
            checkpoint: checkpoint.map_or(&[], |(_, parts)| parts),
            commits: commits.collect::<Result<_, _>>()?,
        })
    }
}
