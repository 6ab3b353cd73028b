//! The bearer token for a REST catalog.
//!
//! The token is either configured, or obtained with OAuth2 client credentials and renewed before it
//! expires.

use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::exchange::{self, Resend};
use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::secrets::Secrets;
use crate::common::{Error, ErrorKind};
use crate::storage::retry::{RetryPolicy, Server};

/// A token is renewed once this share of its lifetime has passed.
const RENEWAL_POINT: f32 = 0.9;

pub struct Auth {
    grant: Option<ClientCredentialsGrant>,
    token: Mutex<Option<Token>>,
}

struct ClientCredentialsGrant {
    endpoint: String,
    headers: HeaderMap,
    policy: RetryPolicy,
    form: Vec<(&'static str, String)>,
    /// The Catalog's secrets. Each new token is added to them, so that messages do not show it.
    secrets: Secrets,
}

struct Token {
    value: String,
    renew_at: Option<Instant>,
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    expires_in: Option<u32>,
}

impl Auth {
    /// `headers` are those of every request to the catalog.
    pub fn new(
        catalog_uri: &str,
        headers: &HeaderMap,
        properties: &Properties,
    ) -> Result<Self, Error> {
        let endpoint: String = match properties.get("oauth2-server-uri") {
            Some(uri) => validate::http_url(uri)
                .map_err(|error| {
                    Error::new(
                        ErrorKind::InvalidSpec,
                        "The property oauth2-server-uri is invalid.",
                    )
                    .with_source(error)
                })?
                .into(),
            None => format!("{catalog_uri}/v1/oauth/tokens"),
        };
        // Polaris needs its realm header here too. Another server gets no header, because one may
        // hold a credential.
        let origin = |uri: &str| url::Url::parse(uri).map(|url| url.origin());
        let mut headers = headers.clone();
        headers.remove(CONTENT_TYPE);
        if origin(&endpoint) != origin(catalog_uri) {
            headers.clear();
        }
        let grant = properties.get("credential").map(|credential| {
            ClientCredentialsGrant::new(endpoint, headers, credential, properties)
        });
        let token = properties.get("token").map(|value| Token {
            value: value.to_owned(),
            renew_at: None,
        });
        Ok(Self {
            grant: grant.transpose()?,
            token: Mutex::new(token),
        })
    }

    pub fn can_renew(&self) -> bool {
        self.grant.is_some()
    }

    /// Returns the token to send, if there is one.
    ///
    /// With client credentials, a token that is about to expire or that equals `rejected` is
    /// renewed first. Concurrent callers share one renewal.
    pub async fn token(
        &self,
        client: &reqwest::Client,
        rejected: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let mut token = self.token.lock().await;
        let is_usable = token.as_ref().is_some_and(|token| {
            Some(token.value.as_str()) != rejected
                && token.renew_at.is_none_or(|time| Instant::now() < time)
        });
        if !is_usable && let Some(grant) = &self.grant {
            *token = Some(grant.fetch_token(client).await?);
        }
        Ok(token.as_ref().map(|token| token.value.clone()))
    }
}

impl ClientCredentialsGrant {
    /// `credential` has the form `id:secret`, or is only a secret.
    fn new(
        endpoint: String,
        headers: HeaderMap,
        credential: &str,
        properties: &Properties,
    ) -> Result<Self, Error> {
        let (client_id, client_secret) = match credential.split_once(':') {
            Some((id, secret)) => (Some(id), secret),
            None => (None, credential),
        };
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", client_id),
            ("client_secret", Some(client_secret)),
            ("scope", properties.get("scope").or(Some("catalog"))),
            ("audience", properties.get("audience")),
            ("resource", properties.get("resource")),
        ];
        Ok(Self {
            endpoint,
            headers,
            policy: RetryPolicy::new(Server::new("the token endpoint"), properties)?,
            secrets: properties.secrets().clone(),
            form: form
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?.to_owned())))
                .collect(),
        })
    }

    async fn fetch_token(&self, client: &reqwest::Client) -> Result<Token, Error> {
        let requested_at = Instant::now();
        let request = client.post(&self.endpoint).headers(self.headers.clone());
        let request = request.form(&self.form);
        let reply = exchange::send(request, &self.policy, Resend::AfterAnyTrouble).await?;
        // Under RFC 6749, a server rejects a client or a scope with the status 400.
        if reply.status == reqwest::StatusCode::BAD_REQUEST {
            return Err(Error::new(
                ErrorKind::AccessDenied,
                "The request for a token was rejected.",
            )
            .with_source(reply.describe())
            .with_hint(
                "Check the properties credential and scope. Polaris needs a scope such as \
                 PRINCIPAL_ROLE:ALL.",
            ));
        }
        let response: TokenResponse = reply.json()?;
        self.secrets.add(&response.access_token);
        let renew_at = response.expires_in.map(|seconds| {
            requested_at + Duration::from_secs(seconds.into()).mul_f32(RENEWAL_POINT)
        });
        Ok(Token {
            value: response.access_token,
            renew_at,
        })
    }
}
