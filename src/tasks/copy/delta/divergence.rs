//! Decides whether a copy may continue, adopt or replace the Delta table at its target.

use bytes::Bytes;

use super::DeltaCopy;
use super::log::is_same_commit;
use super::source_and_target::{SourceAndTarget, fingerprint};
use crate::api::OnDiverged;
use crate::api::prefixes::Prefixes;
use crate::common::{Error, ErrorKind};
use crate::delta::log::commit_name;
use crate::delta::paths::PathMapping;
use crate::delta::table::DeltaTable;
use crate::replica::ReplicaRecords;
use crate::storage::Stores;
use crate::table::{ReferencedFiles, Table};
use crate::tasks::copy::identity::uuid_mismatch_error;
use crate::tasks::copy::replica_files::ReplicaFiles;
use crate::tasks::copy::target_checks::{check_not_promoted, diverged_error};

impl DeltaCopy<'_> {
    /// Fails if the copy must not write to the existing replica, and otherwise records in `tables`
    /// how to go on from it. `source` is the source's latest version.
    ///
    /// The replica is continued if a copy published its current version, and that version is in the
    /// source's history. Any other table has diverged, unless it has been demoted. `verified_ms` is
    /// set in a routine copy, which has made that comparison already.
    pub(super) async fn examine_replica(
        &self,
        tables: &mut SourceAndTarget,
        source: &DeltaTable,
        verified_ms: Option<i64>,
    ) -> Result<(), Error> {
        let Some(replica) = tables.replica.clone() else {
            return Ok(());
        };
        if let Some(verified_ms) = verified_ms {
            tables.mapping.earlier_prefixes = Some(self.prefixes.clone());
            tables.replica_files = ReplicaFiles::routine(ReferencedFiles::default(), verified_ms);
            return Ok(());
        }
        let (commit, fingerprint) = read_fingerprint(tables.target_stores(), &replica).await?;
        // These records are looked up by the replica's own id, which may differ from the source's.
        let identity = replica.identity();
        let connection = tables.target.handle.connection.clone();
        let records = ReplicaRecords::of(&connection, &identity);
        check_not_promoted(&records, &identity).await?;
        tables.demotion = records
            .demotion()
            .await?
            .filter(|_| tables.record.is_some());
        let mut problem = Some("a version that no copy published".to_owned());
        if let Some(published) = records.read_fingerprint_record(&fingerprint).await? {
            let prefixes = Prefixes::new(&published.prefixes)?;
            tables.mapping.earlier_prefixes = Some(prefixes.clone());
            let is_shared = self
                .is_in_source_history(tables, source, &replica, commit.as_deref(), prefixes)
                .await?;
            problem = (!is_shared).then(|| "which is not in the source's history".to_owned());
        }
        let replica = match (problem, tables.demotion.clone()) {
            (None, _) => replica,
            (Some(problem), None) => {
                return self
                    .adopt_or_replace(tables, &replica, fingerprint, &problem)
                    .await;
            }
            (Some(_), Some(demotion)) => {
                tables.mapping.earlier_prefixes = None;
                let Some(continued) = self.find_continuation(tables, &replica, &demotion).await?
                else {
                    return replace(
                        tables,
                        &replica,
                        "and cannot be taken back to one that the source has",
                    );
                };
                let (_, fingerprint) = read_fingerprint(tables.target_stores(), &continued).await?;
                tables.continued_fingerprint = Some(fingerprint);
                tables.replica = Some(continued.clone());
                continued
            }
        };
        check_not_past_end(&replica, &tables.end)?;
        tables.replica_files =
            ReplicaFiles::verify(Table::from(&replica), &connection, &self.context.progress)
                .await?;
        Ok(())
    }

    /// Returns whether the replica's current version is a copy of the source's version of the same
    /// number. `commit` is its commit file, which was published with `published_prefixes`.
    ///
    /// If only the records say so, the source's next commit is not published without a checkpoint.
    async fn is_in_source_history(
        &self,
        tables: &mut SourceAndTarget,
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
            return Ok(expected.is_ok_and(|expected| is_same_commit(commit, &expected)));
        }
        // There are no two commits to compare, and a fail-back may have discarded this version at the
        // source since it was copied.
        let next = version + 1;
        if next <= tables.end.snapshot.version && source.log.commit(next).is_some() {
            tables.first_source_version = next;
        }
        // All copies of a table share its id, so the recorded location of the source must match too.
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

        if self.settings.on_diverged == OnDiverged::Refuse {
            let problem = format!("is at version {}, {problem}", replica.snapshot.version);
            return Err(diverged_error(&tables.target, &problem));
        }
        replace(tables, replica, problem)
    }
}

/// Returns the commit file of the table's version, if it has one, and that version's fingerprint.
pub async fn read_fingerprint(
    stores: &Stores,
    table: &DeltaTable,
) -> Result<(Option<Bytes>, String), Error> {
    let version = table.snapshot.version;
    let file = table.log.folder.join(&commit_name(version));
    let commit = stores.read_if_present(&file).await?;
    let fingerprint = fingerprint(version, commit.as_deref());
    Ok((commit, fingerprint))
}

/// Makes the replica jump to the end version, whose checkpoint replaces the table's whole state.
fn replace(tables: &mut SourceAndTarget, replica: &DeltaTable, problem: &str) -> Result<(), Error> {
    let version = replica.snapshot.version;
    let end = tables.end.snapshot.version;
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
    tables.first_source_version = end;
    tables.mapping.earlier_prefixes = None;
    Ok(())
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
