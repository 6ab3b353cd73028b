//! The XML of ListObjectsV2, DeleteObjects, copies and S3's errors.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::storage::StoreError;
use crate::storage::remote::{self, Page, malformed, without_request_echo};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListResult {
    /// Required, so that some other page is never taken for an empty listing.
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

pub fn listing_page(body: &str, prefix: &str) -> Result<Page, StoreError> {
    let page: ListResult = quick_xml::de::from_str(body).map_err(malformed)?;
    let token = page
        .next_continuation_token
        .filter(|token| page.is_truncated && !token.is_empty());
    if page.is_truncated && token.is_none() {
        return Err(malformed(
            "a truncated listing without a continuation token",
        ));
    }
    let decoded = |key: &str| match page.encoding_type.as_deref() {
        Some("url") => percent_decode_str(&key.replace('+', " "))
            .decode_utf8()
            .map(String::from)
            .map_err(malformed),
        _ => Ok(key.to_owned()),
    };
    let mut entries = Vec::with_capacity(page.contents.len());
    for object in &page.contents {
        entries.extend(remote::listed_file(
            prefix,
            &decoded(&object.key)?,
            object.size,
            object.last_modified,
        )?);
    }
    for directory in &page.common_prefixes {
        entries.push(remote::listed_directory(
            prefix,
            &decoded(&directory.prefix)?,
        )?);
    }
    Ok((entries, token))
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

pub fn complete_request(etags: &[String]) -> String {
    let part = |(number, etag): (u32, &String)| {
        format!(
            "<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag></Part>",
            quick_xml::escape::escape(etag)
        )
    };
    format!(
        "<CompleteMultipartUpload>{}</CompleteMultipartUpload>",
        (1..).zip(etags).map(part).collect::<String>()
    )
}

#[derive(Deserialize)]
struct DeleteResult {
    #[serde(rename = "$value", default)]
    answers: Vec<DeleteAnswer>,
}

#[derive(Deserialize)]
enum DeleteAnswer {
    Deleted(KeyAnswer),
    Error(KeyAnswer),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct KeyAnswer {
    key: String,
    code: String,
    message: String,
}

/// What became of one key of a bulk delete.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyOutcome {
    Deleted,
    TryAgain(StoreError),
    Failed(StoreError),
}

/// One outcome for each of `keys`. A key counts as deleted only if the answer says so.
pub fn delete_outcomes(body: &str, keys: &[String]) -> Result<Vec<KeyOutcome>, StoreError> {
    let result: DeleteResult = quick_xml::de::from_str(body).map_err(malformed)?;
    let answered = result.answers.into_iter().map(|answer| match answer {
        DeleteAnswer::Deleted(answer) => (answer.key, KeyOutcome::Deleted),
        DeleteAnswer::Error(KeyAnswer { key, code, message }) => {
            let text = format!("{code}: {message}");
            let outcome = match code.as_str() {
                "NoSuchKey" => KeyOutcome::Deleted,
                "InternalError" | "SlowDown" | "ServiceUnavailable" => {
                    KeyOutcome::TryAgain(StoreError::Other(text))
                }
                "AccessDenied" => {
                    KeyOutcome::Failed(StoreError::Denied(format!("s3:DeleteObject, {text}")))
                }
                _ => KeyOutcome::Failed(StoreError::Other(text)),
            };
            (key, outcome)
        }
    });
    let mut answered: HashMap<String, KeyOutcome> = answered.collect();
    let unanswered = || {
        KeyOutcome::Failed(StoreError::Other(
            "the store's answer did not mention it".to_owned(),
        ))
    };
    Ok(keys
        .iter()
        .map(|key| answered.remove(key).unwrap_or_else(unanswered))
        .collect())
}

/// A copy that fails after its answer has begun still has the status 200, with an error for a body.
pub fn copy_etag(body: &str) -> Result<String, StoreError> {
    #[derive(Deserialize)]
    struct CopyResult {
        #[serde(rename = "ETag")]
        etag: String,
    }
    let result = quick_xml::de::from_str::<CopyResult>(body);
    result
        .map(|result| result.etag)
        .map_err(|_| StoreError::Other(without_request_echo(body)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::EntryKind;

    #[test]
    fn odd_keys_neither_fail_a_listing_nor_become_other_keys() {
        let objects: String = ["t/", "t/d/", "t/x//b", "t/./y", "t/x%09y", "t/p%3Da%253Ab%2B+", "t/ok"]
            .map(|key| format!("<Contents><Key>{key}</Key><Size>1</Size><LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"))
            .concat();
        let body = format!(
            "<R><IsTruncated>false</IsTruncated>{objects}<EncodingType>url</EncodingType></R>"
        );
        let (entries, token) = listing_page(&body, "t/").unwrap();
        let found: Vec<_> = entries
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
        assert_eq!(token, None);
    }

    #[test]
    fn an_incomplete_answer_is_not_an_empty_listing() {
        for body in [
            "",
            "<html><body>Welcome</body></html>",
            "<R><IsTruncated>true</IsTruncated></R>",
            "<R><IsTruncated>false</IsTruncated><Contents>",
        ] {
            assert!(listing_page(body, "t/").is_err(), "{body}");
        }
    }

    #[test]
    fn only_confirmed_keys_count_as_deleted() {
        let body = "<DeleteResult><Deleted><Key>a&amp; </Key></Deleted><Error><Key>b</Key><Code>SlowDown</Code></Error>\
                    <Error><Key>stranger</Key><Code>AccessDenied</Code></Error></DeleteResult>";
        let outcomes = delete_outcomes(body, &["a& ", "b", "c"].map(String::from)).unwrap();
        assert!(
            matches!(
                outcomes[..],
                [
                    KeyOutcome::Deleted,
                    KeyOutcome::TryAgain(_),
                    KeyOutcome::Failed(_)
                ]
            ),
            "{outcomes:?}"
        );
    }
}
