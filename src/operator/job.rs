//! Builds the Job, and the ConfigMap with its order, for a run or a survey.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, ConfigMap, ConfigMapVolumeSource, Container, DownwardAPIVolumeFile,
    DownwardAPIVolumeSource, EmptyDirVolumeSource, EnvFromSource, KeyToPath, LocalObjectReference,
    ObjectFieldSelector, PodSecurityContext, PodSpec, PodTemplateSpec, ResourceRequirements,
    SeccompProfile, SecretEnvSource, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::{ByteString, DeepMerge};
use kube::Resource;
use kube::api::ObjectMeta;

use crate::api::protocol::{
    CA_BUNDLE_FILE, GZIP_SUFFIX, Stage, Work, WorkOrder, ca_bundle_folder, secret_prefixes,
};
use crate::api::{CatalogSpec, WorkerSpec, names};
use crate::common::digest;
use crate::common::location::file_name;

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "lakewarden");
pub const WORKER_CONTAINER: &str = "worker";
/// How long after its timeout a worker may take to stop and report.
pub const STOP_GRACE: Duration = Duration::from_secs(30);

const SHARD_RETRIES: i32 = 3;
const ORDER_VOLUME: &str = "lakewarden-order";
const ORDER_DIRECTORY: &str = "/etc/lakewarden";
const ORDER_FILE: &str = "order.json";
const MAX_PLAIN_ORDER_BYTES: usize = 128 << 10;
const PAUSE_VOLUME: &str = "lakewarden-pause";
const PAUSE_DIRECTORY: &str = "/etc/lakewarden-pause";
const PAUSE_FILE: &str = "paused";
const SCRATCH_VOLUME: &str = "lakewarden-scratch";
const SCRATCH_DIRECTORY: &str = "/tmp";

/// What the administrator chose for all workers. No resource chooses an image or a command.
#[derive(Clone, Debug, Default)]
pub struct WorkerDefaults {
    pub image: String,
    pub pull_policy: Option<String>,
    pub pull_secrets: Vec<String>,
    pub resources: Option<ResourceRequirements>,
}

pub struct JobRequest<'a> {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub catalog: &'a CatalogSpec,
    pub work: Work,
    pub resources: Option<&'a ResourceRequirements>,
    pub timeout: Duration,
}

impl JobRequest<'_> {
    /// The table's own, and then each target with its place among them.
    fn catalogs(&self) -> impl Iterator<Item = (Option<usize>, &CatalogSpec)> {
        let targets = match &self.work {
            Work::Run(run) => run.targets.values().collect(),
            Work::Survey(_) => Vec::new(),
        };
        [(None, self.catalog)]
            .into_iter()
            .chain((0..).map(Some).zip(targets))
    }
}

/// As files, since a bundle can be larger than a variable may be.
fn mount_ca_bundles(request: &JobRequest<'_>, worker: &mut WorkerSpec) {
    for (target, bundle) in request
        .catalogs()
        .filter_map(|(target, catalog)| Some((target, catalog.ca_bundle_ref.clone()?)))
    {
        let mount_path = ca_bundle_folder(target);
        let name = file_name(&mount_path).to_owned();
        let items = Some(vec![KeyToPath {
            key: bundle.key,
            path: CA_BUNDLE_FILE.to_owned(),
            mode: None,
        }]);
        let config_map = Some(ConfigMapVolumeSource {
            name: bundle.name,
            items,
            ..Default::default()
        });
        worker.volumes.push(Volume {
            name: name.clone(),
            config_map,
            ..Default::default()
        });
        worker.volume_mounts.push(VolumeMount {
            name,
            mount_path,
            read_only: Some(true),
            ..Default::default()
        });
    }
}

