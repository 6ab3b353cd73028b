//! Writes and parses the XML bodies of S3's ListObjectsV2, DeleteObjects and copy operations.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::storage::StoreError;
use crate::storage::api_client::{self, Page, malformed_response};
use crate::storage::http::extract_error_message;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListResult {
    /// This field is required, so that an unrelated document, such as a proxy's error page, is
    /// never mistaken for an empty listing.
    is_truncated: bool,
    next_continuation_token: Option<String>,
    encoding_type: Option<String>,
    #[serde(default)]
    contents: Vec<ListedObject>,
    #[serde(default)]
    common_prefixes: Vec<ListedPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedObject {
    key: String,
    size: i64,
    last_modified: DateTime<Utc>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedPrefix {
    prefix: String,
}

/// Parses a ListObjectsV2 response into entries whose keys are relative to `prefix`.
pub fn parse_listing_page(body: &str, prefix: &str) -> Result<Page, StoreError> {
    let page: ListResult = quick_xml::de::from_str(body).map_err(malformed_response)?;
    let next_token = page
        .next_continuation_token
        .filter(|token| page.is_truncated && !token.is_empty());
    if page.is_truncated && next_token.is_none() {
        return Err(malformed_response(
            "the listing is truncated but has no continuation token",
        ));
    }
    let decode_key = |key: &str| match page.encoding_type.as_deref() {
        Some("url") => percent_decode_str(&key.replace('+', " "))
            .decode_utf8()
            .map(String::from)
            .map_err(malformed_response),
        _ => Ok(key.to_owned()),
    };
    let mut entries = Vec::with_capacity(page.contents.len());
    for object in &page.contents {
        let key = decode_key(&object.key)?;
        if let Some(entry) =
            api_client::file_entry(prefix, &key, object.size, object.last_modified)?
        {
            entries.push(entry);
        }
    }
    for directory in &page.common_prefixes {
        let key = decode_key(&directory.prefix)?;
        entries.push(api_client::directory_entry(prefix, &key)?);
    }
    Ok(Page {
        entries,
        next_token,
    })
}

pub fn delete_request(keys: &[String]) -> String {
    let objects: String = keys
        .iter()
        .map(|key| {
            format!(
                "<Object><Key>{}</Key></Object>",
                quick_xml::escape::escape(key)
            )
        })
        .collect();
    format!(r#"<Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{objects}</Delete>"#)
}

/// The response to CopyObject, UploadPartCopy or CompleteMultipartUpload.
#[derive(Debug, Deserialize)]
pub struct CopyResult {
    #[serde(rename = "ETag")]
    etag: String,
    /// A part has a checksum if its upload was created with that algorithm.
    #[serde(rename = "ChecksumSHA256")]
    sha256: Option<String>,
    #[serde(rename = "ChecksumCRC64NVME")]
    crc64: Option<String>,
}

/// Returns the body of a CompleteMultipartUpload request. The parts must be in order.
pub fn complete_upload_request(copied_parts: &[CopyResult]) -> String {
    let mut parts = String::new();
    for (index, part) in copied_parts.iter().enumerate() {
        parts += &format!("<Part><PartNumber>{}</PartNumber>", index + 1);
        let fields = [
            ("ETag", Some(&part.etag)),
            ("ChecksumSHA256", part.sha256.as_ref()),
            ("ChecksumCRC64NVME", part.crc64.as_ref()),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                parts += &format!("<{name}>{}</{name}>", quick_xml::escape::escape(value));
            }
        }
        parts += "</Part>";
    }
    format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>")
}

#[derive(Deserialize)]
struct DeleteResult {
    #[serde(rename = "$value", default)]
    items: Vec<DeleteResultItem>,
}

#[derive(Deserialize)]
enum DeleteResultItem {
    Deleted(KeyResult),
    Error(KeyResult),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct KeyResult {
    key: String,
    code: String,
    message: String,
}

/// The outcome for one key of a DeleteObjects request.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyOutcome {
    Deleted,
    Retryable(StoreError),
    Failed(StoreError),
}

impl KeyOutcome {
    fn from_error(code: &str, message: &str) -> Self {
        let text = format!("{code}: {message}");
        match code {
            "NoSuchKey" => Self::Deleted,
            "InternalError" | "SlowDown" | "ServiceUnavailable" => {
                Self::Retryable(StoreError::Other(text))
            }
            "AccessDenied" => Self::Failed(StoreError::Denied(format!("s3:DeleteObject, {text}"))),
            _ => Self::Failed(StoreError::Other(text)),
        }
    }
}

/// Parses a DeleteObjects response into one outcome for each of `keys`, in the same order.
///
/// A key counts as deleted only if the response says that it was deleted or does not exist.
pub fn parse_delete_outcomes(body: &str, keys: &[String]) -> Result<Vec<KeyOutcome>, StoreError> {
    let result: DeleteResult = quick_xml::de::from_str(body).map_err(malformed_response)?;
    let mut outcomes_by_key = HashMap::new();
    for item in result.items {
        match item {
            DeleteResultItem::Deleted(KeyResult { key, .. }) => {
                outcomes_by_key.insert(key, KeyOutcome::Deleted);
            }
            DeleteResultItem::Error(KeyResult { key, code, message }) => {
                outcomes_by_key.insert(key, KeyOutcome::from_error(&code, &message));
            }
        }
    }
    let not_mentioned = || {
        KeyOutcome::Failed(StoreError::Other(
            "the store's response did not mention this file".to_owned(),
        ))
    };
    Ok(keys
        .iter()
        .map(|key| outcomes_by_key.remove(key).unwrap_or_else(not_mentioned))
        .collect())
}

/// Parses the response to CopyObject, UploadPartCopy or CompleteMultipartUpload.
///
/// If one of these fails after S3 has begun to respond, the status is still 200, and the body is an
/// error document. A body without an ETag is therefore an error.
pub fn parse_copy_result(body: &str) -> Result<CopyResult, StoreError> {
    quick_xml::de::from_str(body).map_err(|_| StoreError::Other(extract_error_message(body)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::EntryKind;

    #[test]
    fn unusual_keys_are_listed_unchanged_and_do_not_fail_the_listing() {
        let keys = [
            "t/",
            "t/d/",
            "t/x//b",
            "t/./y",
            "t/x%09y",
            "t/p%3Da%253Ab%2B+",
            "t/ok",
        ];
        let object = |key| {
            format!(
                "<Contents><Key>{key}</Key><Size>1</Size>\
                 <LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
            )
        };
        let objects = keys.map(object).concat();
        let body = format!(
            "<R><IsTruncated>false</IsTruncated>{objects}<EncodingType>url</EncodingType></R>"
        );
        let page = parse_listing_page(&body, "t/").unwrap();
        let found: Vec<_> = page
            .entries
            .iter()
            .map(|entry| (entry.key.as_str(), entry.kind == EntryKind::File))
            .collect();
        assert_eq!(
            found,
            [
                ("x//b", false),
                ("./y", false),
                ("x\ty", false),
                ("p=a%3Ab+ ", true),
                ("ok", true)
            ]
        );
        assert_eq!(page.next_token, None);
    }

    #[test]
    fn an_incomplete_response_is_not_mistaken_for_an_empty_listing() {
        for body in [
            "",
            "<html><body>Welcome</body></html>",
            "<R><IsTruncated>true</IsTruncated></R>",
            "<R><IsTruncated>false</IsTruncated><Contents>",
        ] {
            assert!(parse_listing_page(body, "t/").is_err(), "{body}");
        }
    }

    #[test]
    fn only_confirmed_keys_count_as_deleted() {
        let body = "<DeleteResult><Deleted><Key>a&amp; </Key></Deleted>\
                    <Error><Key>b</Key><Code>SlowDown</Code></Error>\
                    <Error><Key>unrequested</Key><Code>AccessDenied</Code></Error>\
                    </DeleteResult>";
        let outcomes = parse_delete_outcomes(body, &["a& ", "b", "c"].map(String::from)).unwrap();
        assert!(
            matches!(
                outcomes[..],
                [
                    KeyOutcome::Deleted,
                    KeyOutcome::Retryable(_),
                    KeyOutcome::Failed(_)
                ]
            ),
            "{outcomes:?}"
        );
    }
}
