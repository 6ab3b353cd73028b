//! A stand-in for the operator, which maintains one Table.
//!
//! A maintainer starts one run at a time, and passes the unsettled commits of earlier runs to the
//! next one. Each run executes the product's worker code. A seed has two maintainers that do not
//! know of each other, like two Tables that name the same table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::catalog::{connect, connect_to_other_catalog};
use super::machine::{Clock, Machine};
use super::neighbours::OTHER_CATALOG;
use super::network::Link;
use super::retention::Expiry;
use super::world::{SharedWorld, Side, World};
use crate::api::commit::CommitState;
use crate::api::protocol::Summary;
use crate::api::{MaintenanceRunSpec, TableSpec, UnsettledCommit, condition};
use crate::catalog::Connection;
use crate::commit::Ledger;
use crate::common::duration;
use crate::removal::ownership::{LocalCatalog, LocalSurvey, OwnershipChecker};
use crate::worker::run::Run;

const RUN_TIMEOUT: Duration = Duration::from_hours(4);

// The names of the Catalog resources.

fn catalog_name(side: Side) -> &'static str {
    match side {
        Side::Source => "lake",
        Side::Replica => "standby",
    }
}

/// Returns the task that copies the source to the replica and prunes the replica.
pub fn copy_task() -> Value {
    copy_task_from(Side::Source)
}

pub fn copy_task_from(side: Side) -> Value {
    json!({
        "copyTable": {
            "prefixes": [{"source": side.bucket(), "target": side.other().bucket()}],
            "targetCatalogRef": {"name": catalog_name(side.other())},
            "prune": true,
        },
    })
}

pub struct Maintainer {
    world: SharedWorld,
    /// The table that its runs name.
    pub side: Side,
    pub clock: Clock,
    /// The first character of the ids of its runs.
    name: char,
    run_count: u32,
    /// The directory in which surveys cache their claims. Without one, each survey starts afresh.
    claim_cache: Option<TempDir>,
    /// The equivalent of a Table's `status.unsettledCommits`.
    pub unsettled: Vec<UnsettledCommit>,
    /// The trash locations that its orphan scans have reported.
    pub trash_locations: Vec<String>,
}

impl Maintainer {
    pub fn new(world: &SharedWorld, name: char) -> Self {
        let clock = world.with(|world| world.clock.with_random_skew(&mut world.rng));
        // The compaction scenario has no neighbours.
        let caches_claims = world.with(|world| !world.has_real_rows() && world.random_bool(0.6));
        let claim_cache = if caches_claims {
            Some(TempDir::new().unwrap())
        } else {
            None
        };
        Self {
            world: world.clone(),
            side: Side::Source,
            clock,
            name,
            run_count: 0,
            claim_cache,
            unsettled: Vec::new(),
            trash_locations: Vec::new(),
        }
    }

    /// Returns an unsettled commit that can still land, if there is one.
    pub fn open_commit(&self) -> Option<&UnsettledCommit> {
        self.unsettled.iter().find(|commit| commit.can_land)
    }

    /// Executes a run with these tasks. Returns `None` if the worker was killed or frozen, and so
    /// reported no summary.
    pub async fn run(&mut self, tasks: Value) -> Option<Summary> {
        self.run_count += 1;
        let run_id = format!("{}{}", self.name, self.run_count);
        self.world
            .with(|world| world.log(format!("the run {run_id} starts: {tasks}")));
        self.register_expiry(&run_id, &tasks);

        let spec: MaintenanceRunSpec =
            serde_json::from_value(json!({"tableRef": {"name": "t"}, "tasks": tasks})).unwrap();
        let link = Link::new(&self.world);
        let stop = CancellationToken::new();
        let worker = self.start_worker(&run_id, spec.clone(), &link, &stop);
        let summary = self.wait_for_worker(worker, &link, &stop).await;
        self.world
            .with(|world| log_outcome(world, &run_id, summary.as_ref()));

        if let Some(summary) = &summary {
            self.record_commit_statuses(&run_id, &spec, summary);
            self.record_task_results(summary);
        } else if spec.may_commit() {
            let commit =
                UnsettledCommit::of(&run_id, &spec, true, spec.replicas(), condition::now());
            self.record_unsettled(commit);
        }
        summary
    }

