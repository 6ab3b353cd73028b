#![cfg(test)]

use kube::CustomResourceExt;
use lakewarden::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table};
use serde_json::Value;

/// Each field of the four kinds, by its path.
fn fields() -> Vec<(String, Value)> {
    let mut pending: Vec<(String, Value)> = [
        Catalog::crd(),
        Table::crd(),
        MaintenancePolicy::crd(),
        MaintenanceRun::crd(),
    ]
    .map(|crd| serde_json::to_value(crd).unwrap())
    .map(|crd| {
        (
            crd["spec"]["names"]["kind"].as_str().unwrap().to_owned(),
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone(),
        )
    })
    .into();
    let mut fields = Vec::new();
    while let Some((path, schema)) = pending.pop() {
        let properties = schema["properties"]
            .as_object()
            .or(schema["items"]["properties"].as_object());
        pending.extend(
            properties
                .into_iter()
                .flatten()
                .map(|(name, field)| (format!("{path}.{name}"), field.clone())),
        );
        fields.push((path, schema));
    }
    fields
}

#[test]
fn every_field_is_described() {
    let fields = fields();
    let undescribed: Vec<_> = fields
        .iter()
        .filter(|(_, field)| !field["description"].is_string())
        .map(|(path, _)| path)
        .collect();
    assert!(
        fields.len() > 100 && undescribed.is_empty(),
        "{undescribed:?}"
    );
}

#[test]
fn every_reason_is_in_the_manual() {
    let source = include_str!("../../src/common/failure.rs");
    let variants = source
        .lines()
        .filter_map(|line| line.trim().strip_suffix(','))
        .filter(|name| name.starts_with(char::is_uppercase))
        .filter(|name| name.chars().all(char::is_alphanumeric));
    let (found, missing): (Vec<_>, Vec<_>) = variants.partition(|name| {
        include_str!("../../docs/reference/reasons.md").contains(&format!("`{name}`"))
    });
    assert!(found.len() > 30 && missing.is_empty(), "{missing:?}");
}
