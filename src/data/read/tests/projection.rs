//! Tests of how a file's fields are matched to the table's.

use std::sync::Arc;

use parquet::file::properties::WriterProperties;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use super::fixture::{
    TestFile, Values, bytes, chunk, encode, list, map, numbers, optional, options, required,
};
use crate::data::read::{Lineage, ReadOptions, is_mapped_alike};
use crate::data::schema::{
    DefaultValue, Field, LAST_UPDATED_SEQUENCE_NUMBER, MappedField, NameMapping, ROW_ID, Type,
};
use crate::data::value::Value;

fn with_default(field: Field, initial_default: DefaultValue) -> Field {
    Field {
        initial_default,
        ..field
    }
}

fn int(number: i32) -> DefaultValue {
    DefaultValue::Primitive(Value::Int(number))
}

fn mapped(id: i32, names: &[&str], fields: Vec<MappedField>) -> MappedField {
    MappedField {
        id: Some(id),
        names: names.iter().map(|name| (*name).to_owned()).collect(),
        children: NameMapping { fields },
    }
}

fn with_mapping(schema: &[Field], fields: Vec<MappedField>) -> ReadOptions {
    ReadOptions {
        name_mapping: Some(Arc::new(NameMapping { fields })),
        ..options(schema)
    }
}

#[tokio::test]
async fn fields_are_matched_by_id_although_their_names_were_swapped() {
    let fields = "required int32 field_2 = 1; required int32 dropped = 9;
        required group s = 3 { required int32 field_5 = 4; required int32 field_4 = 5; }
        required int32 field_1 = 2;";
    let chunks = [1, 9, 4, 5, 2].map(|number| numbers(&[number]));
    let file = TestFile::new(fields, &chunks).await;
    let members = vec![optional(5, Type::Long), required(4, Type::Int)];
    let schema = [
        required(2, Type::Int),
        optional(3, Type::Struct(members)),
        optional(6, Type::Int),
        optional(1, Type::Int),
    ];
    assert_eq!(file.show(&schema).await, "2 {5 4} null 1");
    let moved = file.show(&[optional(4, Type::Int)]).await;
    assert_eq!(moved, "a field is in another struct than in the table");
}

#[tokio::test]
async fn absent_fields_have_their_partition_value_or_their_default() {
    let mut file = TestFile::new("required int32 a = 1;", &[numbers(&[1, 2])]).await;
    file.input.constants.insert(2, Some(Value::Int(20)));
    let members = vec![
        with_default(required(5, Type::Int), int(5)),
        optional(6, Type::Unknown),
    ];
    let entries = map(required(10, Type::Int), optional(11, Type::Int));
    let schema = [
        with_default(required(2, Type::Int), int(0)),
        with_default(required(3, Type::Int), int(3)),
        with_default(optional(4, Type::Struct(members)), DefaultValue::Struct),
        with_default(
            optional(7, list(optional(8, Type::Int))),
            DefaultValue::List(vec![int(8), DefaultValue::Null]),
        ),
        with_default(
            optional(9, entries),
            DefaultValue::Map(vec![(int(1), int(2))]),
        ),
        optional(12, Type::Struct(vec![required(13, Type::Int)])),
    ];
    let row = "20 3 {5 null} [8 null] [{1 2}] null";
    assert_eq!(file.show(&schema).await, format!("{row} | {row}"));
    assert_eq!(file.show(&[]).await, " | ");

    let missing = file.show(&[required(3, Type::Int)]).await;
    assert_eq!(missing, "it lacks a required field that has no default");
    file.input.constants.insert(3, None);
    assert!(file.show(&schema).await.contains("supply different values"));
}

#[tokio::test]
async fn a_stored_partition_column_must_agree_with_the_partition() {
    let fields = "required binary a (UTF8) = 1; optional int32 b = 2; required float c = 3;";
    let chunks = [
        bytes(&["x", "x"]),
        numbers(&[1]).defined(&[1, 0]),
        chunk(Values::Floats(vec![f32::NAN, -f32::NAN])),
    ];
    let mut file = TestFile::new(fields, &chunks).await;
    let schema = [
        required(1, Type::String),
        optional(2, Type::Int),
        required(3, Type::Float),
    ];
    let rows = "x 1 NaN | x null NaN";
    let differs = "a column's values differ from the file's partition value";
    let cases = [
        (1, Some(Value::String("x".to_owned())), rows),
        (1, Some(Value::String("y".to_owned())), differs),
        (2, Some(Value::Int(1)), differs),
        (2, None, differs),
        (3, Some(Value::Float(f32::NAN)), rows),
        (3, Some(Value::Float(0.0)), differs),
    ];
    for (id, constant, expected) in cases {
        file.input.constants = [(id, constant)].into();
        for keeps_dictionaries in [false, true] {
            let options = ReadOptions {
                keeps_dictionaries,
                ..options(&schema)
            };
            assert_eq!(file.show_with(options).await, expected);
        }
    }
}

