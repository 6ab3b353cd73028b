//! Decodes the actions in a Parquet checkpoint or sidecar.

use std::sync::Arc;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::{Type, TypePtr};

use super::span::rows_of;
use crate::common::Error;
use crate::common::location::Location;
use crate::common::parquet_panics::decode_parquet;
use crate::delta::{Action, Detail, damaged};

const PATH_FIELDS: [&str; 4] = ["path", "size", "deletionTimestamp", "deletionVector"];

type Actions = Box<dyn Iterator<Item = Result<Action, Error>> + Send>;

pub struct Reader {
    file: Location,
    parquet: SerializedFileReader<Bytes>,
}

/// A group with these of its fields. `None` if that leaves none.
fn with_fields(group: &Type, keep: impl Fn(&TypePtr) -> Option<TypePtr>) -> Option<Type> {
    let fields: Vec<TypePtr> = group
        .is_group()
        .then(|| group.get_fields())?
        .iter()
        .filter_map(keep)
        .collect();
    (!fields.is_empty()).then(|| Type::GroupType {
        basic_info: group.get_basic_info().clone(),
        fields,
    })
}

/// The columns whose types follow the table's schema are left out.
fn wanted_of_action(action: &Type, detail: Detail) -> Option<Type> {
    let is_cut_to_paths = detail == Detail::Paths && matches!(action.name(), "add" | "remove");
    with_fields(action, |field| match field.name() {
        name if is_cut_to_paths && !PATH_FIELDS.contains(&name) => None,
        "partitionValues_parsed" => None,
        "stats_parsed" => with_fields(field, |stat| {
            (stat.name() == "numRecords").then(|| stat.clone())
        })
        .map(Arc::new),
        _ => Some(field.clone()),
    })
}

impl Reader {
    pub fn open(file: Location, content: Bytes) -> Result<Self, Error> {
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

    /// Row group by row group, and within each kind by kind.
    pub fn actions(self, wants: impl Fn(&str) -> bool, detail: Detail) -> Actions {
        let kinds = self
            .schema()
            .get_fields()
            .iter()
            .filter(|kind| wants(kind.name()));
        let kinds: Vec<TypePtr> = kinds
            .filter_map(|kind| wanted_of_action(kind, detail))
            .map(Arc::new)
            .collect();
        let parts = (0..self.parquet.num_row_groups())
            .flat_map(move |group| std::iter::repeat(group).zip(kinds.clone()));
        Box::new(parts.flat_map(move |(group, kind)| self.actions_of(group, &kind)))
    }

    fn actions_of(&self, group: usize, kind: &TypePtr) -> Actions {
        let file = self.file.clone();
        let mut rows =
            match decode_parquet(|| rows_of(self.parquet.get_row_group(group)?.as_ref(), kind)) {
                Ok(rows) => rows.into_iter().flatten(),
                Err(error) => return Box::new(std::iter::once(Err(damaged(&file, error)))),
            };
        let is_other = |row: &Row| {
            row.get_column_iter()
                .all(|(_, field)| matches!(field, Field::Null))
        };
        Box::new(std::iter::from_fn(move || {
            let next = || {
                let row = rows.find(|row| !row.as_ref().is_ok_and(is_other));
                row.map(|row| row.map(|row| row.to_json_value()))
                    .transpose()
            };
            let json = decode_parquet(next)
                .transpose()?
                .map_err(|error| damaged(&file, error));
            Some(json.and_then(|json| {
                serde_json::from_value(json).map_err(|error| damaged(&file, error))
            }))
        }))
    }
}
