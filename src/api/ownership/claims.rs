//! The claims of one Catalog, and how the results of a survey update them. The operator and the
//! command line both use this code.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::canonical_url::{self, PrefixSet};
use super::claim::Claim;
use super::cursor::Cursor;
use crate::api::{Failure, OwnershipStatus, Reason, TableSpec};
use crate::common::host;
use crate::common::location::Location;

/// A claim that has prefixes is recomputed from all of the table's metadata once it is this old.
/// Reading only new manifests can add prefixes, but cannot remove those that have become unused.
const RECOMPUTE_AFTER: Duration = Duration::from_hours(7 * 24);
/// How long after a survey its claims may be used to delete files. The operator measures this up to
/// the creation of a run. The command line surveys again once it has passed.
pub const MAX_CLAIM_AGE: Duration = Duration::from_mins(15);
/// The Catalog's status lists at most this many unreadable tables, and as many namespaces.
const MAX_NAMES_IN_STATUS: usize = 10;

/// What a survey needs to know about the previous survey.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SurveyStart {
    /// The cursor of each table that has a claim, by the claim's key. An empty cursor means that
    /// all of the table's metadata must be read.
    pub cursors: BTreeMap<String, String>,
    /// The key at which the previous survey ran out of time, if it did.
    pub resume_at: Option<String>,
}

/// What a survey found out about one table that is new, has changed or cannot be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClaimUpdate {
    /// The survey read all of the table, or found that it does not exist.
    Replace(Claim),
    /// The survey read only new metadata, or failed partway. The earlier claim remains valid.
    Extend(Claim),
}

/// A namespace whose tables could not be listed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamespaceError {
    /// The namespace's name, which is empty for the catalog's top level.
    pub namespace: String,
    pub error: String,
    /// Whether deletion has to wait for a listing that succeeds.
    pub blocks: bool,
}

/// What a survey reports after its last claim update.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SurveyEnd {
    /// The number of tables that the survey should have covered.
    pub tables: usize,
    /// The keys of the claims whose tables are neither listed by the catalog nor declared.
    pub unlisted: Vec<String>,
    pub namespace_errors: Vec<NamespaceError>,
    /// The key of the first table that the survey skipped because it ran out of time.
    pub resume_at: Option<String>,
}

/// The claims of one Catalog, by their keys.
#[derive(Default)]
pub struct Claims(BTreeMap<String, Claim>);

impl FromIterator<Claim> for Claims {
    fn from_iter<I: IntoIterator<Item = Claim>>(claims: I) -> Self {
        Self(
            claims
                .into_iter()
                .map(|claim| (claim.key.clone(), claim))
                .collect(),
        )
    }
}

/// Returns where the next survey continues, or `None` if it must read all of the metadata.
fn next_cursor(claim: &Claim) -> Option<Cursor> {
    let age_seconds = host::utc_now()
        .timestamp()
        .saturating_sub(claim.computed_at);
    if !claim.prefixes.is_empty() && age_seconds > RECOMPUTE_AFTER.as_secs().cast_signed() {
        return None;
    }
    let mut cursor = Cursor::parse(claim.cursor.as_deref()?)?;
    if claim.error.is_some() {
        // A survey does not report an unchanged table, so the error would never be cleared.
        cursor.version.clear();
    }
    Some(cursor)
}

/// Merges the result of an incremental or failed read into the table's earlier claim.
///
/// The result covers every prefix of both, so no file that the table may reference loses its
/// protection.
fn merge_claims(earlier: Claim, update: Claim) -> Claim {
    let mut prefixes = PrefixSet::default();
    for prefix in earlier.prefixes.iter().chain(&update.prefixes) {
        prefixes.add(prefix);
    }
    if update.error.is_none() {
        return Claim {
            prefixes: prefixes.into_sorted(),
            computed_at: earlier.computed_at,
            ..update
        };
    }

    // The table could not be read completely. It keeps its earlier claim and cursor, and any new
    // directory that the survey did find is added as a prefix.
    let mut claim = Claim {
        error: update.error,
        retryable: update.retryable,
        ..earlier
    };
    if claim.entry.is_empty() {
        claim.entry = update.entry;
    }
    match (&claim.location, update.location) {
        (Some(known), Some(found)) if *known != found => prefixes.add(&found),
        (None, found) => claim.location = found,
        _ => {}
    }
    for path in &update.write_paths {
        if !claim.write_paths.contains(path) {
            prefixes.add(path);
        }
    }
    claim.prefixes = prefixes.into_sorted();
    claim
}

