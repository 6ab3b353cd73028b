//! Finds credentials that were written directly into a resource's spec.
//!
//! The operator refuses such a resource, because it copies specs into each Job's ConfigMap, which
//! more people can read than a Secret. The messages name the fields, and never quote their values.

use serde::Serialize;
use serde_json::Value;

use super::{is_credential, name_without_value};
use crate::api::{CatalogSpec, Failure, Reason};
use crate::common::urls;

/// Calls `visit` with the path and the value of every string in a spec. It works on the serialised
/// spec, so new fields are covered automatically.
pub(super) fn for_each_text(spec: &impl Serialize, mut visit: impl FnMut(&str, &str)) {
    visit_strings(
        "spec",
        &serde_json::to_value(spec).unwrap_or_default(),
        &mut visit,
    );
}

fn visit_strings(path: &str, value: &Value, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => visit(path, text),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit_strings(&format!("{path}[{index}]"), item, visit);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let path = if path == "spec.properties" {
                    property_field(name)
                } else {
                    format!("{path}.{name}")
                };
                visit_strings(&path, field, visit);
            }
        }
        _ => {}
    }
}

fn property_field(key: &str) -> String {
    format!("spec.properties[{}]", name_without_value(key))
}

/// Returns whether an environment variable's value contains `$(NAME)`. Kubernetes replaces that
/// with another variable, which can come from a Secret.
fn refers_to_variable(value: &str) -> bool {
    value.contains("$(")
}

/// Returns the fields that contain a URL or a location with a password or a token in it.
fn urls_with_credentials(spec: &impl Serialize) -> Vec<String> {
    let mut fields = Vec::new();
    for_each_text(spec, |field, text| {
        let is_reference = field.starts_with("spec.worker.env") && refers_to_variable(text);
        if !is_reference && !urls::credentials_in(text).is_empty() {
            fields.push(field.to_owned());
        }
    });
    fields
}

/// Returns a message that names the fields with credentials, or `None` if there are none.
fn describe_inline_credentials(spec: &CatalogSpec) -> Option<String> {
    let mut fields = urls_with_credentials(spec);
    for (key, value) in &spec.properties {
        // A typo can put the value into the key, as in `{token=abc}`.
        let (name, value) = key.split_once([':', '=']).unwrap_or((key, value));
        if !value.is_empty() && is_credential(name, value) {
            fields.push(property_field(key));
        }
    }
    let variables = spec.worker.iter().flat_map(|worker| &worker.env);
    for (index, variable) in variables.enumerate() {
        let value = variable.value.as_deref().unwrap_or_default();
        if !value.is_empty() && !refers_to_variable(value) && is_credential(&variable.name, value) {
            fields.push(format!("spec.worker.env[{index}].value"));
        }
    }
    if fields.is_empty() {
        return None;
    }
    let mut message = format!(
        "There are credentials in {}. Move them to a Secret, and list that Secret in \
         spec.propertiesFrom.",
        fields.join(", ")
    );
    for (field_prefix, remedy) in [
        (
            "spec.sql.",
            " Store the catalog database's password under the key jdbc.password.",
        ),
        (
            "spec.inventory.",
            " Store the inventory's password under the key inventory.password.",
        ),
        (
            "spec.worker.env",
            " For an environment variable, use valueFrom.secretKeyRef.",
        ),
    ] {
        if fields.iter().any(|field| field.starts_with(field_prefix)) {
            message.push_str(remedy);
        }
    }
    Some(message)
}

/// Fails with `InvalidSpec` if a Catalog holds credentials in its own spec.
pub fn check_catalog(spec: &CatalogSpec) -> Result<(), Failure> {
    match describe_inline_credentials(spec) {
        Some(message) => Err(Failure::new(Reason::InvalidSpec, message)),
        None => Ok(()),
    }
}

/// Fails with `InvalidSpec` if a location in the spec of a Table or a run holds credentials.
pub fn check_locations(kind: &str, spec: &impl Serialize) -> Result<(), Failure> {
    let fields = urls_with_credentials(spec);
    if fields.is_empty() {
        return Ok(());
    }
    let message = format!(
        "There are credentials in the {kind}'s {}. Move them to a Secret, and list that Secret in \
         the Catalog's spec.propertiesFrom.",
        fields.join(", ")
    );
    Err(Failure::new(Reason::InvalidSpec, message))
}

