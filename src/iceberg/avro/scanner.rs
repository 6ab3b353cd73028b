//! Reads fields that are chosen at run time, after a look at the file's schema.

use serde_json::Value as Json;

use super::container::Container;
use super::cursor::Cursor;
use super::schema::{self, Fixed, Step};
use super::{ABSENT, Items, Value, run_steps, visit_records};
use crate::iceberg::FormatError;

/// A compiled schema, which can be used for every file or array that has it.
pub struct Scanner {
    steps: Vec<Step>,
    wanted_fields: usize,
}

impl Scanner {
    /// Each wanted field is a path of field ids. The empty path selects the whole value.
    pub fn new(schema: &Json, wanted: &[&[i64]]) -> Result<Self, FormatError> {
        Ok(Self {
            steps: schema::compile(schema, wanted, Fixed::AsBytes)?,
            wanted_fields: wanted.len(),
        })
    }

    /// Calls `visit` for each record of `file`, which must have this scanner's schema.
    pub fn scan(
        &self,
        file: &[u8],
        mut visit: impl FnMut(&[Value<'_>]) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        visit_records(Container::open(file)?, |cursor| visit(&self.read(cursor)?))
    }

    /// Calls `visit` for each item of an array whose items have this scanner's schema.
    pub fn scan_items<'a>(
        &self,
        items: Items<'a>,
        mut visit: impl FnMut(&[Value<'a>]) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        items.for_each(|cursor| visit(&self.read(cursor)?))
    }

    fn read<'a>(&self, cursor: &mut Cursor<'a>) -> Result<Vec<Value<'a>>, FormatError> {
        let record_start = cursor.0;
        let mut fields = vec![ABSENT; self.wanted_fields];
        run_steps(&self.steps, cursor, record_start, &mut fields)?;
        Ok(fields.into_iter().map(|field| field.value).collect())
    }
}

/// One field in the schema of a record.
pub struct FieldSchema<'a> {
    pub id: Option<i64>,
    pub name: &'a str,
    /// The field's type. For an optional field, it is the branch that is not `null`.
    pub schema: &'a Json,
}

impl FieldSchema<'_> {
    /// Returns a name such as `int` or `fixed`, or the name of a type that is defined elsewhere.
    pub fn type_name(&self) -> &str {
        let name = self.schema.as_str().or(self.schema["type"].as_str());
        name.unwrap_or_default()
    }
}

fn without_null(schema: &Json) -> &Json {
    let Json::Array(branches) = schema else {
        return schema;
    };
    let branch = branches.iter().find(|branch| *branch != "null");
    branch.or(branches.first()).unwrap_or(schema)
}

/// Returns the fields of a record's schema. Any other schema has none.
pub fn record_fields(record: &Json) -> Vec<FieldSchema<'_>> {
    let fields = without_null(record)["fields"].as_array();
    let mut described = Vec::new();
    for field in fields.into_iter().flatten() {
        described.push(FieldSchema {
            id: field["field-id"].as_i64(),
            name: field["name"].as_str().unwrap_or_default(),
            schema: without_null(&field["type"]),
        });
    }
    described
}
