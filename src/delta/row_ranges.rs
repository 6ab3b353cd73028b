//! Checks the row id ranges of a version's live files.

use futures::{StreamExt, TryStreamExt, stream};

use super::table::DeltaTable;
use super::{ActionProjection, FileAction, row_id};
use crate::common::Error;
use crate::common::id_ranges::IdRanges;
use crate::common::location::Location;
use crate::storage::spool::Spool;
use crate::storage::{Stores, footer};

const CONCURRENT_FOOTERS: usize = 16;
const BATCH_FILES: usize = 1024;

/// The result of checking the row ids of the live files.
#[derive(Default)]
pub struct RowIdCheck {
    /// Describes the first range that overlaps another one or exceeds the high-water mark.
    pub problem: Option<String>,
    /// The `add` actions that have no row ids.
    pub without_ids: Spool<FileAction>,
    pub files_without_ids: u64,
    /// The path of one such file whose statistics exist only as columns of a checkpoint.
    pub without_json_stats: Option<String>,
}

async fn read_row_count(stores: &Stores, root: &Location, add: &FileAction) -> Result<i64, Error> {
    let file = add.data_file(root)?.location;
    let size = add.size.unwrap_or(0).cast_unsigned();
    Ok(footer::read(stores, &file, size)
        .await?
        .file_metadata()
        .num_rows())
}

/// Fills in each missing `numRecords` from the Parquet footer of the data file.
pub async fn with_row_counts(
    stores: &Stores,
    root: &Location,
    adds: Vec<FileAction>,
) -> Result<Vec<FileAction>, Error> {
    let count = |mut add: FileAction| async move {
        if add.num_records().is_none() {
            add.set_num_records(read_row_count(stores, root, &add).await?);
        }
        Ok(add)
    };
    stream::iter(adds)
        .map(count)
        .buffered(CONCURRENT_FOOTERS)
        .try_collect()
        .await
}

impl DeltaTable {
    pub async fn check_row_ids(&self, stores: &Stores) -> Result<RowIdCheck, Error> {
        let mut audit = RowIdCheck::default();
        let mut ranges = IdRanges::default();
        let mut uncounted = Spool::default();
        self.replay(stores, ActionProjection::AllFields, |action| {
            let Some(add) = action.add else { return Ok(()) };
            match (add.base_row_id, add.num_records()) {
                (Some(first), Some(rows)) => ranges.push(first, rows),
                (Some(_), None) => uncounted.push(add.as_ref())?,
                (None, _) => {}
            }
            if !add.has_row_ids() {
                audit.files_without_ids += 1;
                if add.stats.is_none() && add.stats_parsed.is_some() && add.num_records().is_some()
                {
                    audit
                        .without_json_stats
                        .get_or_insert_with(|| add.path.clone());
                }
                audit.without_ids.push(&add)?;
            }
            Ok(())
        })
        .await?;
        for batch in uncounted.batches(BATCH_FILES)? {
            for add in with_row_counts(stores, &self.root, batch?).await? {
                ranges.push(add.base_row_id.unwrap_or(0), add.num_records().unwrap_or(0));
            }
        }
        audit.problem = ranges.find_violation("baseRowId", self.snapshot.high_water_mark()?);
        Ok(audit)
    }

    /// Describes the first violation of the row tracking rules, if the table supports that feature.
    /// Files without ids are a violation only if row tracking is also enabled.
    pub async fn row_id_problem(&self, stores: &Stores) -> Result<Option<String>, Error> {
        let is_enabled = row_id::is_enabled(&self.snapshot.protocol, &self.snapshot.metadata)?;
        if !row_id::is_supported(&self.snapshot.protocol)
            || row_id::is_suspended(&self.snapshot.metadata)
        {
            return Ok(None);
        }
        let audit = self.check_row_ids(stores).await?;
        if audit.problem.is_none() && is_enabled && audit.files_without_ids > 0 {
            return Ok(Some(format!(
                "row tracking is enabled, but {} live files have no ids",
                audit.files_without_ids
            )));
        }
        Ok(audit.problem)
    }
}
