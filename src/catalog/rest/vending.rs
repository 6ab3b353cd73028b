//! The storage settings and credentials that come with a table.

use std::sync::Arc;

use futures::FutureExt;
use serde::Deserialize;

use super::exchange::{self, Reply};
use super::session::{Config, Session, Settings, is_about_storage};
use crate::api::Failure;
use crate::api::location::{Location, StoreId};
use crate::api::properties::{Properties, without_nulls};
use crate::storage::{self, Stores, Vended};

const DELEGATION: &str = "X-Iceberg-Access-Delegation";
const CREDENTIALS: [&str; 5] = ["access-key-id", "secret-access-key", "session-token", "oauth2.token", "sas-token"];
/// These are not renewed, and so they serve as settings.
const LASTING_CREDENTIALS: [&str; 3] = ["adls.account-key", "adls.auth.shared-key.account.key", "adls.token"];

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
    let asked = config.properties.iter().find(|(key, _)| key.eq_ignore_ascii_case(&format!("header.{DELEGATION}")));
    asked.map_or(!storage::has_identity(&config.properties), |(_, kinds)| kinds.contains("vended-credentials"))
}

/// `snapshots` is `all` or `refs`.
pub async fn load(session: &Session, url: &str, snapshots: &str) -> Result<Reply, Failure> {
    let delegation = wants_credentials(session.config().await?).then_some("vended-credentials");
    let request = || {
        let request = session.client.get(url).query(&[("snapshots", snapshots)]);
        delegation.into_iter().fold(request, |request, kind| request.header(DELEGATION, kind))
    };
    session.authorized(request, exchange::send_repeatable).await
}

impl Access {
    /// Those of the longest prefix, over those for the whole table. As in Java, a prefix is text, and may be just `s3`.
    fn settings_for(&self, directory: &Location) -> Settings {
        let scheme = if matches!(directory.store_id(), StoreId::S3 { .. }) { "s3" } else { directory.scheme() };
        let spelled = format!("{scheme}://{}{}/", directory.authority(), directory.path());
        let covers = |found: &&StorageCredential| {
            spelled.starts_with(&found.prefix)
                || Location::parse(&found.prefix).is_ok_and(|prefix| prefix.contains(directory))
        };
        let longest = self.storage_credentials.iter().flatten().filter(covers).max_by_key(|found| found.prefix.len());
        let all = self.config.iter().chain(longest.into_iter().flat_map(|found| &found.config));
        all.filter(|(key, _)| is_about_storage(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    fn vended_for(&self, directory: &Location) -> Properties {
        Properties::default().between(self.settings_for(directory), Settings::new())
    }

    /// Has `stores` use them for the table's `directories`, and for each prefix. `url` is the table's.
    pub async fn lend(
        &self,
        session: &Arc<Session>,
        url: &str,
        mut directories: Vec<Location>,
        stores: &Stores,
    ) -> Result<(), Failure> {
        let config = session.config().await?;
        directories.extend(self.storage_credentials.iter().flatten().flat_map(|found| Location::parse(&found.prefix)));
        for directory in directories {
            let mut settings = self.settings_for(&directory);
            if settings.is_empty() && !config.has_storage_settings {
                continue;
            }
            // Keys come as a whole, or half of ours would meet half of the server's.
            settings.retain(|key, _| !CREDENTIALS.iter().any(|part| key.contains(part)));
            settings.retain(|key, _| wants_credentials(config) || !LASTING_CREDENTIALS.contains(&key.as_str()));
            let (session, url, place) = (session.clone(), url.to_owned(), directory.clone());
            let renew = Box::new(move || renew(session.clone(), url.clone(), place.clone()).boxed());
            let vended = wants_credentials(config).then(|| Vended { properties: self.vended_for(&directory), renew });
            stores.lend(&directory, &config.properties.between(settings, Settings::new()), vended).await?;
        }
        Ok(())
    }
}

/// Every server that vends does so with the table, while not all have the endpoint for credentials alone.
async fn renew(session: Arc<Session>, url: String, directory: Location) -> Result<Properties, Failure> {
    Ok(load(&session, &url, "refs").await?.json::<Access>()?.vended_for(&directory))
}
