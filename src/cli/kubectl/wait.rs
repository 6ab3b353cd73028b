//! `run --wait`. It watches, since a policy may prune a run as soon as it has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::ResourceExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};

use super::arguments::RunArguments;
use super::cluster::Cluster;
use super::{note, some_of};
use crate::api::condition::{self, READY};
use crate::api::names::REQUESTED_AT_ANNOTATION;
use crate::api::{MaintenancePolicy, MaintenanceRun};
use crate::cli::{Exit, output, print};

const POLICY_POLL: Duration = Duration::from_secs(2);

pub struct Watch<'a> {
    cluster: &'a Cluster,
    labels: String,
    events: BoxStream<'static, watcher::Result<Event<MaintenanceRun>>>,
    /// The runs that were there before the request.
    earlier: BTreeSet<String>,
    /// Each Table's first run since the request.
    runs: BTreeMap<String, MaintenanceRun>,
    /// The Tables that are still waited for.
    open: BTreeSet<String>,
    /// The Tables whose run was deleted before its end, or was never made.
    lost: BTreeSet<String>,
}

impl<'a> Watch<'a> {
    /// Comes before the request, so that no run is missed.
    pub async fn start(cluster: &'a Cluster, labels: String) -> Result<Self, Exit> {
        let config = watcher::Config::default().labels(&labels);
        let mut events = watcher::watcher(cluster.api::<MaintenanceRun>(), config)
            .default_backoff()
            .boxed();
        let mut earlier = BTreeSet::new();
        loop {
            match events.next().await {
                Some(Ok(Event::Init)) => {}
                Some(Ok(Event::InitApply(run))) => _ = earlier.insert(run.name_any()),
                Some(Err(watcher::Error::InitialListFailed(error))) => {
                    return Err(cluster.explain(error));
                }
                _ => break,
            }
        }
        let (runs, open, lost) = Default::default();
        Ok(Self {
            cluster,
            labels,
            events,
            earlier,
            runs,
            open,
            lost,
        })
    }

    /// Waits for runs that exist.
    pub async fn runs(
        mut self,
        runs: Vec<MaintenanceRun>,
        arguments: &RunArguments,
    ) -> Result<(), Exit> {
        self.runs = runs
            .into_iter()
            .map(|run| (run.spec.table_ref.name.clone(), run))
            .collect();
        self.open = self.runs.keys().cloned().collect();
        self.finish(None, arguments).await
    }

    /// Waits for the runs that a policy will make.
    pub async fn round(
        mut self,
        policy: &str,
        tables: BTreeSet<String>,
        arguments: &RunArguments,
    ) -> Result<(), Exit> {
        self.open = tables;
        self.finish(Some(policy), arguments).await
    }

    async fn finish(mut self, policy: Option<&str>, arguments: &RunArguments) -> Result<(), Exit> {
        let followed = tokio::time::timeout(
            arguments.timeout.unwrap_or(Duration::MAX),
            self.follow(policy),
        )
        .await;
        let ended: Vec<_> = self
            .runs
            .into_values()
            .filter(|run| run.succeeded().is_some())
            .collect();
        if !ended.is_empty() {
            print(&output::render(&ended, arguments.output)?)?;
        }
        let problem = match followed {
            Ok(Ok(())) if self.lost.is_empty() => return Exit::after(&ended),
            Ok(Ok(())) => format!(
                "no result for {}: the run was deleted, or the policy changed before it made one. \
                 Run again.",
                some_of(&self.lost)
            ),
            Ok(Err(exit)) => format!("stopped waiting, but the runs go on: {exit}"),
            Err(_) => format!(
                "--timeout passed while waiting for {}. The runs go on: see `kubectl lakewarden \
                 status`.",
                some_of(&self.open)
            ),
        };
        if let Err(Exit::CommitUnknown) = Exit::after(&ended) {
            note(&format!("error: {problem}"));
            return Err(Exit::CommitUnknown);
        }
        Err(Exit::Broken(problem))
    }

    async fn follow(&mut self, mut policy: Option<&str>) -> Result<(), Exit> {
        let mut polls = tokio::time::interval(POLICY_POLL);
        while !self.open.is_empty() {
            tokio::select! {
                Some(event) = self.events.next() => self.handle(event).await?,
                _ = polls.tick() => {
                    let Some(name) = policy else { continue };
                    // An API server that is away for a while does not end the wait.
                    let found = self.cluster.api::<MaintenancePolicy>().get_opt(name).await;
                    if found.is_ok_and(|found| !found.as_ref().is_some_and(may_make_runs)) {
                        self.catch_up(true).await?;
                        policy = None;
                    }
                }
            }
        }
        Ok(())
    }

    async fn handle(&mut self, event: watcher::Result<Event<MaintenanceRun>>) -> Result<(), Exit> {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => {}
            Ok(Event::InitDone) => self.catch_up(false).await?,
            Ok(Event::Apply(run)) => _ = self.see(run),
            Ok(Event::Delete(run)) => {
                if let Some(table) = self.see(run) {
                    self.lose(table);
                }
            }
            Err(
                watcher::Error::WatchError(status)
                | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
            ) if [401, 403].contains(&status.code) => {
                return Err(self.cluster.explain(kube::Error::Api(status)));
            }
            Err(_) => note("Lost the API server's watch, and trying again."),
        }
        Ok(())
    }

    /// Returns the run's Table, if it is still to be waited for.
    fn see(&mut self, run: MaintenanceRun) -> Option<String> {
        let (table, name) = (run.spec.table_ref.name.clone(), run.name_any());
        let known = self.runs.get(&table);
        if !self.open.contains(&table)
            || self.earlier.contains(&name)
            || known.is_some_and(|known| known.uid() != run.uid())
        {
            return None;
        }
        let reason = known
            .and_then(MaintenanceRun::summary)
            .map(|summary| &summary.reason);
        if let Some(summary) = run
            .summary()
            .filter(|summary| Some(&summary.reason) != reason)
        {
            note(&format!("{name}: {}: {}", summary.reason, summary.message));
        }
        if run.succeeded().is_some() {
            self.open.remove(&table);
        }
        self.runs.insert(table.clone(), run);
        self.open.contains(&table).then_some(table)
    }

    fn lose(&mut self, table: String) {
        self.open.remove(&table);
        self.lost.insert(table);
    }

    /// Gives up on the runs that are no longer there, and if `no_more_come` on those that are not
    /// there yet.
    async fn catch_up(&mut self, no_more_come: bool) -> Result<(), Exit> {
        let (cluster, labels) = (self.cluster, self.labels.clone());
        let unfinished = cluster
            .list(Some(cluster.namespace()), Some(&labels), |run| {
                self.see(run)
            })
            .await?;
        for table in &self.open - &BTreeSet::from_iter(unfinished) {
            // One that is known may have ended and been pruned, with the news still in the watch.
            if self.runs.contains_key(&table) != no_more_come {
                self.lose(table);
            }
        }
        Ok(())
    }
}

fn may_make_runs(policy: &MaintenancePolicy) -> bool {
    let Some(status) = policy
        .status
        .as_ref()
        .filter(|status| status.observed_generation == policy.metadata.generation)
    else {
        return true;
    };
    let request = policy.annotations().get(REQUESTED_AT_ANNOTATION);
    let is_pending = request.is_some() && request != status.last_handled_requested_at.as_ref();
    let is_active =
        !policy.spec.suspend && condition::holds(&status.conditions, READY) != Some(false);
    is_active && (is_pending || status.round.is_some())
}
