//! `run`. Only a real run of a whole policy is left to the operator: its annotation cannot ask for
//! a dry run.

use std::collections::BTreeSet;
use std::time::SystemTime;

use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::arguments::{RunArguments, Target};
use super::cluster::{Cluster, Kind};
use super::wait::Watch;
use super::{counted, invalid, note};
use crate::api::names::{self, POLICY_LABEL, REQUESTED_AT_ANNOTATION, TABLE_LABEL};
use crate::api::other_policies::{OtherPolicies, constrains};
use crate::api::selection::Selection;
use crate::api::{
    LocalRef, MaintenancePolicy, MaintenanceRun, MaintenanceRunSpec, Table, Task, validate,
};
use crate::cli::{Exit, output, print};

/// On the runs that one command made.
const REQUEST_LABEL: &str = "lakewarden.io/request";

pub async fn run(cluster: &Cluster, arguments: &RunArguments) -> Result<(), Exit> {
    let drafts = match (
        &arguments.target,
        &arguments.policy,
        arguments.tasks.as_slice(),
    ) {
        (Target::Policy(name), None, []) => {
            let policy = read_policy(cluster, name, arguments.dry_run).await?;
            let tables = selected_tables(cluster, &policy, arguments.selector.as_deref()).await?;
            if !arguments.dry_run {
                return request(
                    cluster,
                    name,
                    tables.iter().map(Table::name_any).collect(),
                    arguments,
                )
                .await;
            }
            runs_of(cluster, &policy, &tables).await?
        }
        (Target::Table(name), Some(policy), _) => {
            let (table, policy) = (
                cluster.get(name).await?,
                read_policy(cluster, policy, arguments.dry_run).await?,
            );
            if !Selection::of(&policy).map_err(invalid)?.selects(&table) {
                return Err(invalid(format!(
                    "the policy {} does not select the Table {name}. Change the policy, or name \
                     the tasks with --task.",
                    policy.name_any()
                )));
            }
            runs_of(cluster, &policy, &[table]).await?
        }
        (Target::Table(name), None, tasks @ [_, ..]) => {
            let tasks = tasks
                .iter()
                .map(|text| task(text))
                .collect::<Result<_, _>>()
                .map_err(invalid)?;
            let spec = MaintenanceRunSpec {
                table_ref: LocalRef { name: name.clone() },
                tasks,
                ..Default::default()
            };
            validate::run(&spec)
                .into_result()
                .map_err(|failure| invalid(format!("--task: {}", failure.message)))?;
            cluster.get::<Table>(name).await?;
            vec![MaintenanceRun::new("", spec)]
        }
        (Target::Table(_), ..) => {
            return Err(invalid(
                "say what to run on the Table, with --policy or --task",
            ));
        }
        (Target::Policy(_), ..) => {
            return Err(invalid(
                "--policy and --task are for table/NAME: a policy has its tasks",
            ));
        }
        (Target::Run(_), ..) => {
            return Err(invalid(
                "a run happens once: give policy/NAME or table/NAME",
            ));
        }
    };
    create(cluster, drafts, arguments).await
}

/// A field that was dropped might be the one that keeps a file.
fn parse_whole<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    let mut unknown = None;
    let parsed = serde_ignored::deserialize(value, |path| {
        unknown = Some(path.to_string().replace(".?", ""))
    });
    let parsed = parsed.map_err(|error| error.to_string())?;
    unknown.map_or(Ok(parsed), |field| Err(format!("{field} is unknown")))
}

fn task(text: &str) -> Result<Task, String> {
    let value = match serde_yaml::from_str(text) {
        Ok(Value::String(name)) => Ok(json!({name: {}})),
        other => other.map_err(|error| error.to_string()),
    };
    value.and_then(parse_whole).map_err(|error| {
        format!(
            "--task {text:?}: {error}. Write it like deleteOrphanFiles or 'expireSnapshots: {{olderThan: 7d}}'; \
             `kubectl explain maintenancerun.spec.tasks` lists the tasks."
        )
    })
}

async fn read_policy(
    cluster: &Cluster,
    name: &str,
    dry_run: bool,
) -> Result<MaintenancePolicy, Exit> {
    let kind = ApiResource::erase::<MaintenancePolicy>(&());
    let api =
        Api::<DynamicObject>::namespaced_with(cluster.client.clone(), cluster.namespace(), &kind);
    let mut found = api
        .get(name)
        .await
        .map_err(|error| cluster.explain(error))?;
    let spec = parse_whole(
        found
            .data
            .get_mut("spec")
            .map(Value::take)
            .unwrap_or_default(),
    )
    .map_err(|error| {
        invalid(format!(
            "the policy {name}: {error}. Use the plugin of the operator's version."
        ))
    })?;
    let policy = MaintenancePolicy {
        metadata: found.metadata,
        spec,
        status: None,
    };
    validate::policy(&policy)
        .into_result()
        .map_err(|failure| invalid(format!("the policy {name}: {}", failure.message)))?;
    // A request would stay on the policy, and surprise whoever resumes it.
    if policy.spec.suspend && !dry_run {
        return Err(Exit::Broken(format!(
            "the policy {name} is suspended. Set its spec.suspend to false, or use --dry-run."
        )));
    }
    Ok(policy)
}

