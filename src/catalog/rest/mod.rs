//! A client of the Iceberg REST catalog protocol.

mod auth;
mod exchange;

use std::collections::BTreeMap;

use async_trait::async_trait;
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use self::auth::Auth;
use self::exchange::Reply;
use super::request::{Answer, Protocol, Request};
use super::{Catalog, LoadedTable, metadata_pointer};
use crate::api::identifier::Identifier;
use crate::api::properties::Properties;
use crate::api::{self, Failure, Reason};
use crate::iceberg::metadata::TableMetadata;
use crate::storage::{Stores, http};

pub struct RestCatalog {
    client: reqwest::Client,
    /// Without a trailing slash.
    uri: String,
    warehouse: Option<String>,
    properties: Properties,
    auth: Auth,
    routes: OnceCell<Routes>,
}

/// What the server's configuration says about its paths.
struct Routes {
    base: String,
    /// Already URL-encoded.
    namespace_separator: String,
}

#[derive(Deserialize)]
struct ConfigResponse {
    defaults: Option<BTreeMap<String, Option<String>>>,
    overrides: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadResponse<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
}

impl RestCatalog {
    pub fn new(spec: &api::RestCatalog, properties: &Properties) -> Result<Self, Failure> {
        let uri = spec.uri.trim_end_matches('/').to_owned();
        Ok(Self {
            client: http::client()?,
            auth: Auth::new(&uri, properties)?,
            uri,
            warehouse: spec.warehouse.clone().or(properties.get("warehouse").map(str::to_owned)),
            properties: properties.clone(),
            routes: OnceCell::new(),
        })
    }

    /// A request whose token is rejected has not been acted on, so it goes once more with a new one.
    async fn authorized<F: Future<Output = Result<Reply, Failure>>>(
        &self,
        request: impl Fn() -> RequestBuilder,
        send: fn(RequestBuilder) -> F,
    ) -> Result<Reply, Failure> {
        let signed = |token: &Option<String>| token.iter().fold(request(), RequestBuilder::bearer_auth);
        let token = self.auth.token(&self.client, None).await?;
        let reply = send(signed(&token)).await?;
        if reply.token_was_rejected() && self.auth.can_renew() {
            return send(signed(&self.auth.token(&self.client, token.as_deref()).await?)).await;
        }
        Ok(reply)
    }

    async fn get(&self, url: &str, query: &[(&str, &str)]) -> Result<Reply, Failure> {
        self.authorized(|| self.client.get(url).query(query), exchange::send_repeatable).await
    }

    async fn namespace_url(&self, namespace: &[String]) -> Result<String, Failure> {
        let routes = self.routes().await?;
        let levels: Vec<String> = namespace.iter().map(|level| http::encode(level)).collect();
        Ok(format!("{}/namespaces/{}", routes.base, levels.join(&routes.namespace_separator)))
    }

    async fn table_url(&self, table: &Identifier) -> Result<String, Failure> {
        Ok(format!("{}/tables/{}", self.namespace_url(&table.namespace).await?, http::encode(&table.name)))
    }

    /// If one cannot be made, registering says why.
    async fn create_namespaces(&self, namespace: &[String]) -> Result<(), Failure> {
        let url = format!("{}/namespaces", self.routes().await?.base);
        for levels in (1..=namespace.len()).map(|depth| &namespace[..depth]) {
            if self.get(&self.namespace_url(levels).await?, &[]).await?.status == StatusCode::NOT_FOUND {
                let body = serde_json::json!({"namespace": levels, "properties": {}});
                self.authorized(|| self.client.post(&url).json(&body), exchange::send_repeatable).await?;
            }
        }
        Ok(())
    }

    async fn routes(&self) -> Result<&Routes, Failure> {
        let fetch = async || {
            let query = self.warehouse.as_deref().map(|warehouse| ("warehouse", warehouse));
            let answer = self.get(&format!("{}/v1/config", self.uri), query.as_slice()).await?;
            let config: ConfigResponse = answer.json()?;
            let setting = |key: &str| {
                let from = |map: &Option<BTreeMap<String, Option<String>>>| map.as_ref()?.get(key)?.clone();
                from(&config.overrides).or(self.properties.get(key).map(str::to_owned)).or(from(&config.defaults))
            };
            let base = format!("{}/v1/{}", self.uri, setting("prefix").unwrap_or_default().trim_matches('/'));
            Ok(Routes {
                base: base.trim_end_matches('/').to_owned(),
                namespace_separator: setting("namespace-separator").unwrap_or_else(|| "%1F".to_owned()),
            })
        };
        self.routes.get_or_try_init(fetch).await
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Failure> {
        self.routes().await.map(drop)
    }

    fn protocol(&self) -> Protocol {
        Protocol::Update
    }

    async fn send(&self, table: &Identifier, _base: &str, request: &Request, _stores: &Stores) -> Answer {
        let body = match request {
            Request::Update { body, .. } => body.clone(),
            Request::Register { file, .. } => serde_json::json!({"name": table.name, "metadata-location": file}),
            _ => return Answer::wrong_protocol(),
        };
        let url = async {
            if let Request::Update { .. } = request {
                return self.table_url(table).await;
            }
            self.create_namespaces(&table.namespace).await?;
            Ok(self.namespace_url(&table.namespace).await? + "/register")
        };
        let post = async {
            let url = url.await?;
            self.authorized(|| self.client.post(&url).json(&body), exchange::send_once).await
        };
        match post.await {
            Err(failure) => Answer::Unclear(failure.message.trim_end_matches('.').to_owned()),
            Ok(reply) => match reply.status.as_u16() {
                // A gateway's page of its own can come with 200 too.
                200 if reply.json::<LoadResponse>().is_ok() => Answer::Accepted,
                409 => Answer::Conflict(reply.complaint()),
                400 | 401 | 403 | 404 | 405 | 406 | 413 | 419 | 422 => Answer::Rejected(reply.complaint()),
                _ => Answer::Unclear(reply.complaint()),
            },
        }
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<LoadedTable, Failure> {
        let url = self.table_url(table).await?;
        // With `refs`, staged and older snapshots are left out, and their files would look orphaned.
        let answer = self.get(&url, &[("snapshots", "all")]).await?;
        if answer.status == StatusCode::NOT_FOUND {
            let advice = "Check the Table's identifier and the Catalog's warehouse";
            return Err(Reason::TableNotFound.because(format!("The catalog has no table {table}. {advice}.")));
        }
        let response: LoadResponse = answer.json()?;
        let file = metadata_pointer(response.metadata_location.as_deref(), table)?;
        let mut metadata =
            TableMetadata::parse(response.metadata.get().as_bytes()).map_err(|error| error.in_file(&file))?;
        // A server re-encodes the metadata and drops what it does not know, such as partition statistics.
        metadata.unite(TableMetadata::parse_file(&file, &stores.read(&file).await?)?);
        LoadedTable::new(file, metadata)
    }
}
