//! Evaluates conditions on the values of one partition.

use std::mem::discriminant;

use crate::common::predicate::Comparison;
use crate::data::value::{Partition, Value};

pub enum Filter {
    /// Without operands, it matches every partition.
    All(Vec<Filter>),
    /// Without operands, it matches no partition.
    Any(Vec<Filter>),
    Field {
        position: usize,
        check: Check,
    },
}

impl Filter {
    pub fn may_match(&self, partition: &Partition) -> bool {
        match self {
            Self::All(filters) => filters.iter().all(|filter| filter.may_match(partition)),
            Self::Any(filters) => filters.iter().any(|filter| filter.may_match(partition)),
            Self::Field { position, check } => partition
                .get(*position)
                .is_none_or(|value| check.may_hold(value.as_ref())),
        }
    }
}

/// A condition on one value. A null passes only `IsNull`.
#[derive(Clone)]
pub enum Check {
    IsNull,
    IsNotNull,
    Compare(Comparison, Value),
    StartsWith(String),
    DoesNotStartWith(String),
}

impl Check {
    pub fn negated(self) -> Self {
        match self {
            Self::IsNull => Self::IsNotNull,
            Self::IsNotNull => Self::IsNull,
            Self::Compare(comparison, value) => Self::Compare(comparison.negated(), value),
            Self::StartsWith(prefix) => Self::DoesNotStartWith(prefix),
            Self::DoesNotStartWith(prefix) => Self::StartsWith(prefix),
        }
    }

    /// A value of an unexpected type says nothing about the rows, so it passes.
    pub fn may_hold(&self, value: Option<&Value>) -> bool {
        let Some(value) = value else {
            return matches!(self, Self::IsNull);
        };
        match (self, value) {
            (Self::IsNull, _) => false,
            (Self::Compare(comparison, other), _) if is_zero(value) && is_zero(other) => {
                comparison.holds(std::cmp::Ordering::Equal)
            }
            (Self::Compare(comparison, other), _) => {
                discriminant(value) != discriminant(other) || comparison.holds(value.cmp(other))
            }
            (Self::StartsWith(prefix), Value::String(text)) => text.starts_with(prefix),
            (Self::DoesNotStartWith(prefix), Value::String(text)) => !text.starts_with(prefix),
            _ => true,
        }
    }
}

/// In SQL, -0 equals 0. Otherwise Spark compares floats in the order in which Iceberg sorts them.
fn is_zero(value: &Value) -> bool {
    matches!(value, Value::Float(0.0) | Value::Double(0.0))
}
