//! Thrift's binary protocol.
//!
//! Values are read and written without a schema. A table that Lakewarden alters therefore keeps the
//! fields that Lakewarden does not know.

use std::collections::BTreeMap;
use std::io::{self, Error, ErrorKind};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt};

// A message starts with the protocol's version, combined with one of the message types.
const VERSION: u32 = 0x8001_0000;
const CALL: u32 = 1;
const REPLY: u32 = 2;
const EXCEPTION: u32 = 3;

/// Each connection carries one call, so the sequence id never has to change.
const SEQUENCE_ID: i32 = 0;
/// The field of a `TApplicationException` that holds its message.
const APPLICATION_EXCEPTION_MESSAGE: i16 = 1;

// These are the type ids of values.
const STOP: u8 = 0;
const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

// These limit a reply. A table with 10,000 columns takes about 1 MiB, and is 5 levels deep.
const MAX_BYTES: u64 = 16 << 20;
const MAX_VALUES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A boolean, a number or a string.
    Scalar {
        type_id: u8,
        bytes: Vec<u8>,
    },
    Struct(BTreeMap<i16, Value>),
    /// A list, a set or a map.
    Container {
        type_id: u8,
        /// The type of the elements. A map has two: that of its keys and that of its values.
        element_types: Vec<u8>,
        /// In a map, keys and values alternate.
        elements: Vec<Value>,
    },
}

static EMPTY_STRUCT: Value = Value::Struct(BTreeMap::new());

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Scalar {
            type_id: STRING,
            bytes: text.into(),
        }
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Scalar {
            type_id: I32,
            bytes: number.to_be_bytes().into(),
        }
    }
}

impl From<&BTreeMap<String, String>> for Value {
    fn from(map: &BTreeMap<String, String>) -> Self {
        Self::Container {
            type_id: MAP,
            element_types: vec![STRING, STRING],
            elements: map
                .iter()
                .flat_map(|(key, value)| [key, value])
                .map(|text| text.as_str().into())
                .collect(),
        }
    }
}

impl Value {
    pub fn structure<const N: usize>(fields: [(i16, Self); N]) -> Self {
        Self::Struct(fields.into())
    }

    /// Builds a list. An empty list is declared as a list of structs.
    pub fn list(items: &[Self]) -> Self {
        Self::Container {
            type_id: LIST,
            element_types: vec![items.first().map_or(STRUCT, Self::type_id)],
            elements: items.to_vec(),
        }
    }

