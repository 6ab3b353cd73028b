//! A client of the Iceberg REST catalog protocol.

mod auth;
mod exchange;
mod listing;
mod session;
mod vending;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::exchange::{AUTHENTICATION_TIMEOUT, Delivery, Reply, Resend, SendError};
use self::session::{Session, Settings};
use self::vending::{Snapshots, StorageAccess};
use super::listing::NamespaceContents;
use super::request::{CatalogResponse, CommitApi, IdempotencySeed, UpdateCatalog, UpdateRequest};
use super::{Catalog, parse_pointer};
use crate::api;
use crate::api::properties::{Properties, without_nulls};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::metadata::{PATH_PROPERTIES, TableMetadata};
use crate::iceberg::table::IcebergTable;
use crate::storage::{StoreLeases, Stores};

const REGISTER_ENDPOINT: &str = "POST /v1/{prefix}/namespaces/{namespace}/register";
const UPDATE_ENDPOINT: &str = "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}";

pub struct RestCatalog {
    session: Arc<Session>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadTableResult<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
    #[serde(default, deserialize_with = "without_nulls")]
    config: Settings,
}

/// Derives a request's idempotency key, which the protocol requires to be a UUID of version 7.
///
/// Every copy of the request has the same key for as long as the server honours that key.
fn idempotency_key(seed: &IdempotencySeed, lifetime: Duration) -> String {
    let now_ms = host::utc_now().timestamp_millis();
    let age_ms = i128::from(now_ms) - i128::from(seed.made_ms);
    let key_time_ms = if age_ms < lifetime.as_millis().cast_signed() {
        seed.made_ms
    } else {
        now_ms
    };
    let digest = Sha256::digest(json!([seed.request, key_time_ms]).to_string());
    let random_bytes = digest.first_chunk().unwrap_or(&[0; 10]);
    uuid::Builder::from_unix_timestamp_millis(key_time_ms.cast_unsigned(), random_bytes)
        .into_uuid()
        .to_string()
}

/// Interprets the result of the last copy of a commit. It says nothing about an earlier copy that
/// was throttled, which a proxy may have delivered.
fn response_to_commit(result: Result<Reply, SendError>, was_throttled: bool) -> CatalogResponse {
    match response_to_one_copy(result) {
        CatalogResponse::Accepted => CatalogResponse::Accepted,
        response if was_throttled => CatalogResponse::Inconclusive(response.into_explanation()),
        response => response,
    }
}

fn response_to_one_copy(result: Result<Reply, SendError>) -> CatalogResponse {
    let reply = match result {
        Ok(reply) => reply,
        Err(SendError { delivery, error }) => {
            return match delivery {
                Delivery::NotSent => CatalogResponse::not_sent(error),
                Delivery::Unknown => CatalogResponse::Inconclusive(error.into()),
            };
        }
    };
    match reply.status {
        // The body is checked because a gateway may return a page of its own with this status.
        StatusCode::OK if reply.json::<LoadTableResult>().is_ok() => CatalogResponse::Accepted,
        StatusCode::CONFLICT => CatalogResponse::Conflict(reply.describe().into()),
        status if is_rejection(status) => CatalogResponse::Rejected(reply.describe().into()),
        _ => CatalogResponse::Inconclusive(reply.describe().into()),
    }
}

/// Returns true for the statuses which mean that the server has refused a commit for good.
fn is_rejection(status: StatusCode) -> bool {
    status.as_u16() == AUTHENTICATION_TIMEOUT
        || matches!(
            status,
            StatusCode::BAD_REQUEST
                | StatusCode::UNAUTHORIZED
                | StatusCode::FORBIDDEN
                | StatusCode::NOT_FOUND
                | StatusCode::METHOD_NOT_ALLOWED
                | StatusCode::NOT_ACCEPTABLE
                | StatusCode::PAYLOAD_TOO_LARGE
                | StatusCode::UNPROCESSABLE_ENTITY
        )
}

