//! The conditions by which units are selected.

use super::{Column, TableKey, Value};
use crate::common::{Failure, Reason};

const MAX_DEPTH: usize = 32;

/// How a column is held against a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `=`
    Equal,
    /// `!=`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

impl Comparison {
    pub(crate) fn sign(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

/// Chooses units. A null compares as in SQL. On a column that a kind of unit lacks, `!=`, [`Filter::NotIn`] and
/// [`Filter::IsNull`] are true, and the other tests false.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// Matches everything.
    All,
    /// The column is on the left.
    Compare(Column, Comparison, Value),
    /// The column has one of these values.
    In(Column, Vec<Value>),
    /// The column has none of these values.
    NotIn(Column, Vec<Value>),
    /// The column is null.
    IsNull(Column),
    /// The column is not null.
    IsNotNull(Column),
    /// Also written `!filter`.
    Not(Box<Filter>),
    /// With no filters, it matches everything.
    And(Vec<Filter>),
    /// With no filters, it matches nothing.
    Or(Vec<Filter>),
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

impl Filter {
    /// [`Filter::Compare`], from text or an integer.
    pub fn compare(column: Column, comparison: Comparison, value: impl Into<Value>) -> Self {
        Self::Compare(column, comparison, value.into())
    }

    /// [`Filter::In`], from texts or integers.
    pub fn among(column: Column, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::In(column, values.into_iter().map(Into::into).collect())
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.check_within(MAX_DEPTH)
    }

    fn check_within(&self, levels: usize) -> Result<(), Failure> {
        let too_deep = || {
            format!(
                "The filter is more than {MAX_DEPTH} levels deep: give And and Or longer lists."
            )
        };
        let levels = levels
            .checked_sub(1)
            .ok_or_else(|| Failure::new(Reason::InvalidSpec, too_deep()))?;
        match self {
            Self::All | Self::IsNull(_) | Self::IsNotNull(_) => Ok(()),
            Self::Compare(column, _, value) => column.check(value),
            Self::In(column, values) | Self::NotIn(column, values) => {
                values.iter().try_for_each(|v| column.check(v))
            }
            Self::Not(inner) => inner.check_within(levels),
            Self::And(all) | Self::Or(all) => {
                all.iter().try_for_each(|inner| inner.check_within(levels))
            }
        }
    }
}

impl TableKey {
    /// Matches all of this table's units.
    pub fn filter(&self) -> Filter {
        let is = |column, text: &str| Filter::compare(column, Comparison::Equal, text);
        Filter::And(vec![
            is(Column::StoragePlugin, &self.storage_plugin),
            is(Column::Workspace, &self.workspace),
            is(Column::TableName, &self.table_name),
        ])
    }
}
