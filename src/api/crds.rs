use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

use super::ownership::TableClaimSet;
use super::{Catalog, MaintenancePolicy, MaintenanceRun, Table};

pub fn all() -> [CustomResourceDefinition; 5] {
    [
        Catalog::crd(),
        Table::crd(),
        MaintenancePolicy::crd(),
        MaintenanceRun::crd(),
        TableClaimSet::crd(),
    ]
    .map(refine)
}

fn refine(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let roots = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for (name, part) in roots.flat_map(|root| root.properties.iter_mut().flatten()) {
        if name == "status" {
            refine_status(part)
        } else {
            bound_integers(part)
        }
    }
    crd
}

/// The API server does not enforce `int32`, and would store a resource that the operator cannot read.
fn bound_integers(schema: &mut JSONSchemaProps) {
    if schema.format.as_deref() == Some("int32") {
        schema.minimum.get_or_insert(i32::MIN.into());
        schema.maximum.get_or_insert(i32::MAX.into());
    }
    schema
        .properties
        .iter_mut()
        .flatten()
        .for_each(|(_, field)| bound_integers(field));
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        bound_integers(item);
    }
}

fn refine_status(status: &mut JSONSchemaProps) {
    // Without a status, kstatus takes a resource that the operator has not yet seen for a healthy one.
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
