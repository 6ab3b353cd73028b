//! Turns a condition on a column into one that the partition value of every matching row meets.

use super::filter::{Check, Filter};
use crate::common::Error;
use crate::common::predicate::Comparison::{
    self, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual,
};
use crate::common::scalar::{HOUR_SECONDS, MICROS};
use crate::data::schema::Type;
use crate::data::transform::Transform;
use crate::data::value::Value;

/// Above this width, Java's truncation of an `int` overflows for ordinary values.
const MAX_ORDERED_WIDTH: u32 = 1 << 30;
/// The hours of the most distant timestamps overflow 32 bits, but stay at least this far from zero.
const LOWEST_OVERFLOWED_HOUR: i32 = ((1 << 32) - i64::MAX / (HOUR_SECONDS * MICROS) - 1) as i32;

pub struct Projection<'a> {
    /// The position of the partition field in its spec.
    pub position: usize,
    pub transform: Transform,
    pub source: &'a Type,
}

impl Projection<'_> {
    pub fn project(&self, check: &Check) -> Result<Filter, Error> {
        let is_integer = matches!(self.source, Type::Int | Type::Long);
        Ok(match (self.transform, check) {
            (Transform::Void, _) => Filter::All(Vec::new()),
            (Transform::Identity, _) | (_, Check::IsNull | Check::IsNotNull) => {
                self.field(check.clone())
            }
            (Transform::Bucket(_), Check::Compare(Equal, value)) => self.compare(Equal, value)?,
            (Transform::Bucket(_), _) => self.field(Check::IsNotNull),
            (Transform::Truncate(width), _) if is_integer && width > MAX_ORDERED_WIDTH => {
                self.field(Check::IsNotNull)
            }
            (
                Transform::Truncate(width),
                Check::StartsWith(prefix) | Check::DoesNotStartWith(prefix),
            ) if prefix.chars().count() <= width as usize => self.field(check.clone()),
            (_, Check::StartsWith(prefix)) => {
                self.compare(Equal, &Value::String(prefix.clone()))?
            }
            (_, Check::DoesNotStartWith(_)) => self.field(Check::IsNotNull),
            (_, Check::Compare(comparison, value)) => {
                let mut filters = vec![self.project_ordered(*comparison, value)?];
                filters.extend(self.overflows()?.into_iter().map(|check| self.field(check)));
                Filter::Any(filters)
            }
        })
    }

    /// Projects a comparison through a transform that keeps the order of values. A strict bound is
    /// first replaced by the inclusive one next to it. `ts < '2026-01-02'` then excludes that day.
    fn project_ordered(&self, comparison: Comparison, value: &Value) -> Result<Filter, Error> {
        let (comparison, bound) = match (comparison, value) {
            (NotEqual, _) => {
                let below = self.project_ordered(Less, value)?;
                return Ok(Filter::Any(vec![
                    below,
                    self.project_ordered(Greater, value)?,
                ]));
            }
            // A string has no predecessor, but a prefix is the lowest value of its partition.
            (Less, Value::String(_) | Value::Bytes(_)) => {
                return Ok(self.field(Check::Compare(Less, value.clone())));
            }
            (Less, _) => (LessOrEqual, add(value, -1)),
            (Greater, Value::String(text)) => {
                (GreaterOrEqual, Some(Value::String(format!("{text}\0"))))
            }
            (Greater, Value::Bytes(bytes)) => (
                GreaterOrEqual,
                Some(Value::Bytes([bytes.as_slice(), &[0]].concat())),
            ),
            (Greater, _) => (GreaterOrEqual, add(value, 1)),
            (Equal | LessOrEqual | GreaterOrEqual, _) => (comparison, Some(value.clone())),
        };
        match bound {
            Some(bound) => self.compare(comparison, &bound),
            None => Ok(Filter::Any(Vec::new())),
        }
    }

    /// Compares the partition value with the transformed `value`.
    fn compare(&self, comparison: Comparison, value: &Value) -> Result<Filter, Error> {
        let overflows = self.overflows()?;
        Ok(self.field(match self.apply(value, self.source)? {
            Some(result) if !overflows.iter().any(|check| check.may_hold(Some(&result))) => {
                Check::Compare(comparison, result)
            }
            _ => Check::IsNotNull,
        }))
    }

    /// Returns checks for the partition values that an overflow may have caused. They are out of
    /// order, so such a partition may match any comparison.
    fn overflows(&self) -> Result<Vec<Check>, Error> {
        let mut results = Vec::new();
        match (self.transform, self.source) {
            (Transform::Hour, _) => {
                return Ok(vec![
                    Check::Compare(GreaterOrEqual, Value::Int(LOWEST_OVERFLOWED_HOUR)),
                    Check::Compare(LessOrEqual, Value::Int(-LOWEST_OVERFLOWED_HOUR)),
                ]);
            }
            (Transform::Truncate(_), Type::Int) => {
                results.push(self.apply(&Value::Int(i32::MIN), &Type::Int)?)
            }
            (Transform::Truncate(_), Type::Long) => {
                results.push(self.apply(&Value::Long(i64::MIN), &Type::Long)?);
                // The column may have been an `int` when a file was written.
                if let Some(Value::Int(result)) = self.apply(&Value::Int(i32::MIN), &Type::Int)? {
                    results.push(Some(Value::Long(result.into())));
                }
            }
            _ => {}
        }
        let overflowed = results
            .into_iter()
            .flatten()
            .filter(|result| matches!(result, Value::Int(1..) | Value::Long(1..)));
        Ok(overflowed
            .map(|result| Check::Compare(Equal, result))
            .collect())
    }

    fn apply(&self, value: &Value, value_type: &Type) -> Result<Option<Value>, Error> {
        Value::from_array(&self.transform.apply(&value.repeat(value_type, 1)?)?, 0)
    }

    fn field(&self, check: Check) -> Filter {
        Filter::Field {
            position: self.position,
            check,
        }
    }
}

/// Returns `None` if the type has no such value.
fn add(value: &Value, step: i32) -> Option<Value> {
    match value {
        Value::Int(value) => value.checked_add(step).map(Value::Int),
        Value::Long(value) => value.checked_add(step.into()).map(Value::Long),
        Value::Decimal(value) => value.checked_add(step.into()).map(Value::Decimal),
        _ => None,
    }
}
