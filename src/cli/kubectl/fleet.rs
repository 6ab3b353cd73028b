//! What `status` finds: each resource that is in trouble, and counts of the rest. It is also the
//! command's JSON.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use serde::Serialize;

use super::cluster::{Cluster, Kind};
use super::operators::{self, Operator};
use crate::api::condition::{self, COMMITTED, DISCOVERED, READY, REPLICATED};
use crate::api::selection::Selection;
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Reason, RunRecord, Table};
use crate::cli::Exit;

/// A tick that nobody has acted on for this long means that no operator is at work.
const OVERDUE_SECONDS: i64 = 600;

#[derive(Default, Serialize)]
pub struct Fleet {
    /// `None` for a user who may not see them.
    pub operators: Option<Vec<Operator>>,
    /// The most urgent first, and causes before their effects.
    pub trouble: Vec<Trouble>,
    pub namespaces: BTreeMap<String, Counts>,
}

#[derive(Serialize)]
pub struct Trouble {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub reason: String,
    pub message: String,
    pub since: Time,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub tables: usize,
    pub healthy: usize,
    pub troubled: usize,
    /// Not surveyed yet.
    pub pending: usize,
    /// Of all the Tables, those that no policy selects, or only a suspended or a dry one.
    pub unmaintained: usize,
    pub running: usize,
    pub queued: usize,
    pub last_success_time: Option<Time>,
}

impl Trouble {
    fn new<K: Kind>(object: &K, reason: &str, message: String, since: &Time) -> Self {
        let (kind, namespace) = (K::kind(&()).into(), object.namespace().unwrap_or_default());
        Self {
            kind,
            namespace,
            name: object.name_any(),
            reason: reason.to_owned(),
            message,
            since: since.clone(),
        }
    }

    fn of(object: &impl Kind, condition: &Condition) -> Self {
        Self::new(
            object,
            &condition.reason,
            condition.message.clone(),
            &condition.last_transition_time,
        )
    }

    fn if_false(object: &impl Kind, conditions: &[Condition], kind: &str) -> Option<Self> {
        condition::find(conditions, kind)
            .filter(|found| found.status == "False")
            .map(|found| Self::of(object, found))
    }

    fn rank(&self) -> (bool, Option<usize>) {
        let kinds = ["Catalog", "MaintenancePolicy", "MaintenanceRun", "Table"];
        (
            Reason::named(&self.reason) != Some(Reason::CommitStateUnknown),
            kinds.iter().position(|kind| *kind == self.kind),
        )
    }
}

impl Fleet {
    /// With `labels`, it has only the Tables that match, their runs, and their namespaces' Catalogs
    /// and policies.
    pub async fn read(
        cluster: &Cluster,
        namespace: Option<&str>,
        labels: Option<&str>,
    ) -> Result<Self, Exit> {
        let (mut fleet, mut seen) = (Self::default(), HashSet::new());
        let policies: Vec<MaintenancePolicy> = cluster.list(namespace, None, Some).await?;
        let selections: Vec<_> = policies
            .iter()
            .filter_map(|policy| Some((policy, Selection::of(policy).ok()?)))
            .collect();
        let (operators, catalogs, runs, _) = tokio::try_join!(
            async { Ok(read_operators(cluster, namespace).await.ok()) },
            cluster.list(namespace, None, Some::<Catalog>),
            cluster.list(namespace, None, |run: MaintenanceRun| run
                .succeeded()
                .is_none()
                .then_some(run)),
            cluster.list(namespace, labels, |table: Table| {
                let selecting = selections
                    .iter()
                    .filter(|(_, selection)| selection.selects(&table));
                fleet.add_table(
                    &table,
                    &selecting.map(|(policy, _)| *policy).collect::<Vec<_>>(),
                );
                seen.insert((table.namespace(), table.name_any()));
                None::<()>
            }),
        )?;
        for run in runs {
            if labels.is_none()
                || seen.contains(&(run.namespace(), run.spec.table_ref.name.clone()))
            {
                fleet.add_run(&run);
            }
        }
        for trouble in catalogs
            .iter()
            .map(catalog_trouble)
            .chain(policies.iter().map(policy_trouble))
            .flatten()
        {
            if labels.is_none() || fleet.namespaces.contains_key(&trouble.namespace) {
                fleet
                    .namespaces
                    .entry(trouble.namespace.clone())
                    .or_default();
                fleet.trouble.push(trouble);
            }
        }
        fleet
            .trouble
            .sort_by_cached_key(|trouble| (trouble.rank(), trouble.reason.clone()));
        Ok(Self { operators, ..fleet })
    }

