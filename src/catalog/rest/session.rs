//! Authorised requests to one REST catalog, and what its configuration says.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use k8s_openapi::jiff::{Span, SpanRelativeTo};
use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use super::auth::Auth;
use super::exchange::{self, Reply, SendError};
use crate::api::properties::{Properties, without_nulls};
use crate::api::{self, validate};
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind};
use crate::storage::aws::{self, Signer};
use crate::storage::{self, http};

pub struct Session {
    pub client: reqwest::Client,
    /// Without a trailing slash.
    uri: String,
    warehouse: Option<String>,
    /// The Catalog's own.
    pub properties: Properties,
    headers: HeaderMap,
    auth: Auth,
    signer: Option<Signer>,
    config: OnceCell<Config>,
    /// The tokens that came with tables, by the table's URL.
    table_tokens: Mutex<HashMap<String, String>>,
}

pub struct Config {
    /// With the prefix, and without a trailing slash.
    pub base: String,
    /// Ours, between the server's defaults and its overrides.
    pub properties: Properties,
    /// Whether the server has said anything of storage.
    pub has_storage_settings: bool,
    /// For how long an idempotency key may be used again, if the server takes them.
    pub key_lifetime: Option<Duration>,
    headers: HeaderMap,
}

pub type Settings = BTreeMap<String, String>;

pub fn is_about_storage(key: &str) -> bool {
    ["s3.", "client.", "gcs.", "adls."]
        .iter()
        .any(|start| key.starts_with(start))
}

/// Whether a setting says who to be in a store. They come as a whole, or half of ours would meet half of the server's.
pub fn is_about_identity(key: &str) -> bool {
    let parts = [
        "access-key",
        "token",
        "account-key",
        "account.key",
        "client-secret",
        "role",
        "connection-string",
    ];
    is_about_storage(key) && parts.iter().any(|part| key.contains(part))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ConfigResponse {
    #[serde(default, deserialize_with = "without_nulls")]
    defaults: Settings,
    #[serde(default, deserialize_with = "without_nulls")]
    overrides: Settings,
    idempotency_key_lifetime: Option<String>,
}

fn iso_duration(text: &str) -> Option<Duration> {
    text.parse::<Span>()
        .ok()?
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .ok()?
        .try_into()
        .ok()
}

fn headers_of(properties: &Properties) -> Result<HeaderMap, Error> {
    let header = |(name, value): (&str, &str)| {
        HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value).ok())
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidSpec,
                    format!(
                        "The property header.{name} is no HTTP header: check its name and value."
                    ),
                )
            })
    };
    properties
        .iter()
        .filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value)))
        .map(header)
        .collect()
}

fn signer_of(properties: &Properties) -> Result<Option<Signer>, Error> {
    let is_named = properties
        .get("rest.auth.type")
        .is_some_and(|kind| kind.eq_ignore_ascii_case("sigv4"));
    if !is_named && properties.parsed("rest.sigv4-enabled", "true or false")? != Some(true) {
        return Ok(None);
    }
    let plain = |key: &str| {
        let text = properties.get(key).map(validate::region).transpose();
        text.map_err(|_| {
            Error::new(
                ErrorKind::InvalidSpec,
                format!("The property {key} must be letters, digits and hyphens."),
            )
        })
    };
    Ok(Some(Signer {
        credentials: aws::credentials(properties, "rest")?,
        service: plain("rest.signing-name")?.unwrap_or_else(|| "execute-api".to_owned()),
        region: plain("rest.signing-region")?
            .map_or_else(|| aws::region(properties, "client"), Ok)?,
    }))
}

impl Session {
    pub fn new(spec: &api::RestCatalog, properties: &Properties) -> Result<Self, Error> {
        let uri = spec.uri.trim_end_matches('/').to_owned();
        Ok(Self {
            client: http::client(properties)?,
            auth: Auth::new(&uri, properties)?,
            uri,
            warehouse: spec
                .warehouse
                .clone()
                .or(properties.get("warehouse").map(str::to_owned)),
            properties: properties.clone(),
            headers: headers_of(properties)?,
            signer: signer_of(properties)?,
            config: OnceCell::new(),
            table_tokens: Mutex::default(),
        })
    }

