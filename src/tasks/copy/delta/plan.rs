//! Decides which data files a Delta copy needs, and whether the replica gets each commit in turn.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::DeltaCopy;
use super::source_and_target::SourceAndTarget;
use crate::common::location::LocationHash;
use crate::common::{Error, ErrorKind, safeguard};
use crate::delta::Action;
use crate::delta::paths::ResolvedFile;
use crate::delta::references::FileStatus;
use crate::replica::relocation::{RelocatedFile, VerbatimFile};
use crate::storage::StoreError;
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;
use crate::table::ReferencedFiles;
use crate::tasks::copy::files::BATCH_FILES;

/// The most versions that are published one by one. Each needs an intent and a commit of its own,
/// and they cannot run in parallel.
pub const MAX_SEQUENTIAL_COMMITS: u64 = 100;
const CONCURRENT_SIZE_LOOKUPS: usize = 32;

/// How the replica gets to the end version.
#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    /// Each of the source's commits is published in turn.
    EachCommit,
    /// The end version is published at once, with a checkpoint. This is used if there are too many
    /// versions in between, or if the source has lost a commit or a data file of one of them.
    JumpToEnd,
}

pub struct CopyPlan {
    pub strategy: Strategy,
    pub files: Spool<VerbatimFile>,
    /// The same files with their target paths. Their sizes are checked after the copying.
    pub referenced: ReferencedFiles,
}

#[derive(Serialize, Deserialize)]
struct Candidate {
    planned: VerbatimFile,
    /// Whether the end version needs the file. The source may have vacuumed any other file.
    is_live: bool,
}

/// Collects the files that the replica is not known to have, each of them once.
struct Candidates<'a> {
    tables: &'a SourceAndTarget,
    files: Spool<Candidate>,
    /// The number of files whose size must be looked up at the source.
    unknown_sizes: usize,
    source_of_target: HashMap<LocationHash, LocationHash>,
    /// The source files that are added by a version which is to be published on its own.
    added_by_published_commits: HashSet<LocationHash>,
}

impl<'a> Candidates<'a> {
    fn new(tables: &'a SourceAndTarget) -> Self {
        Self {
            tables,
            files: Spool::default(),
            unknown_sizes: 0,
            source_of_target: HashMap::new(),
            added_by_published_commits: HashSet::new(),
        }
    }

    /// Adds a file, unless it has been added before. Live files must therefore be added first.
    fn add(&mut self, file: ResolvedFile, is_live: bool) -> Result<(), Error> {
        let source = &file.location;
        let source_hash = source.location_hash();
        let target = self.tables.mapping.target_of(&file)?;
        let earlier_source = self
            .source_of_target
            .insert(target.location_hash(), source_hash);
        if earlier_source.is_some_and(|earlier| earlier != source_hash) {
            let message = format!("The prefixes map both {source} and another file to {target}.");
            return Err(Error::new(ErrorKind::InvalidPrefix, message)
                .with_hint("Give each source prefix its own target."));
        }
        if earlier_source.is_some() || self.tables.replica_files.trusted.contains(&target) {
            return Ok(());
        }
        // For a file that is not live, looking up the size also shows whether it still exists.
        let size = file.size.filter(|_| is_live);
        if size.is_none() {
            self.unknown_sizes += 1;
        }
        let file = RelocatedFile {
            source: source.to_string(),
            target: target.to_string(),
        };
        self.files.push(&Candidate {
            planned: VerbatimFile { file, size },
            is_live,
        })
    }
}

/// Chooses the strategy from the logs alone. Missing data files may change it later.
fn initial_strategy(tables: &SourceAndTarget) -> Strategy {
    let next = tables.next_version();
    let end = tables.end.snapshot.version;
    // A commit only changes the previous state. It takes a checkpoint to replace that state.
    let replaces_state = next > 0 && next == tables.first_source_version;
    let can_publish_each = !replaces_state
        && tables.copyable_versions().contains(&next)
        && end < next + MAX_SEQUENTIAL_COMMITS
        && (next..=end).all(|version| tables.end.log.commit(version).is_some());
    if can_publish_each || next > end {
        Strategy::EachCommit
    } else {
        Strategy::JumpToEnd
    }
}

/// Returns the versions of the source's commits whose files the replica may lack.
fn new_commit_versions(tables: &SourceAndTarget) -> Vec<u64> {
    let replica = tables.replica.as_ref();
    let is_new = |version: &u64| {
        let is_missing = replica.is_none_or(|replica| replica.log.commit(*version).is_none());
        // The files of an adopted commit have yet to be compared, and some may be missing.
        let is_adopted = tables.adopted_fingerprint.is_some();
        tables.copyable_versions().contains(version) && (is_missing || is_adopted)
    };
    let versions = tables.end.log.commits().map(|file| file.version);
    versions.filter(is_new).collect()
}

