//! From manifests to the runs that they ask for.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::Exit;
use super::manifests::{Key, Manifests, Sourced, key};
use super::ownership::survey_of;
use crate::api::known_properties::CA_BUNDLE;
use crate::api::other_policies::OtherPolicies;
use crate::api::selection::Selection;
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table, Task, condition};
use crate::catalog::Connection;
use crate::removal::ownership::LocalSurvey;

pub struct Workload {
    pub run: MaintenanceRun,
    pub table: Table,
    pub connection: Connection,
    /// The Catalogs of the run's replicas, by name.
    pub catalogs: Arc<BTreeMap<String, Connection>>,
    /// The survey that the runs of one namespace share.
    pub survey: Arc<LocalSurvey>,
}

fn missing(source: &str, field: &str, kind: &str, (namespace, name): &Key) -> String {
    format!(
        "{source}: {field}: there is no {kind} {name} in the namespace {namespace} among these \
         manifests; add it with -f"
    )
}

fn table_of<'a>(
    manifests: &'a Manifests,
    run: &Sourced<MaintenanceRun>,
) -> Result<&'a Sourced<Table>, String> {
    let key = key(&run.object.metadata, &run.object.spec.table_ref.name);
    manifests
        .tables
        .get(&key)
        .ok_or_else(|| missing(&run.source, "spec.tableRef", "Table", &key))
}

pub fn catalog_of<'a>(
    manifests: &'a Manifests,
    table: &Sourced<Table>,
) -> Result<&'a Sourced<Catalog>, String> {
    let key = key(&table.object.metadata, &table.object.spec.catalog_ref.name);
    manifests
        .catalogs
        .get(&key)
        .ok_or_else(|| missing(&table.source, "spec.catalogRef", "Catalog", &key))
}

/// The Catalogs that the tasks of the resource with this `source` and `metadata` copy to.
fn targets_of<'a>(
    manifests: &'a Manifests,
    source: &str,
    metadata: &ObjectMeta,
    tasks: &[Task],
) -> Result<Vec<&'a Sourced<Catalog>>, String> {
    let references = tasks
        .iter()
        .filter_map(|task| task.copy_table.as_ref()?.target_catalog_ref.as_ref());
    let keys = references.map(|reference| key(metadata, &reference.name));
    keys.map(|key| {
        manifests
            .catalogs
            .get(&key)
            .ok_or_else(|| missing(source, "targetCatalogRef", "Catalog", &key))
    })
    .collect()
}

/// Each Catalog's connection, made once.
#[derive(Default)]
pub struct Connections(BTreeMap<Key, Connection>);

impl Connections {
    pub fn to(
        &mut self,
        manifests: &Manifests,
        catalog: &Sourced<Catalog>,
    ) -> Result<Connection, String> {
        let key = key(&catalog.object.metadata, &catalog.object.name_any());
        if let Some(connection) = self.0.get(&key) {
            return Ok(connection.clone());
        }
        let connection = Connection::new(&catalog.object.spec, secrets_of(manifests, catalog)?)
            .map_err(|failure| format!("{}: {}", catalog.source, failure.message))?;
        Ok(self.0.entry(key).or_insert(connection).clone())
    }
}

fn secrets_of(
    manifests: &Manifests,
    catalog: &Sourced<Catalog>,
) -> Result<BTreeMap<String, String>, String> {
    let mut properties = BTreeMap::new();
    for source in &catalog.object.spec.properties_from {
        let key = key(&catalog.object.metadata, &source.secret_ref.name);
        let secret = manifests
            .secrets
            .get(&key)
            .ok_or_else(|| missing(&catalog.source, "spec.propertiesFrom", "Secret", &key))?;
        properties.extend(secret.clone());
    }
    if let Some(bundle) = &catalog.object.spec.ca_bundle_ref {
        let key = key(&catalog.object.metadata, &bundle.name);
        let pem = manifests
            .config_maps
            .get(&key)
            .and_then(|data| data[&bundle.key].as_str());
        let kind = format!("key {} of a ConfigMap", bundle.key);
        let pem = pem.ok_or_else(|| missing(&catalog.source, "spec.caBundleRef", &kind, &key))?;
        properties.insert(CA_BUNDLE.to_owned(), pem.to_owned());
    }
    Ok(properties)
}

