//! From Iceberg's properties, and then the AWS environment, to a client for one bucket.

use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::{BackoffConfig, ClientOptions, RetryConfig, StaticCredentialProvider};

use crate::api::properties::Properties;
use crate::api::{Failure, Reason, validate};
use crate::storage::http;

pub struct Bucket {
    pub objects: Arc<AmazonS3>,
    pub objects_without_retry: Arc<AmazonS3>,
    /// Without a trailing slash.
    pub url: String,
    /// The endpoint that was configured, or "aws".
    pub server: String,
    pub region: String,
    pub retries: usize,
}

fn invalid(message: impl Into<String>) -> Failure {
    Reason::InvalidSpec.because(message)
}

fn static_credential(properties: &Properties, environment: &AmazonS3Builder) -> Result<Option<AwsCredential>, Failure> {
    let names = ["access-key-id", "secret-access-key", "session-token"];
    let mut parts =
        names.map(|name| properties.first(&[&format!("s3.{name}"), &format!("client.{name}")]).map(str::to_owned));
    if parts.iter().all(Option::is_none) {
        parts = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token].map(|key| environment.get_config_value(&key));
    }
    // The signer panics on what cannot be a header.
    for (name, part) in names.iter().zip(&parts) {
        if part.as_ref().is_some_and(|part| part.contains(char::is_control)) {
            return Err(invalid(format!("s3.{name} holds a line break or another control character: remove it.")));
        }
    }
    match parts {
        [Some(key_id), Some(secret_key), token] => Ok(Some(AwsCredential { key_id, secret_key, token })),
        [None, None, _] => Ok(None),
        _ => Err(invalid("Give both s3.access-key-id and s3.secret-access-key, or neither.")),
    }
}

fn bucket_url(
    bucket: &str,
    region: &str,
    endpoint: Option<String>,
    properties: &Properties,
) -> Result<String, Failure> {
    let virtual_hosted = match properties.parsed::<bool>("s3.path-style-access", "true or false")? {
        Some(path_style) => Some(!path_style),
        None => properties.parsed("s3.force-virtual-addressing", "true or false")?,
    };
    // A dot in the bucket's name would not match AWS's wildcard certificate.
    let virtual_hosted = virtual_hosted.unwrap_or(endpoint.is_none() && !bucket.contains('.'));
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.{domain}"));
    let endpoint = validate::http_url(&endpoint).map_err(|error| invalid(format!("s3.endpoint: {error}.")))?;
    let (scheme, path) = (endpoint.scheme(), endpoint.path().trim_end_matches('/'));
    let host = &endpoint[url::Position::BeforeHost..url::Position::AfterPort];
    let url = match endpoint.domain() {
        Some(_) if virtual_hosted => format!("{scheme}://{bucket}.{host}{path}"),
        _ => format!("{scheme}://{host}{path}/{bucket}"),
    };
    validate::http_url(&url)
        .map_err(|_| invalid(format!("{bucket} cannot be a host name: set s3.path-style-access.")))?;
    Ok(url)
}

impl Bucket {
    pub fn configure(bucket: &str, properties: &Properties) -> Result<Self, Failure> {
        let mut builder = AmazonS3Builder::from_env();
        let region = properties.first(&["s3.region", "client.region"]).map(str::to_owned);
        let region = region.or(builder.get_config_value(&Key::Region)).unwrap_or_else(|| "us-east-1".to_owned());
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(invalid(format!("s3.region: {region:?} is not a region, such as eu-west-1.")));
        }
        let endpoint = properties.get("s3.endpoint").map(str::to_owned);
        let endpoint =
            endpoint.or(builder.get_config_value(&Key::S3Endpoint)).or(builder.get_config_value(&Key::Endpoint));
        let server = endpoint.as_deref().unwrap_or("aws").trim_end_matches('/').to_owned();
        let url = bucket_url(bucket, &region, endpoint, properties)?;
        let retries = properties.parsed("s3.retry.num-retries", "a whole number")?.unwrap_or(5);

        if let Some(credential) = static_credential(properties, &builder)? {
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
        }
        let options = ClientOptions::new()
            .with_allow_http(url.starts_with("http:"))
            .with_timeout_disabled()
            .with_connect_timeout(http::CONNECT_TIMEOUT)
            .with_read_timeout(http::READ_TIMEOUT);
        let backoff = BackoffConfig { init_backoff: http::FIRST_RETRY_DELAY, ..Default::default() };
        let builder = builder
            .with_bucket_name(bucket)
            .with_region(&region)
            // "Virtual hosted" makes object_store take the endpoint as the bucket's whole URL.
            .with_virtual_hosted_style_request(true)
            .with_config(Key::S3Endpoint, &url)
            .with_client_options(options);
        let client = |max_retries| {
            let retry = RetryConfig { backoff: backoff.clone(), max_retries, ..Default::default() };
            let built = builder.clone().with_retry(retry).build();
            built.map(Arc::new).map_err(|error| invalid(format!("Cannot set up S3 for the bucket {bucket}: {error}.")))
        };
        Ok(Self { objects: client(retries)?, objects_without_retry: client(0)?, url, server, region, retries })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::CatalogSpec;

    fn properties(pairs: &[(&str, &str)]) -> Properties {
        Properties::new(&CatalogSpec::default(), pairs.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect())
    }

    #[test]
    fn addressing_follows_the_endpoint_unless_a_property_says_otherwise() {
        let url = |bucket, endpoint: Option<&str>, pairs| {
            bucket_url(bucket, "eu-west-1", endpoint.map(String::from), &properties(pairs)).unwrap()
        };
        assert_eq!(url("lake", None, &[]), "https://lake.s3.eu-west-1.amazonaws.com");
        assert_eq!(url("a.b", None, &[]), "https://s3.eu-west-1.amazonaws.com/a.b");
        assert_eq!(url("lake", Some("http://minio:9000/"), &[]), "http://minio:9000/lake");
        assert_eq!(url("lake", Some("https://s3.x"), &[("s3.path-style-access", "False")]), "https://lake.s3.x");
        assert_eq!(
            url("lake", Some("http://127.0.0.1:9"), &[("s3.path-style-access", "false")]),
            "http://127.0.0.1:9/lake"
        );
    }

    #[test]
    fn unusable_credentials_are_refused_by_name() {
        let error = |pairs| static_credential(&properties(pairs), &AmazonS3Builder::new()).unwrap_err().message;
        assert!(error(&[("s3.access-key-id", "a")]).contains("s3.secret-access-key"));
        assert!(error(&[("s3.session-token", "a\nb")]).contains("s3.session-token"));
    }
}
