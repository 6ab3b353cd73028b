//! Sorts rows in bounded memory, with an external merge sort.
//!
//! The input is cut into chunks of a few megabytes, which are sorted in parallel while they fit in
//! a processor's caches. Each sorted chunk is a run. Runs stay in memory while there is room, and
//! the later ones are spilled to scratch space. A merge then reads every run from front to back.
//! Sorting all rows in memory at once would copy them less often, but would miss the caches for
//! almost every value.

mod budget;
mod chunks;
mod encoding;
mod keys;
mod merge;
mod runs;
mod sizes;
#[cfg(test)]
mod tests;
mod z_order;

use std::sync::Arc;

use arrow_schema::SortOptions;
use futures::{StreamExt, TryStreamExt, stream};

use self::budget::Budget;
use self::chunks::{chunks, concatenate};
use self::keys::{Key, KeyPart};
use self::merge::{merge, merge_until_runs_fit};
use self::runs::Runs;
use self::z_order::{Curve, Sample};
use super::Batches;
use super::arrays::arrow_error;
use super::resources::{Resources, compute, run_ahead};
use super::schema::Column;
use super::transform::{Term, Transform};
use crate::common::Error;

#[derive(Clone, Debug, PartialEq)]
pub struct SortField {
    pub term: Term,
    pub is_descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowOrder {
    /// The rows stay in the order in which they are read.
    Unsorted,
    Sorted(Vec<SortField>),
    ZOrder(Vec<Column>),
}

/// Returns the rows ordered first by `partition_terms`, and then by `order`. All batches must have
/// the same Arrow schema, without dictionaries.
///
/// The sort is stable, so the order of the result does not depend on `resources`. The exception is
/// a Z-order, whose sample is smaller if there is very little memory.
pub fn sort(
    batches: Batches,
    partition_terms: &[Term],
    order: &RowOrder,
    resources: Resources,
) -> Batches {
    let mut parts: Vec<KeyPart> = partition_terms.iter().cloned().map(ascending).collect();
    let mut z_columns = Vec::new();
    match order {
        RowOrder::Unsorted => {}
        RowOrder::Sorted(fields) => {
            for field in fields {
                let options = SortOptions::new(field.is_descending, field.nulls_first);
                parts.push(KeyPart::Term(field.term.clone(), options));
            }
        }
        RowOrder::ZOrder(columns) => {
            // An identity partition column has only one value in each file.
            z_columns.clone_from(columns);
            z_columns.retain(|column| !partition_terms.contains(&identity(column)));
        }
    }
    if parts.is_empty() && z_columns.is_empty() {
        return batches;
    }
    let budget = Budget::new(resources);
    let sorted = async move {
        if z_columns.is_empty() {
            sort_by_key(batches, Key { parts }, budget).await
        } else {
            sort_by_z_order(batches, parts, z_columns, budget).await
        }
    };
    stream::once(sorted).try_flatten().boxed()
}

fn identity(column: &Column) -> Term {
    Term {
        column: column.clone(),
        transform: Transform::Identity,
    }
}

fn ascending(term: Term) -> KeyPart {
    KeyPart::Term(term, SortOptions::default())
}

async fn sort_by_key(batches: Batches, key: Key, budget: Budget) -> Result<Batches, Error> {
    let key = Arc::new(key);
    let sorted = chunks(batches, budget).map_ok(move |chunk| {
        let key = Arc::clone(&key);
        compute(move || key.sort(concatenate(chunk)?))
    });
    let mut sorted = run_ahead(sorted.try_buffered(budget.threads).boxed(), 1);
    let mut runs = Runs::default();
    let mut schema = None;
    while let Some(run) = sorted.try_next().await? {
        schema.get_or_insert_with(|| run.schema());
        runs.push(run, budget).await?;
    }
    let Some(schema) = schema else {
        return Ok(stream::empty().boxed());
    };
    let without_key: Vec<usize> = (0..schema.fields().len() - 1).collect();
    let schema = Arc::new(schema.project(&without_key).map_err(arrow_error)?);
    runs.spilled = merge_until_runs_fit(runs.spilled, budget).await?;
    Ok(merge(runs.into_blocks(), schema, budget))
}

/// No key can be computed until all rows have been sampled, so they are first stored unsorted.
async fn sort_by_z_order(
    batches: Batches,
    mut parts: Vec<KeyPart>,
    columns: Vec<Column>,
    budget: Budget,
) -> Result<Batches, Error> {
    let budget = budget.for_z_order();
    let mut input = run_ahead(chunks(batches, budget), 1);
    let mut sample = Sample::new(columns.clone(), budget.sample_bytes);
    let mut unsorted = Runs::default();
    while let Some(chunk) = input.try_next().await? {
        let batch;
        (sample, batch) = compute(move || {
            let batch = concatenate(chunk)?;
            sample.add(&batch)?;
            Ok((sample, batch))
        })
        .await?;
        unsorted.push(batch, budget).await?;
    }
    parts.push(KeyPart::Curve(
        compute(move || Ok(Curve::new(sample))).await?,
    ));
    // The values themselves order the rows that the sample cannot tell apart.
    parts.extend(columns.iter().map(identity).map(ascending));
    sort_by_key(unsorted.into_batches(), Key { parts }, budget).await
}