impl DeltaCopy<'_> {
    /// Plans the copying of the end version's live files. For time travel, the plan also has the
    /// other files that the new commits reference, as far as the source still has them.
    pub(super) async fn plan(&self, tables: &SourceAndTarget) -> Result<CopyPlan, Error> {
        let strategy = initial_strategy(tables);
        let mut plan = CopyPlan {
            strategy,
            files: Spool::default(),
            referenced: ReferencedFiles::default(),
        };
        let new_versions = new_commit_versions(tables);
        let is_up_to_date = new_versions.is_empty() && strategy == Strategy::EachCommit;
        if tables.replica_files.is_routine() {
            let candidates = self.find_added_files(tables, new_versions).await?;
            self.add_existing_files(&mut plan, candidates).await?;
        } else if !(tables.replica_files.is_intact && is_up_to_date) {
            let candidates = self.find_candidates(tables, strategy, new_versions).await?;
            self.add_existing_files(&mut plan, candidates).await?;
        }
        Ok(plan)
    }

    /// Returns the files that the new commits add. A routine copy treats each of them as live, and
    /// starts over with a full plan if the source has lost one.
    async fn find_added_files<'t>(
        &self,
        tables: &'t SourceAndTarget,
        new_versions: Vec<u64>,
    ) -> Result<Candidates<'t>, Error> {
        let end = &tables.end;
        let mut candidates = Candidates::new(tables);
        let mut commits = end.commits::<Action>(self.source_stores(), new_versions);
        while let Some((version, actions)) = commits.try_next().await? {
            for action in actions.ok_or_else(|| end.missing_commit_error(version))? {
                for added in action.add.iter().chain(&action.cdc) {
                    for file in added.referenced_files(&end.root)? {
                        candidates.add(file, true)?;
                    }
                }
            }
        }
        Ok(candidates)
    }

    async fn find_candidates<'t>(
        &self,
        tables: &'t SourceAndTarget,
        strategy: Strategy,
        new_versions: Vec<u64>,
    ) -> Result<Candidates<'t>, Error> {
        let stores = self.source_stores();
        let end = &tables.end;
        let mut candidates = Candidates::new(tables);
        let mut add_if_live = |file, status| {
            if status == FileStatus::Live {
                candidates.add(file, true)?;
            }
            Ok(())
        };
        end.walk_state(stores, 0, &mut add_if_live).await?;
        if strategy == Strategy::JumpToEnd {
            // The checkpoint also has the tombstones.
            end.walk_state(stores, 0, &mut |file, _| candidates.add(file, false))
                .await?;
        }

        let mut commits = end.commits::<Action>(stores, new_versions);
        while let Some((version, actions)) = commits.try_next().await? {
            let is_published = strategy == Strategy::EachCommit && version >= tables.next_version();
            let actions = match actions {
                Some(actions) => actions,
                None if is_published => return Err(end.missing_commit_error(version)),
                None => continue,
            };
            for action in &actions {
                for file_action in action.files() {
                    for file in file_action.referenced_files(&end.root)? {
                        if is_published && action.add.is_some() {
                            let hash = file.location.location_hash();
                            candidates.added_by_published_commits.insert(hash);
                        }
                        candidates.add(file, false)?;
                    }
                }
            }
        }
        Ok(candidates)
    }

    /// Adds the candidates that exist at the source to the plan. Fails if a live file is missing.
    ///
    /// If an intermediate version has lost a file, the plan jumps to the end version, so that the
    /// replica's current version is never one that cannot be read.
    async fn add_existing_files(
        &self,
        plan: &mut CopyPlan,
        mut candidates: Candidates<'_>,
    ) -> Result<(), Error> {
        let stores = self.source_stores();
        let root = &candidates.tables.end.root;
        let progress = &self.context.progress;
        let lookups = candidates
            .tables
            .replica_files
            .lookups(candidates.unknown_sizes);
        let sizes = &FileSizes::prepare(stores, root, lookups, progress).await?;
        for batch in candidates.files.batches(BATCH_FILES)? {
            let look_up_size = |mut candidate: Candidate| async move {
                if candidate.planned.size.is_none() {
                    let source = candidate.planned.file.source_location()?;
                    candidate.planned.size = sizes.size(&source).await?;
                }
                Ok::<_, Error>(candidate)
            };
            let mut with_sizes = stream::iter(batch?)
                .map(look_up_size)
                .buffered(CONCURRENT_SIZE_LOOKUPS);
            while let Some(Candidate { planned, is_live }) = with_sizes.try_next().await? {
                let file = &planned.file;
                if planned.size.is_some() {
                    let target = file.target_location()?;
                    plan.referenced
                        .add(&target, &file.target, planned.size, false)?;
                    plan.files.push(&planned)?;
                    continue;
                }
                let source = file.source_location()?;
                if is_live {
                    return Err(StoreError::NotFound.to_read_error(&source));
                }
                if safeguard!(
                    "a replica skips versions whose files are missing",
                    candidates
                        .added_by_published_commits
                        .contains(&source.location_hash()),
                    false
                ) {
                    plan.strategy = Strategy::JumpToEnd;
                }
            }
        }
        Ok(())
    }
}
