//! `enableRowTracking`: add the feature, give ids to the files that have none, and only then set the property.

mod operation;
mod writer;

use futures::FutureExt;

use self::operation::Transaction;
use self::writer::Writer;
use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::{EnableRowTrackingResult, EnableRowTrackingSpec, TableFormat, validate};
use crate::catalog::TableHandle;
use crate::commit::{RetryLoop, check_writers_are_conditional};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::row_id;
use crate::delta::row_ranges::{Audit, with_row_counts};
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::replica::delta_log;
use crate::state::StateLocation;

const DEFAULT_FILES_PER_COMMIT: i32 = 10_000;
/// The second is for the files that came while the feature was being added. Only a faulty writer calls for more.
const ROUNDS: usize = 4;

/// Gives each row of a Delta table an id, while other writers go on. It rewrites no data file.
#[must_use]
pub struct EnableRowTracking {
    pub(crate) context: TaskContext,
    pub(crate) spec: EnableRowTrackingSpec,
}

impl EnableRowTracking {
    /// A real run.
    pub fn new(table: &TableHandle, spec: EnableRowTrackingSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// Says which protocol the table would move to, and counts the files. It commits nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// With nothing left to do, it commits nothing. After a failure or a kill, run it again to resume.
    pub async fn execute(
        self,
    ) -> Result<EnableRowTrackingResult, TaskError<EnableRowTrackingResult>> {
        let untouched = EnableRowTrackingResult {
            row_id_high_water_mark: -1,
            ..Default::default()
        };
        let mut result = untouched.clone();
        let outcome: Progressed<_> = match self.enable(&mut result).boxed().await {
            Err(failure) if result == untouched => Err(failure),
            ended => Ok((result, ended.err())),
        };
        self.context.conclude(outcome)
    }

    async fn enable(&self, result: &mut EnableRowTrackingResult) -> Result<(), Error> {
        validate::enable_row_tracking("enableRowTracking", &self.spec).into_result()?;
        if self.context.table.format == TableFormat::Iceberg {
            result.skipped = Some(
                "It is an Iceberg table, which has row ids from format version 3 on.".to_owned(),
            );
            return Ok(());
        }
        let mut round = 0;
        loop {
            round += 1;
            let load = self.context.table.load_delta();
            let table = self.context.unless_stopped(load.boxed()).await?;
            let skipped = self.context.replica_skip_reason(&table.identity()).await?;
            if skipped.is_some() {
                result.skipped = skipped;
                return Ok(());
            }
            let mut audit = self
                .context
                .unless_stopped(self.check(&table.root, &table).boxed())
                .await?;
            let mut writer = Writer::new(&self.context, &table).await?;
            let mut retry_loop = RetryLoop::default();

            let mut upgrade = Transaction::add_feature(&mut writer, audit.files_without_ids);
            retry_loop.run(&mut upgrade).await?;
            if upgrade.is_committed {
                result.protocol = Some(writer.head.protocol.to_string());
            }

            let limit = self
                .spec
                .max_files_per_commit
                .unwrap_or(DEFAULT_FILES_PER_COMMIT) as usize;
            for (number, batch) in audit.without_ids.batches(limit)?.enumerate() {
                let mut backfill = Transaction::backfill(&mut writer, number, batch?).await?;
                retry_loop.run(&mut backfill).await?;
                result.backfilled_files += backfill.added_files() as i64;
                result.row_id_high_water_mark = writer.head.high_water_mark()?.unwrap_or(-1);
            }

            let is_last_round = round == ROUNDS;
            let mut set_property = Transaction::set_property(&mut writer, is_last_round).await?;
            retry_loop.run(&mut set_property).await?;
            if writer.new_files_without_ids == 0 || is_last_round {
                result.row_id_high_water_mark = writer.head.high_water_mark()?.unwrap_or(-1);
                result.version =
                    (!self.context.dry_run).then_some(writer.head.version.cast_signed());
                return Ok(());
            }
        }
    }

    /// Every refusal that the log shows comes here, before the first commit.
    async fn check(&self, root: &Location, table: &DeltaTable) -> Result<Audit, Error> {
        let (context, connection) = (&self.context, &self.context.table.connection);
        let is_enabled = row_id::is_enabled(&table.head.protocol, &table.head.metadata)?;
        if row_id::is_suspended(&table.head.metadata) {
            return Err(row_id::suspended().into());
        }
        let mut audit = table.audit_row_ids(connection.stores()).await?;
        if let Some(fault) = &audit.fault {
            let advice = "Have the table's engine rewrite those files, and run again";
            return Err(Error::new(
                ErrorKind::VerificationFailed,
                format!("Nothing was committed, since {fault}. {advice}."),
            ));
        }
        if let Some(path) = &audit.without_json_stats {
            return Err(Error::new(
                ErrorKind::UnsupportedTable,
                format!(
                    "The statistics of {path} are only in a checkpoint's columns, and a backfill would lose them. Set \
                 delta.checkpoint.writeStatsAsJson to true, and have the table's engine write a checkpoint."
                ),
            ));
        }
        if !is_enabled || audit.files_without_ids > 0 {
            table.head.protocol.check_writable(root)?;
            delta_log::examine(connection, table)
                .await?
                .require_unambiguous("Nothing was committed.")?;
            check_writers_are_conditional(&context.table, root)?;
            let state = StateLocation::of(connection, &table.identity());
            for place in [root, state.root()] {
                guards::check_allowed(connection, place).await?;
            }
        }
        context
            .committer()
            .check_none_can_land(&table.identity())
            .await?;
        // A file whose rows cannot be counted must not be found with older writers already locked out.
        for batch in std::mem::take(&mut audit.without_ids).batches(1024)? {
            let counted = with_row_counts(connection.stores(), root, batch?).await?;
            counted
                .iter()
                .try_for_each(|add| audit.without_ids.push(add))?;
        }
        Ok(audit)
    }
}
