//! A bearer token: given, or got with OAuth2 client credentials and renewed before it expires.

use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::sync::Mutex;

use super::exchange;
use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::secrets::Secrets;
use crate::common::{Error, ErrorKind};

pub struct Auth {
    grant: Option<Grant>,
    token: Mutex<Option<Token>>,
}

struct Grant {
    endpoint: String,
    form: Vec<(&'static str, String)>,
    /// The Catalog's, to which each new token is added.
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
    pub fn new(catalog_uri: &str, properties: &Properties) -> Result<Self, Error> {
        let endpoint = match properties.get("oauth2-server-uri") {
            Some(uri) => validate::http_url(uri)
                .map_err(|error| {
                    Error::new(
                        ErrorKind::InvalidSpec,
                        format!("oauth2-server-uri: {error}."),
                    )
                })?
                .into(),
            None => format!("{catalog_uri}/v1/oauth/tokens"),
        };
        let grant = properties.get("credential").map(|credential| {
            let (client, secret) = credential
                .split_once(':')
                .map_or((None, credential), |(id, secret)| (Some(id), secret));
            let form = [
                ("grant_type", Some("client_credentials")),
                ("client_id", client),
                ("client_secret", Some(secret)),
                ("scope", properties.get("scope").or(Some("catalog"))),
                ("audience", properties.get("audience")),
                ("resource", properties.get("resource")),
            ];
            Grant {
                endpoint,
                secrets: properties.secrets().clone(),
                form: form
                    .into_iter()
                    .filter_map(|(key, value)| Some((key, value?.to_owned())))
                    .collect(),
            }
        });
        let token = properties.get("token").map(|value| Token {
            value: value.to_owned(),
            renew_at: None,
        });
        Ok(Self {
            grant,
            token: Mutex::new(token),
        })
    }

    pub fn can_renew(&self) -> bool {
        self.grant.is_some()
    }

    /// A token other than `rejected`, where one can be had. Concurrent callers share one renewal.
    pub async fn token(
        &self,
        client: &reqwest::Client,
        rejected: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let mut token = self.token.lock().await;
        let is_good = token.as_ref().is_some_and(|token| {
            Some(token.value.as_str()) != rejected
                && token.renew_at.is_none_or(|time| Instant::now() < time)
        });
        if let (false, Some(grant)) = (is_good, &self.grant) {
            *token = Some(grant.fetch(client).await?);
        }
        Ok(token.as_ref().map(|token| token.value.clone()))
    }
}

impl Grant {
    async fn fetch(&self, client: &reqwest::Client) -> Result<Token, Error> {
        let asked = Instant::now();
        let answer =
            exchange::send_repeatable(client.post(&self.endpoint).form(&self.form)).await?;
        // RFC 6749 rejects a client or a scope with 400.
        if answer.status == reqwest::StatusCode::BAD_REQUEST {
            let advice = "Check the properties credential and scope";
            return Err(Error::new(
                ErrorKind::AccessDenied,
                format!("{}. {advice}.", answer.complaint()),
            ));
        }
        let response: TokenResponse = answer.json()?;
        self.secrets.add(&response.access_token);
        let renew_at = response
            .expires_in
            .map(|seconds| asked + Duration::from_secs(seconds.into()).mul_f32(0.9));
        Ok(Token {
            value: response.access_token,
            renew_at,
        })
    }
}
