//! Authenticates the requests to one REST catalog, and holds the server's configuration.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use k8s_openapi::jiff::{Span, SpanRelativeTo};
use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use super::auth::Auth;
use super::exchange::{self, Reply, Resend, SendError};
use crate::api::properties::{Properties, without_nulls};
use crate::api::{self, validate};
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind};
use crate::storage::aws::{self, Signer};
use crate::storage::retry::{RetryPolicy, Server};
use crate::storage::{self, http};

/// The protocol's default separator of namespace levels, in its URL-encoded form.
const DEFAULT_NAMESPACE_SEPARATOR: &str = "%1F";

pub struct Session {
    pub client: reqwest::Client,
    /// The configured URI, without a trailing slash.
    uri: String,
    warehouse: Option<String>,
    /// The Catalog's own properties, without any from the server.
    pub properties: Properties,
    /// The headers to send until the server's configuration is known.
    headers: HeaderMap,
    auth: Auth,
    policy: RetryPolicy,
    signer: Option<Signer>,
    config: OnceCell<Config>,
    /// The tokens that the server has returned with tables, by each table's URL.
    table_tokens: Mutex<HashMap<String, String>>,
}

/// The Catalog's configuration, combined with the server's.
pub struct Config {
    /// The URL that all resources start with. It includes the prefix, and has no trailing slash.
    base_url: String,
    /// The Catalog's properties. They override the server's defaults, but not its overrides.
    pub properties: Properties,
    /// Whether the server's configuration contains any storage setting.
    pub has_storage_settings: bool,
    /// How long an idempotency key may be reused. It is `None` if the server takes no keys.
    pub idempotency_key_lifetime: Option<Duration>,
    /// The endpoints that the server supports, if it lists them.
    pub endpoints: Option<Vec<String>>,
    headers: HeaderMap,
}

pub type Settings = BTreeMap<String, String>;

