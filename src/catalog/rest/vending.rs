//! The storage settings and credentials that come with a table.

use std::sync::Arc;

use futures::FutureExt;
use serde::Deserialize;

use super::exchange::{self, Reply};
use super::session::{Config, Session, Settings, is_about_identity, is_about_storage};
use crate::api::known_properties;
use crate::api::properties::{Properties, without_nulls};
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind};
use crate::storage::{self, Stores, Vended};

const DELEGATION: &str = "X-Iceberg-Access-Delegation";
/// The other kinds of identity are not renewed, and so they serve as settings.
const RENEWED: [&str; 5] = [
    "access-key-id",
    "secret-access-key",
    "session-token",
    "oauth2.token",
    "sas-token",
];
/// For these the Catalog's own word stands: the server may know a store by an address that we cannot reach.
const OURS_TO_SAY: [&str; 4] = [
    "s3.endpoint",
    "s3.path-style-access",
    "gcs.service.host",
    "s3.delete-enabled",
];
const ABOUT_DELETING: &str = "s3.delete";
const ABOUT_FILES: [&str; 5] = [
    "s3.sse.",
    "s3.acl",
    "s3.access-points.",
    "gcs.encryption-key",
    "gcs.decryption-key",
];

/// The part of a LoadTableResult that is about storage.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Access {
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

/// A Catalog with keys or a role of its own uses those, unless it asks for the server's.
fn wants_credentials(config: &Config) -> bool {
    let asked = config
        .properties
        .iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(&format!("header.{DELEGATION}")));
    asked.map_or(!storage::has_identity(&config.properties), |(_, kinds)| {
        kinds.contains("vended-credentials")
    })
}

/// The Catalog's properties under a table's `settings`, as in Java.
fn properties_with(mut settings: Settings, session: &Session, config: &Config) -> Properties {
    settings.retain(|key, _| {
        let is_ours = OURS_TO_SAY.contains(&key.as_str()) && session.properties.get(key).is_some();
        let is_renewed = RENEWED.iter().any(|part| key.contains(part));
        !is_ours && !is_renewed && (wants_credentials(config) || !is_about_identity(key))
    });
    if let Some(region) = settings.get("client.region").cloned() {
        settings.entry("s3.region".to_owned()).or_insert(region);
    }
    config.properties.between(Settings::new(), settings)
}

/// A property that we cannot honour in `directory`, among those whose names have one of these `starts`.
fn refused(properties: &Properties, directory: &Location, starts: &[&str]) -> Option<String> {
    let cloud = match directory.store_id() {
        StoreId::S3 { .. } => "s3.",
        StoreId::Gcs { .. } => "gcs.",
        _ => return None,
    };
    let counts =
        |key: &str| key.starts_with(cloud) && starts.iter().any(|start| key.starts_with(start));
    let found = properties
        .iter()
        .find(|(key, value)| counts(key) && known_properties::refusal(key, value).is_some());
    found.map(|(key, _)| key.to_owned())
}

/// `snapshots` is `all` or `refs`.
pub async fn load(session: &Session, url: &str, snapshots: &str) -> Result<Reply, Error> {
    let delegation = wants_credentials(session.config().await?).then_some("vended-credentials");
    let request = || {
        let request = session.client.get(url).query(&[("snapshots", snapshots)]);
        delegation
            .into_iter()
            .fold(request, |request, kind| request.header(DELEGATION, kind))
    };
    session.authorized(request, exchange::send_repeatable).await
}

impl Access {
    /// Those of the longest prefix, over those for the whole table. As in Java, a prefix is text, and may be just `s3`.
    fn settings_for(&self, directory: &Location) -> Settings {
        let scheme = if matches!(directory.store_id(), StoreId::S3 { .. }) {
            "s3"
        } else {
            directory.scheme()
        };
        let spelled = format!("{scheme}://{}{}/", directory.authority(), directory.path());
        let covers = |found: &&StorageCredential| {
            spelled.starts_with(&found.prefix)
                || Location::parse(&found.prefix).is_ok_and(|prefix| prefix.contains(directory))
        };
        let longest = self
            .storage_credentials
            .iter()
            .flatten()
            .filter(covers)
            .max_by_key(|found| found.prefix.len());
        let all = self
            .config
            .iter()
            .chain(longest.into_iter().flat_map(|found| &found.config));
        all.filter(|(key, _)| is_about_storage(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    fn vended_for(&self, directory: &Location, session: &Session) -> Properties {
        session.properties.replaced_by(self.settings_for(directory))
    }

    /// Has `stores` use them for the table's `directories`, and for each prefix. `url` is the table's.
    /// Returns the property, if any, by which the server rules out deleting as we do it.
    pub async fn lend(
        &self,
        session: &Arc<Session>,
        url: &str,
        mut directories: Vec<Location>,
        stores: &Stores,
    ) -> Result<Option<String>, Error> {
        let (config, mut ban) = (session.config().await?, None);
        directories.extend(
            self.storage_credentials
                .iter()
                .flatten()
                .flat_map(|found| Location::parse(&found.prefix)),
        );
        for directory in directories {
            let settings = self.settings_for(&directory);
            if settings.is_empty() && !config.has_storage_settings {
                continue;
            }
            let properties = properties_with(settings, session, config);
            if let Some(key) = refused(&properties, &directory, &ABOUT_FILES) {
                return Err(Error::new(
                    ErrorKind::UnsupportedTable,
                    format!(
                        "The catalog's server sets {key} for {directory} in a way that we cannot honour. \
                     Change it there, or leave the table out."
                    ),
                ));
            }
            ban = ban.or(refused(&properties, &directory, &[ABOUT_DELETING]));
            let credentials = self.vended_for(&directory, session);
            let (session, url, place) = (session.clone(), url.to_owned(), directory.clone());
            let renew =
                Box::new(move || renew(session.clone(), url.clone(), place.clone()).boxed());
            let vended = wants_credentials(config).then(|| Vended {
                properties: credentials,
                renew,
            });
            stores.lend(&directory, &properties, vended).await?;
        }
        Ok(ban)
    }
}

/// Every server that vends does so with the table, while not all have the endpoint for credentials alone.
async fn renew(
    session: Arc<Session>,
    url: String,
    directory: Location,
) -> Result<Properties, Error> {
    Ok(load(&session, &url, "refs")
        .await?
        .json::<Access>()?
        .vended_for(&directory, &session))
}
