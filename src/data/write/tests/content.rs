//! Tests of the schema, the values, the statistics and the metrics of a file.

use arrow_array::types::Int32Type;
use arrow_array::{
    Decimal128Array, DictionaryArray, Float64Array, ListArray, MapArray, NullArray, StringArray,
    StructArray, new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use parquet::basic::{ColumnOrder, Encoding};
use parquet::bloom_filter::Sbbf;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use super::*;
use crate::data::schema::TimeUnit;
use crate::data::write::metrics::truncate_upper_bound;

fn required(id: i32, name: &str, field_type: Type) -> Field {
    Field {
        is_required: true,
        ..Field::optional(id, name, field_type)
    }
}

fn decimal(precision: u8) -> Type {
    let scale = 2;
    Type::Decimal { precision, scale }
}

fn every_type() -> Vec<Field> {
    let timestamp = |unit, is_utc| Type::Timestamp { unit, is_utc };
    let point = Type::Struct(vec![
        required(101, "x", Type::Double),
        Field::optional(102, "nothing", Type::Unknown),
        Field::optional(103, "label", Type::String),
    ]);
    let list = |id, element| Type::List(Box::new(Field::optional(id, "element", element)));
    let map = Type::Map {
        key: Box::new(required(104, "key", Type::Long)),
        value: Box::new(Field::optional(105, "value", list(106, Type::Int))),
    };
    let item = Type::Struct(vec![required(108, "flag", Type::Boolean)]);
    let types = [
        Type::Boolean,
        Type::Int,
        Type::Long,
        Type::Float,
        Type::Double,
        decimal(9),
        decimal(18),
        decimal(19),
        decimal(38),
        Type::Date,
        Type::Time,
        timestamp(TimeUnit::Microsecond, true),
        timestamp(TimeUnit::Nanosecond, false),
        Type::String,
        Type::Uuid,
        Type::Fixed(3),
        Type::Binary,
        Type::Unknown,
        point,
        map,
        list(107, item),
    ];
    let field = |(field_type, id)| Field::optional(id, &format!("c{id}"), field_type);
    types.into_iter().zip(1..).map(field).collect()
}

fn random_value(field_type: &Type, random: &mut StdRng) -> Value {
    let number = random.random_range(-40..40_i32);
    let mut bytes = |length| Value::Bytes((0..length).map(|_| random.random()).collect());
    let float = match number {
        1 => f64::NAN,
        2 => -0.0,
        _ => f64::from(number) / 4.0,
    };
    match field_type {
        Type::Boolean => Value::Boolean(number < 0),
        Type::Int | Type::Date => Value::Int(number),
        Type::Float => Value::Float(float as f32),
        Type::Double => Value::Double(float),
        Type::Decimal { precision, .. } => {
            Value::Decimal(i128::from(number) * 10_i128.pow(u32::from(*precision) - 2))
        }
        Type::String => Value::String(format!("é{number}")),
        // UUIDs on both sides of the sign bit would have no bounds.
        Type::Uuid => Value::Bytes((random.random::<u128>() >> 1).to_be_bytes().to_vec()),
        Type::Fixed(length) => bytes(*length),
        Type::Binary => bytes(number.rem_euclid(4)),
        Type::Time => Value::Long(random.random_range(0..86_400_000_000)),
        _ => Value::Long(random.random_range(-1 << 50..1 << 50)),
    }
}

fn random_array(field: &Field, rows: usize, random: &mut StdRng) -> ArrayRef {
    let validity = (0..rows).map(|_| field.is_required || random.random_ratio(4, 5));
    let validity: Vec<bool> = validity.collect();
    let lengths = validity
        .iter()
        .map(|is_valid| usize::from(*is_valid) * random.random_range(0..3));
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths.collect::<Vec<_>>());
    let entries = offsets[rows] as usize;
    let nulls = Some(NullBuffer::from(validity.clone()));
    let mut children = |rows| -> Vec<ArrayRef> {
        let children = field.field_type.children().into_iter();
        children.map(|c| random_array(c, rows, random)).collect()
    };
    match field.field_type.to_arrow() {
        DataType::Null => Arc::new(NullArray::new(rows)),
        DataType::Struct(fields) => Arc::new(StructArray::new(fields, children(rows), nulls)),
        DataType::List(element) => {
            let values = children(entries).remove(0);
            Arc::new(ListArray::new(element, offsets, values, nulls))
        }
        DataType::Map(entry, _) => {
            let DataType::Struct(fields) = entry.data_type() else {
                panic!("a map has entries");
            };
            let entries = StructArray::new(fields.clone(), children(entries), None);
            Arc::new(MapArray::new(entry, offsets, entries, nulls, false))
        }
        data_type => {
            let single = |is_valid: &bool| {
                if !is_valid {
                    return new_null_array(&data_type, 1);
                }
                let value = random_value(&field.field_type, random);
                value.repeat(&field.field_type, 1).unwrap()
            };
            let singles: Vec<_> = validity.iter().map(single).collect();
            let singles: Vec<&dyn Array> = singles.iter().map(AsRef::as_ref).collect();
            arrow_select::concat::concat(&singles).unwrap()
        }
    }
}

