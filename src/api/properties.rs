use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{CatalogSpec, Failure, Reason};

/// A Catalog's properties, with those of its Secrets merged in.
#[derive(Clone, Default, PartialEq)]
pub struct Properties {
    values: BTreeMap<String, String>,
    /// Longest first, so that one inside another is not replaced first.
    secrets: Vec<String>,
}

/// Some writers and servers give an empty map, or a property without a value, as null.
pub fn without_nulls<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries = Option::<BTreeMap<String, Option<String>>>::deserialize(deserializer)?.unwrap_or_default();
    Ok(entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

fn is_credential(key: &str) -> bool {
    let header = key.strip_prefix("header.").unwrap_or_default().to_ascii_lowercase();
    ["secret-access-key", "token", "credential", "password", "account-key", "account.key", "secret", "cryption-key"]
        .iter()
        .any(|suffix| key.ends_with(suffix))
        || ["adls.sas-token.", "adls.connection-string"].iter().any(|start| key.starts_with(start))
        || ["auth", "cookie", "key", "secret", "token"].iter().any(|word| header.contains(word))
}

fn uri_passwords(spec: &CatalogSpec) -> Vec<String> {
    let inventory = spec.inventory.as_ref().map(|inventory| &inventory.uri);
    let uris = [spec.sql.as_ref().map(|sql| &sql.uri), spec.rest.as_ref().map(|rest| &rest.uri), inventory];
    let mut passwords = Vec::new();
    for url in uris.into_iter().flatten().filter_map(|uri| url::Url::parse(uri.trim_start_matches("jdbc:")).ok()) {
        if let Some(password) = url.password() {
            passwords.extend([password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]);
        }
        passwords.extend(url.query_pairs().filter(|(key, _)| is_credential(key)).map(|(_, value)| value.into_owned()));
    }
    passwords
}

/// Advice for a Catalog that holds credentials in its own spec.
pub fn inline_credentials_warning(spec: &CatalogSpec) -> Option<String> {
    let keys = spec.properties.keys().filter(|key| is_credential(key));
    let mut fields: Vec<String> = keys.map(|key| format!("spec.properties[{key}]")).collect();
    fields.extend((!uri_passwords(spec).is_empty()).then(|| "the catalog's uri".to_owned()));
    (!fields.is_empty()).then(|| {
        format!(
            "Credentials in {} are visible on a cluster to all who can read Catalogs or ConfigMaps: \
             move them to a Secret in spec.propertiesFrom.",
            fields.join(", ")
        )
    })
}

impl Properties {
    pub fn new(spec: &CatalogSpec, from_secrets: BTreeMap<String, String>) -> Self {
        let mut secrets = uri_passwords(spec);
        let mut values = BTreeMap::new();
        for (key, value) in spec.properties.clone().into_iter().chain(from_secrets) {
            // A Secret made from a file, or with `echo`, ends in a newline.
            let value = value.trim_end_matches(['\r', '\n']).to_owned();
            if is_credential(&key) {
                secrets.push(value.clone());
                secrets.extend(value.split_once(':').map(|(_client, secret)| secret.to_owned()));
            }
            values.insert(key, value);
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { values, secrets }
    }

    /// With what a catalog's server says: its `defaults` yield to ours, and its `overrides` do not.
    pub fn between(&self, defaults: BTreeMap<String, String>, overrides: BTreeMap<String, String>) -> Self {
        let values = defaults.into_iter().chain(self.values.clone()).chain(overrides).collect();
        Self { values, secrets: self.secrets.clone() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The value of the first of `keys` that is set: Java and PyIceberg spell some properties differently.
    pub fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    pub fn parsed<T: std::str::FromStr>(&self, key: &str, expected: &str) -> Result<Option<T>, Failure> {
        let parsed = self.get(key).map(|value| value.to_ascii_lowercase().parse()).transpose();
        parsed.map_err(|_| Reason::InvalidSpec.because(format!("The property {key} must be {expected}.")))
    }

    /// Servers quote requests in their errors, so all that we pass on goes through here.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.values.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::SqlCatalog;

    #[test]
    fn every_kind_of_credential_is_redacted() {
        let spec = CatalogSpec {
            sql: Some(SqlCatalog { uri: "jdbc:postgresql://me:p%40ss@db/x?password=query".into(), catalog_name: None }),
            properties: [("token".into(), "inline".into()), ("s3.region".into(), "eu".into())].into(),
            ..Default::default()
        };
        let properties = Properties::new(&spec, [("credential".into(), "client:hunter2\n".into())].into());
        assert_eq!(properties.get("credential"), Some("client:hunter2"));
        assert_eq!(properties.redact("p@ss p%40ss query inline hunter2 eu"), "[redacted] ".repeat(5) + "eu");
        assert!(inline_credentials_warning(&spec).unwrap().contains("spec.properties[token], the catalog's uri"));
    }
}
