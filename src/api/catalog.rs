use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{
    EnvVar, PodSecurityContext, ResourceRequirements, Toleration, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Discovery, LocalRef, OwnershipCheck, OwnershipStatus, is_default};
use crate::common::duration;

/// The catalog, its credentials, and the pods that work on its tables.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "lakewarden.io",
    version = "v1alpha1",
    kind = "Catalog",
    namespaced,
    status = "CatalogStatus",
    category = "lakewarden",
    shortname = "lwcatalog",
    doc = "A connection to a catalog and its storage. Creating one is as powerful as creating a Pod.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Last Success",
        type_ = "date",
        json_path = ".status.lastSuccessTime"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.rest), has(self.sql), has(self.glue), has(self.hive), has(self.filesystem)].exists_one(set, set)",
    "message": "set exactly one of rest, sql, glue, hive and filesystem"
}]))]
#[non_exhaustive]
pub struct CatalogSpec {
    /// An Iceberg REST catalog.
    #[serde(skip_serializing_if = "is_default")]
    pub rest: Option<RestCatalog>,
    /// Java's JDBC catalog or PyIceberg's SQL catalog.
    #[serde(skip_serializing_if = "is_default")]
    pub sql: Option<SqlCatalog>,
    /// The AWS Glue Data Catalog.
    #[serde(skip_serializing_if = "is_default")]
    pub glue: Option<GlueCatalog>,
    /// A Hive Metastore.
    #[serde(skip_serializing_if = "is_default")]
    pub hive: Option<HiveCatalog>,
    /// Delta tables, and Iceberg ones in Hadoop's layout, a directory each.
    #[serde(skip_serializing_if = "is_default")]
    pub filesystem: Option<FilesystemCatalog>,
    /// Catalog and storage properties under Iceberg's names, such as s3.endpoint. Keep credentials in propertiesFrom.
    #[serde(default, skip_serializing_if = "is_default")]
    pub properties: BTreeMap<String, String>,
    /// Secrets whose keys are more properties. They override properties, and a later Secret an earlier one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub properties_from: Vec<PropertiesSource>,
    /// A ConfigMap's key with the certificates, in PEM, of private authorities that the catalog and the stores use.
    #[serde(skip_serializing_if = "is_default")]
    pub ca_bundle_ref: Option<KeyRef>,
    /// When set, nothing is written or deleted outside these locations. It grants nothing.
    #[serde(
        default,
        deserialize_with = "super::nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    #[schemars(length(min = 1))]
    pub allowed_locations: Option<Vec<String>>,
    /// Where reports and commit intents are kept, in a folder for each table. The default is _lakewarden inside it.
    #[serde(skip_serializing_if = "is_default")]
    pub state_location: Option<String>,
    /// Says that every writer of this catalog's directory tables commits with put-if-absent. Without it, a commit to
    /// one on an object store is refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditional_writers: bool,
    /// Makes a Table for each table in the catalog that matches. For all of them, write discovery: {}.
    #[serde(skip_serializing_if = "is_default")]
    pub discovery: Option<Discovery>,
    /// Narrows the tables that are checked for shared files before anything is deleted. By default, every table that the
    /// credentials can list is checked. A table that has a Table resource always is.
    #[serde(skip_serializing_if = "is_default")]
    pub ownership_check: Option<OwnershipCheck>,
    /// How often the catalog and its Tables are inspected. The default is 1h.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub survey_interval: Option<String>,
    /// The database in which updateInventory records this catalog's tables.
    #[serde(skip_serializing_if = "is_default")]
    pub inventory: Option<InventorySpec>,
    /// Settings for the pods of this catalog's Jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub worker: Option<WorkerSpec>,
}

impl CatalogSpec {
    /// Returns a text that is the same for two Catalogs only if they reach the same catalog. It may hold a password.
    pub(crate) fn address(&self) -> String {
        let mut address =
            serde_json::json!([self.rest, self.sql, self.glue, self.hive, self.filesystem])
                .to_string();
        // Glue has no URI. Unless glue.id names the account, the credentials choose it.
        if self.glue.is_some() {
            let chosen = ["glue.id", "glue.endpoint", "glue.region", "client.region"]
                .map(|key| self.properties.get(key));
            let account = self
                .worker
                .as_ref()
                .and_then(|worker| worker.service_account_name.as_ref());
            let credentials =
                chosen[0]
                    .is_none()
                    .then_some((&self.properties, &self.properties_from, account));
            address += &serde_json::json!([chosen, credentials]).to_string();
        }
        address
    }