fn naive_metrics(values: &dyn Array, field_type: &Type) -> FieldMetrics {
    let is_nan = |value: &Value| match value {
        Value::Float(value) => value.is_nan(),
        Value::Double(value) => value.is_nan(),
        _ => false,
    };
    let present = (0..values.len()).filter_map(|row| Value::from_array(values, row).unwrap());
    let (nans, numbers): (Vec<_>, Vec<_>) = present.partition(is_nan);
    FieldMetrics {
        size_bytes: None,
        value_count: Some(values.len() as i64),
        null_count: Some((values.len() - nans.len() - numbers.len()) as i64),
        nan_count: matches!(field_type, Type::Float | Type::Double).then_some(nans.len() as i64),
        lower_bound: numbers.iter().min().cloned(),
        upper_bound: numbers.iter().max().cloned(),
    }
}

#[tokio::test]
async fn every_type_keeps_its_values_and_gets_exact_metrics() {
    for uses_version_2_pages in [false, true] {
        let mut random = StdRng::seed_from_u64(u64::from(uses_version_2_pages));
        let mut options = options_for(every_type());
        options.uses_version_2_pages = uses_version_2_pages;
        options.page_rows = 64;
        options.row_group_bytes = 14_000;
        options.columns.get_mut(&2).unwrap().has_statistics = false;
        let schema = options.schema.clone();
        let columns = (schema.fields.iter()).map(|field| random_array(field, 400, &mut random));
        let rows = batch_of(&options, columns.collect()).slice(7, 390);
        let folder = Folder::new();
        let file = folder.write_one(options, &rows).await;

        let written = show_rows(&read(std::slice::from_ref(&file)));
        assert_eq!(written, show_rows(std::slice::from_ref(&rows)));
        assert_eq!(file.record_count, 390);
        for (name, field) in schema.named_fields() {
            let metrics = file.metrics.get(&field.id).cloned();
            if field.field_type == Type::Unknown || !field.field_type.children().is_empty() {
                assert_eq!(metrics, None, "{name}");
                continue;
            }
            let mut metrics = metrics.unwrap();
            assert!(metrics.size_bytes.take() > Some(0));
            let expected = match schema.column(field.id) {
                Some(column) => naive_metrics(&column.values(&rows).unwrap(), &field.field_type),
                None => FieldMetrics::default(),
            };
            assert_eq!(metrics, expected, "{name}");
        }
        let footer = footer_of(&file);
        let starts = footer
            .row_groups()
            .iter()
            .map(|g| g.column(0).byte_range().0 as i64);
        assert_eq!(file.split_offsets, starts.collect::<Vec<_>>());
        assert!(file.split_offsets.len() > 1);
        let first = footer.row_group(0);
        assert!(first.column(1).statistics().is_none());
        let boolean_encodings = first.column(0).page_encoding_stats_mask().unwrap();
        assert!(boolean_encodings.is_only(Encoding::PLAIN));
        let page_index = footer.page_index_for_row_group(0);
        assert_eq!(page_index.page_locations(2).unwrap()[1].first_row_index, 64);
        let entries = footer.file_metadata().key_value_metadata().unwrap();
        assert!(entries.iter().map(|entry| &entry.key).eq(["origin"]));
    }
}

