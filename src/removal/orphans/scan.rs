//! The final steps of a scan, which are the same for both formats. They turn the unreferenced files
//! into a checked plan.

use std::time::{Duration, SystemTime};

use chrono::SecondsFormat;

use super::ScanContext;
use super::classify::Classifier;
use super::findings::Findings;
use super::listing::Listing;
use super::orphan_share::check_orphan_share;
use super::referenced::{LOOKUP_BATCH_KEYS, ReferencedSet};
use super::scope::Scope;
use super::unlisted::check_listing_shows_table;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::duration::{Cutoff, MAX_DURATION};
use crate::common::location::Location;
use crate::common::{Error, safeguard};
use crate::delta::CHANGE_DATA_FOLDER;
use crate::removal::trash::{DueBatches, EmptyingPlan};
use crate::removal::{Candidate, Plan};
use crate::state::StateLocation;
use crate::storage::Entry;
use crate::storage::spool::Spool;
use crate::table::Table;

/// The longest time that a write is assumed to take. Until it commits, its files are unreferenced,
/// so a cutoff more recent than this needs `allowShortRetention`.
pub const MAX_WRITE_DURATION: Duration = Duration::from_hours(24);
const BATCH_ENTRIES: usize = 4096;

/// The result of a scan.
pub struct ScanResult {
    /// The latest version of the table that the scan has loaded.
    pub table: Table,
    pub plan: Plan,
    /// The plan for the files in the trash that are due.
    pub emptying: EmptyingPlan,
    /// When a file that the scan keeps may become an orphan.
    pub next_due_time: Option<SystemTime>,
    pub listed_files: i64,
    /// It is `None` for an Iceberg table, which has no change data files.
    pub change_data_files: Option<i64>,
    /// The task's own fields for the report's header.
    pub details: serde_json::Value,
}

/// The state of a scan after the format-specific steps.
pub struct Scan<'a> {
    pub context: &'a dyn ScanContext,
    pub settings: &'a DeleteOrphanFilesSettings,
    pub scope: Scope,
    pub referenced: ReferencedSet,
    pub listing: Listing,
    /// The listed files that the first version did not reference. `referenced` may have grown since
    /// then, so each one is looked up again.
    pub unreferenced: Spool<Entry>,
}

/// Marks each referenced file in the listing as listed, and returns the remaining entries that are
/// not hidden. All visible symbolic links are returned too.
pub fn collect_unreferenced(
    listing: &mut Listing,
    scope: &Scope,
    referenced: &mut ReferencedSet,
) -> Result<Spool<Entry>, Error> {
    let mut unreferenced = std::mem::take(&mut listing.links);
    let collect = |entry: Entry| {
        if scope.is_hidden(&entry.key) {
            Ok(())
        } else {
            unreferenced.push(&entry)
        }
    };
    std::mem::take(&mut listing.entries).for_each_wanted(
        LOOKUP_BATCH_KEYS,
        |hash| !referenced.mark_listed(hash),
        collect,
    )?;
    Ok(unreferenced)
}

impl Scan<'_> {
    /// Plans the deletion of the orphans, and of the trash that is due. `table` must be the latest
    /// version whose files are in `referenced`.
    ///
    /// The order of the steps matters. The listing is validated before any file is classified. The
    /// share of orphans is checked last, when every step that can keep a file has run.
    pub async fn into_plan(
        self,
        table: Table,
        findings: Findings,
        started: SystemTime,
    ) -> Result<ScanResult, Error> {
        let Self {
            context,
            settings,
            scope,
            referenced,
            listing,
            mut unreferenced,
        } = self;
        let connection = &context.handle().connection;
        let listed_files = listing.files;
        check_listing_shows_table(&table, &scope, &referenced, &listing, settings)?;
        let identity = table.identity();
        let exclude = settings.exclude.clone();
        let trash = if settings.keep_in_trash().is_zero() {
            None
        } else {
            Some(StateLocation::of(connection, &identity).trash())
        };
        let classifier = Classifier {
            settings,
            trash,
            table_location: &identity.location,
            scope: &scope,
            referenced: &referenced,
            findings: &findings,
            exclude,
        };
        let mut plan = Plan::new(connection, &table, scope.root.clone()).await?;
        let time_until_orphan = classifier
            .add_candidates(&mut plan, &mut unreferenced)
            .await?;
        let waits = time_until_orphan
            .into_iter()
            .chain(findings.time_until_release);
        let cutoff_advances = settings.older_than.as_ref().is_none_or(Cutoff::is_age);
        let wait = waits.min().filter(|_| cutoff_advances);
        safeguard!(
            "a scan keeps what other tables use",
            context
                .ownership()
                .keep_files_of_other_tables(context.handle(), &table, Some(&scope.root), &mut plan)
                .await?,
            plan.is_checked_against_other_tables = true
        );

        // The plan is complete here. Any step that keeps more files must come before this check.
        check_orphan_share(&mut plan, &scope, &findings, settings, listed_files)?;
        let change_data_files = match &table {
            Table::Iceberg(_) => None,
            Table::Delta(table) => Some(count_change_data(&mut plan, &table.root)?),
        };
        // A copy in the trash is kept if its original is missing and any version may need it.
        let is_needed = |file: &Location| {
            referenced.has_path_of(file)
                || findings.may_be_missing_from_log(file)
                || findings.other_histories.contains(file)
        };
        let due =
            DueBatches::find(connection, &table, &settings.ignore_table_uuids, started).await?;
        let mut due = due.into_plan(connection, &table, is_needed).await?;
        if let Some(copies) = &mut due.plan {
            context
                .ownership()
                .keep_files_of_other_tables(context.handle(), &table, Some(&scope.root), copies)
                .await?;
        }

        let nested_tables: Vec<String> = findings
            .nested
            .iter()
            .map(|key| scope.root.join_verbatim(key))
            .collect();
        let mut details = serde_json::json!({
            "location": scope.root.to_string(),
            "olderThan": findings.cutoff.to_rfc3339_opts(SecondsFormat::Millis, true),
            "nestedTables": nested_tables,
        });
        if let Some(problem) = &findings.inconsistent_log {
            details["inconsistentLog"] = problem.as_str().into();
        }
        Ok(ScanResult {
            table,
            plan,
            emptying: due,
            next_due_time: wait.map(|wait| started + wait.min(MAX_DURATION)),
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
