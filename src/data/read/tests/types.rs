//! Tests of the conversions of primitive types.

use super::fixture::{Chunk, TestFile, Values, bytes, chunk, list, numbers, optional, required};
use crate::data::schema::{TimeUnit, Type};

const MICROS: Type = Type::Timestamp {
    unit: TimeUnit::Microsecond,
    is_utc: false,
};
const UTC_MICROS: Type = Type::Timestamp {
    unit: TimeUnit::Microsecond,
    is_utc: true,
};
const NANOS: Type = Type::Timestamp {
    unit: TimeUnit::Nanosecond,
    is_utc: false,
};

const WRONG_TYPE: &str = "a field's type cannot be promoted to its type in the table";
const INEXACT_TIME: &str = "it holds a time that the column's type cannot represent exactly";

/// Reads a required column as an optional one of the type `target`.
async fn read(column: &str, values: Chunk, target: Type) -> String {
    let file = TestFile::new(&format!("required {column} = 1;"), &[values]).await;
    file.show(&[optional(1, target)]).await
}

fn int96(julian_day: i32, nanosecond: i64) -> Vec<u8> {
    [&nanosecond.to_le_bytes()[..], &julian_day.to_le_bytes()].concat()
}

#[tokio::test]
async fn integers_are_widened_unless_engines_disagree() {
    let disputed = "it holds an integer that engines read differently";
    let cases = [
        ("int32 a", -2_147_483_648, Type::Long, "-2147483648"),
        ("int32 a (INT_8)", -128, Type::Int, "-128"),
        ("int32 a (INT_8)", 128, Type::Int, disputed),
        ("int32 a (INT_16)", -300, Type::Long, "-300"),
        ("int32 a (UINT_8)", 255, Type::Int, "255"),
        ("int32 a (UINT_16)", 65_535, Type::Int, "65535"),
        ("int32 a (UINT_32)", 7, Type::Long, "7"),
        ("int32 a (UINT_32)", -1, Type::Long, disputed),
        ("int64 a (UINT_64)", 7, Type::Long, "7"),
        ("int64 a (UINT_64)", -1, Type::Long, disputed),
        ("int64 a", 7, Type::Int, WRONG_TYPE),
        ("int32 a (DATE)", 7, Type::Int, WRONG_TYPE),
    ];
    for (column, value, target, expected) in cases {
        let actual = read(column, numbers(&[value]), target).await;
        assert_eq!(actual, expected, "{column}");
    }
}

#[tokio::test]
async fn floats_keep_their_sign_and_their_exact_value() {
    let floats = chunk(Values::Floats(vec![-0.0, 0.1, f32::NAN]));
    let actual = read("float a", floats, Type::Double).await;
    assert_eq!(actual, "-0 | 0.10000000149011612 | NaN");
}

#[tokio::test]
async fn times_are_rescaled_exactly_or_not_at_all() {
    let nanos = "int64 a (TIMESTAMP(NANOS,false))";
    let cases = [
        ("int32 a (DATE)", -1, Type::Date, "-1"),
        ("int32 a (DATE)", -1, MICROS, "-86400000000"),
        ("int32 a (DATE)", 2, NANOS, "172800000000000"),
        ("int32 a (DATE)", 2_932_896, NANOS, INEXACT_TIME),
        ("int32 a (DATE)", 1, UTC_MICROS, WRONG_TYPE),
        ("int32 a (TIME_MILLIS)", 5, Type::Time, "5000"),
        ("int64 a (TIME(MICROS,false))", 5, Type::Time, "5"),
        ("int64 a (TIMESTAMP_MILLIS)", -5, UTC_MICROS, "-5000"),
        ("int64 a (TIMESTAMP_MILLIS)", i64::MAX, MICROS, INEXACT_TIME),
        ("int64 a (TIMESTAMP(MICROS,true))", 5, MICROS, "5"),
        (nanos, 5, NANOS, "5"),
        (nanos, -5000, MICROS, "-5"),
        (nanos, 5001, MICROS, INEXACT_TIME),
    ];
    for (column, value, target, expected) in cases {
        let actual = read(column, numbers(&[value]), target).await;
        assert_eq!(actual, expected, "{column}");
    }
}

#[tokio::test]
async fn int96_holds_the_year_9999_and_loses_no_nanosecond() {
    let last_day = int96(5_373_484, 86_399_999_999_000);
    let values = bytes(&[last_day, int96(2_440_587, 1000)]);
    let actual = read("int96 a", values.clone(), UTC_MICROS).await;
    assert_eq!(actual, "253402300799999999 | -86399999999");
    assert_eq!(read("int96 a", values, NANOS).await, INEXACT_TIME);
    let precise = bytes(&[int96(2_440_588, 1)]);
    assert_eq!(read("int96 a", precise.clone(), NANOS).await, "1");
    assert_eq!(read("int96 a", precise, MICROS).await, INEXACT_TIME);
}

