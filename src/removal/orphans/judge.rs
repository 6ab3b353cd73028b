//! The verdict on each file that the listing holds and the table does not reach.

use std::time::{Duration, SystemTime};

use chrono::SecondsFormat;
use globset::GlobSet;

use super::ScanContext;
use super::limit::check_orphan_share;
use super::listing::Listing;
use super::live::{KEYS_IN_A_ROW, LiveSet, Liveness};
use super::scope::Scope;
use super::terms::Terms;
use super::unlisted::check_listing_shows_table;
use crate::api::globs::glob_set;
use crate::api::ownership::places::with_parents;
use crate::api::{DeleteOrphanFilesSpec, PrefixMismatchMode};
use crate::common::location::{Location, below};
use crate::common::{Error, ErrorKind, safeguard};
use crate::delta::CHANGE_DATA_FOLDER;
use crate::removal::trash::{Due, DueBatches};
use crate::removal::{Age, Candidate, Keep, Plan, Provenance};
use crate::state::StateLocation;
use crate::storage::spool::Spool;
use crate::storage::transfer::can_copy;
use crate::storage::{Entry, EntryKind};
use crate::table::Table;

/// How long a write may take.
pub const SHORTEST_SAFE_AGE: Duration = Duration::from_hours(24);
const BATCH_ENTRIES: usize = 4096;

pub struct Planned {
    pub table: Table,
    pub plan: Plan,
    pub due: Due,
    pub listed_files: i64,
    /// It is `None` for an Iceberg table, which has no change data files.
    pub change_data_files: Option<i64>,
    /// For the report's first line.
    pub details: serde_json::Value,
}

pub struct Scan<'a> {
    pub context: &'a dyn ScanContext,
    pub spec: &'a DeleteOrphanFilesSpec,
    pub scope: Scope,
    pub live: LiveSet,
    pub listing: Listing,
    pub unreferenced: Spool<Entry>,
}

/// Marks the live files as listed, and sets the visible others aside.
pub fn sift(
    listing: &mut Listing,
    scope: &Scope,
    live: &mut LiveSet,
) -> Result<Spool<Entry>, Error> {
    let mut unreferenced = std::mem::take(&mut listing.links);
    let set_aside = |entry: Entry| {
        if scope.hides(&entry.key) {
            Ok(())
        } else {
            unreferenced.push(&entry)
        }
    };
    std::mem::take(&mut listing.entries).each_wanted(
        KEYS_IN_A_ROW,
        |hash| !live.mark_listed(hash),
        set_aside,
    )?;
    Ok(unreferenced)
}

impl Scan<'_> {
    /// `table` is the latest version that `live` holds the files of.
    pub async fn conclude(
        self,
        table: Table,
        terms: Terms,
        started: SystemTime,
    ) -> Result<Planned, Error> {
        let Self {
            context,
            spec,
            scope,
            live,
            listing,
            mut unreferenced,
        } = self;
        let connection = &context.handle().connection;
        let listed_files = listing.files;
        check_listing_shows_table(&table, &scope, &live, &listing, spec)?;
        let (identity, exclude) = (
            table.identity(),
            glob_set(&spec.exclude).map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?,
        );
        let trash = (!crate::api::task::Spec::settings(spec)?
            .keep_in_trash()
            .is_zero())
        .then(|| StateLocation::of(connection, &identity).trash());
        let judge = Judge {
            spec,
            trash,
            table: &identity.location,
            scope: &scope,
            live: &live,
            terms: &terms,
            exclude,
        };
        let mut plan = Plan::new(connection, &table, scope.root.clone()).await?;
        judge.fill(&mut plan, &mut unreferenced).await?;
        safeguard!(
            "a scan keeps what other tables use",
            context
                .ownership()
                .protect(context.handle(), &table, Some(&scope.root), &mut plan)
                .await?,
            plan.is_checked_against_other_tables = true
        );

        // The plan is complete here. Any step that keeps more files must come before this check.
        check_orphan_share(&mut plan, &scope, &terms, spec, listed_files)?;
        let change_data_files = match &table {
            Table::Iceberg(_) => None,
            Table::Delta(table) => Some(count_change_data(&mut plan, &table.root)?),
        };
        let is_needed = |file: &Location| {
            live.has_path_of(file)
                || terms.is_in_doubt(file)
                || terms.other_histories.contains(file)
        };
        let due = DueBatches::find(connection, &table, &spec.ignore_table_uuids, started).await?;
        let mut due = due.into_due(connection, &table, is_needed).await?;
        if let Some(copies) = &mut due.plan {
            context
                .ownership()
                .protect(context.handle(), &table, Some(&scope.root), copies)
                .await?;
        }

        let mut details = serde_json::json!({
            "location": scope.root.to_string(),
            "olderThan": terms.cutoff.to_rfc3339_opts(SecondsFormat::Millis, true),
            "nestedTables": terms.nested.iter().map(|key| scope.root.spell(key)).collect::<Vec<_>>(),
        });
        if let Some(problem) = &terms.inconsistent_log {
            details["inconsistentLog"] = problem.as_str().into();
        }
        Ok(Planned {
            table,
            plan,
            due,
            listed_files,
            change_data_files,
            details,
        })
    }
}