    pub(crate) fn survey_interval(&self) -> Duration {
        self.survey_interval
            .as_deref()
            .and_then(|text| duration::parse(text).ok())
            .unwrap_or(Duration::from_hours(1))
    }
}

/// An Iceberg REST catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RestCatalog {
    /// The server's base URL, without /v1.
    pub uri: String,
    /// The warehouse to ask the server for.
    #[serde(skip_serializing_if = "is_default")]
    pub warehouse: Option<String>,
}

/// A catalog in a SQL database.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SqlCatalog {
    /// postgresql://user@host/database or sqlite:///absolute/path. Give the password as the property jdbc.password.
    pub uri: String,
    /// The catalog's name in the column catalog_name. The default is "default".
    #[serde(skip_serializing_if = "is_default")]
    pub catalog_name: Option<String>,
}

/// The AWS Glue Data Catalog. The properties glue.id and glue.endpoint choose another account's, or another server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GlueCatalog {
    /// The default is the property glue.region or client.region, and then the AWS environment's.
    #[serde(skip_serializing_if = "is_default")]
    pub region: Option<String>,
}

/// A Hive Metastore, without Kerberos or TLS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HiveCatalog {
    /// thrift://host:9083, or several with commas between them, which are tried in order.
    pub uri: String,
}

/// A database that describes tables, for SQL queries across them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InventorySpec {
    /// postgresql://user@host/database, or a SQLite file as sqlite:///absolute/path or /absolute/path. Give the
    /// password as the property inventory.password.
    pub uri: String,
    /// What the column storage_plugin says for this catalog's tables. The default is the Catalog's name.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 253))]
    pub catalog_name: Option<String>,
}

/// One key of a ConfigMap in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeyRef {
    /// The ConfigMap's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key, such as ca.crt.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// Tables that are directories.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FilesystemCatalog {
    /// The directory that holds a folder for each namespace.
    pub warehouse: String,
}

/// A source of properties.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PropertiesSource {
    /// A Secret with keys such as s3.access-key-id, credential or token.
    pub secret_ref: LocalRef,
}

/// Settings for worker pods. The image and the command are the operator's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerSpec {
    /// The ServiceAccount of the pods. Its API token is not mounted.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// CPU and memory, unless a run sets its own.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<ResourceRequirements>,
    /// More environment variables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<EnvVar>,
    /// More volumes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: Vec<Volume>,
    /// Where those volumes are mounted. One at /tmp replaces the default scratch volume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_mounts: Vec<VolumeMount>,
    /// The labels that a node must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// The taints that the pods tolerate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// More labels for the pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_labels: BTreeMap<String, String>,
    /// Annotations for the pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_annotations: BTreeMap<String, String>,
    /// Merged over the default, which is non-root with the RuntimeDefault seccomp profile.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_security_context: Option<PodSecurityContext>,
}

/// What the last survey found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CatalogStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready, Discovered, OwnershipChecked, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// When a survey last reached the catalog.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_time: Option<Time>,
    /// How many tables the last whole listing found within spec.discovery, declared ones included.
    #[serde(skip_serializing_if = "is_default")]
    pub discovered_tables: Option<i64>,
    /// The state of the claims, which show the tables that share files.
    #[serde(skip_serializing_if = "is_default")]
    pub ownership: Option<OwnershipStatus>,
    /// The last survey that ended.
    #[serde(skip_serializing_if = "is_default")]
    pub last_survey: Option<SurveyRecord>,
}

/// A survey that ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SurveyRecord {
    /// The name of its Job, which is deleted once read.
    pub job_name: String,
    /// When it ended.
    pub completion_time: Time,
    /// A hash of the Catalog's and its declared Tables' generations. A change starts a new survey.
    pub inputs: String,
    /// How many surveys in a row found trouble. The next one comes sooner, with backoff.
    pub consecutive_failures: i32,
}