#[tokio::test]
async fn the_parquet_schema_is_that_of_the_java_library() {
    let unknown = Field::optional(9, "u", Type::Unknown);
    let options = options_for(vec![
        Field::optional(1, "a.b", decimal(19)),
        Field::optional(2, "a_x2Eb", decimal(9)),
        Field::optional(3, "1st 😀", Type::Variant),
        Field::optional(4, "shape", Type::Geometry { crs: None }),
        Field::optional(5, "empty", Type::Struct(vec![unknown])),
    ]);
    let schema = options.schema.to_arrow();
    let columns = schema
        .fields()
        .iter()
        .map(|f| new_null_array(f.data_type(), 2));
    let rows = batch_of(&options, columns.collect());
    let folder = Folder::new();
    let file = folder.write_one(options, &rows).await;
    let footer = footer_of(&file);
    let columns = footer.file_metadata().schema_descr().columns().iter();
    let columns: Vec<_> = columns
        .map(|c| {
            format!(
                "{} {} {}",
                c.path().string(),
                c.physical_type(),
                c.type_length()
            )
        })
        .collect();
    let expected = [
        "a_x2Eb FIXED_LEN_BYTE_ARRAY 9",
        "a_x2Eb_ INT32 -1",
        "_1st_x20_xD83D_xDE00.metadata BYTE_ARRAY -1",
        "_1st_x20_xD83D_xDE00.value BYTE_ARRAY -1",
        "shape BYTE_ARRAY -1",
    ];
    assert_eq!(columns, expected);
    let variant = FieldMetrics {
        value_count: Some(2),
        null_count: Some(2),
        ..FieldMetrics::default()
    };
    assert_eq!(file.metrics[&3], variant);
}

async fn error_of(options: WriteOptions, columns: Vec<ArrayRef>) -> Error {
    let rows = batch_of(&options, columns);
    let folder = Folder::new();
    let mut writer = folder.writer(&Arc::new(options), LARGE_TARGET);
    match writer.write(rows).await {
        Ok(()) => writer.finish().await.unwrap_err(),
        Err(error) => error,
    }
}

#[tokio::test]
async fn a_value_that_the_file_would_change_is_an_error() {
    let options = options_for(vec![Field::optional(1, "price", decimal(9))]);
    let prices = Decimal128Array::from(vec![1 << 31]).with_precision_and_scale(9, 2);
    let error = error_of(options, vec![Arc::new(prices.unwrap())]).await;
    assert!(error.to_string().contains("price"), "{error}");

    let unknown = Field::optional(3, "u", Type::Unknown);
    let fields = vec![unknown.to_arrow()].into();
    let structs = StructArray::new(fields, vec![Arc::new(NullArray::new(1))], None);
    let options = options_for(vec![
        Field::optional(1, "id", Type::Long),
        Field::optional(2, "empty", Type::Struct(vec![unknown])),
    ]);
    let ids = Arc::new(Int64Array::from(vec![1]));
    let error = error_of(options, vec![ids, Arc::new(structs)]).await;
    assert_eq!(error.kind, ErrorKind::UnsupportedTable);
}

#[tokio::test]
async fn floating_point_statistics_follow_the_rules_of_the_type_order() {
    let field = |id| Field::optional(id, &format!("c{id}"), Type::Double);
    let options = options_for((1..=3).map(field).collect());
    let values = [[0.0, 0.0], [1.0, f64::NAN], [f64::NAN, f64::NAN]];
    let columns = values.map(|values| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef);
    let rows = batch_of(&options, columns.to_vec());
    let folder = Folder::new();
    let file = folder.write_one(options, &rows).await;

    let footer = footer_of(&file);
    let orders = footer.file_metadata().column_orders().unwrap();
    assert!((orders.iter()).all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));
    let statistics = |column| footer.row_group(0).column(column).statistics().unwrap();
    assert_eq!(
        statistics(0).min_bytes_opt().unwrap(),
        (-0.0_f64).to_le_bytes()
    );
    assert_eq!(
        statistics(0).max_bytes_opt().unwrap(),
        0.0_f64.to_le_bytes()
    );
    let page_index = footer.page_index_for_row_group(0);
    let Some(ColumnIndexMetaData::DOUBLE(index)) = page_index.column_index(0) else {
        panic!("the first column has no index");
    };
    assert!(index.min_value(0).unwrap().is_sign_negative());
    for column in [1, 2] {
        assert_eq!(statistics(column).max_bytes_opt(), None);
        assert!(page_index.column_index(column).is_none());
    }
    assert_eq!(file.metrics[&1].lower_bound, Some(Value::Double(0.0)));
    assert_eq!(file.metrics[&2].upper_bound, Some(Value::Double(1.0)));
    assert_eq!(file.metrics[&3].upper_bound, None);
    assert_eq!(file.metrics[&3].nan_count, Some(2));
}