impl SurveyStart {
    /// Returns the input for the survey that follows the one that computed `claims`.
    pub fn after<'a>(claims: impl Iterator<Item = &'a Claim>, resume_at: Option<String>) -> Self {
        let mut cursors = BTreeMap::new();
        for claim in claims {
            let cursor = next_cursor(claim).map(|cursor| cursor.to_string());
            cursors.insert(claim.key.clone(), cursor.unwrap_or_default());
        }
        Self { cursors, resume_at }
    }
}

/// Returns true if the survey's pod did not start or crashed, which says nothing about any table.
fn is_failure_of_worker(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::QuotaExceeded
            | Reason::Unschedulable
            | Reason::PodNotStarted
            | Reason::OOMKilled
            | Reason::WorkerFailed
    )
}

impl Claims {
    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.0.values()
    }

    pub fn into_vec(self) -> Vec<Claim> {
        self.0.into_values().collect()
    }

    /// Applies one result of a survey. Applying the same result twice changes nothing.
    pub fn apply(&mut self, update: ClaimUpdate) {
        let claim = match update {
            ClaimUpdate::Replace(claim) => claim,
            ClaimUpdate::Extend(update) => match self.0.remove(&update.key) {
                Some(earlier) => merge_claims(earlier, update),
                None if update.error.is_some() => update,
                // The earlier claim has been deleted since the survey started. The update alone is
                // incomplete, so the next survey has to read the table from the start.
                None => return,
            },
        };
        self.0.insert(claim.key.clone(), claim);
    }

    /// Removes the claims of tables that have been dropped.
    ///
    /// A table in a namespace that could not be listed may still exist, so it keeps its claim.
    pub fn drop_unlisted(&mut self, end: &SurveyEnd) {
        for key in &end.unlisted {
            let Some(mut claim) = self.0.remove(key) else {
                continue;
            };
            let may_hide_table = |failed: &NamespaceError| {
                failed.namespace.is_empty()
                    || claim.name.starts_with(&format!("{}.", failed.namespace))
            };
            if !claim.by_location && end.namespace_errors.iter().any(may_hide_table) {
                claim.error = Some("Its namespace could not be listed.".to_owned());
                claim.retryable = false;
                self.0.insert(claim.key.clone(), claim);
            }
        }
    }

    /// Returns true if the survey finished, and every table that it should cover has a claim.
    pub fn is_complete(&self, end: &SurveyEnd) -> bool {
        end.resume_at.is_none() && self.0.len() >= end.tables
    }

    /// Fails with `OwnershipUnknown` if any table may reference files that no claim covers.
    pub fn check_known(&self, end: &SurveyEnd) -> Result<(), Failure> {
        if let Some(failed) = end.namespace_errors.iter().find(|failed| failed.blocks) {
            let message = format!(
                "No file is deleted until the catalog's tables can be listed. {} Fix that error. \
                 If those tables share no files with others, you can instead exclude them in the \
                 Catalog's spec.ownershipCheck.",
                failed.error
            );
            return Err(Failure::new(Reason::OwnershipUnknown, message));
        }
        match self.iter().find(|claim| claim.blocks_deletion()) {
            Some(claim) => Err(Self::unread_failure(claim)),
            None => Ok(()),
        }
    }

    /// Fails with `OwnershipUnknown` if one of `tables` may reference files that no claim covers.
    pub fn check_tables_known<'a>(
        &self,
        tables: impl Iterator<Item = &'a TableSpec>,
    ) -> Result<(), Failure> {
        let mut claims = tables.filter_map(|table| self.0.get(&Claim::empty(table).key));
        match claims.find(|claim| claim.blocks_deletion()) {
            Some(claim) => Err(Self::unread_failure(claim)),
            None => Ok(()),
        }
    }

    /// Claims the known location of a Table whose Catalog cannot be surveyed.
    ///
    /// An earlier claim says more, so it is kept. A temporary failure blocks deletion in any case.
    /// A failure of the worker itself blocks it until a survey has reached the table.
    pub fn add_unread(
        &mut self,
        table: &TableSpec,
        known_location: Option<&str>,
        failure: &Failure,
    ) {
        let claim = Claim::empty(table);
        let earlier = self.0.get(&claim.key);
        if earlier.is_some_and(|earlier| earlier.is_unaffected_by(failure)) {
            return;
        }
        let location = known_location
            .or(table.location.as_deref())
            .and_then(|text| Location::parse(text).ok());
        let location = location.as_ref().map(canonical_url::from_location);
        let error = Some(format!(
            "Its Catalog cannot be surveyed: {}.",
            failure.reason
        ));
        self.apply(ClaimUpdate::Extend(Claim {
            location,
            error,
            retryable: failure.is_retryable || is_failure_of_worker(failure.reason),
            ..claim
        }));
    }

    /// Returns the failure that blocks deletion until the claim's table has been read.
    pub fn unread_failure(claim: &Claim) -> Failure {
        let message = format!(
            "No file is deleted until the table {} has been read, because it may use the same \
             files. {} Fix that error. If the table shares no files, you can instead delete its \
             Table and exclude it in the Catalog's spec.ownershipCheck.",
            claim.name,
            claim.error.as_deref().unwrap_or_default()
        );
        Failure::new(Reason::OwnershipUnknown, message)
    }

    /// Returns the Catalog's `status.ownership`.
    pub fn status(&self, end: &SurveyEnd) -> OwnershipStatus {
        let unreadable = || {
            self.iter()
                .filter_map(|claim| Some((&claim.name, claim.error.as_ref()?)))
        };
        let namespaces =
            end.namespace_errors
                .iter()
                .map(|failed| match failed.namespace.as_str() {
                    "" => failed.error.clone(),
                    namespace => format!("{namespace}: {}", failed.error),
                });
        let tables = unreadable().map(|(name, error)| format!("{name}: {error}"));
        OwnershipStatus {
            tables: self.0.len() as i64,
            unreadable_table_count: unreadable().count() as i64,
            unreadable_tables: tables.take(MAX_NAMES_IN_STATUS).collect(),
            unlisted_namespaces: namespaces.take(MAX_NAMES_IN_STATUS).collect(),
            resume_at: end.resume_at.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complete_claim(name: &str, prefixes: &[&str]) -> Claim {
        Claim {
            key: name.to_owned(),
            name: name.to_owned(),
            location: Some(format!("s3://b/{name}")),
            prefixes: prefixes.iter().map(|prefix| prefix.to_string()).collect(),
            cursor: Some("id.v1.1.1".to_owned()),
            computed_at: host::utc_now().timestamp(),
            ..Default::default()
        }
    }

    fn failed_update(name: &str) -> ClaimUpdate {
        let error = Some("It timed out.".to_owned());
        ClaimUpdate::Extend(Claim {
            key: name.into(),
            name: name.into(),
            error,
            retryable: true,
            ..Default::default()
        })
    }

    #[test]
    fn an_unreadable_table_keeps_its_claim_and_a_temporary_error_blocks_deletion() {
        let mut claims = Claims::from_iter([complete_claim("db.a", &["s3://b/x"])]);
        claims.apply(failed_update("db.a"));
        assert_eq!(claims.0["db.a"].prefixes, ["s3://b/x"]);
        assert_eq!(claims.0["db.a"].location.as_deref(), Some("s3://b/db.a"));
        assert_eq!(
            SurveyStart::after(claims.iter(), None).cursors["db.a"],
            "id..1.1"
        );
        let failure = claims.check_known(&SurveyEnd::default()).unwrap_err();
        assert_eq!(failure.reason, Reason::OwnershipUnknown);

        claims.apply(ClaimUpdate::Extend(complete_claim("db.a", &[])));
        assert!(claims.check_known(&SurveyEnd::default()).is_ok());
    }

    #[test]
    fn new_manifests_add_prefixes_and_an_old_claim_is_computed_again() {
        let mut claims = Claims::from_iter([Claim {
            computed_at: 1,
            ..complete_claim("db.a", &["s3://b/x"])
        }]);
        claims.apply(ClaimUpdate::Extend(complete_claim("db.a", &["s3://b/y"])));
        assert_eq!(claims.0["db.a"].prefixes, ["s3://b/x", "s3://b/y"]);
        assert_eq!(SurveyStart::after(claims.iter(), None).cursors["db.a"], "");
    }

    #[test]
    fn an_incremental_update_of_a_deleted_claim_is_ignored() {
        let mut claims = Claims::default();
        claims.apply(ClaimUpdate::Extend(complete_claim("db.a", &[])));
        assert!(!claims.is_complete(&SurveyEnd {
            tables: 1,
            ..Default::default()
        }));
    }

    #[test]
    fn only_a_complete_listing_drops_a_claim() {
        let mut claims = Claims::from_iter([
            complete_claim("open.a", &[]),
            complete_claim("closed.b", &[]),
        ]);
        let closed = NamespaceError {
            namespace: "closed".into(),
            error: "Denied.".into(),
            blocks: false,
        };
        let unlisted = vec!["open.a".to_owned(), "closed.b".to_owned()];
        let end = SurveyEnd {
            unlisted,
            namespace_errors: vec![closed],
            ..Default::default()
        };
        claims.drop_unlisted(&end);
        assert_eq!(Vec::from_iter(claims.0.keys()), ["closed.b"]);
        assert!(claims.check_known(&end).is_ok());
    }
}
