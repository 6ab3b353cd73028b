//! The claims of one Catalog, and how a survey's results change them. The operator and the command line share this.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::cursor::Cursor;
use super::places::{self, PrefixSet};
use crate::api::{Failure, OwnershipStatus, Reason, TableSpec};
use crate::common::host;
use crate::common::location::Location;

/// Reading only new manifests can add prefixes, but cannot remove those that a table no longer uses. A claim that has
/// prefixes is therefore computed from the start once it is this old.
const RECOMPUTE_AFTER: Duration = Duration::from_hours(7 * 24);
/// How long the claims of a survey are fresh enough to delete files with. The operator measures
/// this up to the creation of a run. The command line surveys again once it has passed.
pub const FRESH_FOR: Duration = Duration::from_mins(15);
const NAMED_IN_STATUS: usize = 10;

/// What a survey is told about the previous results.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SurveyStart {
    /// The cursor of each table that has a claim, by the claim's key. It is empty if the table must be read completely.
    pub cursors: BTreeMap<String, String>,
    /// The previous survey ran out of time at this key.
    pub resume_at: Option<String>,
}

/// What a survey found out about one table that is new, has changed or cannot be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClaimUpdate {
    /// The survey read all of the table, or found that it does not exist.
    Replace(Claim),
    /// The survey read only what is new, or only a part. The earlier claim still holds too.
    Extend(Claim),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamespaceError {
    /// It is empty for the catalog's top level.
    pub namespace: String,
    pub error: String,
    /// Whether deletion has to wait for a listing that succeeds.
    pub blocks: bool,
}

/// The last result of a survey.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SurveyEnd {
    /// The number of tables that the survey was to cover.
    pub tables: usize,
    /// The keys of the claims whose tables are neither listed nor declared any more.
    pub unlisted: Vec<String>,
    pub namespace_errors: Vec<NamespaceError>,
    /// The key of the first table that the survey had no time for.
    pub resume_at: Option<String>,
}

/// By key.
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

/// Returns the cursor from which the next survey reads the table, or nothing if it must read all of it.
fn next_cursor(claim: &Claim) -> String {
    let age = host::utc_now()
        .timestamp()
        .saturating_sub(claim.computed_at);
    let is_due = !claim.prefixes.is_empty() && age > RECOMPUTE_AFTER.as_secs().cast_signed();
    let Some(mut cursor) = claim
        .cursor
        .as_deref()
        .and_then(Cursor::parse)
        .filter(|_| !is_due)
    else {
        return String::new();
    };
    if claim.error.is_some() {
        // An unchanged table is not reported, so its error would never be cleared.
        cursor.version.clear();
    }
    cursor.to_string()
}

fn extended(earlier: Claim, update: Claim) -> Claim {
    let mut prefixes = PrefixSet::default();
    earlier
        .prefixes
        .iter()
        .chain(&update.prefixes)
        .for_each(|prefix| prefixes.add(prefix));
    if update.error.is_none() {
        return Claim {
            prefixes: prefixes.into_sorted(),
            computed_at: earlier.computed_at,
            ..update
        };
    }
    // The table could not be read, so it keeps its last claim and gains whatever the survey has learned.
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
    for path in update
        .write_paths
        .iter()
        .filter(|path| !claim.write_paths.contains(path))
    {
        prefixes.add(path);
    }
    Claim {
        prefixes: prefixes.into_sorted(),
        ..claim
    }
}

impl SurveyStart {
    pub fn after<'a>(claims: impl Iterator<Item = &'a Claim>, resume_at: Option<String>) -> Self {
        Self {
            cursors: claims
                .map(|claim| (claim.key.clone(), next_cursor(claim)))
                .collect(),
            resume_at,
        }
    }
}