/// Returns how many of the files that the plan deletes hold a Delta table's change data.
fn count_change_data(plan: &mut Plan, table: &Location) -> Result<i64, Error> {
    let change_data = table.join(CHANGE_DATA_FOLDER);
    let root = plan.directory().clone();
    let is_counted =
        |file: &&Candidate| file.keep.is_none() && change_data.contains(&root.join(&file.key));
    let mut count = 0;
    for batch in plan.batches(BATCH_ENTRIES)? {
        count += batch?.iter().filter(is_counted).count() as i64;
    }
    Ok(count)
}

struct Judge<'a> {
    spec: &'a DeleteOrphanFilesSpec,
    trash: Option<Location>,
    table: &'a Location,
    scope: &'a Scope,
    live: &'a LiveSet,
    terms: &'a Terms,
    exclude: GlobSet,
}

impl Judge<'_> {
    async fn fill(&self, plan: &mut Plan, unreferenced: &mut Spool<Entry>) -> Result<(), Error> {
        let root = &self.scope.root;
        let released = &self.terms.released;
        for batch in unreferenced.batches(BATCH_ENTRIES)? {
            for entry in self
                .scope
                .store
                .fill_stats(root, batch?)
                .await
                .map_err(|error| error.reading(root))?
            {
                let liveness = self.live.liveness(&entry);
                if liveness != Liveness::Live {
                    let file = root.join(&entry.key);
                    let is_released = !released.is_empty() && released.contains(&file.key());
                    let provenance = if is_released {
                        Provenance::Released
                    } else {
                        self.provenance(&entry, &file)
                    };
                    let keep = self.reason_to_keep(&entry, &file, liveness, is_released)?;
                    let keep = keep.or(self
                        .terms
                        .is_in_doubt(&file)
                        .then_some(Keep::InconsistentLog));
                    plan.push(&Candidate {
                        directory: None,
                        size: entry.stat.map_or(0, |stat| stat.size),
                        key: entry.key,
                        keep,
                        provenance,
                        original: None,
                    })?;
                }
            }
        }
        Ok(())
    }

    fn provenance(&self, entry: &Entry, file: &Location) -> Provenance {
        let superseded = &self.terms.superseded;
        if superseded.is_empty() || !superseded.contains(&file.key()) {
            return Provenance::Unknown;
        }
        Provenance::Superseded(Age::of(
            file.name(),
            entry.stat.map_or(0, |stat| stat.modified_micros),
        ))
    }

    fn reason_to_keep(
        &self,
        entry: &Entry,
        file: &Location,
        liveness: Liveness,
        is_released: bool,
    ) -> Result<Option<Keep>, Error> {
        let cutoff = if is_released {
            self.terms.released_cutoff
        } else {
            self.terms.cutoff
        };
        // A file that the log has removed was the table's own, even in the folder of a former partition column.
        let is_owned = is_released || self.scope.owned.contains(&entry.key);
        let is_pending_in_kafka = || {
            self.terms
                .kafka_files
                .as_ref()
                .is_some_and(|files| files.contains(entry))
        };
        let is_old = entry
            .stat
            .is_some_and(|stat| stat.modified_micros < cutoff.timestamp_micros());
        Ok(match entry.kind {
            _ if with_parents(&entry.key).any(|key| self.terms.nested.contains(key)) => {
                Some(Keep::NestedTable)
            }
            EntryKind::SymbolicLink => Some(Keep::SymbolicLink),
            EntryKind::Irregular | EntryKind::Directory => Some(Keep::IrregularName),
            EntryKind::File if self.is_excluded(&entry.key) => Some(Keep::Excluded),
            EntryKind::File if !is_owned => Some(Keep::UnrecognizedPath),
            EntryKind::File if safeguard!("a young file is no orphan", !is_old, false) => {
                Some(Keep::TooRecent)
            }
            EntryKind::File if self.terms.flink_files.contains(&entry.key) => {
                Some(Keep::PendingFlinkCheckpoint)
            }
            EntryKind::File if is_pending_in_kafka() => Some(Keep::PendingKafkaConnectCommit),
            EntryKind::File if self.terms.other_histories.contains(file) => {
                Some(Keep::UsedByOtherTable)
            }
            EntryKind::File
                if self
                    .trash
                    .as_ref()
                    .is_some_and(|trash| !can_copy(file, trash)) =>
            {
                Some(Keep::IrregularName)
            }
            EntryKind::File if liveness == Liveness::PrefixMismatch => {
                match self.spec.prefix_mismatch_mode {
                    PrefixMismatchMode::Error => return Err(self.mismatch(entry)),
                    PrefixMismatchMode::Ignore => Some(Keep::PrefixMismatch),
                    PrefixMismatchMode::Delete => None,
                }
            }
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
        let forms = [
            Some(key),
            below(self.table.path(), file.path()),
            Some(file.path()),
            Some(&spelled),
        ];
        self.exclude.is_match(file.name())
            || forms
                .into_iter()
                .flatten()
                .flat_map(with_parents)
                .any(|form| self.exclude.is_match(form))
    }

    fn mismatch(&self, entry: &Entry) -> Error {
        let prefixes: Vec<&str> = self
            .live
            .other_prefixes
            .iter()
            .map(String::as_str)
            .collect();
        Error::new(
            ErrorKind::PrefixMismatch,
            format!(
                "{} has the path of a live file, which the metadata places under {}. If that is the same store, say so in \
             equalSchemes or equalAuthorities; otherwise set prefixMismatchMode to Ignore or Delete.",
                self.scope.root.spell(&entry.key),
                prefixes.join(", ")
            ),
        )
    }
}
