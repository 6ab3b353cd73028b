//! Turns a chunk's exact statistics into those that a file may hold for readers of any age.
//!
//! The footer declares `TYPE_ORDER` for every column. Under that order, a lower bound of zero must
//! be -0, and an upper bound of zero must be +0. A chunk with a NaN gets no bounds and no column
//! index at all. Engines such as Spark order NaN above every number and prune by the upper bound,
//! so a bound that ignored the NaNs would lose rows. They rely on parquet-java, which also has no
//! usable bounds for such a chunk.

use parquet::data_type::{AsBytes, ByteArray};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnIndexBuilder;
use parquet::file::page_index::column_index::{ColumnIndexMetaData, PrimitiveColumnIndex};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::layout::Leaf;
use super::metrics::{bounds_of, has_one_uuid_order, truncate_lower_bound, truncate_upper_bound};
use super::properties::COLUMN_INDEX_BOUND_BYTES;
use crate::data::schema::Type;

/// The most characters or bytes of a bound in the footer.
const FOOTER_BOUND_LENGTH: usize = 256;

trait Float: Copy + PartialEq + AsBytes {
    const ZERO: Self;
    const NEGATIVE_ZERO: Self;

    fn as_lower_bound(&self) -> Self {
        if *self == Self::ZERO {
            Self::NEGATIVE_ZERO
        } else {
            *self
        }
    }

    fn as_upper_bound(&self) -> Self {
        if *self == Self::ZERO {
            Self::ZERO
        } else {
            *self
        }
    }
}

impl Float for f32 {
    const ZERO: Self = 0.0;
    const NEGATIVE_ZERO: Self = -0.0;
}

impl Float for f64 {
    const ZERO: Self = 0.0;
    const NEGATIVE_ZERO: Self = -0.0;
}

pub fn footer_statistics(leaf: &Leaf, exact: &Statistics) -> Statistics {
    let nan_count = exact.nan_count_opt();
    if !leaf.is_ordered() || (leaf.is_floating_point() && nan_count != Some(0)) {
        return without_bounds(exact);
    }
    if leaf.field_type == Type::Uuid
        && let Some((lower, upper)) = bounds_of(exact, &leaf.field_type)
        && !has_one_uuid_order(&lower, &upper)
    {
        return without_bounds(exact);
    }
    let longest_bound = [exact.min_bytes_opt(), exact.max_bytes_opt()]
        .map(|bound| bound.map_or(0, <[u8]>::len))
        .into_iter()
        .max();
    match exact {
        _ if longest_bound <= Some(FOOTER_BOUND_LENGTH) => normalise(exact),
        Statistics::ByteArray(_) => truncated(leaf, exact).unwrap_or_else(|| without_bounds(exact)),
        // Some readers require the bounds of a fixed-length column to have that length.
        _ => without_bounds(exact),
    }
}

fn truncated(leaf: &Leaf, exact: &Statistics) -> Option<Statistics> {
    let (lower, upper) = bounds_of(exact, &leaf.field_type)?;
    let lower = truncate_lower_bound(lower, FOOTER_BOUND_LENGTH).to_bytes();
    let upper = truncate_upper_bound(upper, FOOTER_BOUND_LENGTH)?.to_bytes();
    let lower = Some(ByteArray::from(lower));
    let upper = Some(ByteArray::from(upper));
    let statistics = ValueStatistics::new(lower, upper, None, exact.null_count_opt(), false);
    let statistics = statistics.with_min_is_exact(false).with_max_is_exact(false);
    Some(Statistics::ByteArray(statistics))
}

