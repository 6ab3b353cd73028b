//! Turns decoded batches into batches of the table's schema, as a [`Plan`] says.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int32DictionaryArray, Int64Array, ListArray, RecordBatch,
    RecordBatchOptions, StructArray, UInt32Array, new_null_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, SchemaRef};
use arrow_select::nullif::nullif;
use arrow_select::take::take;

use super::convert::Conversion;
use super::defaults::map_array;
use super::input::{InputFile, Lineage};
use super::plan::{Plan, Rule, Source};
use super::problem::Problem;
use crate::data::schema::{Field, LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID, Type};
use crate::data::value::Value;

/// Projects the batches of one row group.
pub struct Projector {
    plan: Arc<Plan>,
    input: Arc<InputFile>,
    arrow_schema: SchemaRef,
    /// The latest dictionary of each column, by field id. Batches share their row group's
    /// dictionary, so it is validated once, and later stages can recognise it by its address.
    dictionaries: BTreeMap<i32, Dictionary>,
}

struct Dictionary {
    decoded: ArrayRef,
    strings: ArrayRef,
}

impl Projector {
    pub fn new(plan: Arc<Plan>, input: Arc<InputFile>) -> Self {
        Self {
            arrow_schema: plan.schema.to_arrow(),
            plan,
            input,
            dictionaries: BTreeMap::new(),
        }
    }

    /// `first_position` is the position in the file of the first decoded row.
    pub fn project(
        &mut self,
        decoded: &StructArray,
        first_position: u64,
    ) -> Result<RecordBatch, Problem> {
        let plan = self.plan.clone();
        let mut columns = Vec::with_capacity(plan.sources.len());
        for (field, source) in plan.schema.fields.iter().zip(&plan.sources) {
            let column = self.member(field, source, decoded);
            let mut column = column.map_err(|problem| problem.in_column(&field.name))?;
            if let Some(lineage) = self.input.lineage {
                column = inherit(field.id, column, lineage, first_position)?;
            }
            columns.push(column);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(decoded.len()));
        let schema = self.schema_for(&columns);
        Ok(RecordBatch::try_new_with_options(
            schema, columns, &options,
        )?)
    }

    /// Returns the table's Arrow schema, with the type of each column that is a dictionary.
    fn schema_for(&self, columns: &[ArrayRef]) -> SchemaRef {
        let is_dictionary = |column: &ArrayRef| column.as_any_dictionary_opt().is_some();
        if !columns.iter().any(is_dictionary) {
            return self.arrow_schema.clone();
        }
        let mut fields = self.arrow_schema.fields().to_vec();
        for (field, column) in fields.iter_mut().zip(columns) {
            if is_dictionary(column) {
                Arc::make_mut(field).set_data_type(column.data_type().clone());
            }
        }
        Arc::new(arrow_schema::Schema::new(fields))
    }

    fn member(
        &mut self,
        field: &Field,
        source: &Source,
        parent: &StructArray,
    ) -> Result<ArrayRef, Problem> {
        match source {
            Source::Absent(row) if row.logical_null_count() > 0 => {
                Ok(new_null_array(row.data_type(), parent.len()))
            }
            Source::Absent(row) => Ok(take(row, &UInt32Array::from_value(0, parent.len()), None)?),
            Source::Decoded { position, rule } => {
                self.values(field, rule, parent.column(*position), parent.nulls())
            }
        }
    }

    /// Returns the values of `field`. `parent_nulls` marks the rows in which its struct is null.
    fn values(
        &mut self,
        field: &Field,
        rule: &Rule,
        decoded: &ArrayRef,
        parent_nulls: Option<&NullBuffer>,
    ) -> Result<ArrayRef, Problem> {
        // A required field has arbitrary values where its struct is null. They must not be judged.
        let parent_null_count = parent_nulls.map_or(0, NullBuffer::null_count);
        let decoded = match parent_nulls {
            Some(nulls) if parent_null_count > 0 => {
                nullif(decoded, &BooleanArray::new(!nulls.inner(), None))?
            }
            _ => decoded.clone(),
        };
        let target = &field.field_type;
        if field.is_required && *target != Type::Unknown && decoded.null_count() > parent_null_count
        {
            return Err(Problem::not_rewritable(
                "it holds a null in a required field",
            ));
        }
        match rule {
            Rule::Leaf { conversion, .. } => {
                let values = match decoded.as_dictionary_opt::<Int32Type>() {
                    Some(dictionary) => self.string_dictionary(field.id, dictionary)?,
                    None => conversion.apply(decoded, target)?,
                };
                self.check_constant(field, &values)?;
                Ok(values)
            }
            Rule::Struct(members) => {
                let DataType::Struct(fields) = target.to_arrow() else {
                    return Err(Problem::damaged("a group is not a struct"));
                };
                let parent = decoded.as_struct();
                let mut columns = Vec::with_capacity(members.len());
                for (member, source) in members {
                    columns.push(self.member(member, source, parent)?);
                }
                let nulls = parent.nulls().cloned();
                let array = StructArray::try_new_with_length(fields, columns, nulls, parent.len())?;
                Ok(Arc::new(array))
            }
            Rule::List(element) => {
                let (element, rule) = element.as_ref();
                let list = decoded.as_list::<i32>();
                let elements = self.values(element, rule, list.values(), None)?;
                let element = Arc::new(element.to_arrow());
                let nulls = list.nulls().cloned();
                let array = ListArray::try_new(element, list.offsets().clone(), elements, nulls)?;
                Ok(Arc::new(array))
            }
            Rule::Map(entry) => {
                let list = decoded.as_list::<i32>();
                let parts = list.values().as_struct().columns();
                let mut columns = Vec::with_capacity(entry.len());
                for ((field, rule), part) in entry.iter().zip(parts) {
                    columns.push(self.values(field, rule, part, None)?);
                }
                let nulls = list.nulls().cloned();
                map_array(target, list.offsets().clone(), columns, nulls)
            }
        }
    }

