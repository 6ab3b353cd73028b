//! Follows the commits of a Delta table's other writers, and rebases pending actions on them.

use std::collections::HashSet;

use crate::common::{Error, ErrorKind, safeguard};
use crate::delta::table::{DeltaSnapshot, DeltaTable};
use crate::delta::{Action, FileAction, row_id};
use crate::tasks::context::WriteContext;
use crate::tasks::delta_writer::DeltaWriter;

/// The task's view of the table while it commits.
pub struct Writer<'a> {
    pub log: DeltaWriter<'a>,
    /// The data files that other writers have added or removed since the table was loaded. Adding
    /// such a file again could undo their change.
    changed_by_others: HashSet<String>,
    /// How many files other writers have added without row ids since the table was loaded.
    pub new_files_without_ids: u64,
}

impl<'a> Writer<'a> {
    pub async fn new(context: &'a WriteContext, table: &DeltaTable) -> Result<Self, Error> {
        Ok(Self {
            log: DeltaWriter::new(context, table).await?,
            changed_by_others: HashSet::new(),
            new_files_without_ids: 0,
        })
    }

    pub fn is_changed_by_others(&self, file: &FileAction) -> bool {
        safeguard!(
            "a backfill skips the files that other commits changed",
            self.changed_by_others.contains(file.path_key().as_ref()),
            false
        )
    }

    /// Reads other writers' commits since the head, and rebases `pending` on them.
    ///
    /// It drops each pending add whose file those commits touch, and reassigns the row ids that
    /// they have used. Fails if one of them suspends or drops row tracking.
    pub async fn catch_up(&mut self, pending: &mut Vec<Action>) -> Result<(), Error> {
        loop {
            let mut high_water_mark_read = self.log.head.high_water_mark()?;
            let was_supported = row_id::is_supported(&self.log.head.protocol);
            let Some(other_commit) = self.log.read_next().await? else {
                return Ok(());
            };
            let DeltaSnapshot {
                protocol,
                metadata,
                version,
                ..
            } = &self.log.head;
            if row_id::is_suspended(metadata) || (was_supported && !row_id::is_supported(protocol))
            {
                return Err(Error::new(
                    ErrorKind::CommitFailed,
                    format!("Version {version} suspends or drops row tracking."),
                )
                .with_hint("Find out why that was committed, and then run again."));
            }
            for action in &other_commit {
                if action.add.as_ref().is_some_and(|add| !add.has_row_ids()) {
                    self.new_files_without_ids += 1;
                }
                for file in action.add.iter().chain(&action.remove) {
                    self.changed_by_others.insert(file.path_key().into_owned());
                }
            }
            pending.retain(|action| {
                !action
                    .add
                    .as_ref()
                    .is_some_and(|add| self.is_changed_by_others(add))
            });
            row_id::reassign_overlapping_row_ids(
                protocol,
                metadata,
                &mut high_water_mark_read,
                (*version, &other_commit),
                pending,
            )?;
        }
    }
}
