//! Thrift's binary protocol, with no schema: so a table that we alter keeps the fields that we do not know.

use std::collections::BTreeMap;
use std::io::{self, Error, ErrorKind};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt};

const VERSION: u32 = 0x8001_0000;
const CALL: u32 = 1;
const REPLY: u32 = 2;
const EXCEPTION: u32 = 3;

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

/// A table of 10,000 columns has about 1 MiB, and is 5 deep.
const MOST_BYTES: u64 = 16 << 20;
const MOST_VALUES: usize = 1 << 20;
const MOST_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Its type, and its bytes.
    Scalar(u8, Vec<u8>),
    Struct(BTreeMap<i16, Value>),
    /// Its type, the types of each item's one or two parts, and those parts in turn.
    Items(u8, Vec<u8>, Vec<Value>),
}

static ABSENT: Value = Value::Struct(BTreeMap::new());

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Scalar(STRING, text.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Scalar(I32, number.to_be_bytes().into())
    }
}

impl From<&BTreeMap<String, String>> for Value {
    fn from(map: &BTreeMap<String, String>) -> Self {
        Self::Items(
            MAP,
            vec![STRING; 2],
            map.iter()
                .flat_map(|(key, value)| [key, value])
                .map(|text| text.as_str().into())
                .collect(),
        )
    }
}

impl Value {
    pub fn of<const N: usize>(fields: [(i16, Self); N]) -> Self {
        Self::Struct(fields.into())
    }

    /// An empty one is a list of structs.
    pub fn list(items: &[Self]) -> Self {
        Self::Items(
            LIST,
            vec![items.first().map_or(STRUCT, Self::kind)],
            items.to_vec(),
        )
    }

    pub fn items(&self) -> &[Self] {
        if let Self::Items(LIST, _, items) = self {
            items
        } else {
            &[]
        }
    }

    /// An empty struct if it is absent.
    pub fn field(&self, id: i16) -> &Self {
        self.fields()
            .find(|(own, _)| **own == id)
            .map_or(&ABSENT, |(_, value)| value)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&i16, &Self)> {
        if let Self::Struct(fields) = self {
            Some(fields)
        } else {
            None
        }
        .into_iter()
        .flatten()
    }

    pub fn with(mut self, id: i16, value: Self) -> Self {
        if let Self::Struct(fields) = &mut self {
            fields.insert(id, value);
        }
        self
    }

    pub fn text(&self) -> Option<String> {
        if let Self::Scalar(STRING, bytes) = self {
            Some(String::from_utf8_lossy(bytes).into_owned())
        } else {
            None
        }
    }

    pub fn texts(&self) -> BTreeMap<String, String> {
        let Self::Items(MAP, _, parts) = self else {
            return BTreeMap::new();
        };
        parts
            .as_chunks()
            .0
            .iter()
            .filter_map(|[key, value]| key.text().zip(value.text()))
            .collect()
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Scalar(kind, _) | Self::Items(kind, ..) => *kind,
            Self::Struct(_) => STRUCT,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Scalar(STRING, bytes) => {
                out.extend((bytes.len() as u32).to_be_bytes().iter().chain(bytes))
            }
            Self::Scalar(_, bytes) => out.extend(bytes),
            Self::Struct(fields) => {
                for (id, value) in fields {
                    out.push(value.kind());
                    out.extend(id.to_be_bytes());
                    value.write(out);
                }
                out.push(STOP);
            }
            Self::Items(_, kinds, parts) => {
                out.extend(
                    kinds
                        .iter()
                        .chain(&((parts.len() / kinds.len()) as u32).to_be_bytes()),
                );
                parts.iter().for_each(|part| part.write(out));
            }
        }
    }
}

pub fn call(method: &str, arguments: &Value) -> Vec<u8> {
    let mut message = Vec::from((VERSION | CALL).to_be_bytes());
    [&method.into(), &0.into(), arguments]
        .into_iter()
        .for_each(|part: &Value| part.write(&mut message));
    message
}

