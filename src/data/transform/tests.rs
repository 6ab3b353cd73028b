//! Tests the transforms against the examples in Iceberg's specification.

use arrow_array::{DictionaryArray, StructArray};

use super::*;
use crate::data::schema::{Field, Schema, TimeUnit};

const MONEY: Type = Type::Decimal {
    precision: 9,
    scale: 2,
};
const LOCAL: Type = Type::Timestamp {
    unit: TimeUnit::Microsecond,
    is_utc: false,
};
const UTC: Type = Type::Timestamp {
    unit: TimeUnit::Microsecond,
    is_utc: true,
};
const UTC_NANOS: Type = Type::Timestamp {
    unit: TimeUnit::Nanosecond,
    is_utc: true,
};

fn folder_name(transform: &str, text: &str, source: &Type) -> String {
    let transform = Transform::parse(transform).unwrap();
    let values = Value::parse(text, source)
        .unwrap()
        .repeat(source, 1)
        .unwrap();
    let results = transform.apply(&values).unwrap();
    let result_type = transform.result_type(source).unwrap();
    assert_eq!(*results.data_type(), result_type.to_arrow());
    let nulls = new_null_array(values.data_type(), 1);
    assert!(transform.apply(&nulls).unwrap().is_null(0));
    transform.display(
        Value::from_array(&results, 0).unwrap().as_ref(),
        &result_type,
    )
}

#[test]
fn buckets_use_the_hashes_of_the_specification() {
    for (text, source, hash) in [
        ("34", Type::Int, 2_017_239_379),
        ("34", Type::Long, 2_017_239_379),
        ("14.20", MONEY, -500_754_589),
        ("2017-11-16", Type::Date, -653_330_422),
        ("22:31:08", Type::Time, -662_762_989),
        ("2017-11-16T22:31:08", LOCAL, -2_047_944_441),
        ("2017-11-16T22:31:08.000001", LOCAL, -1_207_196_810),
        ("2017-11-16T14:31:08-08:00", UTC, -2_047_944_441),
        (
            "2017-11-16T14:31:08.000001001-08:00",
            UTC_NANOS,
            -1_207_196_810,
        ),
        ("iceberg", Type::String, 1_210_000_089),
        (
            "f79c3e09-677c-4bbd-a479-3f349cb785e7",
            Type::Uuid,
            1_488_055_340,
        ),
        ("00010203", Type::Fixed(4), -188_683_207),
        ("00010203", Type::Binary, -188_683_207),
    ] {
        for count in [100, i32::MAX] {
            let bucket = folder_name(&format!("bucket[{count}]"), text, &source);
            assert_eq!(bucket, ((hash & i32::MAX) % count).to_string(), "{text}");
        }
    }
}

#[test]
fn results_are_rounded_down_and_named_as_in_java() {
    let tiny = Type::Decimal {
        precision: 9,
        scale: 9,
    };
    for (transform, text, source, expected) in [
        ("truncate[10]", "1", Type::Int, "0"),
        ("truncate[10]", "-1", Type::Long, "-10"),
        ("truncate[10]", "-2147483648", Type::Int, "2147483646"),
        ("truncate[50]", "10.65", MONEY, "10.50"),
        ("truncate[50]", "-0.01", MONEY, "-0.50"),
        ("truncate[2]", "é😀x", Type::String, "é😀"),
        ("truncate[3]", "0102030405", Type::Binary, "AQID"),
        ("year", "1969-12-31", Type::Date, "1969"),
        ("month", "1969-12-01", Type::Date, "1969-12"),
        ("month", "2400-02-29T23:59:59", UTC, "2400-02"),
        ("day", "1969-12-31T23:59:59.999999", LOCAL, "1969-12-31"),
        ("day", "0001-01-01", Type::Date, "0001-01-01"),
        (
            "hour",
            "1969-12-31T23:59:59.999999999",
            UTC_NANOS,
            "1969-12-31-23",
        ),
        ("hour", "1969-12-31T23:00:00", UTC, "1969-12-31-23"),
        ("void", "1", Type::Int, "null"),
        ("identity", "10:12:00", Type::Time, "10:12"),
        ("identity", "10:12:00.5", Type::Time, "10:12:00.500"),
        ("identity", "2017-12-01 10:12", LOCAL, "2017-12-01T10:12:00"),
        (
            "identity",
            "1917-12-01 10:12:55.0380",
            UTC,
            "1917-12-01T10:12:55.038+00:00",
        ),
        ("identity", "1", Type::Float, "1.0"),
        ("identity", "1e7", Type::Double, "1.0E7"),
        ("identity", "-0.00012", Type::Float, "-1.2E-4"),
        ("identity", "-inf", Type::Double, "-Infinity"),
        ("identity", "0.000000012", tiny, "1.2E-8"),
    ] {
        assert_eq!(folder_name(transform, text, &source), expected);
    }
}

#[test]
fn the_most_distant_dates_have_a_year() {
    assert_eq!(calendar_date(i32::MAX.into()).year, 5_881_580);
    assert_eq!(calendar_date(i32::MIN.into()).year, -5_877_641);
}

#[test]
fn invalid_transforms_are_refused() {
    for name in [
        "bucket[0]",
        "bucket[-1]",
        "bucket[2147483648]",
        "truncate[",
        "zorder",
    ] {
        assert_eq!(Transform::parse(name), None);
    }
    assert_eq!(Transform::Hour.result_type(&Type::Date), None);
    assert_eq!(Transform::Bucket(2).result_type(&Type::Double), None);
    assert_eq!(Transform::Identity.result_type(&Type::Variant), None);
}

#[test]
fn a_term_sees_through_a_dictionary_and_is_null_under_a_null_parent() {
    let leaf = Field::optional(2, "leaf", Type::String);
    let schema = Schema::iceberg(vec![Field::optional(1, "parent", Type::Struct(vec![leaf]))]);
    let leaves: DictionaryArray<Int32Type> = ["ab", "cd", "ef"].into_iter().collect();
    let field = arrow_schema::Field::new("leaf", leaves.data_type().clone(), true);
    let nulls = Some(vec![true, false, true].into());
    let parents = StructArray::new(vec![field].into(), vec![Arc::new(leaves)], nulls);
    let batch = RecordBatch::try_from_iter([("parent", Arc::new(parents) as ArrayRef)]).unwrap();
    let term = Term {
        column: schema.column(2).unwrap(),
        transform: Transform::Truncate(1),
    };
    let results = term.evaluate(&batch.slice(1, 2)).unwrap();
    assert_eq!(
        *results.as_string::<i32>(),
        StringArray::from(vec![None, Some("e")])
    );
}
