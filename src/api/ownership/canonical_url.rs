//! Canonical URLs. Claims write each directory or file in one way, so that they can be compared as
//! text.

use crate::api::TableFormat;
use crate::common::location::{Location, StoreId, relative_path};

/// The maximum number of prefixes in a claim.
const MAX_PREFIXES: usize = 16;
/// A longer prefix is replaced by one of its parents, which bounds the size of a claim.
const MAX_PREFIX_BYTES: usize = 160;

/// Returns the canonical URL of a location. It does not access storage or resolve links.
pub fn from_location(location: &Location) -> String {
    let path = location.stored_path(location.path());
    match location.store_id() {
        StoreId::Local => format!("file://{path}"),
        StoreId::S3 { bucket } => format!("s3://{bucket}{path}"),
        StoreId::Gcs { bucket } => format!("gs://{bucket}{path}"),
        StoreId::Azure { .. } => format!("abfss://{}{path}", location.canonical_authority()),
        StoreId::Unsupported { prefix } => format!("{prefix}{path}"),
    }
}

/// Returns true if `url` is `directory` or lies below it.
pub fn contains(directory: &str, url: &str) -> bool {
    relative_path(directory, url).is_some()
}

/// Returns the URL itself, and then each of its parents up to its scheme.
pub fn with_parents(url: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(url), |url| Some(url.rsplit_once('/')?.0))
}

/// Returns true if the format's writers normally put files at this path, which is relative to the
/// table's location.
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

/// Returns true if Iceberg's writers normally put files at this path, which is relative to one of
/// the table's write paths.
///
/// A write path can be a whole bucket that also holds other tables, so not every file below it
/// belongs to this table. The object storage layout writes `<hash>/<database>/<table>/…`. Recent
/// versions of Iceberg split the hash into folders of binary digits, and PyIceberg omits the two
/// names.
pub fn is_usual_in_write_path(table: &Location, relative: &str) -> bool {
    let Some((folder, rest)) = relative.split_once('/') else {
        return true;
    };
    let is_binary_hash =
        folder.len() == 4 && folder.bytes().all(|digit| matches!(digit, b'0' | b'1'));
    let has_table_name = || {
        let database = table.parent();
        let rest = database.and_then(|database| relative_path(database.name(), rest));
        rest.and_then(|rest| relative_path(table.name(), rest))
            .is_some()
    };
    folder.contains('=') || is_binary_hash || has_table_name()
}

/// A bounded set of prefixes that together cover every URL that was added. No prefix contains
/// another.
#[derive(Default)]
pub struct PrefixSet(Vec<String>);

impl PrefixSet {
    /// Makes the set cover `url`. If the set becomes too large, prefixes are replaced by a common
    /// parent. That can only cover more files, and so protect more of them.
    pub fn add(&mut self, url: &str) {
        if self.0.iter().any(|prefix| contains(prefix, url)) {
            return;
        }
        let short_enough = with_parents(url).find(|parent| parent.len() <= MAX_PREFIX_BYTES);
        self.insert(short_enough.unwrap_or(url).to_owned());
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

    /// Returns the deepest parent that two prefixes share. Merging them widens the set the least.
    fn deepest_common_parent(&self) -> Option<String> {
        let mut parents = Vec::new();
        for (index, prefix) in self.0.iter().enumerate() {
            for other in &self.0[..index] {
                if let Some(parent) = with_parents(prefix).find(|parent| contains(parent, other)) {
                    parents.push(parent);
                }
            }
        }
        parents
            .into_iter()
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
    fn every_spelling_of_a_location_has_the_same_canonical_url() {
        assert_eq!(
            from_location(&at("s3a://b/t/")),
            from_location(&at("s3://b//t"))
        );
        assert_eq!(from_location(&at("file:/w/t")), from_location(&at("/w/t")));
        assert_ne!(
            from_location(&at("s3://b/t")),
            from_location(&at("gs://b/t"))
        );
    }

    #[test]
    fn merging_prefixes_keeps_every_url_covered() {
        for seed in 0..200 {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut random_url = || {
                let store =
                    ["s3://a", "s3://b", "gs://a", "file://"][rng.random_range(0..4)].to_owned();
                (0..rng.random_range(1..6))
                    .fold(store, |url, _| format!("{url}/{}", rng.random_range(0..12)))
            };
            let urls: Vec<String> = (0..seed).map(|_| random_url()).collect();
            let mut set = PrefixSet::default();
            for url in &urls {
                set.add(url);
            }
            let prefixes = set.into_sorted();
            assert!(prefixes.len() <= MAX_PREFIXES, "seed {seed}");
            assert!(
                urls.iter()
                    .all(|url| prefixes.iter().any(|prefix| contains(prefix, url))),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn the_partitions_of_one_table_are_merged_before_other_tables_are() {
        let mut set = PrefixSet::default();
        set.add("s3://b/db/other/data");
        for day in 0..100 {
            set.add(&format!("s3://b/db/t/data/day={day}"));
        }
        assert_eq!(
            set.into_sorted(),
            ["s3://b/db/other/data", "s3://b/db/t/data"]
        );
    }

    #[test]
    fn the_files_of_another_table_below_a_write_path_are_not_usual() {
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
