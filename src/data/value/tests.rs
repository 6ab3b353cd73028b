//! Tests the order, the serialisation and the parsing of values.

use std::collections::HashSet;

use super::*;
use crate::data::schema::{TimeUnit, Type};

const MONEY: Type = Type::Decimal {
    precision: 5,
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

#[test]
fn floats_have_the_order_of_iceberg() {
    let ascending = [
        f32::NEG_INFINITY,
        (-1.0_f32).next_down(),
        -1.0,
        -0.0,
        0.0,
        1.0,
        1.0_f32.next_up(),
        f32::INFINITY,
        -f32::NAN,
    ];
    assert!(
        ascending
            .map(Value::Float)
            .is_sorted_by(|low, high| low < high)
    );
    let doubles = ascending.map(|value| Value::Double(value.into()));
    assert!(doubles.is_sorted_by(|low, high| low < high));
    let nans = [f64::NAN, -f64::NAN, f64::from_bits(0x7ff0_0000_0000_0001)];
    assert_eq!(HashSet::from(nans.map(Value::Double)).len(), 1);
}

#[test]
fn a_decimal_is_serialised_in_the_fewest_bytes() {
    for (unscaled, expected) in [
        (0, &[0][..]),
        (127, &[0x7f]),
        (128, &[0, 0x80]),
        (-1, &[0xff]),
        (-128, &[0x80]),
        (-129, &[0xff, 0x7f]),
    ] {
        assert_eq!(Value::Decimal(unscaled).to_bytes(), expected);
    }
    assert_eq!(Value::Int(258).to_bytes(), [2, 1, 0, 0]);
}

#[test]
fn text_is_parsed_and_the_value_survives_an_array() {
    for (text, value_type, expected) in [
        ("TRUE", Type::Boolean, Value::Boolean(true)),
        ("-2147483648", Type::Int, Value::Int(i32::MIN)),
        ("1.50e2", Type::Long, Value::Long(150)),
        ("0.1", Type::Float, Value::Float(0.1)),
        ("-0.0", Type::Double, Value::Double(-0.0)),
        ("-Infinity", Type::Double, Value::Double(f64::NEG_INFINITY)),
        ("NaN", Type::Float, Value::Float(f32::NAN)),
        ("-1.5", MONEY, Value::Decimal(-150)),
        ("-.05000", MONEY, Value::Decimal(-5)),
        ("2E+2", MONEY, Value::Decimal(20_000)),
        ("0E-20", MONEY, Value::Decimal(0)),
        ("1969-12-31", Type::Date, Value::Int(-1)),
        ("00:01", Type::Time, Value::Long(60_000_000)),
        ("00:00:01.25", Type::Time, Value::Long(1_250_000)),
        ("1970-01-02", LOCAL, Value::Long(86_400_000_000)),
        ("1969-12-31 23:59:59.999999", UTC, Value::Long(-1)),
        ("1970-01-01T01:30:00+01:30", UTC, Value::Long(0)),
        ("1969-12-31 16:00:00 -08", UTC, Value::Long(0)),
        (
            "1677-09-21T00:12:43.145224192Z",
            UTC_NANOS,
            Value::Long(i64::MIN),
        ),
        ("é", Type::String, Value::String("é".into())),
        (
            "01010101-0101-0101-0101-010101010101",
            Type::Uuid,
            Value::Bytes(vec![1; 16]),
        ),
        ("00Ff", Type::Fixed(2), Value::Bytes(vec![0, 255])),
        ("", Type::Binary, Value::Bytes(Vec::new())),
    ] {
        assert_eq!(
            Value::parse(text, &value_type).as_ref(),
            Some(&expected),
            "{text}"
        );
        let array = expected.repeat(&value_type, 3).unwrap();
        assert_eq!(*array.data_type(), value_type.to_arrow());
        assert_eq!(
            Value::from_array(&array, 2).unwrap(),
            Some(expected.clone())
        );
        assert!(Value::from_array(&array, 3).is_err());
        assert!(expected.repeat(&value_type, 0).unwrap().is_empty());
    }
}

#[test]
fn text_that_the_type_cannot_hold_is_refused() {
    for (text, value_type) in [
        ("2147483648", Type::Int),
        ("1.5", Type::Long),
        ("1e2147483647", Type::Long),
        ("--1", Type::Long),
        (".", Type::Long),
        ("1e39", Type::Float),
        ("1.001", MONEY),
        ("1000", MONEY),
        ("2026-02-30", Type::Date),
        ("26-01-31", Type::Date),
        ("23:59:60", Type::Time),
        ("10:30.5", Type::Time),
        ("2026-01-01T00:00:00.0000001", UTC),
        ("2026-01-01T00:00:00+01:00", LOCAL),
        ("2026-01-01T00:00:00+1é", UTC),
        ("9999-01-01", UTC_NANOS),
        ("0", Type::Binary),
        ("+1", Type::Binary),
        ("00", Type::Fixed(2)),
    ] {
        assert_eq!(Value::parse(text, &value_type), None, "{text}");
    }
}

#[test]
fn a_value_is_not_repeated_as_another_type_or_beyond_the_size_of_an_array() {
    assert!(Value::Int(1).repeat(&Type::Long, 1).is_err());
    assert!(Value::Bytes(vec![1]).repeat(&Type::Uuid, 1).is_err());
    assert!(
        Value::Bytes(vec![1; 4096])
            .repeat(&Type::Binary, 1 << 20)
            .is_err()
    );
}
