//! Makes a run that deletes wait for fresh claims, and selects the claims for its work order.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use super::store;
use crate::api::condition::{self, OWNERSHIP_CHECKED, READY};
use crate::api::ownership::{Claims, FRESH_FOR, Footprint, Neighbour, Neighbourhood, places};
use crate::api::prefixes::Prefixes;
use crate::api::{Catalog, CopyTableSpec, Failure, MaintenanceRun, Reason, Table};
use crate::common::location::Location;
use crate::operator::cache::{beside, named};
use crate::operator::context::{Context, Managed};
use crate::operator::mirror::Group;

/// Another Catalog's table is read from the metadata file that its survey saw. The files that it has written since are
/// protected only by their age, so this must stay well below the shortest retention of an orphan scan.
const METADATA_LOCATION_LASTS: Duration = Duration::from_hours(12);

/// For each Catalog, the time after which a waiting run needs a survey to have ended. Runs ask again on every pass, so
/// a new leader loses nothing.
#[derive(Default)]
pub struct SurveyRequests(Mutex<HashMap<ObjectRef<Catalog>, Time>>);

impl SurveyRequests {
    fn add(&self, catalog: &Catalog, after: Time, context: &Context) {
        let mut requests = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let name = ObjectRef::from_obj(catalog);
        if requests.get(&name).is_none_or(|known| *known < after) {
            requests.insert(name.clone(), after);
            context.triggers.wake_catalog(name);
        }
    }

    /// Returns true if a run needs a later survey than the one that ended at `last`.
    pub fn is_outstanding(&self, catalog: &Catalog, last: &Time) -> bool {
        let mut requests = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let name = ObjectRef::from_obj(catalog);
        let is_outstanding = requests.get(&name).is_some_and(|after| last < after);
        if !is_outstanding {
            requests.remove(&name);
        }
        is_outstanding
    }
}

fn pruning_copies(run: &MaintenanceRun) -> impl Iterator<Item = &CopyTableSpec> {
    run.spec
        .tasks
        .iter()
        .filter_map(|task| task.copy_table.as_ref())
        .filter(|copy| copy.prune)
}

fn deletes_own_files(run: &MaintenanceRun) -> bool {
    run.spec
        .tasks
        .iter()
        .any(|task| task.delete_orphan_files.is_some() || task.expire_snapshots.is_some())
}

/// Returns the names of the Catalogs through which the run deletes.
fn deleting_catalogs(run: &MaintenanceRun, table: &Table) -> BTreeSet<String> {
    let own = &table.spec.catalog_ref;
    let targets = pruning_copies(run).map(|copy| copy.target_catalog_ref.as_ref().unwrap_or(own));
    targets
        .chain(deletes_own_files(run).then_some(own))
        .map(|reference| reference.name.clone())
        .collect()
}

/// Returns the Catalog's condition, unless it describes an earlier generation.
fn checked(catalog: &Catalog) -> Option<&Condition> {
    let found = condition::find(catalog.conditions(), OWNERSHIP_CHECKED)?;
    (found.observed_generation == catalog.metadata.generation).then_some(found)
}

fn last_survey_time(catalog: &Catalog) -> Option<&Time> {
    Some(
        &catalog
            .status
            .as_ref()?
            .last_survey
            .as_ref()?
            .completion_time,
    )
}

fn is_unready(catalog: &Catalog) -> bool {
    condition::holds(catalog.conditions(), READY) == Some(false)
}

/// Returns false if TableClaimSets have been deleted since the survey.
fn has_all_claims(catalog: &Catalog, context: &Context) -> bool {
    let stored: usize = store::sets_of(catalog, context)
        .iter()
        .map(|set| set.spec.claims.len())
        .sum();
    let expected = catalog
        .status
        .as_ref()
        .and_then(|status| status.ownership.as_ref())
        .map_or(0, |found| found.tables);
    stored as i64 >= expected
}

