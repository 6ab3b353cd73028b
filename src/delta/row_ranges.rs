//! The row ids that a version's live files hold.

use futures::{StreamExt, TryStreamExt, stream};
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};

use super::snapshot::Snapshot;
use super::{Detail, FileAction, damaged, row_id};
use crate::api::location::Location;
use crate::api::row_tracking::IdRanges;
use crate::api::{Failure, limits};
use crate::containment::decode_parquet;
use crate::storage::Stores;
use crate::storage::spool::Spool;
use crate::storage::transfer::read_part;

const CONCURRENT_FOOTERS: usize = 16;
/// The footer's length and the magic.
const TAIL_BYTES: u64 = 8;

#[derive(Default)]
pub struct Audit {
    /// What is wrong with the ids that files have.
    pub fault: Option<String>,
    pub without_ids: Spool<FileAction>,
    pub files_without_ids: u64,
    /// One of those whose statistics only a checkpoint's columns hold.
    pub without_json_stats: Option<String>,
}

async fn rows_by_footer(stores: &Stores, root: &Location, add: &FileAction) -> Result<i64, Failure> {
    let (file, size) = (add.data_file(root)?.location, add.size.unwrap_or(0).cast_unsigned());
    let (store, not_parquet) = (stores.holding(&file).await?, || damaged(&file, "it does not end as Parquet does"));
    let footer_end = size.checked_sub(TAIL_BYTES).ok_or_else(not_parquet)?;
    let tail = read_part(store.as_ref(), &file, footer_end..size, size).await?;
    let tail = FooterTail::try_from(tail.as_ref()).ok().filter(|tail| !tail.is_encrypted_footer());
    let length = tail.ok_or_else(not_parquet)?.metadata_length() as u64;
    limits::PARQUET_FOOTER_BYTES.check(length).map_err(|limit| limit.refusal(&file))?;
    let footer = footer_end.checked_sub(length).ok_or_else(not_parquet)?..footer_end;
    let footer = read_part(store.as_ref(), &file, footer, size).await?;
    let metadata =
        decode_parquet(|| ParquetMetaDataReader::decode_metadata(&footer)).map_err(|error| damaged(&file, error))?;
    Some(metadata.file_metadata().num_rows()).filter(|rows| *rows >= 0).ok_or_else(not_parquet)
}

/// Takes each row count that the statistics lack from the file's own footer.
pub async fn with_row_counts(
    stores: &Stores,
    root: &Location,
    adds: Vec<FileAction>,
) -> Result<Vec<FileAction>, Failure> {
    let count = |mut add: FileAction| async move {
        if add.num_records().is_none() {
            add.set_num_records(rows_by_footer(stores, root, &add).await?);
        }
        Ok(add)
    };
    stream::iter(adds).map(count).buffered(CONCURRENT_FOOTERS).try_collect().await
}

impl Snapshot {
    pub async fn audit_row_ids(&self, stores: &Stores) -> Result<Audit, Failure> {
        let (mut audit, mut ranges, mut uncounted) = (Audit::default(), IdRanges::default(), Spool::default());
        self.replay(stores, Detail::Whole, |action| {
            let Some(add) = action.add else { return Ok(()) };
            match (add.base_row_id, add.num_records()) {
                (Some(first), Some(rows)) => ranges.push(first, rows),
                (Some(_), None) => uncounted.push(add.as_ref())?,
                (None, _) => {}
            }
            if !add.has_row_ids() {
                audit.files_without_ids += 1;
                if add.stats.is_none() && add.stats_parsed.is_some() && add.num_records().is_some() {
                    audit.without_json_stats.get_or_insert_with(|| add.path.clone());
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
    pub async fn row_id_fault(&self, stores: &Stores) -> Result<Option<String>, Failure> {
        let is_enabled = row_id::is_enabled(&self.head.protocol, &self.head.metadata)?;
        if !row_id::is_supported(&self.head.protocol) || row_id::is_suspended(&self.head.metadata) {
            return Ok(None);
        }
        let Audit { fault, files_without_ids, .. } = self.audit_row_ids(stores).await?;
        let lacking = || format!("row tracking is enabled, but {files_without_ids} live files have no ids");
        Ok(fault.or_else(|| (is_enabled && files_without_ids > 0).then(lacking)))
    }
}
