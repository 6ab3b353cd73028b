//! One model for both kinds of policy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::Resource;
use kube::api::ObjectMeta;

use super::{
    ClusterMaintenancePolicy, MaintenancePolicy, MaintenancePolicySpec, MaintenancePolicyStatus,
    PolicyKind, PolicyRef, names,
};

/// A MaintenancePolicy or a ClusterMaintenancePolicy.
#[derive(Clone, Debug)]
pub struct Policy {
    pub kind: PolicyKind,
    pub metadata: ObjectMeta,
    pub spec: MaintenancePolicySpec,
    /// Only a cluster policy has one.
    pub namespace_selector: Option<LabelSelector>,
    pub status: Option<MaintenancePolicyStatus>,
    /// The reference by which the policy owns its runs. A policy in a manifest has none.
    pub owner_reference: Option<OwnerReference>,
}

impl From<&MaintenancePolicy> for Policy {
    fn from(policy: &MaintenancePolicy) -> Self {
        Self {
            kind: PolicyKind::MaintenancePolicy,
            metadata: policy.metadata.clone(),
            spec: policy.spec.clone(),
            namespace_selector: None,
            status: policy.status.clone(),
            owner_reference: policy.controller_owner_ref(&()),
        }
    }
}

impl From<&ClusterMaintenancePolicy> for Policy {
    fn from(policy: &ClusterMaintenancePolicy) -> Self {
        Self {
            kind: PolicyKind::ClusterMaintenancePolicy,
            metadata: policy.metadata.clone(),
            spec: policy.spec.policy.clone(),
            namespace_selector: policy.spec.namespace_selector.clone(),
            status: policy.status.clone(),
            owner_reference: policy.controller_owner_ref(&()),
        }
    }
}

impl Policy {
    pub fn reference(&self) -> PolicyRef<'_> {
        PolicyRef {
            kind: self.kind,
            name: self.metadata.name.as_deref().unwrap_or_default(),
        }
    }

    pub fn is_cluster_scoped(&self) -> bool {
        self.kind == PolicyKind::ClusterMaintenancePolicy
    }

    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(key)
    }

    /// Returns the name of the policy's run on a Table. The runs of two policies with the same name
    /// but different kinds have different names.
    pub fn run_name(&self, table: &str, round: &str) -> String {
        let name = self.reference().name;
        if self.is_cluster_scoped() {
            names::run_name(name, table, &format!("c{round}"))
        } else {
            names::run_name(name, table, round)
        }
    }

    /// Returns the key and the value of the label that the policy's runs have.
    pub fn run_label(&self) -> (String, String) {
        let key = if self.is_cluster_scoped() {
            names::CLUSTER_POLICY_LABEL
        } else {
            names::POLICY_LABEL
        };
        (key.to_owned(), names::label_value(self.reference().name))
    }
}
