//! Maps the paths of a source table to the paths of its copy.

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
    /// Creates a pair from two absolute locations.
    pub fn new(source: impl Into<String>, target: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
        }
    }
}

/// Validates the `prefixes` field of a task. `parse_target` decides which stores a target may use.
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
            let is_repeated = sources.iter().any(|other| other.is_same_location(&source));
            problems.require(
                !is_repeated,
                &field,
                "this source is given twice; remove one of the pairs",
            );
            sources.push(source);
        }
    }
}

/// A parsed [`PrefixPair`].
#[derive(Clone, Debug)]
pub struct ParsedPair {
    pub source: Location,
    pub target: Location,
    /// The target as the user wrote it, without a trailing slash. For example, `file:/x` is not
    /// normalised to `file:///x`.
    target_text: String,
    /// The pair's index in the task's `prefixes`.
    pub index: usize,
}

/// A task's prefix pairs, sorted so that the longest source matches first.
#[derive(Clone, Debug)]
pub struct Prefixes(Vec<ParsedPair>);

impl Prefixes {
    /// Parses the pairs. Fails if a target overlaps any source, because the copy could then
    /// overwrite the files that it copies.
    pub fn new(pairs: &[PrefixPair]) -> Result<Self, Failure> {
        let parse = |text: &str| {
            Location::parse(text).map_err(|message| Failure::new(Reason::InvalidSpec, message))
        };
        let mut parsed = Vec::new();
        for (index, pair) in pairs.iter().enumerate() {
            let source = parse(&pair.source)?;
            let target = parse(&pair.target)?;
            let target_text = target_text(&pair.target, &target);
            parsed.push(ParsedPair {
                source,
                target,
                target_text,
                index,
            });
        }
        for pair in &parsed {
            for other in &parsed {
                check_no_overlap(&pair.source, &other.target)?;
            }
        }
        parsed.sort_by_key(|pair| std::cmp::Reverse(pair.source.path().len()));
        Ok(Self(parsed))
    }

    pub fn pairs(&self) -> &[ParsedPair] {
        &self.0
    }

    /// Returns the pair whose source contains `path`, and the path relative to that source.
    pub fn split(&self, path: &str) -> Option<(&ParsedPair, String)> {
        let file = LocationRef::parse(path)?;
        let (pair, relative) = self.split_location(&file)?;
        Some((pair, relative.to_owned()))
    }

    fn split_location<'f>(&self, file: &'f LocationRef<'_>) -> Option<(&ParsedPair, &'f str)> {
        let mut pairs = self.0.iter();
        pairs.find_map(|pair| Some((pair, pair.source.relative_path_of(file)?)))
    }

    /// Returns the path in the copy, or `None` if `path` is under no source prefix.
    pub fn map(&self, path: &str) -> Option<String> {
        let file = LocationRef::parse(path)?;
        let (pair, relative) = self.split_location(&file)?;
        // The text of the local root is empty, so that target needs its slash in any case.
        if relative.is_empty() && !pair.target_text.is_empty() {
            return Some(pair.target_text.clone());
        }
        Some([&pair.target_text, "/", relative].concat())
    }
}

/// Returns the text that starts the paths under `target`, without a trailing slash.
///
/// This is what the user wrote, unless its path had to be normalised.
fn target_text(written: &str, target: &Location) -> String {
    let trimmed = written.trim_end_matches('/');
    let is_normalised = LocationRef::parse(trimmed)
        .is_some_and(|location| matches!(location.path, Cow::Borrowed(_)));
    if is_normalised {
        return trimmed.to_owned();
    }
    let normalised = target.to_string();
    normalised
        .strip_suffix('/')
        .unwrap_or(&normalised)
        .to_owned()
}

/// Fails with `InvalidPrefix` if either location contains the other.
pub fn check_no_overlap(source: &Location, target: &Location) -> Result<(), Failure> {
    if !source.contains(target) && !target.contains(source) {
        return Ok(());
    }
    let message = format!(
        "The target {target} overlaps the source {source}. Choose the prefixes so that neither \
         contains the other."
    );
    Err(Failure::new(Reason::InvalidPrefix, message))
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
    fn a_source_prefix_maps_to_a_valid_location_even_if_its_target_is_a_root() {
        for root in ["/", "//", "/.", "file:/", "file:///", "s3://c", "s3://c/"] {
            let mapped = prefixes(&[("s3://b/t", root)])
                .unwrap()
                .map("s3://b/t")
                .unwrap();
            assert!(
                Location::parse(&mapped)
                    .unwrap()
                    .is_same_location(&Location::parse(root).unwrap()),
                "{root}"
            );
        }
    }

    #[test]
    fn a_target_that_overlaps_any_source_is_rejected() {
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
