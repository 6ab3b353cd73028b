//! Combines the statistics of a file's column chunks into the metrics that the table records.

use parquet::file::statistics::Statistics;

use super::layout::Leaf;
use super::options::MetricsMode;
use crate::data::schema::Type;
use crate::data::value::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldMetrics {
    pub size_bytes: Option<i64>,
    pub value_count: Option<i64>,
    pub null_count: Option<i64>,
    pub nan_count: Option<i64>,
    pub lower_bound: Option<Value>,
    pub upper_bound: Option<Value>,
}

/// What is known about all chunks of one column in a file. A count is `None`, and the bounds are
/// `Unknown`, as soon as one chunk lacks them.
pub struct ColumnSummary {
    size_bytes: u64,
    value_count: u64,
    null_count: Option<u64>,
    nan_count: Option<u64>,
    bounds: Bounds,
}

enum Bounds {
    /// There are only nulls and NaNs.
    NoValues,
    Known {
        lower: Value,
        upper: Value,
    },
    Unknown,
}

impl ColumnSummary {
    pub fn new() -> Self {
        Self {
            size_bytes: 0,
            value_count: 0,
            null_count: Some(0),
            nan_count: Some(0),
            bounds: Bounds::NoValues,
        }
    }

    pub fn add(
        &mut self,
        leaf: &Leaf,
        size_bytes: u64,
        value_count: u64,
        statistics: Option<&Statistics>,
    ) {
        let null_count = statistics.and_then(Statistics::null_count_opt);
        let has_only_nulls = null_count == Some(value_count);
        let nan_count = if leaf.is_floating_point() && !has_only_nulls {
            statistics.and_then(Statistics::nan_count_opt)
        } else {
            Some(0)
        };
        let sum = |left: Option<u64>, right: Option<u64>| left?.checked_add(right?);
        self.size_bytes += size_bytes;
        self.value_count += value_count;
        self.null_count = sum(self.null_count, null_count);
        self.nan_count = sum(self.nan_count, nan_count);
        if sum(null_count, nan_count) == Some(value_count) {
            return;
        }
        let added = statistics.and_then(|statistics| bounds_of(statistics, &leaf.field_type));
        self.bounds = match (std::mem::replace(&mut self.bounds, Bounds::Unknown), added) {
            (Bounds::Unknown, _) | (_, None) => Bounds::Unknown,
            (Bounds::NoValues, Some((lower, upper))) => Bounds::Known { lower, upper },
            (Bounds::Known { lower, upper }, Some((added_lower, added_upper))) => Bounds::Known {
                lower: lower.min(added_lower),
                upper: upper.max(added_upper),
            },
        };
    }

    /// Returns whether everything is known that the column's metrics mode asks for.
    pub fn is_complete(&self, leaf: &Leaf) -> bool {
        if leaf.options.metrics == MetricsMode::None || leaf.is_repeated() {
            return true;
        }
        let lacks_bounds = bound_length(leaf).is_some() && matches!(self.bounds, Bounds::Unknown);
        self.null_count.is_some() && self.nan_count.is_some() && !lacks_bounds
    }

    /// As in Iceberg's Java library, a field in a list or a map has only a size, and a variant has
    /// only counts.
    pub fn into_metrics(self, leaf: &Leaf) -> Option<FieldMetrics> {
        let is_variant = leaf.field_type == Type::Variant;
        if leaf.options.metrics == MetricsMode::None || (is_variant && leaf.is_repeated()) {
            return None;
        }
        let mut metrics = FieldMetrics::default();
        if !is_variant {
            metrics.size_bytes = Some(self.size_bytes.cast_signed());
        }
        if leaf.is_repeated() {
            return Some(metrics);
        }
        metrics.value_count = Some(self.value_count.cast_signed());
        metrics.null_count = self.null_count.map(u64::cast_signed);
        if leaf.is_floating_point() {
            metrics.nan_count = self.nan_count.map(u64::cast_signed);
        }
        if let Some(length) = bound_length(leaf)
            && let Bounds::Known { lower, upper } = self.bounds
            && (leaf.field_type != Type::Uuid || has_one_uuid_order(&lower, &upper))
        {
            if matches!(leaf.field_type, Type::String | Type::Binary) {
                metrics.lower_bound = Some(truncate_lower_bound(lower, length));
                metrics.upper_bound = truncate_upper_bound(upper, length);
            } else {
                metrics.lower_bound = Some(lower);
                metrics.upper_bound = Some(upper);
            }
        }
        Some(metrics)
    }
}

