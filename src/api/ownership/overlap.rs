//! Finds the claims that overlap a table's claim, without comparing it with every other claim.

use std::collections::{BTreeMap, HashSet};

use super::canonical_url::with_parents;
use super::claim::Claim;

/// The canonical URLs that one or more tables use, grouped by their role.
#[derive(Default)]
pub struct Footprint {
    pub locations: Vec<String>,
    pub write_paths: Vec<String>,
    pub prefixes: Vec<String>,
}

impl Footprint {
    pub fn add(&mut self, claim: &Claim) {
        self.locations.extend(claim.location.clone());
        self.write_paths.extend(claim.write_paths.iter().cloned());
        self.prefixes.extend(claim.prefixes.iter().cloned());
    }
}

/// Maps each canonical URL to the positions of the claims that contain it.
#[derive(Default)]
struct UrlIndex(BTreeMap<String, Vec<usize>>);

impl UrlIndex {
    fn add<'a>(&mut self, urls: impl IntoIterator<Item = &'a String>, position: usize) {
        for url in urls {
            self.0.entry(url.clone()).or_default().push(position);
        }
    }

    /// Returns the claims that name this URL or one of its parents.
    fn containing<'a>(&'a self, url: &'a str) -> impl Iterator<Item = usize> {
        with_parents(url)
            .filter_map(|parent| self.0.get(parent))
            .flatten()
            .copied()
    }

    /// Returns the claims that name this URL or anything below it.
    fn within<'a>(&'a self, url: &'a str) -> impl Iterator<Item = usize> {
        // The character "0" sorts directly after "/", so this range holds exactly the URLs below.
        let below = self
            .0
            .range(format!("{url}/")..format!("{url}0"))
            .map(|(_, positions)| positions);
        self.0.get(url).into_iter().chain(below).flatten().copied()
    }

    fn overlapping<'a>(&'a self, url: &'a str) -> impl Iterator<Item = usize> {
        self.containing(url).chain(self.within(url))
    }
}

/// An index over a list of claims. It identifies each claim by its position in that list.
#[derive(Default)]
pub struct OverlapIndex {
    locations: UrlIndex,
    write_paths: UrlIndex,
    prefixes: UrlIndex,
}

impl OverlapIndex {
    pub fn new<'a>(claims: impl Iterator<Item = &'a Claim>) -> Self {
        let mut index = Self::default();
        for (position, claim) in claims.enumerate() {
            index.locations.add(&claim.location, position);
            index.write_paths.add(&claim.write_paths, position);
            index.prefixes.add(&claim.prefixes, position);
        }
        index
    }

    /// Returns the position of each claim that overlaps `own`, without repeats.
    ///
    /// Two URLs overlap if one contains the other. Write paths are an exception, because a write
    /// path may be a bucket that all tables share, and an orphan scan does not list it by default.
    /// A write path therefore overlaps a table location only if it is inside that location, and it
    /// never overlaps another write path.
    pub fn overlapping<'a>(&'a self, own: &'a Footprint) -> impl Iterator<Item = usize> {
        let of_locations = own.locations.iter().flat_map(|url| {
            self.locations
                .overlapping(url)
                .chain(self.write_paths.within(url))
                .chain(self.prefixes.overlapping(url))
        });
        let of_write_paths = own.write_paths.iter().flat_map(|url| {
            self.locations
                .containing(url)
                .chain(self.prefixes.overlapping(url))
        });
        let of_prefixes = own.prefixes.iter().flat_map(|url| {
            self.locations
                .overlapping(url)
                .chain(self.write_paths.overlapping(url))
                .chain(self.prefixes.overlapping(url))
        });
        let mut seen = HashSet::new();
        of_locations
            .chain(of_write_paths)
            .chain(of_prefixes)
            .filter(move |position| seen.insert(*position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds a claim from words. The first is the location, `w:` marks a write path, and `p:`
    /// marks a prefix.
    fn claim(urls: &str) -> Claim {
        let marked_with = |mark| {
            urls.split(' ')
                .filter_map(|url| Some(format!("s3://b/{}", url.strip_prefix(mark)?)))
                .collect()
        };
        let location = urls.split(' ').next().map(|url| format!("s3://b/{url}"));
        Claim {
            location,
            write_paths: marked_with("w:"),
            prefixes: marked_with("p:"),
            ..Default::default()
        }
    }

    fn overlaps(own: &str, other: &str) -> bool {
        let mut footprint = Footprint::default();
        footprint.add(&claim(own));
        OverlapIndex::new([claim(other)].iter())
            .overlapping(&footprint)
            .count()
            == 1
    }

    #[test]
    fn overlap_is_symmetric_and_depends_on_the_role_of_each_url() {
        for (a, b, expected) in [
            ("db/a", "db/b", false),
            ("db/a", "db/a-2", false),
            ("db/a", "db/a0", false),
            ("db/a", "db/a", true),
            ("db", "db/a", true),
            ("db/a", "db/b w:db/a/data", true),
            ("db/a", "db/b w:db/a", true),
            ("db/a", "db/b p:db/a/data", true),
            ("db/a", "db/b p:db", true),
            ("db/a w:data", "db/b w:data", false),
            ("db/a w:db", "db/b w:db", false),
            ("db/a w:data", "db/b p:data/0101", true),
            ("db/a p:raw", "db/b p:raw/day=1", true),
        ] {
            assert_eq!(
                (overlaps(a, b), overlaps(b, a)),
                (expected, expected),
                "{a} and {b}"
            );
        }
    }
}
