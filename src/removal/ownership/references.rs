//! Finds out which of the files that a task wants to delete another table references.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::compute::delta_cutoff_ms;
use crate::catalog::AnyTable;
use crate::common::location::{LocationRef, is_respelled_by_azure};
use crate::common::progress::Progress;
use crate::common::{Error, safeguard};
use crate::delta::consistency::Origin;
use crate::delta::paths::Named;
use crate::delta::reach::Need;
use crate::iceberg::reach::Walker;
use crate::storage::{RealPaths, Stores};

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
    pub async fn mark_references(
        &mut self,
        table: &AnyTable,
        stores: &Stores,
    ) -> Result<(), Error> {
        match table {
            AnyTable::Iceberg(table) => {
                table
                    .signposts
                    .iter()
                    .for_each(|file| self.mark(&file.as_ref()));
                let progress = Progress::default();
                let mut visit = |file: &LocationRef<'_>, _, _| {
                    self.mark(file);
                    Ok(())
                };
                Walker::new(stores, &progress)
                    .walk(&table.metadata, &table.metadata_location, &mut visit)
                    .await
            }
            AnyTable::Delta(table) => {
                // A feature that we do not know may reference files in a way that we do not know.
                table.head.protocol.check_known(&table.root)?;
                let mut visit = |file: Named, need: Need| {
                    if safeguard!(
                        "a Delta neighbour needs what it has lately removed",
                        need != Need::Released,
                        need == Need::Live
                    ) {
                        self.mark(&file.location.as_ref());
                    }
                    Ok(())
                };
                // A log that contradicts itself may need files that it does not name.
                let verdict = table
                    .walk_and_examine(stores, delta_cutoff_ms(table), Origin::Writers, &mut visit)
                    .await?;
                verdict.require_consistent("Its log is inconsistent.")
            }
        }
    }
}
