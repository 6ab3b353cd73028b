//! From manifests to the runs that they ask for.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::Exit;
use super::manifests::{Key, Manifests, Sourced, key};
use crate::api::selection::{Selection, run_for};
use crate::api::{Catalog, MaintenanceRun, Table, condition};
use crate::catalog::Connection;

pub struct Workload {
    pub run: MaintenanceRun,
    pub table: Table,
    pub connection: Connection,
}

fn missing(source: &str, field: &str, kind: &str, (namespace, name): &Key) -> String {
    format!(
        "{source}: {field}: there is no {kind} {name} in the namespace {namespace} among these manifests; add it with -f"
    )
}

fn table_of<'a>(manifests: &'a Manifests, run: &Sourced<MaintenanceRun>) -> Result<&'a Sourced<Table>, String> {
    let key = key(&run.object.metadata, &run.object.spec.table_ref.name);
    manifests.tables.get(&key).ok_or_else(|| missing(&run.source, "spec.tableRef", "Table", &key))
}

fn catalog_of<'a>(manifests: &'a Manifests, table: &Sourced<Table>) -> Result<&'a Sourced<Catalog>, String> {
    let key = key(&table.object.metadata, &table.object.spec.catalog_ref.name);
    manifests.catalogs.get(&key).ok_or_else(|| missing(&table.source, "spec.catalogRef", "Catalog", &key))
}

fn secrets_of(manifests: &Manifests, catalog: &Sourced<Catalog>) -> Result<BTreeMap<String, String>, String> {
    let mut properties = BTreeMap::new();
    for source in &catalog.object.spec.properties_from {
        let key = key(&catalog.object.metadata, &source.secret_ref.name);
        let secret = manifests
            .secrets
            .get(&key)
            .ok_or_else(|| missing(&catalog.source, "spec.propertiesFrom", "Secret", &key))?;
        properties.extend(secret.clone());
    }
    Ok(properties)
}

pub fn missing_references(manifests: &Manifests) -> impl Iterator<Item = String> {
    let runs = manifests.runs.iter().filter_map(|run| table_of(manifests, run).err());
    let tables = manifests.tables.values().filter_map(|table| catalog_of(manifests, table).err());
    runs.chain(tables).chain(manifests.catalogs.values().filter_map(|catalog| secrets_of(manifests, catalog).err()))
}

/// The runs as written, and then each policy's. Nothing starts unless all of them can.
pub fn plan(manifests: &Manifests, only_tables: &[String]) -> Result<Vec<Workload>, Exit> {
    let invalid = |error: String| Exit::Invalid(vec![error]);
    if let Some(unknown) = only_tables.iter().find(|name| !manifests.tables.keys().any(|key| key.1 == **name)) {
        return Err(invalid(format!("--table: no Table among these manifests has the metadata.name {unknown}")));
    }
    let is_wanted = |name: &String| only_tables.is_empty() || only_tables.contains(name);
    let mut runs = Vec::new();
    for run in manifests.runs.iter().filter(|run| is_wanted(&run.object.spec.table_ref.name)) {
        runs.push((run.object.clone(), table_of(manifests, run).map_err(invalid)?));
    }
    let round = condition::now().0.as_second().to_string();
    for Sourced { source, object: policy } in &manifests.policies {
        let selection = Selection::of(policy).map_err(invalid)?;
        let selected: Vec<_> = manifests.tables.values().filter(|table| selection.selects(&table.object)).collect();
        if policy.spec.suspend {
            tracing::info!("{source}: skipped, as it is suspended");
        } else if selected.is_empty() {
            tracing::warn!("{source}: it selects no Table in its namespace");
        } else {
            let wanted = selected.into_iter().filter(|table| is_wanted(&table.object.name_any()));
            runs.extend(wanted.map(|table| (run_for(policy, &table.object, &round), table)));
        }
    }

    let mut connections: BTreeMap<Key, Connection> = BTreeMap::new();
    let mut workloads = Vec::new();
    for (run, table) in runs {
        let catalog = catalog_of(manifests, table).map_err(invalid)?;
        let key = key(&catalog.object.metadata, &catalog.object.name_any());
        let connection = match connections.get(&key) {
            Some(connection) => connection.clone(),
            None => Connection::new(&catalog.object.spec, secrets_of(manifests, catalog).map_err(invalid)?)
                .map_err(|failure| invalid(format!("{}: {}", catalog.source, failure.message)))?,
        };
        connections.insert(key, connection.clone());
        workloads.push(Workload { run, table: table.object.clone(), connection });
    }
    Ok(workloads)
}
