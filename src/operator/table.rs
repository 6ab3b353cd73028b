//! A Table's status: why it cannot be surveyed, and what its runs did. The survey itself sets `Ready` otherwise.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;

use super::cache::{named, owner_name};
use super::context::{Context, Managed};
use super::{commits, discovery, launch, ownership, replicas};
use crate::api::condition::{self, READY, Verdict};
use crate::api::properties::inline;
use crate::api::{
    Catalog, Failure, MaintenancePolicy, MaintenanceRun, PolicyRecord, Reason, RowTrackingStatus,
    RunRecord, Table, TableFacts, TableStatus, validate,
};

/// How many Tables one survey writes at a time.
pub const CONCURRENT_WRITES: usize = 8;
const FIRST_STATUS_SECONDS: i64 = 30;

pub async fn reconcile(table: Arc<Table>, context: Arc<Context>) -> kube::Result<Action> {
    let table = table.as_ref();
    // The survey that has just made this Table is about to write its status.
    let is_just_discovered =
        owner_name::<Catalog>(table).is_some() && table.conditions().is_empty();
    if is_just_discovered && launch::age_seconds(table) < FIRST_STATUS_SECONDS {
        return Ok(Action::requeue(Duration::from_secs(
            FIRST_STATUS_SECONDS.unsigned_abs(),
        )));
    }
    let mut status = table.status.clone().unwrap_or_default();
    if let Some(verdict) = readiness(table, &context) {
        condition::set_summary(
            &mut status.conditions,
            READY,
            &verdict,
            table.metadata.generation,
        );
    }
    let mut runs = context.cache.runs_on(table, &table.name_any());
    runs.sort_by_cached_key(|run| (run.creation_timestamp(), run.name_any()));
    runs.iter().for_each(|run| record(&mut status, run));
    runs.iter()
        .for_each(|run| record_row_tracking(&mut status.facts, run));
    status.show_row_tracking(table.metadata.generation);
    status
        .policies
        .retain(|record| named(&context.cache.policies, table, &record.name).is_some());
    ownership::set_shared_with(&mut status, table, &context);
    replicas::refresh(&mut status, table, &runs, &context);
    commits::refresh(&mut status, table, &context);
    commits::resolve_when_due(&context.write_status(table, status).await?, &context).await
}

pub async fn record_survey(
    context: &Context,
    table: &Table,
    found: &Result<TableFacts, Failure>,
) -> kube::Result<()> {
    let change = |status: &mut TableStatus| {
        let verdict = match found {
            Ok(facts) => {
                status.facts = facts.clone();
                Verdict::yes(Reason::Surveyed, "The table's metadata can be read.")
            }
            Err(failure) => failure.clone().into(),
        };
        status.missed_by_survey = None;
        condition::set_summary(
            &mut status.conditions,
            READY,
            &verdict,
            table.metadata.generation,
        );
        status.show_row_tracking(table.metadata.generation);
    };
    context.change_status(table, change).await
}

pub fn catalog_named(
    name: &str,
    table: &Table,
    context: &Context,
) -> Result<Arc<Catalog>, Failure> {
    let catalog = named(&context.cache.catalogs, table, name).ok_or_else(|| {
        Failure::new(
            Reason::CatalogNotFound,
            format!("There is no Catalog {name} in this namespace. Apply it."),
        )
    })?;
    validate::removed_nulls(&catalog)
        .into_result()
        .map_err(|failure| {
            Failure::new(
                Reason::CatalogNotReady,
                format!("The Catalog {name} is invalid: {}", failure.message),
            )
        })?;
    Ok(catalog)
}

/// `None` while the last survey's word stands.
fn readiness(table: &Table, context: &Context) -> Option<Verdict> {
    let catalog = match validate::table(&table.spec)
        .into_result()
        .and_then(|()| inline::check_locations("Table", &table.spec))
        .and_then(|()| catalog_named(&table.spec.catalog_ref.name, table, context))
    {
        Ok(catalog) => catalog,
        Err(failure) => return Some(failure.into()),
    };
    if let Some(broken) =
        condition::find(catalog.conditions(), READY).filter(|ready| ready.status == "False")
    {
        let (name, reason, message) = (catalog.name_any(), &broken.reason, &broken.message);
        return Some(Verdict::no(
            Reason::CatalogNotReady,
            format!("The Catalog {name} is not ready: {reason}: {message}"),
        ));
    }
    if table.is_missing() {
        return Some(discovery::missing());
    }
    let is_surveyed = condition::find(table.conditions(), READY).is_some_and(|ready| {
        let blames_catalog = [Reason::CatalogNotFound, Reason::CatalogNotReady]
            .iter()
            .any(|r| r.to_string() == ready.reason);
        ready.observed_generation == table.metadata.generation && !blames_catalog
    });
    (!is_surveyed).then(|| {
        Verdict::unknown(
            Reason::SurveyPending,
            "Waiting for the Catalog's next survey.",
        )
    })
}

/// A run that has enabled row tracking knows more than a survey of an earlier version.
fn record_row_tracking(facts: &mut TableFacts, run: &MaintenanceRun) {
    let Some(status) = run
        .status
        .as_ref()
        .filter(|status| status.completion_time >= facts.last_update_time)
    else {
        return;
    };
    for result in status
        .tasks
        .iter()
        .filter_map(|result| result.enable_row_tracking.as_ref())
    {
        if result.version > facts.version {
            let high_water_mark = Some(result.row_id_high_water_mark).filter(|mark| *mark >= 0);
            facts.row_tracking = Some(RowTrackingStatus {
                supported: true,
                enabled: true,
                high_water_mark,
            });
            facts.version = result.version;
        }
    }
}

fn keep_later(slot: &mut Option<RunRecord>, ended: Option<&RunRecord>) {
    if let Some(ended) = ended.filter(|ended| {
        slot.as_ref()
            .is_none_or(|old| old.completion_time <= ended.completion_time)
    }) {
        *slot = Some(ended.clone());
    }
}

/// Only moves forward, because the runs that it was worked out from get pruned.
fn record(status: &mut TableStatus, run: &MaintenanceRun) {
    let ended = run.record();
    keep_later(&mut status.last_run, ended.as_ref());
    let success = ended
        .as_ref()
        .filter(|ended| ended.succeeded && !run.spec.dry_run && owner_name::<Table>(run).is_none());
    status.last_success_time = status
        .last_success_time
        .take()
        .max(success.map(|ended| ended.completion_time.clone()));

    let (Some(policy), Some(created)) = (
        owner_name::<MaintenancePolicy>(run),
        run.creation_timestamp(),
    ) else {
        return;
    };
    let last_success_time = ended
        .as_ref()
        .filter(|ended| ended.succeeded)
        .map(|ended| ended.completion_time.clone());
    let Some(record) = status
        .policies
        .iter_mut()
        .find(|record| record.name == policy)
    else {
        let name = policy.to_owned();
        status.policies.push(PolicyRecord {
            name,
            latest_run_name: run.name_any(),
            latest_run_time: created,
            last_run: ended,
            last_success_time,
        });
        return;
    };
    if record.latest_run_time <= created {
        (record.latest_run_name, record.latest_run_time) = (run.name_any(), created);
    }
    record.last_success_time = record.last_success_time.take().max(last_success_time);
    keep_later(&mut record.last_run, ended.as_ref());
}
