//! Decides which files to keep for an overlapping table whose references could not be read.

use std::collections::{HashMap, HashSet};

use crate::api::TableFormat;
use crate::api::ownership::Claim;
use crate::api::ownership::canonical_url::{self, contains};
use crate::common::location::relative_path;

/// The locations in which overlapping tables that could not be read may reference files.
///
/// Everything that such a table claims is kept, with one exception. If its location or write path
/// strictly contains our table, as a warehouse or a bucket would, keeping all of it would stop
/// every deletion in our table. Only the paths that the other table would write to are kept then.
#[derive(Default)]
pub struct UnreadClaims<'a> {
    /// Every file below one of these is kept.
    kept_trees: HashSet<&'a str>,
    /// Write paths that contain our table. Every file below them is kept, unless it is inside our
    /// table.
    surrounding_write_paths: HashSet<&'a str>,
    /// Table locations that contain our table, with the formats of those tables. A file is kept if
    /// it is where that format writes.
    surrounding_locations: HashMap<&'a str, Vec<TableFormat>>,
}

impl<'a> UnreadClaims<'a> {
    pub fn add(&mut self, claim: &'a Claim, own_location: &str) {
        let surrounds = |place: &str| place != own_location && contains(place, own_location);
        self.kept_trees
            .extend(claim.prefixes.iter().map(String::as_str));
        for path in &claim.write_paths {
            let set = if surrounds(path) {
                &mut self.surrounding_write_paths
            } else {
                &mut self.kept_trees
            };
            set.insert(path);
        }
        match claim.location.as_deref() {
            Some(location) if surrounds(location) => {
                self.surrounding_locations
                    .entry(location)
                    .or_default()
                    .push(claim.format);
            }
            location => self.kept_trees.extend(location),
        }
    }

    /// Returns true if one of the tables may reference `file`. Both arguments must be in canonical
    /// form.
    pub fn may_reference(&self, file: &str, own_location: &str) -> bool {
        canonical_url::with_parents(file).any(|parent| {
            let mut formats = self.surrounding_locations.get(parent).into_iter().flatten();
            let relative = relative_path(parent, file).unwrap_or_default();
            self.kept_trees.contains(parent)
                || (self.surrounding_write_paths.contains(parent) && !contains(own_location, file))
                || formats.any(|format| canonical_url::is_usual_in_location(*format, relative))
        })
    }
}
