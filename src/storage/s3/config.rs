//! Configures the clients for one S3 bucket. Iceberg's properties take precedence over the AWS
//! environment variables.

use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, Checksum};

use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::{Error, ErrorKind};
use crate::storage::aws::{self, Credentials};
use crate::storage::transport::{StoreService, Transport, resumption_config};

pub const ENCRYPTION_HEADER: &str = "x-amz-server-side-encryption";
const KMS_KEY_HEADER: &str = "x-amz-server-side-encryption-aws-kms-key-id";

/// The name of every directory bucket ends with this.
const DIRECTORY_BUCKET_SUFFIX: &str = "--x-s3";
/// The value of [`Bucket::server`] if no endpoint is configured.
pub const AWS_SERVER: &str = "aws";

pub struct Bucket {
    pub objects: Arc<AmazonS3>,
    pub service: StoreService,
    /// The bucket's URL, without a trailing slash.
    pub url: String,
    /// The configured endpoint, or [`AWS_SERVER`]. S3 can copy between buckets for which this is
    /// equal.
    pub server: String,
    pub region: String,
    pub encryption_headers: Vec<(&'static str, String)>,
}

fn invalid_spec(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSpec, message)
}

/// Returns the headers that request server-side encryption when an object is created: first the
/// algorithm, and then the KMS key if one is configured.
fn encryption_headers(properties: &Properties) -> Vec<(&'static str, String)> {
    let encryption_type = properties.get("s3.sse.type").map(str::to_ascii_lowercase);
    let algorithm = match encryption_type.as_deref() {
        Some("s3") => return vec![(ENCRYPTION_HEADER, "AES256".to_owned())],
        Some("kms") => "aws:kms",
        Some("dsse-kms") => "aws:kms:dsse",
        _ => return Vec::new(),
    };
    let mut headers = vec![(ENCRYPTION_HEADER, algorithm.to_owned())];
    if let Some(key) = properties.get("s3.sse.key") {
        headers.push((KMS_KEY_HEADER, key.to_owned()));
    }
    headers
}

/// Returns the bucket's URL. Unless a property chooses the style, AWS is addressed in
/// virtual-hosted style and a custom endpoint in path style. An IP address always uses path style.
fn bucket_url(
    bucket: &str,
    region: &str,
    endpoint: Option<String>,
    properties: &Properties,
) -> Result<String, Error> {
    let virtual_hosted = match properties.parsed::<bool>("s3.path-style-access", "true or false")? {
        Some(path_style) => Some(!path_style),
        None => properties.parsed("s3.force-virtual-addressing", "true or false")?,
    };
    // A dot in the bucket's name would not match AWS's wildcard certificate.
    let virtual_hosted = virtual_hosted.unwrap_or(endpoint.is_none() && !bucket.contains('.'));
    let endpoint = endpoint.unwrap_or_else(|| aws::public_endpoint("s3", region));
    let endpoint = validate::http_url(&endpoint)
        .map_err(|error| invalid_spec("s3.endpoint is invalid.").with_source(error))?;
    let scheme = endpoint.scheme();
    let path = endpoint.path().trim_end_matches('/');
    let host = &endpoint[url::Position::BeforeHost..url::Position::AfterPort];
    let url = match endpoint.domain() {
        Some(_) if virtual_hosted => format!("{scheme}://{bucket}.{host}{path}"),
        _ => format!("{scheme}://{host}{path}/{bucket}"),
    };
    validate::http_url(&url).map_err(|_| {
        invalid_spec(format!(
            "The bucket name {bucket} cannot be part of a host name."
        ))
        .with_hint("Set s3.path-style-access to true.")
    })?;
    Ok(url)
}

impl Bucket {
    pub fn configure(
        bucket: &str,
        properties: &Properties,
        credentials: Credentials,
        transport: &Transport,
    ) -> Result<Self, Error> {
        if bucket.ends_with(DIRECTORY_BUCKET_SUFFIX) {
            let message = format!("{bucket} is a directory bucket, which is not supported.");
            return Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Use a general purpose bucket."));
        }
        let mut builder = AmazonS3Builder::from_env();
        let region = aws::region(properties, "s3")?;
        let endpoint = properties.get("s3.endpoint").map(str::to_owned);
        let endpoint = endpoint
            .or(builder.get_config_value(&Key::S3Endpoint))
            .or(builder.get_config_value(&Key::Endpoint));
        let server = endpoint
            .as_deref()
            .unwrap_or(AWS_SERVER)
            .trim_end_matches('/')
            .to_owned();
        let url = bucket_url(bucket, &region, endpoint, properties)?;
        let mut service = transport.service(&url, properties)?;
        if let Some(max_retries) = properties.parsed("s3.retry.num-retries", "a whole number")? {
            service.policy = service.policy.with_max_retries(max_retries);
        }
        // A bucket with a default retention of Object Lock refuses a write without a checksum, and
        // some compatible servers refuse a write with one. The signature needs this one anyway.
        let sends_checksums = properties.parsed("s3.checksum-enabled", "true or false")?;
        if sends_checksums.unwrap_or(server == AWS_SERVER) {
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        }

        let encryption_headers = encryption_headers(properties);
        // These are `object_store`'s names for the same settings, in the same order.
        let option_names = ["aws_server_side_encryption", "aws_sse_kms_key_id"];
        for (name, (_, value)) in option_names.into_iter().zip(&encryption_headers) {
            let option = name
                .parse::<Key>()
                .map_err(|error| invalid_spec("Cannot apply s3.sse.type.").with_source(error))?;
            builder = builder.with_config(option, value);
        }
        let objects = builder
            .with_credentials(credentials)
            .with_bucket_name(bucket)
            .with_region(&region)
            // With this option, `object_store` uses the endpoint as the bucket's complete URL.
            .with_virtual_hosted_style_request(true)
            .with_config(Key::S3Endpoint, &url)
            .with_http_connector(service.clone())
            .with_retry(resumption_config())
            .build()
            .map_err(|error| {
                let message = format!("Cannot create an S3 client for the bucket {bucket}.");
                invalid_spec(message).with_source(error)
            })?;
        Ok(Self {
            objects: Arc::new(objects),
            service,
            url,
            server,
            region,
            encryption_headers,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::CatalogSpec;

    fn properties(pairs: &[(&str, &str)]) -> Properties {
        Properties::new(
            &CatalogSpec::default(),
            pairs
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
        )
    }

    #[test]
    fn the_addressing_style_depends_on_the_endpoint_unless_a_property_sets_it() {
        let url = |bucket, endpoint: Option<&str>, pairs| {
            bucket_url(
                bucket,
                "eu-west-1",
                endpoint.map(String::from),
                &properties(pairs),
            )
            .unwrap()
        };
        assert_eq!(
            url("lake", None, &[]),
            "https://lake.s3.eu-west-1.amazonaws.com"
        );
        assert_eq!(
            url("a.b", None, &[]),
            "https://s3.eu-west-1.amazonaws.com/a.b"
        );
        assert_eq!(
            url("lake", Some("http://minio:9000/"), &[]),
            "http://minio:9000/lake"
        );
        assert_eq!(
            url(
                "lake",
                Some("https://s3.x"),
                &[("s3.path-style-access", "False")]
            ),
            "https://lake.s3.x"
        );
        assert_eq!(
            url(
                "lake",
                Some("http://127.0.0.1:9"),
                &[("s3.path-style-access", "false")]
            ),
            "http://127.0.0.1:9/lake"
        );
    }
}
