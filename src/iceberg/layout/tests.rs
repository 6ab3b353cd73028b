//! Tests how a table's metadata becomes schemas, write options and paths.

use serde_json::{Value as Json, json};

use super::Layout;
use crate::common::location::Location;
use crate::data::schema::{DefaultValue, Type};
use crate::data::value::Value;
use crate::data::write::MetricsMode;
use crate::iceberg::version::Version;

fn field(id: i32, name: &str, field_type: Json) -> Json {
    json!({"id": id, "name": name, "required": false, "type": field_type})
}

/// The first schema is the oldest, and the last is the current one. Column 1 is the partition.
fn layout(schemas: &[Vec<Json>], properties: Json) -> Layout {
    let schemas: Vec<Json> = schemas
        .iter()
        .enumerate()
        .map(|(id, fields)| json!({"type": "struct", "schema-id": id, "fields": fields}))
        .collect();
    let partition = json!({"name": "k", "source-id": 1, "field-id": 1000, "transform": "identity"});
    let metadata = json!({
        "format-version": 2,
        "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1",
        "location": "/w/db/t",
        "last-updated-ms": 1,
        "current-schema-id": schemas.len() - 1,
        "schemas": schemas,
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": [partition]}],
        "properties": properties,
    });
    let file = Location::parse("/w/db/t/metadata/v1.metadata.json").unwrap();
    Layout::new(&Version::parse(file, metadata.to_string().into_bytes()).unwrap()).unwrap()
}

fn keyed_by_text(properties: Json) -> Layout {
    layout(&[vec![field(1, "k", json!("string"))]], properties)
}

#[test]
fn a_dropped_key_column_has_the_type_that_it_last_had() {
    let key = field(1, "k", json!("string"));
    let nested = |leaf: &str| {
        let fields = [field(3, "a", json!(leaf)), field(4, "b", json!("date"))];
        field(2, "s", json!({"type": "struct", "fields": fields}))
    };
    let schemas = [
        vec![key.clone(), nested("int")],
        vec![key.clone(), nested("long")],
        vec![key],
    ];
    let layout = layout(&schemas, json!({}));
    let keys = layout.key_schema(&[3]).unwrap().unwrap();
    assert_eq!(keys.column(3).unwrap().field.field_type, Type::Long);
    assert_eq!(keys.named_fields().len(), 2);
    assert_eq!(layout.key_schema(&[5]).unwrap(), None);
}

#[test]
fn a_default_is_the_initial_one_and_keeps_every_bit() {
    for number in [
        0.1 + 0.2,
        f64::MIN_POSITIVE.next_down(),
        1.7976931348623157e308,
        5e-324,
    ] {
        let mut column = field(1, "k", json!("double"));
        column["initial-default"] = json!(number);
        column["write-default"] = json!(1.0);
        let schema = layout(&[vec![column]], json!({})).schema().unwrap();
        let expected = DefaultValue::Primitive(Value::Double(number));
        assert_eq!(schema.fields[0].initial_default, expected);
    }
}

#[test]
fn an_unknown_type_is_refused_only_when_the_schema_is_needed() {
    let layout = layout(&[vec![field(1, "k", json!("tensor"))]], json!({}));
    let error = layout.schema().unwrap_err().to_failure([]);
    assert!(error.message.contains("tensor"), "{error}");
}

#[test]
fn only_the_first_columns_and_the_sort_columns_have_metrics_by_default() {
    let fields = (1..=4).map(|id| field(id, &format!("c{id}"), json!("long")));
    let properties = json!({
        "write.metadata.metrics.max-inferred-column-defaults": "2",
        "write.metadata.metrics.column.c1": "Counts",
    });
    let options = layout(&[fields.collect()], properties)
        .write_options(&[4])
        .unwrap();
    let modes: Vec<_> = options.columns.values().map(|each| each.metrics).collect();
    let truncated = MetricsMode::Truncate(16);
    assert_eq!(
        modes,
        [MetricsMode::Counts, truncated, MetricsMode::None, truncated]
    );
}

#[test]
fn an_invalid_write_property_is_named() {
    for (name, value) in [
        ("write.parquet.compression-codec", "lzo"),
        ("write.parquet.compression-level", "99"),
        ("write.parquet.page-size-bytes", "0"),
        ("write.parquet.page-version", "v3"),
    ] {
        let error = keyed_by_text(json!({name: value})).write_options(&[]).err();
        assert!(error.unwrap().to_failure([]).message.contains(name));
    }
}

#[test]
fn a_partition_value_stays_within_one_folder() {
    let paths = keyed_by_text(json!({})).data_paths().unwrap();
    let location = |text: &str| {
        let partition = vec![Some(Value::String(text.to_owned()))];
        paths.location(&partition, "f.parquet").to_string()
    };
    assert_eq!(location("../a b"), "/w/db/t/data/k=..%2Fa+b/f.parquet");
    let cut = format!("/w/db/t/data/k={}/f.parquet", "%2F".repeat(84));
    assert_eq!(location(&"/".repeat(5000)), cut);
}
