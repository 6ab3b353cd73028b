//! Passes rows to the writers of their partitions, of which one is open at a time.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use futures::{StreamExt, TryStreamExt};

use super::Partitioning;
use super::input::Piece;
use crate::common::Error;
use crate::data::keys::encode_keys;
use crate::data::resources::{Resources, compute, run_ahead};
use crate::data::scan::Results;
use crate::data::transform::Term;
use crate::data::value::{Partition, Value};
use crate::data::write::{Destination, PartitionWriter, WriteOptions, WrittenFile};

pub struct Output {
    pub options: Arc<WriteOptions>,
    pub destination: Arc<dyn Destination>,
    pub target_file_bytes: u64,
    pub resources: Resources,
}

impl Output {
    /// Writes all pieces. If partitions are computed, the rows of each should arrive together,
    /// because every change of partition starts a new file.
    pub async fn write(
        &self,
        pieces: Results<Piece>,
        partitioning: Partitioning,
    ) -> Result<Vec<WrittenFile>, Error> {
        match partitioning {
            Partitioning::Same(partition) => self.write_to(partition, pieces).await,
            Partitioning::Computed(terms) => self.write_by(terms, pieces).await,
        }
    }

    async fn write_to(
        &self,
        partition: Partition,
        mut pieces: Results<Piece>,
    ) -> Result<Vec<WrittenFile>, Error> {
        let mut writer = self.new_writer(partition)?;
        while let Some(piece) = pieces.try_next().await? {
            match piece {
                Piece::Rows(batch) => writer.write(batch).await?,
                Piece::Copy(row_group) => writer.copy(*row_group).await?,
            }
        }
        writer.finish().await
    }

    async fn write_by(
        &self,
        terms: Vec<Option<Term>>,
        pieces: Results<Piece>,
    ) -> Result<Vec<WrittenFile>, Error> {
        let terms = Arc::new(terms);
        let split = pieces.and_then(move |piece| {
            let terms = terms.clone();
            compute(move || split_by_partition(&piece.into_batch()?, &terms))
        });
        let mut split = run_ahead(split.boxed(), 1);
        let mut files = Vec::new();
        let mut open: Option<(Partition, PartitionWriter)> = None;
        while let Some(runs) = split.try_next().await? {
            for (partition, batch) in runs {
                if let Some((_, writer)) = open.take_if(|(current, _)| *current != partition) {
                    files.extend(writer.finish().await?);
                }
                let (_, writer) = match &mut open {
                    Some(open) => open,
                    closed => closed.insert((partition.clone(), self.new_writer(partition)?)),
                };
                writer.write(batch).await?;
            }
        }
        if let Some((_, writer)) = open {
            files.extend(writer.finish().await?);
        }
        Ok(files)
    }

    fn new_writer(&self, partition: Partition) -> Result<PartitionWriter, Error> {
        PartitionWriter::new(
            self.options.clone(),
            self.destination.clone(),
            partition,
            self.target_file_bytes,
            self.resources,
        )
    }
}

/// Splits a batch into runs of rows with the same partition. It compares every row, so that no row
/// can land in the wrong partition whatever the order.
fn split_by_partition(
    batch: &RecordBatch,
    terms: &[Option<Term>],
) -> Result<Vec<(Partition, RecordBatch)>, Error> {
    let mut columns: Vec<Option<ArrayRef>> = Vec::new();
    for term in terms {
        columns.push(term.as_ref().map(|term| term.evaluate(batch)).transpose()?);
    }
    let varying: Vec<ArrayRef> = columns.iter().flatten().cloned().collect();
    if varying.is_empty() {
        return Ok(vec![(vec![None; terms.len()], batch.clone())]);
    }
    let keys = encode_keys(&varying)?;
    let rows = batch.num_rows();
    let mut runs = Vec::new();
    let mut start = 0;
    while start < rows {
        let end = (start + 1..rows).find(|row| keys.row(*row) != keys.row(start));
        let end = end.unwrap_or(rows);
        let mut partition = Partition::new();
        for column in &columns {
            partition.push(match column {
                Some(column) => Value::from_array(column.as_ref(), start)?,
                None => None,
            });
        }
        runs.push((partition, batch.slice(start, end - start)));
        start = end;
    }
    Ok(runs)
}
