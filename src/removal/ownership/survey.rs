//! Decides which tables a survey reads for their claims, and reads one of them.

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
/// One slow table must not cost the others their results.
const LOAD_TIMEOUT: Duration = Duration::from_mins(3);
const MANIFESTS_TIMEOUT: Duration = Duration::from_mins(5);
const LISTING_TIMEOUT: Duration = Duration::from_mins(5);
/// The cursors of this many tables fit in a ConfigMap when they are compressed.
const LIMIT: TableLimit = TableLimit {
    tables: 20_000,
    field: "spec.ownershipCheck",
};
const MAX_ERROR_BYTES: usize = 600;

/// Lists the tables that the Catalog's credentials can see and that `ownershipCheck` selects.
pub async fn list_tables(connection: &Connection) -> Listing {
    let selection = connection.ownership_check().as_discovery();
    timeout(LISTING_TIMEOUT, connection.list_up_to(&selection, LIMIT))
        .await
        .unwrap_or_else(|_| {
            Listing::refused(Failure::new(
                Reason::TimedOut,
                "Listing the catalog's tables took over 5 minutes.",
            ))
        })
}

/// One table that a survey covers.
pub struct Subject {
    /// It only names the table.
    pub claim: Claim,
    /// False if the previous survey has dealt with this table, and this survey only continues that one.
    pub is_due: bool,
    cursor: Option<Cursor>,
    is_listed: bool,
}

pub struct SurveyPlan {
    /// In the order of their keys.
    pub subjects: Vec<Subject>,
    /// What the survey reports if it has time for all of them.
    pub end: SurveyEnd,
}

impl SurveyPlan {
    pub fn new(
        listing: &Listing,
        declared: impl Iterator<Item = TableSpec>,
        start: &SurveyStart,
    ) -> Self {
        let listed = listing.tables.iter().map(|table| (table.spec(""), true));
        let mut subjects = BTreeMap::new();
        for (spec, is_listed) in listed.chain(declared.map(|spec| (spec, false))) {
            let claim = Claim::empty(&spec);
            let known = start.cursors.get(&claim.key);
            let is_due = known.is_none()
                || start
                    .resume_at
                    .as_ref()
                    .is_none_or(|first| claim.key >= *first);
            let cursor = known.and_then(|text| Cursor::parse(text));
            subjects.entry(claim.key.clone()).or_insert(Subject {
                claim,
                is_due,
                cursor,
                is_listed,
            });
        }
        let namespace_errors = listing.gaps.iter().map(|gap| NamespaceError {
            namespace: gap
                .namespace
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
            error: shorten(&gap.failure.message, MAX_ERROR_BYTES),
            blocks: gap.failure.is_retryable || listing.is_refused,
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
            subjects: subjects.into_values().collect(),
            end,
        }
    }
}

/// The outcome of loading a table.
pub struct Loaded {
    /// It is absent if the table could not even be named.
    handle: Option<TableHandle>,
    pub table: Result<Table, Error>,
}

impl Subject {
    /// This is all that an unchanged table costs.
    pub async fn load(&self, connection: &Connection) -> Loaded {
        let mut handle = None;
        let spec = self.claim.spec();
        let load = async {
            let handle = handle.insert(connection.find_table(&spec).await?);
            Table::load_to_read(handle).await
        };
        let table = timeout(LOAD_TIMEOUT, load).await.unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::TimedOut,
                "Reading the table took over 3 minutes. Check its catalog and store.",
            ))
        });
        Loaded { handle, table }
    }

    /// Returns `None` if the table's claim has not changed.
    pub async fn update(&self, connection: &Connection, loaded: &Loaded) -> Option<ClaimUpdate> {
        let claim = self.claim.clone();
        match (&loaded.handle, &loaded.table) {
            // A listed table that is not found may have been renamed just now, so it keeps its claim for one more survey.
            (_, Err(failure)) if failure.kind == ErrorKind::TableNotFound && !self.is_listed => {
                Some(ClaimUpdate::Replace(claim))
            }
            (Some(handle), Err(failure)) => {
                Some(compute::of_unloadable(claim, handle, failure).await)
            }
            (None, Err(failure)) => Some(compute::with_error(claim, connection, failure)),
            (None, Ok(_)) => None,
            (Some(handle), Ok(table)) => {
                let read = compute::of_loaded(claim.clone(), handle, table, self.cursor.clone());
                timeout(MANIFESTS_TIMEOUT, read).await.unwrap_or_else(|_| {
                    let late = Error::new(
                        ErrorKind::TimedOut,
                        "Reading the table's manifests or log took over 5 minutes.",
                    );
                    Some(compute::with_error(claim, connection, &late))
                })
            }
        }
    }
}
