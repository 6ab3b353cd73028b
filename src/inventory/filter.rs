//! Conditions that select units from the inventory.

use super::{Column, TableKey, Value};
use crate::common::{Failure, Reason};

const MAX_DEPTH: usize = 32;

/// An operator that compares a column with a value.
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
    /// Returns the operator as it is written in SQL and on the command line.
    pub(crate) fn symbol(self) -> &'static str {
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

/// A condition that selects units. Nulls are compared as in SQL.
///
/// If a metadata type does not have the tested column, then `!=`, [`Filter::NotIn`] and
/// [`Filter::IsNull`] match all units of that type, and the other tests match none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// Matches every unit.
    All,
    /// Compares the column, on the left, with the value, on the right.
    Compare(Column, Comparison, Value),
    /// The column has one of these values.
    In(Column, Vec<Value>),
    /// The column has none of these values.
    NotIn(Column, Vec<Value>),
    /// The column is null.
    IsNull(Column),
    /// The column is not null.
    IsNotNull(Column),
    /// Negates a filter. It can also be written as `!filter`.
    Not(Box<Filter>),
    /// Matches if all of the filters match. An empty list matches every unit.
    And(Vec<Filter>),
    /// Matches if any of the filters matches. An empty list matches nothing.
    Or(Vec<Filter>),
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

impl Filter {
    /// Creates a [`Filter::Compare`] from a string or an integer.
    pub fn compare(column: Column, comparison: Comparison, value: impl Into<Value>) -> Self {
        Self::Compare(column, comparison, value.into())
    }

    /// Creates a [`Filter::In`] from strings or integers.
    pub fn among(column: Column, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::In(column, values.into_iter().map(Into::into).collect())
    }

    /// Fails if a value does not suit its column, or if the filter is nested too deeply.
    pub(super) fn validate(&self) -> Result<(), Failure> {
        self.validate_at_depth(1)
    }

    fn validate_at_depth(&self, depth: usize) -> Result<(), Failure> {
        if depth > MAX_DEPTH {
            let message = format!(
                "The filter is nested more than {MAX_DEPTH} levels deep. Combine nested And or Or \
                 filters into longer lists."
            );
            return Err(Failure::new(Reason::InvalidSpec, message));
        }
        match self {
            Self::All | Self::IsNull(_) | Self::IsNotNull(_) => Ok(()),
            Self::Compare(column, _, value) => column.validate_value(value),
            Self::In(column, values) | Self::NotIn(column, values) => values
                .iter()
                .try_for_each(|value| column.validate_value(value)),
            Self::Not(inner) => inner.validate_at_depth(depth + 1),
            Self::And(filters) | Self::Or(filters) => filters
                .iter()
                .try_for_each(|inner| inner.validate_at_depth(depth + 1)),
        }
    }
}

impl TableKey {
    /// Returns a filter that matches all units of this table.
    pub fn filter(&self) -> Filter {
        let equals = |column, text: &str| Filter::compare(column, Comparison::Equal, text);
        Filter::And(vec![
            equals(Column::StoragePlugin, &self.storage_plugin),
            equals(Column::Workspace, &self.workspace),
            equals(Column::TableName, &self.table_name),
        ])
    }
}
