//! STS's AssumeRole.

use std::sync::Arc;

use backon::Retryable;
use chrono::{DateTime, Utc};
use futures::FutureExt;
use serde::Deserialize;

use super::{AwsCredential, Credentials, Signer, credential_of, endpoint, region, setting};
use crate::api::properties::Properties;
use crate::common::{Error, ErrorKind};
use crate::storage::http;
use crate::storage::remote::without_request_echo;
use crate::storage::renewing::{Lease, renewing};

const RETRIES: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Response {
    assume_role_result: Outcome,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Outcome {
    credentials: Temporary,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Temporary {
    access_key_id: String,
    secret_access_key: String,
    session_token: String,
    expiration: DateTime<Utc>,
}

struct Role {
    arn: String,
    client: reqwest::Client,
    endpoint: url::Url,
    form: Vec<(&'static str, String)>,
    signer: Signer,
}

/// By Java's name for the property, or by PyIceberg's.
pub fn arn<'a>(properties: &'a Properties, service: &str) -> Option<&'a str> {
    setting(properties, service, "role-arn").or(properties.get("client.assume-role.arn"))
}

impl Role {
    async fn assume_once(&self) -> Result<Lease<AwsCredential>, Error> {
        let unavailable = |problem: String| {
            Error::new(
                ErrorKind::CatalogUnavailable,
                format!(
                    "sts:AssumeRole on {} failed: {problem}. Check sts.endpoint",
                    self.arn
                ),
            )
        };
        let broken = |error: reqwest::Error| unavailable(http::describe(&error.without_url()));
        let mut request = self
            .client
            .post(self.endpoint.clone())
            .form(&self.form)
            .build()
            .map_err(broken)?;
        self.signer.sign(&mut request).await?;
        let response = self.client.execute(request).await.map_err(broken)?;
        let (status, text) = (response.status(), response.text().await.map_err(broken)?);
        if !status.is_success() {
            let complaint = format!("HTTP {}, {}", status.as_u16(), without_request_echo(&text));
            return Err(
                match http::is_transient(status) || complaint.contains("Throttling") {
                    true => unavailable(complaint),
                    false => Error::new(
                        ErrorKind::AccessDenied,
                        format!(
                            "sts:AssumeRole on {} was denied: {complaint}. Check the role's trust policy",
                            self.arn
                        ),
                    ),
                },
            );
        }
        // The parser's own words could quote a key.
        let not_understood = || unavailable("its answer was not understood".to_owned());
        let found = quick_xml::de::from_str::<Response>(&text)
            .map_err(|_| not_understood())?
            .assume_role_result
            .credentials;
        let parts = [
            found.access_key_id,
            found.secret_access_key,
            found.session_token,
        ]
        .map(Some);
        let credential: AwsCredential = credential_of("sts", parts)?.ok_or_else(not_understood)?;
        Ok(Lease::new(credential, Some(found.expiration)))
    }

    async fn assume(self: Arc<Self>) -> Result<Lease<AwsCredential>, Error> {
        (|| self.assume_once())
            .retry(http::backoff(RETRIES))
            .when(|failure| failure.kind == ErrorKind::CatalogUnavailable)
            .await
    }
}

/// `base` itself, if the properties name no role.
pub fn assumed(
    properties: &Properties,
    service: &str,
    base: Credentials,
) -> Result<Credentials, Error> {
    let Some(arn) = arn(properties, service) else {
        return Ok(base);
    };
    let seconds = properties
        .parsed::<u32>("client.assume-role.timeout-sec", "a whole number")?
        .unwrap_or(3600)
        .to_string();
    let session = setting(properties, service, "role-session-name")
        .or(properties.get("client.assume-role.session-name"));
    let form = [
        ("Action", Some("AssumeRole")),
        ("Version", Some("2011-06-15")),
        ("RoleArn", Some(arn)),
        ("RoleSessionName", session.or(Some("lakewarden"))),
        ("DurationSeconds", Some(&seconds)),
        (
            "ExternalId",
            properties.get("client.assume-role.external-id"),
        ),
    ];
    let region = region(properties, service)?;
    let role = Arc::new(Role {
        arn: arn.to_owned(),
        client: http::client(properties)?,
        endpoint: endpoint(properties, "sts", &region)?,
        form: form
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?.to_owned())))
            .collect(),
        signer: Signer {
            credentials: base,
            service: "sts".to_owned(),
            region,
        },
    });
    Ok(renewing(None, move || role.clone().assume().boxed()))
}
