//! `enableRowTracking`: adds the feature to a Delta table's protocol, assigns row ids to the files
//! that have none, and only then sets the property that lets readers rely on them.

mod operation;
mod writer;

use async_trait::async_trait;

use self::operation::{Transaction, backfill_actions};
use self::writer::Writer;
use super::builder::builder;
use super::context::{ReadContext, WriteContext};
use super::task::{Checked, Step, Task};
use crate::api::task::EnableRowTrackingSettings;
use crate::api::{EnableRowTrackingResult, EnableRowTrackingSpec};
use crate::commit::{RetryLoop, check_writers_are_conditional};
use crate::common::{Error, ErrorKind};
use crate::delta::row_id;
use crate::delta::row_ranges::{RowIdCheck, with_row_counts};
use crate::delta::table::{DeltaSnapshot, DeltaTable};
use crate::replica::delta_log;
use crate::state::StateLocation;

/// A second round covers the files that were added while the feature was being added. More rounds
/// are needed only if a writer ignores the feature.
const MAX_ROUNDS: usize = 4;
/// The number of files whose rows are counted at a time.
const BATCH_FILES: usize = 1024;

builder! {
    /// Gives each row of a Delta table an id, while other writers continue. It rewrites no data
    /// file.
    pub struct EnableRowTracking(EnableRowTrackingSpec) -> EnableRowTrackingResult = RowTracking;
    /// Reports the protocol that the table would move to, and counts the files. It commits nothing.
    pub fn dry_run;
    /// Commits only what is left to do. If it fails or is killed, run it again to resume.
    pub fn execute;
}

pub(super) struct RowTracking {
    settings: EnableRowTrackingSettings,
}

pub(super) struct PlannedBackfill {
    table: DeltaTable,
    /// The table's files without row ids. Each of them has a row count.
    row_ids: RowIdCheck,
}

#[async_trait]
impl Task for RowTracking {
    type Spec = EnableRowTrackingSpec;
    type Table = DeltaTable;
    type Findings = RowIdCheck;
    type Plan<'a> = PlannedBackfill;

    fn new(settings: EnableRowTrackingSettings) -> Result<Self, Error> {
        Ok(Self { settings })
    }

    /// Refuses the table for any problem that its log shows, so that no such refusal comes after
    /// the first commit.
    async fn check(
        &self,
        table: &DeltaTable,
        context: &ReadContext,
    ) -> Result<Checked<RowIdCheck>, Error> {
        let connection = &context.table.connection;
        let is_enabled = row_id::is_enabled(&table.snapshot.protocol, &table.snapshot.metadata)?;
        if row_id::is_suspended(&table.snapshot.metadata) {
            return Err(row_id::suspended_failure().into());
        }
        let row_ids = table.check_row_ids(connection.stores()).await?;
        if let Some(problem) = &row_ids.problem {
            let message = format!("Nothing was committed, because {problem}.");
            return Err(Error::new(ErrorKind::VerificationFailed, message)
                .with_hint("Have the table's engine rewrite those files, and run again."));
        }
        if let Some(path) = &row_ids.without_json_stats {
            let message = format!(
                "The statistics of {path} are only in a checkpoint's columns, and a backfill \
                 would lose them."
            );
            return Err(Error::new(ErrorKind::UnsupportedTable, message).with_hint(
                "Set delta.checkpoint.writeStatsAsJson to true, and have the table's engine write \
                 a checkpoint.",
            ));
        }
        let mut written_locations = Vec::new();
        if !is_enabled || row_ids.files_without_ids > 0 {
            table.snapshot.protocol.check_writable(&table.root)?;
            delta_log::check_consistency(connection, table)
                .await?
                .require_unambiguous("Nothing was committed.")?;
            check_writers_are_conditional(&context.table, &table.root)?;
            let state = StateLocation::of(connection, &table.identity());
            written_locations = vec![table.root.clone(), state.root().clone()];
        }
        Ok(Checked {
            findings: row_ids,
            written_locations,
        })
    }