impl Claims {
    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.0.values()
    }

    pub fn into_vec(self) -> Vec<Claim> {
        self.0.into_values().collect()
    }

    /// Applying the same update again changes nothing.
    pub fn apply(&mut self, update: ClaimUpdate) {
        let claim = match update {
            ClaimUpdate::Replace(claim) => claim,
            ClaimUpdate::Extend(update) => match self.0.remove(&update.key) {
                Some(earlier) => extended(earlier, update),
                None if update.error.is_some() => update,
                // The claim that this extends has been deleted meanwhile, so the next survey starts it again.
                None => return,
            },
        };
        self.0.insert(claim.key.clone(), claim);
    }

    /// Drops the claims of tables that are gone. A table in a namespace that could not be listed keeps its last claim.
    pub fn drop_unlisted(&mut self, end: &SurveyEnd) {
        for key in &end.unlisted {
            let Some(mut claim) = self.0.remove(key) else {
                continue;
            };
            let hides_it = |failed: &NamespaceError| {
                failed.namespace.is_empty()
                    || claim.name.starts_with(&format!("{}.", failed.namespace))
            };
            if !claim.by_location && end.namespace_errors.iter().any(hides_it) {
                claim.error = Some("Its namespace could not be listed.".to_owned());
                claim.retryable = false;
                self.0.insert(claim.key.clone(), claim);
            }
        }
    }

    /// Returns true if every table that the survey was to cover has a claim.
    pub fn cover(&self, end: &SurveyEnd) -> bool {
        end.resume_at.is_none() && self.0.len() >= end.tables
    }

    /// Fails if some table may use files that no claim shows.
    pub fn check_known(&self, end: &SurveyEnd) -> Result<(), Failure> {
        let remedy = "Repair that, or leave it out with the Catalog's spec.ownershipCheck if it shares no files";
        if let Some(failed) = end.namespace_errors.iter().find(|failed| failed.blocks) {
            return Err(Failure::new(
                Reason::OwnershipUnknown,
                format!(
                    "No file is deleted until the catalog's tables can be listed. {} {remedy}.",
                    failed.error
                ),
            ));
        }
        match self.iter().find(|claim| claim.blocks_deletion()) {
            Some(claim) => Err(Self::never_read(claim)),
            None => Ok(()),
        }
    }

    /// Fails if one of these Tables may use files that no claim shows.
    pub fn check_tables_known<'a>(
        &self,
        tables: impl Iterator<Item = &'a TableSpec>,
    ) -> Result<(), Failure> {
        let mut claims = tables.filter_map(|table| self.0.get(&Claim::empty(table).key));
        claims
            .find(|claim| claim.blocks_deletion())
            .map_or(Ok(()), |claim| Err(Self::never_read(claim)))
    }

    /// Gives a Table that has no claim one for its known location, because its Catalog cannot be surveyed.
    pub fn add_unread(
        &mut self,
        table: &TableSpec,
        known_location: Option<&str>,
        failure: &Failure,
    ) {
        let claim = Claim::empty(table);
        if self
            .0
            .get(&claim.key)
            .is_some_and(|known| known.cursor.is_some())
        {
            return;
        }
        let location = known_location
            .or(table.location.as_deref())
            .and_then(|text| Location::parse(text).ok());
        let location = location.as_ref().map(places::of);
        let error = Some(format!(
            "Its Catalog cannot be surveyed: {}.",
            failure.reason
        ));
        self.apply(ClaimUpdate::Extend(Claim {
            location,
            error,
            retryable: failure.is_retryable,
            ..claim
        }));
    }

    pub fn never_read(claim: &Claim) -> Failure {
        Failure::new(
            Reason::OwnershipUnknown,
            format!(
                "No file is deleted until the table {} has been read, because it may use the same files. {} Repair that. If \
             it shares no files, you can instead delete its Table and exclude it in the Catalog's spec.ownershipCheck.",
                claim.name,
                claim.error.as_deref().unwrap_or_default()
            ),
        )
    }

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
            unreadable_tables: tables.take(NAMED_IN_STATUS).collect(),
            unlisted_namespaces: namespaces.take(NAMED_IN_STATUS).collect(),
            resume_at: end.resume_at.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, prefixes: &[&str]) -> Claim {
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

    fn failed(name: &str) -> ClaimUpdate {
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
    fn a_table_that_cannot_be_read_keeps_its_claim_and_blocks_only_if_it_never_was() {
        let mut claims = Claims::from_iter([read("db.a", &["s3://b/x"])]);
        claims.apply(failed("db.a"));
        assert_eq!(claims.0["db.a"].prefixes, ["s3://b/x"]);
        assert_eq!(claims.0["db.a"].location.as_deref(), Some("s3://b/db.a"));
        assert_eq!(
            SurveyStart::after(claims.iter(), None).cursors["db.a"],
            "id..1.1"
        );
        assert!(claims.check_known(&SurveyEnd::default()).is_ok());

        claims.apply(failed("db.b"));
        assert_eq!(
            claims
                .check_known(&SurveyEnd::default())
                .unwrap_err()
                .reason,
            Reason::OwnershipUnknown
        );
    }

    #[test]
    fn new_manifests_add_prefixes_and_an_old_claim_is_computed_again() {
        let mut claims = Claims::from_iter([Claim {
            computed_at: 1,
            ..read("db.a", &["s3://b/x"])
        }]);
        claims.apply(ClaimUpdate::Extend(read("db.a", &["s3://b/y"])));
        assert_eq!(claims.0["db.a"].prefixes, ["s3://b/x", "s3://b/y"]);
        assert_eq!(SurveyStart::after(claims.iter(), None).cursors["db.a"], "");
    }

    #[test]
    fn an_extension_of_a_deleted_claim_does_not_pass_for_a_whole_claim() {
        let mut claims = Claims::default();
        claims.apply(ClaimUpdate::Extend(read("db.a", &[])));
        assert!(!claims.cover(&SurveyEnd {
            tables: 1,
            ..Default::default()
        }));
    }

    #[test]
    fn only_a_complete_listing_drops_a_claim() {
        let mut claims = Claims::from_iter([read("open.a", &[]), read("closed.b", &[])]);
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
