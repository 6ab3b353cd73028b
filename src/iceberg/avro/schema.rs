//! Compiles a file's Avro schema into the steps that read or skip the fields of one record.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::Layout;
use crate::common::limits;
use crate::iceberg::FormatError;

/// One step of reading a record. Each step consumes at least one byte. A nested record has no step
/// of its own, because the steps of its fields are inlined. A `Read` step stores its value in a
/// slot, which is the field's index in the list of wanted fields.
#[derive(Debug)]
pub enum Step {
    SkipFixed(usize),
    SkipInteger,
    SkipBytes,
    /// Skips an array or a map. It holds the steps of one item.
    SkipBlocks(Vec<Step>),
    /// Holds the steps of each branch.
    Union(Vec<Vec<Step>>),
    ReadInteger(usize),
    ReadBytes(usize),
    /// Holds the slot and the size in bytes.
    ReadFixed(usize, usize),
    /// Selects an array. It holds the slot, the type of the items, and the steps that skip the
    /// array.
    ReadItems(usize, Layout, Vec<Step>),
}

/// Says how to treat a wanted field of a fixed size. A splice must reject such a field, because it
/// would write a length prefix that the field's type does not have. For the same reason, it must
/// reject an array with [`Layout::Other`].
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fixed {
    #[default]
    Rejected,
    AsBytes,
}

/// The remaining path of field ids to a wanted field, and the slot for its value.
type WantedField<'w> = (&'w [i64], usize);

pub fn parse_schema(text: &[u8]) -> Result<Json, FormatError> {
    limits::AVRO_SCHEMA_BYTES.check(text.len() as u64)?;
    serde_json::from_slice(text).map_err(|error| match error.into() {
        FormatError::Damaged(problem) => invalid(&problem),
        too_deep => too_deep,
    })
}

pub fn compile(schema: &Json, wanted: &[&[i64]], fixed: Fixed) -> Result<Vec<Step>, FormatError> {
    let wanted: Vec<WantedField> = wanted.iter().copied().zip(0..).collect();
    let mut compiler = Compiler {
        fixed,
        ..Default::default()
    };
    compiler.steps(schema, "", &wanted, 0)
}

fn invalid(problem: &str) -> FormatError {
    FormatError::damaged(format!("its Avro schema is invalid ({problem})"))
}

#[derive(Default)]
struct Compiler<'s> {
    /// The definitions of the named types, by namespace and name.
    named_types: HashMap<(&'s str, &'s str), &'s Json>,
    compiled_types: u64,
    fixed: Fixed,
}

/// Returns the namespace and the simple name. `namespace` applies unless `name` is a full name.
fn qualify<'s>(name: &'s str, namespace: &'s str) -> (&'s str, &'s str) {
    name.rsplit_once('.').unwrap_or((namespace, name))
}

impl<'s> Compiler<'s> {
    fn steps(
        &mut self,
        schema: &'s Json,
        namespace: &'s str,
        wanted: &[WantedField],
        depth: usize,
    ) -> Result<Vec<Step>, FormatError> {
        self.compiled_types += 1;
        // These limits also stop recursive schemas, and schemas that expand exponentially.
        limits::AVRO_DEPTH.check(depth as u64)?;
        limits::AVRO_TYPES.check(self.compiled_types)?;
        let depth = depth + 1;
        let kind = match schema {
            Json::String(name) => name.as_str(),
            Json::Array(branches) => {
                let branches = branches
                    .iter()
                    .map(|branch| self.steps(branch, namespace, wanted, depth));
                return Ok(vec![Step::Union(branches.collect::<Result<_, _>>()?)]);
            }
            Json::Object(_) if !schema["type"].is_string() => {
                return self.steps(&schema["type"], namespace, wanted, depth);
            }
            _ => schema["type"]
                .as_str()
                .ok_or_else(|| invalid("a type is missing"))?,
        };
        let mut namespace = namespace;
        if let ("record" | "enum" | "fixed", Some(name)) = (kind, schema["name"].as_str()) {
            let full_name = qualify(name, schema["namespace"].as_str().unwrap_or(namespace));
            self.named_types.insert(full_name, schema);
            namespace = full_name.0;
        }
        let slot = wanted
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
                    _ if self.fixed == Fixed::AsBytes => Layout::Other,
                    _ => {
                        return Err(FormatError::Unsupported(
                            "a standard list or map field of an unexpected type".to_owned(),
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
                    "a standard field of the Avro type {kind}"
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
            ("record", _) => return self.record(schema, namespace, wanted, depth),
            (name, _) => {
                let found = [qualify(name, namespace), ("", name)]
                    .into_iter()
                    .find_map(|name| self.named_types.get_key_value(&name));
                let (&(namespace, _), &definition) =
                    found.ok_or_else(|| invalid(&format!("{name} is not a type")))?;
                return self.steps(definition, namespace, wanted, depth);
            }
        };
        Ok(vec![step])
    }

    fn record(
        &mut self,
        schema: &'s Json,
        namespace: &'s str,
        wanted: &[WantedField],
        depth: usize,
    ) -> Result<Vec<Step>, FormatError> {
        let mut steps = Vec::new();
        for field in schema["fields"]
            .as_array()
            .ok_or_else(|| invalid("a record has no fields"))?
        {
            let inner = wanted.iter().filter_map(|(path, slot)| {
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