    /// Counts the rows of every file that needs ids. A file whose rows cannot be counted must be
    /// found now, before the new protocol locks out older writers.
    async fn plan<'a>(
        &'a self,
        table: DeltaTable,
        mut row_ids: RowIdCheck,
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        let stores = context.table.connection.stores();
        for batch in std::mem::take(&mut row_ids.without_ids).batches(BATCH_FILES)? {
            for add in with_row_counts(stores, &table.root, batch?).await? {
                row_ids.without_ids.push(&add)?;
            }
        }
        Ok(PlannedBackfill { table, row_ids })
    }

    /// Works out the protocol and the high-water mark that the table would end up with, and applies
    /// the same rules as the commits would.
    async fn preview(
        &self,
        plan: Self::Plan<'_>,
        _: &ReadContext,
        output: &mut Option<EnableRowTrackingResult>,
    ) -> Result<(), Error> {
        let PlannedBackfill { table, mut row_ids } = plan;
        let metadata = &table.snapshot.metadata;
        let mut expected = table.snapshot.clone();
        expected.protocol = row_id::protocol_with_row_tracking(&table.snapshot.protocol);
        if expected.protocol != table.snapshot.protocol {
            row_id::verify_metadata(
                Some(metadata),
                &expected.protocol,
                metadata,
                row_ids.files_without_ids,
            )?;
            result_in(output).protocol = Some(expected.protocol.to_string());
        }
        for batch in row_ids
            .without_ids
            .batches(self.settings.max_files_per_commit)?
        {
            let batch = batch?;
            let files = batch.len() as i64;
            let actions = backfill_actions(&expected, batch)?;
            if let Some(domain) = actions.iter().rev().find_map(row_id::row_tracking_domain) {
                expected.row_tracking = Some(domain.clone());
            }
            result_in(output).backfilled_files += files;
        }
        if !row_id::is_enabled(&expected.protocol, metadata)? {
            let enabled = row_id::metadata_with_row_tracking(metadata);
            row_id::verify_metadata(Some(metadata), &expected.protocol, &enabled, 0)?;
        }
        record_high_water_mark(&expected, output)
    }

    async fn apply(
        &self,
        plan: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<EnableRowTrackingResult>,
    ) -> Result<Step, Error> {
        let PlannedBackfill { table, mut row_ids } = plan;
        let mut writer = Writer::new(context, &table).await?;
        let mut retry_loop = RetryLoop::default();

        let mut upgrade = Transaction::add_feature(&mut writer, row_ids.files_without_ids);
        retry_loop.run(&mut upgrade).await?;
        if upgrade.is_committed {
            result_in(output).protocol = Some(writer.log.head.protocol.to_string());
        }

        let batches = row_ids
            .without_ids
            .batches(self.settings.max_files_per_commit)?;
        for (number, batch) in batches.enumerate() {
            let mut backfill = Transaction::backfill(&mut writer, number, batch?).await?;
            retry_loop.run(&mut backfill).await?;
            result_in(output).backfilled_files += backfill.added_files() as i64;
            record_high_water_mark(&writer.log.head, output)?;
        }

        let is_last_round = context.attempt == MAX_ROUNDS;
        let mut set_property = Transaction::set_property(&mut writer, is_last_round).await?;
        retry_loop.run(&mut set_property).await?;
        if writer.new_files_without_ids > 0 && !is_last_round {
            return Ok(Step::PlanAgain);
        }
        record_high_water_mark(&writer.log.head, output)?;
        result_in(output).version = Some(writer.log.head.version.cast_signed());
        Ok(Step::Done)
    }
}

/// Returns the result so far, which it creates if nothing has been recorded yet.
fn result_in(output: &mut Option<EnableRowTrackingResult>) -> &mut EnableRowTrackingResult {
    output.get_or_insert_with(|| EnableRowTrackingResult {
        row_id_high_water_mark: EnableRowTrackingResult::NO_ROW_IDS,
        ..Default::default()
    })
}

fn record_high_water_mark(
    head: &DeltaSnapshot,
    output: &mut Option<EnableRowTrackingResult>,
) -> Result<(), Error> {
    let mark = head.high_water_mark()?;
    result_in(output).row_id_high_water_mark = mark.unwrap_or(EnableRowTrackingResult::NO_ROW_IDS);
    Ok(())
}
