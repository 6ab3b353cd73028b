//! Merges sorted runs. One thread decides the order of the rows, and all threads copy them.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow_array::{Array, BinaryArray, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use futures::{StreamExt, TryStreamExt, stream};

use super::budget::Budget;
use super::encoding::prefix;
use super::keys::keys_of;
use super::runs::{Blocks, RunWriter, SpilledRun};
use super::sizes::RowSizes;
use crate::common::Error;
use crate::data::Batches;
use crate::data::arrays::{arrow_error, internal_error};
use crate::data::resources::{compute, run_ahead};

/// The index of a block and of a row in it.
type RowIndex = (usize, usize);

/// Returns the rows of all runs in order. Of two equal rows, the one in the earlier run is first.
/// `schema` has the columns of the runs, with or without the key.
pub fn merge(runs: Vec<Blocks>, schema: SchemaRef, budget: Budget) -> Batches {
    let merge = Merge {
        run_count: runs.len(),
        unopened: runs,
        heads: BinaryHeap::new(),
    };
    let selections = stream::try_unfold(merge, move |mut merge| {
        compute(move || {
            Ok(merge
                .select(budget.batch_bytes)?
                .map(|selection| (selection, merge)))
        })
    });
    let batches = selections.map_ok(move |selection| {
        let schema = Arc::clone(&schema);
        compute(move || selection.gather(schema))
    });
    run_ahead(batches.try_buffered(budget.threads).boxed(), 1)
}

/// Merges runs into longer ones, until one merge has enough memory for a block of each. Only
/// neighbours are merged, so that equal rows keep their order.
pub async fn merge_until_runs_fit(
    mut runs: Vec<SpilledRun>,
    budget: Budget,
) -> Result<Vec<SpilledRun>, Error> {
    // A merge of fewer than two runs would make no progress, so two fit in any budget.
    let fit = |count: usize, bytes: usize| count <= 2 || bytes <= budget.merge_bytes;
    let mut total_bytes: usize = runs.iter().map(|run| run.merge_bytes).sum();
    while !fit(runs.len(), total_bytes) {
        let mut waiting = std::mem::take(&mut runs).into_iter().peekable();
        while waiting.len() > 0 && !fit(runs.len() + waiting.len(), total_bytes) {
            let mut group = Vec::new();
            let mut group_bytes = 0;
            while let Some(run) =
                waiting.next_if(|run| fit(group.len() + 1, group_bytes + run.merge_bytes))
            {
                group_bytes += run.merge_bytes;
                group.push(run);
            }
            // Each pass writes a new file, so that the space of the previous one is released.
            let merged = merge_to_scratch(group, runs.last().cloned(), budget).await?;
            total_bytes = total_bytes - group_bytes + merged.merge_bytes;
            runs.push(merged);
        }
        runs.extend(waiting);
    }
    Ok(runs)
}

async fn merge_to_scratch(
    group: Vec<SpilledRun>,
    previous: Option<SpilledRun>,
    budget: Budget,
) -> Result<SpilledRun, Error> {
    let first = group
        .first()
        .ok_or_else(|| internal_error("A merge has no runs."))?;
    let schema = Arc::clone(&first.schema);
    let runs = group.into_iter().map(SpilledRun::into_blocks).collect();
    let mut batches = merge(runs, Arc::clone(&schema), budget);
    let mut writer = compute(move || RunWriter::new(previous.as_ref(), schema, budget)).await?;
    while let Some(batch) = batches.try_next().await? {
        writer = compute(move || writer.write(&batch).map(|()| writer)).await?;
    }
    compute(move || writer.finish()).await
}

struct Merge {
    run_count: usize,
    /// The first blocks are read by the first selection, because that runs on a blocking thread.
    unopened: Vec<Blocks>,
    heads: BinaryHeap<Reverse<Head>>,
}

impl Merge {
    /// Selects the next rows until they take `limit` bytes. Returns `None` after the last row.
    fn select(&mut self, limit: usize) -> Result<Option<Selection>, Error> {
        for (run, blocks) in self.unopened.drain(..).enumerate() {
            if let Some(head) = Head::at_next_block(run, blocks)? {
                self.heads.push(Reverse(head));
            }
        }
        let mut selection = Selection::default();
        // Where the current block of each run is in `selection.blocks`.
        let mut positions = vec![None; self.run_count];
        let mut bytes = 0;
        while bytes <= limit {
            let Some(mut lowest) = self.heads.peek_mut() else {
                break;
            };
            let cursor = &lowest.0.cursor;
            let row = cursor.row;
            let position = *positions[cursor.run].get_or_insert_with(|| {
                selection.blocks.push(Arc::clone(&cursor.block));
                selection.blocks.len() - 1
            });
            selection.rows.push((position, row));
            bytes += cursor.sizes.bytes(row..row + 1);
            if row + 1 < cursor.keys.len() {
                let Reverse(head) = &mut *lowest;
                head.cursor.row += 1;
                head.prefix = prefix(head.cursor.key());
                continue;
            }
            let Reverse(Head { cursor, .. }) = PeekMut::pop(lowest);
            positions[cursor.run] = None;
            if let Some(head) = Head::at_next_block(cursor.run, cursor.later_blocks)? {
                self.heads.push(Reverse(head));
            }
        }
        Ok((!selection.rows.is_empty()).then_some(selection))
    }
}

/// The next row of a run. Most comparisons need only the start of its key.
struct Head {
    prefix: u128,
    cursor: Box<Cursor>,
}

struct Cursor {
    run: usize,
    row: usize,
    block: Arc<RecordBatch>,
    keys: BinaryArray,
    sizes: RowSizes,
    later_blocks: Blocks,
}

impl Cursor {
    fn key(&self) -> &[u8] {
        self.keys.value(self.row)
    }
}

impl Head {
    fn at_next_block(run: usize, mut blocks: Blocks) -> Result<Option<Self>, Error> {
        let Some(block) = blocks.next().transpose()? else {
            return Ok(None);
        };
        let cursor = Box::new(Cursor {
            run,
            row: 0,
            keys: keys_of(&block)?.clone(),
            sizes: RowSizes::new(&block, size_of::<RowIndex>()),
            block: Arc::new(block),
            later_blocks: blocks,
        });
        let prefix = prefix(cursor.key());
        Ok(Some(Self { prefix, cursor }))
    }
}

impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.prefix != other.prefix {
            return self.prefix.cmp(&other.prefix);
        }
        (self.cursor.key(), self.cursor.run).cmp(&(other.cursor.key(), other.cursor.run))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

/// The rows of one batch of the result, before they are copied.
#[derive(Default)]
struct Selection {
    blocks: Vec<Arc<RecordBatch>>,
    rows: Vec<RowIndex>,
}

impl Selection {
    fn gather(self, schema: SchemaRef) -> Result<RecordBatch, Error> {
        let mut columns = Vec::new();
        for position in 0..schema.fields().len() {
            let sources: Vec<&dyn Array> = self
                .blocks
                .iter()
                .map(|block| block.column(position).as_ref())
                .collect();
            columns.push(interleave(&sources, &self.rows).map_err(arrow_error)?);
        }
        RecordBatch::try_new(schema, columns).map_err(arrow_error)
    }
}
