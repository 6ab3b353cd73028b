//! Finds out which of the files that a task wants to delete another table references.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::common::location::{LocationRef, is_respelled_by_azure};
use crate::common::progress::Progress;
use crate::common::references::Role;
use crate::common::{Error, safeguard};
use crate::storage::{RealPaths, Stores};
use crate::table::{ReferenceWalker, Table};

/// Hashes of the paths of the files to delete, so that memory does not grow with the other tables' sizes. The scheme
/// and the authority are left out. A collision, or one path in two stores, only keeps a file.
#[derive(Default)]
pub struct Candidates {
    hasher: RandomState,
    real_paths: RealPaths,
    is_referenced: HashMap<[u8; 8], bool>,
}

impl Candidates {
    fn hash(&mut self, file: &LocationRef<'_>) -> [u8; 8] {
        let path = self.real_paths.of(file);
        // Only Azure respells a path, and making a location for each file would slow down every other store.
        if is_respelled_by_azure(&path) {
            return self
                .hasher
                .hash_one(file.to_location().as_stored(&path))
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

    fn mark(&mut self, file: &LocationRef<'_>) {
        let hash = self.hash(file);
        if let Some(is_referenced) = self.is_referenced.get_mut(&hash) {
            *is_referenced = true;
        }
    }

    /// Marks every file that any snapshot of the table references. For Delta, those are the live files and the files
    /// that were removed within the table's own retention.
    pub async fn mark_references(&mut self, table: &Table, stores: &Stores) -> Result<(), Error> {
        if let Table::Delta(table) = table {
            // A feature that we do not know may reference files in a way that we do not know.
            table.head.protocol.check_known(&table.root)?;
        }
        let mut visit = |file: &LocationRef<'_>, role: Role, _size: i64| {
            let is_needed = match (table, role) {
                (Table::Delta(_), Role::History) => {
                    safeguard!(
                        "a Delta neighbour needs what it has lately removed",
                        true,
                        false
                    )
                }
                _ => true,
            };
            if is_needed {
                self.mark(file);
            }
            Ok(())
        };
        let progress = Progress::default();
        let mut walker = ReferenceWalker::new(stores, &progress, None);
        let verdict = walker.walk(table, &mut visit).await?;
        // A log that contradicts itself may need files that it does not name.
        verdict.require_consistent("Its log is inconsistent.")
    }
}
