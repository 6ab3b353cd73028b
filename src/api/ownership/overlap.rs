//! Finds the claims that overlap a table's own, without comparing it with every other table.

use std::collections::{BTreeMap, HashSet};

use super::claim::Claim;
use super::places::with_parents;

/// The places of a table, by the role that each has.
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

/// For each place, the positions of the claims that name it.
#[derive(Default)]
struct PlaceMap(BTreeMap<String, Vec<usize>>);

impl PlaceMap {
    fn add<'a>(&mut self, places: impl IntoIterator<Item = &'a String>, position: usize) {
        for place in places {
            self.0.entry(place.clone()).or_default().push(position);
        }
    }

    /// Returns the claims that name this place or one of its parents.
    fn containing<'a>(&'a self, place: &'a str) -> impl Iterator<Item = usize> {
        with_parents(place)
            .filter_map(|parent| self.0.get(parent))
            .flatten()
            .copied()
    }

    /// Returns the claims that name this place or something below it.
    fn within<'a>(&'a self, place: &'a str) -> impl Iterator<Item = usize> {
        // The character "0" follows "/", so this range holds exactly the places below.
        let below = self
            .0
            .range(format!("{place}/")..format!("{place}0"))
            .map(|(_, positions)| positions);
        self.0
            .get(place)
            .into_iter()
            .chain(below)
            .flatten()
            .copied()
    }

    fn touching<'a>(&'a self, place: &'a str) -> impl Iterator<Item = usize> {
        self.containing(place).chain(self.within(place))
    }
}

#[derive(Default)]
pub struct OverlapIndex {
    locations: PlaceMap,
    write_paths: PlaceMap,
    prefixes: PlaceMap,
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

    /// Returns the position of each overlapping claim once.
    ///
    /// Two places overlap when one contains the other, with one exception. A write path may be a bucket that all tables
    /// share, and no default scan goes there. It therefore overlaps a location only by lying inside it, and it never
    /// overlaps another write path.
    pub fn overlapping<'a>(&'a self, own: &'a Footprint) -> impl Iterator<Item = usize> {
        let of_locations = own.locations.iter().flat_map(|place| {
            self.locations
                .touching(place)
                .chain(self.write_paths.within(place))
                .chain(self.prefixes.touching(place))
        });
        let of_write_paths = own.write_paths.iter().flat_map(|place| {
            self.locations
                .containing(place)
                .chain(self.prefixes.touching(place))
        });
        let of_prefixes = own.prefixes.iter().flat_map(|place| {
            self.locations
                .touching(place)
                .chain(self.write_paths.touching(place))
                .chain(self.prefixes.touching(place))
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

    /// The first place is the location. A write path starts with `w:`, and a prefix with `p:`.
    fn claim(places: &str) -> Claim {
        let with = |mark| {
            places
                .split(' ')
                .filter_map(|place| Some(format!("s3://b/{}", place.strip_prefix(mark)?)))
                .collect()
        };
        let location = places
            .split(' ')
            .next()
            .map(|place| format!("s3://b/{place}"));
        Claim {
            location,
            write_paths: with("w:"),
            prefixes: with("p:"),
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
    fn overlap_follows_the_role_of_each_place_in_both_directions() {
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
