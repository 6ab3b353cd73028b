//! The XML of List Blobs and Put Block List.

use chrono::DateTime;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::common::location::is_respelled_by_azure;
use crate::storage::remote::{self, Page, malformed};
use crate::storage::{EntryKind, StoreError};

/// Both are required, so that some other page is never taken for the end of a listing.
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
    /// Set for a name that XML cannot hold.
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
    kind: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    /// How Hadoop marks a directory where the namespace is flat.
    #[serde(alias = "Hdi_isfolder")]
    hdi_isfolder: Option<String>,
}

impl Name {
    fn key(&self) -> Result<String, StoreError> {
        match self.is_encoded {
            true => percent_decode_str(&self.text)
                .decode_utf8()
                .map(String::from)
                .map_err(malformed),
            false => Ok(self.text.clone()),
        }
    }
}

pub fn listing_page(body: &str, prefix: &str) -> Result<Page, StoreError> {
    let page: Listing = quick_xml::de::from_str(body).map_err(malformed)?;
    let mut entries = Vec::new();
    for item in page.blobs.items {
        match item {
            Item::BlobPrefix { name } => {
                entries.push(remote::listed_directory(prefix, &name.key()?)?)
            }
            Item::Blob {
                properties:
                    BlobProperties {
                        kind: Some(kind), ..
                    },
                ..
            } if kind == "directory" => {}
            Item::Blob {
                metadata:
                    Some(Metadata {
                        hdi_isfolder: Some(is),
                        ..
                    }),
                ..
            } if is == "true" => {}
            Item::Blob {
                name, properties, ..
            } => {
                let modified = DateTime::parse_from_rfc2822(&properties.modified)
                    .map_err(malformed)?
                    .to_utc();
                let mut entry =
                    remote::listed_file(prefix, &name.key()?, properties.size, modified)?;
                entry
                    .iter_mut()
                    .filter(|entry| is_respelled_by_azure(&entry.key))
                    .for_each(|entry| entry.kind = EntryKind::Irregular);
                entries.extend(entry);
            }
        }
    }
    Ok((entries, Some(page.next_marker)))
}

pub fn block_list(ids: &[String]) -> String {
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
    fn directories_are_no_files_and_odd_names_are_kept() {
        let blob = |name: &str, property: &str, metadata: &str| {
            let time = "<Last-Modified>Mon, 01 Jan 2024 00:00:00 GMT</Last-Modified>";
            format!(
                "<Blob>{name}<Properties>{time}<Content-Length>0</Content-Length>{property}</Properties>{metadata}</Blob>"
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
            listing_page(&body, "t/")
                .unwrap()
                .0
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
        for body in [
            "",
            "<html></html>",
            "<R><Blobs/></R>",
            "<R><NextMarker/></R>",
        ] {
            assert!(listing_page(body, "t/").is_err(), "{body}");
        }
    }
}
