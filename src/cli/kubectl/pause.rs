//! `pause` and `resume`, which create and delete the pause ConfigMap.
//!
//! The ConfigMap is only created in a namespace that has an operator's Deployment or a Catalog.
//! Anywhere else it would have no effect, while appearing to pause deletion.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::arguments::{PauseArguments, ResumeArguments};
use super::cluster::Cluster;
use super::operators::{self, Operator, Pause, REASON_KEY};
use super::{join_first_names, pluralise, print_note};
use crate::api::Catalog;
use crate::api::names::{PAUSE_CONFIG_MAP, PAUSED_ANNOTATION, RUN_LABEL};
use crate::cli::arguments::Format;
use crate::cli::{CommandError, output, print};

/// How long the operator may take to annotate its workers. This is long enough for a standby
/// replica to take over from a leader that has just died.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The JSON output for one team's namespace.
#[derive(Serialize)]
struct TeamPause<'a> {
    namespace: &'a str,
    pause: Option<Pause>,
}

/// Returns the namespace of `-n`, if it has a Catalog and no operator is known to run in it.
async fn team_namespace(cluster: &Cluster, all_namespaces: bool) -> Option<&str> {
    let namespace = cluster
        .given_namespace
        .as_deref()
        .filter(|_| !all_namespaces)?;
    let operators = operators::find(cluster, Some(namespace))
        .await
        .unwrap_or_default();
    let catalogs = cluster
        .list(Some(namespace), None, |_: Catalog| Some(()))
        .await
        .ok()?;
    (operators.is_empty() && !catalogs.is_empty()).then_some(namespace)
}

async fn pause_team(
    cluster: &Cluster,
    namespace: &str,
    arguments: &PauseArguments,
) -> Result<(), CommandError> {
    let pause = Some(create_config_map(cluster, namespace, arguments.reason.as_deref()).await?);
    if let Err(cause) = wait_for_workers(cluster, Some(namespace)).await {
        let subject = format!("in the namespace {namespace}");
        return Err(CommandError::Failed(describe_unconfirmed_pause(
            &subject,
            Some(namespace),
            &cause,
        )));
    }
    let line = format!("Deletion is paused in the namespace {namespace} only.\n");
    print_team(&TeamPause { namespace, pause }, arguments.output, line)
}

async fn resume_team(
    cluster: &Cluster,
    namespace: &str,
    arguments: &ResumeArguments,
) -> Result<(), CommandError> {
    delete_config_map(cluster, namespace).await?;
    let line = format!(
        "New runs in the namespace {namespace} may delete files, unless the whole operator is paused.\n"
    );
    print_team(
        &TeamPause {
            namespace,
            pause: None,
        },
        arguments.output,
        line,
    )
}

fn print_team(team: &TeamPause<'_>, format: Format, line: String) -> Result<(), CommandError> {
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [team]});
    print(&output::document(&list, format, || line.clone())?)
}

