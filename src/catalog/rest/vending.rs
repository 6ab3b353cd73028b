//! The storage settings and vended credentials that a REST catalog returns with a table.

use std::sync::Arc;

use futures::FutureExt;
use reqwest::StatusCode;
use serde::Deserialize;

use super::exchange::{Reply, Resend};
use super::session::{Config, Session, Settings, is_identity_setting, is_storage_setting};
use crate::api::known_properties;
use crate::api::properties::{Properties, without_nulls};
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind};
use crate::storage::{self, StoreLeases, Stores, VendedProperties};

const DELEGATION_HEADER: &str = "X-Iceberg-Access-Delegation";
const VENDED_CREDENTIALS: &str = "vended-credentials";
const REMOTE_SIGNING: &str = "s3.remote-signing-enabled";

/// Parts of the names of credentials that expire and are renewed. Other identity settings, such as
/// a role, are passed on like any other setting.
const RENEWED_CREDENTIALS: [&str; 5] = [
    "access-key-id",
    "secret-access-key",
    "session-token",
    "oauth2.token",
    "sas-token",
];
/// The settings for which the Catalog's value overrides the table's. For example, the server may
/// know a store by an address that a worker cannot reach.
const CATALOG_OVERRIDES: [&str; 4] = [
    "s3.endpoint",
    "s3.path-style-access",
    "gcs.service.host",
    "s3.delete-enabled",
];
/// The prefixes of the settings that affect only deletion.
const DELETION_SETTINGS: [&str; 1] = ["s3.delete"];
/// The prefixes of the settings that affect how files are read or written.
const FILE_ACCESS_SETTINGS: [&str; 5] = [
    "s3.sse.",
    "s3.acl",
    "s3.access-points.",
    "gcs.encryption-key",
    "gcs.decryption-key",
];

/// The storage-related part of a `LoadTableResult`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StorageAccess {
    #[serde(default, deserialize_with = "without_nulls")]
    config: Settings,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    #[serde(default, deserialize_with = "without_nulls")]
    config: Settings,
}

/// The snapshots that the server is asked to return with a table.
#[derive(Clone, Copy)]
pub enum Snapshots {
    All,
    /// Only those that a branch or a tag points at.
    Refs,
}

/// Returns the value that the Catalog or the server sets for the delegation header.
fn configured_delegation(config: &Config) -> Option<&str> {
    let header_property = format!("header.{DELEGATION_HEADER}");
    let mut properties = config.properties.iter();
    let (_, value) = properties.find(|(key, _)| key.eq_ignore_ascii_case(&header_property))?;
    Some(value)
}

/// A Catalog that has its own keys or role uses those, unless it sets the delegation header.
fn wants_vended_credentials(config: &Config) -> bool {
    match configured_delegation(config) {
        Some(mechanisms) => mechanisms.contains(VENDED_CREDENTIALS),
        None => !storage::has_identity(&config.properties),
    }
}

/// Returns the Catalog's properties, overridden by a table's `settings` as in Java's client.
fn merge_table_settings(mut settings: Settings, session: &Session, config: &Config) -> Properties {
    settings.retain(|key, _| {
        let is_overridden =
            CATALOG_OVERRIDES.contains(&key.as_str()) && session.properties.get(key).is_some();
        let is_renewed = RENEWED_CREDENTIALS.iter().any(|part| key.contains(part));
        let is_unwanted_identity = is_identity_setting(key) && !wants_vended_credentials(config);
        !is_overridden && !is_renewed && !is_unwanted_identity
    });
    if let Some(region) = settings.get("client.region").cloned() {
        settings.entry("s3.region".to_owned()).or_insert(region);
    }
    config
        .properties
        .with_defaults_and_overrides(Settings::new(), settings)
}

/// Returns the name of a property with one of the `prefixes` that applies to the store of
/// `directory`, and that Lakewarden cannot honour.
fn find_unsupported_property(
    properties: &Properties,
    directory: &Location,
    prefixes: &[&str],
) -> Option<String> {
    let store_prefix = match directory.store_id() {
        StoreId::S3 { .. } => "s3.",
        StoreId::Gcs { .. } => "gcs.",
        _ => return None,
    };
    let applies = |key: &str| {
        key.starts_with(store_prefix) && prefixes.iter().any(|prefix| key.starts_with(prefix))
    };
    let unsupported = properties
        .iter()
        .find(|(key, value)| applies(key) && known_properties::refusal(key, value).is_some());
    unsupported.map(|(key, _)| key.to_owned())
}

/// Requests the table at `url`, with vended credentials if the Catalog wants them.
///
/// Polaris refuses the whole request if it cannot or may not vend credentials. Unless the Catalog
/// has asked for them explicitly, the table is then requested without them.
pub async fn load_table(
    session: &Session,
    url: &str,
    snapshots: Snapshots,
) -> Result<Reply, Error> {
    let snapshots = match snapshots {
        Snapshots::All => "all",
        Snapshots::Refs => "refs",
    };
    let config = session.config().await?;
    let request = || session.client.get(url).query(&[("snapshots", snapshots)]);
    if wants_vended_credentials(config) {
        let with_header = || request().header(DELEGATION_HEADER, VENDED_CREDENTIALS);
        let reply = session
            .send_authorized(with_header, Resend::AfterAnyTrouble)
            .await?;
        let is_refused = matches!(
            reply.status,
            StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN
        );
        if !is_refused || configured_delegation(config).is_some() {
            return Ok(reply);
        }
    }
    Ok(session
        .send_authorized(request, Resend::AfterAnyTrouble)
        .await?)
}

