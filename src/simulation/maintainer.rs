//! Starts runs one after another and keeps their unsettled commits, as the operator does for one Table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::catalog::{connect, connect_other};
use super::machine::{Clock, Machine};
use super::neighbours::OTHER_CATALOG;
use super::network::Link;
use super::retention::Expiry;
use super::world::{Shared, Side};
use crate::api::commit::CommitState;
use crate::api::protocol::Summary;
use crate::api::{MaintenanceRunSpec, TableSpec, UnsettledCommit, condition};
use crate::catalog::Connection;
use crate::commit::Ledger;
use crate::common::duration;
use crate::removal::ownership::{LocalCatalog, LocalSurvey, Ownership};
use crate::worker::run::Run;

const TIMEOUT: Duration = Duration::from_hours(4);

pub fn copy_task() -> Value {
    let prefixes = json!([{"source": Side::Source.bucket(), "target": Side::Replica.bucket()}]);
    json!({"copyTable": {"prefixes": prefixes, "targetCatalogRef": {"name": "standby"}, "prune": true}})
}

pub struct Maintainer {
    world: Shared,
    clock: Clock,
    name: char,
    runs: u32,
    /// Where its surveys keep their claims, if they do not start from nothing each time.
    claims: Option<TempDir>,
    pub unsettled: Vec<UnsettledCommit>,
    /// Of its own runs.
    pub trashes: Vec<String>,
}

impl Maintainer {
    pub fn new(world: &Shared, name: char) -> Self {
        let clock = world.with(|world| world.clock.skewed(&mut world.dice));
        // A table that cannot be read keeps its last claim, which need not cover the partitions that it has used since.
        // An Iceberg table here has no partitions.
        let keeps_claims = world.with(|world| world.delta.is_none() && world.chance(0.6));
        let claims = keeps_claims.then(|| TempDir::new().unwrap());
        Self {
            world: world.clone(),
            clock,
            name,
            runs: 0,
            claims,
            unsettled: Vec::new(),
            trashes: Vec::new(),
        }
    }

