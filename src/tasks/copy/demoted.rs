//! The rules for the first copy to a demoted table, whatever its format.

use crate::api::task::CopyTableSettings;
use crate::api::{CopyTableResult, OnDiverged};
use crate::catalog::Connection;
use crate::common::text::counted;
use crate::common::{Error, ErrorKind, safeguard};
use crate::replica::{Demotion, Publication, ReplicaRecord, ReplicaRecords, SharedHistory, Target};
use crate::table::TableIdentity;

const MAX_NAMED_COMMITS: usize = 10;

/// What the records of the two tables say about the point at which their histories parted.
#[derive(Default)]
pub struct Fork {
    pub shared: Vec<SharedHistory>,
    /// The target's version that the source last received, while it was the target's replica.
    pub last_copied_from_target: Option<Publication>,
}

impl Fork {
    /// After a drill, the target was a replica of the source. In a fail-back, it is the reverse.
    pub async fn read(
        source_connection: &Connection,
        source: &TableIdentity,
        target: &Target,
        target_record: Option<&ReplicaRecord>,
        demotion: &Demotion,
    ) -> Result<Self, Error> {
        let mut fork = Self::default();
        if target_record.is_some_and(|record| record.has_source_at(&source.location)) {
            fork.shared.push(demotion.shared.clone());
        }
        let source_records = ReplicaRecords::of(source_connection, source);
        if let Some(record) = source_records.record().await?
            && record.has_source_at(&target.identity.location)
        {
            fork.shared
                .extend(source_records.shared_at_promotion().await?);
            fork.last_copied_from_target = record.latest;
        }
        Ok(fork)
    }
}

/// The commits of a demoted table that its new source lacks, with the latest first.
#[derive(Default)]
pub struct DiscardedCommits(pub Vec<String>);

impl DiscardedCommits {
    fn latest(&self) -> &[String] {
        &self.0[..self.0.len().min(MAX_NAMED_COMMITS)]
    }

    /// Fails unless there are no such commits, or the user has allowed the copy to discard them.
    ///
    /// `is_as_demoted` says that nobody has committed to the table since its demotion.
    pub fn check_are_allowed(
        &self,
        target: &Target,
        demotion: &Demotion,
        is_as_demoted: bool,
        settings: &CopyTableSettings,
    ) -> Result<(), Error> {
        let is_allowed = settings.on_diverged == OnDiverged::Replace
            || (demotion.discard_commits && is_as_demoted);
        if self.0.is_empty()
            || safeguard!(
                "a copy discards commits only if that is allowed",
                is_allowed,
                true
            )
        {
            return Ok(());
        }
        let mut message = format!(
            "The demoted table {} has {} that the source lacks: {}",
            target.handle.name(),
            counted(self.0.len() as i64, "commit"),
            self.latest().join(", ")
        );
        message += if self.0.len() > MAX_NAMED_COMMITS {
            ", and earlier ones."
        } else {
            "."
        };
        if !is_as_demoted {
            message += " It has been written to since its demotion.";
        }
        Err(Error::new(ErrorKind::TargetDiverged, message).with_hint(
            "Stop its writers, and save the rows that you need. Then run demoteTable on it with \
             discardCommits: true.",
        ))
    }

    pub fn report(&self, result: &mut CopyTableResult) {
        if self.0.is_empty() {
            return;
        }
        for commit in &self.0 {
            tracing::info!("The copy discards the target's {commit}.");
        }
        result.discarded_commits = self.0.len() as i64;
        result.discarded = self.latest().to_vec();
    }
}
