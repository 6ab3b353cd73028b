//! Decides whether the claims are fresh enough for a run that deletes files, and selects the claims
//! for its work order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use super::Action;
use crate::api::condition::{self, OWNERSHIP_CHECKED, READY};
use crate::api::ownership::{
    CatalogClaim, Claims, Footprint, MAX_CLAIM_AGE, RunClaims, canonical_url,
};
use crate::api::prefixes::Prefixes;
use crate::api::task::Deletes;
use crate::api::{Catalog, Failure, MaintenanceRun, Reason, ReplicaTarget, Table};
use crate::common::location::Location;
use crate::operator::catalog::declared_tables;
use crate::operator::catalog::freshness::{
    configuration_failure, current_ownership_condition, has_changed_since_survey,
};
use crate::operator::managed::Managed;
use crate::operator::ownership::ClaimIndex;
use crate::operator::resources::is_being_deleted;

/// A worker reads another Catalog's table from the metadata file that the last survey saw. Files
/// that the table has gained since then are protected only by their age. This limit must therefore
/// stay well below the shortest retention of an orphan scan.
const MAX_METADATA_LOCATION_AGE: Duration = Duration::from_hours(12);

/// The claims and the Catalogs of the run's namespace.
pub struct NamespaceClaims {
    pub index: Arc<ClaimIndex>,
    pub catalogs: Vec<CatalogClaims>,
    /// A Table whose Catalog does not exist, if there is one. No survey can compute its claim.
    pub table_without_catalog: Option<Arc<Table>>,
}

pub struct CatalogClaims {
    pub catalog: Arc<Catalog>,
    /// The Catalog's Tables, both declared and discovered.
    pub tables: Vec<Arc<Table>>,
    /// The number of claims in the Catalog's TableClaimSets.
    pub stored_claims: usize,
}

pub struct SurveyCheck {
    pub requests: Vec<Action>,
    /// The first reason why the run has to wait, if it does.
    pub pending: Option<Failure>,
}

impl NamespaceClaims {
    /// Returns the Catalogs that are not being deleted.
    fn live_catalogs(&self) -> impl Iterator<Item = &CatalogClaims> {
        let catalogs = self.catalogs.iter();
        catalogs.filter(|entry| !is_being_deleted(entry.catalog.as_ref()))
    }
}

impl CatalogClaims {
    fn has_table_without_claim(&self, index: &ClaimIndex) -> bool {
        declared_tables(&self.catalog, &self.tables).any(|table| index.claim_of(table).is_none())
    }
}

fn pruned_replicas(run: &MaintenanceRun) -> impl Iterator<Item = ReplicaTarget> {
    run.spec
        .effects()
        .filter_map(|effects| match effects.deletes {
            Deletes::ReplicaFiles(replica) => Some(replica),
            Deletes::Nothing | Deletes::OwnFiles { .. } => None,
        })
}

fn deletes_own_files(run: &MaintenanceRun) -> bool {
    run.spec
        .effects()
        .any(|effects| effects.deletes_own_files())
}

/// Returns the names of the Catalogs through which the run deletes files.
fn deleting_catalogs(run: &MaintenanceRun, table: &Table) -> BTreeSet<String> {
    let own = &table.spec.catalog_ref;
    let mut names = BTreeSet::new();
    for replica in pruned_replicas(run) {
        let catalog = replica.target_catalog_ref.as_ref().unwrap_or(own);
        names.insert(catalog.name.clone());
    }
    if deletes_own_files(run) {
        names.insert(own.name.clone());
    }
    names
}

pub fn deletes_files(run: &MaintenanceRun, table: &Table) -> bool {
    !deleting_catalogs(run, table).is_empty()
}

fn is_unready(catalog: &Catalog) -> bool {
    condition::holds(catalog.conditions(), READY) == Some(false)
}

