//! Implements `run --wait`.
//!
//! It watches the runs instead of polling them, because a policy may prune a run as soon as it has
//! finished.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::ResourceExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};

use super::arguments::RunOptions;
use super::cluster::{Cluster, FORBIDDEN, UNAUTHORIZED};
use super::{join_first_names, pluralise, print_note};
use crate::api::condition::{self, READY};
use crate::api::names::{REQUESTED_AT_ANNOTATION, REQUESTED_FAILED_AT_ANNOTATION};
use crate::api::{MaintenancePolicy, MaintenanceRun};
use crate::cli::arguments::Format;
use crate::cli::error::check_runs_succeeded;
use crate::cli::{CommandError, output, print};

const POLICY_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The case in which [`RunWatcher::drop_missing`] stops waiting for a Table that has no run.
#[derive(Clone, Copy)]
enum Missing {
    /// The run has been seen before. It was deleted while the watch was interrupted.
    Deleted,
    /// No run has been seen, and the policy will not create any more.
    NeverCreated,
}

/// Tracks one run for each Table until all of them have finished.
pub struct RunWatcher<'a> {
    cluster: &'a Cluster,
    labels: String,
    events: BoxStream<'static, watcher::Result<Event<MaintenanceRun>>>,
    /// The names of the runs that existed before the request. They are ignored.
    earlier_runs: BTreeSet<String>,
    /// The first run of each Table since the request, or its latest retry, by the Table's name.
    runs: BTreeMap<String, MaintenanceRun>,
    /// The Tables whose run has not finished or does not exist yet.
    pending_tables: BTreeSet<String>,
    /// The Tables whose run was deleted before it finished, or was never created.
    lost_tables: BTreeSet<String>,
    /// Whether the policy creates no run for a Table that needs nothing.
    skips_tables: bool,
    skipped_tables: usize,
    /// Whether the policy may still create runs, including retries.
    is_round_open: bool,
}

impl<'a> RunWatcher<'a> {
    /// Starts to watch the runs with these labels. Call it before requesting the runs, so that none
    /// is missed.
    pub async fn start(cluster: &'a Cluster, labels: String) -> Result<Self, CommandError> {
        let config = watcher::Config::default().labels(&labels);
        let mut events = watcher::watcher(cluster.api::<MaintenanceRun>(), config)
            .default_backoff()
            .boxed();
        let mut earlier_runs = BTreeSet::new();
        loop {
            match events.next().await {
                Some(Ok(Event::Init)) => {}
                Some(Ok(Event::InitApply(run))) => _ = earlier_runs.insert(run.name_any()),
                Some(Err(watcher::Error::InitialListFailed(error))) => {
                    return Err(cluster.explain_error(error));
                }
                _ => break,
            }
        }
        Ok(Self {
            cluster,
            labels,
            events,
            earlier_runs,
            runs: BTreeMap::new(),
            pending_tables: BTreeSet::new(),
            lost_tables: BTreeSet::new(),
            skips_tables: false,
            skipped_tables: 0,
            is_round_open: false,
        })
    }

    /// Waits for runs that have already been created, and prints their results.
    pub async fn wait_for_runs(
        mut self,
        runs: Vec<MaintenanceRun>,
        arguments: &RunOptions,
    ) -> Result<(), CommandError> {
        self.runs = runs
            .into_iter()
            .map(|run| (run.spec.table_ref.name.clone(), run))
            .collect();
        self.pending_tables = self.runs.keys().cloned().collect();
        self.wait_and_print(None, arguments).await
    }

    /// Waits for the runs that a policy will create for `tables`, and prints their results.
    pub async fn wait_for_policy(
        mut self,
        policy: &str,
        tables: BTreeSet<String>,
        skips_tables: bool,
        arguments: &RunOptions,
    ) -> Result<(), CommandError> {
        self.pending_tables = tables;
        self.skips_tables = skips_tables;
        self.is_round_open = true;
        self.wait_and_print(Some(policy), arguments).await
    }

    async fn wait_and_print(
        mut self,
        policy: Option<&str>,
        arguments: &RunOptions,
    ) -> Result<(), CommandError> {
        let outcome = tokio::time::timeout(
            arguments.timeout.unwrap_or(Duration::MAX),
            self.follow(policy),
        )
        .await;
        let finished: Vec<_> = self
            .runs
            .into_values()
            .filter(|run| run.succeeded().is_some())
            .collect();
        if self.skipped_tables > 0 {
            print_note(&format!(
                "{} got no run.",
                pluralise(self.skipped_tables, "Table")
            ));
        }
        let has_json_output = !matches!(arguments.output, Format::Table);
        if !finished.is_empty() || (self.skipped_tables > 0 && has_json_output) {
            print(&output::render(&finished, arguments.output)?)?;
        }
        let problem = match outcome {
            Ok(Ok(())) if self.lost_tables.is_empty() => return check_runs_succeeded(&finished),
            Ok(Ok(())) => format!(
                "no result for {}: the run was deleted, or the policy changed before it created \
                 the run. Run the command again.",
                join_first_names(&self.lost_tables)
            ),
            Ok(Err(error)) => format!("stopped waiting, but the runs continue: {error}"),
            Err(_) => format!(
                "timed out while waiting for {}. The runs continue. Check them with `kubectl \
                 lakewarden status`.",
                join_first_names(&self.pending_tables)
            ),
        };
        if let Err(CommandError::CommitUnknown) = check_runs_succeeded(&finished) {
            print_note(&format!("error: {problem}"));
            return Err(CommandError::CommitUnknown);
        }
        Err(CommandError::Failed(problem))
    }

