//! The caps on running Jobs: who gets the next place, and how fast Jobs start.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::num::NonZeroU32;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use tokio::time::{Interval, MissedTickBehavior};

use super::cache::{Cache, owner_name};
use super::mirror::Group;
use super::triggers::Triggers;
use super::{diagnosis, launch};
use crate::api::{Catalog, MaintenanceRun, Reason};

const DISPATCH_INTERVAL: Duration = Duration::from_millis(250);
/// A survey whose pod is not up by then is taken to be stuck.
const SURVEY_START_SECONDS: i64 = 30;

#[derive(Clone, Copy)]
pub struct Limits {
    pub running_jobs: NonZeroU32,
    pub running_jobs_per_namespace: NonZeroU32,
    pub starts_per_second: NonZeroU32,
}

#[derive(Default)]
struct Usage {
    cluster: u32,
    namespaces: HashMap<String, u32>,
}

impl Usage {
    /// A Job that is stuck on its own namespace's trouble uses no node, and must hold up no other team.
    fn add(&mut self, namespace: Option<String>, is_stuck: bool) {
        self.cluster += u32::from(!is_stuck);
        *self
            .namespaces
            .entry(namespace.unwrap_or_default())
            .or_default() += 1;
    }

    fn of(&self, namespace: &str) -> u32 {
        self.namespaces.get(namespace).copied().unwrap_or_default()
    }

    fn has_room(&self, namespace: &str, limits: &Limits) -> bool {
        self.cluster < limits.running_jobs.get()
            && self.of(namespace) < limits.running_jobs_per_namespace.get()
    }
}

type Run = ObjectRef<MaintenanceRun>;
type ByAge = BTreeSet<(Option<Time>, String)>;

/// Kept in memory alone: under a new leader each waiting run asks again.
#[derive(Default)]
struct Line {
    /// The longest unserved namespace first, each with its runs by age.
    namespaces: VecDeque<(String, ByAge)>,
    /// Given a place, and not yet seen to have started.
    called: HashSet<Run>,
}

impl Line {
    fn join(&mut self, namespace: String, created: Option<Time>, name: String) {
        match self
            .namespaces
            .iter_mut()
            .find(|(known, _)| *known == namespace)
        {
            Some((_, runs)) => _ = runs.insert((created, name)),
            None => self
                .namespaces
                .push_back((namespace, [(created, name)].into())),
        }
    }

    /// A free place goes to the namespace that holds the fewest.
    fn call_next(&mut self, usage: &mut Usage, limits: &Limits) -> Option<Run> {
        let open = self
            .namespaces
            .iter()
            .enumerate()
            .filter(|(_, (namespace, _))| usage.has_room(namespace, limits));
        let (place, _) = open.min_by_key(|(_, (namespace, _))| usage.of(namespace))?;
        let (namespace, mut runs) = self.namespaces.remove(place)?;
        let run = Run::new(&runs.pop_first()?.1).within(&namespace);
        if self.called.insert(run.clone()) {
            usage.add(run.namespace.clone(), false);
        }
        self.namespaces
            .extend((!runs.is_empty()).then_some((namespace, runs)));
        Some(run)
    }
}

pub struct Gate {
    limits: Limits,
    cache: Cache,
    triggers: Triggers,
    line: Mutex<Line>,
    starts: tokio::sync::Mutex<Interval>,
    surveys: tokio::sync::Mutex<()>,
}

fn is_stuck(run: &MaintenanceRun) -> bool {
    use Reason::{
        CatalogNotFound, PodNotStarted, PodRejected, QuotaExceeded, SecretNotFound, TableNotFound,
    };
    matches!(
        run.summary()
            .and_then(|summary| Reason::named(&summary.reason)),
        Some(
            SecretNotFound
                | QuotaExceeded
                | PodRejected
                | PodNotStarted
                | CatalogNotFound
                | TableNotFound
        )
    )
}

impl Gate {
    pub fn new(limits: Limits, cache: Cache, triggers: Triggers) -> Self {
        let gap =
            (Duration::from_secs(1) / limits.starts_per_second.get()).max(Duration::from_millis(1));
        let mut starts = tokio::time::interval(gap);
        starts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            limits,
            cache,
            triggers,
            line: Mutex::default(),
            starts: starts.into(),
            surveys: Default::default(),
        }
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Otherwise the run waits in line, and is woken when its turn has come.
    pub fn admits(&self, run: &MaintenanceRun) -> bool {
        let (mut line, name) = (self.line(), Run::from_obj(run));
        if !line.called.contains(&name) {
            line.join(
                run.namespace().unwrap_or_default(),
                run.creation_timestamp(),
                run.name_any(),
            );
            self.dispatch(&mut line);
        }
        line.called.contains(&name)
    }

