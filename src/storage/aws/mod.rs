//! AWS regions, endpoints, credentials and request signing, for S3, Glue and REST catalogs.

mod role;

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer};
pub use object_store::aws::{AwsCredential, AwsCredentialProvider as Credentials};
use object_store::client::HttpRequestBody;

use super::redacting::with_redaction;
use super::renewing::{self, ExpiringCredential, VendedProperties, check_header_value};
use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::{Error, ErrorKind};

const DEFAULT_REGION: &str = "us-east-1";
/// The names of the three parts of a credential, without the prefix of a service.
const CREDENTIAL_PROPERTIES: [&str; 3] = ["access-key-id", "secret-access-key", "session-token"];

fn invalid_spec(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSpec, message)
}

/// Returns the property `<service>.<name>`, or `client.<name>` if that is not set.
fn service_property<'a>(properties: &'a Properties, service: &str, name: &str) -> Option<&'a str> {
    properties.first(&[&format!("{service}.{name}"), &format!("client.{name}")])
}

/// Returns the region from the properties, or else from the environment, or else `us-east-1`.
pub fn region(properties: &Properties, service: &str) -> Result<String, Error> {
    let region = service_property(properties, service, "region")
        .or(properties.get("client.assume-role.region"))
        .map(str::to_owned)
        .or(AmazonS3Builder::from_env().get_config_value(&Key::Region));
    validate::region(region.as_deref().unwrap_or(DEFAULT_REGION))
        .map_err(|error| invalid_spec(format!("{service}.region is invalid.")).with_source(error))
}

pub fn public_endpoint(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") {
        "amazonaws.com.cn"
    } else {
        "amazonaws.com"
    };
    format!("https://{service}.{region}.{domain}")
}

/// Returns the property `<service>.endpoint`, or else the endpoint from the environment, or else
/// the service's public endpoint.
pub fn endpoint(properties: &Properties, service: &str, region: &str) -> Result<url::Url, Error> {
    let variables = [
        format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase()),
        "AWS_ENDPOINT_URL".to_owned(),
    ];
    let endpoint = properties
        .get(&format!("{service}.endpoint"))
        .map(str::to_owned)
        .or(variables.iter().find_map(|name| std::env::var(name).ok()))
        .unwrap_or_else(|| public_endpoint(service, region));
    validate::http_url(&endpoint)
        .map_err(|error| invalid_spec(format!("{service}.endpoint is invalid.")).with_source(error))
}

/// Builds a credential from `parts`, which are in the order of [`CREDENTIAL_PROPERTIES`].
///
/// Returns `None` if both the key id and the secret key are absent, and fails if only one is.
fn credential_from_parts(
    service: &str,
    parts: [Option<String>; 3],
) -> Result<Option<AwsCredential>, Error> {
    for (name, part) in CREDENTIAL_PROPERTIES.iter().zip(&parts) {
        if let Some(value) = part {
            check_header_value(&format!("{service}.{name}"), value)?;
        }
    }
    match parts {
        [Some(key_id), Some(secret_key), token] => Ok(Some(AwsCredential {
            key_id,
            secret_key,
            token,
        })),
        [None, None, _] => Ok(None),
        _ => {
            let hint = format!(
                "Set both {service}.access-key-id and {service}.secret-access-key, or neither."
            );
            Err(invalid_spec("The AWS access key is incomplete.").with_hint(hint))
        }
    }
}

fn credential_from_properties(
    properties: &Properties,
    service: &str,
) -> Result<Option<AwsCredential>, Error> {
    let parts = CREDENTIAL_PROPERTIES
        .map(|name| service_property(properties, service, name).map(str::to_owned));
    credential_from_parts(service, parts)
}

/// Returns whether the properties specify an access key or a role for this service.
pub fn has_identity(properties: &Properties, service: &str) -> bool {
    service_property(properties, service, "access-key-id").is_some()
        || role::configured_arn(properties, service).is_some()
}

/// Returns the credentials for a service. If the properties name a role, these are the role's
/// temporary credentials, and [`base_credentials`] are only used to assume it.
pub fn credentials(properties: &Properties, service: &str) -> Result<Credentials, Error> {
    let base = with_redaction(base_credentials(properties, service)?, properties);
    let credentials = role::assume_if_configured(properties, service, base)?;
    Ok(with_redaction(credentials, properties))
}