impl StorageAccess {
    /// Adds a remedy to the error of a read, if the server offers only remote signing.
    pub fn explain_read_error(&self, error: Error) -> Error {
        let signing = self.config.get(REMOTE_SIGNING);
        let has_keys =
            self.config.contains_key("s3.access-key-id") || self.credentials().next().is_some();
        if has_keys || !signing.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return error;
        }
        error.with_further_hint(&format!(
            "The catalog sets {REMOTE_SIGNING} and vends no keys, but remote signing is not \
             supported. Enable STS for the warehouse, or give the Catalog keys of its own."
        ))
    }

    fn credentials(&self) -> impl Iterator<Item = &StorageCredential> {
        self.storage_credentials.iter().flatten()
    }

    /// Returns the table's storage settings, overridden by those of the longest matching prefix.
    ///
    /// As in Java's client, a prefix is compared as text, and so may be as short as `s3`.
    fn settings_for(&self, directory: &Location) -> Settings {
        let scheme = if matches!(directory.store_id(), StoreId::S3 { .. }) {
            "s3"
        } else {
            directory.scheme()
        };
        let url = format!("{scheme}://{}{}/", directory.authority(), directory.path());
        let covers_directory = |credential: &&StorageCredential| {
            url.starts_with(&credential.prefix)
                || Location::parse(&credential.prefix)
                    .is_ok_and(|prefix| prefix.contains(directory))
        };
        let longest_match = self
            .credentials()
            .filter(covers_directory)
            .max_by_key(|credential| credential.prefix.len());
        let mut settings = self.config.clone();
        if let Some(credential) = longest_match {
            settings.extend(credential.config.clone());
        }
        settings.retain(|key, _| is_storage_setting(key));
        settings
    }

    fn vended_properties(&self, directory: &Location, session: &Session) -> Properties {
        session.properties.replaced_by(self.settings_for(directory))
    }

    /// Makes `stores` use these settings and credentials for the table's `directories`, and for the
    /// prefix of each credential.
    ///
    /// Returns the name of a property by which the server forbids deleting files in the way that
    /// Lakewarden does, if there is one.
    pub async fn register_with_stores(
        &self,
        session: &Arc<Session>,
        table_url: &str,
        mut directories: Vec<Location>,
        stores: &Stores,
        leases: &StoreLeases,
    ) -> Result<Option<String>, Error> {
        let config = session.config().await?;
        let mut deletion_ban = None;
        directories.extend(
            self.credentials()
                .filter_map(|credential| Location::parse(&credential.prefix).ok()),
        );
        for directory in directories {
            let settings = self.settings_for(&directory);
            if settings.is_empty() && !config.has_storage_settings {
                continue;
            }
            let properties = merge_table_settings(settings, session, config);
            let unsupported =
                |prefixes| find_unsupported_property(&properties, &directory, prefixes);
            if let Some(key) = unsupported(FILE_ACCESS_SETTINGS.as_slice()) {
                return Err(Error::new(
                    ErrorKind::UnsupportedTable,
                    format!(
                        "The catalog's server sets {key} for {directory} to a value that \
                         Lakewarden does not support."
                    ),
                )
                .with_hint("Change the setting on the server, or leave the table out."));
            }
            deletion_ban = deletion_ban.or(unsupported(DELETION_SETTINGS.as_slice()));
            let credentials = self.renewable_credentials(session, table_url, &directory);
            let vended = wants_vended_credentials(config).then_some(credentials);
            stores
                .register_vended_credentials(&directory, &properties, vended, leases)
                .await?;
        }
        Ok(deletion_ban)
    }

    /// Returns the credentials for `directory`, with the function that renews them.
    fn renewable_credentials(
        &self,
        session: &Arc<Session>,
        table_url: &str,
        directory: &Location,
    ) -> VendedProperties {
        let properties = self.vended_properties(directory, session);
        let session = session.clone();
        let table_url = table_url.to_owned();
        let directory = directory.clone();
        let renew = Box::new(move || {
            renew_credentials(session.clone(), table_url.clone(), directory.clone()).boxed()
        });
        VendedProperties { properties, renew }
    }
}

/// Loads the table again for its credentials. Every server that vends credentials returns them with
/// the table, whereas not every server has the endpoint that returns them alone.
async fn renew_credentials(
    session: Arc<Session>,
    table_url: String,
    directory: Location,
) -> Result<Properties, Error> {
    let reply = load_table(&session, &table_url, Snapshots::Refs).await?;
    let access: StorageAccess = reply.json()?;
    Ok(access.vended_properties(&directory, &session))
}
