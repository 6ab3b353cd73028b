//! Builds a policy's runs so that they respect the retention of the other policies that select the
//! same table.
//!
//! The operator, `lakewarden run` and `kubectl lakewarden run` all use this module to build a
//! policy's runs.

use std::collections::HashMap;
use std::time::SystemTime;

use kube::ResourceExt;

use super::namespace_policies::{CompiledPolicy, NamespacePolicies};
use super::retention::{self, PolicyTasks};
use super::selection::{RunRound, run_for};
use super::{MaintenanceRun, Policy, Table, TableFormat, names};
use crate::common::identifier::Identifier;
use crate::common::location::Location;

/// One policy's view of the other policies in one namespace.
pub struct OtherPolicies<'a> {
    policy: &'a Policy,
    namespace: &'a NamespacePolicies,
    others: Vec<&'a CompiledPolicy>,
    /// An index for finding duplicate Tables. It is empty if there are no `others`.
    tables: HashMap<TableKey<'a>, Vec<&'a Table>>,
    now: SystemTime,
}

/// A policy with an invalid selector applies to every table, because it is unknown which tables it
/// is meant to protect.
fn protects_any(other: &CompiledPolicy, tables: &[&Table]) -> bool {
    let selection = other.selection.as_ref();
    selection.is_none_or(|selection| tables.iter().any(|table| selection.may_select(table)))
}

/// Another policy that selects the same table with a different retention.
pub struct Conflict<'a> {
    /// The other policy.
    pub policy: &'a Policy,
    /// The warning for both policies.
    pub message: String,
}

/// Two Tables that share a key refer to the same table, unless their UUIDs differ.
#[derive(PartialEq, Eq, Hash)]
enum TableKey<'a> {
    /// The identifier is in lower case, because Hive and Glue ignore case.
    Entry {
        catalog: &'a str,
        identifier: String,
    },
    /// The scheme is omitted, because one store can have several, such as `s3` and `s3a`.
    Directory(String),
}

fn keys_of(table: &Table) -> impl Iterator<Item = TableKey<'_>> {
    let identifier = table
        .spec
        .identifier
        .as_deref()
        .and_then(|text| Identifier::parse(text).ok());
    let entry = identifier.map(|identifier| TableKey::Entry {
        catalog: &table.spec.catalog_ref.name,
        identifier: identifier.to_string().to_lowercase(),
    });
    let surveyed = table
        .status
        .as_ref()
        .and_then(|status| status.facts.location.as_deref());
    let location = surveyed
        .or(table.spec.location.as_deref())
        .and_then(|text| Location::parse(text).ok());
    let directory = location.map(|location| {
        TableKey::Directory(format!("{}{}", location.authority(), location.path()))
    });
    entry.into_iter().chain(directory)
}

fn uuid_of(table: &Table) -> Option<&str> {
    table.status.as_ref()?.facts.uuid.as_deref()
}

/// Returns whether the retention of `other` applies to the runs of `policy` on a table that both
/// select.
///
/// A suspended policy applies, because suspending it is not a decision to keep less. A dry-run
/// policy does not, because it is only an experiment.
pub fn constrains(other: &Policy, policy: &Policy) -> bool {
    let may_share_namespace = other.is_cluster_scoped()
        || policy.is_cluster_scoped()
        || other.metadata.namespace == policy.metadata.namespace;
    !other.spec.dry_run
        && may_share_namespace
        && other.reference() != policy.reference()
        && retention::have_common_retention_task(&other.spec.tasks, &policy.spec.tasks)
}

impl<'a> OtherPolicies<'a> {
    /// Finds the policies that constrain `policy`.
    ///
    /// `tables` must be all Tables of the namespace, including those that `policy` does not select.
    /// It is iterated only if another policy [`constrains`] this one.
    pub fn of(
        policy: &'a Policy,
        namespace: &'a NamespacePolicies,
        tables: impl IntoIterator<Item = &'a Table>,
        now: SystemTime,
    ) -> Self {
        let mut others: Vec<_> = namespace.policies.iter().collect();
        others.retain(|other| constrains(&other.policy, policy));
        let mut index: HashMap<_, Vec<_>> = HashMap::new();
        if !others.is_empty() {
            for table in tables {
                for key in keys_of(table) {
                    index.entry(key).or_default().push(table);
                }
            }
        }
        Self {
            policy,
            namespace,
            others,
            tables: index,
            now,
        }
    }