/// Pauses each selected operator, and waits until it has passed the pause on to its workers.
pub async fn pause(cluster: &Cluster, arguments: &PauseArguments) -> Result<(), CommandError> {
    if let Some(namespace) = team_namespace(cluster, arguments.all_namespaces).await {
        return pause_team(cluster, namespace, arguments).await;
    }
    let mut failures = Vec::new();

    // All ConfigMaps are created before any waiting, and a failure does not stop the others.
    let mut written = Vec::new();
    for operator in find_operators(cluster, arguments.all_namespaces).await? {
        match create_config_map(cluster, &operator.namespace, arguments.reason.as_deref()).await {
            Ok(pause) => written.push(Operator {
                pause: Some(pause),
                ..operator
            }),
            Err(error) => failures.push(format!(
                "the operator {} is NOT paused: {error}",
                operator.display_name()
            )),
        }
    }

    let mut paused = Vec::new();
    for operator in written {
        let watched = operator.watch_namespace.as_deref();
        let confirmation = if operator.ready {
            wait_for_workers(cluster, watched).await
        } else {
            Err("no replica of the operator is ready".to_owned())
        };
        match confirmation {
            Ok(()) => paused.push(operator),
            Err(cause) => {
                let subject = format!("for the operator {}", operator.display_name());
                failures.push(describe_unconfirmed_pause(&subject, watched, &cause));
            }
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

fn describe_unconfirmed_pause(subject: &str, namespace: Option<&str>, cause: &str) -> String {
    let scope = match namespace {
        Some(namespace) => format!("-n {namespace}"),
        None => "-A".to_owned(),
    };
    format!(
        "the ConfigMap {PAUSE_CONFIG_MAP} exists {subject}, but running Jobs may \
         continue to delete files, because {cause}. Pause them with this command:\n  \
         kubectl annotate pods {scope} -l {RUN_LABEL} {PAUSED_ANNOTATION}=true"
    )
}

/// Deletes the pause ConfigMap. If operators in several namespaces are paused, this requires `-A`.
pub async fn resume(cluster: &Cluster, arguments: &ResumeArguments) -> Result<(), CommandError> {
    if let Some(namespace) = team_namespace(cluster, arguments.all_namespaces).await {
        return resume_team(cluster, namespace, arguments).await;
    }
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
        delete_config_map(cluster, namespace).await?;
    }
    let remaining = operators::read_pauses(cluster, None)
        .await
        .unwrap_or_default();
    if !remaining.is_empty() {
        print_note(&format!(
            "Deletion is still paused in {}. Resume each namespace with -n.",
            join_first_names(remaining.keys())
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
            "nothing was changed, because the namespace {namespace} has neither an operator nor \
             a Catalog that you may list. Check -n, or omit it to select every operator."
        ))),
        None => Err(CommandError::Failed(format!(
            "nothing was changed, because no operator's Deployment has the label {}. Check \
             --context. If the operator was not installed with the Helm chart, create or delete \
             the ConfigMap {PAUSE_CONFIG_MAP} in its namespace yourself.",
            operators::LABEL
        ))),
    }
}

async fn delete_config_map(cluster: &Cluster, namespace: &str) -> Result<(), CommandError> {
    let api = cluster.api_in::<ConfigMap>(Some(namespace));
    match api.delete(PAUSE_CONFIG_MAP, &DeleteParams::default()).await {
        Ok(_) => print_note(&format!(
            "Deleted the ConfigMap {namespace}/{PAUSE_CONFIG_MAP}."
        )),
        Err(kube::Error::Api(status)) if status.is_not_found() => {
            print_note(&format!(
                "The namespace {namespace} had no ConfigMap {PAUSE_CONFIG_MAP}."
            ));
        }
        Err(error) => return Err(cluster.explain_error(error)),
    }
    Ok(())
}

/// Creates the pause ConfigMap unless it exists, and returns the pause.
async fn create_config_map(
    cluster: &Cluster,
    namespace: &str,
    reason: Option<&str>,
) -> Result<Pause, CommandError> {
    let config_map = ConfigMap {
        metadata: ObjectMeta {
            name: Some(PAUSE_CONFIG_MAP.to_owned()),
            ..Default::default()
        },
        data: reason.map(|reason| [(REASON_KEY.to_owned(), reason.to_owned())].into()),
        ..Default::default()
    };
    let api = cluster.api_in::<ConfigMap>(Some(namespace));
    match api.create(&PostParams::default(), &config_map).await {
        Ok(created) => Ok(created.into()),
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            print_note(&format!(
                "The ConfigMap {namespace}/{PAUSE_CONFIG_MAP} already exists, and was not changed."
            ));
            // The pause is in effect even if this user is not allowed to read the ConfigMap.
            let existing = api.get(PAUSE_CONFIG_MAP).await;
            Ok(existing.map(Pause::from).unwrap_or_default())
        }
        Err(error) => Err(cluster.explain_error(error)),
    }
}

/// Waits until the operator has put the pause annotation on each worker pod in the namespace, or
/// in the cluster.
///
/// If the pods cannot be listed, this prints a warning and succeeds. The error is a clause that
/// says why the pause could not be confirmed.
async fn wait_for_workers(cluster: &Cluster, namespace: Option<&str>) -> Result<(), String> {
    let deadline = Instant::now() + PROPAGATION_TIMEOUT;
    let unfinished_workers = ListParams::default()
        .labels(RUN_LABEL)
        .fields("status.phase!=Succeeded,status.phase!=Failed");
    loop {
        let pods = cluster
            .api_in::<Pod>(namespace)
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
