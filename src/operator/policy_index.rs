//! Keeps the compiled policies of each namespace, because every Table's reconcile needs them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use super::cache::Cache;
use super::mirror::Group;
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::{ClusterMaintenancePolicy, MaintenancePolicy, Policy};

/// The resources that the policies of one namespace were compiled from.
struct Sources {
    namespace: Option<Arc<Namespace>>,
    policies: Vec<Arc<MaintenancePolicy>>,
    cluster_policies: Vec<Arc<ClusterMaintenancePolicy>>,
}

fn are_same<T>(old: &[Arc<T>], new: &[Arc<T>]) -> bool {
    old.iter().map(Arc::as_ptr).eq(new.iter().map(Arc::as_ptr))
}

impl Sources {
    fn is_same_as(&self, other: &Self) -> bool {
        are_same(self.namespace.as_slice(), other.namespace.as_slice())
            && are_same(&self.policies, &other.policies)
            && are_same(&self.cluster_policies, &other.cluster_policies)
    }

    fn compile(&self, namespace: &str) -> NamespacePolicies {
        let labels = self.namespace.as_ref().map(|found| found.labels().clone());
        let own = self.policies.iter().map(|policy| Policy::from(&**policy));
        let cluster = self
            .cluster_policies
            .iter()
            .map(|policy| Policy::from(&**policy));
        let without_status = |policy| Policy {
            status: None,
            ..policy
        };
        NamespacePolicies::new(namespace, labels, own.chain(cluster).map(without_status))
    }
}

#[derive(Default)]
pub struct PolicyIndexes(Mutex<HashMap<String, (Sources, Arc<NamespacePolicies>)>>);

impl PolicyIndexes {
    /// Returns the policies of the namespace. They are compiled again only after a change.
    pub fn get(&self, namespace: &str, cache: &Cache) -> Arc<NamespacePolicies> {
        let sources = Sources {
            namespace: cache
                .namespace_resources
                .store
                .get(&ObjectRef::new(namespace)),
            policies: cache.policies.in_named_namespace(namespace),
            cluster_policies: cache.cluster_policies.group_in_cluster(Group::All),
        };
        let mut indexes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((earlier, policies)) = indexes.get(namespace)
            && earlier.is_same_as(&sources)
        {
            return policies.clone();
        }
        if !indexes.contains_key(namespace) {
            indexes.retain(|name, _| cache.tables.has_any(name, Group::All));
        }
        let policies = Arc::new(sources.compile(namespace));
        indexes.insert(namespace.to_owned(), (sources, policies.clone()));
        policies
    }
}