    /// `None` if the worker fell silent.
    pub async fn run(&mut self, tasks: Value) -> Option<Summary> {
        self.runs += 1;
        let id = format!("{}{}", self.name, self.runs);
        self.world
            .with(|world| world.note(format!("{id} starts {tasks}")));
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
                .with(|world| world.oracle.expiries.insert(id.clone(), expiry));
        }
        let spec: MaintenanceRunSpec =
            serde_json::from_value(json!({"tableRef": {"name": "t"}, "tasks": tasks})).unwrap();
        let (link, stop) = (Link::new(&self.world), CancellationToken::new());
        let worker = self.start(&id, spec.clone(), &link, &stop);
        let summary = self.disturb(worker, &link, &stop).await;
        self.world.with(|world| {
            let failure = summary.as_ref().map(|summary| summary.failure.as_ref());
            let ending = failure.map_or("silent".into(), |failure| {
                failure.map_or("ok".into(), |failure| failure.reason.to_string())
            });
            world.count(&format!("run: {ending}"));
            world.note(format!(
                "{id} ends: {failure:?} {:?}",
                summary.as_ref().map(|summary| &summary.commits)
            ));
        });
        match &summary {
            Some(summary) => self.take_in(&id, &spec, summary),
            None if spec.may_commit() => self.remember(UnsettledCommit::of(
                &id,
                &spec,
                true,
                spec.replicas(),
                condition::now(),
            )),
            None => {}
        }
        summary
    }

    fn start(
        &self,
        id: &str,
        spec: MaintenanceRunSpec,
        link: &Link,
        stop: &CancellationToken,
    ) -> JoinHandle<Summary> {
        let (ledger, link, stop) = (
            Arc::new(Ledger::new(id.to_owned(), self.unsettled.clone())),
            link.clone(),
            stop.clone(),
        );
        let running = self.world.with(|world| world.workers.clone());
        let claims = self.claims.as_ref().map(|folder| folder.path().to_owned());
        let work = async move {
            let _running = running;
            let format = if link.world.is_delta() {
                "Delta"
            } else {
                "Iceberg"
            };
            let table =
                json!({"catalogRef": {"name": "lake"}, "identifier": "db.t", "format": format});
            let table: TableSpec = serde_json::from_value(table).unwrap();
            let source = connect(&link, Side::Source);
            let standby = connect(&link, Side::Replica);
            let local = |name: &str, connection: &Connection, tables| {
                let cache_file = claims.as_ref().map(|folder| folder.join(name));
                (
                    name.to_owned(),
                    LocalCatalog {
                        connection: Ok(connection.clone()),
                        tables,
                        cache_file,
                    },
                )
            };
            let mut surveyed = BTreeMap::from([
                local("lake", &source, vec![table.clone()]),
                local("standby", &standby, Vec::new()),
            ]);
            let declared = link.world.with(|world| world.neighbours.declared());
            if !declared.is_empty() {
                surveyed.extend([local(OTHER_CATALOG, &connect_other(&link), declared)]);
            }
            let survey = LocalSurvey::new(surveyed);
            let run = Run {
                stage: Default::default(),
                name: &ledger.id,
                spec: &spec,
                table: &table,
                connection: &source,
                catalogs: Arc::new([("standby".to_owned(), standby)].into()),
                ownership: Arc::new(Ownership::local(Arc::new(survey))),
                report_directory: None,
                progress: &Arc::default(),
                ledger: ledger.clone(),
                pause: link.pause.clone(),
            };
            run.execute(TIMEOUT, &stop).await
        };
        spawn_local(Machine::run(
            self.clock,
            self.world.with(|world| world.dice.random()),
            work,
        ))
    }

    async fn disturb(
        &self,
        mut worker: JoinHandle<Summary>,
        link: &Link,
        stop: &CancellationToken,
    ) -> Option<Summary> {
        if let Ok(summary) =
            timeout(self.world.with(|world| world.minutes(0..50)), &mut worker).await
        {
            return Some(summary.unwrap());
        }
        let strikes = |fault| self.world.with(|world| world.strikes(fault, 0.12));
        if strikes("a worker is killed") {
            worker.abort();
            return None;
        } else if strikes("a worker is cut off, and wakes up later") {
            link.frozen_until
                .set(Instant::now() + self.world.with(|world| world.minutes(10..200)))
                .unwrap();
            return None;
        } else if strikes("a worker is stopped") {
            stop.cancel();
        } else if strikes("deletion is paused") {
            link.pause.turn_on();
        }
        Some(worker.await.unwrap())
    }

    fn take_in(&mut self, id: &str, spec: &MaintenanceRunSpec, summary: &Summary) {
        let asked = self.unsettled.clone();
        for news in &summary.commits {
            self.world.with(|world| {
                world.check_news(news, id, asked.iter().find(|known| known.id == news.id))
            });
            match news.state.is_settled() {
                true => self.unsettled.retain(|known| known.id != news.id),
                false => self.remember(UnsettledCommit {
                    can_land: news.state == CommitState::Open,
                    ..UnsettledCommit::of(
                        &news.id,
                        spec,
                        news.id == id,
                        spec.replicas_in_reach(&asked),
                        condition::now(),
                    )
                }),
            }
        }
        for result in &summary.tasks {
            self.trashes.extend(
                result
                    .delete_orphan_files
                    .as_ref()
                    .and_then(|scan| scan.trash_location.clone()),
            );
            let kept_by_scan = result
                .delete_orphan_files
                .iter()
                .flat_map(|scan| scan.kept_by_reason.keys());
            let kept_by_expiry = result
                .expire_snapshots
                .iter()
                .flat_map(|expiry| expiry.kept_by_reason.keys());
            for reason in kept_by_scan.chain(kept_by_expiry) {
                self.world
                    .with(|world| world.count(&format!("files kept: {reason}")));
            }
            if result
                .restore_files
                .as_ref()
                .is_some_and(|restore| restore.restored_files > 0)
            {
                self.world
                    .with(|world| world.count("restores that brought files back"));
            }
            if result
                .enable_row_tracking
                .as_ref()
                .is_some_and(|enabled| enabled.backfilled_files > 0)
            {
                self.world.with(|world| world.count("backfills"));
            }
            if result
                .copy_table
                .as_ref()
                .is_some_and(|copy| copy.pruned_files > 0)
            {
                self.world.with(|world| world.count("copies that pruned"));
            }
        }
    }

    fn remember(&mut self, commit: UnsettledCommit) {
        match self
            .unsettled
            .iter_mut()
            .find(|known| known.id == commit.id)
        {
            Some(known) => known.can_land = commit.can_land,
            None => self.unsettled.push(commit),
        }
    }
}