/// Returns the access key from the properties, or else the one from the environment, or else the
/// credentials of the workload identity.
fn base_credentials(properties: &Properties, service: &str) -> Result<Credentials, Error> {
    let environment = AmazonS3Builder::from_env();
    let mut access_key = credential_from_properties(properties, service)?;
    if access_key.is_none() {
        let parts = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token]
            .map(|key| environment.get_config_value(&key));
        access_key = credential_from_parts(service, parts)?;
    }
    if let Some(access_key) = access_key {
        return Ok(Arc::new(StaticCredentialProvider::new(access_key)));
    }
    if std::env::var("AWS_PROFILE").is_ok_and(|name| !name.is_empty() && name != "default") {
        return Err(invalid_spec(
            "AWS_PROFILE is set, but Lakewarden does not read AWS profiles, so it would use a \
             different identity.",
        )
        .with_hint(
            "Export the profile's keys with `aws configure export-credentials --format env`, or \
             unset AWS_PROFILE.",
        ));
    }
    let is_set = |key| environment.get_config_value(&key).is_some();
    let has_workload_identity = (is_set(Key::WebIdentityTokenFile) && is_set(Key::RoleArn))
        || is_set(Key::ContainerCredentialsRelativeUri)
        || (is_set(Key::ContainerCredentialsFullUri)
            && is_set(Key::ContainerAuthorizationTokenFile));
    // `object_store` does not read this variable.
    let is_metadata_disabled = std::env::var("AWS_EC2_METADATA_DISABLED")
        .is_ok_and(|value| value.eq_ignore_ascii_case("true"));
    if is_metadata_disabled && !has_workload_identity {
        let message = "AWS_EC2_METADATA_DISABLED rules out the role of the instance.";
        let error = Error::new(ErrorKind::AccessDenied, message);
        return Ok(renewing::renewing_provider(None, move || {
            Box::pin(std::future::ready(Err(error.clone())))
        }));
    }
    let region = region(properties, service)?;
    // The default of `object_store` has the wrong domain in China.
    let sts_endpoint = properties.get("sts.endpoint").map(str::to_owned);
    let sts_endpoint = sts_endpoint
        .or(environment.get_config_value(&Key::StsEndpoint))
        .unwrap_or_else(|| public_endpoint("sts", &region));
    // `object_store` exposes its workload identity providers only through a store.
    let store = environment
        .with_bucket_name("unused")
        .with_region(region)
        .with_config(Key::StsEndpoint, sts_endpoint)
        .build()
        .map_err(|error| {
            invalid_spec("Cannot use the AWS settings in the environment.").with_source(error)
        })?;
    Ok(store.credentials().clone())
}

/// Returns the S3 credentials that a catalog has vended, or else the configured ones.
pub fn s3_credentials(
    properties: &Properties,
    vended: Option<VendedProperties>,
) -> Result<Credentials, Error> {
    let vended_provider = renewing::vended_provider(vended, |vended| {
        let expiry = vended.get("s3.session-token-expires-at-ms");
        let credential = credential_from_properties(vended, "s3")?;
        Ok(credential.map(|credential| ExpiringCredential::from_epoch_millis(credential, expiry)))
    })?;
    match vended_provider {
        Some(provider) => Ok(provider),
        None => credentials(properties, "s3"),
    }
}

/// Signs requests to one service in one region with Signature Version 4.
#[derive(Clone)]
pub struct Signer {
    pub credentials: Credentials,
    pub service: String,
    pub region: String,
}

impl Signer {
    pub async fn sign(&self, request: &mut reqwest::Request) -> Result<(), Error> {
        let credential = self.credentials.get_credential().await.map_err(|error| {
            let message = format!("No AWS credentials for {} were found.", self.service);
            // Only the text is kept. `StoreError` inspects the causes of an error, and must not
            // mistake a missing token file for a missing object.
            Error::new(ErrorKind::AccessDenied, message)
                .with_source(error.to_string())
                .with_hint(
                    "Set client.access-key-id and client.secret-access-key, or use a workload \
                     identity.",
                )
        })?;
        let cannot_sign = || invalid_spec(format!("Cannot sign a request to {}.", self.service));
        let body = request
            .body()
            .and_then(reqwest::Body::as_bytes)
            .unwrap_or_default()
            .to_vec();
        // `AwsAuthorizer` takes a different request type, so it signs a copy.
        let mut copy = http::Request::builder()
            .method(request.method())
            .uri(request.url().as_str())
            .body(HttpRequestBody::from(body))
            .map_err(|error| cannot_sign().with_source(error))?;
        *copy.headers_mut() = request.headers().clone();
        AwsAuthorizer::new(&credential, &self.service, &self.region)
            .try_authorize(&mut copy, None)
            .map_err(|error| cannot_sign().with_source(error))?;
        *request.headers_mut() = std::mem::take(copy.headers_mut());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_for_an_unusable_credential_names_the_property() {
        let message = |key: &str, value: &str| {
            let values = [(key.to_owned(), value.to_owned())].into();
            let properties = Properties::new(&Default::default(), values);
            credential_from_properties(&properties, "s3")
                .unwrap_err()
                .to_string()
        };
        assert!(message("s3.access-key-id", "a").contains("s3.secret-access-key"));
        assert!(message("s3.session-token", "a\nb").contains("s3.session-token"));
    }
}
