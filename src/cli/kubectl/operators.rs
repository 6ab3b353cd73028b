//! Finds the operators' Deployments and the pause ConfigMaps. One in an operator's own namespace
//! pauses everything that the operator watches.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use super::cluster::Cluster;
use crate::api::names::PAUSE_CONFIG_MAP;
use crate::cli::CommandError;

/// The label that the Helm chart puts on the operator's Deployment.
pub const LABEL: &str = "app.kubernetes.io/name=lakewarden";
/// The key of `--reason` in the pause ConfigMap. Only the plugin reads it.
pub const REASON_KEY: &str = "reason";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Operator {
    pub namespace: String,
    pub name: String,
    /// The only namespace that the operator watches, or `None` if it watches all of them.
    pub watch_namespace: Option<String>,
    /// Whether any replica is ready. A ready replica is already watching the pause ConfigMap.
    pub ready: bool,
    pub pause: Option<Pause>,
}

#[derive(Default, Serialize)]
pub struct Pause {
    pub since: Option<Time>,
    pub reason: Option<String>,
}

impl From<ConfigMap> for Pause {
    fn from(map: ConfigMap) -> Self {
        Self {
            since: map.metadata.creation_timestamp,
            reason: map.data.unwrap_or_default().remove(REASON_KEY),
        }
    }
}

impl Operator {
    /// Returns `None` if no container of the Deployment runs `lakewarden operator`.
    fn from_deployment(deployment: Deployment) -> Option<Self> {
        let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
        let arguments = containers
            .iter()
            .filter_map(|container| container.args.as_ref())
            .find(|arguments| arguments.first().is_some_and(|first| first == "operator"))?;
        // A flag's value is either the next argument, or follows `=` in the same one.
        let watch_namespace = arguments
            .iter()
            .flat_map(|argument| argument.splitn(2, '='))
            .skip_while(|word| *word != "--watch-namespace")
            .nth(1);
        let ready_replicas = deployment
            .status
            .as_ref()
            .and_then(|status| status.ready_replicas);
        Some(Self {
            namespace: deployment.namespace()?,
            name: deployment.name_any(),
            watch_namespace: watch_namespace.map(str::to_owned),
            ready: ready_replicas.is_some_and(|count| count > 0),
            pause: None,
        })
    }

    pub fn watches(&self, namespace: &str) -> bool {
        self.watch_namespace
            .as_ref()
            .is_none_or(|watched| watched == namespace)
    }

    /// Returns the name and the scope, as they follow the words "the operator" in a message.
    pub fn display_name(&self) -> String {
        let scope = self
            .watch_namespace
            .as_ref()
            .map_or("all namespaces".into(), |name| format!("namespace {name}"));
        format!("{}/{} ({scope})", self.namespace, self.name)
    }

    /// Sets `self.pause` from the pause ConfigMap in the operator's namespace.
    pub async fn read_pause(&mut self, cluster: &Cluster) -> Result<(), CommandError> {
        let found = cluster
            .api_in::<ConfigMap>(Some(&self.namespace))
            .get_opt(PAUSE_CONFIG_MAP)
            .await;
        self.pause = found
            .map_err(|error| cluster.explain_error(error))?
            .map(Pause::from);
        Ok(())
    }
}

/// Lists the operators in one namespace, or in all. Call [`Operator::read_pause`] to learn whether
/// one is paused.
pub async fn find(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<Vec<Operator>, CommandError> {
    cluster
        .list(namespace, Some(LABEL), Operator::from_deployment)
        .await
}

/// Returns the pause of one namespace, or those of all namespaces, by the namespace's name.
pub async fn read_pauses(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<BTreeMap<String, Pause>, CommandError> {
    let only_pause = ListParams::default().fields(&format!("metadata.name={PAUSE_CONFIG_MAP}"));
    let listed = cluster
        .api_in::<ConfigMap>(namespace)
        .list(&only_pause)
        .await;
    let maps = listed.map_err(|error| cluster.explain_error(error))?;
    let by_namespace = |map: ConfigMap| (map.namespace().unwrap_or_default(), map.into());
    Ok(maps.into_iter().map(by_namespace).collect())
}