fn invalid(problem: &str) -> Error {
    Error::new(ErrorKind::InvalidData, problem)
}

struct Reader<R> {
    input: R,
    values_left: usize,
}

impl<R: AsyncRead + Unpin + Send> Reader<R> {
    /// It holds no more than has come, whatever `size` says.
    async fn bytes(&mut self, size: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = (&mut self.input).take(size).read_to_end(&mut bytes).await?;
        if read as u64 == size {
            Ok(bytes)
        } else {
            Err(invalid("its answer is cut short, or past 16 MiB"))
        }
    }

    fn value(&mut self, kind: u8, depth: usize) -> BoxFuture<'_, io::Result<Value>> {
        async move {
            let too_much = || invalid("its answer has too many values, or nests too deeply");
            self.values_left = self
                .values_left
                .checked_sub(1)
                .filter(|_| depth < MOST_DEPTH)
                .ok_or_else(too_much)?;
            let size = match kind {
                BOOL | BYTE => 1,
                I16 => 2,
                I32 => 4,
                I64 | DOUBLE => 8,
                STRING => self.input.read_u32().await?.into(),
                STRUCT => {
                    let mut fields = BTreeMap::new();
                    while let kind @ 1.. = self.input.read_u8().await? {
                        fields.insert(
                            self.input.read_i16().await?,
                            self.value(kind, depth + 1).await?,
                        );
                    }
                    return Ok(Value::Struct(fields));
                }
                MAP | SET | LIST => {
                    let (kinds, mut parts) = (
                        self.bytes(if kind == MAP { 2 } else { 1 }).await?,
                        Vec::new(),
                    );
                    for _ in 0..self.input.read_u32().await? {
                        for kind in &kinds {
                            parts.push(self.value(*kind, depth + 1).await?);
                        }
                    }
                    return Ok(Value::Items(kind, kinds, parts));
                }
                _ => return Err(invalid("its answer is not Thrift")),
            };
            Ok(Value::Scalar(kind, self.bytes(size).await?))
        }
        .boxed()
    }
}

/// A struct whose field 0 is what the method returns, and whose others are what it may throw.
pub async fn read_reply(input: impl AsyncRead + Unpin + Send) -> io::Result<Value> {
    let mut reader = Reader {
        input: input.take(MOST_BYTES),
        values_left: MOST_VALUES,
    };
    let kind = reader.input.read_u32().await? ^ VERSION;
    if !matches!(kind, REPLY | EXCEPTION) {
        return Err(invalid("its answer is not Thrift's binary protocol"));
    }
    let (_method, _sequence) = (reader.value(STRING, 0).await?, reader.value(I32, 0).await?);
    let reply = reader.value(STRUCT, 0).await?;
    if kind == REPLY {
        Ok(reply)
    } else {
        Err(Error::other(reply.field(1).text().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply_with(body: &Value) -> Vec<u8> {
        let mut reply = call("m", body);
        reply[3] = REPLY as u8;
        reply
    }

    #[tokio::test]
    async fn no_cut_size_or_depth_passes_for_a_reply() {
        let map = BTreeMap::from([("k".to_owned(), "v".to_owned())]);
        let body = Value::of([(
            0,
            Value::list(&[Value::of([(9, (&map).into()), (-1, 7.into())])]),
        )]);
        let whole = reply_with(&body);
        assert_eq!(read_reply(whole.as_slice()).await.unwrap(), body);
        for end in 0..whole.len() {
            assert!(read_reply(&whole[..end]).await.is_err());
        }
        let start = &reply_with(&ABSENT)[..13];
        for endless in [
            &[STRING, 0, 1, 255, 255, 255, 255][..],
            &[LIST, 0, 1, STRUCT, 255, 255, 255, 255],
            &[STRUCT, 0, 1].repeat(99),
        ] {
            let error = read_reply(
                [start, endless]
                    .concat()
                    .as_slice()
                    .chain(tokio::io::repeat(0)),
            )
            .await
            .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidData);
        }
    }
}
