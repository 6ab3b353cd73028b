//! Obtains temporary credentials for an IAM role with the AssumeRole action of STS.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use serde::Deserialize;

use super::{
    AwsCredential, Credentials, Signer, credential_from_parts, endpoint, region, service_property,
};
use crate::api::properties::Properties;
use crate::common::{Error, ErrorKind};
use crate::storage::http::{self, extract_error_message};
use crate::storage::renewing::{ExpiringCredential, renewing_provider};
use crate::storage::retry::{RetryPolicy, Server, Trouble};

const DEFAULT_SESSION_SECONDS: u32 = 3600;
const DEFAULT_SESSION_NAME: &str = "lakewarden";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AssumeRoleResponse {
    assume_role_result: AssumeRoleResult,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AssumeRoleResult {
    credentials: TemporaryCredentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TemporaryCredentials {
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
    policy: RetryPolicy,
}

struct FailedCall {
    error: Error,
    trouble: Option<Trouble>,
}

impl From<Error> for FailedCall {
    fn from(error: Error) -> Self {
        Self {
            error,
            trouble: None,
        }
    }
}

/// Returns the ARN of the role to assume. PyIceberg and Iceberg's Java library use different
/// properties for it, and both are accepted.
pub fn configured_arn<'a>(properties: &'a Properties, service: &str) -> Option<&'a str> {
    service_property(properties, service, "role-arn").or(properties.get("client.assume-role.arn"))
}

impl Role {
    /// Returns the error for a failure that is worth retrying.
    ///
    /// It takes the cause as text. `StoreError` inspects the causes of an error, and must not
    /// mistake a failed connection to STS for a failed connection to the store.
    fn unavailable(&self, trouble: Trouble, cause: String) -> FailedCall {
        let message = format!("sts:AssumeRole on {} failed.", self.arn);
        let error = Error::new(ErrorKind::CatalogUnavailable, message)
            .with_source(cause)
            .with_hint("Check sts.endpoint.");
        FailedCall {
            error,
            trouble: Some(trouble),
        }
    }

    async fn assume_once(&self) -> Result<ExpiringCredential<AwsCredential>, FailedCall> {
        let network_error = |error: reqwest::Error| {
            let trouble = Trouble::of_network_error(&error);
            self.unavailable(trouble, http::describe(&error.without_url()))
        };
        let mut request = self
            .client
            .post(self.endpoint.clone())
            .form(&self.form)
            .build()
            .map_err(network_error)?;
        self.signer.sign(&mut request).await?;
        let response = self.client.execute(request).await.map_err(network_error)?;
        let status = response.status();
        let trouble = Trouble::of_response(status, response.headers());
        let body = response.text().await.map_err(network_error)?;
        if !status.is_success() {
            let summary = format!("HTTP {}, {}", status.as_u16(), extract_error_message(&body));
            // STS reports throttling with the status 400.
            let throttling = summary
                .contains("Throttling")
                .then_some(Trouble::Throttled(None));
            if let Some(trouble) = trouble.or(throttling) {
                return Err(self.unavailable(trouble, summary));
            }
            let message = format!("sts:AssumeRole on {} was denied.", self.arn);
            return Err(Error::new(ErrorKind::AccessDenied, message)
                .with_source(summary)
                .with_hint("Check the role's trust policy.")
                .into());
        }
        // The parser's error is dropped, because it could quote a secret key.
        let not_understood =
            || self.unavailable(Trouble::Fault, "the response was not understood".to_owned());
        let issued = quick_xml::de::from_str::<AssumeRoleResponse>(&body)
            .map_err(|_| not_understood())?
            .assume_role_result
            .credentials;
        let parts = [
            Some(issued.access_key_id),
            Some(issued.secret_access_key),
            Some(issued.session_token),
        ];
        let credential = credential_from_parts("sts", parts)?.ok_or_else(not_understood)?;
        Ok(ExpiringCredential::new(credential, Some(issued.expiration)))
    }

    async fn assume(self: Arc<Self>) -> Result<ExpiringCredential<AwsCredential>, Error> {
        let trouble_of = |result: &Result<_, FailedCall>| result.as_ref().err()?.trouble;
        let result = self.policy.run(|| self.assume_once(), trouble_of).await;
        result.map_err(|failed| failed.error)
    }
}

/// Returns a provider that uses `base` to assume the configured role, or `base` itself if the
/// properties name no role. STS is not contacted until a credential is needed.
pub fn assume_if_configured(
    properties: &Properties,
    service: &str,
    base: Credentials,
) -> Result<Credentials, Error> {
    let Some(arn) = configured_arn(properties, service) else {
        return Ok(base);
    };
    let session_seconds = properties
        .parsed::<u32>("client.assume-role.timeout-sec", "a whole number")?
        .unwrap_or(DEFAULT_SESSION_SECONDS);
    let session_name = service_property(properties, service, "role-session-name")
        .or(properties.get("client.assume-role.session-name"))
        .unwrap_or(DEFAULT_SESSION_NAME);
    let mut form = vec![
        ("Action", "AssumeRole".to_owned()),
        ("Version", "2011-06-15".to_owned()),
        ("RoleArn", arn.to_owned()),
        ("RoleSessionName", session_name.to_owned()),
        ("DurationSeconds", session_seconds.to_string()),
    ];
    if let Some(external_id) = properties.get("client.assume-role.external-id") {
        form.push(("ExternalId", external_id.to_owned()));
    }
    let region = region(properties, service)?;
    let role = Arc::new(Role {
        arn: arn.to_owned(),
        client: http::client(properties)?,
        endpoint: endpoint(properties, "sts", &region)?,
        form,
        policy: RetryPolicy::new(Server::new("STS"), properties)?,
        signer: Signer {
            credentials: base,
            service: "sts".to_owned(),
            region,
        },
    });
    Ok(renewing_provider(None, move || {
        role.clone().assume().boxed()
    }))
}
