//! The policies that apply in one namespace, and which of them governs each task of a Table.

use std::collections::BTreeMap;

use super::selection::{NamespaceSelection, Selection};
use super::{GoverningPolicy, Policy, PolicyRef, Table, Task};

/// The policies of a namespace, and the cluster policies that select it or may select it.
#[derive(Debug, Default)]
pub struct NamespacePolicies {
    pub namespace: String,
    /// It is `None` if the namespace's labels are not known.
    pub labels: Option<BTreeMap<String, String>>,
    pub policies: Vec<CompiledPolicy>,
}

#[derive(Debug)]
pub struct CompiledPolicy {
    pub policy: Policy,
    /// The policy's name in messages.
    pub display_name: String,
    /// It is `None` if the selector is invalid.
    pub selection: Option<Selection>,
    /// It is false if a cluster policy is not known to select the namespace. Such a policy gets no
    /// runs there, but its retention counts.
    selects_namespace: bool,
    task_names: Vec<&'static str>,
}

impl CompiledPolicy {
    pub fn selects(&self, table: &Table) -> bool {
        let selection = self.selection.as_ref();
        self.selects_namespace && selection.is_some_and(|selection| selection.selects(table))
    }
}

impl NamespacePolicies {
    /// Keeps those of `policies` that concern the namespace.
    pub fn new(
        namespace: &str,
        labels: Option<BTreeMap<String, String>>,
        policies: impl IntoIterator<Item = Policy>,
    ) -> Self {
        let mut compiled = Vec::new();
        for policy in policies {
            let namespaces = NamespaceSelection::of(&policy).ok();
            let is_selected =
                namespaces.and_then(|namespaces| namespaces.selects(namespace, labels.as_ref()));
            if is_selected != Some(false) {
                compiled.push(CompiledPolicy {
                    display_name: policy.reference().to_string(),
                    selection: Selection::of(&policy).ok(),
                    selects_namespace: is_selected.is_some(),
                    task_names: policy.spec.tasks.iter().filter_map(Task::name).collect(),
                    policy,
                });
            }
        }
        Self {
            namespace: namespace.to_owned(),
            labels,
            policies: compiled,
        }
    }

    pub fn contains(&self, policy: PolicyRef<'_>) -> bool {
        let mut known = self.policies.iter();
        known.any(|known| known.policy.reference() == policy)
    }

    /// Returns `None` for a policy of another namespace, even if one here has the same name.
    pub fn find(&self, policy: &Policy) -> Option<&CompiledPolicy> {
        self.policies.iter().find(|known| {
            known.policy.reference() == policy.reference()
                && known.policy.metadata.namespace == policy.metadata.namespace
        })
    }

    /// Returns the tasks that all policies run on the Table.
    pub fn all_tasks_for<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Task> {
        let selecting = self.policies.iter().filter(|known| known.selects(table));
        selecting.flat_map(|known| self.tasks_for(&known.policy, table))
    }

    /// Returns whether `policy` leaves this task on the Table to a policy in the namespace.
    fn is_displaced(&self, policy: &Policy, task: &str, table: &Table) -> bool {
        let displaces = |other: &CompiledPolicy| {
            !other.policy.is_cluster_scoped()
                && !other.policy.spec.dry_run
                && other.task_names.contains(&task)
                && other.selects(table)
        };
        policy.is_cluster_scoped() && self.policies.iter().any(displaces)
    }

    /// Returns the tasks that `policy` runs on a Table that it selects.
    pub fn tasks_for<'a>(
        &'a self,
        policy: &'a Policy,
        table: &'a Table,
    ) -> impl Iterator<Item = &'a Task> {
        policy.spec.tasks.iter().filter(move |task| {
            let name = task.name().unwrap_or_default();
            !self.is_displaced(policy, name, table)
        })
    }

    /// Returns the Table's `status.governedBy`.
    pub fn governing(&self, table: &Table) -> Vec<GoverningPolicy> {
        let mut governing = Vec::new();
        for compiled in &self.policies {
            let policy = &compiled.policy;
            if policy.spec.dry_run || !compiled.selects(table) {
                continue;
            }
            let names = compiled.task_names.iter().map(|name| (*name).to_owned());
            let (displaced_tasks, tasks) =
                names.partition(|task| self.is_displaced(policy, task, table));
            governing.push(GoverningPolicy {
                kind: policy.kind,
                name: policy.reference().name.to_owned(),
                tasks,
                displaced_tasks,
                suspended: policy.spec.suspend,
            });
        }
        governing
    }
}
