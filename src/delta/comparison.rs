//! Compares the latest checkpoint with the commits that lead to it.
//!
//! Readers start from the latest checkpoint, so a file that it omits looks like an orphan although no commit has removed
//! it. Writers build each checkpoint from the one before, so the comparison starts as far back as the log allows: at
//! version 0, or at the oldest checkpoint from which no commit is missing.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::Continue;

use super::history::{DisputedFiles, FileKey, Line};
use super::kernel::read_actions;
use super::log::Log;
use super::table::DeltaTable;
use super::{Action, Detail, FileAction};
use crate::common::Error;
use crate::storage::Stores;

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Live,
    Removed,
    /// It is live, and the checkpoint agrees.
    Confirmed,
}

/// What the log before a checkpoint says that the checkpoint must hold. It takes about ten bytes for each file.
pub(super) struct Comparison {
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
    pub revived: usize,
}

impl Comparison {
    /// Returns `None` if `version` is read without a checkpoint. Nothing before `first_version` is used.
    pub fn new(log: &Log, version: u64, first_version: u64) -> Option<Self> {
        let checkpoint = *log.checkpoints.range(..=version).next_back()?.0;
        let oldest = first_version.max(log.start());
        let unbroken = (oldest..=checkpoint)
            .rev()
            .take_while(|version| log.commit(*version).is_some());
        let first_commit = unbroken.last().unwrap_or(checkpoint + 1);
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

    /// Starts from the files of the base checkpoint. It is no error if a writer has cleaned that away meanwhile.
    pub async fn read_base(&mut self, stores: &Stores, table: &DeltaTable) -> Result<(), Error> {
        let Some(base) = self.base else { return Ok(()) };
        let expect = |add: &FileAction| {
            self.files.insert(FileKey::of(add), Expected::Live);
            Ok(())
        };
        let Err(failure) = table.read_checkpoint_adds(stores, base, expect).await else {
            return Ok(());
        };
        self.files.clear();
        self.base = None;
        for part in table.log.checkpoints.get(&base).into_iter().flatten() {
            if !stores.exists(&table.log.location_of(part)).await? {
                return Ok(());
            }
        }
        Err(failure)
    }

    pub fn apply(&mut self, version: u64, lines: Option<&[Line]>, disputed: &DisputedFiles) {
        if version < self.first_commit {
            return;
        }
        let Some(lines) = lines else {
            // The commit was cleaned away, and may have changed any file.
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
            // A later commit overrides the checkpoint, and a checkpoint may take either side in a dispute.
            if version > self.checkpoint || disputed.contains(key) {
                self.files.remove(&key);
            } else {
                self.files.insert(key, expected);
            }
        }
    }

    /// A file that only the checkpoint names is no difference: the commit that added it may have been cleaned away.
    pub fn finish(mut self, in_checkpoint: &[FileKey]) -> Differences {
        let mut revived = 0;
        for key in in_checkpoint {
            match self.files.get_mut(key) {
                Some(Expected::Removed) => revived += 1,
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
            revived,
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
        let visit_add = |action: Action, _| {
            action
                .add
                .as_deref()
                .map_or(Ok(()), &mut visit)
                .map(Continue)
        };
        let wanted = (["add"].as_slice(), Detail::Paths);
        read_actions(
            stores,
            &self.log.folder,
            self.log.segment(version)?,
            wanted,
            visit_add,
        )
        .await
    }
}
