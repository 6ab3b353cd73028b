//! Compiles a file's own schema into the steps that pass over one record.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::Layout;
use crate::common::limits;
use crate::iceberg::FormatError;

/// Each step takes at least one byte. Records have no step of their own: their fields are inlined.
#[derive(Debug)]
pub enum Step {
    SkipFixed(usize),
    SkipInteger,
    SkipBytes,
    /// An array or a map, by the steps of one item.
    SkipBlocks(Vec<Step>),
    Union(Vec<Vec<Step>>),
    ReadInteger(usize),
    ReadBytes(usize),
    /// A slot and a size.
    ReadFixed(usize, usize),
    /// An array, by the step that passes over it.
    ReadItems(usize, Layout, Vec<Step>),
}

/// What becomes of a wanted field of a fixed size. Bytes that were spliced into one would not fit.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fixed {
    #[default]
    Refused,
    AsBytes,
}

/// The rest of a wanted field's path of ids, and the slot for its value.
type Want<'w> = (&'w [i64], usize);

pub fn compile(schema: &[u8], wanted: &[&[i64]], fixed: Fixed) -> Result<Vec<Step>, FormatError> {
    limits::AVRO_SCHEMA_BYTES.check(schema.len() as u64)?;
    let schema: Json = serde_json::from_slice(schema).map_err(|error| match error.into() {
        FormatError::Damaged(problem) => invalid(&problem),
        too_deep => too_deep,
    })?;
    let wants: Vec<Want> = wanted.iter().copied().zip(0..).collect();
    Compiler {
        fixed,
        ..Default::default()
    }
    .steps(&schema, "", &wants, 0)
}

fn invalid(problem: &str) -> FormatError {
    FormatError::damaged(format!("its Avro schema is invalid ({problem})"))
}

#[derive(Default)]
struct Compiler<'s> {
    /// By namespace and name.
    named: HashMap<(&'s str, &'s str), &'s Json>,
    types: u64,
    fixed: Fixed,
}

fn qualify<'s>(name: &'s str, namespace: &'s str) -> (&'s str, &'s str) {
    name.rsplit_once('.').unwrap_or((namespace, name))
}

impl<'s> Compiler<'s> {
    fn steps(
        &mut self,
        schema: &'s Json,
        namespace: &'s str,
        wants: &[Want],
        depth: usize,
    ) -> Result<Vec<Step>, FormatError> {
        self.types += 1;
        // These also stop recursive and exploding schemas.
        limits::AVRO_DEPTH.check(depth as u64)?;
        limits::AVRO_TYPES.check(self.types)?;
        let depth = depth + 1;
        let kind = match schema {
            Json::String(name) => name.as_str(),
            Json::Array(branches) => {
                let branches = branches
                    .iter()
                    .map(|branch| self.steps(branch, namespace, wants, depth));
                return Ok(vec![Step::Union(branches.collect::<Result<_, _>>()?)]);
            }
            Json::Object(_) if !schema["type"].is_string() => {
                return self.steps(&schema["type"], namespace, wants, depth);
            }
            _ => schema["type"]
                .as_str()
                .ok_or_else(|| invalid("a type is missing"))?,
        };
        let mut namespace = namespace;
        if let ("record" | "enum" | "fixed", Some(name)) = (kind, schema["name"].as_str()) {
            let full_name = qualify(name, schema["namespace"].as_str().unwrap_or(namespace));
            self.named.insert(full_name, schema);
            namespace = full_name.0;
        }
        let slot = wants
            .iter()
            .find(|(path, _)| path.is_empty())
            .map(|(_, slot)| *slot);
        let step = match (kind, slot) {
            ("null", _) => return Ok(Vec::new()),
            ("int" | "long", Some(slot)) => Step::ReadInteger(slot),
            ("string" | "bytes", Some(slot)) => Step::ReadBytes(slot),
            ("array", Some(slot)) => {
                let item = self.steps(&schema["items"], namespace, &[], depth)?;
                let layout = match item[..] {
                    [Step::SkipInteger] => Layout::Integer,
                    [Step::SkipInteger, Step::SkipInteger] => Layout::KeyAndInteger,
                    [Step::SkipInteger, Step::SkipBytes] => Layout::KeyAndBytes,
                    _ => {
                        return Err(FormatError::Unsupported(
                            "a known list or map of another type".to_owned(),
                        ));
                    }
                };
                Step::ReadItems(slot, layout, vec![Step::SkipBlocks(item)])
            }
            ("boolean" | "float" | "double" | "fixed", Some(slot))
                if self.fixed == Fixed::AsBytes =>
            {
                match self.steps(schema, namespace, &[], depth)?[..] {
                    [Step::SkipFixed(size)] => Step::ReadFixed(slot, size),
                    _ => return Ok(Vec::new()),
                }
            }
            ("boolean" | "float" | "double" | "fixed" | "enum" | "map" | "record", Some(_)) => {
                return Err(FormatError::Unsupported(format!(
                    "a known field of the Avro type {kind}"
                )));
            }
            ("int" | "long" | "enum", _) => Step::SkipInteger,
            ("string" | "bytes", _) => Step::SkipBytes,
            ("boolean", _) => Step::SkipFixed(1),
            ("float", _) => Step::SkipFixed(4),
            ("double", _) => Step::SkipFixed(8),
            ("fixed", _) => match schema["size"]
                .as_u64()
                .and_then(|size| usize::try_from(size).ok())
            {
                Some(0) => return Ok(Vec::new()),
                size => Step::SkipFixed(size.ok_or_else(|| invalid("a fixed has no size"))?),
            },
            ("array", _) => {
                Step::SkipBlocks(self.steps(&schema["items"], namespace, &[], depth)?)
            }
            ("map", _) => {
                let value = self.steps(&schema["values"], namespace, &[], depth)?;
                Step::SkipBlocks([Step::SkipBytes].into_iter().chain(value).collect())
            }
            ("record", _) => return self.record(schema, namespace, wants, depth),
            (name, _) => {
                let found = [qualify(name, namespace), ("", name)]
                    .into_iter()
                    .find_map(|name| self.named.get_key_value(&name));
                let (&(namespace, _), &definition) =
                    found.ok_or_else(|| invalid(&format!("{name} is not a type")))?;
                return self.steps(definition, namespace, wants, depth);
            }
        };
        Ok(vec![step])
    }

    fn record(
        &mut self,
        schema: &'s Json,
        namespace: &'s str,
        wants: &[Want],
        depth: usize,
    ) -> Result<Vec<Step>, FormatError> {
        let mut steps = Vec::new();
        for field in schema["fields"]
            .as_array()
            .ok_or_else(|| invalid("a record has no fields"))?
        {
            let inner = wants.iter().filter_map(|(path, slot)| {
                let (id, rest) = path.split_first()?;
                (field["field-id"].as_i64() == Some(*id)).then_some((rest, *slot))
            });
            steps.extend(self.steps(
                &field["type"],
                namespace,
                &inner.collect::<Vec<_>>(),
                depth,
            )?);
        }
        Ok(steps)
    }
}
