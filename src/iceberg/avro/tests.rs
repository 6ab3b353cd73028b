//! Compares the Avro reader with `apache-avro`, on seeded random schemas and data.

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Reader, Schema, Writer};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use super::{Value, encode, splice};
use crate::iceberg::FormatError;
use crate::iceberg::manifest::read_live_files;

fn read_live_paths(file: &[u8]) -> Result<Vec<String>, FormatError> {
    Ok(read_live_files(file)?
        .into_iter()
        .map(|(path, _size)| path)
        .collect())
}

struct Generator {
    random: StdRng,
    /// The named types whose definitions are complete, so that later fields can refer to them.
    named: Vec<(String, Json)>,
    ids: i64,
}

impl Generator {
    fn new(seed: u64) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            named: Vec::new(),
            ids: 1000,
        }
    }

    fn id(&mut self) -> i64 {
        self.ids += 1;
        self.ids
    }

    fn define(&mut self, mut schema: Json) -> Json {
        let name = format!(
            "{}n{}",
            ["", "space."][self.random.random_range(0..2)],
            self.id()
        );
        schema["name"] = name.as_str().into();
        // Only a full name means the same from within every namespace.
        if name.contains('.') {
            self.named.push((name, schema.clone()));
        }
        schema
    }

    fn field(&mut self, depth: u32) -> Json {
        let name = self.id();
        // The id of `file_path` must be ignored when it appears inside an unrelated field.
        let id = if depth < 3 && self.random.random() {
            100
        } else {
            self.id()
        };
        json!({"name": format!("f{name}"), "field-id": id, "type": self.schema(depth)})
    }

    fn schema(&mut self, depth: u32) -> Json {
        const PRIMITIVES: [&str; 8] = [
            "null", "boolean", "int", "long", "float", "double", "bytes", "string",
        ];
        let size = self.random.random_range(0..4_usize);
        match self.random.random_range(0..if depth == 0 { 4 } else { 9 }) {
            0 => json!({"type": PRIMITIVES[self.random.random_range(1..8)]}),
            1 => self.define(json!({"type": "fixed", "size": size * 5})),
            2 => self.define(json!({"type": "enum", "symbols": ["A", "B"]})),
            4 => json!({"type": "array", "items": self.schema(depth - 1)}),
            5 => json!({"type": "map", "values": self.schema(depth - 1)}),
            6 => json!(["null", "double", {"type": "array", "items": self.schema(depth - 1)}]),
            7 => {
                let fields: Vec<Json> = (0..size).map(|_| self.field(depth - 1)).collect();
                self.define(json!({"type": "record", "fields": fields}))
            }
            8 if !self.named.is_empty() => self.named
                [self.random.random_range(0..self.named.len())]
            .0
            .as_str()
            .into(),
            _ => PRIMITIVES[self.random.random_range(0..8)].into(),
        }
    }

    /// Returns the `known` fields, shuffled among random ones. `None` stands for `data_file`.
    fn fields_around(&mut self, known: Vec<Option<Json>>) -> Vec<Json> {
        let mut slots: Vec<Option<Option<Json>>> = known.into_iter().map(Some).collect();
        slots.extend((0..self.random.random_range(0..6)).map(|_| None));
        slots.shuffle(&mut self.random);
        let field = |slot| match slot {
            None => self.field(3),
            Some(Some(field)) => field,
            Some(None) => {
                let path = json!({"name": "file_path", "field-id": 100, "type": "string"});
                let content = json!({"name": "content", "field-id": 134, "type": ["null", "int"]});
                let fields = self.fields_around(vec![Some(path), Some(content)]);
                let record = json!({"type": "record", "name": "r2", "fields": fields});
                json!({"name": "data_file", "field-id": 2, "type": record})
            }
        };
        slots.into_iter().map(field).collect()
    }

    fn text(&mut self) -> String {
        let length = [0, 3, 70, 300][self.random.random_range(0..4)];
        (0..length)
            .map(|_| ['a', '/', '%', ' ', 'ż', '🧊'][self.random.random_range(0..6)])
            .collect()
    }

    fn value(&mut self, schema: &Json, field: &str) -> Avro {
        if let Some(branches) = schema.as_array() {
            let branch = self.random.random_range(0..branches.len());
            return Avro::Union(
                branch as u32,
                Box::new(self.value(&branches[branch], field)),
            );
        }
        let count = self.random.random_range(0..4);
        let bits = self.random.random_range(0..64);
        match schema.as_str().or(schema["type"].as_str()).unwrap() {
            "int" if matches!(field, "status" | "content") => {
                Avro::Int(self.random.random_range(0..3))
            }
            "null" => Avro::Null,
            "boolean" => Avro::Boolean(self.random.random()),
            "int" => Avro::Int(self.random.random::<i32>() >> (bits / 2)),
            "long" => Avro::Long(self.random.random::<i64>() >> bits),
            "float" => Avro::Float(self.random.random()),
            "double" => Avro::Double(self.random.random()),
            "bytes" => Avro::Bytes(self.text().into_bytes()),
            "string" => Avro::String(self.text()),
            "enum" => Avro::Enum(1, "B".to_owned()),
            "fixed" => {
                let size = schema["size"].as_u64().unwrap() as usize;
                Avro::Fixed(size, vec![0xff; size])
            }
            "array" => Avro::Array(
                (0..count)
                    .map(|_| self.value(&schema["items"], ""))
                    .collect(),
            ),
            "map" => Avro::Map(
                (0..count)
                    .map(|key| (key.to_string(), self.value(&schema["values"], "")))
                    .collect(),
            ),
            "record" => {
                let fields = schema["fields"].as_array().unwrap().iter();
                let named = fields.map(|field| (field["name"].as_str().unwrap(), &field["type"]));
                Avro::Record(
                    named
                        .map(|(name, schema)| (name.to_owned(), self.value(schema, name)))
                        .collect(),
                )
            }
            name => {
                let definition = self
                    .named
                    .iter()
                    .find(|(known, _)| known == name)
                    .unwrap()
                    .1
                    .clone();
                self.value(&definition, field)
            }
        }
    }

    fn manifest(&mut self) -> Vec<u8> {
        let fields = self.fields_around(vec![
            Some(json!({"name": "status", "field-id": 0, "type": "int"})),
            None,
        ]);
        let json = json!({"type": "record", "name": "manifest_entry", "fields": fields});
        let schema = Schema::parse(json.clone()).unwrap();
        let codecs = [
            Codec::Null,
            Codec::Deflate(Default::default()),
            Codec::Snappy,
            Codec::Zstandard(Default::default()),
        ];
        let mut writer =
            Writer::with_codec(&schema, Vec::new(), codecs[self.random.random_range(0..4)])
                .unwrap();
        for _ in 0..self.random.random_range(0..20) {
            writer.append_value(self.value(&json, "")).unwrap();
            if self.random.random_ratio(1, 4) {
                writer.flush().unwrap();
            }
        }
        writer.into_inner().unwrap()
    }
}

