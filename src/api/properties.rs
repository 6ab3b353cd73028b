//! A Catalog's properties, and the credentials among them.

pub mod inline;

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{CatalogSpec, Failure, Reason};
use crate::common::secrets::Secrets;
use crate::common::urls;

/// A query value of at least this length in an HTTP URL is redacted whatever its name is, because
/// it may be a key.
const MIN_OPAQUE_QUERY_BYTES: usize = 12;

/// A Catalog's properties, with those of its Secrets merged in.
#[derive(Clone, Default)]
pub struct Properties {
    values: BTreeMap<String, String>,
    /// The credentials to redact. All properties that derive from one Catalog share this set, so it
    /// also contains the credentials that the server has vended.
    secrets: Secrets,
}

impl PartialEq for Properties {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

/// Deserialises a map of properties. Some writers and servers use null for an empty map, or for a
/// property that has no value.
pub fn without_nulls<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let entries =
        Option::<BTreeMap<String, Option<String>>>::deserialize(deserializer)?.unwrap_or_default();
    Ok(entries
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect())
}

/// Returns whether an HTTP header of this name carries a credential.
pub fn is_credential_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = [
        "auth",
        "cookie",
        "key",
        "secret",
        "token",
        "password",
        "credential",
        "signature",
    ];
    words.iter().any(|word| name.contains(word)) && name != "idempotency-key"
}

/// Returns whether a property's value is a credential.
///
/// It also recognises the names that Hadoop and delta-rs use. Lakewarden ignores those properties,
/// but people paste them in along with the others.
fn is_credential(key: &str, value: &str) -> bool {
    if let Some(header) = key.strip_prefix("header.") {
        return is_credential_header(header);
    }
    let key = key.to_ascii_lowercase().replace(['_', '.'], "-");
    if key.contains("connection-string") {
        // Java's adls.connection-string.<account> is only an endpoint.
        return !value.starts_with("http");
    }
    if ["-file", "-path", "-id"]
        .iter()
        .any(|ending| key.ends_with(ending))
    {
        return false;
    }
    let endings = [
        "token",
        "credential",
        "password",
        "passwd",
        "secret",
        "cryption-key",
        "credentials-json",
    ];
    let parts = [
        "secret-access-key",
        "secret-key",
        "account-key",
        "private-key",
        "api-key",
        "sas-key",
        "storage-access-key",
    ];
    let is_sas_token =
        key.contains("sas-token") && !key.contains("expires-at") && !key.contains("provider");
    let is_named = endings.iter().any(|ending| key.ends_with(ending))
        || parts.iter().any(|part| key.contains(part));
    // gcs.client-lib-token only names the client library.
    (is_named || is_sas_token) && key != "gcs-client-lib-token"
}

/// Returns a property's or a field's name in a form that is safe to show in a message.
///
/// YAML reads the typos `{token:abc}` and `{token=abc}` as one key that includes the value, so
/// everything after such a separator is redacted.
pub fn name_without_value(name: &str) -> String {
    match name.find([':', '=', ' ']) {
        Some(separator) => format!("{}{}", &name[..=separator], urls::REDACTED),
        None => name.to_owned(),
    }
}

impl Secrets {
    /// Adds a credential, and each part of it that may be sent or quoted separately.
    pub fn add_credential(&self, value: &str) {
        self.add(value);
        // The secret of `client:secret`, and the token of `Bearer token`.
        for separator in [':', ' '] {
            if let Some((_, secret)) = value.split_once(separator) {
                self.add(secret);
            }
        }
        // The parts of a SAS token, a connection string or a cookie.
        for (name, part) in value
            .split(['&', ';'])
            .filter_map(|part| part.split_once('='))
        {
            let name = name.trim_start_matches([' ', '?']).to_ascii_lowercase();
            if name == "sig" || name.contains("session") || is_credential_header(&name) {
                self.add_encoded(part);
            }
        }
    }

    /// Adds a value from a URL, both as it is written and in its decoded forms.
    fn add_encoded(&self, value: &str) {
        self.add(value);
        self.add(&percent_decode_str(value).decode_utf8_lossy());
        self.add(&percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy());
    }