#[tokio::test]
async fn nested_int96_is_not_judged_where_its_parent_is_null() {
    let fields = "optional group s = 1 { required int96 t = 2; }
        optional group l (LIST) = 3 { repeated group list { optional int96 element = 4; } }";
    let time = bytes(&[int96(2_440_588, 7)]);
    let elements = time.clone().defined(&[3, 2, 0]).repeated(&[0, 1, 0]);
    let file = TestFile::new(fields, &[time.defined(&[0, 1]), elements]).await;
    let schema = [
        optional(1, Type::Struct(vec![required(2, NANOS)])),
        optional(3, list(optional(4, NANOS))),
    ];
    assert_eq!(file.show(&schema).await, "null [7 null] | {7} null");
}

#[tokio::test]
async fn every_physical_form_of_a_decimal_is_read() {
    let decimal = |precision, scale| Type::Decimal { precision, scale };
    let too_long = "it holds a decimal with more digits than the column's type allows";
    let wide = "fixed_len_byte_array(20) a (DECIMAL(9,2))";
    let cases = [
        ("int32 a (DECIMAL(9,2))", numbers(&[-129]), "-1.29"),
        ("int64 a (DECIMAL(9,2))", numbers(&[-129]), "-1.29"),
        ("binary a (DECIMAL(9,2))", bytes(&[[0xff, 0x7f]]), "-1.29"),
        ("binary a (DECIMAL(9,2))", bytes(&[[0, 0x81]]), "1.29"),
        (
            "fixed_len_byte_array(4) a (DECIMAL(9,2))",
            bytes(&[[0xff, 0xff, 0xff, 0x7f]]),
            "-1.29",
        ),
        (wide, bytes(&[[0xff; 20]]), "-0.01"),
        (wide, bytes(&[[0x80; 20]]), too_long),
        (wide, bytes(&[[0x01; 20]]), too_long),
        ("int64 a (DECIMAL(9,2))", numbers(&[1 << 40]), too_long),
        ("int32 a (DECIMAL(9,3))", numbers(&[1]), WRONG_TYPE),
    ];
    for (column, values, expected) in cases {
        let actual = read(column, values, decimal(12, 2)).await;
        assert_eq!(actual, expected, "{column}");
    }
}

#[tokio::test]
async fn bytes_are_strings_only_if_they_are_valid() {
    for column in ["binary a", "binary a (UTF8)", "binary a (ENUM)"] {
        assert_eq!(read(column, bytes(&["é"]), Type::String).await, "é");
        // The halves of a character are valid together, but not apart.
        let actual = read(column, bytes(&[[0xc3], [0xa9]]), Type::String).await;
        assert_eq!(actual, "it holds a string that is not valid UTF-8");
    }
    let json = read("binary a (JSON)", bytes(&["{}"]), Type::String).await;
    assert_eq!(json, "{}");
    let geometry = Type::Geometry { crs: None };
    assert_eq!(read("binary a", bytes(&[[1]]), geometry).await, "[1]");
    let uuid = "fixed_len_byte_array(16) a (UUID)";
    let actual = read(uuid, bytes(&[[7; 16]]), Type::Uuid).await;
    assert_eq!(actual, format!("{:?}", [7; 16]));
    let actual = read(uuid, bytes(&[[7; 16]]), Type::Fixed(15)).await;
    assert_eq!(actual, WRONG_TYPE);
}

#[tokio::test]
async fn an_unknown_column_is_null_in_any_type() {
    let nulls = numbers(&[]).defined(&[0, 0]);
    let file = TestFile::new("optional int32 a (UNKNOWN) = 1;", &[nulls]).await;
    for target in [Type::Unknown, Type::String, list(optional(2, Type::Int))] {
        assert_eq!(file.show(&[optional(1, target)]).await, "null | null");
    }
}

#[tokio::test]
async fn a_variant_is_read_unless_it_is_shredded() {
    let schema = [optional(1, Type::Variant)];
    let value = bytes(&[[12]]).defined(&[1, 0]);
    let metadata = bytes(&[[1]]).defined(&[1, 0]);
    let fields = "optional group v = 1 { required binary value; required binary metadata; }";
    let file = TestFile::new(fields, &[value.clone(), metadata.clone()]).await;
    assert_eq!(file.show(&schema).await, "{[1] [12]} | null");

    let fields = "optional group v = 1 {
        required binary metadata; optional binary value; optional int32 typed_value; }";
    let nulls = bytes::<&str>(&[]).defined(&[1, 0]);
    let typed = numbers(&[5]).defined(&[2, 0]);
    let file = TestFile::new(fields, &[metadata, nulls, typed]).await;
    assert_eq!(file.show(&schema).await, "it has a shredded variant");
}