/// Returns the command line's warning for a Catalog that [`check_catalog`] would refuse.
pub fn warning(spec: &CatalogSpec) -> Option<String> {
    describe_inline_credentials(spec)
        .map(|message| format!("On a cluster this Catalog would be InvalidSpec. {message}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(spec: &str) -> Result<(), Failure> {
        check_catalog(&serde_yaml::from_str(spec).unwrap())
    }

    #[test]
    fn inline_credentials_are_refused_with_the_field_name_and_without_the_value() {
        let keys = "token credential jdbc.password s3.secret-access-key s3.session-token \
                    gcs.oauth2.token adls.sas-token.account adls.connection-string \
                    adls.account-key header.Authorization header.X-Api-Key \
                    hadoop.fs.s3a.secret.key AWS_SECRET_ACCESS_KEY";
        let properties = keys
            .split(' ')
            .map(|key| (format!("properties: {{{key}: hunter2}}"), key));
        let others = [
            (
                "properties: {oauth2-server-uri: 'https://h/t?client_secret=hunter2'}",
                "[oauth2-server-uri]",
            ),
            (
                "properties: {s3.endpoint: 'https://me:hunter2@h'}",
                "[s3.endpoint]",
            ),
            ("rest: {uri: 'https://hunter2@h'}", "spec.rest.uri"),
            (
                "rest: {uri: 'https://h', warehouse: 's3a://k:hunter2@b'}",
                "spec.rest.warehouse",
            ),
            (
                "sql: {uri: 'postgresql+psycopg2://me:hunter2/x@db/x'}",
                "spec.sql.uri",
            ),
            ("hive: {uri: 'thrift://me:hunter2@h'}", "spec.hive.uri"),
            (
                "inventory: {uri: 'jdbc:postgresql://db/x?password=hunter2'}",
                "spec.inventory.uri",
            ),
            (
                "filesystem: {warehouse: 's3a://k:hunter2/x@b'}",
                "spec.filesystem.warehouse",
            ),
            (
                "stateLocation: 'abfss://c@a/t?sig=hunter2'",
                "spec.stateLocation",
            ),
            (
                "worker: {env: [{name: AWS_SECRET_ACCESS_KEY, value: hunter2}]}",
                "spec.worker.env[0].value",
            ),
            (
                "worker: {env: [{name: HTTPS_PROXY, value: 'http://me:hunter2@h'}]}",
                "spec.worker.env[0].value",
            ),
            (
                "properties: {'token=hunter2': ''}",
                "spec.properties[token=[redacted]]",
            ),
            (
                "allowedLocations: [/a, 's3://k:hunter2@b']",
                "spec.allowedLocations[1]",
            ),
        ];
        for (spec, field) in properties.chain(others.map(|(spec, field)| (spec.to_owned(), field)))
        {
            let Failure {
                reason, message, ..
            } = check(&spec).unwrap_err();
            assert_eq!(reason, Reason::InvalidSpec);
            assert!(
                message.contains(field) && message.contains("spec.propertiesFrom"),
                "{message}"
            );
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn settings_that_are_not_credentials_are_accepted() {
        let spec = "
            sql: {uri: 'postgresql://me@db:5432/x?sslmode=require'}
            stateLocation: abfss://c@a.dfs.core.windows.net/state
            worker:
              env:
                - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /var/token}
                - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /var/key.json}
                - {name: PASSWORD, valueFrom: {secretKeyRef: {name: proxy, key: password}}}
                - {name: HTTPS_PROXY, value: 'http://me:$(PASSWORD)@proxy:3128'}
            properties:
              s3.access-key-id: AKIA
              s3.sse.key: arn:aws:kms:eu-west-1:1:key/k
              gcs.kms-key-name: k
              token: ''
              token-refresh-enabled: 'true'
              oauth2-server-uri: https://h:443/token?tenant=a
              header.X-Iceberg-Access-Delegation: vended-credentials
              adls.connection-string.account: https://account.blob.core.windows.net
              adls.sas-token-expires-at-ms.account: '1'";
        assert_eq!(check(spec), Ok(()));
    }
}
