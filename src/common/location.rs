//! Absolute locations of files and directories.
//!
//! As in Iceberg, a path is literal text and is never percent-decoded. It is normalised in the same
//! way as by Hadoop's `Path`.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use super::urls::hide_credentials;

/// An absolute location that borrows from the parsed text. The path is copied only if normalising
/// changes it.
#[derive(Debug, PartialEq)]
pub struct LocationRef<'a> {
    pub scheme: &'a str,
    pub authority: &'a str,
    /// The path starts with `/` and does not end with one. It is empty for the root.
    pub path: Cow<'a, str>,
}

impl<'a> LocationRef<'a> {
    /// Parses a URI or an absolute path. Returns `None` for a relative path.
    pub fn parse(text: &'a str) -> Option<Self> {
        if text.starts_with('/') {
            return Some(Self {
                scheme: "",
                authority: "",
                path: normalise(text),
            });
        }
        let (scheme, rest) = text.split_once(':')?;
        let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        if !is_scheme || !rest.starts_with('/') {
            return None;
        }
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        Some(Self {
            scheme,
            authority,
            path: normalise(path),
        })
    }

    pub fn to_location(&self) -> Location {
        Location {
            scheme: self.scheme.to_owned(),
            authority: self.authority.to_owned(),
            path: self.path.to_string(),
        }
    }
}

/// Collapses repeated slashes, resolves dot segments and drops a trailing slash.
pub fn normalise(path: &str) -> Cow<'_, str> {
    let may_have_dots = path.contains("/.")
        && (path.contains("/./") || path.contains("/..") || path.ends_with("/."));
    if !path.contains("//") && !may_have_dots && !path.ends_with('/') {
        return Cow::Borrowed(path);
    }
    let mut normal = String::with_capacity(path.len());
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => normal.truncate(normal.rfind('/').unwrap_or(0)),
            name => normal.extend(["/", name]),
        }
    }
    Cow::Owned(normal)
}

/// Returns `path` relative to `directory`, or `None` if it is not in that directory.
///
/// Only whole segments match, so `/t_2` is not in `/t`. The result is empty if the two are equal.
/// Both must be normalised.
pub fn relative_path<'a>(directory: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory)?;
    if rest.is_empty() {
        Some(rest)
    } else {
        rest.strip_prefix('/')
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Identifies the store of a location. Equivalent schemes, such as `s3` and `s3a`, have one id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StoreId {
    Local,
    S3 {
        bucket: String,
    },
    Gcs {
        bucket: String,
    },
    /// If the location has no host, the Catalog's properties name the storage account.
    Azure {
        container: String,
        host: Option<AzureHost>,
    },
    Unsupported {
        prefix: String,
    },
}

impl StoreId {
    pub fn is_cloud(&self) -> bool {
        !matches!(self, Self::Local | Self::Unsupported { .. })
    }
}

/// The host of an Azure storage account. It omits the service, because `<account>.dfs.<domain>` and
/// `<account>.blob.<domain>` serve the same files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AzureHost {
    pub account: String,
    pub domain: String,
}

/// The only domains that are accepted as Azure. Without this list, a table's metadata could name
/// any host, and that host would receive our access token.
const AZURE_DOMAINS: [&str; 4] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
    "fabric.microsoft.com",
];

/// Returns true if Azure would store this path under a different name.
///
/// Azure treats a backslash in a URL as a slash, and removes the dots at the end of a segment.
pub fn is_renamed_by_azure(path: &str) -> bool {
    path.contains('\\') || path.contains("./") || path.ends_with('.')
}

fn is_valid_bucket_name(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        && name.bytes().any(|byte| byte != b'.')
}

/// Parses `container` or `container@host`. Returns `None` if either part is invalid.
fn parse_azure_authority(authority: &str) -> Option<StoreId> {
    let (container, host) = match authority.split_once('@') {
        None => (authority, None),
        Some((container, host)) => (container, Some(parse_azure_host(host)?)),
    };
    if !is_valid_azure_name(container) {
        return None;
    }
    Some(StoreId::Azure {
        container: container.to_owned(),
        host,
    })
}

fn parse_azure_host(host: &str) -> Option<AzureHost> {
    let host = host.to_ascii_lowercase();
    let (account, domain) = host.split_once(".dfs.").or(host.split_once(".blob."))?;
    if !is_valid_azure_name(account) || !AZURE_DOMAINS.contains(&domain) {
        return None;
    }
    Some(AzureHost {
        account: account.to_owned(),
        domain: domain.to_owned(),
    })
}

fn is_valid_azure_name(name: &str) -> bool {
    is_valid_bucket_name(name) && !name.contains('.')
}