    /// Tells the oracle about the run's expiry, if it has one, so that its commit can be checked.
    fn register_expiry(&self, run_id: &str, tasks: &Value) {
        let older_than = tasks
            .as_array()
            .unwrap()
            .iter()
            .find_map(|task| task["expireSnapshots"]["olderThan"].as_str());
        if let Some(older_than) = older_than {
            let expiry = Expiry {
                clock: self.clock,
                older_than: duration::parse(older_than).unwrap(),
            };
            self.world
                .with(|world| world.oracle.expiries.insert(run_id.to_owned(), expiry));
        }
    }

    /// Spawns a task that executes the run on a new simulated machine.
    fn start_worker(
        &self,
        run_id: &str,
        spec: MaintenanceRunSpec,
        link: &Link,
        stop: &CancellationToken,
    ) -> JoinHandle<Summary> {
        let ledger = Arc::new(Ledger::new(run_id.to_owned(), self.unsettled.clone()));
        let link = link.clone();
        let stop = stop.clone();
        let worker_token = self.world.with(|world| world.worker_token.clone());
        let claim_cache = self.claim_cache.as_ref();
        let claim_cache = claim_cache.map(|directory| directory.path().to_owned());
        let side = self.side;
        let work = async move {
            let _worker_token = worker_token;
            let table = table_spec(&link.world, side);
            let source = connect(&link, side);
            let replica = connect(&link, side.other());

            let mut surveyed_catalogs = BTreeMap::new();
            let mut add_to_survey = |name: &str, connection: &Connection, tables| {
                let catalog = LocalCatalog {
                    connection: Ok(connection.clone()),
                    tables,
                    cache_file: claim_cache.as_ref().map(|directory| directory.join(name)),
                };
                surveyed_catalogs.insert(name.to_owned(), catalog);
            };
            add_to_survey(catalog_name(side), &source, vec![table.clone()]);
            add_to_survey(catalog_name(side.other()), &replica, Vec::new());
            let other_tables = link
                .world
                .with(|world| world.neighbours.other_catalog_tables());
            if !other_tables.is_empty() {
                let connection = connect_to_other_catalog(&link);
                add_to_survey(OTHER_CATALOG, &connection, other_tables);
            }
            let survey = LocalSurvey::new(surveyed_catalogs);

            let run = Run {
                stage: Default::default(),
                name: &ledger.id,
                spec: &spec,
                table: &table,
                connection: &source,
                catalogs: Arc::new([(catalog_name(side.other()).to_owned(), replica)].into()),
                ownership: Arc::new(OwnershipChecker::local(Arc::new(survey))),
                report_directory: None,
                progress: &Arc::default(),
                ledger: ledger.clone(),
                pause: link.pause.clone(),
                reports_version: false,
            };
            run.execute(RUN_TIMEOUT, &stop).await
        };
        let machine_seed = self.world.with(|world| world.rng.random());
        spawn_local(Machine::run(self.clock, machine_seed, work))
    }

    /// Waits for the worker's summary. If the worker is still running after a random time, it may
    /// be killed, frozen or told to stop, or deletion may be paused.
    async fn wait_for_worker(
        &self,
        mut worker: JoinHandle<Summary>,
        link: &Link,
        stop: &CancellationToken,
    ) -> Option<Summary> {
        let world = &self.world;
        let time_until_fault = world.with(|world| {
            // The compaction scenario has few runs, so a fault must hit more of them.
            let max_minutes = if world.has_real_rows() { 10 } else { 50 };
            world.random_minutes(0..max_minutes)
        });
        if let Ok(summary) = timeout(time_until_fault, &mut worker).await {
            return Some(summary.unwrap());
        }
        let should_inject = |name| world.with(|world| world.should_inject_fault(name, 0.12));
        if should_inject("a worker is killed") {
            worker.abort();
            return None;
        } else if should_inject("a worker is frozen and resumes later") {
            // The maintainer treats the worker as lost, so it will overlap with later runs.
            let resume_time = Instant::now() + world.with(|world| world.random_minutes(10..200));
            link.frozen_until.set(resume_time).unwrap();
            return None;
        } else if should_inject("a worker is told to stop") {
            stop.cancel();
        } else if should_inject("deletion is paused") {
            link.pause.turn_on();
        }
        Some(worker.await.unwrap())
    }