/// Returns what keeps any survey of this Catalog from starting.
fn fault_in_spec(catalog: &Catalog) -> Option<Failure> {
    let ready =
        condition::find(catalog.conditions(), READY).filter(|ready| ready.status == "False")?;
    let reason = Reason::named(&ready.reason)?;
    let is_in_spec = matches!(
        reason,
        Reason::InvalidSpec | Reason::SecretNotFound | Reason::PodRejected
    );
    let message = format!(
        "The Catalog {} is not ready. {}",
        catalog.name_any(),
        ready.message
    );
    (is_in_spec && checked(catalog).is_some()).then(|| Failure::new(reason, message))
}

/// Fails until a survey of this Catalog has ended after `needed`, and asks for one.
fn check_surveyed(
    catalog: &Catalog,
    needed: &Time,
    deletes_through_it: bool,
    context: &Context,
) -> Result<(), Failure> {
    let name = catalog.name_any();
    let found = checked(catalog);
    if let Some(fault) = fault_in_spec(catalog) {
        // No survey will end until somebody repairs the Catalog, so other Catalogs' runs go on with its last claims.
        let is_worth_waiting = deletes_through_it && fault.reason != Reason::InvalidSpec;
        return if is_worth_waiting { Err(fault) } else { Ok(()) };
    }
    let needed = if has_all_claims(catalog, context) {
        needed.clone()
    } else {
        condition::now()
    };
    if last_survey_time(catalog).is_none_or(|time| *time < needed)
        || !has_all_claims(catalog, context)
    {
        context.survey_requests.add(catalog, needed, context);
    } else if found.is_some_and(|found| found.status != "Unknown") {
        return Ok(());
    }
    let waiting = format!(
        "Waiting for a survey of the Catalog {name}, which finds the tables that share files."
    );
    // A survey whose pod cannot start gives its own reason, such as an exhausted quota.
    Err(match found.filter(|found| found.status == "Unknown") {
        Some(found) => {
            let reason = Reason::named(&found.reason).unwrap_or(Reason::SurveyPending);
            Failure::new(reason, format!("{waiting} {}", found.message))
        }
        None => Failure::new(Reason::SurveyPending, waiting),
    })
}

/// Returns the Catalogs whose claims matter: those that the run deletes through, and all others that have a Table.
fn relevant_catalogs(
    run: &MaintenanceRun,
    deleting: &BTreeSet<String>,
    context: &Context,
) -> Vec<Arc<Catalog>> {
    beside(&context.cache.catalogs, run, |catalog| {
        let name = catalog.name_any();
        catalog.metadata.deletion_timestamp.is_none()
            && (deleting.contains(&name)
                || context.cache.tables.has_any(catalog, Group::Under(name)))
    })
}

/// Returns why no file may be deleted through each Catalog, where that is so.
fn unknown_ownership(
    run: &MaintenanceRun,
    table: &Table,
    context: &Context,
) -> BTreeMap<String, Failure> {
    let deleting = deleting_catalogs(run, table);
    let index = context.claim_indexes.beside(run, &context.cache);
    let mut unknown = BTreeMap::new();
    for catalog in relevant_catalogs(run, &deleting, context) {
        let found = condition::find(catalog.conditions(), OWNERSHIP_CHECKED);
        let Some(blocked) = found.filter(|found| found.status == "False") else {
            continue;
        };
        let name = catalog.name_any();
        // A Table of any Catalog holds up deletion through all of them. A table without one holds up only its own.
        let tables = context.cache.tables_of(&catalog);
        let mut claims = tables.iter().filter_map(|table| index.claim_of(table));
        if let Some(claim) = claims.find(|claim| claim.blocks_deletion()) {
            unknown.extend(
                deleting
                    .iter()
                    .map(|name| (name.clone(), Claims::never_read(claim))),
            );
        }
        if deleting.contains(&name) {
            unknown.insert(
                name,
                Failure::new(Reason::OwnershipUnknown, &blocked.message),
            );
        }
    }
    unknown
}

