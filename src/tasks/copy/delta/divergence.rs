//! Decides whether a copy may continue, adopt or replace the Delta table at its target.

use super::DeltaCopy;
use super::source_and_target::{SourceAndTarget, fingerprint};
use crate::api::OnDiverged;
use crate::api::prefixes::Prefixes;
use crate::common::{Error, ErrorKind};
use crate::delta::log::commit_name;
use crate::delta::paths::PathMapping;
use crate::delta::table::DeltaTable;
use crate::replica::ReplicaRecords;
use crate::table::Table;
use crate::tasks::copy::identity::uuid_mismatch_error;
use crate::tasks::copy::replica_files::ReplicaFiles;
use crate::tasks::copy::target_checks::{check_not_promoted, diverged_error};

impl DeltaCopy<'_> {
    /// Fails if the copy must not write to the existing replica, and otherwise records in `tables`
    /// how to go on from it. `source` is the source's latest version.
    ///
    /// The replica is continued if a copy published its current version, and that version is in the
    /// source's history. Any other table has diverged.
    pub(super) async fn examine_replica(
        &self,
        tables: &mut SourceAndTarget,
        source: &DeltaTable,
    ) -> Result<(), Error> {
        let Some(replica) = tables.replica.clone() else {
            return Ok(());
        };
        let version = replica.snapshot.version;
        let commit_file = replica.log.folder.join(&commit_name(version));
        let commit = tables.target_stores().read_if_present(&commit_file).await?;
        let fingerprint = fingerprint(version, commit.as_deref());
        // These records are looked up by the replica's own id, which may differ from the source's.
        let identity = replica.identity();
        let records = ReplicaRecords::of(&tables.target.handle.connection, &identity);
        check_not_promoted(&records, &identity).await?;
        let Some(published) = records.read_fingerprint_record(&fingerprint).await? else {
            let problem = "a version that no copy published";
            return self
                .adopt_or_replace(tables, &replica, fingerprint, problem)
                .await;
        };
        let prefixes = Prefixes::new(&published.prefixes)?;
        tables.mapping.earlier_prefixes = Some(prefixes.clone());
        if !self
            .is_in_source_history(tables, source, &replica, commit.as_deref(), prefixes)
            .await?
        {
            let problem = "which is not in the source's history";
            return self
                .adopt_or_replace(tables, &replica, fingerprint, problem)
                .await;
        }
        check_not_past_end(&replica, &tables.end)?;
        let connection = &tables.target.handle.connection;
        tables.replica_files =
            ReplicaFiles::verify(Table::from(&replica), connection, &self.context.progress).await?;
        Ok(())
    }

    /// Returns whether the replica's current version is a copy of the source's version of the same
    /// number. `commit` is its commit file, which was published with `published_prefixes`.
    async fn is_in_source_history(
        &self,
        tables: &SourceAndTarget,
        source: &DeltaTable,
        replica: &DeltaTable,
        commit: Option<&[u8]>,
        published_prefixes: Prefixes,
    ) -> Result<bool, Error> {
        let version = replica.snapshot.version;
        let source_file = source.log.folder.join(&commit_name(version));
        let source_commit = self.source_stores().read_if_present(&source_file).await?;
        if let Some(source_commit) = source_commit
            && let Some(commit) = commit
            && version >= source.log.earliest_version()
        {
            let mapping = PathMapping {
                prefixes: published_prefixes,
                earlier_prefixes: None,
                ..tables.mapping.clone()
            };
            let expected = mapping.map_lines(&source_file, &source_commit);
            return Ok(expected.is_ok_and(|expected| expected == commit));
        }
        // There are no two commits to compare. All copies of a table share its id, so the recorded
        // location of the source must match too.
        let record = tables.record.as_ref();
        Ok(version <= source.snapshot.version
            && replica.snapshot.metadata.id == source.snapshot.metadata.id
            && record.is_none_or(|record| record.has_source_at(self.source_root)))
    }

    /// Handles a target that has diverged: adopts or replaces it if the settings allow that, and
    /// otherwise fails. `problem` describes its version, for the error.
    async fn adopt_or_replace(
        &self,
        tables: &mut SourceAndTarget,
        replica: &DeltaTable,
        fingerprint: String,
        problem: &str,
    ) -> Result<(), Error> {
        if tables.replica_has_other_id() {
            let id = &replica.snapshot.metadata.id;
            return Err(uuid_mismatch_error(&tables.target, Some(id)));
        }
        let record = tables.record.as_ref();
        let was_published = record.is_some_and(|record| record.latest.is_some());
        if self.settings.adopt_existing_files
            && !was_published
            && self.log_matches_source(tables, replica).await?
        {
            self.check_references_no_source_file(tables, replica)
                .await?;
            check_not_past_end(replica, &tables.end)?;
            tables.adopted_fingerprint = Some(fingerprint);
            tables.first_source_version = 0;
            return Ok(());
        }

        let version = replica.snapshot.version;
        let end = tables.end.snapshot.version;
        if self.settings.on_diverged == OnDiverged::Refuse {
            let problem = format!("is at version {version}, {problem}");
            return Err(diverged_error(&tables.target, &problem));
        }
        if version >= end {
            let message = format!(
                "The target is at version {version}, {problem}. A Delta log only grows, so the \
                 source's version {end} cannot replace it."
            );
            let hint = format!(
                "Wait until the source has a higher version, or remove {} and copy again.",
                replica.log.folder
            );
            return Err(Error::new(ErrorKind::TargetDiverged, message).with_hint(hint));
        }
        // The replica jumps to the end version, whose checkpoint replaces the table's whole state.
        tables.first_source_version = end;
        tables.mapping.earlier_prefixes = None;
        Ok(())
    }
}

fn check_not_past_end(replica: &DeltaTable, end: &DeltaTable) -> Result<(), Error> {
    let version = replica.snapshot.version;
    let end = end.snapshot.version;
    if version <= end {
        return Ok(());
    }
    let message = format!(
        "endVersion: the replica is already at version {version}, and cannot go back to {end}."
    );
    Err(Error::new(ErrorKind::InvalidSpec, message).with_hint("Copy to a new location."))
}