/// Returns whether all engines agree on the order of two UUIDs, so that they can serve as bounds.
///
/// Iceberg's Java library compares UUIDs as two signed longs, whereas Parquet and the other
/// libraries compare unsigned bytes. It would take a range across the sign bit for an empty one,
/// and skip the file or the row group whichever UUID a query looks for.
pub fn has_one_uuid_order(lower: &Value, upper: &Value) -> bool {
    let signed_halves = |value: &Value| {
        let Value::Bytes(bytes) = value else {
            return None;
        };
        let high = i64::from_be_bytes(*bytes.first_chunk()?);
        Some((high, i64::from_be_bytes(*bytes.last_chunk()?)))
    };
    signed_halves(lower) <= signed_halves(upper)
}

/// Returns the most characters or bytes of the column's bounds, or `None` if it gets no bounds.
pub fn bound_length(leaf: &Leaf) -> Option<usize> {
    match leaf.options.metrics {
        _ if leaf.is_repeated() || !leaf.is_ordered() => None,
        MetricsMode::None | MetricsMode::Counts | MetricsMode::Truncate(0) => None,
        MetricsMode::Truncate(length) => Some(length),
        MetricsMode::Full => Some(usize::MAX),
    }
}

/// Returns a chunk's minimum and maximum, unless one of them is missing, invalid or NaN.
pub fn bounds_of(statistics: &Statistics, field_type: &Type) -> Option<(Value, Value)> {
    let decode = |bytes: &[u8]| {
        let is_decimal = matches!(field_type, Type::Decimal { .. });
        let int = || bytes.try_into().ok().map(i32::from_le_bytes);
        let long = || bytes.try_into().ok().map(i64::from_le_bytes);
        Some(match statistics {
            Statistics::Boolean(_) => Value::Boolean(*bytes.first()? != 0),
            Statistics::Int32(_) if is_decimal => Value::Decimal(int()?.into()),
            Statistics::Int32(_) => Value::Int(int()?),
            Statistics::Int64(_) if is_decimal => Value::Decimal(long()?.into()),
            Statistics::Int64(_) => Value::Long(long()?),
            Statistics::Int96(_) => return None,
            Statistics::Float(_) => {
                let value = Some(f32::from_le_bytes(bytes.try_into().ok()?));
                Value::Float(value.filter(|value| !value.is_nan())?)
            }
            Statistics::Double(_) => {
                let value = Some(f64::from_le_bytes(bytes.try_into().ok()?));
                Value::Double(value.filter(|value| !value.is_nan())?)
            }
            _ if is_decimal => {
                let sign = i128::from(bytes.first()?.cast_signed() >> 7);
                let append = |value: i128, byte: &u8| (value << 8) | i128::from(*byte);
                Value::Decimal(bytes.iter().fold(sign, append))
            }
            _ if *field_type == Type::String => Value::String(str::from_utf8(bytes).ok()?.into()),
            _ => Value::Bytes(bytes.to_vec()),
        })
    };
    let lower = decode(statistics.min_bytes_opt()?)?;
    let upper = decode(statistics.max_bytes_opt()?)?;
    Some((lower, upper)).filter(|(lower, upper)| lower <= upper)
}

/// Shortens a string to `length` code points, or a binary value to `length` bytes.
pub fn truncate_lower_bound(value: Value, length: usize) -> Value {
    match value {
        Value::String(text) => Value::String(text.chars().take(length).collect()),
        Value::Bytes(bytes) => Value::Bytes(bytes.into_iter().take(length).collect()),
        other => other,
    }
}

/// Returns a value of at most `length` code points or bytes that is not below `value`. There is
/// none if the value is longer, and starts with `length` of the highest code point or byte.
pub fn truncate_upper_bound(value: Value, length: usize) -> Option<Value> {
    match value {
        Value::String(text) if text.chars().nth(length).is_some() => {
            let mut prefix: String = text.chars().take(length).collect();
            while let Some(last) = prefix.pop() {
                // A range of characters skips the surrogates.
                if let Some(next) = (last..=char::MAX).nth(1) {
                    prefix.push(next);
                    return Some(Value::String(prefix));
                }
            }
            None
        }
        Value::Bytes(bytes) if bytes.len() > length => {
            let last = bytes[..length].iter().rposition(|byte| *byte < u8::MAX)?;
            Some(Value::Bytes([&bytes[..last], &[bytes[last] + 1]].concat()))
        }
        other => Some(other),
    }
}
