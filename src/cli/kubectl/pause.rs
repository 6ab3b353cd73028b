//! `pause` and `resume`. The ConfigMap goes only where an operator's Deployment is.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use tokio::time::{Instant, sleep};

use super::arguments::{PauseArguments, ResumeArguments};
use super::cluster::Cluster;
use super::operators::{self, Operator, REASON_KEY};
use super::{counted, invalid, note, some_of};
use crate::api::names::{PAUSE_CONFIG_MAP, PAUSED_ANNOTATION, RUN_LABEL};
use crate::cli::{Exit, output, print};

/// Long enough for a standby to take over from a leader that has just died.
const TELLING_TIME: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(250);

pub async fn pause(cluster: &Cluster, arguments: &PauseArguments) -> Result<(), Exit> {
    let (mut written, mut paused, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    // One that cannot be paused does not hold up the others.
    for mut operator in find(cluster, arguments.all_namespaces).await? {
        match write(cluster, &mut operator, arguments.reason.as_deref()).await {
            Ok(()) => written.push(operator),
            Err(exit) => failures.push(format!(
                "the operator {} is NOT paused: {exit}",
                operator.title()
            )),
        }
    }
    for operator in written {
        match confirm(cluster, &operator).await {
            Ok(()) => paused.push(operator),
            Err(why) => failures.push(format!(
                "the ConfigMap {PAUSE_CONFIG_MAP} is written for the operator {}, but running Jobs may go on deleting: \
                 {why}. Tell them yourself:\n  kubectl annotate pods {} -l {RUN_LABEL} {PAUSED_ANNOTATION}=true",
                operator.title(),
                operator.watch_namespace.as_ref().map_or("-A".to_owned(), |namespace| format!("-n {namespace}")),
            )),
        }
    }
    let lines = |paused: &[Operator]| {
        let line = |operator: &Operator| {
            format!(
                "Deletion is paused for the operator {}.\n",
                operator.title()
            )
        };
        paused.iter().map(line).collect()
    };
    print(&output::list(&paused, arguments.output, lines)?)?;
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Exit::Broken(failures.join("\nerror: ")))
    }
}

pub async fn resume(cluster: &Cluster, arguments: &ResumeArguments) -> Result<(), Exit> {
    let mut operators = find(cluster, arguments.all_namespaces).await?;
    for operator in &mut operators {
        operator.read_pause(cluster).await?;
    }
    let homes: BTreeSet<String> = operators
        .iter_mut()
        .filter_map(|operator| operator.pause.take().map(|_| operator.namespace.clone()))
        .collect();
    if homes.len() > 1 && !arguments.all_namespaces {
        return Err(invalid(format!(
            "the operators in {} are paused. Name one with -n, or all with -A.",
            some_of(&homes)
        )));
    }
    if homes.is_empty() {
        note("There was no pause.");
    }
    for home in &homes {
        match cluster
            .api_in::<ConfigMap>(Some(home))
            .delete(PAUSE_CONFIG_MAP, &DeleteParams::default())
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            deleted => _ = deleted.map_err(|error| cluster.explain(error))?,
        }
        note(&format!("Deleted the ConfigMap {home}/{PAUSE_CONFIG_MAP}."));
    }
    let lines = |operators: &[Operator]| {
        let line = |operator: &Operator| {
            format!(
                "New runs of the operator {} may delete.\n",
                operator.title()
            )
        };
        operators.iter().map(line).collect()
    };
    print(&output::list(&operators, arguments.output, lines)?)
}

/// The context's namespace plays no part: it is usually a team's.
async fn find(cluster: &Cluster, everywhere: bool) -> Result<Vec<Operator>, Exit> {
    let namespace = cluster.given_namespace.as_deref().filter(|_| !everywhere);
    let found = operators::find(cluster, namespace).await;
    let found = found.map_err(|exit| {
        Exit::Broken(format!(
            "nothing was changed, as the operator was not found: {exit}"
        ))
    })?;
    match namespace {
        _ if !found.is_empty() => Ok(found),
        Some(namespace) => Err(invalid(format!(
            "nothing was changed, as no operator runs in the namespace {namespace}. A pause is for a whole operator: \
             leave out -n, or name the operator's own namespace."
        ))),
        None => Err(Exit::Broken(format!(
            "nothing was changed, as no operator's Deployment has the label {}. Check --context. For an operator \
             that was installed otherwise, create or delete the ConfigMap {PAUSE_CONFIG_MAP} in its namespace.",
            operators::LABEL
        ))),
    }
}

async fn write(
    cluster: &Cluster,
    operator: &mut Operator,
    reason: Option<&str>,
) -> Result<(), Exit> {
    let map = ConfigMap {
        metadata: ObjectMeta {
            name: Some(PAUSE_CONFIG_MAP.to_owned()),
            ..Default::default()
        },
        data: reason.map(|reason| [(REASON_KEY.to_owned(), reason.to_owned())].into()),
        ..Default::default()
    };
    match cluster
        .api_in(Some(&operator.namespace))
        .create(&PostParams::default(), &map)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            note(&format!(
                "The ConfigMap {}/{PAUSE_CONFIG_MAP} was there already, and is left as it is.",
                operator.namespace
            ));
            // It holds, whether or not this user may read it.
            _ = operator.read_pause(cluster).await;
            operator.pause.get_or_insert_default();
            Ok(())
        }
        created => {
            operator.pause = Some(created.map_err(|error| cluster.explain(error))?.into());
            Ok(())
        }
    }
}

/// Waits until the operator has passed the pause on to each of its workers.
async fn confirm(cluster: &Cluster, operator: &Operator) -> Result<(), String> {
    if !operator.ready {
        return Err("no replica of the operator is ready".to_owned());
    }
    let deadline = Instant::now() + TELLING_TIME;
    let unended = ListParams::default()
        .labels(RUN_LABEL)
        .fields("status.phase!=Succeeded,status.phase!=Failed");
    loop {
        let pods = cluster
            .api_in::<Pod>(operator.watch_namespace.as_deref())
            .list_metadata(&unended)
            .await;
        let pods = match pods {
            Ok(pods) => pods,
            Err(error) => {
                note(&format!(
                    "Could not check that running Jobs have been told: {}",
                    cluster.explain(error)
                ));
                return Ok(());
            }
        };
        // A pod that is being deleted has been told to stop altogether.
        let untold = pods.iter().filter(|pod| {
            pod.metadata.deletion_timestamp.is_none()
                && pod
                    .annotations()
                    .get(PAUSED_ANNOTATION)
                    .is_none_or(String::is_empty)
        });
        match untold.count() {
            0 => return Ok(()),
            count if Instant::now() >= deadline => {
                return Err(format!(
                    "the operator has not told {} in time",
                    counted(count, "worker")
                ));
            }
            _ => sleep(POLL).await,
        }
    }
}
