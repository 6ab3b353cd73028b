//! Paths as Iceberg writes them: literal text, never percent-decoded, normalised as Hadoop's `Path` does.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use super::urls::hide_credentials;

/// An absolute location, borrowed from its text where that is already normal.
#[derive(Debug, PartialEq)]
pub struct LocationRef<'a> {
    pub scheme: &'a str,
    pub authority: &'a str,
    /// Starts with `/` and does not end with one; empty for the root.
    pub path: Cow<'a, str>,
}

impl<'a> LocationRef<'a> {
    /// `None` for a relative path.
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

/// The part of `path` below `directory`, matched at a `/` so that `t` does not hold `t_2`. Empty when they are equal.
pub fn below<'a>(directory: &str, path: &'a str) -> Option<&'a str> {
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

/// Which store holds a location, whatever its spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StoreId {
    Local,
    S3 {
        bucket: String,
    },
    Gcs {
        bucket: String,
    },
    /// Without a host, the Catalog's properties name the account.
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

/// `<account>.dfs.<domain>` and `<account>.blob.<domain>` hold the same files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AzureHost {
    pub account: String,
    pub domain: String,
}

/// Any other host in a table's metadata would be sent our token.
const AZURE_DOMAINS: [&str; 4] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
    "fabric.microsoft.com",
];

/// Azure reads a backslash in a URL as a slash, and drops the dots that end a segment.
pub fn is_respelled_by_azure(path: &str) -> bool {
    path.contains('\\') || path.contains("./") || path.ends_with('.')
}

fn is_bucket(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        && name.bytes().any(|byte| byte != b'.')
}

fn azure_store(authority: &str) -> Option<StoreId> {
    let (container, host) = match authority.split_once('@') {
        None => (authority, None),
        Some((container, host)) => {
            let host = host.to_ascii_lowercase();
            let (account, domain) = host.split_once(".dfs.").or(host.split_once(".blob."))?;
            if !is_bucket(account) || account.contains('.') || !AZURE_DOMAINS.contains(&domain) {
                return None;
            }
            (
                container,
                Some(AzureHost {
                    account: account.to_owned(),
                    domain: domain.to_owned(),
                }),
            )
        }
    };
    (is_bucket(container) && !container.contains('.')).then(|| StoreId::Azure {
        container: container.to_owned(),
        host,
    })
}

static HASHERS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);

/// Stands for a place within this process. At 128 bits, no two files of any lake share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlaceKey([u64; 2]);

/// Stands for one spelling of a path within this process.
pub fn text_key(text: &str) -> u64 {
    HASHERS[0].hash_one(text)
}

/// An owned [`LocationRef`]. Compare with [`Location::contains`] or [`Location::same_place`], not by spelling.
#[derive(Clone, Debug)]
pub struct Location {
    scheme: String,
    authority: String,
    path: String,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, String> {
        LocationRef::parse(text).map(|location| location.to_location()).ok_or_else(|| {
            let text = hide_credentials(text);
            format!("{text:?} is not an absolute location: write it like s3://bucket/path, file:///path or /path")
        })
    }

