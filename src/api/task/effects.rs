//! What a task does to a table. The runner and the operator derive their safety steps from it.

use crate::api::{ReplicaTarget, TableFormat};

/// The effects of one task in a real run.
///
/// There is deliberately no `Default`, so that a new task has to decide on every field.
#[derive(Clone, Debug)]
pub struct Effects {
    pub purpose: Purpose,
    pub commits: Commits,
    pub deletes: Deletes,
    /// If this is false, the task is skipped on a replica that has not been promoted.
    pub applies_to_replicas: bool,
    /// The table format on which the task is skipped, if there is one.
    pub skipped_format: Option<SkippedFormat>,
    /// The number of pods that share the task's work, if it asks for more than one.
    pub shards: Option<usize>,
}

/// What a task is for, as far as the operator and the command line treat it differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// The task frees space or compacts. A Table without such a task counts as unmaintained.
    Maintenance,
    /// The task only lists Lakewarden's own records, so it does not wait for other runs.
    Listing,
    /// The task promotes or demotes the table, so a survey must follow it.
    ChangeOfRole,
    Other,
}

/// Where a task sends commits. The operator tracks a run's commits until their outcome is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Commits {
    Nowhere,
    /// The task commits to the table that the run names, and its commits reference no new file.
    ToOwnTable,
    /// The task writes data files or manifests, and commits them to the table that the run names.
    NewFilesToOwnTable,
    ToReplica(ReplicaTarget),
    /// The task makes no commit of its own, but it may resend those of earlier runs. It needs the
    /// Catalogs of every table that those were sent to.
    ResendsUnsettled,
}

/// Which files a task deletes. A run that deletes needs the claims of the neighbouring tables.
#[derive(Clone, Debug, PartialEq)]
pub enum Deletes {
    Nothing,
    /// The task deletes files of the table that the run names, so the pause keeps it from starting.
    OwnFiles {
        /// The directory in which it deletes, if the spec names one instead of the table's own.
        directory: Option<String>,
    },
    /// The task deletes files of a replica. The pause stops only that step.
    ReplicaFiles(ReplicaTarget),
}

/// A table format to which a task does not apply.
#[derive(Clone, Copy, Debug)]
pub struct SkippedFormat {
    pub format: TableFormat,
    /// The sentence for the `skipped` field of the result.
    pub explanation: &'static str,
}

impl Effects {
    /// Returns the effects of a task that only reads, and that applies to every table.
    pub fn reading_only(purpose: Purpose) -> Self {
        Self {
            purpose,
            commits: Commits::Nowhere,
            deletes: Deletes::Nothing,
            applies_to_replicas: true,
            skipped_format: None,
            shards: None,
        }
    }

    /// Returns whether the task frees space or compacts a table of this format.
    pub fn maintains(&self, format: TableFormat) -> bool {
        let is_skipped = self
            .skipped_format
            .is_some_and(|skipped| skipped.format == format);
        self.purpose == Purpose::Maintenance && !is_skipped
    }

    pub fn commits_to_own_table(&self) -> bool {
        matches!(
            self.commits,
            Commits::ToOwnTable | Commits::NewFilesToOwnTable
        )
    }

    /// Returns whether the task sends commits of its own, to its table or to a replica.
    pub fn makes_commits(&self) -> bool {
        match self.commits {
            Commits::ToOwnTable | Commits::NewFilesToOwnTable | Commits::ToReplica(_) => true,
            Commits::Nowhere | Commits::ResendsUnsettled => false,
        }
    }

    pub fn deletes_own_files(&self) -> bool {
        matches!(self.deletes, Deletes::OwnFiles { .. })
    }

    /// Returns the replica that the task commits to.
    pub fn into_replica(self) -> Option<ReplicaTarget> {
        match self.commits {
            Commits::ToReplica(replica) => Some(replica),
            Commits::Nowhere
            | Commits::ToOwnTable
            | Commits::NewFilesToOwnTable
            | Commits::ResendsUnsettled => None,
        }
    }
}
