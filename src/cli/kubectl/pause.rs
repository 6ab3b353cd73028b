//! `pause` and `resume`, which create and delete the pause ConfigMap.
//!
//! The ConfigMap is only created in a namespace that has an operator's Deployment. Anywhere else it
//! would have no effect, while appearing to pause deletion.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use tokio::time::{Instant, sleep};

use super::arguments::{PauseArguments, ResumeArguments};
use super::cluster::Cluster;
use super::operators::{self, Operator, REASON_KEY};
use super::{join_first_names, pluralise, print_note};
use crate::api::names::{PAUSE_CONFIG_MAP, PAUSED_ANNOTATION, RUN_LABEL};
use crate::cli::{CommandError, output, print};

/// How long the operator may take to annotate its workers. This is long enough for a standby
/// replica to take over from a leader that has just died.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Pauses each selected operator, and waits until it has passed the pause on to its workers.
pub async fn pause(cluster: &Cluster, arguments: &PauseArguments) -> Result<(), CommandError> {
    let mut failures = Vec::new();

    // All ConfigMaps are created before any waiting, and a failure does not stop the others.
    let mut written = Vec::new();
    for mut operator in find_operators(cluster, arguments.all_namespaces).await? {
        match create_config_map(cluster, &mut operator, arguments.reason.as_deref()).await {
            Ok(()) => written.push(operator),
            Err(error) => failures.push(format!(
                "the operator {} is NOT paused: {error}",
                operator.display_name()
            )),
        }
    }

    let mut paused = Vec::new();
    for operator in written {
        match wait_for_workers(cluster, &operator).await {
            Ok(()) => paused.push(operator),
            Err(cause) => failures.push(describe_unconfirmed_pause(&operator, &cause)),
        }
    }

    let lines = |paused: &[Operator]| {
        let line = |operator: &Operator| {
            format!(
                "Deletion is paused for the operator {}.\n",
                operator.display_name()
            )
        };
        paused.iter().map(line).collect()
    };
    print(&output::list(&paused, arguments.output, lines)?)?;
    if failures.is_empty() {
        Ok(())
    } else {
        Err(CommandError::Failed(failures.join("\nerror: ")))
    }
}

fn describe_unconfirmed_pause(operator: &Operator, cause: &str) -> String {
    let title = operator.display_name();
    let scope = match &operator.watch_namespace {
        Some(namespace) => format!("-n {namespace}"),
        None => "-A".to_owned(),
    };
    format!(
        "the ConfigMap {PAUSE_CONFIG_MAP} exists for the operator {title}, but running Jobs may \
         continue to delete files, because {cause}. Pause them with this command:\n  \
         kubectl annotate pods {scope} -l {RUN_LABEL} {PAUSED_ANNOTATION}=true"
    )
}

/// Deletes the pause ConfigMap. If operators in several namespaces are paused, this requires `-A`.
pub async fn resume(cluster: &Cluster, arguments: &ResumeArguments) -> Result<(), CommandError> {
    let mut operators = find_operators(cluster, arguments.all_namespaces).await?;
    let mut paused_namespaces = BTreeSet::new();
    for operator in &mut operators {
        operator.read_pause(cluster).await?;
        // The output shows each operator as it is after resuming.
        if operator.pause.take().is_some() {
            paused_namespaces.insert(operator.namespace.clone());
        }
    }
    if paused_namespaces.len() > 1 && !arguments.all_namespaces {
        return Err(CommandError::invalid(format!(
            "the operators in {} are paused. Select one with -n, or all with -A.",
            join_first_names(&paused_namespaces)
        )));
    }
    if paused_namespaces.is_empty() {
        print_note("Deletion was not paused.");
    }
    for namespace in &paused_namespaces {
        match cluster
            .api_in::<ConfigMap>(Some(namespace))
            .delete(PAUSE_CONFIG_MAP, &DeleteParams::default())
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            Err(error) => return Err(cluster.explain_error(error)),
            Ok(_) => {}
        }
        print_note(&format!(
            "Deleted the ConfigMap {namespace}/{PAUSE_CONFIG_MAP}."
        ));
    }
    let lines = |operators: &[Operator]| {
        let line = |operator: &Operator| {
            format!(
                "New runs of the operator {} may delete files.\n",
                operator.display_name()
            )
        };
        operators.iter().map(line).collect()
    };
    print(&output::list(&operators, arguments.output, lines)?)
}

