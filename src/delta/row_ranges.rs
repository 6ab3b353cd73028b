//! The row ids that a version's live files hold.

use futures::{StreamExt, TryStreamExt, stream};

use super::table::DeltaTable;
use super::{Detail, FileAction, row_id};
use crate::common::Error;
use crate::common::id_ranges::IdRanges;
use crate::common::location::Location;
use crate::storage::spool::Spool;
use crate::storage::{Stores, footer};

const CONCURRENT_FOOTERS: usize = 16;

#[derive(Default)]
pub struct Audit {
    /// What is wrong with the ids that files have.
    pub fault: Option<String>,
    pub without_ids: Spool<FileAction>,
    pub files_without_ids: u64,
    /// One of those whose statistics only a checkpoint's columns hold.
    pub without_json_stats: Option<String>,
}

async fn rows_by_footer(stores: &Stores, root: &Location, add: &FileAction) -> Result<i64, Error> {
    let (file, size) = (
        add.data_file(root)?.location,
        add.size.unwrap_or(0).cast_unsigned(),
    );
    Ok(footer::read(stores, &file, size)
        .await?
        .file_metadata()
        .num_rows())
}

/// Takes each row count that the statistics lack from the file's own footer.
pub async fn with_row_counts(
    stores: &Stores,
    root: &Location,
    adds: Vec<FileAction>,
) -> Result<Vec<FileAction>, Error> {
    let count = |mut add: FileAction| async move {
        if add.num_records().is_none() {
            add.set_num_records(rows_by_footer(stores, root, &add).await?);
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
    pub async fn audit_row_ids(&self, stores: &Stores) -> Result<Audit, Error> {
        let (mut audit, mut ranges, mut uncounted) =
            (Audit::default(), IdRanges::default(), Spool::default());
        self.replay(stores, Detail::Whole, |action| {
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
        for batch in uncounted.batches(1024)? {
            for add in with_row_counts(stores, &self.root, batch?).await? {
                ranges.push(add.base_row_id.unwrap_or(0), add.num_records().unwrap_or(0));
            }
        }
        audit.fault = ranges.fault("baseRowId", self.head.high_water_mark()?);
        Ok(audit)
    }

    /// What breaks the promises of row tracking, as far as the table makes them.
    pub async fn row_id_fault(&self, stores: &Stores) -> Result<Option<String>, Error> {
        let is_enabled = row_id::is_enabled(&self.head.protocol, &self.head.metadata)?;
        if !row_id::is_supported(&self.head.protocol) || row_id::is_suspended(&self.head.metadata) {
            return Ok(None);
        }
        let Audit {
            fault,
            files_without_ids,
            ..
        } = self.audit_row_ids(stores).await?;
        let lacking =
            || format!("row tracking is enabled, but {files_without_ids} live files have no ids");
        Ok(fault.or_else(|| (is_enabled && files_without_ids > 0).then(lacking)))
    }
}