    async fn dressed(
        &self,
        request: RequestBuilder,
        token: Option<&str>,
    ) -> Result<RequestBuilder, Error> {
        let request = request.headers(
            self.config
                .get()
                .map_or(&self.headers, |config| &config.headers)
                .clone(),
        );
        let request = token.into_iter().fold(request, RequestBuilder::bearer_auth);
        let Some(signer) = &self.signer else {
            return Ok(request);
        };
        let (client, request) = request.build_split();
        let mut request =
            request.map_err(|error| Error::new(ErrorKind::InvalidSpec, http::describe(&error)))?;
        // As Java does, since the signature takes that header.
        if let Some(bearer) = request.headers_mut().remove(AUTHORIZATION) {
            request
                .headers_mut()
                .insert("original-authorization", bearer);
        }
        signer.sign(&mut request).await?;
        Ok(RequestBuilder::from_parts(client, request))
    }

    /// A request whose token is rejected has not been acted on, so it goes once more with a new one.
    pub async fn authorized<E: From<Error>, F: Future<Output = Result<Reply, E>>>(
        &self,
        request: impl Fn() -> RequestBuilder,
        send: fn(RequestBuilder) -> F,
    ) -> Result<Reply, E> {
        let token = self.auth.token(&self.client, None).await?;
        let reply = send(self.dressed(request(), token.as_deref()).await?).await?;
        if reply.token_was_rejected() && self.auth.can_renew() {
            let token = self.auth.token(&self.client, token.as_deref()).await?;
            return send(self.dressed(request(), token.as_deref()).await?).await;
        }
        Ok(reply)
    }

    pub async fn note_table_token(&self, url: &str, token: Option<String>) {
        token
            .iter()
            .for_each(|token| self.properties.secrets().add(token));
        let mut tokens = self.table_tokens.lock().await;
        match token {
            Some(token) => tokens.insert(url.to_owned(), token),
            None => tokens.remove(url),
        };
    }

    /// Sends a commit to `url`, with the token that came with that table, unless there is none or it has expired.
    pub async fn commit(
        &self,
        url: &str,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Reply, SendError> {
        let token = self.table_tokens.lock().await.get(url).cloned();
        if token.is_some() {
            let reply =
                exchange::send_once(self.dressed(request(), token.as_deref()).await?).await?;
            if !reply.token_was_rejected() {
                return Ok(reply);
            }
        }
        self.authorized(request, exchange::send_once).await
    }

    pub async fn get(&self, url: &str, query: &[(&str, &str)]) -> Result<Reply, Error> {
        self.authorized(
            || self.client.get(url).query(query),
            exchange::send_repeatable,
        )
        .await
    }

    /// URL-encoded.
    pub async fn spell_namespace(&self, namespace: &[String]) -> Result<String, Error> {
        // It is URL-encoded already.
        let separator = self
            .config()
            .await?
            .properties
            .get("namespace-separator")
            .unwrap_or("%1F");
        Ok(Vec::from_iter(namespace.iter().map(|level| http::encode(level))).join(separator))
    }

    pub async fn namespace_url(&self, namespace: &[String]) -> Result<String, Error> {
        Ok(format!(
            "{}/namespaces/{}",
            self.config().await?.base,
            self.spell_namespace(namespace).await?
        ))
    }

    pub async fn table_url(&self, table: &Identifier) -> Result<String, Error> {
        Ok(format!(
            "{}/tables/{}",
            self.namespace_url(&table.namespace).await?,
            http::encode(&table.name)
        ))
    }

    pub async fn config(&self) -> Result<&Config, Error> {
        let fetch = async || {
            let query = self
                .warehouse
                .as_deref()
                .map(|warehouse| ("warehouse", warehouse));
            let answer = self
                .get(&format!("{}/v1/config", self.uri), query.as_slice())
                .await?;
            let ConfigResponse {
                mut defaults,
                overrides,
                idempotency_key_lifetime,
            } = answer.json()?;
            defaults.retain(|key, _| {
                !(is_about_identity(key) && storage::has_identity(&self.properties))
            });
            let has_storage_settings = defaults
                .keys()
                .chain(overrides.keys())
                .any(|key| is_about_storage(key));
            let uri = overrides
                .get("uri")
                .filter(|uri| validate::http_url(uri).is_ok())
                .unwrap_or(&self.uri)
                .clone();
            let properties = self.properties.between(defaults, overrides);
            let base = format!(
                "{}/v1/{}",
                uri.trim_end_matches('/'),
                properties
                    .get("prefix")
                    .unwrap_or_default()
                    .trim_matches('/')
            );
            Ok(Config {
                base: base.trim_end_matches('/').to_owned(),
                headers: headers_of(&properties)?,
                properties,
                has_storage_settings,
                key_lifetime: idempotency_key_lifetime
                    .map(|text| iso_duration(&text).unwrap_or_default()),
            })
        };
        self.config.get_or_try_init(fetch).await
    }
}
