//! The part of one namespace that a policy works on.

use std::sync::Arc;
use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::ParsedSpec;
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::other_policies::OtherPolicies;
use crate::api::{Catalog, Policy, Table};
use crate::operator::catalog::freshness;
use crate::operator::resources::is_being_deleted;
use crate::operator::run_summary::{self, RunSummary};

/// The resources of one namespace.
pub struct Namespace {
    pub catalogs: Vec<Arc<Catalog>>,
    pub tables: Vec<Arc<Table>>,
    /// All runs, including those of other owners.
    pub runs: Vec<RunSummary>,
    pub policies: Arc<NamespacePolicies>,
}

impl Namespace {
    pub fn name(&self) -> &str {
        &self.policies.namespace
    }

    pub fn catalog(&self, name: &str) -> Option<&Catalog> {
        let mut catalogs = self.catalogs.iter().map(Arc::as_ref);
        catalogs.find(|catalog| catalog.metadata.name.as_deref() == Some(name))
    }

    /// Returns true if a survey is about to change which policies select a table.
    ///
    /// A survey sets the labels of discovered Tables, and finds the Tables that name the same table.
    pub fn is_change_being_surveyed(&self) -> bool {
        self.catalogs.iter().any(|catalog| {
            let name = catalog.name_any();
            let tables = self.tables.iter();
            let tables = tables.filter(|table| table.spec.catalog_ref.name == name);
            let tables: Vec<Arc<Table>> = tables.cloned().collect();
            !is_being_deleted(catalog.as_ref())
                && freshness::is_change_being_surveyed(catalog, &tables)
        })
    }

    pub fn other_policies<'a>(&'a self, policy: &'a Policy, now: &Time) -> OtherPolicies<'a> {
        let tables = self.tables.iter().map(Arc::as_ref);
        OtherPolicies::of(policy, &self.policies, tables, SystemTime::from(now.0))
    }
}

/// A policy's Tables and runs in one namespace.
pub struct Scope<'a> {
    pub policy: &'a Policy,
    pub namespace: &'a Namespace,
    /// The Tables that the policy selects, and on which it has a task that is not displaced.
    pub selected: Vec<Arc<Table>>,
    pub own_runs: Vec<RunSummary>,
}

impl<'a> Scope<'a> {
    pub fn new(policy: &'a Policy, spec: &ParsedSpec, namespace: &'a Namespace) -> Self {
        let policies = &namespace.policies;
        let mut selected = Vec::new();
        if spec
            .namespaces
            .selects(namespace.name(), policies.labels.as_ref())
            == Some(true)
        {
            selected.clone_from(&namespace.tables);
            selected.retain(|table| {
                spec.selection.selects(table) && policies.tasks_for(policy, table).next().is_some()
            });
        }
        let uid = policy.metadata.uid.as_deref().unwrap_or_default();
        Self {
            policy,
            namespace,
            selected,
            own_runs: run_summary::owned_by(&namespace.runs, uid),
        }
    }

    pub fn active_runs(&self) -> usize {
        self.own_runs
            .iter()
            .filter(|run| !run.is_finished())
            .count()
    }
}