/// Finds the operators in the namespace of `-n`, or else in the whole cluster. Fails if there are
/// none.
///
/// The namespace of the kubeconfig's context is ignored, because it is usually a team's namespace
/// and not the operator's.
async fn find_operators(
    cluster: &Cluster,
    all_namespaces: bool,
) -> Result<Vec<Operator>, CommandError> {
    let namespace = cluster
        .given_namespace
        .as_deref()
        .filter(|_| !all_namespaces);
    let found = operators::find(cluster, namespace).await;
    let found = found.map_err(|error| {
        CommandError::Failed(format!(
            "nothing was changed, because the search for the operator failed: {error}"
        ))
    })?;
    if !found.is_empty() {
        return Ok(found);
    }
    match namespace {
        Some(namespace) => Err(CommandError::invalid(format!(
            "nothing was changed, because no operator runs in the namespace {namespace}. A pause \
             applies to a whole operator. Omit -n, or specify the namespace in which the operator \
             runs."
        ))),
        None => Err(CommandError::Failed(format!(
            "nothing was changed, because no operator's Deployment has the label {}. Check \
             --context. If the operator was not installed with the Helm chart, create or delete \
             the ConfigMap {PAUSE_CONFIG_MAP} in its namespace yourself.",
            operators::LABEL
        ))),
    }
}

/// Creates the pause ConfigMap unless it exists, and sets `operator.pause`.
async fn create_config_map(
    cluster: &Cluster,
    operator: &mut Operator,
    reason: Option<&str>,
) -> Result<(), CommandError> {
    let config_map = ConfigMap {
        metadata: ObjectMeta {
            name: Some(PAUSE_CONFIG_MAP.to_owned()),
            ..Default::default()
        },
        data: reason.map(|reason| [(REASON_KEY.to_owned(), reason.to_owned())].into()),
        ..Default::default()
    };
    match cluster
        .api_in(Some(&operator.namespace))
        .create(&PostParams::default(), &config_map)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            print_note(&format!(
                "The ConfigMap {}/{PAUSE_CONFIG_MAP} already exists, and was not changed.",
                operator.namespace
            ));
            // The pause is in effect even if this user is not allowed to read the ConfigMap.
            _ = operator.read_pause(cluster).await;
            operator.pause.get_or_insert_default();
            Ok(())
        }
        created => {
            operator.pause = Some(
                created
                    .map_err(|error| cluster.explain_error(error))?
                    .into(),
            );
            Ok(())
        }
    }
}

/// Waits until the operator has put the pause annotation on each of its worker pods.
///
/// If the pods cannot be listed, this prints a warning and succeeds. The error is a clause that
/// says why the pause could not be confirmed.
async fn wait_for_workers(cluster: &Cluster, operator: &Operator) -> Result<(), String> {
    if !operator.ready {
        return Err("no replica of the operator is ready".to_owned());
    }
    let deadline = Instant::now() + PROPAGATION_TIMEOUT;
    let unfinished_workers = ListParams::default()
        .labels(RUN_LABEL)
        .fields("status.phase!=Succeeded,status.phase!=Failed");
    loop {
        let pods = cluster
            .api_in::<Pod>(operator.watch_namespace.as_deref())
            .list_metadata(&unfinished_workers)
            .await;
        let pods = match pods {
            Ok(pods) => pods,
            Err(error) => {
                print_note(&format!(
                    "Could not check that the running Jobs have received the pause: {}",
                    cluster.explain_error(error)
                ));
                return Ok(());
            }
        };
        // A pod that is being deleted needs no annotation, because it is already stopping.
        let unpaused = pods.iter().filter(|pod| {
            pod.metadata.deletion_timestamp.is_none()
                && pod
                    .annotations()
                    .get(PAUSED_ANNOTATION)
                    .is_none_or(String::is_empty)
        });
        match unpaused.count() {
            0 => return Ok(()),
            count if Instant::now() >= deadline => {
                return Err(format!(
                    "the operator did not pass the pause on to {} in time",
                    pluralise(count, "worker")
                ));
            }
            _ => sleep(POLL_INTERVAL).await,
        }
    }
}