    /// For a run that was called, and then could not start.
    pub fn release(&self, run: &MaintenanceRun) {
        self.line().called.remove(&Run::from_obj(run));
    }

    pub fn waiting_message(&self) -> String {
        let Limits {
            running_jobs,
            running_jobs_per_namespace,
            ..
        } = self.limits;
        format!(
            "Waiting for a place: {running_jobs} Jobs may run in the cluster, and {running_jobs_per_namespace} in a \
             namespace. The chart's limits set these caps."
        )
    }

    fn dispatch(&self, line: &mut Line) {
        // In this order, a run that starts meanwhile is counted twice rather than not at all.
        let waits =
            |run: &MaintenanceRun| run.is_waiting() && run.metadata.deletion_timestamp.is_none();
        line.called.retain(|name| {
            self.cache
                .runs
                .store
                .get(name)
                .is_some_and(|run| waits(&run))
        });
        if line.namespaces.is_empty() {
            return;
        }
        let mut usage = Usage::default();
        line.called
            .iter()
            .for_each(|run| usage.add(run.namespace.clone(), false));
        self.cache
            .runs
            .everywhere(Group::Started)
            .iter()
            .for_each(|run| usage.add(run.namespace(), is_stuck(run)));
        while let Some(run) = line.call_next(&mut usage, &self.limits) {
            self.triggers.wake_run(run);
        }
    }

    pub async fn keep_dispatching(&self) {
        loop {
            tokio::time::sleep(DISPATCH_INTERVAL).await;
            self.dispatch(&mut self.line());
        }
    }

    /// Surveys have an allowance of their own, so that long runs cannot starve them. Hold the guard until the Job is
    /// in the cache.
    pub async fn admit_survey(&self, catalog: &Catalog) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let turn = self.surveys.lock().await;
        let is_survey = |job: &Job| {
            owner_name::<Catalog>(job).is_some() && diagnosis::job_ending(job).is_none()
        };
        let mut usage = Usage::default();
        for job in self
            .cache
            .jobs
            .everywhere(Group::All)
            .iter()
            .filter(|job| is_survey(job))
        {
            let is_up = job
                .status
                .as_ref()
                .is_some_and(|status| status.ready > Some(0));
            usage.add(
                job.namespace(),
                !is_up && launch::age_seconds(job.as_ref()) > SURVEY_START_SECONDS,
            );
        }
        usage
            .has_room(&catalog.namespace().unwrap_or_default(), &self.limits)
            .then_some(turn)
    }

    /// Returns when the next Job may be made.
    pub async fn pace(&self) {
        self.starts.lock().await.tick().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(cluster: u32, namespace: u32) -> Limits {
        let [running_jobs, running_jobs_per_namespace] =
            [cluster, namespace].map(|cap| cap.try_into().unwrap());
        Limits {
            running_jobs,
            running_jobs_per_namespace,
            starts_per_second: NonZeroU32::MIN,
        }
    }

    fn line(runs: &str) -> Line {
        let mut line = Line::default();
        runs.split(' ')
            .for_each(|run| line.join(run[..1].to_owned(), None, run.to_owned()));
        line
    }

    fn call(line: &mut Line, mut usage: Usage, limits: Limits) -> String {
        let called = std::iter::from_fn(|| line.call_next(&mut usage, &limits));
        called.map(|run| run.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn places_go_to_the_namespace_with_the_fewest_within_both_caps() {
        let mut usage = Usage::default();
        usage.add(Some("a".into()), false);
        assert_eq!(
            call(&mut line("a1 a2 a3 b1 b2 b3 c1"), usage, limits(5, 9)),
            "b1 c1 a1 b2"
        );
        assert_eq!(
            call(&mut line("a1 a2 a3 b1"), Usage::default(), limits(9, 2)),
            "a1 b1 a2"
        );
    }

    #[test]
    fn namespaces_take_turns_at_a_single_place() {
        let mut line = line("a1 a2 a3 b1 b2 c1");
        let turns: Vec<String> = (0..6)
            .map(|_| call(&mut line, Usage::default(), limits(1, 1)))
            .collect();
        assert_eq!(turns, ["a1", "b1", "c1", "a2", "b2", "a3"]);
    }

    #[test]
    fn a_stuck_job_holds_up_only_its_own_namespace() {
        let mut usage = Usage::default();
        usage.add(Some("a".into()), true);
        assert_eq!(call(&mut line("a1 b1"), usage, limits(1, 1)), "b1");
    }
}