pub fn is_storage_setting(key: &str) -> bool {
    ["s3.", "client.", "gcs.", "adls."]
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

/// Returns true for a setting that is part of a storage identity, such as a key or a role.
///
/// These settings are taken either all from the Catalog or all from the server. A mixture would
/// pair one's key id with the other's secret.
pub fn is_identity_setting(key: &str) -> bool {
    let parts = [
        "access-key",
        "token",
        "account-key",
        "account.key",
        "client-secret",
        "role",
        "connection-string",
    ];
    is_storage_setting(key) && parts.iter().any(|part| key.contains(part))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ConfigResponse {
    #[serde(default, deserialize_with = "without_nulls")]
    defaults: Settings,
    #[serde(default, deserialize_with = "without_nulls")]
    overrides: Settings,
    idempotency_key_lifetime: Option<String>,
    endpoints: Option<Vec<String>>,
}

fn parse_iso_duration(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    duration.try_into().ok()
}

/// Returns the headers that the `header.*` properties define.
fn headers_of(properties: &Properties) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    for (key, value) in properties.iter() {
        let Some(name) = key.strip_prefix("header.") else {
            continue;
        };
        let invalid = || {
            Error::new(
                ErrorKind::InvalidSpec,
                format!("The property {key} is not a valid HTTP header."),
            )
            .with_hint("Check its name and value.")
        };
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        headers.append(name, value);
    }
    Ok(headers)
}

/// Returns a signer if the properties ask for AWS Signature Version 4.
fn signer_of(properties: &Properties) -> Result<Option<Signer>, Error> {
    let is_auth_type = properties
        .get("rest.auth.type")
        .is_some_and(|name| name.eq_ignore_ascii_case("sigv4"));
    if !is_auth_type && properties.parsed("rest.sigv4-enabled", "true or false")? != Some(true) {
        return Ok(None);
    }
    let validated_name = |key: &str| {
        let name = properties.get(key).map(validate::region).transpose();
        name.map_err(|_| {
            Error::new(
                ErrorKind::InvalidSpec,
                format!("The property {key} must consist of letters, digits and hyphens."),
            )
        })
    };
    Ok(Some(Signer {
        credentials: aws::credentials(properties, "rest")?,
        service: validated_name("rest.signing-name")?.unwrap_or_else(|| "execute-api".to_owned()),
        region: match validated_name("rest.signing-region")? {
            Some(region) => region,
            None => aws::region(properties, "client")?,
        },
    }))
}

impl Session {
    pub fn new(spec: &api::RestCatalog, properties: &Properties) -> Result<Self, Error> {
        let uri = spec.uri.trim_end_matches('/').to_owned();
        let headers = headers_of(properties)?;
        Ok(Self {
            client: http::client(properties)?,
            auth: Auth::new(&uri, &headers, properties)?,
            policy: RetryPolicy::new(Server::new("the REST catalog"), properties)?,
            uri,
            warehouse: spec
                .warehouse
                .clone()
                .or(properties.get("warehouse").map(str::to_owned)),
            properties: properties.clone(),
            headers,
            signer: signer_of(properties)?,
            config: OnceCell::new(),
            table_tokens: Mutex::default(),
        })
    }

    /// Adds the configured headers, the bearer token and the signature to a request.
    async fn with_auth_headers(
        &self,
        request: RequestBuilder,
        token: Option<&str>,
    ) -> Result<RequestBuilder, Error> {
        let headers = match self.config.get() {
            Some(config) => &config.headers,
            None => &self.headers,
        };
        let mut request = request.headers(headers.clone());
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let Some(signer) = &self.signer else {
            return Ok(request);
        };
        let (client, request) = request.build_split();
        let mut request = request.map_err(|error| {
            Error::new(
                ErrorKind::InvalidSpec,
                "Cannot build a request to the catalog.",
            )
            .with_source(http::describe(&error))
        })?;
        // The signature needs this header, so the token moves to the one that Java's client uses.
        if let Some(bearer) = request.headers_mut().remove(AUTHORIZATION) {
            request
                .headers_mut()
                .insert("original-authorization", bearer);
        }
        signer.sign(&mut request).await?;
        Ok(RequestBuilder::from_parts(client, request))
    }

    /// Sends a request with the Catalog's token.
    ///
    /// If the server rejects the token, it has not acted on the request. So the request is sent
    /// once more with a new token, if one can be obtained.
    pub async fn send_authorized(
        &self,
        request: impl Fn() -> RequestBuilder,
        resend: Resend<'_>,
    ) -> Result<Reply, SendError> {
        let send = |request| exchange::send(request, &self.policy, resend);
        let token = self.auth.token(&self.client, None).await?;
        let reply = send(self.with_auth_headers(request(), token.as_deref()).await?).await?;
        if reply.token_was_rejected() && self.auth.can_renew() {
            let token = self.auth.token(&self.client, token.as_deref()).await?;
            return send(self.with_auth_headers(request(), token.as_deref()).await?).await;
        }
        Ok(reply)
    }

    /// Remembers the token that the server returned with the table at `url`, or that there is none.
    pub async fn set_table_token(&self, url: &str, token: Option<String>) {
        if let Some(token) = &token {
            self.properties.secrets().add(token);
        }
        let mut tokens = self.table_tokens.lock().await;
        match token {
            Some(token) => tokens.insert(url.to_owned(), token),
            None => tokens.remove(url),
        };
    }

    /// Sends a commit to `url` with the token that the server returned with that table.
    ///
    /// If there is no such token, or the server rejects it, the Catalog's token is used instead.
    pub async fn send_commit(
        &self,
        url: &str,
        request: impl Fn() -> RequestBuilder,
        resend: Resend<'_>,
    ) -> Result<Reply, SendError> {
        let table_token = self.table_tokens.lock().await.get(url).cloned();
        if let Some(token) = table_token {
            let authorized = self.with_auth_headers(request(), Some(&token)).await?;
            let reply = exchange::send(authorized, &self.policy, resend).await?;
            if !reply.token_was_rejected() {
                return Ok(reply);
            }
        }
        self.send_authorized(request, resend).await
    }

    pub async fn get(&self, url: &str, query: &[(&str, &str)]) -> Result<Reply, Error> {
        let request = || self.client.get(url).query(query);
        Ok(self
            .send_authorized(request, Resend::AfterAnyTrouble)
            .await?)
    }

    /// Returns a namespace as it is written in a URL.
    pub async fn encode_namespace(&self, namespace: &[String]) -> Result<String, Error> {
        // The server gives the separator in its URL-encoded form.
        let separator = self
            .config()
            .await?
            .properties
            .get("namespace-separator")
            .unwrap_or(DEFAULT_NAMESPACE_SEPARATOR);
        let levels: Vec<_> = namespace.iter().map(|level| http::encode(level)).collect();
        Ok(levels.join(separator))
    }

    pub async fn namespaces_url(&self) -> Result<String, Error> {
        Ok(format!("{}/namespaces", self.config().await?.base_url))
    }

    pub async fn rename_url(&self) -> Result<String, Error> {
        Ok(format!("{}/tables/rename", self.config().await?.base_url))
    }

    pub async fn namespace_url(&self, namespace: &[String]) -> Result<String, Error> {
        let namespaces_url = self.namespaces_url().await?;
        let namespace = self.encode_namespace(namespace).await?;
        Ok(format!("{namespaces_url}/{namespace}"))
    }

    pub async fn table_url(&self, table: &Identifier) -> Result<String, Error> {
        let namespace_url = self.namespace_url(&table.namespace).await?;
        let name = http::encode(&table.name);
        Ok(format!("{namespace_url}/tables/{name}"))
    }

    /// Returns the configuration. The first successful call fetches it from the server.
    pub async fn config(&self) -> Result<&Config, Error> {
        self.config.get_or_try_init(|| self.fetch_config()).await
    }

    async fn fetch_config(&self) -> Result<Config, Error> {
        let query = self
            .warehouse
            .as_deref()
            .map(|warehouse| ("warehouse", warehouse));
        let reply = self
            .get(&format!("{}/v1/config", self.uri), query.as_slice())
            .await?;
        let ConfigResponse {
            mut defaults,
            overrides,
            idempotency_key_lifetime,
            endpoints,
        } = reply.json()?;
        if storage::has_identity(&self.properties) {
            defaults.retain(|key, _| !is_identity_setting(key));
        }
        let has_storage_settings = defaults
            .keys()
            .chain(overrides.keys())
            .any(|key| is_storage_setting(key));
        let uri = overrides
            .get("uri")
            .filter(|uri| validate::http_url(uri).is_ok())
            .unwrap_or(&self.uri)
            .clone();
        let properties = self
            .properties
            .with_defaults_and_overrides(defaults, overrides);
        let prefix = properties.get("prefix").unwrap_or_default();
        let base_url = format!(
            "{}/v1/{}",
            uri.trim_end_matches('/'),
            prefix.trim_matches('/')
        );
        Ok(Config {
            base_url: base_url.trim_end_matches('/').to_owned(),
            headers: headers_of(&properties)?,
            properties,
            has_storage_settings,
            // Like Java's client, this takes an empty list for none.
            endpoints: endpoints.filter(|endpoints| !endpoints.is_empty()),
            idempotency_key_lifetime: idempotency_key_lifetime
                .map(|text| parse_iso_duration(&text).unwrap_or_default()),
        })
    }
}
