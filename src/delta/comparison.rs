//! Compares the latest checkpoint with the commits that lead to it.
//!
//! Readers start from the latest checkpoint, so a file that it omits looks like an orphan although
//! no commit has removed it. Writers build each checkpoint from the one before, so the comparison
//! starts as far back as the log allows: at version 0, or at the oldest checkpoint from which no
//! commit is missing.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;

use super::file_key::FileKey;
use super::history::{CommitLine, DisputedFiles};
use super::log::Log;
use super::segment::read_actions;
use super::table::DeltaTable;
use super::{ActionProjection, FileAction};
use crate::common::Error;
use crate::storage::Stores;

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Live,
    Removed,
    /// The file is live, and the checkpoint agrees.
    Confirmed,
}

/// The files that a checkpoint must and must not hold, according to the earlier log. It takes about
/// ten bytes for each file.
pub(super) struct Comparison {
    /// The version of the checkpoint that is being checked.
    pub checkpoint: u64,
    /// The earlier checkpoint that the comparison starts from, if it does not start from a commit.
    pub base: Option<u64>,
    first_commit: u64,
    files: HashMap<FileKey, Expected>,
}

pub(super) struct Differences {
    /// Files that are live according to the commits, and that the checkpoint lacks.
    pub omitted: HashSet<FileKey>,
    /// How many files the checkpoint holds although a commit has removed them.
    pub resurrected: usize,
}

impl Comparison {
    /// Prepares to check the checkpoint from which `version` is read. Returns `None` if there is no
    /// such checkpoint. Commits and checkpoints before `first_version` are ignored.
    pub fn new(log: &Log, version: u64, first_version: u64) -> Option<Self> {
        let checkpoint = *log.checkpoints.range(..=version).next_back()?.0;
        let oldest = first_version.max(log.earliest_version());
        let contiguous = (oldest..=checkpoint)
            .rev()
            .take_while(|version| log.commit(*version).is_some());
        let first_commit = contiguous.last().unwrap_or(checkpoint + 1);
        let can_be_base = |base: &u64| {
            first_commit > 0 && (oldest..checkpoint).contains(base) && base + 1 >= first_commit
        };
        let base = log.checkpoints.keys().copied().find(can_be_base);
        Some(Self {
            checkpoint,
            base,
            first_commit: base.map_or(first_commit, |base| base + 1),
            files: HashMap::new(),
        })
    }

    /// Loads the files of the base checkpoint. If log cleanup has deleted that checkpoint since the
    /// log was listed, the comparison goes on without it.
    pub async fn read_base(&mut self, stores: &Stores, table: &DeltaTable) -> Result<(), Error> {
        let Some(base) = self.base else { return Ok(()) };
        let record_live = |add: &FileAction| {
            self.files.insert(FileKey::of(add), Expected::Live);
            Ok(())
        };
        let Err(error) = table.read_checkpoint_adds(stores, base, record_live).await else {
            return Ok(());
        };
        self.files.clear();
        self.base = None;
        for part in table.log.checkpoints.get(&base).into_iter().flatten() {
            if !stores.exists(&table.log.location_of(part)).await? {
                return Ok(());
            }
        }
        Err(error)
    }

    /// Applies one commit. Commits must be applied in order.
    pub fn apply(&mut self, version: u64, lines: Option<&[CommitLine]>, disputed: &DisputedFiles) {
        if version < self.first_commit {
            return;
        }
        let Some(lines) = lines else {
            // Log cleanup has deleted the commit, which may have changed any file.
            self.files.clear();
            return;
        };
        let adds = lines
            .iter()
            .filter_map(|line| Some((line.add?, Expected::Live)));
        let removes = lines
            .iter()
            .filter_map(|line| Some((FileKey::of(line.remove.as_deref()?), Expected::Removed)));
        for (key, expected) in adds.chain(removes) {
            // A later commit overrides the checkpoint, and a checkpoint may hold or omit a disputed
            // file. Neither kind of file is compared.
            if version > self.checkpoint || disputed.contains(key) {
                self.files.remove(&key);
            } else {
                self.files.insert(key, expected);
            }
        }
    }

    /// Compares the expected files with those in the checkpoint. A file that only the checkpoint
    /// names is not a difference, because log cleanup may have deleted the commit that added it.
    pub fn finish(mut self, in_checkpoint: &[FileKey]) -> Differences {
        let mut resurrected = 0;
        for key in in_checkpoint {
            match self.files.get_mut(key) {
                Some(Expected::Removed) => resurrected += 1,
                Some(expected) => *expected = Expected::Confirmed,
                None => {}
            }
        }
        let omitted = self
            .files
            .into_iter()
            .filter(|(_, expected)| *expected == Expected::Live);
        Differences {
            omitted: omitted.map(|(key, _)| key).collect(),
            resurrected,
        }
    }
}

impl DeltaTable {
    /// Visits each `add` of the checkpoint of `version`.
    pub(super) async fn read_checkpoint_adds(
        &self,
        stores: &Stores,
        version: u64,
        mut visit: impl FnMut(&FileAction) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let mut batches = read_actions(stores, &self.log, version, ActionProjection::Paths).await?;
        while let Some((actions, _)) = batches.try_next().await? {
            for add in actions.iter().filter_map(|action| action.add.as_deref()) {
                visit(add)?;
            }
        }
        Ok(())
    }
}