/// Checks that the Catalogs have had a recent survey, and requests those that are missing. All of
/// them are requested at once, so that the surveys run in parallel.
///
/// This applies to a Catalog if the run deletes through it, if it has a Table, or if it is new or
/// has changed.
pub fn check_surveys(
    run: &MaintenanceRun,
    table: &Table,
    claims: &NamespaceClaims,
    now: &Time,
) -> SurveyCheck {
    let deleting = deleting_catalogs(run, table);
    let created = run.creation_timestamp().unwrap_or_else(|| now.clone());
    let own_claim = claims.index.claim_of(table);
    let has_own_table_been_read = own_claim.is_some_and(|claim| claim.cursor.is_some());
    let mut requests = Vec::new();
    let mut pending = None;
    for entry in claims.live_catalogs() {
        let catalog = entry.catalog.as_ref();
        let name = catalog.name_any();
        let deletes_through_it = deleting.contains(&name);
        let has_changed = has_changed_since_survey(catalog, &entry.tables);
        if entry.tables.is_empty() && !deletes_through_it && !has_changed {
            continue;
        }
        if let Some(failure) = configuration_failure(catalog) {
            // No survey can finish until somebody fixes this Catalog, so runs through other
            // Catalogs use its last claims. A run through an invalid Catalog fails when it starts.
            if deletes_through_it && failure.reason != Reason::InvalidSpec {
                pending.get_or_insert(failure);
            } else if entry.has_table_without_claim(&claims.index) {
                // The Catalog's next reconcile lets each such Table claim its location.
                pending.get_or_insert_with(|| waiting_for_survey(catalog));
                requests.push(request_survey(catalog, now.clone()));
            }
            continue;
        }

        let is_own = name == table.spec.catalog_ref.name;
        // The cause of an unready Catalog may have been fixed just before this run was created.
        let needs_new_survey =
            (is_own && !has_own_table_been_read) || (deletes_through_it && is_unready(catalog));
        let not_before = if needs_new_survey {
            created.clone()
        } else {
            Time(created.0 - MAX_CLAIM_AGE)
        };
        let request = survey_to_request(entry, not_before, now);
        let ownership = current_ownership_condition(catalog);
        let is_unknown = ownership.is_none_or(|condition| condition.status == "Unknown");
        if has_changed || is_unknown || request.is_some() {
            pending.get_or_insert_with(|| waiting_for_survey(catalog));
        }
        if let Some(not_before) = request {
            requests.push(request_survey(catalog, not_before));
        }
    }
    SurveyCheck { requests, pending }
}

fn request_survey(catalog: &Catalog, not_before: Time) -> Action {
    Action::RequestSurvey {
        catalog: ObjectRef::from_obj(catalog),
        not_before,
    }
}

/// Returns the earliest time at which a survey may have ended, unless the last survey will do.
fn survey_to_request(entry: &CatalogClaims, not_before: Time, now: &Time) -> Option<Time> {
    let status = entry.catalog.status.as_ref();
    let ownership = status.and_then(|status| status.ownership.as_ref());
    let expected_claims = ownership.map_or(0, |ownership| ownership.tables);
    // TableClaimSets have been deleted, so only a survey from now on restores the claims.
    if (entry.stored_claims as i64) < expected_claims {
        return Some(now.clone());
    }
    match status.and_then(|status| status.last_survey.as_ref()) {
        Some(last) if last.completion_time >= not_before => None,
        _ => Some(not_before),
    }
}

fn waiting_for_survey(catalog: &Catalog) -> Failure {
    let message = format!(
        "Waiting for a survey of the Catalog {}, which finds the tables that share files.",
        catalog.name_any()
    );
    match current_ownership_condition(catalog) {
        // A survey whose pod cannot start has its own reason, such as an exhausted quota.
        Some(condition) if condition.status == "Unknown" => {
            let reason = Reason::from_name(&condition.reason).unwrap_or(Reason::SurveyPending);
            Failure::new(reason, format!("{message} {}", condition.message))
        }
        _ => Failure::new(Reason::SurveyPending, message),
    }
}

/// Returns false for the two kinds of run that start although ownership may be unknown.
///
/// If the run's own Catalog is not ready, the worker gives the most precise error. A copy must not
/// be delayed only because it cannot prune. In both cases the work order forbids deletion.
pub fn waits_for_known_ownership(
    run: &MaintenanceRun,
    table: &Table,
    claims: &NamespaceClaims,
) -> bool {
    let is_own_catalog_unready = claims.live_catalogs().any(|entry| {
        entry.catalog.name_any() == table.spec.catalog_ref.name && is_unready(&entry.catalog)
    });
    deletes_own_files(run) && !is_own_catalog_unready
}