#[tokio::test]
async fn a_required_field_may_be_null_only_with_its_parent() {
    let fields = "optional group s = 1 { optional int32 a = 2; }";
    let schema = [optional(1, Type::Struct(vec![required(2, Type::Int)]))];
    let file = TestFile::new(fields, &[numbers(&[7]).defined(&[0, 2])]).await;
    assert_eq!(file.show(&schema).await, "null | {7}");
    let file = TestFile::new(fields, &[numbers(&[7]).defined(&[0, 1, 2])]).await;
    let refused = file.show(&schema).await;
    assert_eq!(refused, "it holds a null in a required field");
}

#[tokio::test]
async fn a_struct_whose_stored_fields_were_all_dropped_stays_apart_from_null() {
    let dropped = "optional group d (MAP) = 20 {
        repeated group key_value { required int32 key = 21; required int32 value = 22; } }";
    let fields = format!(
        "optional group l (LIST) = 1 {{
            repeated group list {{ optional group element = 2 {{ {dropped} }} }} }}
        optional group m (MAP) = 3 {{ repeated group key_value {{
            required int32 key = 4; optional group value = 5 {{ optional int32 d = 23; }} }} }}
        optional group s = 6 {{ required int32 d = 24; }}"
    );
    let dropped_entries = numbers(&[1, 2])
        .defined(&[5, 5, 2, 3, 1, 0])
        .repeated(&[0, 2, 1, 1, 0, 0]);
    let entry_levels = [0, 1, 0, 0];
    let chunks = [
        dropped_entries.clone(),
        dropped_entries,
        numbers(&[1, 2])
            .defined(&[2, 2, 0, 1])
            .repeated(&entry_levels),
        numbers(&[]).defined(&[2, 3, 0, 1]).repeated(&entry_levels),
        numbers(&[1, 1]).defined(&[1, 0, 1]),
    ];
    let file = TestFile::new(&fields, &chunks).await;
    let added = |id| Type::Struct(vec![with_default(required(id, Type::Int), int(id))]);
    let schema = [
        optional(1, list(optional(2, added(7)))),
        optional(3, map(required(4, Type::Int), optional(5, added(8)))),
        optional(6, added(9)),
    ];
    assert_eq!(
        file.show(&schema).await,
        "[{7} null {7}] [{1 null} {2 {8}}] {9} | [] null null | null [] {9}"
    );
}

#[tokio::test]
async fn legacy_lists_and_maps_are_read() {
    let ints = list(required(2, Type::Long));
    let structs = list(required(2, Type::Struct(vec![required(3, Type::Int)])));
    let values = numbers(&[1, 2])
        .defined(&[2, 2, 1, 0])
        .repeated(&[0, 1, 0, 0]);
    let cases = [
        ("repeated int32 array = 2;", &ints, "[1 2]"),
        (
            "repeated group bag { required int32 array_element = 2; }",
            &ints,
            "[1 2]",
        ),
        (
            "repeated group array = 2 { required int32 x = 3; }",
            &structs,
            "[{1} {2}]",
        ),
        (
            "repeated group a_tuple = 2 { required int32 x = 3; }",
            &structs,
            "[{1} {2}]",
        ),
    ];
    for (repeated, target, first_row) in cases {
        let fields = format!("optional group a (LIST) = 1 {{ {repeated} }}");
        let file = TestFile::new(&fields, std::slice::from_ref(&values)).await;
        let actual = file.show(&[optional(1, target.clone())]).await;
        assert_eq!(actual, format!("{first_row} | [] | null"));
    }

    let fields = "required group a (LIST) = 1 {
        repeated group array (LIST) = 4 { repeated int32 array = 2; } }";
    let nested = numbers(&[1, 2]).defined(&[2, 2, 1]).repeated(&[0, 2, 1]);
    let file = TestFile::new(fields, &[nested]).await;
    let schema = [required(1, list(required(4, ints)))];
    assert_eq!(file.show(&schema).await, "[[1 2] []]");

    let fields = "optional group a (MAP_KEY_VALUE) = 1 {
        repeated group map { required int32 k = 2; required int32 v = 3; } }";
    let file = TestFile::new(fields, &[values.clone(), values]).await;
    let entries = map(required(2, Type::Int), optional(3, Type::Long));
    let actual = file.show(&[optional(1, entries)]).await;
    assert_eq!(actual, "[{1 1} {2 2}] | [] | null");
}