/// Returns the same request with an update for each snapshot to remove, or `None` if it has no
/// update that removes several.
///
/// Servers before Iceberg 1.9 take only that form. It is not the first choice, because a server
/// walks all snapshots for each update.
fn with_single_removals(body: &Value) -> Option<Value> {
    let updates = body["updates"].as_array()?;
    let mut single_updates = Vec::new();
    for update in updates {
        match update["snapshot-ids"].as_array() {
            Some(ids) => {
                let removal = |id| json!({"action": update["action"], "snapshot-ids": [id]});
                single_updates.extend(ids.iter().map(removal));
            }
            None => single_updates.push(update.clone()),
        }
    }
    (single_updates.len() > updates.len())
        .then(|| json!({"requirements": body["requirements"], "updates": single_updates}))
}

/// Returns the directories in which a table keeps its files. `file` is its metadata file.
fn table_directories(metadata: &TableMetadata, file: &Location) -> Vec<Location> {
    let mut directories: Vec<Location> = PATH_PROPERTIES
        .iter()
        .filter_map(|key| metadata.properties.get(*key))
        .chain([&metadata.location])
        .filter_map(|text| Location::parse(text).ok())
        .collect();
    if let Some(folder) = file.parent()
        && !directories.iter().any(|known| known.contains(&folder))
    {
        directories.push(folder);
    }
    directories
}

impl RestCatalog {
    pub fn new(spec: &api::RestCatalog, properties: &Properties) -> Result<Self, Error> {
        let session = Arc::new(Session::new(spec, properties)?);
        Ok(Self { session })
    }

    /// Creates each missing level of a namespace.
    ///
    /// The server's replies are ignored. If the namespace is still missing, registering the table
    /// reports that.
    async fn create_namespace_if_missing(&self, namespace: &[String]) -> Result<(), Error> {
        let session = &self.session;
        let namespaces_url = session.namespaces_url().await?;
        for depth in 1..=namespace.len() {
            let levels = &namespace[..depth];
            let url = session.namespace_url(levels).await?;
            if session.get(&url, &[]).await?.status == StatusCode::NOT_FOUND {
                let body = json!({"namespace": levels, "properties": {}});
                let request = || session.client.post(&namespaces_url).json(&body);
                session
                    .send_authorized(request, Resend::AfterAnyTrouble)
                    .await?;
            }
        }
        Ok(())
    }

    async fn post_commit(
        &self,
        url: &str,
        body: &Value,
        seed: &IdempotencySeed,
        was_throttled: &AtomicBool,
    ) -> Result<Reply, SendError> {
        let session = &self.session;
        // If a proxy repeats the request, the key makes the server repeat its first reply.
        let lifetime = session.config().await?.idempotency_key_lifetime;
        let key = lifetime.map(|lifetime| idempotency_key(seed, lifetime));
        let request = || {
            let request = session.client.post(url).json(body);
            match &key {
                Some(key) => request.header("Idempotency-Key", key),
                None => request,
            }
        };
        let resend = Resend::IfThrottled(was_throttled);
        session.send_commit(url, request, resend).await
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        self.session.config().await.map(drop)
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let session = &self.session;
        let url = session.table_url(table).await?;
        // Without all snapshots, the files of staged and older ones would look like orphans.
        let reply = vending::load_table(session, &url, Snapshots::All).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(Error::new(
                ErrorKind::TableNotFound,
                format!("The catalog has no table {table}."),
            )
            .with_hint("Check the Table's identifier and the Catalog's warehouse."));
        }
        let result: LoadTableResult = reply.json()?;
        session
            .set_table_token(&url, result.config.get("token").cloned())
            .await;
        let file = parse_pointer(result.metadata_location.as_deref(), table)?;
        let mut metadata = TableMetadata::parse(result.metadata.get().as_bytes())
            .map_err(|error| error.in_file(&file))?;
        let directories = table_directories(&metadata, &file);
        let access: StorageAccess = reply.json()?;
        let leases = StoreLeases::default();
        let deletion_ban = access
            .register_with_stores(session, &url, directories, stores, &leases)
            .await?;
        // A server encodes the metadata anew, and drops what it does not know, such as partition
        // statistics. So the file is read too.
        let content = stores.read_metadata_file(&file).await;
        let content = content.map_err(|error| access.explain_read_error(error))?;
        let stored_metadata = TableMetadata::parse_file(&file, &content)?;
        metadata.merge_references(stored_metadata);
        let mut loaded = IcebergTable::new(file, metadata)?;
        loaded.deletion_ban = deletion_ban;
        loaded.store_leases = leases;
        loaded.keep_content_if_small(content);
        Ok(loaded)
    }

    async fn list(
        &self,
        namespace: &[String],
        _stores: &Stores,
    ) -> Result<NamespaceContents, Error> {
        listing::list_namespace(&self.session, namespace).await
    }

    async fn rename(
        &self,
        from: &Identifier,
        to: &Identifier,
        _file: &str,
        _stores: &Stores,
    ) -> Result<(), Error> {
        self.create_namespace_if_missing(&to.namespace).await?;
        let session = &self.session;
        let url = session.rename_url().await?;
        let describe =
            |table: &Identifier| json!({"namespace": table.namespace, "name": table.name});
        let body = json!({"source": describe(from), "destination": describe(to)});
        let request = || session.client.post(&url).json(&body);
        let reply = session
            .send_authorized(request, Resend::IfThrottled(&AtomicBool::new(false)))
            .await?;
        if reply.status.is_success() {
            return Ok(());
        }
        CatalogResponse::Inconclusive(reply.describe().into()).into_rename_result()
    }

    fn commit_api(&self) -> Option<CommitApi<'_>> {
        Some(CommitApi::Update(self))
    }
}

