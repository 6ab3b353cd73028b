//! Sorts rows in bounded memory.

use super::Batches;
use super::resources::Resources;
use super::schema::Column;
use super::transform::Term;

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
pub fn sort(
    batches: Batches,
    partition_terms: &[Term],
    order: &RowOrder,
    resources: Resources,
) -> Batches {
    todo!("sort")
}
