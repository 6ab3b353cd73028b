//! Resolves the references between manifests, such as a Table's `catalogRef`.
//!
//! Each error is a message that names the referring object and field.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;

use super::manifests::{Manifests, ObjectKey, Sourced};
use crate::api::known_properties::CA_BUNDLE;
use crate::api::{Catalog, MaintenanceRun, Table, Task};

/// Returns the message for a reference to an object that is not in the manifests.
fn describe_missing(source: &str, field: &str, kind: &str, key: &ObjectKey) -> String {
    let ObjectKey { namespace, name } = key;
    format!(
        "{source}: {field}: the manifests contain no {kind} {name} in the namespace {namespace}. \
         Add it with -f."
    )
}

pub fn table_of<'a>(
    manifests: &'a Manifests,
    run: &Sourced<MaintenanceRun>,
) -> Result<&'a Sourced<Table>, String> {
    let key = ObjectKey::of_table_ref(&run.object);
    manifests
        .tables
        .get(&key)
        .ok_or_else(|| describe_missing(&run.source, "spec.tableRef", "Table", &key))
}

pub fn catalog_of<'a>(
    manifests: &'a Manifests,
    table: &Sourced<Table>,
) -> Result<&'a Sourced<Catalog>, String> {
    let key = ObjectKey::of_catalog_ref(&table.object);
    manifests
        .catalogs
        .get(&key)
        .ok_or_else(|| describe_missing(&table.source, "spec.catalogRef", "Catalog", &key))
}

/// Returns the Catalogs that `tasks` copy to. `source` and `metadata` are those of the run or the
/// policy that has the tasks.
pub fn target_catalogs_of<'a>(
    manifests: &'a Manifests,
    source: &str,
    metadata: &ObjectMeta,
    tasks: &[Task],
) -> Result<Vec<&'a Sourced<Catalog>>, String> {
    let references = tasks
        .iter()
        .filter_map(|task| task.copy_table.as_ref()?.target_catalog_ref.as_ref());
    let mut catalogs = Vec::new();
    for reference in references {
        let key = ObjectKey::in_namespace_of(metadata, &reference.name);
        let Some(catalog) = manifests.catalogs.get(&key) else {
            return Err(describe_missing(
                source,
                "targetCatalogRef",
                "Catalog",
                &key,
            ));
        };
        catalogs.push(catalog);
    }
    Ok(catalogs)
}

/// Returns the properties that a Catalog takes from its Secrets and from its CA bundle's ConfigMap.
pub fn referenced_properties_of(
    manifests: &Manifests,
    catalog: &Sourced<Catalog>,
) -> Result<BTreeMap<String, String>, String> {
    let source = &catalog.source;
    let Catalog { metadata, spec, .. } = &catalog.object;
    let mut properties = BTreeMap::new();
    for reference in &spec.properties_from {
        let key = ObjectKey::in_namespace_of(metadata, &reference.secret_ref.name);
        let Some(secret) = manifests.secrets.get(&key) else {
            return Err(describe_missing(
                source,
                "spec.propertiesFrom",
                "Secret",
                &key,
            ));
        };
        properties.extend(secret.clone());
    }
    if let Some(bundle) = &spec.ca_bundle_ref {
        let key = ObjectKey::in_namespace_of(metadata, &bundle.name);
        let data = manifests.config_maps.get(&key);
        let Some(pem) = data.and_then(|data| data[&bundle.key].as_str()) else {
            let kind = format!("key {} of a ConfigMap", bundle.key);
            return Err(describe_missing(source, "spec.caBundleRef", &kind, &key));
        };
        properties.insert(CA_BUNDLE.to_owned(), pem.to_owned());
    }
    Ok(properties)
}

/// Returns the messages for the references that cannot be resolved.
pub fn find_missing(manifests: &Manifests) -> Vec<String> {
    let mut errors = Vec::new();
    for run in &manifests.runs {
        errors.push(table_of(manifests, run).err());
    }
    for table in manifests.tables.values() {
        errors.push(catalog_of(manifests, table).err());
    }
    for Sourced { source, object } in &manifests.runs {
        errors.push(
            target_catalogs_of(manifests, source, &object.metadata, &object.spec.tasks).err(),
        );
    }
    // A cluster policy's references are resolved in the namespace of each of its runs.
    let namespaced = manifests
        .policies
        .iter()
        .filter(|policy| !policy.object.is_cluster_scoped());
    for Sourced { source, object } in namespaced {
        errors.push(
            target_catalogs_of(manifests, source, &object.metadata, &object.spec.tasks).err(),
        );
    }
    for catalog in manifests.catalogs.values() {
        errors.push(referenced_properties_of(manifests, catalog).err());
    }
    errors.into_iter().flatten().collect()
}