/// Gives the statistics of encoded and of copied chunks the same form. Floating-point bounds of
/// zero cover both zeros. No bound is repeated in the deprecated fields `min` and `max`.
fn normalise(statistics: &Statistics) -> Statistics {
    fn convert<T: Float>(typed: &ValueStatistics<T>) -> ValueStatistics<T> {
        let lower = typed.min_opt().map(T::as_lower_bound);
        let upper = typed.max_opt().map(T::as_upper_bound);
        // An engine may answer MIN and MAX from exact bounds, and a zero's sign may have changed.
        ValueStatistics::new(lower, upper, None, typed.null_count_opt(), false)
            .with_min_is_exact(lower.is_some_and(|lower| lower != T::ZERO))
            .with_max_is_exact(upper.is_some_and(|upper| upper != T::ZERO))
            .with_nan_count(typed.nan_count_opt())
    }
    fn once<T>(typed: ValueStatistics<T>) -> ValueStatistics<T> {
        typed.with_backwards_compatible_min_max(false)
    }
    match statistics.clone() {
        Statistics::Boolean(typed) => Statistics::Boolean(once(typed)),
        Statistics::Int32(typed) => Statistics::Int32(once(typed)),
        Statistics::Int64(typed) => Statistics::Int64(once(typed)),
        Statistics::FixedLenByteArray(typed) => Statistics::FixedLenByteArray(once(typed)),
        Statistics::Float(typed) => Statistics::Float(convert(&typed)),
        Statistics::Double(typed) => Statistics::Double(convert(&typed)),
        other => other,
    }
}

pub fn without_bounds(statistics: &Statistics) -> Statistics {
    fn counts<T>(typed: &ValueStatistics<T>) -> ValueStatistics<T> {
        ValueStatistics::new(None, None, None, typed.null_count_opt(), false)
            .with_nan_count(typed.nan_count_opt())
    }
    match statistics {
        Statistics::Boolean(typed) => Statistics::Boolean(counts(typed)),
        Statistics::Int32(typed) => Statistics::Int32(counts(typed)),
        Statistics::Int64(typed) => Statistics::Int64(counts(typed)),
        Statistics::Int96(typed) => Statistics::Int96(counts(typed)),
        Statistics::Float(typed) => Statistics::Float(counts(typed)),
        Statistics::Double(typed) => Statistics::Double(counts(typed)),
        Statistics::ByteArray(typed) => Statistics::ByteArray(counts(typed)),
        Statistics::FixedLenByteArray(typed) => Statistics::FixedLenByteArray(counts(typed)),
    }
}

/// Returns the column index to write for a chunk with the statistics `exact`, if it may have one.
pub fn file_column_index(
    leaf: &Leaf,
    exact: &Statistics,
    index: ColumnIndexMetaData,
) -> Result<Option<ColumnIndexMetaData>, ParquetError> {
    if !leaf.is_ordered() || (leaf.is_floating_point() && exact.nan_count_opt() != Some(0)) {
        return Ok(None);
    }
    let mut builder = ColumnIndexBuilder::new(leaf.column.physical_type());
    if let Some(order) = index.get_boundary_order() {
        builder.set_boundary_order(order);
    }
    let has_short_bounds = match &index {
        ColumnIndexMetaData::FLOAT(typed) => return index_with_signed_zeros(typed, builder),
        ColumnIndexMetaData::DOUBLE(typed) => return index_with_signed_zeros(typed, builder),
        // An upper bound keeps its whole length if its prefix cannot be incremented.
        ColumnIndexMetaData::BYTE_ARRAY(typed) => (typed.min_values_iter())
            .chain(typed.max_values_iter())
            .flatten()
            .all(|bound| bound.len() <= FOOTER_BOUND_LENGTH),
        ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(_) => {
            leaf.column.type_length() as usize <= COLUMN_INDEX_BOUND_BYTES
        }
        _ => true,
    };
    Ok(has_short_bounds.then_some(index))
}

fn index_with_signed_zeros<T: Float>(
    index: &PrimitiveColumnIndex<T>,
    mut builder: ColumnIndexBuilder,
) -> Result<Option<ColumnIndexMetaData>, ParquetError> {
    let encode = |bound: Option<T>| bound.map_or_else(Vec::new, |bound| bound.as_bytes().to_vec());
    for page in 0..index.num_pages() as usize {
        let Some(null_count) = index.null_count(page) else {
            return Ok(None);
        };
        let lower = encode(index.min_value(page).map(T::as_lower_bound));
        let upper = encode(index.max_value(page).map(T::as_upper_bound));
        builder.append(index.is_null_page(page), lower, upper, null_count, Some(0));
    }
    builder.build().map(Some)
}
