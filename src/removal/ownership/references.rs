//! Finds out which of the files that a task wants to delete another table references.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::common::location::{LocationRef, is_renamed_by_azure};
use crate::common::progress::Progress;
use crate::common::references::Role;
use crate::common::{Error, safeguard};
use crate::storage::{CanonicalPaths, Stores};
use crate::table::{ReferenceWalker, Table};

/// The files that a task wants to delete, each with a flag that says whether another table
/// references it.
///
/// Storing the candidates instead of the references keeps memory independent of the size of the
/// other tables. Only a hash of each path is stored, without the scheme and the authority. A hash
/// collision, or the same path in two stores, can only cause a file to be kept.
#[derive(Default)]
pub struct CandidateSet {
    hasher: RandomState,
    real_paths: CanonicalPaths,
    is_referenced: HashMap<[u8; 8], bool>,
}

impl CandidateSet {
    fn hash(&mut self, file: &LocationRef<'_>) -> [u8; 8] {
        let path = self.real_paths.resolve(file);
        // Only Azure stores a file under a different name than its path. The check avoids
        // allocating a location for each file in every other store.
        if is_renamed_by_azure(&path) {
            return self
                .hasher
                .hash_one(file.to_location().stored_path(&path))
                .to_ne_bytes();
        }
        self.hasher.hash_one(path).to_ne_bytes()
    }

    pub fn add(&mut self, file: &LocationRef<'_>) {
        let hash = self.hash(file);
        self.is_referenced.insert(hash, false);
    }

    pub fn is_referenced(&mut self, file: &LocationRef<'_>) -> bool {
        let hash = self.hash(file);
        self.is_referenced
            .get(&hash)
            .is_some_and(|is_referenced| *is_referenced)
    }

    fn mark_referenced(&mut self, file: &LocationRef<'_>) {
        let hash = self.hash(file);
        if let Some(is_referenced) = self.is_referenced.get_mut(&hash) {
            *is_referenced = true;
        }
    }

    /// Marks every candidate that any snapshot of the table references. For Delta, those are the
    /// live files and the files that were removed within the table's own retention.
    ///
    /// After an error, an unmarked candidate may still be referenced.
    pub async fn mark_references(&mut self, table: &Table, stores: &Stores) -> Result<(), Error> {
        if let Table::Delta(table) = table {
            // An unknown table feature may reference files in a way that we would not see.
            table.snapshot.protocol.check_known(&table.root)?;
        }
        let mut visit = |file: &LocationRef<'_>, role: Role, _size: i64| {
            let is_needed = match (table, role) {
                (Table::Delta(_), Role::History) => {
                    safeguard!(
                        "another Delta table needs its recently removed files",
                        true,
                        false
                    )
                }
                _ => true,
            };
            if is_needed {
                self.mark_referenced(file);
            }
            Ok(())
        };
        let progress = Progress::default();
        let mut walker = ReferenceWalker::new(stores, &progress, None);
        let consistency = walker.walk(table, &mut visit).await?;
        // An inconsistent log may have lost the actions for files that the table needs.
        consistency.require_consistent("Its log is inconsistent.")
    }
}
