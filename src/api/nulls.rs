//! Prevents a null in a manifest from being read as "no restriction".
//!
//! A template that loops over an empty list prints `include:` with nothing after it. If that null
//! were read as an absent field, the resource would select every table. It is read as an empty
//! value instead, which validation rejects.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// `kubectl apply` removes nulls from the object that it sends, but keeps them in the copy of the
/// manifest that it stores in this annotation.
const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
const SELECTORS: [&str; 2] = ["tableSelector", "namespaceSelector"];

/// The CEL rule with which the API server rejects a selector that has only empty fields.
pub const SELECTOR_RULE: &str = "(!has(self.matchLabels) && !has(self.matchExpressions)) || \
    (has(self.matchLabels) && size(self.matchLabels) > 0) || \
    (has(self.matchExpressions) && size(self.matchExpressions) > 0)";

/// The fields whose absence selects or allows more, as JSON pointers into a spec.
const RESTRICTING_FIELDS: [&str; 10] = [
    "/namespaceSelector/matchLabels",
    "/namespaceSelector/matchExpressions",
    "/tableSelector",
    "/tableSelector/matchLabels",
    "/tableSelector/matchExpressions",
    "/tables",
    "/tables/include",
    "/discovery/include",
    "/ownershipCheck/include",
    "/allowedLocations",
];

/// Reads a null as an empty value. Use it with `#[serde(default)]`, so that an absent field is
/// still `None`.
pub fn as_empty<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

/// Returns the value of `tableSelector: null`. It differs from `{}`, which deliberately selects
/// every Table.
pub fn null_selector() -> LabelSelector {
    LabelSelector {
        match_labels: Some(BTreeMap::new()),
        match_expressions: Some(Vec::new()),
    }
}

/// Reads a label selector, and keeps each null in it as an empty value.
pub fn selector<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<LabelSelector>, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", expecting = "a label selector")]
    struct WrittenSelector {
        #[serde(default, deserialize_with = "as_empty")]
        match_labels: Option<BTreeMap<String, String>>,
        #[serde(default, deserialize_with = "as_empty")]
        match_expressions: Option<Vec<LabelSelectorRequirement>>,
    }
    let Some(written) = Option::<WrittenSelector>::deserialize(deserializer)? else {
        return Ok(Some(null_selector()));
    };
    Ok(Some(LabelSelector {
        match_labels: written.match_labels,
        match_expressions: written.match_expressions,
    }))
}

/// Makes the fields of a label selector nullable in the CRD. Otherwise the API server would drop a
/// null field and store `{}`, which selects every Table.
pub fn make_selector_fields_nullable(schema: &mut schemars::Schema) {
    let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) else {
        return;
    };
    for field in fields.values_mut().filter_map(Value::as_object_mut) {
        field.insert("nullable".to_owned(), Value::Bool(true));
    }
}

/// Returns the manifest that `kubectl apply` last applied, if it may contain a null.
fn applied_manifest_with_nulls(metadata: &ObjectMeta) -> Option<Value> {
    let manifest = metadata
        .annotations
        .as_ref()?
        .get(LAST_APPLIED_ANNOTATION)?;
    if !manifest.contains("null") {
        return None;
    }
    serde_json::from_str(manifest).ok()
}

/// Fails if kubectl has removed a label from a selector because the label's value was null.
fn check_no_label_was_dropped(applied: &Value, stored: &Value) -> Result<(), String> {
    for selector in SELECTORS {
        let applied_labels = applied[selector]["matchLabels"].as_object();
        for (label, value) in applied_labels.into_iter().flatten() {
            if value.is_null() && stored[selector]["matchLabels"].get(label).is_none() {
                return Err(format!(
                    "spec.{selector}.matchLabels[{label:?}]: the applied manifest gives this label \
                     no value; set a value or remove the label, and apply the manifest again"
                ));
            }
        }
    }
    Ok(())
}

/// Restores the nulls that `kubectl apply` removed from the spec's restricting fields.
///
/// Returns `None` if it removed none. A field that has since been given a value, for example by
/// `kubectl patch`, keeps that value.
pub fn restore<S: Serialize + DeserializeOwned>(
    metadata: &ObjectMeta,
    spec: &S,
) -> Result<Option<S>, String> {
    let Some(manifest) = applied_manifest_with_nulls(metadata) else {
        return Ok(None);
    };
    let applied = &manifest["spec"];
    let mut stored = serde_json::to_value(spec).map_err(|error| format!("spec: {error}"))?;
    check_no_label_was_dropped(applied, &stored)?;

    let mut has_changed = false;
    for field in RESTRICTING_FIELDS {
        let was_dropped =
            applied.pointer(field).is_some_and(Value::is_null) && stored.pointer(field).is_none();
        if was_dropped
            && let Some((parent, name)) = field.rsplit_once('/')
            && let Some(parent) = stored.pointer_mut(parent).and_then(Value::as_object_mut)
        {
            parent.insert(name.to_owned(), Value::Null);
            has_changed = true;
        }
    }
    if !has_changed {
        return Ok(None);
    }
    serde_json::from_value(stored)
        .map(Some)
        .map_err(|error| format!("spec: {error}"))
}
