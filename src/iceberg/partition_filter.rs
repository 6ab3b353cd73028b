//! Decides which partitions may hold rows that match a predicate.

use super::layout::Layout;
use crate::common::Error;
use crate::common::predicate::Predicate;
use crate::data::schema::Schema;
use crate::data::value::Partition;

pub struct PartitionFilter {}

impl PartitionFilter {
    /// Fails with `InvalidSpec` if the predicate names a column that is not the source of a
    /// partition field, or compares a column with a literal of another type.
    pub fn new(predicate: &Predicate, layout: &Layout, schema: &Schema) -> Result<Self, Error> {
        todo!("sort")
    }

    pub fn may_match(&self, spec_id: i32, partition: &Partition) -> bool {
        todo!("sort")
    }
}