    fn string_dictionary(
        &mut self,
        field_id: i32,
        array: &Int32DictionaryArray,
    ) -> Result<ArrayRef, Problem> {
        let decoded = array.values();
        // `parquet` does not check the keys of an empty dictionary.
        if decoded.is_empty() {
            if array.null_count() < array.len() {
                return Err(Problem::damaged("a page refers to an empty dictionary"));
            }
            return Ok(new_null_array(&DataType::Utf8, array.len()));
        }
        if let Some(known) = self.dictionaries.get(&field_id)
            && Arc::ptr_eq(&known.decoded, decoded)
        {
            return Ok(Arc::new(array.with_values(known.strings.clone())));
        }
        let strings = Conversion::Text.apply(decoded.clone(), &Type::String)?;
        let dictionary = Dictionary {
            decoded: decoded.clone(),
            strings: strings.clone(),
        };
        self.dictionaries.insert(field_id, dictionary);
        Ok(Arc::new(array.with_values(strings)))
    }

    /// Checks a stored column against the file's identity partition value, if it has one.
    ///
    /// Java returns the partition value without reading the column, whereas PyIceberg reads the
    /// column. The two can differ in an imported file, and no rewrite would then satisfy both.
    fn check_constant(&self, field: &Field, values: &ArrayRef) -> Result<(), Problem> {
        let agrees = match self.input.constants.get(&field.id) {
            None => true,
            Some(None) => values.logical_null_count() == values.len(),
            Some(Some(constant)) => holds_only(values, constant, &field.field_type),
        };
        if !agrees {
            return Err(Problem::not_rewritable(
                "a column's values differ from the file's partition value",
            ));
        }
        Ok(())
    }
}

fn holds_only(values: &ArrayRef, constant: &Value, value_type: &Type) -> bool {
    if values.logical_null_count() > 0 {
        return false;
    }
    if let Some(dictionary) = values.as_dictionary_opt::<Int32Type>() {
        let Value::String(constant) = constant else {
            return false;
        };
        let strings = dictionary.values().as_string::<i32>();
        let is_constant: Vec<bool> = strings.iter().map(|text| text == Some(constant)).collect();
        let mut keys = dictionary.keys().values().iter();
        return keys.all(|key| is_constant.get(*key as usize) == Some(&true));
    }
    let Ok(expected) = constant.repeat(value_type, values.len()) else {
        return false;
    };
    // Arrow compares floats by their bits, but all NaNs belong to one partition.
    let is_nan = |array: &ArrayRef, row| match Value::from_array(array, row) {
        Ok(Some(Value::Float(number))) => number.is_nan(),
        Ok(Some(Value::Double(number))) => number.is_nan(),
        _ => false,
    };
    values.as_ref() == expected.as_ref()
        || (0..values.len()).all(|row| is_nan(values, row) && is_nan(&expected, row))
}

/// Replaces the nulls of a row lineage column with inherited values. Other columns are unchanged.
///
/// A file without a first row id inherits nothing, but keeps any values that it stores. Readers
/// hide those only until the table's next commit, which gives the file a first row id.
fn inherit(
    field_id: i32,
    column: ArrayRef,
    lineage: Lineage,
    first_position: u64,
) -> Result<ArrayRef, Problem> {
    let Some(stored) = column.as_primitive_opt::<Int64Type>() else {
        return Ok(column);
    };
    if stored.null_count() == 0 {
        return Ok(column);
    }
    let values: Vec<i64> = match field_id {
        ROW_ID => {
            let row_id = |position| lineage.first_row_id.checked_add_unsigned(position);
            let end_position = first_position + stored.len() as u64;
            let (Some(first), Some(end)) = (row_id(first_position), row_id(end_position)) else {
                return Err(Problem::not_rewritable("its row ids exceed 64 bits"));
            };
            let rows = stored.iter().zip(first..end);
            rows.map(|(id, inherited)| id.unwrap_or(inherited))
                .collect()
        }
        LAST_UPDATED_SEQUENCE_NUMBER => {
            let inherited = lineage.data_sequence_number;
            let numbers = stored.iter();
            numbers.map(|number| number.unwrap_or(inherited)).collect()
        }
        _ => return Ok(column),
    };
    Ok(Arc::new(Int64Array::from(values)))
}
