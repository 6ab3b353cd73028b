//! From Iceberg's properties, and then the AWS environment, to a client for one bucket.

use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};

use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::{Error, ErrorKind};
use crate::storage::aws::{self, Credentials};
use crate::storage::remote;

const ENCRYPTION_HEADER: &str = "x-amz-server-side-encryption";

pub struct Bucket {
    pub objects: Arc<AmazonS3>,
    pub objects_without_retry: Arc<AmazonS3>,
    /// Without a trailing slash.
    pub url: String,
    /// The endpoint that was configured, or "aws".
    pub server: String,
    pub region: String,
    pub retries: usize,
    pub encryption: Vec<(&'static str, String)>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSpec, message)
}

/// The headers that ask for server-side encryption, on a request that starts an object.
fn encryption(properties: &Properties) -> Vec<(&'static str, String)> {
    let kind = match properties
        .get("s3.sse.type")
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        Some("s3") => return vec![(ENCRYPTION_HEADER, "AES256".to_owned())],
        Some("kms") => "aws:kms",
        Some("dsse-kms") => "aws:kms:dsse",
        _ => return Vec::new(),
    };
    let key = properties.get("s3.sse.key").map(|key| {
        (
            "x-amz-server-side-encryption-aws-kms-key-id",
            key.to_owned(),
        )
    });
    [(ENCRYPTION_HEADER, kind.to_owned())]
        .into_iter()
        .chain(key)
        .collect()
}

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
    let endpoint =
        validate::http_url(&endpoint).map_err(|error| invalid(format!("s3.endpoint: {error}.")))?;
    let (scheme, path) = (endpoint.scheme(), endpoint.path().trim_end_matches('/'));
    let host = &endpoint[url::Position::BeforeHost..url::Position::AfterPort];
    let url = match endpoint.domain() {
        Some(_) if virtual_hosted => format!("{scheme}://{bucket}.{host}{path}"),
        _ => format!("{scheme}://{host}{path}/{bucket}"),
    };
    validate::http_url(&url).map_err(|_| {
        invalid(format!(
            "{bucket} cannot be a host name: set s3.path-style-access."
        ))
    })?;
    Ok(url)
}

impl Bucket {
    pub fn configure(
        bucket: &str,
        properties: &Properties,
        credentials: Credentials,
    ) -> Result<Self, Error> {
        let mut builder = AmazonS3Builder::from_env();
        let region = aws::region(properties, "s3")?;
        let endpoint = properties.get("s3.endpoint").map(str::to_owned);
        let endpoint = endpoint
            .or(builder.get_config_value(&Key::S3Endpoint))
            .or(builder.get_config_value(&Key::Endpoint));
        let server = endpoint
            .as_deref()
            .unwrap_or("aws")
            .trim_end_matches('/')
            .to_owned();
        let url = bucket_url(bucket, &region, endpoint, properties)?;
        let retries = properties
            .parsed("s3.retry.num-retries", "a whole number")?
            .unwrap_or(remote::DEFAULT_RETRIES);

        let encryption = encryption(properties);
        for (name, (_, value)) in ["aws_server_side_encryption", "aws_sse_kms_key_id"]
            .into_iter()
            .zip(&encryption)
        {
            builder = builder.with_config(
                name.parse()
                    .map_err(|error| invalid(format!("s3.sse.type: {error}.")))?,
                value,
            );
        }
        let builder = builder
            .with_credentials(credentials)
            .with_bucket_name(bucket)
            .with_region(&region)
            // "Virtual hosted" makes object_store take the endpoint as the bucket's whole URL.
            .with_virtual_hosted_style_request(true)
            .with_config(Key::S3Endpoint, &url)
            .with_client_options(remote::client_options(properties, &url)?);
        let client = |max_retries| {
            let built = builder
                .clone()
                .with_retry(remote::retry_config(max_retries))
                .build();
            built.map(Arc::new).map_err(|error| {
                invalid(format!(
                    "Cannot set up S3 for the bucket {bucket}: {error}."
                ))
            })
        };
        Ok(Self {
            objects: client(retries)?,
            objects_without_retry: client(0)?,
            url,
            server,
            region,
            retries,
            encryption,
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
                .map(|(k, v)| (k.to_string(), v.to_string()))
                .collect(),
        )
    }

    #[test]
    fn addressing_follows_the_endpoint_unless_a_property_says_otherwise() {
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
