//! The order of the steps, and the verdict on each file.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use globset::GlobSet;

use super::listing::Listing;
use super::live::{LiveSet, Liveness};
use super::neighbours::{self, Evidence};
use super::scope::Scope;
use super::versions::Versions;
use super::{pending, unlisted};
use crate::api::location::{Location, below};
use crate::api::selection::glob_set;
use crate::api::{DeleteOrphanFilesSpec, Failure, PrefixMismatchMode, Reason, duration};
use crate::catalog::LoadedTable;
use crate::iceberg::reach::Walker;
use crate::removal::trash::{self, Due};
use crate::removal::{Candidate, Keep, Plan};
use crate::storage::spool::Spool;
use crate::storage::transfer::can_copy;
use crate::storage::{Entry, EntryKind};
use crate::tasks::TaskContext;

const DEFAULT_AGE: &str = "3d";
const SHORTEST_SAFE_AGE: Duration = Duration::from_hours(24);
const DEFAULT_MAX_DELETE_PERCENT: i32 = 50;
/// Up to this many orphans are never too many.
const FEW_ORPHANS: i64 = 1000;
const BATCH_ENTRIES: usize = 4096;

pub struct Planned {
    pub table: LoadedTable,
    pub plan: Plan,
    pub due: Due,
    pub listed_files: i64,
    /// For the report's first line.
    pub details: serde_json::Value,
}

fn cutoff(spec: &DeleteOrphanFilesSpec, now: SystemTime) -> Result<DateTime<Utc>, Failure> {
    let older_than = spec.older_than.as_deref().unwrap_or(DEFAULT_AGE);
    let cutoff = duration::parse_cutoff(older_than, now).map_err(|error| Reason::InvalidSpec.because(error))?;
    if cutoff > now - SHORTEST_SAFE_AGE && !spec.allow_short_retention {
        return Err(Reason::RetentionTooShort.because(format!(
            "olderThan: {older_than} is less than 24 hours ago, so the files of a write in progress could be deleted. \
             Use 24h or more, or set allowShortRetention: true while nothing writes to the table."
        )));
    }
    // What is written while we run is never an orphan.
    Ok(cutoff.min(now).into())
}

/// `first` was loaded after `started`.
pub async fn plan(
    context: &TaskContext,
    spec: &DeleteOrphanFilesSpec,
    first: LoadedTable,
    started: SystemTime,
) -> Result<Planned, Failure> {
    let (handle, progress) = (&context.table, context.progress.as_ref());
    let (mut versions, connection) = (Versions::new(first)?, &handle.connection);
    let cutoff = cutoff(spec, started)?;
    let scope = Scope::new(connection, versions.latest(), spec).await?;

    context.committer().check_none_can_land(&versions.latest().home()).await?;

    let mut live = LiveSet::new(&scope.root, spec);
    let mut walker = Walker::new(connection.stores(), progress);
    let (mut listing, ()) = tokio::try_join!(Listing::of(&scope, progress), versions.add_to(&mut live, &mut walker))?;
    let mut unreferenced = sift(&mut listing, &scope, &mut live)?;
    let evidence = Evidence::gather(connection, versions.latest(), &scope, &listing).await?;

    // Metadata that was committed while we listed must not be taken for a second catalog's.
    versions.reload(handle).await?;
    let table = versions.latest();
    let nested = neighbours::nested_tables(connection, table, &scope, &evidence, &spec.ignore_table_uuids).await?;
    let flink_files = pending::flink_files(connection.stores(), &table.metadata, &scope, &evidence.files).await?;

    // Reading all that can take long, and whatever has become reachable by now stays.
    context.committer().check_none_can_land(&table.home()).await?;
    versions.reload(handle).await?;
    versions.add_to(&mut live, &mut walker).await?;
    unlisted::account_for(
        connection.stores(),
        &versions,
        &scope,
        &mut live,
        listing.has_links,
        spec.allow_missing_files,
    )
    .await?;

    let table = versions.into_latest();
    let exclude = glob_set(&spec.exclude).map_err(|error| Reason::InvalidSpec.because(error))?;
    let trash = spec.trash.as_ref().map(|_| trash::root(connection, &table.home()));
    let judge =
        Judge { spec, trash, table: &table, scope: &scope, live: &live, cutoff, exclude, nested: &nested, flink_files };
    let mut plan = Plan::new(connection, &table, scope.root.clone()).await?;
    judge.fill(&mut plan, &mut unreferenced, listing.files).await?;
    let due = Due::find(connection, &table, started, |file| live.has_path_of(file)).await?;
    let details = serde_json::json!({
        "location": scope.root.to_string(),
        "olderThan": cutoff.to_rfc3339_opts(SecondsFormat::Millis, true),
        "nestedTables": nested.iter().map(|key| scope.root.spell(key)).collect::<Vec<_>>(),
    });
    Ok(Planned { table, plan, due, listed_files: listing.files, details })
}