pub fn missing_references(manifests: &Manifests) -> impl Iterator<Item = String> {
    let runs = manifests
        .runs
        .iter()
        .filter_map(|run| table_of(manifests, run).err());
    let tables = manifests
        .tables
        .values()
        .filter_map(|table| catalog_of(manifests, table).err());
    let of_runs = manifests
        .runs
        .iter()
        .map(|run| (&run.source, &run.object.metadata, &run.object.spec.tasks));
    let of_policies = manifests.policies.iter().map(|policy| {
        (
            &policy.source,
            &policy.object.metadata,
            &policy.object.spec.tasks,
        )
    });
    let targets = of_runs
        .chain(of_policies)
        .filter_map(|(source, metadata, tasks)| {
            targets_of(manifests, source, metadata, tasks).err()
        });
    runs.chain(tables).chain(targets).chain(
        manifests
            .catalogs
            .values()
            .filter_map(|catalog| secrets_of(manifests, catalog).err()),
    )
}

pub fn check_names(manifests: &Manifests, tables: &[String]) -> Result<(), Exit> {
    match tables
        .iter()
        .find(|name| !manifests.tables.keys().any(|key| key.1 == **name))
    {
        Some(name) => Err(Exit::Invalid(vec![format!(
            "--table: no Table among these manifests has the metadata.name {name}"
        )])),
        None => Ok(()),
    }
}

fn other_policies<'a>(
    manifests: &'a Manifests,
    policy: &'a MaintenancePolicy,
) -> OtherPolicies<'a> {
    let policies = manifests.policies.iter().map(|policy| &policy.object);
    let tables = manifests.tables.values().map(|table| &table.object);
    OtherPolicies::of(policy, policies, tables, SystemTime::now())
}

/// Logs one warning for each pair of policies that select the same table with different retention.
pub fn warn_of_conflicts(manifests: &Manifests) {
    let mut warned = HashSet::new();
    for Sourced {
        source,
        object: policy,
    } in &manifests.policies
    {
        let Ok(selection) = Selection::of(policy) else {
            continue;
        };
        let selected = manifests
            .tables
            .values()
            .map(|table| &table.object)
            .filter(|table| selection.selects(table));
        for conflict in other_policies(manifests, policy).conflicts(selected) {
            let mut pair = [policy.name_any(), conflict.policy.name_any()];
            pair.sort();
            if warned.insert((policy.namespace(), pair)) {
                tracing::warn!("{source}: {}", conflict.message);
            }
        }
    }
}

/// The runs as written, and then each policy's. Nothing starts unless all of them can.
pub fn plan(manifests: &Manifests, only_tables: &[String]) -> Result<Vec<Workload>, Exit> {
    let invalid = |error: String| Exit::Invalid(vec![error]);
    check_names(manifests, only_tables)?;
    let is_wanted = |name: &String| only_tables.is_empty() || only_tables.contains(name);
    let mut runs = Vec::new();
    for run in manifests
        .runs
        .iter()
        .filter(|run| is_wanted(&run.object.spec.table_ref.name))
    {
        runs.push((
            &run.source,
            run.object.clone(),
            table_of(manifests, run).map_err(invalid)?,
        ));
    }
    warn_of_conflicts(manifests);
    let round = condition::now().0.as_second().to_string();
    for Sourced {
        source,
        object: policy,
    } in &manifests.policies
    {
        let selection = Selection::of(policy).map_err(invalid)?;
        let selected: Vec<_> = manifests
            .tables
            .values()
            .filter(|table| selection.selects(&table.object))
            .collect();
        if policy.spec.suspend {
            tracing::info!("{source}: skipped, as it is suspended");
        } else if selected.is_empty() {
            tracing::warn!("{source}: it selects no Table in its namespace");
        } else {
            let wanted = selected
                .into_iter()
                .filter(|table| is_wanted(&table.object.name_any()));
            let others = other_policies(manifests, policy);
            runs.extend(wanted.map(|table| (source, others.run_for(&table.object, &round), table)));
        }
    }

    let (mut connections, mut workloads) = (Connections::default(), Vec::new());
    let mut surveys = BTreeMap::new();
    for (source, run, table) in runs {
        let connection = catalog_of(manifests, table)
            .and_then(|catalog| connections.to(manifests, catalog))
            .map_err(invalid)?;
        let mut catalogs = BTreeMap::new();
        for catalog in
            targets_of(manifests, source, &run.metadata, &run.spec.tasks).map_err(invalid)?
        {
            catalogs.insert(
                catalog.object.name_any(),
                connections.to(manifests, catalog).map_err(invalid)?,
            );
        }
        let (namespace, _) = key(&table.object.metadata, "");
        let survey = surveys
            .entry(namespace)
            .or_insert_with_key(|name| survey_of(name, manifests, &mut connections));
        let survey = Arc::clone(survey);
        workloads.push(Workload {
            run,
            table: table.object.clone(),
            connection,
            catalogs: Arc::new(catalogs),
            survey,
        });
    }
    Ok(workloads)
}