async fn selected_tables(
    cluster: &Cluster,
    policy: &MaintenancePolicy,
    labels: Option<&str>,
) -> Result<Vec<Table>, Exit> {
    let selection = Selection::of(policy).map_err(invalid)?;
    let if_selected = |table: Table| selection.selects(&table).then_some(table);
    let tables = cluster
        .list(Some(cluster.namespace()), labels, if_selected)
        .await?;
    if tables.is_empty() {
        let (name, also) = (
            policy.name_any(),
            if labels.is_some() { ", and -l" } else { "" },
        );
        return Err(Exit::Broken(format!(
            "the policy {name} selects no Table. Check its tableSelector and tables{also}."
        )));
    }
    Ok(tables)
}

/// Returns the runs that the operator would make, with the retention of the other policies that
/// select each table.
async fn runs_of(
    cluster: &Cluster,
    policy: &MaintenancePolicy,
    tables: &[Table],
) -> Result<Vec<MaintenanceRun>, Exit> {
    let namespace = Some(cluster.namespace());
    let if_constraining = |other: MaintenancePolicy| constrains(&other, policy).then_some(other);
    let policies = cluster.list(namespace, None, if_constraining).await?;
    let all_tables: Vec<Table> = if policies.is_empty() {
        Vec::new()
    } else {
        cluster.list(namespace, None, Some).await?
    };
    let others = OtherPolicies::of(policy, &policies, &all_tables, SystemTime::now());
    for conflict in others.conflicts(tables) {
        note(&conflict.message);
    }
    Ok(tables
        .iter()
        .map(|table| others.run_for(table, ""))
        .collect())
}

async fn request(
    cluster: &Cluster,
    name: &str,
    tables: BTreeSet<String>,
    arguments: &RunArguments,
) -> Result<(), Exit> {
    let labels = format!("{POLICY_LABEL}={}", names::label_value(name));
    let watch = if arguments.wait {
        Some(Watch::start(cluster, labels).await?)
    } else {
        None
    };
    let patch = Patch::Merge(
        json!({"metadata": {"annotations": {REQUESTED_AT_ANNOTATION: Timestamp::now().to_string()}}}),
    );
    let patched = cluster
        .api::<MaintenancePolicy>()
        .patch(name, &PatchParams::default(), &patch)
        .await;
    let policy = patched.map_err(|error| cluster.explain(error))?;
    let dry = if policy.spec.dry_run {
        " It has spec.dryRun, so nothing will change."
    } else {
        ""
    };
    note(&format!(
        "Asked the policy {name} to run on {}.{dry}",
        counted(tables.len(), "Table")
    ));
    match watch {
        Some(watch) => watch.round(name, tables, arguments).await,
        None => print(&output::list(&[policy], arguments.output, |policies| {
            named(policies, "requested")
        })?),
    }
}

/// The runs have no owner: as a policy's own, a dry one would pass for its last run on that Table.
async fn create(
    cluster: &Cluster,
    drafts: Vec<MaintenanceRun>,
    arguments: &RunArguments,
) -> Result<(), Exit> {
    let id = format!("{:08x}", uuid::Uuid::new_v4().as_fields().0);
    let labels = format!("{REQUEST_LABEL}={id}");
    let watch = if arguments.wait {
        Some(Watch::start(cluster, labels.clone()).await?)
    } else {
        None
    };
    let (mut runs, mut failure) = (Vec::new(), None);
    for MaintenanceRun {
        mut spec, metadata, ..
    } in drafts
    {
        spec.dry_run |= arguments.dry_run;
        let table = spec.table_ref.name.clone();
        let mut run = MaintenanceRun::new(&names::hashed(&table, &[&table, &id]), spec);
        run.metadata.annotations = metadata.annotations;
        run.labels_mut().extend([
            (REQUEST_LABEL.into(), id.clone()),
            (TABLE_LABEL.into(), names::label_value(&table)),
        ]);
        match cluster.api().create(&PostParams::default(), &run).await {
            Ok(run) => runs.push(run),
            Err(error) => {
                failure = Some(cluster.explain(error));
                break;
            }
        }
    }
    if let Some(first) = runs.first() {
        let made = counted(
            runs.len(),
            if first.spec.dry_run { "dry run" } else { "run" },
        );
        note(&format!(
            "Made {made}. To cancel or clear away: kubectl -n {} delete lwrun -l {labels}",
            cluster.namespace()
        ));
    }
    match (failure, watch) {
        (Some(failure), _) => Err(failure),
        (None, Some(watch)) => watch.runs(runs, arguments).await,
        (None, None) => print(&output::list(&runs, arguments.output, |runs| {
            named(runs, "created")
        })?),
    }
}

/// As kubectl confirms a change.
fn named<K: Kind>(objects: &[K], verb: &str) -> String {
    let kind = format!("{}.{}", K::kind(&()).to_lowercase(), K::group(&()));
    objects
        .iter()
        .map(|object| format!("{kind}/{} {verb}\n", object.name_any()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_a_name_or_yaml_and_loses_no_field() {
        assert!(
            task("deleteOrphanFiles")
                .unwrap()
                .delete_orphan_files
                .is_some()
        );
        assert_eq!(
            task("expireSnapshots: {retainLast: 3}")
                .unwrap()
                .expire_snapshots
                .unwrap()
                .retain_last,
            Some(3)
        );
        let error = task("deleteOrphanFiles: {trash: {keepFor: 7d, x: 1}}").unwrap_err();
        assert!(
            error.contains("deleteOrphanFiles.trash.x is unknown"),
            "{error}"
        );
        for text in [
            "vacuum",
            "deleteOrphanFiles: {dryRun: true}",
            "{",
            "7",
            "expireSnapshots:{retainLast:3}",
        ] {
            assert!(task(text).is_err(), "{text}");
        }
    }
}