/// Marks the live files as listed, and sets the visible others aside.
fn sift(listing: &mut Listing, scope: &Scope, live: &mut LiveSet) -> Result<Spool<Entry>, Failure> {
    let mut unreferenced = Spool::default();
    for batch in std::mem::take(&mut listing.entries).batches(BATCH_ENTRIES)? {
        for entry in batch? {
            // A live link is left unmarked, so that its target is looked up.
            let is_live = entry.kind != EntryKind::SymbolicLink && live.mark_listed(&entry);
            if !is_live && !scope.hides(&entry.key) {
                unreferenced.push(&entry)?;
            }
        }
    }
    Ok(unreferenced)
}

struct Judge<'a> {
    spec: &'a DeleteOrphanFilesSpec,
    trash: Option<Location>,
    table: &'a LoadedTable,
    scope: &'a Scope,
    live: &'a LiveSet,
    cutoff: DateTime<Utc>,
    exclude: GlobSet,
    nested: &'a BTreeSet<String>,
    flink_files: HashSet<String>,
}

/// `a/b/c`, `a/b` and `a`.
fn with_parents(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0))
}

impl Judge<'_> {
    async fn fill(&self, plan: &mut Plan, unreferenced: &mut Spool<Entry>, listed: i64) -> Result<(), Failure> {
        let root = &self.scope.root;
        let metadata_directories = self.table.metadata_directories()?;
        let metadata_keys: Vec<&str> =
            metadata_directories.iter().filter_map(|directory| self.scope.key_of(directory)).collect();
        let mut data_orphans = 0;
        for batch in unreferenced.batches(BATCH_ENTRIES)? {
            for entry in self.scope.store.fill_stats(root, batch?).await.map_err(|error| error.reading(root))? {
                let liveness = self.live.liveness(&entry);
                if liveness != Liveness::Live {
                    let keep = self.reason_to_keep(&entry, liveness)?;
                    let parent = entry.key.rsplit_once('/').map_or("", |(parent, _)| parent);
                    data_orphans += i64::from(keep.is_none() && !metadata_keys.contains(&parent));
                    plan.push(&Candidate {
                        directory: None,
                        size: entry.stat.map_or(0, |stat| stat.size),
                        key: entry.key,
                        keep,
                    })?;
                }
            }
        }
        let percent = self.spec.max_delete_percent.unwrap_or(DEFAULT_MAX_DELETE_PERCENT);
        if data_orphans > FEW_ORPHANS && data_orphans * 100 > listed * i64::from(percent) {
            return Err(Reason::TooManyOrphans.because(format!(
                "{data_orphans} of the {listed} files in {root} look orphaned, which is more than {percent}%. Check that \
                 the catalog is the one that writers use, read the report of a dry run with maxDeletePercent: 100, and \
                 then raise maxDeletePercent."
            )));
        }
        Ok(())
    }

    fn reason_to_keep(&self, entry: &Entry, liveness: Liveness) -> Result<Option<Keep>, Failure> {
        let is_old = entry.stat.is_some_and(|stat| stat.modified_micros < self.cutoff.timestamp_micros());
        Ok(match entry.kind {
            _ if with_parents(&entry.key).any(|key| self.nested.contains(key)) => Some(Keep::NestedTable),
            EntryKind::SymbolicLink => Some(Keep::SymbolicLink),
            EntryKind::Irregular | EntryKind::Directory => Some(Keep::IrregularName),
            EntryKind::File if self.is_excluded(&entry.key) => Some(Keep::Excluded),
            EntryKind::File if !is_old => Some(Keep::TooRecent),
            EntryKind::File if self.flink_files.contains(&entry.key) => Some(Keep::PendingFlinkCheckpoint),
            EntryKind::File
                if self.trash.as_ref().is_some_and(|trash| !can_copy(&self.scope.root.join(&entry.key), trash)) =>
            {
                Some(Keep::IrregularName)
            }
            EntryKind::File if liveness == Liveness::PrefixMismatch => match self.spec.prefix_mismatch_mode {
                PrefixMismatchMode::Error => return Err(self.mismatch(entry)),
                PrefixMismatchMode::Ignore => Some(Keep::PrefixMismatch),
                PrefixMismatchMode::Delete => None,
            },
            EntryKind::File => None,
        })
    }

    /// Tries each way that a user might have meant a glob, since a wrong match only keeps a file.
    fn is_excluded(&self, key: &str) -> bool {
        if self.exclude.is_empty() {
            return false;
        }
        let file = self.scope.root.join(key);
        let spelled = file.to_string();
        let forms = [Some(key), below(self.table.location.path(), file.path()), Some(file.path()), Some(&spelled)];
        self.exclude.is_match(file.name())
            || forms.into_iter().flatten().flat_map(with_parents).any(|form| self.exclude.is_match(form))
    }

    fn mismatch(&self, entry: &Entry) -> Failure {
        let prefixes: Vec<&str> = self.live.other_prefixes.iter().map(String::as_str).collect();
        Reason::PrefixMismatch.because(format!(
            "{} has the path of a live file, which the metadata places under {}. If that is the same store, say so in \
             equalSchemes or equalAuthorities; otherwise set prefixMismatchMode to Ignore or Delete.",
            self.scope.root.spell(&entry.key),
            prefixes.join(", ")
        ))
    }
}
