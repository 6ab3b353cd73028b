//! Regroups batches of any size into chunks of the size that one thread sorts at once.

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::budget::Budget;
use super::sizes::RowSizes;
use crate::common::Error;
use crate::data::Batches;
use crate::data::arrays::{arrow_error, internal_error};

/// Sorting needs a key and an index for each row, which outweigh a narrow row.
const SORTING_BYTES_PER_ROW: usize = 16;

/// Consecutive batches. There is at least one, and each has rows.
pub type Chunk = Vec<RecordBatch>;

pub fn chunks(batches: Batches, budget: Budget) -> BoxStream<'static, Result<Chunk, Error>> {
    // The state includes the rows of a batch for which the previous chunk had no room.
    let state = (batches.fuse(), None::<RecordBatch>);
    let chunks = stream::try_unfold(state, move |(mut batches, mut rest)| async move {
        let mut chunk = Chunk::new();
        let mut bytes = 0;
        while bytes < budget.chunk_bytes || chunk.is_empty() {
            let batch = match rest.take() {
                Some(batch) => batch,
                None => match batches.try_next().await? {
                    Some(batch) => batch,
                    None => break,
                },
            };
            let rows = batch.num_rows();
            if rows == 0 {
                continue;
            }
            let sizes = RowSizes::new(&batch, SORTING_BYTES_PER_ROW);
            let count = sizes.rows_within(0..rows, budget.chunk_bytes - bytes);
            bytes += sizes.bytes(0..count) + sizes.overhead_bytes();
            chunk.push(batch.slice(0, count));
            if count < rows {
                rest = Some(batch.slice(count, rows - count));
                break;
            }
        }
        Ok((!chunk.is_empty()).then_some((chunk, (batches, rest))))
    });
    chunks.boxed()
}

pub fn concatenate(chunk: Chunk) -> Result<RecordBatch, Error> {
    let first = chunk
        .first()
        .ok_or_else(|| internal_error("A chunk to sort has no rows."))?;
    concat_batches(first.schema_ref(), &chunk).map_err(arrow_error)
}