    /// Has the oracle check each commit status in a summary, and updates the unsettled commits.
    fn record_commit_statuses(
        &mut self,
        run_id: &str,
        spec: &MaintenanceRunSpec,
        summary: &Summary,
    ) {
        let unsettled_before = self.unsettled.clone();
        for status in &summary.commits {
            let unsettled = unsettled_before
                .iter()
                .find(|commit| commit.id == status.id);
            self.world
                .with(|world| world.check_commit_status(status, run_id, unsettled));
            if status.state.is_settled() {
                self.unsettled.retain(|commit| commit.id != status.id);
            } else {
                let is_own = status.id == run_id;
                let replicas = spec.reachable_replicas(&unsettled_before);
                self.record_unsettled(UnsettledCommit {
                    can_land: status.state == CommitState::Open,
                    ..UnsettledCommit::of(&status.id, spec, is_own, replicas, condition::now())
                });
            }
        }
    }

    fn record_unsettled(&mut self, commit: UnsettledCommit) {
        let known = self
            .unsettled
            .iter_mut()
            .find(|known| known.id == commit.id);
        match known {
            Some(known) => known.can_land = commit.can_land,
            None => self.unsettled.push(commit),
        }
    }

    /// Remembers new trash locations, and counts what the tasks have done.
    fn record_task_results(&mut self, summary: &Summary) {
        let count = |name: &str| self.world.with(|world| world.count(name));
        for result in &summary.tasks {
            if let Some(scan) = &result.delete_orphan_files {
                if let Some(location) = &scan.trash_location {
                    self.trash_locations.push(location.clone());
                }
                for reason in scan.kept_by_reason.keys() {
                    count(&format!("files kept: {reason}"));
                }
            }
            if let Some(expiry) = &result.expire_snapshots {
                for reason in expiry.kept_by_reason.keys() {
                    count(&format!("files kept: {reason}"));
                }
            }
            if let Some(restore) = &result.restore_files
                && restore.restored_files > 0
            {
                count("restores that recovered files");
            }
            if let Some(row_tracking) = &result.enable_row_tracking
                && row_tracking.backfilled_files > 0
            {
                count("row id backfills");
            }
            if let Some(copy) = &result.copy_table
                && copy.pruned_files > 0
            {
                count("copies that pruned files");
            }
            if let Some(compaction) = &result.rewrite_data_files {
                if compaction.conflicted_groups > 0 {
                    count("compactions with conflicted groups");
                }
                if compaction.removed_delete_files > 0 {
                    count("compactions that removed delete files");
                }
                let mut commits = summary.commits.iter();
                if summary.failure.is_some() && commits.any(|commit| !commit.state.is_settled()) {
                    count("compactions with an unknown outcome");
                }
            }
            if let Some(checkpoint) = &result.checkpoint_log
                && checkpoint.deleted_files > 0
            {
                count("log clean-ups by maintainers");
            }
            if let Some(rewrite) = &result.rewrite_manifests
                && rewrite.rewritten_manifests > 0
            {
                count("manifest rewrites");
            }
        }
    }
}

fn table_spec(world: &SharedWorld, side: Side) -> TableSpec {
    let format = if world.is_delta() { "Delta" } else { "Iceberg" };
    let spec = json!({
        "catalogRef": {"name": catalog_name(side)},
        "identifier": "db.t",
        "format": format,
    });
    serde_json::from_value(spec).unwrap()
}

fn log_outcome(world: &mut World, run_id: &str, summary: Option<&Summary>) {
    let Some(summary) = summary else {
        world.count("run: lost");
        world.log(format!("the run {run_id} is lost"));
        return;
    };
    let outcome = match &summary.failure {
        Some(failure) => {
            world.count(&format!("run: {}", failure.reason));
            format!("fails with {failure:?}")
        }
        None => {
            world.count("run: succeeded");
            "succeeds".to_owned()
        }
    };
    let commits = &summary.commits;
    world.log(format!("the run {run_id} {outcome}, commits: {commits:?}"));
}
