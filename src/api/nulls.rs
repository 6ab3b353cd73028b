//! Keeps a null from being read as "no restriction".
//!
//! A template that loops over an empty list prints `include:` with nothing after it. If that null were read as an
//! absent field, the resource would select every table. It is read as an empty value instead, which validation rejects.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// `kubectl apply` removes nulls from the object that it sends, but keeps them in this copy of the manifest.
const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MATCH_LABELS: &str = "/tableSelector/matchLabels";

/// The fields, as JSON pointers into a spec, whose absence selects or allows more.
const RESTRICTING_FIELDS: [&str; 8] = [
    "/tableSelector",
    MATCH_LABELS,
    "/tableSelector/matchExpressions",
    "/tables",
    "/tables/include",
    "/discovery/include",
    "/ownershipCheck/include",
    "/allowedLocations",
];

/// Reads a null as an empty value. Use it with `#[serde(default)]`, so that an absent field is still `None`.
pub fn as_empty<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

/// What `tableSelector: null` is read as. It differs from `{}`, which deliberately selects every Table.
fn null_selector() -> LabelSelector {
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
    struct Written {
        #[serde(default, deserialize_with = "as_empty")]
        match_labels: Option<BTreeMap<String, String>>,
        #[serde(default, deserialize_with = "as_empty")]
        match_expressions: Option<Vec<LabelSelectorRequirement>>,
    }
    Ok(Some(match Option::deserialize(deserializer)? {
        Some(Written {
            match_labels,
            match_expressions,
        }) => LabelSelector {
            match_labels,
            match_expressions,
        },
        None => null_selector(),
    }))
}

/// Makes the API server store a null inside a label selector. By default it would drop the null, and leave `{}`.
pub fn store_in_selector(schema: &mut schemars::Schema) {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields
        .into_iter()
        .flat_map(|fields| fields.values_mut())
        .filter_map(Value::as_object_mut)
    {
        field.insert("nullable".to_owned(), Value::Bool(true));
    }
}

/// Returns the spec with the nulls that `kubectl apply` removed from its restricting fields, or `None` if there were
/// none. A field that has been given a value since, for example by `kubectl patch`, keeps that value.
pub fn restore<S: Serialize + DeserializeOwned>(
    metadata: &ObjectMeta,
    spec: &S,
) -> Result<Option<S>, String> {
    let manifest = metadata
        .annotations
        .as_ref()
        .and_then(|annotations| annotations.get(LAST_APPLIED_ANNOTATION));
    let manifest = manifest
        .filter(|text| text.contains("null"))
        .and_then(|text| serde_json::from_str(text).ok());
    let Some::<Value>(manifest) = manifest else {
        return Ok(None);
    };
    let applied = &manifest["spec"];
    let mut stored = serde_json::to_value(spec).map_err(|error| format!("spec: {error}"))?;

    for (label, value) in applied
        .pointer(MATCH_LABELS)
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
    {
        let is_stored = stored
            .pointer(MATCH_LABELS)
            .is_some_and(|labels| labels.get(label).is_some());
        if value.is_null() && !is_stored {
            return Err(format!(
                "spec.tableSelector.matchLabels[{label:?}]: the applied manifest gives it no value; give it one, or \
                 remove it, and apply again"
            ));
        }
    }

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
