//! Decides which tables a survey covers, and computes the claim of each within time limits.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::timeout;

use super::compute;
use crate::api::TableSpec;
use crate::api::ownership::{Claim, ClaimUpdate, Cursor, NamespaceError, SurveyEnd, SurveyStart};
use crate::catalog::listing::{Listing, TableLimit};
use crate::catalog::{Connection, TableHandle};
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind, Failure, Reason};
use crate::table::Table;

pub const CONCURRENT_TABLES: usize = 16;
/// Each step has a timeout, so that one slow table cannot use up the time of the whole survey.
const LOAD_TIMEOUT: Duration = Duration::from_mins(3);
const MANIFESTS_TIMEOUT: Duration = Duration::from_mins(5);
const LISTING_TIMEOUT: Duration = Duration::from_mins(5);
/// The compressed cursors of this many tables fit in a ConfigMap.
const TABLE_LIMIT: TableLimit = TableLimit {
    tables: 20_000,
    field: "spec.ownershipCheck",
};
const MAX_ERROR_BYTES: usize = 600;

/// Lists the tables that the Catalog's credentials can see and that `ownershipCheck` selects.
pub async fn list_tables(connection: &Connection) -> Listing {
    let selection = connection.ownership_check().as_discovery();
    timeout(
        LISTING_TIMEOUT,
        connection.list_up_to(&selection, TABLE_LIMIT),
    )
    .await
    .unwrap_or_else(|_| {
        Listing::failed(Failure::new(
            Reason::TimedOut,
            "Listing the catalog's tables took over 5 minutes.",
        ))
    })
}

/// One table that a survey covers.
pub struct TableToSurvey {
    /// An empty claim, which only identifies the table.
    pub claim: Claim,
    /// Whether this survey should compute the claim. It is false if this survey resumes one that
    /// has already covered the table.
    pub is_due: bool,
    /// How far the previous survey read the table's history.
    cursor: Option<Cursor>,
    /// Whether the catalog listed the table. Otherwise only a Table resource declares it.
    is_listed: bool,
}

/// The tables that one survey covers.
pub struct SurveyPlan {
    /// The tables, sorted by the keys of their claims.
    pub tables: Vec<TableToSurvey>,
    /// What the survey reports if it has time for all of them.
    pub end: SurveyEnd,
}

impl SurveyPlan {
    /// Combines the tables that the catalog listed with those that Table resources declare.
    pub fn new(
        listing: &Listing,
        declared: impl Iterator<Item = TableSpec>,
        start: &SurveyStart,
    ) -> Self {
        let listed = listing.tables.iter().map(|table| (table.spec(""), true));
        let mut subjects = BTreeMap::new();
        for (spec, is_listed) in listed.chain(declared.map(|spec| (spec, false))) {
            let claim = Claim::empty(&spec);
            let stored_cursor = start.cursors.get(&claim.key);
            let is_due = stored_cursor.is_none()
                || start
                    .resume_at
                    .as_ref()
                    .is_none_or(|first| claim.key >= *first);
            let cursor = stored_cursor.and_then(|text| Cursor::parse(text));
            subjects.entry(claim.key.clone()).or_insert(TableToSurvey {
                claim,
                is_due,
                cursor,
                is_listed,
            });
        }
        let namespace_errors = listing
            .unlisted_namespaces
            .iter()
            .map(|gap| NamespaceError {
                namespace: gap
                    .namespace
                    .as_ref()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
                error: shorten(&gap.failure.message, MAX_ERROR_BYTES),
                blocks: gap.failure.is_retryable || listing.has_failed,
            });
        let end = SurveyEnd {
            tables: subjects.len(),
            unlisted: start
                .cursors
                .keys()
                .filter(|key| !subjects.contains_key(*key))
                .cloned()
                .collect(),
            namespace_errors: namespace_errors.collect(),
            resume_at: None,
        };
        Self {
            tables: subjects.into_values().collect(),
            end,
        }
    }
}

/// The outcome of loading a table.
pub struct LoadedTable {
    /// It is `None` if the table's spec could not be resolved to a catalog entry or a directory.
    pub handle: Option<TableHandle>,
    pub table: Result<Table, Error>,
}

impl TableToSurvey {
    /// Loads the table's current metadata. A table that has not changed needs no other request.
    pub async fn load(&self, connection: &Connection) -> LoadedTable {
        let mut handle = None;
        let spec = self.claim.spec();
        let load = async {
            let handle = handle.insert(connection.find_table(&spec).await?);
            Table::load_to_read(handle).await
        };
        let table = timeout(LOAD_TIMEOUT, load).await.unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::TimedOut,
                "Reading the table took over 3 minutes.",
            )
            .with_hint("Check its catalog and store."))
        });
        LoadedTable { handle, table }
    }

    /// Computes the update to the table's claim. Returns `None` if the claim has not changed.
    pub async fn update(
        &self,
        connection: &Connection,
        loaded: &LoadedTable,
    ) -> Option<ClaimUpdate> {
        let claim = self.claim.clone();
        match (&loaded.handle, &loaded.table) {
            // A table that is neither listed nor found claims nothing. A listed table that is not
            // found may just have been renamed, so it keeps its claim for one more survey.
            (_, Err(error)) if error.kind == ErrorKind::TableNotFound && !self.is_listed => {
                Some(ClaimUpdate::Replace(claim))
            }
            (Some(handle), Err(error)) => {
                Some(compute::update_for_unloadable_table(claim, handle, error).await)
            }
            (None, Err(error)) => Some(compute::update_with_error(claim, connection, error)),
            (None, Ok(_)) => None,
            (Some(handle), Ok(table)) => {
                let read = compute::update_for_loaded_table(
                    claim.clone(),
                    handle,
                    table,
                    self.cursor.clone(),
                );
                timeout(MANIFESTS_TIMEOUT, read).await.unwrap_or_else(|_| {
                    let error = Error::new(
                        ErrorKind::TimedOut,
                        "Reading the table's manifests or log took over 5 minutes.",
                    );
                    Some(compute::update_with_error(claim, connection, &error))
                })
            }
        }
    }
}
