//! Decides which partitions, of any of a table's specs, may hold rows that match a predicate.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::layout::Layout;
use crate::common::Error;
use crate::common::predicate::Predicate;
use crate::data::partition_filter::{self, Filter, PartitionField};
use crate::data::schema::Schema;
use crate::data::value::Partition;

pub struct PartitionFilter {
    by_spec_id: BTreeMap<i32, Filter>,
}

impl PartitionFilter {
    /// Fails with `InvalidSpec` if the predicate names a column that is not the source of a
    /// partition field, or compares a column with a literal of another type.
    pub fn new(predicate: &Predicate, layout: &Layout, schema: &Schema) -> Result<Self, Error> {
        let all_fields = layout.specs.values().flat_map(|spec| &spec.fields);
        let source_ids: Vec<i32> = all_fields.filter_map(|field| field.source_id).collect();
        let mut by_spec_id = BTreeMap::new();
        for (id, spec) in &layout.specs {
            let fields = spec.fields.iter().map(|field| PartitionField {
                source_id: field.source_id,
                transform: field.transform,
            });
            let fields: Vec<PartitionField> = fields.collect();
            let filter = partition_filter::for_fields(predicate, schema, &source_ids, &fields)?;
            by_spec_id.insert(*id, filter);
        }
        Ok(Self { by_spec_id })
    }

    pub fn may_match(&self, spec_id: i32, partition: &Partition) -> bool {
        let filter = self.by_spec_id.get(&spec_id);
        filter.is_none_or(|filter| filter.may_match(partition))
    }
}