    /// Returns the items of a list. Any other value has none.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Container {
                type_id: LIST,
                elements,
                ..
            } => elements,
            _ => &[],
        }
    }

    /// Returns a field of a struct, or an empty struct if there is no such field.
    pub fn field(&self, id: i16) -> &Self {
        match self {
            Self::Struct(fields) => fields.get(&id).unwrap_or(&EMPTY_STRUCT),
            _ => &EMPTY_STRUCT,
        }
    }

    /// Returns the fields of a struct. Any other value has none.
    pub fn fields(&self) -> impl Iterator<Item = (&i16, &Self)> {
        let fields = match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        };
        fields.into_iter().flatten()
    }

    pub fn with_field(mut self, id: i16, value: Self) -> Self {
        if let Self::Struct(fields) = &mut self {
            fields.insert(id, value);
        }
        self
    }

    pub fn long(&self) -> Option<i64> {
        match self {
            Self::Scalar {
                type_id: I64,
                bytes,
            } => Some(i64::from_be_bytes(*bytes.first_chunk()?)),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<String> {
        match self {
            Self::Scalar {
                type_id: STRING,
                bytes,
            } => Some(String::from_utf8_lossy(bytes).into_owned()),
            _ => None,
        }
    }

    /// Returns the entries of a map from strings to strings. Any other value has none.
    pub fn text_map(&self) -> BTreeMap<String, String> {
        let Self::Container {
            type_id: MAP,
            elements,
            ..
        } = self
        else {
            return BTreeMap::new();
        };
        let (entries, _) = elements.as_chunks();
        entries
            .iter()
            .filter_map(|[key, value]| key.text().zip(value.text()))
            .collect()
    }

    fn type_id(&self) -> u8 {
        match self {
            Self::Scalar { type_id, .. } | Self::Container { type_id, .. } => *type_id,
            Self::Struct(_) => STRUCT,
        }
    }

    fn write(&self, output: &mut Vec<u8>) {
        match self {
            Self::Scalar { type_id, bytes } => {
                if *type_id == STRING {
                    output.extend((bytes.len() as u32).to_be_bytes());
                }
                output.extend(bytes);
            }
            Self::Struct(fields) => {
                for (id, value) in fields {
                    output.push(value.type_id());
                    output.extend(id.to_be_bytes());
                    value.write(output);
                }
                output.push(STOP);
            }
            Self::Container {
                element_types,
                elements,
                ..
            } => {
                let size = (elements.len() / element_types.len()) as u32;
                output.extend(element_types);
                output.extend(size.to_be_bytes());
                for element in elements {
                    element.write(output);
                }
            }
        }
    }
}

pub fn encode_call(method: &str, arguments: &Value) -> Vec<u8> {
    let mut message = Vec::from((VERSION | CALL).to_be_bytes());
    Value::from(method).write(&mut message);
    Value::from(SEQUENCE_ID).write(&mut message);
    arguments.write(&mut message);
    message
}

fn invalid_data(problem: &str) -> Error {
    Error::new(ErrorKind::InvalidData, problem)
}

struct Reader<R> {
    input: R,
    values_left: usize,
}

impl<R: AsyncRead + Unpin + Send> Reader<R> {
    /// Reads `size` bytes. Memory is allocated as they arrive, since `size` comes from the server.
    async fn read_bytes(&mut self, size: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = (&mut self.input).take(size).read_to_end(&mut bytes).await?;
        if read as u64 != size {
            return Err(invalid_data(
                "the reply is truncated, or larger than 16 MiB",
            ));
        }
        Ok(bytes)
    }

    fn read_value(&mut self, type_id: u8, depth: usize) -> BoxFuture<'_, io::Result<Value>> {
        async move {
            if self.values_left == 0 || depth >= MAX_DEPTH {
                return Err(invalid_data(
                    "the reply has too many values, or is nested too deeply",
                ));
            }
            self.values_left -= 1;
            let size = match type_id {
                BOOL | BYTE => 1,
                I16 => 2,
                I32 => 4,
                I64 | DOUBLE => 8,
                STRING => self.input.read_u32().await?.into(),
                STRUCT => return self.read_struct(depth).await,
                MAP | SET | LIST => return self.read_container(type_id, depth).await,
                _ => return Err(invalid_data("the reply is not Thrift")),
            };
            let bytes = self.read_bytes(size).await?;
            Ok(Value::Scalar { type_id, bytes })
        }
        .boxed()
    }

    async fn read_struct(&mut self, depth: usize) -> io::Result<Value> {
        let mut fields = BTreeMap::new();
        loop {
            let type_id = self.input.read_u8().await?;
            if type_id == STOP {
                return Ok(Value::Struct(fields));
            }
            let id = self.input.read_i16().await?;
            fields.insert(id, self.read_value(type_id, depth + 1).await?);
        }
    }

    async fn read_container(&mut self, type_id: u8, depth: usize) -> io::Result<Value> {
        let type_count = if type_id == MAP { 2 } else { 1 };
        let element_types = self.read_bytes(type_count).await?;
        let size = self.input.read_u32().await?;
        let mut elements = Vec::new();
        for _ in 0..size {
            for element_type in &element_types {
                elements.push(self.read_value(*element_type, depth + 1).await?);
            }
        }
        Ok(Value::Container {
            type_id,
            element_types,
            elements,
        })
    }
}

/// Reads a reply. It is a struct that holds either the method's result or one of its exceptions.
pub async fn read_reply(input: impl AsyncRead + Unpin + Send) -> io::Result<Value> {
    let mut reader = Reader {
        input: input.take(MAX_BYTES),
        values_left: MAX_VALUES,
    };
    let message_type = reader.input.read_u32().await? ^ VERSION;
    if !matches!(message_type, REPLY | EXCEPTION) {
        return Err(invalid_data("the reply is not in Thrift's binary protocol"));
    }
    let _method = reader.read_value(STRING, 0).await?;
    let _sequence_id = reader.read_value(I32, 0).await?;
    let body = reader.read_value(STRUCT, 0).await?;
    if message_type == EXCEPTION {
        let message = body.field(APPLICATION_EXCEPTION_MESSAGE).text();
        return Err(Error::other(message.unwrap_or_default()));
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_reply(body: &Value) -> Vec<u8> {
        let mut reply = encode_call("m", body);
        reply[3] = REPLY as u8;
        reply
    }

    #[tokio::test]
    async fn a_truncated_reply_is_an_error() {
        let map = BTreeMap::from([("k".to_owned(), "v".to_owned())]);
        let item = Value::structure([(9, (&map).into()), (-1, 7.into())]);
        let body = Value::structure([(0, Value::list(&[item]))]);
        let reply = encode_reply(&body);
        assert_eq!(read_reply(reply.as_slice()).await.unwrap(), body);
        for end in 0..reply.len() {
            assert!(read_reply(&reply[..end]).await.is_err());
        }
    }

    #[tokio::test]
    async fn a_reply_that_is_too_large_or_too_deep_is_an_error() {
        let mut header = encode_reply(&EMPTY_STRUCT);
        assert_eq!(header.pop(), Some(STOP));
        for body in [
            &[STRING, 0, 1, 255, 255, 255, 255][..],
            &[LIST, 0, 1, STRUCT, 255, 255, 255, 255],
            &[STRUCT, 0, 1].repeat(99),
        ] {
            let start = [header.as_slice(), body].concat();
            let endless_reply = start.as_slice().chain(tokio::io::repeat(0));
            let error = read_reply(endless_reply).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidData);
        }
    }
}
