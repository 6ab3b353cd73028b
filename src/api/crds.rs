//! Generates the CustomResourceDefinitions, and adds what the derive macros cannot express.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

use super::ownership::TableClaimSet;
use super::{Catalog, ClusterMaintenancePolicy, MaintenancePolicy, MaintenanceRun, Table};

pub fn all() -> [CustomResourceDefinition; 6] {
    [
        Catalog::crd(),
        Table::crd(),
        MaintenancePolicy::crd(),
        ClusterMaintenancePolicy::crd(),
        MaintenanceRun::crd(),
        TableClaimSet::crd(),
    ]
    .map(adjust_schema)
}

fn adjust_schema(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let roots = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for (name, schema) in roots.flat_map(|root| root.properties.iter_mut().flatten()) {
        if name == "status" {
            adjust_status_schema(schema)
        } else {
            bound_integers(schema)
        }
    }
    crd
}

/// Adds explicit bounds to every `int32` field. The API server does not enforce that format, and
/// would store a resource that the operator cannot parse.
fn bound_integers(schema: &mut JSONSchemaProps) {
    if schema.format.as_deref() == Some("int32") {
        schema.minimum.get_or_insert(i32::MIN.into());
        schema.maximum.get_or_insert(i32::MAX.into());
    }
    for (_, field) in schema.properties.iter_mut().flatten() {
        bound_integers(field);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        bound_integers(item);
    }
}

fn adjust_status_schema(status: &mut JSONSchemaProps) {
    // Without a default status, kstatus would report a resource as healthy before the operator has
    // seen it.
    status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
    if let Some(conditions) = status
        .properties
        .as_mut()
        .and_then(|fields| fields.get_mut("conditions"))
    {
        conditions.x_kubernetes_list_type = Some("map".to_owned());
        conditions.x_kubernetes_list_map_keys = Some(vec!["type".to_owned()]);
    }
}
