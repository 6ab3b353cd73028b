//! Decides from an input's footer whether one of its row groups can be copied without decoding it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{
    ColumnOrder, CompressionCodec, Encoding, LogicalType, Repetition, Type as Physical,
};
use parquet::basic::{ConvertedType, PageType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::Type as ParquetType;

use super::footer::MAGIC;
use super::layout::{Layout, Leaf};
use super::metrics::{ColumnSummary, bound_length};
use super::options::WriteOptions;
use super::properties::encoding_without_dictionary;
use super::statistics::without_bounds;
use crate::data::read::OpenFile;
use crate::data::schema::{Convention, ROW_ID};

/// A writer that truncates bounds keeps at least this many characters, which is 64 bytes.
const CHARACTERS_IN_TRUNCATED_BOUND: usize = 16;

/// A row group of an input whose column chunks can be copied without being decoded.
pub struct CopyableRowGroup {
    pub(super) file: Arc<OpenFile>,
    pub(super) index: usize,
    pub(super) rows: usize,
    /// The size that it will have in the output.
    pub(super) size_bytes: u64,
    pub(super) chunks: Vec<CopyableChunk>,
}

/// Its ranges lie within the input.
pub struct CopyableChunk {
    pub pages: Range<u64>,
    /// It is only set if the table asks for a bloom filter.
    pub bloom_filter: Option<Range<u64>>,
    /// The part of the input's statistics that can be trusted.
    pub statistics: Option<Statistics>,
    /// Whether the footer declares an order for the column in which its bounds can be trusted.
    pub has_known_order: bool,
}

impl CopyableRowGroup {
    /// Returns `None` unless the row group is large enough to keep, its file has the schema and the
    /// codec of the output, and its metrics are known exactly. The caller must know that none of
    /// its rows is deleted. `nan_counts` is what the table records for the whole file, by field id.
    pub fn new(
        file: &Arc<OpenFile>,
        row_group: usize,
        nan_counts: &BTreeMap<i32, i64>,
        options: &WriteOptions,
        target_file_bytes: u64,
    ) -> Option<Self> {
        let footer = file.metadata.file_metadata();
        let metadata = file.metadata.row_groups().get(row_group)?;
        let rows = usize::try_from(metadata.num_rows()).ok()?;
        let page_bytes = metadata.columns().iter().try_fold(0_u64, |sum, column| {
            sum.checked_add(u64::try_from(column.compressed_size()).ok()?)
        })?;
        let min_bytes = target_file_bytes.min(options.row_group_bytes as u64) / 2;
        // Even an input that stores the row lineage columns may have nulls there, which inherit.
        if rows == 0 || page_bytes < min_bytes || options.schema.column(ROW_ID).is_some() {
            return None;
        }
        let writer = Writer::identify(footer.created_by()?)?;
        let layout = Layout::new(options).ok()?;
        if !have_same_fields(footer.schema(), layout.parquet.root_schema())
            || metadata.num_columns() != layout.leaves.len()
        {
            return None;
        }
        let is_matched_by_name = options.schema.convention == Convention::DeltaByName;
        let mut chunks = Vec::new();
        let mut size_bytes = page_bytes;
        for (index, (column, leaf)) in metadata.columns().iter().zip(&layout.leaves).enumerate() {
            let value_count = u64::try_from(column.num_values()).ok()?;
            if column.compression_codec() != CompressionCodec::from(options.compression)
                || column.file_path().is_some()
                || (is_matched_by_name && column.column_path() != leaf.column.path())
                || (!leaf.is_repeated() && value_count != rows as u64)
                || !has_portable_encodings(column, leaf, options)
            {
                return None;
            }
            let order = footer.column_orders().and_then(|orders| orders.get(index));
            let has_known_order = matches!(
                order,
                Some(ColumnOrder::TYPE_DEFINED_ORDER(_) | ColumnOrder::IEEE_754_TOTAL_ORDER)
            );
            let mut statistics = column.statistics().cloned();
            if let Some(statistics) = &mut statistics {
                if statistics.null_count_opt() > Some(value_count) {
                    return None;
                }
                if !has_known_order || !writer.has_usable_bounds(statistics, leaf) {
                    *statistics = without_bounds(statistics);
                }
                // Other writers turn a lower bound of 0 into -0. The table's bounds must be exact,
                // because Spark answers MIN and MAX from them.
                let has_signed_zeros = writer == Writer::ParquetJava
                    || matches!(order, Some(ColumnOrder::IEEE_754_TOTAL_ORDER));
                if !has_signed_zeros && bound_length(leaf).is_some() && has_zero_bound(statistics) {
                    return None;
                }
                if nan_counts.get(&leaf.id) == Some(&0) && !leaf.is_repeated() {
                    *statistics = without_nans(statistics.clone());
                }
            }
            let mut summary = ColumnSummary::new();
            summary.add(leaf, 0, value_count, statistics.as_ref());
            if !summary.is_complete(leaf) {
                return None;
            }
            // parquet-java writes no bloom filter for a chunk whose dictionary has every value.
            let mut bloom_filter = None;
            if leaf.options.bloom_filter.is_some()
                && (column.bloom_filter_offset().is_some() || !has_only_dictionary_pages(column))
            {
                let length = column.bloom_filter_length()?.into();
                let range = range_in(file, column.bloom_filter_offset()?, length)?;
                size_bytes = size_bytes.checked_add(range.end - range.start)?;
                bloom_filter = Some(range);
            }
            // Some writers record a dictionary offset of 0 to say that there is no dictionary.
            let start = column.dictionary_page_offset().filter(|offset| *offset > 0);
            let start = start.unwrap_or(column.data_page_offset());
            chunks.push(CopyableChunk {
                pages: range_in(file, start, column.compressed_size())?,
                bloom_filter,
                statistics,
                has_known_order,
            });
        }
        if size_bytes > target_file_bytes.saturating_add(target_file_bytes / 10) {
            return None;
        }
        Some(Self {
            file: file.clone(),
            index: row_group,
            rows,
            size_bytes,
            chunks,
        })
    }
}

fn has_zero_bound(statistics: &Statistics) -> bool {
    match statistics {
        Statistics::Float(typed) => [typed.min_opt(), typed.max_opt()].contains(&Some(&0.0)),
        Statistics::Double(typed) => [typed.min_opt(), typed.max_opt()].contains(&Some(&0.0)),
        _ => false,
    }
}

/// Records that a floating-point chunk has no NaN, unless its own statistics count them.
fn without_nans(statistics: Statistics) -> Statistics {
    match statistics {
        _ if statistics.nan_count_opt().is_some() => statistics,
        Statistics::Float(typed) => Statistics::Float(typed.with_nan_count(Some(0))),
        Statistics::Double(typed) => Statistics::Double(typed.with_nan_count(Some(0))),
        other => other,
    }
}

/// Returns a range that a footer describes, unless it is empty or not within the file.
pub fn range_in(file: &OpenFile, offset: i64, length: i64) -> Option<Range<u64>> {
    let start = u64::try_from(offset).ok()?;
    let end = start.checked_add(u64::try_from(length).ok()?)?;
    let is_valid = start >= MAGIC.len() as u64 && start < end && end <= file.input.size_bytes;
    is_valid.then_some(start..end)
}

/// A writer whose statistics can be trusted.
#[derive(Clone, Copy, PartialEq)]
enum Writer {
    /// It writes whole values as bounds, but older versions do not mark them as exact. A bound of
    /// zero has the sign of the value.
    ParquetJava,
    /// It also writes whole values as bounds.
    ArrowCpp,
    /// It truncates long bounds, and marks the others as exact. So does Lakewarden.
    ParquetRs,
}

impl Writer {
    /// Returns `None` for an unknown writer, and for versions that may compute wrong statistics.
    fn identify(created_by: &str) -> Option<Self> {
        let (application, version) = created_by.split_once(" version ")?;
        let mut numbers = version.split('.').map(str::parse::<u32>);
        let version = [numbers.next()?.ok()?, numbers.next()?.ok()?];
        match application {
            "parquet-mr" if version >= [1, 11] => Some(Self::ParquetJava),
            "parquet-cpp-arrow" if version >= [13, 0] => Some(Self::ArrowCpp),
            "parquet-rs" if version >= [55, 0] => Some(Self::ParquetRs),
            "lakewarden" => Some(Self::ParquetRs),
            _ => None,
        }
    }

    fn has_usable_bounds(self, statistics: &Statistics, leaf: &Leaf) -> bool {
        let may_be_truncated =
            self == Self::ParquetRs && !(statistics.min_is_exact() && statistics.max_is_exact());
        match statistics {
            // The deprecated fields hold bounds in a signed order, whatever the column's type.
            _ if statistics.is_min_max_deprecated() => false,
            Statistics::ByteArray(_) if may_be_truncated => {
                bound_length(leaf).is_none_or(|length| length <= CHARACTERS_IN_TRUNCATED_BOUND)
            }
            Statistics::FixedLenByteArray(_) => {
                let width = Some(leaf.column.type_length() as usize);
                statistics.min_bytes_opt().map(<[u8]>::len) == width
                    && statistics.max_bytes_opt().map(<[u8]>::len) == width
            }
            _ => true,
        }
    }
}

/// Returns whether two groups have fields of the same ids, types and repetitions in the same order,
/// so that the same pages mean the same values in both.
fn have_same_fields(input: &ParquetType, output: &ParquetType) -> bool {
    input.get_fields().len() == output.get_fields().len()
        && (input.get_fields().iter().zip(output.get_fields()))
            .all(|(input, output)| is_same_field(input, output))
}

fn is_same_field(input: &ParquetType, output: &ParquetType) -> bool {
    let id = |field: &ParquetType| {
        let info = field.get_basic_info();
        info.has_id().then(|| info.id())
    };
    let repetition = |field: &ParquetType| {
        let info = field.get_basic_info();
        info.has_repetition().then(|| info.repetition())
    };
    if id(input) != id(output)
        || repetition(input) != repetition(output)
        || annotation(input) != annotation(output)
        || (id(input).is_none() && !has_matching_name(input, output))
    {
        return false;
    }
    if input.is_group() || output.is_group() {
        return input.is_group() && output.is_group() && have_same_fields(input, output);
    }
    let fixed_length = |field: &ParquetType| match field {
        ParquetType::PrimitiveType {
            physical_type: Physical::FIXED_LEN_BYTE_ARRAY,
            type_length,
            ..
        } => Some(*type_length),
        _ => None,
    };
    input.get_physical_type() == output.get_physical_type()
        && fixed_length(input) == fixed_length(output)
}

/// A field without an id is identified by its name, but the repeated group of a list or a map may
/// have any name.
fn has_matching_name(input: &ParquetType, output: &ParquetType) -> bool {
    input.name() == output.name() || output.get_basic_info().repetition() == Repetition::REPEATED
}

/// Returns a field's annotations, without those that change nothing.
fn annotation(field: &ParquetType) -> (Option<&LogicalType>, ConvertedType) {
    let info = field.get_basic_info();
    match info.converted_type() {
        ConvertedType::INT_32 | ConvertedType::INT_64 | ConvertedType::MAP_KEY_VALUE => {
            (None, ConvertedType::NONE)
        }
        // Writers differ in whether they add the older annotation to a local time.
        _ if info.logical_type_ref().is_some() => (info.logical_type_ref(), ConvertedType::NONE),
        converted => (None, converted),
    }
}

/// Returns the encodings of a chunk's data pages, if the footer records them.
fn data_page_encodings(column: &ColumnChunkMetaData) -> Option<Vec<Encoding>> {
    if let Some(mask) = column.page_encoding_stats_mask() {
        return Some(mask.encodings().collect());
    }
    let pages = column.page_encoding_stats()?.iter();
    let data_pages = pages.filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE);
    Some(data_pages.map(|pages| pages.encoding).collect())
}

pub fn is_dictionary_encoding(encoding: Encoding) -> bool {
    matches!(
        encoding,
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
    )
}

fn has_only_dictionary_pages(column: &ColumnChunkMetaData) -> bool {
    data_page_encodings(column).is_some_and(|all| all.into_iter().all(is_dictionary_encoding))
}

/// Returns whether the values have only encodings that we would write ourselves.
fn has_portable_encodings(
    column: &ColumnChunkMetaData,
    leaf: &Leaf,
    options: &WriteOptions,
) -> bool {
    let is_portable = |encoding| {
        encoding == Encoding::PLAIN
            || encoding == encoding_without_dictionary(leaf, options)
            || is_dictionary_encoding(encoding)
    };
    match data_page_encodings(column) {
        Some(encodings) => encodings.into_iter().all(is_portable),
        // The chunk's own list includes the encoding of the levels. Only booleans can also have RLE
        // as the encoding of their values.
        None => column.encodings().all(|encoding| {
            is_portable(encoding)
                || (encoding == Encoding::RLE && column.column_type() != Physical::BOOLEAN)
        }),
    }
}
