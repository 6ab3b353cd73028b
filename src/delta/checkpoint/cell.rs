//! Deserialises one value of an Arrow array as if it were JSON, so that the rows of a checkpoint
//! become the same types as the lines of a commit.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_schema::DataType;
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub array: &'a dyn Array,
    pub row: usize,
}

impl<'a> Cell<'a> {
    pub fn is_null(self) -> bool {
        self.array.is_null(self.row) || self.array.data_type().is_null()
    }

    /// Returns the fields of a struct that are not null, and nothing for a value of another type.
    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let structs = self.array.as_struct_opt().into_iter();
        let members = structs.flat_map(|structs| structs.fields().iter().zip(structs.columns()));
        members
            .map(move |(field, array)| (field.name().as_str(), Self::at(array, self.row)))
            .filter(|(_, member)| !member.is_null())
    }

    pub fn at(array: &'a dyn Array, row: usize) -> Self {
        Self { array, row }
    }

    /// Returns the positions of the elements of a list, or of the entries of a map.
    fn children(self, offsets: &[i32]) -> std::ops::Range<usize> {
        offsets[self.row] as usize..offsets[self.row + 1] as usize
    }
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { array, row } = self;
        match array.data_type() {
            _ if self.is_null() => visitor.visit_unit(),
            DataType::Boolean => visitor.visit_bool(array.as_boolean().value(row)),
            DataType::Int32 => visitor.visit_i32(array.as_primitive::<Int32Type>().value(row)),
            DataType::Int64 => visitor.visit_i64(array.as_primitive::<Int64Type>().value(row)),
            DataType::Utf8 => visitor.visit_borrowed_str(array.as_string::<i32>().value(row)),
            DataType::Binary => {
                let text = str::from_utf8(array.as_binary::<i32>().value(row));
                visitor.visit_borrowed_str(text.map_err(Error::custom)?)
            }
            DataType::Struct(_) => visitor.visit_map(MapDeserializer::new(self.members())),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                let positions = self.children(lists.value_offsets());
                let elements = positions.map(|position| Self::at(lists.values(), position));
                visitor.visit_seq(SeqDeserializer::new(elements))
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                let entries = self.children(maps.value_offsets()).map(|position| {
                    let key = Self::at(maps.keys(), position);
                    (key, Self::at(maps.values(), position))
                });
                visitor.visit_map(MapDeserializer::new(entries))
            }
            // No field that the protocol defines has another type.
            _ => visitor.visit_unit(),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for Cell<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
