//! Where the operators run, and so where they look for the pause.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Serialize;

use super::cluster::Cluster;
use crate::api::names::PAUSE_CONFIG_MAP;
use crate::cli::Exit;

pub const LABEL: &str = "app.kubernetes.io/name=lakewarden";
/// In the pause's data. The operator reads none of it.
pub const REASON_KEY: &str = "reason";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Operator {
    pub namespace: String,
    pub name: String,
    /// The only namespace that it serves.
    pub watch_namespace: Option<String>,
    /// A replica is ready only once it is watching for the pause.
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
    fn of(deployment: Deployment) -> Option<Self> {
        let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
        let mut commands = containers
            .iter()
            .filter_map(|container| container.args.as_ref());
        let words = commands.find(|words| words.first().is_some_and(|word| word == "operator"))?;
        let mut words = words.iter().flat_map(|word| word.splitn(2, '='));
        Some(Self {
            namespace: deployment.namespace()?,
            name: deployment.name_any(),
            watch_namespace: words
                .find(|word| *word == "--watch-namespace")
                .and(words.next())
                .map(str::to_owned),
            ready: deployment
                .status
                .as_ref()
                .and_then(|status| status.ready_replicas)
                > Some(0),
            pause: None,
        })
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.watch_namespace
            .as_ref()
            .is_none_or(|watched| watched == namespace)
    }

    /// To follow "the operator".
    pub fn title(&self) -> String {
        let served = self
            .watch_namespace
            .as_ref()
            .map_or("all namespaces".into(), |name| format!("namespace {name}"));
        format!("{}/{} ({served})", self.namespace, self.name)
    }

    pub async fn read_pause(&mut self, cluster: &Cluster) -> Result<(), Exit> {
        let found = cluster
            .api_in::<ConfigMap>(Some(&self.namespace))
            .get_opt(PAUSE_CONFIG_MAP)
            .await;
        self.pause = found
            .map_err(|error| cluster.explain(error))?
            .map(Pause::from);
        Ok(())
    }
}

/// Their pauses are not read yet.
pub async fn find(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Operator>, Exit> {
    cluster.list(namespace, Some(LABEL), Operator::of).await
}
