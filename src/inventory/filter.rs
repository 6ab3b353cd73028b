use super::statement::Statement;
use super::{Column, MetadataType, Value};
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

    /// As a condition on the table of `kind`.
    pub(super) fn write(&self, kind: MetadataType, sql: &mut Statement) {
        sql.push("(");
        match self {
            Self::Compare(column, Comparison::NotEqual, _)
            | Self::NotIn(column, _)
            | Self::IsNull(column)
                if !column.is_in(kind) =>
            {
                sql.push("TRUE")
            }
            Self::Compare(column, ..) | Self::In(column, _) | Self::IsNotNull(column)
                if !column.is_in(kind) =>
            {
                sql.push("FALSE")
            }
            Self::All => sql.push("TRUE"),
            Self::Compare(column, how, value) => {
                sql.columns([*column]).push(how.sign()).value(value.clone())
            }
            Self::In(column, values) => sql.among(*column, values),
            Self::NotIn(column, values) => sql.push("NOT (").among(*column, values).push(")"),
            Self::IsNull(column) => sql.columns([*column]).push("IS NULL"),
            Self::IsNotNull(column) => sql.columns([*column]).push("IS NOT NULL"),
            Self::Not(inner) => sql.push("NOT").condition(inner, kind),
            Self::And(all) => join(all, ("AND", "TRUE"), kind, sql),
            Self::Or(all) => join(all, ("OR", "FALSE"), kind, sql),
        };
        sql.push(")");
    }
}

/// In halves, since SQLite takes a chain of 1,000 for an expression that is too deep.
fn join<'s>(
    filters: &[Filter],
    words @ (operator, if_empty): (&'static str, &'static str),
    kind: MetadataType,
    sql: &'s mut Statement,
) -> &'s mut Statement {
    match filters {
        [] => sql.push(if_empty),
        [only] => sql.condition(only, kind),
        _ => {
            let (left, right) = filters.split_at(filters.len() / 2);
            join(left, words, kind, sql.push("(")).push(operator);
            join(right, words, kind, sql).push(")")
        }
    }
}