#[async_trait]
impl UpdateCatalog for RestCatalog {
    async fn check_supports(&self, request: UpdateRequest) -> Result<(), Error> {
        let endpoint = match request {
            UpdateRequest::Update => UPDATE_ENDPOINT,
            UpdateRequest::Register => REGISTER_ENDPOINT,
        };
        let endpoints = self.session.config().await?.endpoints.as_ref();
        if endpoints.is_none_or(|listed| listed.iter().any(|listed| listed == endpoint)) {
            return Ok(());
        }
        let message = format!("The target's catalog does not support the endpoint {endpoint}.");
        Err(Error::new(ErrorKind::UnsupportedTable, message)
            .with_hint("Choose a catalog that can register and update tables."))
    }

    async fn update(
        &self,
        table: &Identifier,
        body: &Value,
        seed: &IdempotencySeed,
    ) -> CatalogResponse {
        let was_throttled = AtomicBool::new(false);
        let post = async {
            let url = self.session.table_url(table).await?;
            let reply = self.post_commit(&url, body, seed, &was_throttled).await?;
            if reply.status == StatusCode::BAD_REQUEST
                && let Some(body) = with_single_removals(body)
            {
                // An idempotency key must not be used for two different requests.
                let seed = IdempotencySeed {
                    request: json!([seed.request, "single removals"]),
                    made_ms: seed.made_ms,
                };
                let result = self.post_commit(&url, &body, &seed, &was_throttled).await;
                // The first request has arrived, even if this one was not sent.
                return result.or_else(|failed| match failed.delivery {
                    Delivery::NotSent => Ok(reply),
                    Delivery::Unknown => Err(failed),
                });
            }
            Ok(reply)
        };
        response_to_commit(post.await, was_throttled.into_inner())
    }

    async fn register(
        &self,
        table: &Identifier,
        file: &str,
        seed: &IdempotencySeed,
    ) -> CatalogResponse {
        let was_throttled = AtomicBool::new(false);
        let post = async {
            self.create_namespace_if_missing(&table.namespace).await?;
            let url = self.session.namespace_url(&table.namespace).await? + "/register";
            let body = json!({"name": table.name, "metadata-location": file});
            self.post_commit(&url, &body, seed, &was_throttled).await
        };
        response_to_commit(post.await, was_throttled.into_inner())
    }
}
