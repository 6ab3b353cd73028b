use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;

use super::{Catalog, MaintenancePolicy, MaintenanceRun, Table};

pub fn all() -> [CustomResourceDefinition; 4] {
    [Catalog::crd(), Table::crd(), MaintenancePolicy::crd(), MaintenanceRun::crd()].map(refine_status)
}

fn refine_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let statuses = crd.spec.versions.iter_mut().filter_map(|version| {
        version.schema.as_mut()?.open_api_v3_schema.as_mut()?.properties.as_mut()?.get_mut("status")
    });
    for status in statuses {
        // Without a status, kstatus takes a resource that the operator has not yet seen for a healthy one.
        status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
        if let Some(conditions) = status.properties.as_mut().and_then(|fields| fields.get_mut("conditions")) {
            conditions.x_kubernetes_list_type = Some("map".to_owned());
            conditions.x_kubernetes_list_map_keys = Some(vec!["type".to_owned()]);
        }
    }
    crd
}