/// Returns the Catalogs through which the run must not delete anything, each with the reason.
pub fn unknown_ownership(
    run: &MaintenanceRun,
    table: &Table,
    claims: &NamespaceClaims,
) -> BTreeMap<String, Failure> {
    let deleting = deleting_catalogs(run, table);
    let mut unknown = BTreeMap::new();
    if let Some(other) = &claims.table_without_catalog {
        let message = format!(
            "No file is deleted until the Table {} has been read, because it may use the same \
             files. Its Catalog {} does not exist. Apply that Catalog, or delete the Table.",
            other.name_any(),
            other.spec.catalog_ref.name
        );
        let failure = Failure::new(Reason::OwnershipUnknown, message);
        for catalog in &deleting {
            unknown.insert(catalog.clone(), failure.clone());
        }
    }
    for entry in claims.live_catalogs() {
        let conditions = entry.catalog.conditions();
        let Some(condition) = condition::find_false(conditions, OWNERSHIP_CHECKED) else {
            continue;
        };
        let name = entry.catalog.name_any();
        // An unread table that has a Table resource blocks deletion through every Catalog. One
        // without a Table resource blocks deletion only through its own Catalog.
        let tables = entry.tables.iter();
        let mut table_claims = tables.filter_map(|table| claims.index.claim_of(table));
        if let Some(claim) = table_claims.find(|claim| claim.blocks_deletion()) {
            for catalog in &deleting {
                unknown.insert(catalog.clone(), Claims::unread_failure(claim));
            }
        }
        if deleting.contains(&name) {
            let failure = Failure::new(Reason::OwnershipUnknown, &condition.message);
            unknown.insert(name, failure);
        }
    }
    unknown
}

/// Returns the claims for the run's work order: those that overlap any location where it deletes.
pub fn select_for_run(
    run: &MaintenanceRun,
    table: &Table,
    claims: &NamespaceClaims,
    now: &Time,
) -> RunClaims {
    let oldest_usable = Time(now.0 - MAX_METADATA_LOCATION_AGE);
    let mut recently_surveyed = HashSet::new();
    for entry in &claims.catalogs {
        let status = entry.catalog.status.as_ref();
        let last_success = status.and_then(|status| status.last_success_time.as_ref());
        if last_success.is_some_and(|time| *time >= oldest_usable) {
            recently_surveyed.insert(entry.catalog.name_any());
        }
    }
    let footprint = footprint_of(run, table, &claims.index);
    let neighbours = claims
        .index
        .overlapping(&footprint)
        .map(|(catalog, claim)| CatalogClaim {
            catalog: catalog.to_owned(),
            claim: claim.clone(),
            is_stale: !recently_surveyed.contains(catalog),
        })
        .collect();
    RunClaims {
        neighbours,
        unknown: unknown_ownership(run, table, claims),
        locations: Some(footprint.locations),
        directories: [footprint.write_paths, footprint.prefixes].concat(),
    }
}

/// Returns the locations of the run's table, of the replicas that it prunes, and of the directories
/// that it scans.
fn footprint_of(run: &MaintenanceRun, table: &Table, index: &ClaimIndex) -> Footprint {
    let canonical = |text: &str| {
        Location::parse(text)
            .ok()
            .as_ref()
            .map(canonical_url::from_location)
    };
    let mut footprint = Footprint::default();
    if let Some(own) = index.claim_of(table) {
        footprint.add(own);
    }

    // The claim has the location's canonical form. The prefixes of a copy may instead match the
    // form that is written in the table's metadata, so both are mapped to the replica.
    let status = table.status.as_ref();
    let location_in_metadata = status.and_then(|status| status.facts.location.as_ref());
    let mut replicas = Footprint::default();
    for replica in pruned_replicas(run) {
        let Ok(prefixes) = Prefixes::new(&replica.prefixes) else {
            continue;
        };
        let in_replica = |source: &String| canonical(&prefixes.map(source)?);
        let locations = footprint.locations.iter().chain(location_in_metadata);
        replicas.locations.extend(locations.filter_map(in_replica));
        let others = footprint.write_paths.iter().chain(&footprint.prefixes);
        replicas.prefixes.extend(others.filter_map(in_replica));
    }
    footprint.locations.extend(replicas.locations);
    footprint.prefixes.extend(replicas.prefixes);

    for effects in run.spec.effects() {
        if let Deletes::OwnFiles {
            directory: Some(directory),
        } = effects.deletes
        {
            footprint.prefixes.extend(canonical(&directory));
        }
    }
    footprint
}
