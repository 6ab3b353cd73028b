//! The files that must be kept for another history of the table, which may be current in another
//! catalog.

use std::collections::HashSet;

use crate::common::Error;
use crate::common::location::{Location, LocationRef, hash_path_text};
use crate::removal::{KeepReason, Plan};

/// Hashes of paths, without their scheme and authority. A collision can only cause a file to be
/// kept.
#[derive(Default)]
pub struct KeptPaths(HashSet<u64>);

impl KeptPaths {
    pub(super) fn insert(&mut self, path: &str) {
        if let Some(file) = LocationRef::parse(path) {
            self.0.insert(hash_path_text(&file.path));
        }
    }

    pub fn contains(&self, file: &Location) -> bool {
        !self.0.is_empty() && self.0.contains(&hash_path_text(file.path()))
    }

    /// Marks these files as `UsedByOtherTable` in a plan that would delete them.
    pub fn keep_in(&self, plan: &mut Plan) -> Result<(), Error> {
        if self.0.is_empty() {
            Ok(())
        } else {
            plan.keep_if(KeepReason::UsedByOtherTable, |file| self.contains(file))
        }
    }
}