    /// Adds the credentials in `url`, and the query values that are long enough to be keys.
    fn add_from_url(&self, url: &str) {
        for credential in urls::credentials_in(url) {
            self.add_encoded(credential);
        }
        if url.starts_with("http")
            && let Some((_, query)) = url.split_once('?')
        {
            for parameter in query.split('&') {
                let value = parameter
                    .split_once('=')
                    .map_or(parameter, |(_, value)| value);
                if value.len() >= MIN_OPAQUE_QUERY_BYTES {
                    self.add_encoded(value);
                }
            }
        }
    }

    /// Adds the credentials that a property holds, if any.
    pub fn add_from_property(&self, key: &str, value: &str) {
        if is_credential(key, value) {
            self.add_credential(value);
        }
        self.add_from_url(value);
    }
}

impl Properties {
    /// Merges the spec's properties with those from its Secrets, which take precedence.
    pub fn new(spec: &CatalogSpec, from_secrets: BTreeMap<String, String>) -> Self {
        let secrets = Secrets::default();
        inline::for_each_text(spec, |_, text| secrets.add_from_url(text));
        let mut values = BTreeMap::new();
        for (key, value) in spec.properties.clone().into_iter().chain(from_secrets) {
            // A Secret made from a file, or with `echo`, ends in a newline.
            let value = value.trim_end_matches(['\r', '\n']).to_owned();
            secrets.add_from_property(&key, &value);
            values.insert(key, value);
        }
        Self { values, secrets }
    }

    /// Returns these properties merged with those that a catalog's server sent. These take
    /// precedence over `defaults`, and `overrides` take precedence over these.
    ///
    /// The credentials among the new properties are added to the shared set, so `self` redacts them
    /// too.
    pub fn with_defaults_and_overrides(
        &self,
        defaults: BTreeMap<String, String>,
        overrides: BTreeMap<String, String>,
    ) -> Self {
        for (key, value) in defaults.iter().chain(&overrides) {
            self.secrets.add_from_property(key, value);
        }
        let values = defaults
            .into_iter()
            .chain(self.values.clone())
            .chain(overrides)
            .collect();
        Self {
            values,
            secrets: self.secrets.clone(),
        }
    }

    /// Returns properties that consist only of `values`. Their credentials are added to the set
    /// that is shared with `self`.
    pub fn replaced_by(&self, values: BTreeMap<String, String>) -> Self {
        Self {
            values: BTreeMap::new(),
            secrets: self.secrets.clone(),
        }
        .with_defaults_and_overrides(values, BTreeMap::new())
    }

    /// Returns the credentials to redact. Add any credential that is obtained later to this set.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Returns the value of a property. An empty value counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// Returns the value of the first of `keys` that is set. Java and PyIceberg have different
    /// names for some properties.
    pub fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// Parses a property, ignoring case. `expected` describes the valid values for the error
    /// message.
    pub fn parsed<T: std::str::FromStr>(
        &self,
        key: &str,
        expected: &str,
    ) -> Result<Option<T>, Failure> {
        let parsed = self
            .get(key)
            .map(|value| value.to_ascii_lowercase().parse())
            .transpose();
        parsed.map_err(|_| {
            Failure::new(
                Reason::InvalidSpec,
                format!("The property {key} must be {expected}."),
            )
        })
    }

    /// Hides all known credentials in `text`. Servers quote requests in their errors, so any text
    /// from a server must be redacted before it is shown.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.redact(text)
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
            sql: Some(SqlCatalog {
                uri: "jdbc:postgresql://me:p%40ss@db/x?password=query".into(),
                catalog_name: None,
            }),
            properties: [
                ("token".into(), "inline".into()),
                ("s3.region".into(), "eu".into()),
            ]
            .into(),
            ..Default::default()
        };
        let properties = Properties::new(
            &spec,
            [("credential".into(), "client:hunter2\n".into())].into(),
        );
        assert_eq!(properties.get("credential"), Some("client:hunter2"));
        assert_eq!(
            properties.redact("p@ss p%40ss query inline hunter2 eu"),
            "[redacted] ".repeat(5) + "eu"
        );
        assert!(
            inline::warning(&spec)
                .unwrap()
                .contains("spec.sql.uri, spec.properties[token]")
        );

        properties.replaced_by([("adls.sas-token.a".into(), "sv=1&sig=ab%2Bcd".into())].into());
        assert_eq!(properties.redact("ab+cd sv=1"), "[redacted] sv=1");
    }
}