    /// Returns `table` and every other Table that refers to the same table.
    fn with_duplicates(&self, table: &'a Table) -> Vec<&'a Table> {
        let mut tables = vec![table];
        for key in keys_of(table) {
            for other in self.tables.get(&key).into_iter().flatten() {
                let is_same = uuid_of(table)
                    .zip(uuid_of(other))
                    .is_none_or(|(ours, theirs)| ours == theirs);
                if is_same && other.metadata.name != table.metadata.name {
                    tables.push(other);
                }
            }
        }
        tables
    }

    /// Returns the policy's run for `table`. If another policy extends the retention, an annotation
    /// on the run names that policy.
    pub fn run_for(&self, table: &'a Table, round: RunRound<'_>) -> MaintenanceRun {
        let tasks = self.namespace.tasks_for(self.policy, table);
        let mut run = run_for(self.policy, tasks.cloned().collect(), table, round);
        let tables = self.with_duplicates(table);
        let others: Vec<PolicyTasks<'_>> = self
            .others
            .iter()
            .filter(|other| protects_any(other, &tables))
            .map(|other| (other.display_name.as_str(), &other.policy.spec.tasks[..]))
            .collect();
        let notes =
            retention::extend_retention(&mut run.spec.tasks, &others, table.spec.format, self.now);
        if !notes.is_empty() {
            run.annotations_mut()
                .insert(names::RETENTION_ANNOTATION.to_owned(), notes.join(" "));
        }
        run
    }

    /// Returns one conflict for each other policy that has a different retention for one of the
    /// `selected` tables.
    pub fn conflicts(&self, selected: impl IntoIterator<Item = &'a Table>) -> Vec<Conflict<'a>> {
        let mut candidates = Vec::new();
        for other in &self.others {
            for format in [TableFormat::Iceberg, TableFormat::Delta] {
                if let Some(difference) = self.retention_difference(&other.policy, format) {
                    candidates.push((*other, format, difference));
                }
            }
        }
        let mut conflicts = Vec::new();
        for table in selected {
            if candidates.is_empty() {
                break;
            }
            let tables = self.with_duplicates(table);
            while let Some((other, _, difference)) = candidates.iter().find(|(other, format, _)| {
                *format == table.spec.format && protects_any(other, &tables)
            }) {
                let policy = &other.policy;
                conflicts.push(Conflict {
                    policy,
                    message: self.warning(other, table, difference),
                });
                candidates
                    .retain(|(candidate, ..)| candidate.policy.reference() != policy.reference());
            }
        }
        conflicts
    }

    /// Describes how the runs of either policy change on a table that both select. Returns `None`
    /// if neither policy's runs change.
    fn retention_difference(&self, other: &Policy, format: TableFormat) -> Option<String> {
        let mut sentences = Vec::new();
        for (changed, cause) in [(self.policy, other), (other, self.policy)] {
            // The tasks that the two have in common are displaced from a cluster policy's runs.
            if changed.is_cluster_scoped() && !cause.is_cluster_scoped() {
                continue;
            }
            let notes = retention::extend_retention(
                &mut changed.spec.tasks.clone(),
                &[(&cause.reference().to_string(), &cause.spec.tasks)],
                format,
                self.now,
            );
            if constrains(cause, changed) && !notes.is_empty() {
                sentences.push(format!(
                    "In the runs of {}, {}",
                    changed.reference(),
                    notes.join(" ")
                ));
            }
        }
        if sentences.is_empty() {
            return None;
        }
        Some(sentences.join(" "))
    }

    fn warning(&self, other: &CompiledPolicy, table: &Table, difference: &str) -> String {
        let own_name = self.policy.reference();
        let other_name = &other.display_name;
        let table = table
            .spec
            .identifier
            .clone()
            .unwrap_or_else(|| table.name_any());
        match other.selection {
            Some(_) => format!(
                "The policies {own_name} and {other_name} both select {table}, and the longer \
                 retention applies. {difference} To clear this warning, give them the same \
                 retention or exclude the table from one of them."
            ),
            None => format!(
                "The policy {other_name} has an invalid selector, so its retention applies to \
                 every table of the policy {own_name}. {difference} Fix or delete the policy \
                 {other_name}."
            ),
        }
    }
}
