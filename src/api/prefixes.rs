//! Where each path of a table goes in a copy.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problems::Problems;
use super::{Failure, Reason};
use crate::common::location::{Location, LocationRef};

pub const MAX_PREFIXES: usize = 32;

/// Maps the paths under a source directory to the same paths under a target directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PrefixPair {
    /// The location of a directory at the source. It matches a path literally, and only at a `/`.
    pub source: String,
    /// The location of the directory that replaces it at the target.
    pub target: String,
}

impl PrefixPair {
    /// Both are absolute locations.
    pub fn new(source: impl Into<String>, target: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
        }
    }
}

/// Validates the `prefixes` field of a task. `parse_target` decides which stores a target may be in.
pub fn validate_pairs(
    pairs: &[PrefixPair],
    parse_target: fn(&str) -> Result<Location, String>,
    problems: &mut Problems,
) {
    problems.require(
        (1..=MAX_PREFIXES).contains(&pairs.len()),
        "prefixes",
        &format!("give 1 to {MAX_PREFIXES} pairs of source and target"),
    );
    let mut sources: Vec<Location> = Vec::new();
    for (index, pair) in pairs.iter().enumerate().take(MAX_PREFIXES) {
        problems.parsed(
            &format!("prefixes[{index}].target"),
            Some(&pair.target),
            parse_target,
        );
        let field = format!("prefixes[{index}].source");
        if let Some(source) = problems.parsed(&field, Some(&pair.source), Location::parse_supported)
        {
            let is_repeated = sources.iter().any(|other| other.same_place(&source));
            problems.require(!is_repeated, &field, "it is given twice: keep one");
            sources.push(source);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub source: Location,
    pub target: Location,
    /// The target as its user spelled it, without a trailing slash: `file:/x` stays `file:/x`.
    spelled: String,
    /// Its place in the task's list.
    pub index: usize,
}

/// Longest source first.
#[derive(Clone, Debug)]
pub struct Prefixes(Vec<Pair>);

impl Prefixes {
    /// Refuses a target that overlaps any source, since the copy could then overwrite what it copies.
    pub fn new(pairs: &[PrefixPair]) -> Result<Self, Failure> {
        let parse = |text: &str| {
            Location::parse(text).map_err(|error| Failure::new(Reason::InvalidSpec, error))
        };
        let mut parsed = Vec::new();
        for (index, pair) in pairs.iter().enumerate() {
            let (source, target) = (parse(&pair.source)?, parse(&pair.target)?);
            let trimmed = pair.target.trim_end_matches('/');
            let spelled = match LocationRef::parse(trimmed) {
                Some(LocationRef {
                    path: Cow::Borrowed(_),
                    ..
                }) => trimmed.to_owned(),
                _ => target
                    .to_string()
                    .strip_suffix('/')
                    .map_or_else(|| target.to_string(), str::to_owned),
            };
            parsed.push(Pair {
                source,
                target,
                spelled,
                index,
            });
        }
        for (one, other) in parsed
            .iter()
            .flat_map(|one| parsed.iter().map(move |other| (one, other)))
        {
            check_apart(&one.source, &other.target)?;
        }
        parsed.sort_by_key(|pair| std::cmp::Reverse(pair.source.path().len()));
        Ok(Self(parsed))
    }

    pub fn pairs(&self) -> &[Pair] {
        &self.0
    }

    /// The pair that covers `path`, and the rest of the path.
    pub fn split(&self, path: &str) -> Option<(&Pair, String)> {
        let file = LocationRef::parse(path)?;
        self.0
            .iter()
            .find_map(|pair| Some((pair, pair.source.key_of(&file)?.to_owned())))
    }

    /// `None` if no prefix covers it.
    pub fn map(&self, path: &str) -> Option<String> {
        let (pair, rest) = self.split(path)?;
        // The local root is spelled as nothing.
        Some(if rest.is_empty() && !pair.spelled.is_empty() {
            pair.spelled.clone()
        } else {
            [&pair.spelled, "/", &rest].concat()
        })
    }
}

pub fn check_apart(source: &Location, target: &Location) -> Result<(), Failure> {
    if !source.contains(target) && !target.contains(source) {
        return Ok(());
    }
    Err(Failure::new(
        Reason::InvalidPrefix,
        format!(
            "The target {target} overlaps the source {source}. Choose prefixes of which neither holds the other."
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefixes(pairs: &[(&str, &str)]) -> Result<Prefixes, Failure> {
        Prefixes::new(
            &pairs
                .iter()
                .map(|(source, target)| PrefixPair::new(*source, *target))
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn the_longest_prefix_matches_literally_at_a_slash_in_any_spelling() {
        let pairs = [
            ("s3://b/", "gs://c"),
            ("s3a://b/t.+", "file:/x/"),
            ("file:///w", "s3://d/a//b//"),
        ];
        let prefixes = prefixes(&pairs).unwrap();
        for (path, expected) in [
            ("s3n://b/t.+/p=a%3Ab/f", Some("file:/x/p=a%3Ab/f")),
            ("s3://b/t.+", Some("file:/x")),
            ("s3://b/t.+_2/f", Some("gs://c/t.+_2/f")),
            ("s3://b/tt/b/f", Some("gs://c/tt/b/f")),
            ("/w/w/f", Some("s3://d/a/b/w/f")),
            ("file:/w/../etc/f", None),
            ("s3://bb/f", None),
            ("w/f", None),
        ] {
            assert_eq!(prefixes.map(path).as_deref(), expected, "{path}");
        }
    }

    #[test]
    fn a_prefix_itself_becomes_a_location_even_if_its_target_is_a_root() {
        for root in ["/", "//", "/.", "file:/", "file:///", "s3://c", "s3://c/"] {
            let moved = prefixes(&[("s3://b/t", root)])
                .unwrap()
                .map("s3://b/t")
                .unwrap();
            assert!(
                Location::parse(&moved)
                    .unwrap()
                    .same_place(&Location::parse(root).unwrap()),
                "{root}"
            );
        }
    }

    #[test]
    fn a_target_may_overlap_no_source() {
        for pairs in [
            &[("s3://b/t", "s3a://b/t/")][..],
            &[("/w", "file:/w/copy")],
            &[("/w/t", "/w")],
            &[("/a", "/b/x"), ("/b", "/c")],
        ] {
            assert_eq!(prefixes(pairs).unwrap_err().reason, Reason::InvalidPrefix);
        }
        assert!(prefixes(&[("/w", "/w_2")]).is_ok());
    }
}
