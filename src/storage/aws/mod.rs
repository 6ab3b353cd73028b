//! Who we are to AWS, and signing as that, for S3, Glue and REST catalogs alike.

mod role;

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer};
pub use object_store::aws::{AwsCredential, AwsCredentialProvider as Credentials};
use object_store::client::HttpRequestBody;

use super::redacting::redacting;
use super::renewing::{self, Lease, Vended, header_safe};
use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSpec, message)
}

/// `service` starts the names of its own properties, such as `s3`, which win over those under `client`.
fn setting<'a>(properties: &'a Properties, service: &str, name: &str) -> Option<&'a str> {
    properties.first(&[&format!("{service}.{name}"), &format!("client.{name}")])
}

pub fn region(properties: &Properties, service: &str) -> Result<String, Error> {
    let region = setting(properties, service, "region")
        .or(properties.get("client.assume-role.region"))
        .map(str::to_owned);
    let region = region.or(AmazonS3Builder::from_env().get_config_value(&Key::Region));
    validate::region(region.as_deref().unwrap_or("us-east-1"))
        .map_err(|error| invalid(format!("{service}.region: {error}.")))
}

pub fn public_endpoint(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") {
        "amazonaws.com.cn"
    } else {
        "amazonaws.com"
    };
    format!("https://{service}.{region}.{domain}")
}

/// The property `<service>.endpoint`, the AWS environment's, or AWS itself.
pub fn endpoint(properties: &Properties, service: &str, region: &str) -> Result<url::Url, Error> {
    let variables = [
        format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase()),
        "AWS_ENDPOINT_URL".to_owned(),
    ];
    let given = properties
        .get(&format!("{service}.endpoint"))
        .map(str::to_owned);
    let given = given.or(variables.iter().find_map(|name| std::env::var(name).ok()));
    validate::http_url(&given.unwrap_or_else(|| public_endpoint(service, region)))
        .map_err(|error| invalid(format!("{service}.endpoint: {error}.")))
}

const KEY_NAMES: [&str; 3] = ["access-key-id", "secret-access-key", "session-token"];

fn credential_of(
    service: &str,
    parts: [Option<String>; 3],
) -> Result<Option<AwsCredential>, Error> {
    for (name, part) in KEY_NAMES.iter().zip(&parts) {
        header_safe(
            &format!("{service}.{name}"),
            part.as_deref().unwrap_or_default(),
        )?;
    }
    match parts {
        [Some(key_id), Some(secret_key), token] => Ok(Some(AwsCredential {
            key_id,
            secret_key,
            token,
        })),
        [None, None, _] => Ok(None),
        _ => Err(invalid(format!(
            "Give both {service}.access-key-id and {service}.secret-access-key, or neither."
        ))),
    }
}

/// The keys among the properties.
fn keys(properties: &Properties, service: &str) -> Result<Option<AwsCredential>, Error> {
    credential_of(
        service,
        KEY_NAMES.map(|name| setting(properties, service, name).map(str::to_owned)),
    )
}

/// Whether the properties say who to be, as opposed to whatever the environment holds.
pub fn has_identity(properties: &Properties, service: &str) -> bool {
    setting(properties, service, "access-key-id")
        .or(role::arn(properties, service))
        .is_some()
}

/// The keys, or else the environment's identity; and then the role that it assumes, if any.
pub fn credentials(properties: &Properties, service: &str) -> Result<Credentials, Error> {
    let environment = AmazonS3Builder::from_env();
    let keys = match keys(properties, service)? {
        None => credential_of(
            service,
            [Key::AccessKeyId, Key::SecretAccessKey, Key::Token]
                .map(|key| environment.get_config_value(&key)),
        )?,
        given => given,
    };
    let base: Credentials = match keys {
        Some(keys) => Arc::new(StaticCredentialProvider::new(keys)),
        None if std::env::var("AWS_PROFILE")
            .is_ok_and(|name| !["", "default"].contains(&name.as_str())) =>
        {
            return Err(invalid(
                "AWS_PROFILE is set, but profiles are not read, so we would act as someone else. Export its keys \
                 with `aws configure export-credentials --format env`, or unset it.",
            ));
        }
        // Only a store gives out `object_store`'s chain of workload identities.
        None => {
            let store = environment
                .with_bucket_name("unused")
                .with_region(region(properties, service)?)
                .build();
            store
                .map_err(|error| invalid(format!("Cannot use the AWS environment: {error}.")))?
                .credentials()
                .clone()
        }
    };
    let assumed = role::assumed(properties, service, redacting(base, properties))?;
    Ok(redacting(assumed, properties))
}

/// What a catalog has vended, or else our own.
pub fn s3_credentials(
    properties: &Properties,
    vended: Option<Vended>,
) -> Result<Credentials, Error> {
    let vended = renewing::vended(vended, |vended| {
        Ok(keys(vended, "s3")?
            .map(|keys| Lease::until_ms(keys, vended.get("s3.session-token-expires-at-ms"))))
    })?;
    vended.map_or_else(|| credentials(properties, "s3"), Ok)
}

/// Signature Version 4, for one service in one region.
#[derive(Clone)]
pub struct Signer {
    pub credentials: Credentials,
    pub service: String,
    pub region: String,
}

impl Signer {
    pub async fn sign(&self, request: &mut reqwest::Request) -> Result<(), Error> {
        let credential = self.credentials.get_credential().await.map_err(|error| {
            Error::new(
                ErrorKind::AccessDenied,
                format!(
                    "No AWS credentials for {} were found ({error}). Give client.access-key-id and \
                 client.secret-access-key, or a workload identity.",
                    self.service
                ),
            )
        })?;
        let unsigned = |error: &dyn std::error::Error| {
            invalid(format!(
                "Cannot sign a request to {}: {error}.",
                self.service
            ))
        };
        let body = request
            .body()
            .and_then(reqwest::Body::as_bytes)
            .unwrap_or_default()
            .to_vec();
        let copy = http::Request::builder()
            .method(request.method())
            .uri(request.url().as_str())
            .body(HttpRequestBody::from(body));
        let mut copy = copy.map_err(|error| unsigned(&error))?;
        *copy.headers_mut() = request.headers().clone();
        AwsAuthorizer::new(&credential, &self.service, &self.region)
            .try_authorize(&mut copy, None)
            .map_err(|error| unsigned(&error))?;
        *request.headers_mut() = std::mem::take(copy.headers_mut());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unusable_credentials_are_refused_by_name() {
        let error = |key: &str, value: &str| {
            keys(
                &Properties::new(
                    &Default::default(),
                    [(key.to_owned(), value.to_owned())].into(),
                ),
                "s3",
            )
            .unwrap_err()
            .to_string()
        };
        assert!(error("s3.access-key-id", "a").contains("s3.secret-access-key"));
        assert!(error("s3.session-token", "a\nb").contains("s3.session-token"));
    }
}