    /// Processes events until no Table is pending.
    ///
    /// If a policy creates the runs, it is polled too, to notice when it stops creating them.
    async fn follow(&mut self, mut policy: Option<&str>) -> Result<(), CommandError> {
        let mut polls = tokio::time::interval(POLICY_POLL_INTERVAL);
        while !self.pending_tables.is_empty() {
            tokio::select! {
                Some(event) = self.events.next() => self.handle_event(event).await?,
                _ = polls.tick() => {
                    let Some(name) = policy else { continue };
                    // An error is ignored, so that a short outage of the API server does not end
                    // the wait.
                    let found = self.cluster.api::<MaintenancePolicy>().get_opt(name).await;
                    if found.is_ok_and(|found| !found.as_ref().is_some_and(may_create_runs)) {
                        self.is_round_open = false;
                        self.drop_missing(Missing::NeverCreated).await?;
                        policy = None;
                    }
                }
            }
        }
        Ok(())
    }

    async fn handle_event(
        &mut self,
        event: watcher::Result<Event<MaintenanceRun>>,
    ) -> Result<(), CommandError> {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => {}
            Ok(Event::InitDone) => self.drop_missing(Missing::Deleted).await?,
            Ok(Event::Apply(run)) => _ = self.record_run(run),
            Ok(Event::Delete(run)) => {
                if let Some(table) = self.record_run(run) {
                    self.mark_lost(table);
                }
            }
            Err(
                watcher::Error::WatchError(status)
                | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
            ) if [UNAUTHORIZED, FORBIDDEN].contains(&status.code) => {
                return Err(self.cluster.explain_error(kube::Error::Api(status)));
            }
            Err(_) => print_note("The watch on the API server was interrupted. Retrying."),
        }
        Ok(())
    }

    /// Records the latest state of a run, and prints its reason if that has changed.
    ///
    /// Returns the name of the run's Table if this is a tracked run that has not finished.
    fn record_run(&mut self, run: MaintenanceRun) -> Option<String> {
        let table = run.spec.table_ref.name.clone();
        let name = run.name_any();
        let previous = self.runs.get(&table);
        let tracks_another_run = previous.is_some_and(|previous| {
            let is_retry = previous.will_be_retried()
                && run.creation_timestamp() > previous.creation_timestamp();
            previous.uid() != run.uid() && !is_retry
        });
        if !self.pending_tables.contains(&table)
            || self.earlier_runs.contains(&name)
            || tracks_another_run
        {
            return None;
        }
        let previous_reason = previous
            .and_then(MaintenanceRun::succeeded_condition)
            .map(|summary| &summary.reason);
        if let Some(summary) = run.succeeded_condition()
            && Some(&summary.reason) != previous_reason
        {
            print_note(&format!("{name}: {}: {}", summary.reason, summary.message));
        }
        let is_finished = run.succeeded().is_some();
        let awaits_retry = run.will_be_retried() && self.is_round_open;
        self.runs.insert(table.clone(), run);
        if is_finished {
            if !awaits_retry {
                self.pending_tables.remove(&table);
            }
            return None;
        }
        Some(table)
    }

    fn mark_lost(&mut self, table: String) {
        self.pending_tables.remove(&table);
        self.lost_tables.insert(table);
    }

    /// Lists the runs, and stops waiting for the Tables whose run is missing in the given way.
    async fn drop_missing(&mut self, missing: Missing) -> Result<(), CommandError> {
        let cluster = self.cluster;
        let labels = self.labels.clone();
        let unfinished = cluster
            .list(Some(cluster.namespace()), Some(&labels), |run| {
                self.record_run(run)
            })
            .await?;
        for table in &self.pending_tables - &BTreeSet::from_iter(unfinished) {
            let is_finished = self.runs.get(&table).map(|run| run.succeeded().is_some());
            match (missing, is_finished) {
                (Missing::Deleted, Some(false)) => self.mark_lost(table),
                (Missing::Deleted, _) => {}
                (Missing::NeverCreated, None) if self.skips_tables => {
                    self.pending_tables.remove(&table);
                    self.skipped_tables += 1;
                }
                (Missing::NeverCreated, None) => self.mark_lost(table),
                // The round has closed before the retry of this run.
                (Missing::NeverCreated, Some(true)) => _ = self.pending_tables.remove(&table),
                // The run may have finished and been pruned. The watch will still deliver its
                // result.
                (Missing::NeverCreated, Some(false)) => {}
            }
        }
        Ok(())
    }
}

/// Returns true if the policy may still create runs for the request. That is assumed while its
/// status is out of date.
fn may_create_runs(policy: &MaintenancePolicy) -> bool {
    let Some(status) = policy
        .status
        .as_ref()
        .filter(|status| status.observed_generation == policy.metadata.generation)
    else {
        return true;
    };
    let requests = [
        (REQUESTED_AT_ANNOTATION, &status.last_handled_requested_at),
        (
            REQUESTED_FAILED_AT_ANNOTATION,
            &status.last_handled_requested_failed_at,
        ),
    ];
    let is_pending = requests.iter().any(|(annotation, last_handled)| {
        let request = policy.annotations().get(*annotation);
        request.is_some() && request != last_handled.as_ref()
    });
    let is_active =
        !policy.spec.suspend && condition::holds(&status.conditions, READY) != Some(false);
    is_active && (is_pending || status.round.is_some() || status.failed_tables_round.is_some())
}
