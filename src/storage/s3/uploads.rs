//! Aborts the multipart uploads that killed workers have left in a bucket.

use chrono::{DateTime, Utc};
use http::Method;
use serde::Deserialize;

use super::S3Store;
use crate::storage::api_client::{ApiRequest, encode_path, malformed_response};
use crate::storage::{StoreError, http as web};

/// The response to ListMultipartUploads.
#[derive(Deserialize)]
struct Uploads {
    #[serde(rename = "Upload", default)]
    uploads: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    key: String,
    upload_id: String,
    initiated: DateTime<Utc>,
}

impl S3Store {
    /// Aborts the old ones among the first thousand uploads under `prefix`. A later call gets to
    /// the rest. Nothing is done without the permission to list them, which is optional.
    pub(super) async fn abort_uploads_before(
        &self,
        prefix: &str,
        cutoff: DateTime<Utc>,
    ) -> Result<(), StoreError> {
        let bucket = &self.bucket.url;
        let url = format!("{bucket}?uploads=&prefix={}", web::encode(prefix));
        let request = ApiRequest::new("s3:ListBucketMultipartUploads", Method::GET, url);
        let response = match self.client.send(request).await {
            Err(StoreError::Denied(_)) => return Ok(()),
            response => response?,
        };
        let listed: Uploads =
            quick_xml::de::from_str(&response.body).map_err(malformed_response)?;
        for upload in listed.uploads {
            if upload.initiated < cutoff && upload.key.starts_with(prefix) {
                let id = web::encode(&upload.upload_id);
                let url = format!("{bucket}/{}?uploadId={id}", encode_path(&upload.key));
                self.client
                    .send(ApiRequest::new(
                        "s3:AbortMultipartUpload",
                        Method::DELETE,
                        url,
                    ))
                    .await?;
            }
        }
        Ok(())
    }
}
