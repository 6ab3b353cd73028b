//! Compares the filter with evaluating the predicate on rows.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use super::*;
use crate::common::ErrorKind;
use crate::common::location::Location;
use crate::data::value::Value;
use crate::iceberg::version::Version;

/// Spec 0 is unpartitioned, and spec 1 has a field for each transform of the first column.
fn layout(columns: &[(&str, &str)], transforms: &[&str]) -> Layout {
    let mut fields = Vec::new();
    for (index, (name, column_type)) in columns.iter().enumerate() {
        fields.push(json!({"id": index + 1, "name": name, "required": false, "type": column_type}));
    }
    let mut partition: Vec<Json> = Vec::new();
    for (index, transform) in transforms.iter().enumerate() {
        let name = format!("p{index}");
        partition.push(
            json!({"name": name, "source-id": 1, "field-id": 1000 + index, "transform": transform}),
        );
    }
    let metadata = json!({
        "format-version": 2,
        "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1",
        "location": "/w/db/t",
        "last-updated-ms": 1,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "default-spec-id": 1,
        "partition-specs": [{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": partition}],
    });
    let file = Location::parse("/w/db/t/metadata/v1.metadata.json").unwrap();
    Layout::new(&Version::parse(file, metadata.to_string().into_bytes()).unwrap()).unwrap()
}

fn filter(text: &str, layout: &Layout) -> Result<PartitionFilter, Error> {
    PartitionFilter::new(
        &Predicate::parse(text).unwrap(),
        layout,
        &layout.schema().unwrap(),
    )
}

/// A table with the column `c`, whose rows are null and each of `texts`.
struct Table {
    layout: Layout,
    texts: Vec<String>,
    values: Vec<Value>,
    /// The partition of each value, followed by that of null.
    partitions: Vec<Partition>,
}

/// A predicate with its result for each row of a table, which is `None` where it is unknown.
struct Case {
    text: String,
    results: Vec<Option<bool>>,
}

impl Table {
    fn new(column_type: &str, transforms: &[&str], texts: &str) -> Self {
        let layout = layout(&[("c", column_type)], transforms);
        let source = layout.schema().unwrap().fields.remove(0).field_type;
        let texts: Vec<String> = texts.split(',').map(str::to_owned).collect();
        let values: Vec<Value> = texts
            .iter()
            .map(|text| Value::parse(text, &source).unwrap())
            .collect();
        let mut partitions = Vec::new();
        for value in &values {
            let array = value.repeat(&source, 1).unwrap();
            let results = layout.specs[&1]
                .fields
                .iter()
                .map(|field| field.transform.unwrap().apply(&array).unwrap());
            partitions.push(
                results
                    .map(|result| Value::from_array(&result, 0).unwrap())
                    .collect(),
            );
        }
        partitions.push(vec![None; transforms.len()]);
        Self {
            layout,
            texts,
            values,
            partitions,
        }
    }

    fn case(&self, text: String, holds: impl Fn(&Value) -> bool) -> Case {
        let results = self
            .values
            .iter()
            .map(|value| Some(holds(value)))
            .chain([None])
            .collect();
        Case { text, results }
    }

    fn conditions(&self, literal: usize) -> Vec<Case> {
        let text = &self.texts[literal];
        let literal = &self.values[literal];
        let mut is_null = self.case("c IS NULL".into(), |_| false);
        is_null.results[self.values.len()] = Some(true);
        let mut cases = vec![
            is_null,
            self.case(format!("c = '{text}'"), |value| value == literal),
            self.case(format!("c < '{text}'"), |value| value < literal),
            self.case(format!("'{text}' < c"), |value| value > literal),
        ];
        if matches!(literal, Value::String(_)) {
            let has_prefix = |value: &Value| value.to_bytes().starts_with(text.as_bytes());
            cases.push(self.case(format!("c LIKE '{text}%'"), has_prefix));
        }
        cases
    }

    fn random_case(&self, random: &mut StdRng, depth: usize) -> Case {
        let case = if depth == 0 {
            let mut cases = self.conditions(random.random_range(0..self.values.len()));
            cases.swap_remove(random.random_range(0..cases.len()))
        } else {
            let left = self.random_case(random, depth - 1);
            let right = self.random_case(random, depth - 1);
            let (operator, decisive) = *[("AND", false), ("OR", true)].choose(random).unwrap();
            let results = left
                .results
                .iter()
                .zip(&right.results)
                .map(|(left, right)| {
                    if [*left, *right].contains(&Some(decisive)) {
                        Some(decisive)
                    } else {
                        left.and(*right)
                    }
                });
            Case {
                text: format!("({}) {operator} ({})", left.text, right.text),
                results: results.collect(),
            }
        };
        if random.random() {
            negated(&case)
        } else {
            case
        }
    }

    fn matching(&self, case: &Case) -> BTreeSet<&Partition> {
        let rows = self.partitions.iter().zip(&case.results);
        rows.filter(|(_, result)| **result == Some(true))
            .map(|(partition, _)| partition)
            .collect()
    }

    fn selected(&self, text: &str) -> BTreeSet<&Partition> {
        let filter = filter(text, &self.layout).unwrap();
        assert!(filter.may_match(0, &Vec::new()));
        self.partitions
            .iter()
            .filter(|partition| filter.may_match(1, partition))
            .collect()
    }
}

fn negated(case: &Case) -> Case {
    Case {
        text: format!("NOT ({})", case.text),
        results: case
            .results
            .iter()
            .map(|result| result.map(|holds| !holds))
            .collect(),
    }
}

const INTS: &str = "-2147483648,-2147483647,-2147483640,-11,-10,-1,0,9,10,2147483640,2147483647";
const LONGS: &str = "-9223372036854775808,-9223372036854775807,-1,0,10,9223372036854775807";
const STRINGS: &str = ",a,ab,ab\0,abc,abd,b,é,éé,ééé";
const TIMESTAMPS: &str = "-260000-01-01,1969-12-31 23:59:59.999999,1970-01-01,2026-01-01 23:00,\
                          2026-01-01 23:59:59.999999,2026-01-02,2026-02-01,+260000-01-01";

#[test]
fn no_partition_with_a_matching_row_is_excluded() {
    let mut random = StdRng::seed_from_u64(1);
    for (column_type, transforms, texts) in [
        (
            "int",
            "identity void bucket[3] truncate[10] truncate[2000000000]",
            INTS,
        ),
        ("long", "truncate[10] truncate[8]", LONGS),
        (
            "decimal(4, 2)",
            "bucket[2] truncate[50]",
            "-99.99,-0.51,-0.5,0,0.49,0.5,99.99",
        ),
        ("string", "identity bucket[3] truncate[2]", STRINGS),
        ("binary", "truncate[1]", ",00,0000,01,01ff,ff"),
        ("double", "identity", "-inf,-1,0,1,inf,NaN"),
        (
            "date",
            "year month day",
            "1969-12-31,1970-01-01,1970-01-31,1970-02-01",
        ),
        ("timestamptz", "year month day hour bucket[2]", TIMESTAMPS),
    ] {
        let transforms: Vec<&str> = transforms.split(' ').collect();
        for spec in transforms.chunks(1).chain([transforms.as_slice()]) {
            let table = Table::new(column_type, spec, texts);
            for round in 0..60 {
                let case = table.random_case(&mut random, round % 3);
                let is_included = table.matching(&case).is_subset(&table.selected(&case.text));
                assert!(is_included, "{column_type} {spec:?}: {}", case.text);
            }
        }
    }
}

/// The rows include both ends of each partition that holds one of the first `literals` of them.
#[test]
fn a_single_condition_selects_exactly_the_partitions_with_matching_rows() {
    for (column_type, transform, texts, literals) in [
        ("int", "truncate[3]", "-3,-2,-1,0,1,2,-4,3", 6),
        ("long", "truncate[1]", "-1,0,1", 3),
        (
            "decimal(4, 2)",
            "truncate[50]",
            "-0.01,0,0.49,0.5,-0.5,0.99",
            4,
        ),
        ("string", "identity", STRINGS, 10),
        ("string", "truncate[2]", ",a,ab,abc,b,abd,ac", 5),
        ("date", "day", "1969-12-31,1970-01-01,1970-01-02", 3),
        (
            "date",
            "month",
            "1969-12-01,1969-12-31,1970-01-01,1970-01-31",
            4,
        ),
        (
            "timestamp",
            "day",
            "2026-01-01 23:59:59.999999,2026-01-02,2026-01-01,2026-01-02 12:00",
            3,
        ),
        (
            "timestamp",
            "hour",
            "1969-12-31 23:00,1969-12-31 23:59:59.999999,1970-01-01",
            2,
        ),
    ] {
        let table = Table::new(column_type, &[transform], texts);
        for case in (0..literals).flat_map(|literal| table.conditions(literal)) {
            for case in [negated(&case), case] {
                assert_eq!(
                    table.selected(&case.text),
                    table.matching(&case),
                    "{transform}: {}",
                    case.text
                );
            }
        }
    }
}

#[test]
fn buckets_are_pruned_and_both_zeros_are_equal() {
    let buckets = Table::new("int", &["bucket[1000]"], INTS);
    assert_eq!(buckets.selected("c IN (9, 10)").len(), 2);
    let zeros = Table::new("float", &["identity"], "-0.0,0,1");
    assert_eq!(zeros.selected("c = 0").len(), 2);
    assert_eq!(zeros.selected("c < 0").len(), 0);
}

#[test]
fn a_partition_that_cannot_be_judged_may_match() {
    let unknown = filter("c = 1", &layout(&[("c", "int")], &["future"])).unwrap();
    assert!(unknown.may_match(1, &vec![None]));
    let promoted = filter("c < 0", &layout(&[("c", "long")], &["truncate[10]"])).unwrap();
    assert!(promoted.may_match(1, &vec![Some(Value::Long(2_147_483_646))]));
    assert!(!promoted.may_match(1, &vec![Some(Value::Long(2_147_483_640))]));
    assert!(promoted.may_match(1, &Vec::new()));
    assert!(promoted.may_match(7, &vec![None]));
}

#[test]
fn a_column_must_be_a_partition_source_and_a_literal_must_have_its_type() {
    let dates = layout(&[("Day", "date"), ("id", "int")], &["identity"]);
    let twins = layout(&[("Day", "date"), ("DAY", "date")], &["identity"]);
    assert!(filter("day = DATE '2026-01-01'", &dates).is_ok());
    assert!(filter("Day = '2026-01-01'", &twins).is_ok());
    for (text, layout, expected) in [
        (
            "id = 1",
            &dates,
            "not the source of a partition field. Use only these columns: Day.",
        ),
        ("nope IS NULL", &dates, "does not have"),
        ("day IS NULL", &twins, "several columns"),
        ("DAY IS NULL", &twins, "not the source"),
        ("day = 20260101", &dates, "Use a date such as"),
        ("day = '2026-02-30'", &dates, "not a value of its type"),
        ("day", &dates, "not a value of its type"),
        ("day LIKE '2026%'", &dates, "not a string"),
    ] {
        let error = filter(text, layout).err().unwrap();
        assert_eq!(error.kind, ErrorKind::InvalidSpec);
        assert!(error.to_string().contains(expected), "{error}");
    }
}