#[tokio::test]
async fn bounds_cover_a_row_group_with_a_very_long_string_without_bloating_the_footer() {
    let long = "z".repeat(100_000);
    let text = |text: &str| Some(Value::String(text.to_owned()));
    for (mode, lower, upper) in [
        (MetricsMode::Full, text("éaa"), text(&format!("é{long}é"))),
        (MetricsMode::Truncate(2), text("éa"), text("é{")),
        (MetricsMode::Counts, None, None),
    ] {
        let mut options = options_for(vec![Field::optional(1, "text", Type::String)]);
        options.row_group_bytes = 1;
        options.columns.get_mut(&1).unwrap().metrics = mode;
        let strings = StringArray::from(vec!["éaa".to_owned(), format!("é{long}é")]);
        let rows = batch_of(&options, vec![Arc::new(strings)]);
        let folder = Folder::new();
        let file = folder.write_one(options, &rows).await;
        assert_eq!(file.split_offsets.len(), 2);
        assert!(file.size_bytes < 2_000);
        let metrics = &file.metrics[&1];
        assert_eq!(metrics.lower_bound, lower);
        assert_eq!(metrics.upper_bound, upper);
    }
}

#[test]
fn an_upper_bound_is_raised_past_surrogates_and_overflows() {
    let raise = |text: &str| truncate_upper_bound(Value::String(text.to_owned()), 2);
    let text = |text: &str| Some(Value::String(text.to_owned()));
    assert_eq!(raise("😀😀"), text("😀😀"));
    assert_eq!(raise("a\u{d7ff}x"), text("a\u{e000}"));
    assert_eq!(raise("a\u{10ffff}x"), text("b"));
    assert_eq!(raise("\u{10ffff}\u{10ffff}x"), None);
    let raise = |bytes: &[u8]| truncate_upper_bound(Value::Bytes(bytes.to_vec()), 2);
    assert_eq!(raise(&[1, 255, 0]), Some(Value::Bytes(vec![2])));
    assert_eq!(raise(&[255, 255, 0]), None);
}

#[tokio::test]
async fn only_repeated_values_get_a_dictionary_and_a_bloom_filter_has_every_value() {
    let mut options = options_for(vec![
        Field::optional(1, "id", Type::Long),
        Field::optional(2, "colour", Type::String),
    ]);
    options.columns.get_mut(&1).unwrap().bloom_filter = Some(BloomFilter {
        false_positive_probability: 0.01,
        distinct_values: None,
    });
    let colours = || (0..2_000).map(|row| [Some("red"), None, Some("blue")][row % 3]);
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..2_000));
    let plain = batch_of(
        &options,
        vec![ids.clone(), Arc::new(StringArray::from_iter(colours()))],
    );
    let keyed: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter(colours()));
    let keyed = RecordBatch::try_from_iter([("id", ids), ("colour", keyed)]).unwrap();
    let folder = Folder::new();
    let mut writer = folder.writer(&Arc::new(options), LARGE_TARGET);
    writer.write(keyed.slice(0, 900)).await.unwrap();
    writer.write(plain.slice(900, 1_100)).await.unwrap();
    let files = writer.finish().await.unwrap();

    assert_eq!(show_rows(&read(&files)), show_rows(&[plain]));
    let footer = footer_of(&files[0]);
    let columns = footer.row_group(0).columns();
    assert!(columns[0].dictionary_page_offset().is_none());
    assert!(columns[1].dictionary_page_offset().is_some());
    assert!(columns[0].bloom_filter_length().unwrap() < 5_000);
    let file = std::fs::File::open(files[0].location.path()).unwrap();
    let filter = Sbbf::read_from_column_chunk(&columns[0], &file);
    let filter = filter.unwrap().unwrap();
    assert!((0..2_000_i64).all(|id| filter.check(&id)));
    assert!((2_000..4_000_i64).filter(|id| filter.check(id)).count() < 60);
}

#[tokio::test]
async fn uuids_get_no_bounds_that_java_would_take_for_an_empty_range() {
    let cases: [([u128; 2], bool); 4] = [
        ([1 << 120, 0x7f << 120], true),
        ([0x80 << 120, 0xff << 120], true),
        ([0x7f << 120, 0x80 << 120], false),
        ([1, 1 << 63], false),
    ];
    for (uuids, has_bounds) in cases {
        let options = options_for(vec![Field::optional(1, "id", Type::Uuid)]);
        let uuids = uuids.into_iter().map(u128::to_be_bytes);
        let uuids = arrow_array::FixedSizeBinaryArray::try_from_iter(uuids).unwrap();
        let rows = batch_of(&options, vec![Arc::new(uuids)]);
        let folder = Folder::new();
        let file = folder.write_one(options, &rows).await;
        assert_eq!(file.metrics[&1].lower_bound.is_some(), has_bounds);
        assert_eq!(file.metrics[&1].upper_bound.is_some(), has_bounds);
        assert_eq!(file.metrics[&1].null_count, Some(0));
        let footer = footer_of(&file);
        let statistics = footer.row_group(0).column(0).statistics().unwrap();
        assert_eq!(statistics.min_bytes_opt().is_some(), has_bounds);
    }
}