/// The seeds are random for each process, so these hashes must never be stored.
static HASHERS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);

/// A hash of a location's store and path, which is valid only within this process.
///
/// It has 128 bits, so collisions are negligible for any realistic number of files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocationHash([u64; 2]);

/// Hashes the exact text of a path, without normalising it. The hash is valid only within this
/// process.
pub fn hash_path_text(text: &str) -> u64 {
    HASHERS[0].hash_one(text)
}

/// An owned [`LocationRef`].
///
/// One file can be written in several ways, such as with `s3://` and `s3a://`. Therefore compare
/// locations with [`Location::contains`] or [`Location::is_same_location`], and never by their
/// text.
#[derive(Clone, Debug)]
pub struct Location {
    scheme: String,
    authority: String,
    path: String,
}

impl Location {
    /// Parses a URI or an absolute path. The error does not contain the text's credentials.
    pub fn parse(text: &str) -> Result<Self, String> {
        let Some(location) = LocationRef::parse(text) else {
            let text = hide_credentials(text);
            return Err(format!(
                "{text:?} is not an absolute location: write it like s3://bucket/path, \
                 file:///path or /path"
            ));
        };
        Ok(location.to_location())
    }

    /// Like [`Location::parse`], but also fails if Lakewarden does not support the store.
    pub fn parse_supported(text: &str) -> Result<Self, String> {
        let location = Self::parse(text)?;
        match location.store_id() {
            StoreId::Unsupported { prefix } => Err(unsupported_store_message(&prefix)),
            _ => Ok(location),
        }
    }

    pub fn as_ref(&self) -> LocationRef<'_> {
        LocationRef {
            scheme: &self.scheme,
            authority: &self.authority,
            path: Cow::Borrowed(&self.path),
        }
    }

    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    pub fn authority(&self) -> &str {
        &self.authority
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Returns the last segment of the path.
    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    pub fn store_id(&self) -> StoreId {
        let authority = self.authority.as_str();
        let scheme = self.scheme.to_ascii_lowercase();
        let known = match scheme.as_str() {
            "" | "file" if matches!(authority, "" | "localhost") => Some(StoreId::Local),
            "s3" | "s3a" | "s3n" if is_valid_bucket_name(authority) => Some(StoreId::S3 {
                bucket: authority.to_owned(),
            }),
            "gs" | "gcs" if is_valid_bucket_name(authority) => Some(StoreId::Gcs {
                bucket: authority.to_owned(),
            }),
            "abfs" | "abfss" | "wasb" | "wasbs" => parse_azure_authority(authority),
            _ => None,
        };
        known.unwrap_or_else(|| {
            // Messages quote the prefix, so it must not contain credentials. The path is searched
            // too, because a password that contains a slash extends into it.
            let text = format!("{scheme}://{authority}{}", self.path);
            let hidden = hide_credentials(&text);
            let authority = hidden.split('/').nth(2).unwrap_or_default();
            StoreId::Unsupported {
                prefix: format!(
                    "{scheme}://{}",
                    authority.rsplit('@').next().unwrap_or_default()
                ),
            }
        })
    }

    /// Returns the authority in a form that is the same for Azure's `dfs` and `blob` hosts.
    ///
    /// Stored names are derived from it, so its definition must never change.
    pub fn canonical_authority(&self) -> String {
        match self.store_id() {
            StoreId::Azure {
                container,
                host: Some(AzureHost { account, domain }),
            } => {
                format!("{container}@{account}.dfs.{domain}")
            }
            _ => self.authority.clone(),
        }
    }

    /// Returns the name under which this location's store saves and lists a file that is written to
    /// `path`. It differs from `path` only on Azure.
    pub fn stored_path<'a>(&self, path: &'a str) -> Cow<'a, str> {
        if !is_renamed_by_azure(path) || !matches!(self.store_id(), StoreId::Azure { .. }) {
            return Cow::Borrowed(path);
        }
        let segments: Vec<&str> = path
            .split(['/', '\\'])
            .map(|segment| segment.trim_end_matches('.'))
            .collect();
        Cow::Owned(segments.join("/"))
    }

    /// Returns a hash that is equal for all locations that refer to the same stored file.
    pub fn location_hash(&self) -> LocationHash {
        let store_and_path = (self.store_id(), self.stored_path(&self.path));
        LocationHash(
            HASHERS
                .each_ref()
                .map(|hasher| hasher.hash_one(&store_and_path)),
        )
    }

    /// Returns the location of another absolute path in the same store.
    pub fn with_path(&self, path: &str) -> Self {
        Self {
            scheme: self.scheme.clone(),
            authority: self.authority.clone(),
            path: normalise(path).into_owned(),
        }
    }

    /// Appends a relative path and normalises the result, so `..` can leave this directory.
    pub fn join(&self, relative: &str) -> Self {
        self.with_path(&[&self.path, "/", relative].concat())
    }

    pub fn parent(&self) -> Option<Self> {
        self.path
            .rsplit_once('/')
            .map(|(parent, _)| self.with_path(parent))
    }

    /// Returns true if `other` is this location or is inside it, at any depth.
    pub fn contains(&self, other: &Self) -> bool {
        self.relative_path_of(&other.as_ref()).is_some()
    }

    /// Returns the path of `file` relative to this location, or `None` if it is outside.
    pub fn relative_path_of<'a>(&self, file: &'a LocationRef<'_>) -> Option<&'a str> {
        let has_same_scheme_and_authority =
            self.scheme == file.scheme && self.authority == file.authority;
        relative_path(&self.path, &file.path).filter(|_| {
            has_same_scheme_and_authority || self.store_id() == file.to_location().store_id()
        })
    }

    /// Returns true if both locations have the same store and the same path.
    pub fn is_same_location(&self, other: &Self) -> bool {
        self.path == other.path && self.store_id() == other.store_id()
    }

    /// Returns the full location of a key that a listing of this directory returned.
    ///
    /// Unlike [`Location::join`], this does not normalise, because an object's key may contain `//`
    /// or `..`.
    pub fn join_verbatim(&self, key: &str) -> String {
        format!("{}/{key}", self.to_string().trim_end_matches('/'))
    }
}