#[tokio::test]
async fn the_name_mapping_gives_ids_at_every_depth() {
    let fields = "required int32 a.b; required int32 unmapped;
        required group l (LIST) {
            repeated group bag { required group item { required int32 x; } } }";
    let elements = numbers(&[3]).defined(&[1]).repeated(&[0]);
    let file = TestFile::new(fields, &[numbers(&[1]), numbers(&[2]), elements]).await;
    let element = required(3, Type::Struct(vec![required(4, Type::Int)]));
    let schema = [optional(1, Type::Int), optional(2, list(element))];
    let mapped_element = mapped(3, &["element"], vec![mapped(4, &["x"], vec![])]);
    let mapping = vec![
        mapped(1, &["renamed", "a.b"], vec![]),
        mapped(2, &["l"], vec![mapped_element]),
    ];
    let actual = file.show_with(with_mapping(&schema, mapping)).await;
    assert_eq!(actual, "1 [{3}]");

    let refusals = [
        (mapped(1, &["a.b", "unmapped"], vec![]), "the same id"),
        (mapped(1, &["Unmapped"], vec![]), "only in case"),
        (mapped(2, &["l"], vec![]), "does not have the id"),
    ];
    for (mapping, reason) in refusals {
        let actual = file.show_with(with_mapping(&schema, vec![mapping])).await;
        assert!(actual.contains(reason), "{actual}");
    }
    assert!(file.show(&schema).await.contains("no name mapping"));
}

#[test]
fn a_new_name_matters_only_to_a_file_without_ids_that_has_it() {
    let is_alike = |fields: &str, new_name: &str| {
        let message = parse_message_type(&format!("message table {{ {fields} }}")).unwrap();
        let before = NameMapping {
            fields: vec![mapped(1, &["a"], vec![])],
        };
        let mut after = before.clone();
        after.fields.push(mapped(2, &[new_name], vec![]));
        let schema = SchemaDescriptor::new(Arc::new(message));
        is_mapped_alike(&schema, Some(&before), Some(&after))
    };
    let imported = "required int32 a; required int32 hidden;";
    assert!(is_alike(imported, "added"));
    assert!(!is_alike(imported, "hidden"));
    assert!(!is_alike(imported, "Hidden"));
    assert!(is_alike("required int32 hidden = 1;", "hidden"));
}

#[tokio::test]
async fn missing_and_duplicate_ids_are_refused() {
    let cases = [
        ("required int32 b;", "only some of its fields have ids"),
        (
            "required int32 b = 1;",
            "two of its fields have the same id",
        ),
    ];
    for (second, reason) in cases {
        let fields = format!("required int32 a = 1; {second}");
        let file = TestFile::new(&fields, &[numbers(&[1]), numbers(&[2])]).await;
        assert_eq!(file.show(&[optional(1, Type::Int)]).await, reason);
    }
}

#[tokio::test]
async fn stored_lineage_wins_and_the_rest_is_inherited_across_row_groups() {
    let fields = format!("optional int64 _row_id = {ROW_ID};");
    let row_group = vec![numbers(&[7]).defined(&[0, 1])];
    let row_groups = [row_group.clone(), row_group];
    let (content, rows) = encode(&fields, &row_groups, WriterProperties::default());
    let mut file = TestFile::with_content(&content, rows).await;
    let schema = [ROW_ID, LAST_UPDATED_SEQUENCE_NUMBER].map(|id| optional(id, Type::Long));
    let unassigned = file.show(&schema).await;
    assert_eq!(unassigned, "null null | 7 null | null null | 7 null");
    file.input.lineage = Some(Lineage {
        first_row_id: 100,
        data_sequence_number: 3,
    });
    assert_eq!(file.show(&schema).await, "100 3 | 7 3 | 102 3 | 7 3");
}