/// The order travels in a ConfigMap, so that no property of a Catalog is in a Job's spec.
pub fn build(
    owner: &impl Resource<DynamicType = ()>,
    request: JobRequest<'_>,
    defaults: &WorkerDefaults,
    is_paused: bool,
) -> serde_json::Result<(ConfigMap, Job)> {
    let order = serde_json::to_string(&WorkOrder::new(request.catalog, request.work.clone()))?;
    let digest = digest::sha256_of_parts(&[&order]);
    // Named by its content, so that one left by an earlier attempt is either the same or not in the way.
    let order_name = names::hashed(&request.name, &[&request.name, &digest]);
    let mut labels = request.labels.clone();
    labels.insert(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned());
    let metadata = |name: &str| ObjectMeta {
        name: Some(name.to_owned()),
        namespace: owner.meta().namespace.clone(),
        labels: Some(labels.clone()),
        owner_references: owner.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..Default::default()
    };

    let mut worker = request.catalog.worker.clone().unwrap_or_default();
    mount_ca_bundles(&request, &mut worker);
    let (order_file, content) = order_content(order).map_err(serde_json::Error::io)?;
    let container = container(&request, &worker, defaults, &order_file, &digest);
    let paused = is_paused.then(|| (names::PAUSED_ANNOTATION.to_owned(), "true".to_owned()));
    let pod_metadata = ObjectMeta {
        labels: Some(
            worker
                .pod_labels
                .clone()
                .into_iter()
                .chain(labels.clone())
                .collect(),
        ),
        annotations: Some(
            worker
                .pod_annotations
                .clone()
                .into_iter()
                .chain(paused)
                .collect(),
        ),
        ..Default::default()
    };
    let job = Job {
        metadata: ObjectMeta {
            annotations: Some(request.annotations),
            ..metadata(&request.name)
        },
        spec: Some(JobSpec {
            pod_replacement_policy: Some("Failed".to_owned()),
            // For when no operator is there to end it.
            active_deadline_seconds: Some(
                (request.timeout + 2 * STOP_GRACE).as_secs().cast_signed(),
            ),
            template: PodTemplateSpec {
                metadata: Some(pod_metadata),
                spec: Some(pod(container, worker, defaults, &order_name)),
            },
            ..pods_and_retries(&request.work)
        }),
        status: None,
    };
    Ok((
        ConfigMap {
            metadata: metadata(&order_name),
            immutable: Some(true),
            ..content
        },
        job,
    ))
}

