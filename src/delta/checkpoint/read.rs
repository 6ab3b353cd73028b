use std::sync::Arc;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::schema::types::{Type, TypePtr};

use crate::api::Failure;
use crate::api::location::Location;
use crate::containment::decode_parquet;
use crate::delta::{Action, Detail, damaged};

pub struct Reader {
    file: Location,
    parquet: SerializedFileReader<Bytes>,
}

/// A group with these of its fields. `None` if that leaves none.
fn with_fields(group: &Type, keep: impl Fn(&TypePtr) -> Option<TypePtr>) -> Option<Type> {
    let fields: Vec<TypePtr> = group.is_group().then(|| group.get_fields())?.iter().filter_map(keep).collect();
    (!fields.is_empty()).then(|| Type::GroupType { basic_info: group.get_basic_info().clone(), fields })
}

/// The columns whose types follow the table's schema are left out.
fn wanted_of_action(action: &Type, detail: Detail) -> Option<Type> {
    with_fields(action, |field| match field.name() {
        "stats" | "stats_parsed" | "partitionValues" | "tags" if detail == Detail::Paths => None,
        "partitionValues_parsed" => None,
        "stats_parsed" => with_fields(field, |stat| (stat.name() == "numRecords").then(|| stat.clone())).map(Arc::new),
        _ => Some(field.clone()),
    })
}

impl Reader {
    pub fn open(file: Location, content: Bytes) -> Result<Self, Failure> {
        decode_parquet(|| SerializedFileReader::new(content))
            .map_err(|error| damaged(&file, error))
            .map(|parquet| Self { file, parquet })
    }

    fn schema(&self) -> &Type {
        self.parquet.metadata().file_metadata().schema()
    }

    /// The kinds of action that it has a column for.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.schema().get_fields().iter().map(|field| field.name())
    }

    pub fn actions<F: Fn(&str) -> bool>(
        self,
        wants: F,
        detail: Detail,
    ) -> Result<Box<dyn Iterator<Item = Result<Action, Failure>> + Send>, Failure> {
        let wanted = |kind: &TypePtr| wanted_of_action(kind, detail).filter(|_| wants(kind.name())).map(Arc::new);
        let Some(columns) = with_fields(self.schema(), wanted) else { return Ok(Box::new(std::iter::empty())) };
        let Self { file, parquet } = self;
        let rows = decode_parquet(|| RowIter::from_file_into(Box::new(parquet)).project(Some(columns)));
        let mut rows = rows.map_err(|error| damaged(&file, error))?;
        Ok(Box::new(std::iter::from_fn(move || {
            let row =
                decode_parquet(|| rows.next().map(|row| row.map(|row| row.to_json_value())).transpose()).transpose()?;
            Some(
                row.map_err(|error| damaged(&file, error))
                    .and_then(|json| serde_json::from_value(json).map_err(|error| damaged(&file, error))),
            )
        })))
    }
}
