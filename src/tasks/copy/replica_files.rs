//! Verifies the files of the replica's current version, to decide which ones a copy can skip.

use crate::catalog::Connection;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::table::{ReferencedFiles, Table};

const MAX_ROUTINE_LOOKUPS: usize = 10_000;

/// The files that the replica references before the copy. The default value trusts no file, and is
/// used if there is no replica yet.
#[derive(Default)]
pub struct ReplicaFiles {
    /// Whether the replica was verified, and every file exists with the right size.
    pub is_intact: bool,
    /// The files that need not be copied. This is empty unless the replica is intact, so a copy
    /// looks at each file of a damaged replica again, and thereby repairs it.
    pub trusted: ReferencedFiles,
    /// The files that the replica references, if some of them are missing or have the wrong size.
    pub damaged: Option<ReferencedFiles>,
    /// In a routine copy, this is when the replica was last verified. `trusted` then holds only a
    /// part of its files, so it must not decide what is unreferenced.
    pub verified_earlier_ms: Option<i64>,
}

impl ReplicaFiles {
    /// Trusts a verification that an earlier copy has made.
    pub fn routine(trusted: ReferencedFiles, verified_ms: i64) -> Self {
        Self {
            is_intact: true,
            trusted,
            damaged: None,
            verified_earlier_ms: Some(verified_ms),
        }
    }

    pub fn is_routine(&self) -> bool {
        self.verified_earlier_ms.is_some()
    }

    /// Returns the number of lookups to prepare for. A routine copy looks each file up on its own,
    /// unless there are very many, because the cost of a listing grows with the table.
    pub fn lookups(&self, planned_files: usize) -> usize {
        if self.is_routine() && planned_files <= MAX_ROUTINE_LOOKUPS {
            return 0;
        }
        planned_files
    }

    /// Checks each file that `replica` references. Damage is logged, and is not an error.
    pub async fn verify(
        replica: Table,
        connection: &Connection,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let referenced = replica
            .referenced_files(connection.stores(), progress)
            .await?;
        let remedy = "This copy restores the files that the source still has.";
        let Some(error) = referenced.findings.to_error(remedy) else {
            return Ok(Self {
                is_intact: true,
                trusted: referenced,
                ..Self::default()
            });
        };
        let error = error.with_context("The replica is damaged.");
        tracing::warn!("{}", connection.to_failure(&error).message);
        Ok(Self {
            damaged: Some(referenced),
            ..Self::default()
        })
    }
}
