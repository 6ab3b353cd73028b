//! A place is a directory or a file, written in one canonical way so that places can be compared as text.

use crate::api::TableFormat;
use crate::common::location::{Location, StoreId, below};

/// A claim holds at most this many prefixes.
const MAX_PREFIXES: usize = 16;
/// A longer prefix is replaced by one of its parents, which bounds the size of a claim.
const MAX_PREFIX_BYTES: usize = 160;

/// Returns the place of a location, without looking at any storage.
pub fn of(location: &Location) -> String {
    let path = location.as_stored(location.path());
    match location.store_id() {
        StoreId::Local => format!("file://{path}"),
        StoreId::S3 { bucket } => format!("s3://{bucket}{path}"),
        StoreId::Gcs { bucket } => format!("gs://{bucket}{path}"),
        StoreId::Azure { .. } => format!("abfss://{}{path}", location.usual_authority()),
        StoreId::Unsupported { prefix } => format!("{prefix}{path}"),
    }
}

/// Returns true if `place` is `directory` or lies below it.
pub fn contains(directory: &str, place: &str) -> bool {
    below(directory, place).is_some()
}

/// Returns the place itself, and then each of its parents up to its scheme.
pub fn with_parents(place: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(place), |place| Some(place.rsplit_once('/')?.0))
}

/// Returns true if the format's writers put files at this path, which is relative to the table's location.
pub fn is_usual_in_location(format: TableFormat, relative: &str) -> bool {
    let Some((folder, rest)) = relative.split_once('/') else {
        return format == TableFormat::Delta;
    };
    if folder.contains('=') {
        return true;
    }
    match format {
        TableFormat::Iceberg => matches!(folder, "data" | "metadata"),
        TableFormat::Delta => {
            let is_random_prefix = folder.len() <= 2 && !rest.contains('/');
            is_random_prefix || matches!(folder, "_delta_log" | "_change_data")
        }
    }
}

/// Returns true if Iceberg's writers put files at this path, which is relative to one of the table's write paths.
///
/// A write path can be a whole bucket that also holds other tables, so not every file below it is the table's own.
/// The object storage layout writes `<hash>/<database>/<table>/…`, where recent versions split the hash into folders of
/// binary digits and PyIceberg leaves out the two names.
pub fn is_usual_in_write_path(table: &Location, relative: &str) -> bool {
    let Some((folder, rest)) = relative.split_once('/') else {
        return true;
    };
    let is_binary_hash =
        folder.len() == 4 && folder.bytes().all(|digit| matches!(digit, b'0' | b'1'));
    let names_table = || {
        let database = table.parent();
        let rest = database.and_then(|database| below(database.name(), rest));
        rest.and_then(|rest| below(table.name(), rest)).is_some()
    };
    folder.contains('=') || is_binary_hash || names_table()
}

/// A few prefixes that together cover every place that was added. None of them contains another.
#[derive(Default)]
pub struct PrefixSet(Vec<String>);

impl PrefixSet {
    pub fn add(&mut self, place: &str) {
        if self.0.iter().any(|prefix| contains(prefix, place)) {
            return;
        }
        let short_enough = with_parents(place).find(|parent| parent.len() <= MAX_PREFIX_BYTES);
        self.insert(short_enough.unwrap_or(place).to_owned());
        if self.0.len() > MAX_PREFIXES
            && let Some(parent) = self.deepest_common_parent()
        {
            self.insert(parent);
        }
    }

    fn insert(&mut self, prefix: String) {
        self.0.retain(|known| !contains(&prefix, known));
        self.0.push(prefix);
    }

    /// Replacing two prefixes by this parent widens the set the least.
    fn deepest_common_parent(&self) -> Option<String> {
        let pairs = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(index, a)| self.0[..index].iter().map(move |b| (a, b)));
        let parents = pairs.filter_map(|(a, b)| with_parents(a).find(|parent| contains(parent, b)));
        parents
            .max_by_key(|parent| parent.matches('/').count())
            .map(str::to_owned)
    }

    pub fn into_sorted(mut self) -> Vec<String> {
        self.0.sort();
        self.0
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn every_spelling_of_a_store_has_one_place() {
        assert_eq!(of(&at("s3a://b/t/")), of(&at("s3://b//t")));
        assert_eq!(of(&at("file:/w/t")), of(&at("/w/t")));
        assert_ne!(of(&at("s3://b/t")), of(&at("gs://b/t")));
    }

    #[test]
    fn widening_never_uncovers_a_place() {
        for seed in 0..200 {
            let mut dice = StdRng::seed_from_u64(seed);
            let mut random_place = || {
                let store =
                    ["s3://a", "s3://b", "gs://a", "file://"][dice.random_range(0..4)].to_owned();
                (0..dice.random_range(1..6)).fold(store, |place, _| {
                    format!("{place}/{}", dice.random_range(0..12))
                })
            };
            let places: Vec<String> = (0..seed).map(|_| random_place()).collect();
            let mut set = PrefixSet::default();
            places.iter().for_each(|place| set.add(place));
            let prefixes = set.into_sorted();
            assert!(prefixes.len() <= MAX_PREFIXES, "seed {seed}");
            assert!(
                places
                    .iter()
                    .all(|place| prefixes.iter().any(|prefix| contains(prefix, place))),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn the_partitions_of_one_table_are_merged_before_other_tables_are() {
        let mut set = PrefixSet::default();
        set.add("s3://b/db/other/data");
        (0..100).for_each(|day| set.add(&format!("s3://b/db/t/data/day={day}")));
        assert_eq!(
            set.into_sorted(),
            ["s3://b/db/other/data", "s3://b/db/t/data"]
        );
    }

    #[test]
    fn another_table_below_a_write_path_is_not_taken_for_the_tables_own_files() {
        let table = at("s3://b/db/t");
        for own in [
            "f",
            "day=1/f",
            "0101/0110/1001/10110010/f",
            "2d3905f8/db/t/day=1/f",
        ] {
            assert!(is_usual_in_write_path(&table, own), "{own}");
        }
        assert!(!is_usual_in_write_path(&table, "db/other/data/f"));
    }
}