fn read_with_apache_avro(file: &[u8]) -> Vec<String> {
    fn field<'a>(record: &'a Avro, name: &str) -> &'a Avro {
        let Avro::Record(fields) = record else {
            panic!("{record:?}")
        };
        &fields.iter().find(|(found, _)| found == name).unwrap().1
    }
    let entries = Reader::new(file).unwrap().map(Result::unwrap);
    let live = entries.filter(|entry| *field(entry, "status") != Avro::Int(2));
    live.map(
        |entry| match field(field(&entry, "data_file"), "file_path") {
            Avro::String(path) => path.clone(),
            other => panic!("{other:?}"),
        },
    )
    .collect()
}

#[test]
fn reads_the_paths_that_apache_avro_reads() {
    let mut paths = 0;
    for seed in 0..500 {
        let file = Generator::new(seed).manifest();
        let expected = read_with_apache_avro(&file);
        paths += expected.len();
        assert_eq!(read_live_paths(&file), Ok(expected), "seed {seed}");
    }
    assert!(paths > 2000);
}

fn field_mut<'a>(record: &'a mut Avro, name: &str) -> &'a mut Avro {
    let Avro::Record(fields) = record else {
        panic!("{record:?}")
    };
    &mut fields
        .iter_mut()
        .find(|(found, _)| found == name)
        .unwrap()
        .1
}