/// Returns the message for a location whose store is not supported.
pub fn unsupported_store_message(prefix: &str) -> String {
    format!(
        "{prefix} is not a supported store: use s3://bucket/path, gs://bucket/path, \
         abfss://container@account.dfs.core.windows.net/path or /path"
    )
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.scheme.is_empty() {
            write!(formatter, "{}://{}", self.scheme, self.authority)?;
        }
        formatter.write_str(if self.path.is_empty() {
            "/"
        } else {
            &self.path
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn location(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn normalises_like_hadoop_and_never_decodes() {
        for (text, expected) in [
            ("s3://b/t//data/./x/../f/", "s3://b/t/data/f"),
            ("s3a://b/p=a%3Ab+c?d#e", "s3a://b/p=a%3Ab+c?d#e"),
            ("file:/x/k=../.y", "file:///x/k=../.y"),
            ("/../x", "/x"),
            ("/.x/.", "/.x"),
            ("/x/./.y", "/x/.y"),
            ("/x/y/..", "/x"),
            ("s3://b", "s3://b/"),
        ] {
            assert_eq!(location(text).to_string(), expected);
        }
    }

    #[test]
    fn relative_paths_are_not_locations() {
        for text in [
            "",
            "data/f",
            "./f",
            "file:data",
            "ts=12:/f",
            "a/b:/c",
            ":/x",
        ] {
            assert!(Location::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn containment_accepts_equivalent_schemes_and_matches_whole_segments() {
        assert!(location("/w/t/").contains(&location("file:/w/t/data")));
        assert!(location("s3://b").contains(&location("s3n://b/t")));
        assert!(
            location("abfss://c@a.dfs.core.windows.net/t")
                .contains(&location("wasb://c@a.blob.core.windows.net/t/f"))
        );
        assert!(
            !location("abfss://c@a.dfs.core.windows.net")
                .contains(&location("abfss://c@b.dfs.core.windows.net/t"))
        );
        assert!(
            !location("abfss://c@a.dfs.example.com/t")
                .store_id()
                .is_cloud()
        );
        assert!(!location("/w/t").contains(&location("/w/t_2")));
        assert!(!location("/w/t").contains(&location("/w/t/../u")));
        assert!(!location("s3://b/t").contains(&location("s3://c/t")));
        assert!(!location("s3://b/t").contains(&location("/t")));
    }

    #[test]
    fn only_azure_ignores_trailing_dots_and_treats_backslashes_as_slashes() {
        for (store, is_same_file) in [("abfss://c", true), ("gs://c", false)] {
            assert_eq!(
                location(&format!("{store}/k=Inc../a\\f.")).location_hash()
                    == location(&format!("{store}/k=Inc/a/f")).location_hash(),
                is_same_file
            );
        }
    }

    #[test]
    fn an_unsupported_store_is_named_without_its_password() {
        let error = Location::parse_supported("s3://key:hunter2@bucket/t").unwrap_err();
        assert!(
            error.contains("s3://bucket") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
