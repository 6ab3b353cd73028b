//! Verifies the files of the replica's current version, to decide which ones a copy can skip.

use crate::catalog::Connection;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::table::{ReferencedFiles, Table};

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
}

impl ReplicaFiles {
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
                damaged: None,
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