#[test]
fn a_splice_changes_one_field_and_nothing_else() {
    let decode = |file: &[u8]| {
        Reader::new(file)
            .unwrap()
            .map(Result::unwrap)
            .collect::<Vec<_>>()
    };
    for seed in 0..300 {
        let file = Generator::new(seed).manifest();
        let mut expected = decode(&file);
        for entry in &mut expected {
            let Avro::String(path) = field_mut(field_mut(entry, "data_file"), "file_path") else {
                panic!()
            };
            *path = path.repeat(seed as usize % 3);
        }
        let spliced = splice(&file, [&[2, 100]], &[], |[path], [edit]| {
            let Value::Bytes(path) = path else {
                panic!("{path:?}")
            };
            encode::bytes(edit, &path.repeat(seed as usize % 3));
            Ok(())
        });
        assert_eq!(decode(&spliced.unwrap()), expected, "seed {seed}");
    }
}

#[test]
fn truncation_inside_a_block_is_an_error_and_corruption_never_panics() {
    for seed in 0..100 {
        let mut generator = Generator::new(seed);
        let file = generator.manifest();
        let sync = &file[file.len() - 16..];
        for _ in 0..30 {
            let offset = generator.random.random_range(0..file.len());
            assert_eq!(
                read_live_paths(&file[..offset]).is_ok(),
                file[..offset].ends_with(sync),
                "seed {seed}"
            );
            let mut damaged = file.clone();
            damaged[offset] = generator.random.random();
            _ = read_live_paths(&damaged);
        }
    }
}

/// Builds and reads a manifest with one entry, whose first field has the type `extra` and the
/// encoding `extra_bytes`.
fn read_handwritten_file(extra: Json, extra_bytes: &[u8]) -> Result<Vec<String>, FormatError> {
    let path = json!({"name": "p", "field-id": 100, "type": "string"});
    let data_file = json!({"type": "record", "name": "r2", "fields": [path]});
    let schema = json!({"type": "record", "name": "entry", "fields": [
        {"name": "extra", "type": extra},
        {"name": "status", "field-id": 0, "type": "int"},
        {"name": "data_file", "field-id": 2, "type": data_file},
    ]})
    .to_string();
    let long = |number: usize| {
        [
            (number << 1) as u8 | 0x80,
            (number >> 6) as u8 | 0x80,
            (number >> 13) as u8,
        ]
    };
    let entry = [extra_bytes, b"\x02\x04/f"].concat();
    let header = [
        b"Obj\x01\x02\x16avro.schema",
        &long(schema.len())[..],
        schema.as_bytes(),
        &[0; 17],
    ]
    .concat();
    read_live_paths(&[&header[..], &[2], &long(entry.len()), &entry, &[0; 16]].concat())
}

#[test]
fn reads_encodings_that_apache_avro_does_not_write() {
    let found = Ok(vec!["/f".to_owned()]);
    // A block with a count of -2 and a size of 2, and then a plain one.
    assert_eq!(
        read_handwritten_file(
            json!({"type": "array", "items": "int"}),
            &[3, 4, 7, 7, 2, 7, 0]
        ),
        found
    );
    let countless_nulls = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 0];
    assert_eq!(
        read_handwritten_file(json!({"type": "array", "items": "null"}), &countless_nulls),
        found
    );
}

#[test]
fn recursive_and_exponentially_large_schemas_are_rejected() {
    let mut doubling = json!({"type": "fixed", "name": "n0", "size": 0});
    for level in 1..14 {
        let inner_name = json!(format!("n{}", level - 1));
        let fields = [doubling, inner_name.clone(), inner_name]
            .map(|field_type| json!({"name": "f", "type": field_type}));
        doubling = json!({"type": "record", "name": format!("n{level}"), "fields": fields});
    }
    for schema in [json!(["null", "entry"]), doubling] {
        assert!(matches!(
            read_handwritten_file(schema, &[0]),
            Err(FormatError::TooLarge(_))
        ));
    }
}