/// Returns the name of the order's file, and a ConfigMap that holds it. A ConfigMap holds at most 1 MiB, so a large order
/// is compressed. A small one stays readable with kubectl.
fn order_content(order: String) -> std::io::Result<(String, ConfigMap)> {
    if order.len() <= MAX_PLAIN_ORDER_BYTES {
        let data = Some([(ORDER_FILE.to_owned(), order)].into());
        return Ok((
            ORDER_FILE.to_owned(),
            ConfigMap {
                data,
                ..Default::default()
            },
        ));
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(order.as_bytes())?;
    let name = format!("{ORDER_FILE}{GZIP_SUFFIX}");
    let binary_data = Some([(name.clone(), ByteString(gzip.finish()?))].into());
    Ok((
        name,
        ConfigMap {
            binary_data,
            ..Default::default()
        },
    ))
}

fn pods_and_retries(work: &Work) -> JobSpec {
    match work {
        // A shard commits nothing, and skips what is there, so it can be repeated.
        Work::Run(run) if matches!(run.stage, Stage::Copy { .. }) => {
            let shards = run
                .spec
                .sharded_task()
                .and_then(|(_, shards)| shards.try_into().ok());
            JobSpec {
                completion_mode: Some("Indexed".to_owned()),
                completions: shards,
                parallelism: shards,
                backoff_limit_per_index: Some(SHARD_RETRIES),
                max_failed_indexes: Some(0),
                ..Default::default()
            }
        }
        // A second pod would repeat work whose outcome nobody has read.
        _ => JobSpec {
            backoff_limit: Some(0),
            ..Default::default()
        },
    }
}

/// The name of the ConfigMap that holds this Job's order.
pub fn order_name(job: &Job) -> Option<&str> {
    let volumes = job
        .spec
        .as_ref()?
        .template
        .spec
        .as_ref()?
        .volumes
        .as_ref()?;
    Some(
        &volumes
            .iter()
            .find(|volume| volume.name == ORDER_VOLUME)?
            .config_map
            .as_ref()?
            .name,
    )
}

fn container(
    request: &JobRequest<'_>,
    worker: &WorkerSpec,
    defaults: &WorkerDefaults,
    order_file: &str,
    digest: &str,
) -> Container {
    let mount = |name: &str, path: &str| VolumeMount {
        name: name.to_owned(),
        mount_path: path.to_owned(),
        ..Default::default()
    };
    let mut mounts = [
        (ORDER_VOLUME, ORDER_DIRECTORY),
        (PAUSE_VOLUME, PAUSE_DIRECTORY),
    ]
    .map(|(name, path)| VolumeMount {
        read_only: Some(true),
        ..mount(name, path)
    })
    .to_vec();
    if !worker
        .volume_mounts
        .iter()
        .any(|mount| mount.mount_path.trim_end_matches('/') == SCRATCH_DIRECTORY)
    {
        mounts.push(mount(SCRATCH_VOLUME, SCRATCH_DIRECTORY));
    }
    mounts.extend(worker.volume_mounts.clone());

    // As variables, because the pod's status then names a missing Secret; for a volume only an Event would.
    let secrets = request
        .catalogs()
        .flat_map(|(target, catalog)| secret_prefixes(catalog, target))
        .map(|(name, prefix)| EnvFromSource {
            prefix: Some(prefix),
            secret_ref: Some(SecretEnvSource {
                name: name.to_owned(),
                optional: None,
            }),
            config_map_ref: None,
        });
    let (order_file, pause_file) = (
        format!("{ORDER_DIRECTORY}/{order_file}"),
        format!("{PAUSE_DIRECTORY}/{PAUSE_FILE}"),
    );
    Container {
        name: WORKER_CONTAINER.to_owned(),
        image: Some(defaults.image.clone()),
        image_pull_policy: defaults.pull_policy.clone(),
        args: Some(
            [
                "worker",
                "--order",
                &order_file,
                "--sha256",
                digest,
                "--pause-file",
                &pause_file,
            ]
            .map(str::to_owned)
            .to_vec(),
        ),
        env: Some(worker.env.clone()),
        env_from: Some(secrets.collect()),
        resources: request
            .resources
            .or(worker.resources.as_ref())
            .or(defaults.resources.as_ref())
            .cloned(),
        volume_mounts: Some(mounts),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities {
                drop: Some(vec!["ALL".to_owned()]),
                add: None,
            }),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn pod(
    container: Container,
    worker: WorkerSpec,
    defaults: &WorkerDefaults,
    order_name: &str,
) -> PodSpec {
    let mut security = PodSecurityContext {
        run_as_non_root: Some(true),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".to_owned(),
            localhost_profile: None,
        }),
        ..Default::default()
    };
    security.merge_from(worker.pod_security_context.unwrap_or_default());
    let order = ConfigMapVolumeSource {
        name: order_name.to_owned(),
        ..Default::default()
    };
    let annotation = format!("metadata.annotations['{}']", names::PAUSED_ANNOTATION);
    let field_ref = Some(ObjectFieldSelector {
        field_path: annotation,
        api_version: None,
    });
    let paused = DownwardAPIVolumeFile {
        path: PAUSE_FILE.to_owned(),
        field_ref,
        ..Default::default()
    };
    let pause = DownwardAPIVolumeSource {
        items: Some(vec![paused]),
        ..Default::default()
    };
    let own_volumes = [
        Volume {
            name: PAUSE_VOLUME.to_owned(),
            downward_api: Some(pause),
            ..Default::default()
        },
        Volume {
            name: ORDER_VOLUME.to_owned(),
            config_map: Some(order),
            ..Default::default()
        },
        Volume {
            name: SCRATCH_VOLUME.to_owned(),
            empty_dir: Some(EmptyDirVolumeSource::default()),
            ..Default::default()
        },
    ];
    PodSpec {
        containers: vec![container],
        volumes: Some(own_volumes.into_iter().chain(worker.volumes).collect()),
        restart_policy: Some("Never".to_owned()),
        service_account_name: worker.service_account_name,
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        security_context: Some(security),
        node_selector: Some(worker.node_selector),
        tolerations: Some(worker.tolerations),
        image_pull_secrets: Some(
            defaults
                .pull_secrets
                .iter()
                .map(|name| LocalObjectReference { name: name.clone() })
                .collect(),
        ),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Catalog;

    #[test]
    fn a_catalog_shapes_its_pods_but_cannot_hide_them_or_leak_into_them() {
        let spec: CatalogSpec = serde_json::from_value(json!({
            "filesystem": {"warehouse": "/w"},
            "properties": {"token": "hunter2"},
            "worker": {
                "podLabels": {"team": "a", MANAGED_BY.0: "me"},
                "podSecurityContext": {"fsGroup": 7},
                "resources": {"limits": {"memory": "1Gi"}},
                "volumeMounts": [{"name": "big", "mountPath": "/tmp/"}],
            },
        }))
        .unwrap();
        let request = JobRequest {
            name: "job".into(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            catalog: &spec,
            work: Work::Survey(Default::default()),
            resources: None,
            timeout: Duration::from_secs(1),
        };
        let (order, job) = build(
            &Catalog::new("lake", spec.clone()),
            request,
            &WorkerDefaults::default(),
            false,
        )
        .unwrap();

        assert_eq!(order_name(&job), order.metadata.name.as_deref());
        let job = serde_json::to_value(job).unwrap();
        assert!(!job.to_string().contains("hunter2"));
        let pod = &job["spec"]["template"];
        assert_eq!(
            pod["metadata"]["labels"],
            json!({"team": "a", MANAGED_BY.0: MANAGED_BY.1})
        );
        assert_eq!(
            pod["spec"]["securityContext"],
            json!({"fsGroup": 7, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
        );
        let container = &pod["spec"]["containers"][0];
        assert_eq!(container["resources"]["limits"]["memory"], "1Gi");
        assert_eq!(container["volumeMounts"].as_array().unwrap().len(), 3);
    }
}
