//! A client of the Iceberg REST catalog protocol.

mod auth;
mod exchange;
mod listing;
mod session;
mod vending;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use self::exchange::Delivery;
use self::session::{Session, Settings};
use self::vending::Access;
use super::listing::Contents;
use super::metastore::unsent;
use super::request::{Answer, Protocol, Request};
use super::{Catalog, metadata_pointer};
use crate::api;
use crate::api::properties::{Properties, without_nulls};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::metadata::{PATH_PROPERTIES, TableMetadata};
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

pub struct RestCatalog(Arc<Session>);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadResponse<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
    #[serde(default, deserialize_with = "without_nulls")]
    config: Settings,
}

/// A UUID of version 7, as the protocol asks. It is the same for each copy of `request` while the server honours it.
fn idempotency_key(request: &Request, made_ms: i64, lifetime: Duration) -> String {
    let now_ms = host::utc_now().timestamp_millis();
    let is_alive = i128::from(now_ms) - i128::from(made_ms) < lifetime.as_millis().cast_signed();
    let millis = if is_alive { made_ms } else { now_ms };
    let digest = Sha256::digest(serde_json::json!([request, millis]).to_string());
    let random = digest.first_chunk().unwrap_or(&[0; 10]);
    uuid::Builder::from_unix_timestamp_millis(millis.cast_unsigned(), random)
        .into_uuid()
        .to_string()
}

impl RestCatalog {
    pub fn new(spec: &api::RestCatalog, properties: &Properties) -> Result<Self, Error> {
        Session::new(spec, properties).map(Arc::new).map(Self)
    }

    /// If one cannot be made, registering says why.
    async fn create_namespaces(&self, namespace: &[String]) -> Result<(), Error> {
        let url = format!("{}/namespaces", self.0.config().await?.base);
        for levels in (1..=namespace.len()).map(|depth| &namespace[..depth]) {
            if self
                .0
                .get(&self.0.namespace_url(levels).await?, &[])
                .await?
                .status
                == StatusCode::NOT_FOUND
            {
                let body = serde_json::json!({"namespace": levels, "properties": {}});
                self.0
                    .authorized(
                        || self.0.client.post(&url).json(&body),
                        exchange::send_repeatable,
                    )
                    .await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        self.0.config().await.map(drop)
    }

    async fn list(&self, namespace: &[String], _stores: &Stores) -> Result<Contents, Error> {
        listing::contents(&self.0, namespace).await
    }

    fn protocol(&self) -> Protocol {
        Protocol::Update
    }

    async fn send(
        &self,
        table: &Identifier,
        _base: &str,
        request: &Request,
        _stores: &Stores,
    ) -> Answer {
        let (body, made_ms) = match request {
            Request::Update { body, made_ms, .. } => (body.clone(), *made_ms),
            Request::Register { file, made_ms, .. } => (
                serde_json::json!({"name": table.name, "metadata-location": file}),
                *made_ms,
            ),
            _ => return Answer::wrong_protocol(),
        };
        let url = async {
            if let Request::Update { .. } = request {
                return self.0.table_url(table).await;
            }
            self.create_namespaces(&table.namespace).await?;
            Ok(self.0.namespace_url(&table.namespace).await? + "/register")
        };
        let post = async {
            let url = url.await?;
            // With it, the server answers a copy that some proxy resends as it answered the first.
            let key = self
                .0
                .config()
                .await?
                .key_lifetime
                .map(|lifetime| idempotency_key(request, made_ms, lifetime));
            let post = || {
                key.iter()
                    .fold(self.0.client.post(&url).json(&body), |post, key| {
                        post.header("Idempotency-Key", key)
                    })
            };
            self.0.commit(&url, post).await
        };
        match post.await {
            Err(error) if error.delivery == Delivery::NotSent => unsent(error.into()),
            Err(error) => Answer::Unclear(error.error.to_string().trim_end_matches('.').to_owned()),
            Ok(reply) => match reply.status.as_u16() {
                // A gateway's page of its own can come with 200 too.
                200 if reply.json::<LoadResponse>().is_ok() => Answer::Accepted,
                409 => Answer::Conflict(reply.complaint()),
                400 | 401 | 403 | 404 | 405 | 406 | 413 | 419 | 422 => {
                    Answer::Rejected(reply.complaint())
                }
                _ => Answer::Unclear(reply.complaint()),
            },
        }
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let url = self.0.table_url(table).await?;
        // With `refs`, staged and older snapshots are left out, and their files would look orphaned.
        let answer = vending::load(&self.0, &url, "all").await?;
        if answer.status == StatusCode::NOT_FOUND {
            let advice = "Check the Table's identifier and the Catalog's warehouse";
            return Err(Error::new(
                ErrorKind::TableNotFound,
                format!("The catalog has no table {table}. {advice}."),
            ));
        }
        let response: LoadResponse = answer.json()?;
        self.0
            .note_table_token(&url, response.config.get("token").cloned())
            .await;
        let file = metadata_pointer(response.metadata_location.as_deref(), table)?;
        let mut metadata = TableMetadata::parse(response.metadata.get().as_bytes())
            .map_err(|error| error.in_file(&file))?;
        let named = PATH_PROPERTIES
            .iter()
            .filter_map(|key| metadata.properties.get(*key))
            .chain([&metadata.location]);
        let mut directories: Vec<Location> = named.flat_map(|text| Location::parse(text)).collect();
        directories.extend(
            file.parent()
                .filter(|folder| !directories.iter().any(|known| known.contains(folder))),
        );
        let deletion_ban = answer
            .json::<Access>()?
            .lend(&self.0, &url, directories, stores)
            .await?;
        // A server re-encodes the metadata and drops what it does not know, such as partition statistics.
        metadata.unite(TableMetadata::parse_file(
            &file,
            &stores.read(&file).await?,
        )?);
        let mut loaded = IcebergTable::new(file, metadata)?;
        loaded.deletion_ban = deletion_ban;
        Ok(loaded)
    }
}