    /// As [`Location::parse`], for a place that we must be able to open.
    pub fn parse_supported(text: &str) -> Result<Self, String> {
        let location = Self::parse(text)?;
        match location.store_id() {
            StoreId::Unsupported { prefix } => Err(unsupported_store(&prefix)),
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

    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    pub fn store_id(&self) -> StoreId {
        let authority = self.authority.as_str();
        let scheme = self.scheme.to_ascii_lowercase();
        let known = match scheme.as_str() {
            "" | "file" if matches!(authority, "" | "localhost") => Some(StoreId::Local),
            "s3" | "s3a" | "s3n" if is_bucket(authority) => Some(StoreId::S3 {
                bucket: authority.to_owned(),
            }),
            "gs" | "gcs" if is_bucket(authority) => Some(StoreId::Gcs {
                bucket: authority.to_owned(),
            }),
            "abfs" | "abfss" | "wasb" | "wasbs" => azure_store(authority),
            _ => None,
        };
        known.unwrap_or_else(|| {
            // Messages quote the prefix. A password with a slash in it reaches from the authority into the path.
            let whole = format!("{scheme}://{authority}{}", self.path);
            let hidden = hide_credentials(&whole);
            let authority = hidden.split('/').nth(2).unwrap_or_default();
            StoreId::Unsupported {
                prefix: format!(
                    "{scheme}://{}",
                    authority.rsplit('@').next().unwrap_or_default()
                ),
            }
        })
    }

    /// The same for every spelling of a store. Names that are stored are made from it.
    pub fn usual_authority(&self) -> String {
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

    /// The name under which this location's store keeps and lists what is written to `path`.
    pub fn as_stored<'a>(&self, path: &'a str) -> Cow<'a, str> {
        if !is_respelled_by_azure(path) || !matches!(self.store_id(), StoreId::Azure { .. }) {
            return Cow::Borrowed(path);
        }
        Cow::Owned(
            Vec::from_iter(
                path.split(['/', '\\'])
                    .map(|segment| segment.trim_end_matches('.')),
            )
            .join("/"),
        )
    }

    pub fn key(&self) -> PlaceKey {
        let place = (self.store_id(), self.as_stored(&self.path));
        PlaceKey(HASHERS.each_ref().map(|hasher| hasher.hash_one(&place)))
    }

    /// Another absolute path in the same store.
    pub fn with_path(&self, path: &str) -> Self {
        Self {
            scheme: self.scheme.clone(),
            authority: self.authority.clone(),
            path: normalise(path).into_owned(),
        }
    }

    pub fn join(&self, relative: &str) -> Self {
        self.with_path(&[&self.path, "/", relative].concat())
    }

    pub fn parent(&self) -> Option<Self> {
        self.path
            .rsplit_once('/')
            .map(|(parent, _)| self.with_path(parent))
    }

    /// Whether `other` is this location or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        self.key_of(&other.as_ref()).is_some()
    }

    /// The part of `file` below this location, if it lies there.
    pub fn key_of<'a>(&self, file: &'a LocationRef<'_>) -> Option<&'a str> {
        let is_spelled_alike = self.scheme == file.scheme && self.authority == file.authority;
        below(&self.path, &file.path)
            .filter(|_| is_spelled_alike || self.store_id() == file.to_location().store_id())
    }

    pub fn same_place(&self, other: &Self) -> bool {
        self.path == other.path && self.store_id() == other.store_id()
    }

    /// The text of a listed key below this directory, byte for byte.
    pub fn spell(&self, key: &str) -> String {
        format!("{}/{key}", self.to_string().trim_end_matches('/'))
    }
}

pub fn unsupported_store(prefix: &str) -> String {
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

    fn at(text: &str) -> Location {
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
            assert_eq!(at(text).to_string(), expected);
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
    fn containment_ignores_spelling_and_stops_at_a_slash() {
        assert!(at("/w/t/").contains(&at("file:/w/t/data")));
        assert!(at("s3://b").contains(&at("s3n://b/t")));
        assert!(
            at("abfss://c@a.dfs.core.windows.net/t")
                .contains(&at("wasb://c@a.blob.core.windows.net/t/f"))
        );
        assert!(
            !at("abfss://c@a.dfs.core.windows.net")
                .contains(&at("abfss://c@b.dfs.core.windows.net/t"))
        );
        assert!(!at("abfss://c@a.dfs.example.com/t").store_id().is_cloud());
        assert!(!at("/w/t").contains(&at("/w/t_2")));
        assert!(!at("/w/t").contains(&at("/w/t/../u")));
        assert!(!at("s3://b/t").contains(&at("s3://c/t")));
        assert!(!at("s3://b/t").contains(&at("/t")));
    }

    #[test]
    fn only_azure_takes_two_names_for_one_file() {
        for (store, is_one) in [("abfss://c", true), ("gs://c", false)] {
            assert_eq!(
                at(&format!("{store}/k=Inc../a\\f.")).key()
                    == at(&format!("{store}/k=Inc/a/f")).key(),
                is_one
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