    fn add_table(&mut self, table: &Table, policies: &[&MaintenancePolicy]) {
        let counts = self
            .namespaces
            .entry(table.namespace().unwrap_or_default())
            .or_default();
        let status = table.status.as_ref();
        counts.tables += 1;
        counts.unmaintained += usize::from(
            policies
                .iter()
                .all(|policy| policy.spec.suspend || policy.spec.dry_run),
        );
        counts.last_success_time = counts
            .last_success_time
            .take()
            .max(status.and_then(|status| status.last_success_time.clone()));
        if let Some(trouble) = table_trouble(table, policies) {
            counts.troubled += 1;
            self.trouble.push(trouble);
        } else if status
            .and_then(|status| condition::holds(&status.conditions, READY))
            .is_none()
        {
            counts.pending += 1;
        } else {
            counts.healthy += 1;
        }
    }

    fn add_run(&mut self, run: &MaintenanceRun) {
        let counts = self
            .namespaces
            .entry(run.namespace().unwrap_or_default())
            .or_default();
        match run
            .summary()
            .map(|summary| (Reason::named(&summary.reason), summary))
        {
            None | Some((Some(Reason::Queued), _)) => counts.queued += 1,
            Some((Some(Reason::Starting | Reason::Running), _)) => counts.running += 1,
            Some((_, held_up)) => self.trouble.push(Trouble::of(run, held_up)),
        }
    }
}

async fn read_operators(cluster: &Cluster, served: Option<&str>) -> Result<Vec<Operator>, Exit> {
    let mut operators = operators::find(cluster, None).await?;
    operators.retain(|operator| served.is_none_or(|namespace| operator.serves(namespace)));
    for operator in &mut operators {
        operator.read_pause(cluster).await?;
    }
    Ok(operators)
}

fn catalog_trouble(catalog: &Catalog) -> Option<Trouble> {
    let conditions = &catalog.status.as_ref()?.conditions;
    [READY, DISCOVERED]
        .into_iter()
        .find_map(|kind| Trouble::if_false(catalog, conditions, kind))
}

/// `Degraded` is left out: its Tables speak for themselves.
fn policy_trouble(policy: &MaintenancePolicy) -> Option<Trouble> {
    let status = policy.status.as_ref()?;
    let is_overdue =
        |tick: &&Time| condition::now().0.as_second() - tick.0.as_second() > OVERDUE_SECONDS;
    Trouble::if_false(policy, &status.conditions, READY).or_else(|| {
        let message =
            "Its tick has not been acted on. Check that the operator is running.".to_owned();
        Some(Trouble::new(
            policy,
            "Overdue",
            message,
            status.next_schedule_time.as_ref().filter(is_overdue)?,
        ))
    })
}

/// The worst, if there are several.
fn table_trouble(table: &Table, policies: &[&MaintenancePolicy]) -> Option<Trouble> {
    let status = table.status.as_ref()?;
    let is_blocked = table.open_commits().next().is_some();
    let unknown = condition::find(&status.conditions, COMMITTED).filter(|_| is_blocked);
    // Each policy's own last run counts, or another's success would hide its failure.
    let by_policy = policies
        .iter()
        .filter_map(|policy| table.policy_record(&policy.name_any())?.last_run.as_ref());
    let failed = status
        .last_run
        .iter()
        .chain(by_policy)
        .find(|run| !run.succeeded);
    let failure = |run: &RunRecord| {
        Trouble::new(
            table,
            &run.reason,
            format!("The run {} failed.", run.name),
            &run.completion_time,
        )
    };
    (unknown.map(|unknown| Trouble::of(table, unknown)))
        .or_else(|| Trouble::if_false(table, &status.conditions, READY))
        .or_else(|| failed.map(failure))
        .or_else(|| Trouble::if_false(table, &status.conditions, REPLICATED))
}