/// Fails for as long as the run has to wait for claims.
pub fn wait_for_claims(
    run: &MaintenanceRun,
    table: &Table,
    context: &Context,
) -> Result<(), Failure> {
    let deleting = deleting_catalogs(run, table);
    if deleting.is_empty() {
        return Ok(());
    }
    let created = run.creation_timestamp().unwrap_or_else(condition::now);
    let own_name = &table.spec.catalog_ref.name;
    let index = context.claim_indexes.beside(run, &context.cache);
    let is_own_table_known = index
        .claim_of(table)
        .is_some_and(|claim| claim.cursor.is_some());
    let mut waits = Ok(());
    let mut is_own_unready = false;
    // Every Catalog is asked at once, so that their surveys run side by side.
    for catalog in relevant_catalogs(run, &deleting, context) {
        let is_own = catalog.name_any() == *own_name;
        is_own_unready |= is_own && is_unready(&catalog);
        let deletes_through_it = deleting.contains(&catalog.name_any());
        // What went wrong in the last survey may have been repaired just before this run was created.
        let needs_new =
            (is_own && !is_own_table_known) || (deletes_through_it && is_unready(&catalog));
        let needed = if needs_new {
            created.clone()
        } else {
            Time(created.0 - FRESH_FOR)
        };
        waits = waits.and(check_surveyed(
            &catalog,
            &needed,
            deletes_through_it,
            context,
        ));
    }
    waits?;
    // A worker names the fault of its own Catalog best, and a copy must not wait for the sake of its pruning. Both start,
    // and their work orders forbid deletion.
    if is_own_unready || !deletes_own_files(run) {
        return Ok(());
    }
    unknown_ownership(run, table, context)
        .remove(own_name)
        .map_or(Ok(()), Err)
}

/// Returns the claims that overlap the run's table, the directories that it scans, and the replicas that it prunes.
pub fn neighbourhood(
    run: &MaintenanceRun,
    table: &Table,
    context: &Context,
) -> Option<Neighbourhood> {
    if deleting_catalogs(run, table).is_empty() {
        return None;
    }
    let index = context.claim_indexes.beside(run, &context.cache);
    let place = |text: &str| Location::parse(text).ok().as_ref().map(places::of);
    let mut footprint = Footprint::default();
    if let Some(own) = index.claim_of(table) {
        footprint.add(own);
    }
    // The claim has the location's real path, and the prefixes of a copy may have the spelling in the metadata.
    let spelled = table
        .status
        .as_ref()
        .and_then(|status| status.facts.location.clone());
    let mut replicas = Footprint::default();
    for prefixes in pruning_copies(run).filter_map(|copy| Prefixes::new(&copy.prefixes).ok()) {
        let moved = |source: &String| place(&prefixes.map(source)?);
        replicas
            .locations
            .extend(footprint.locations.iter().chain(&spelled).filter_map(moved));
        replicas.prefixes.extend(
            footprint
                .write_paths
                .iter()
                .chain(&footprint.prefixes)
                .filter_map(moved),
        );
    }
    footprint.locations.extend(replicas.locations);
    footprint.prefixes.extend(replicas.prefixes);
    let scans = run
        .spec
        .tasks
        .iter()
        .filter_map(|task| task.delete_orphan_files.as_ref()?.location.as_deref());
    footprint.prefixes.extend(scans.filter_map(place));

    let oldest = Time(condition::now().0 - METADATA_LOCATION_LASTS);
    let neighbours = index.overlapping(&footprint).map(|(catalog, claim)| {
        let owner = named(&context.cache.catalogs, run, catalog);
        let surveyed = owner.and_then(|owner| owner.status.as_ref()?.last_success_time.clone());
        Neighbour {
            catalog: catalog.to_owned(),
            claim: claim.clone(),
            is_stale: surveyed < Some(oldest.clone()),
        }
    });
    Some(Neighbourhood {
        neighbours: neighbours.collect(),
        unknown: unknown_ownership(run, table, context),
        locations: Some(footprint.locations.clone()),
    })
}
