//! The source and the target, as one attempt of a Delta copy sees them.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use crate::common::digest;
use crate::delta::log::LogFile;
use crate::delta::paths::PathMapping;
use crate::delta::table::DeltaTable;
use crate::replica::{Demotion, ReplicaRecord, ReplicaRecords, Target};
use crate::storage::Stores;
use crate::tasks::copy::demoted::DiscardedCommits;
use crate::tasks::copy::replica_files::ReplicaFiles;

/// The end of a demoted table's log, which has to go before the source's commits can follow.
pub struct Truncation {
    pub demoted_ms: i64,
    pub files: Vec<LogFile>,
}

/// The state of both tables, on which one attempt is planned.
pub struct SourceAndTarget {
    /// A time before either table was loaded.
    pub observed_at: SystemTime,
    /// The version of the source that is copied.
    pub end: DeltaTable,
    pub target: Target,
    /// The table in the target's directory, if there is one.
    pub replica: Option<DeltaTable>,
    pub record: Option<ReplicaRecord>,
    pub mapping: PathMapping,
    pub replica_files: ReplicaFiles,
    /// The fingerprint of the target's version, if another tool made it and this copy adopts it.
    pub adopted_fingerprint: Option<String>,
    /// This is set if the target has been demoted, and no copy has followed yet.
    pub demotion: Option<Demotion>,
    /// The fingerprint of the demoted table's version from which the copy continues.
    pub continued_fingerprint: Option<String>,
    pub discarded: DiscardedCommits,
    /// If this is set, `replica` is the version that remains once it has been applied.
    pub truncation: Option<Truncation>,
    /// The version from which the replica's log consists of the source's commits. Below it, one of
    /// the two logs has the commits of another writer, which a copy has replaced.
    pub first_source_version: u64,
    /// The value of `first_source_version` in the replica's records.
    pub recorded_first_version: u64,
    /// Whether shards have copied the end version's data files.
    pub follows_shards: bool,
}

/// Returns the fingerprint under which a published version is recorded. `commit` is the content of
/// its commit file, or `None` if the version consists only of a checkpoint.
pub fn fingerprint(version: u64, commit: Option<&[u8]>) -> String {
    digest::sha256_of_parts(&[
        &version.to_string(),
        &commit.map(digest::sha256).unwrap_or_default(),
    ])
}

impl SourceAndTarget {
    pub fn records(&self) -> ReplicaRecords<'_> {
        ReplicaRecords::of(&self.target.handle.connection, &self.target.identity)
    }

    pub fn target_stores(&self) -> &Stores {
        self.target.handle.connection.stores()
    }

    /// Keeps the source's history before `replaced_at` out of the replica. At that version, a copy
    /// replaced the source's own state, so the earlier commits do not lead to the later ones.
    pub fn skip_replaced_history(&mut self, replaced_at: u64) {
        let end = self.end.snapshot.version;
        if end < replaced_at {
            return;
        }
        let is_behind = self
            .replica_version()
            .is_some_and(|version| version < replaced_at);
        // A replica from before the replacement must be replaced too.
        let first = if is_behind { end } else { replaced_at };
        self.first_source_version = self.first_source_version.max(first);
    }

    /// Returns the versions whose log files may be copied to the replica.
    pub fn copyable_versions(&self) -> RangeInclusive<u64> {
        let first = self.end.log.earliest_version();
        first.max(self.first_source_version)..=self.end.snapshot.version
    }

    /// Returns whether the replica's table id differs from the source's. That is legitimate if a
    /// commit that is yet to be copied changes the id, as `CREATE OR REPLACE` can.
    pub fn replica_has_other_id(&self) -> bool {
        self.replica
            .as_ref()
            .is_some_and(|replica| replica.identity().uuid != self.target.identity.uuid)
    }

    pub fn replica_version(&self) -> Option<u64> {
        self.replica
            .as_ref()
            .map(|replica| replica.snapshot.version)
    }

    /// Returns the version that follows the replica's current one.
    pub fn next_version(&self) -> u64 {
        self.replica_version().map_or(0, |version| version + 1)
    }
}
