//! Wraps a batch of actions as the kernel's `EngineData`. The kernel itself reads only the
//! `sidecar` actions from it.

use delta_kernel::engine_data::MapItem;
use delta_kernel::expressions::{ArrayData, ColumnName};
use delta_kernel::schema::SchemaRef;
use delta_kernel::{EngineData, GetData, KernelResult, RowVisitor};

use super::not_needed;
use crate::delta::Action;

pub struct Rows(pub Vec<Action>);

impl EngineData for Rows {
    fn visit_rows(&self, columns: &[ColumnName], visitor: &mut dyn RowVisitor) -> KernelResult<()> {
        if !columns.iter().all(|column| self.has_field(column)) {
            return not_needed();
        }
        visitor.visit(self.0.len(), &vec![self as &dyn GetData<'_>; columns.len()])
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn has_field(&self, column: &ColumnName) -> bool {
        column.first().is_some_and(|kind| kind == "sidecar")
    }

    fn append_columns(&self, _: SchemaRef, _: Vec<ArrayData>) -> KernelResult<Box<dyn EngineData>> {
        not_needed()
    }

    fn apply_selection_vector(self: Box<Self>, _: Vec<bool>) -> KernelResult<Box<dyn EngineData>> {
        not_needed()
    }
}

/// The only string in a `sidecar` action is its path. Its size, time and tags are not used.
impl<'a> GetData<'a> for Rows {
    fn get_str(&'a self, row: usize, _: &str) -> KernelResult<Option<&'a str>> {
        Ok(self
            .0
            .get(row)
            .and_then(|action| Some(action.sidecar.as_ref()?.path.as_str())))
    }

    fn get_long(&'a self, _: usize, _: &str) -> KernelResult<Option<i64>> {
        Ok(Some(0))
    }

    fn get_map(&'a self, _: usize, _: &str) -> KernelResult<Option<MapItem<'a>>> {
        Ok(None)
    }
}
