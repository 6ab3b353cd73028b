//! Parses the XML of Azure's List Blobs operation, and writes that of Put Block List.

use chrono::DateTime;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::common::location::is_renamed_by_azure;
use crate::storage::api_client::{self, Page, malformed_response};
use crate::storage::{EntryKind, StoreError};

/// Both fields are required, so that an unrelated document, such as a proxy's error page, is never
/// mistaken for the end of a listing.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    blobs: Blobs,
    next_marker: String,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(rename = "$value", default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
enum Item {
    Blob {
        name: Name,
        properties: BlobProperties,
        metadata: Option<Metadata>,
    },
    BlobPrefix {
        name: Name,
    },
}

#[derive(Deserialize)]
struct Name {
    /// Azure percent-encodes a name that contains characters which XML does not allow.
    #[serde(rename = "@Encoded", default)]
    is_encoded: bool,
    #[serde(rename = "$text")]
    text: String,
}

#[derive(Deserialize)]
struct BlobProperties {
    #[serde(rename = "Last-Modified")]
    modified: String,
    #[serde(rename = "Content-Length")]
    size: i64,
    #[serde(rename = "ResourceType")]
    resource_type: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    /// Hadoop sets this to "true" on a directory marker in an account with a flat namespace.
    #[serde(alias = "Hdi_isfolder")]
    hdi_isfolder: Option<String>,
}

impl Name {
    fn decode(&self) -> Result<String, StoreError> {
        if !self.is_encoded {
            return Ok(self.text.clone());
        }
        percent_decode_str(&self.text)
            .decode_utf8()
            .map(String::from)
            .map_err(malformed_response)
    }
}

fn is_directory(properties: &BlobProperties, metadata: Option<&Metadata>) -> bool {
    properties.resource_type.as_deref() == Some("directory")
        || metadata.is_some_and(|metadata| metadata.hdi_isfolder.as_deref() == Some("true"))
}

/// Parses a List Blobs response into entries whose keys are relative to `prefix`.
///
/// Blobs that represent directories are skipped. A blob whose name Azure would normalize in a
/// request is reported as [`EntryKind::Irregular`], so that it is never deleted.
pub fn parse_listing_page(body: &str, prefix: &str) -> Result<Page, StoreError> {
    let page: Listing = quick_xml::de::from_str(body).map_err(malformed_response)?;
    let mut entries = Vec::new();
    for item in page.blobs.items {
        match item {
            Item::BlobPrefix { name } => {
                entries.push(api_client::directory_entry(prefix, &name.decode()?)?);
            }
            Item::Blob {
                name,
                properties,
                metadata,
            } => {
                if is_directory(&properties, metadata.as_ref()) {
                    continue;
                }
                let modified = DateTime::parse_from_rfc2822(&properties.modified)
                    .map_err(malformed_response)?
                    .to_utc();
                let entry =
                    api_client::file_entry(prefix, &name.decode()?, properties.size, modified)?;
                if let Some(mut entry) = entry {
                    if is_renamed_by_azure(&entry.key) {
                        entry.kind = EntryKind::Irregular;
                    }
                    entries.push(entry);
                }
            }
        }
    }
    Ok(Page {
        entries,
        next_token: Some(page.next_marker),
    })
}

pub fn block_list_request(ids: &[String]) -> String {
    let blocks: String = ids
        .iter()
        .map(|id| format!("<Uncommitted>{id}</Uncommitted>"))
        .collect();
    format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{blocks}</BlockList>"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directories_are_not_listed_as_files_and_unusual_names_are_preserved() {
        let blob = |name: &str, property: &str, metadata: &str| {
            let time = "<Last-Modified>Mon, 01 Jan 2024 00:00:00 GMT</Last-Modified>";
            format!(
                "<Blob>{name}<Properties>{time}<Content-Length>0</Content-Length>\
                 {property}</Properties>{metadata}</Blob>"
            )
        };
        let blobs = [
            blob(
                "<Name>t/real</Name>",
                "<ResourceType>directory</ResourceType>",
                "",
            ),
            blob(
                "<Name>t/marker</Name>",
                "",
                "<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata>",
            ),
            "<BlobPrefix><Name>t/d/</Name></BlobPrefix>".to_owned(),
            blob(
                "<Name>t/a%20&amp; </Name>",
                "<ResourceType>file</ResourceType>",
                "<Metadata />",
            ),
            blob(r#"<Name Encoded="true">t%2Fa%01</Name>"#, "", ""),
            blob("<Name>t/k=a./f</Name>", "", ""),
        ];
        let body = format!(
            "\u{feff}<?xml version=\"1.0\"?><R><Blobs>{}</Blobs><NextMarker /></R>",
            blobs.concat()
        );
        let found = Vec::from_iter(
            parse_listing_page(&body, "t/")
                .unwrap()
                .entries
                .into_iter()
                .map(|entry| (entry.key, entry.kind)),
        );
        use EntryKind::*;
        let expected = [
            ("d", Directory),
            ("a%20& ", File),
            ("a\u{1}", Irregular),
            ("k=a./f", Irregular),
        ];
        assert_eq!(found, expected.map(|(key, kind)| (key.to_owned(), kind)));
    }

    #[test]
    fn an_incomplete_response_is_not_mistaken_for_an_empty_listing() {
        for body in [
            "",
            "<html></html>",
            "<R><Blobs/></R>",
            "<R><NextMarker/></R>",
        ] {
            assert!(parse_listing_page(body, "t/").is_err(), "{body}");
        }
    }
}
