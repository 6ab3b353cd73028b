//! Decodes the actions in a Parquet checkpoint or sidecar.

use std::sync::Arc;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::{Type, TypePtr};

use super::row_range::read_rows_of_kind;
use crate::common::Error;
use crate::common::location::Location;
use crate::common::parquet_panics::decode_parquet;
use crate::delta::{Action, ActionProjection, damaged};

const PATH_FIELDS: [&str; 4] = ["path", "size", "deletionTimestamp", "deletionVector"];

type Actions = Box<dyn Iterator<Item = Result<Action, Error>> + Send>;

pub struct Reader {
    file: Location,
    parquet: SerializedFileReader<Bytes>,
}

/// Returns the group with the fields that `keep` returns, or `None` if there are none.
fn project_group(group: &Type, keep: impl Fn(&TypePtr) -> Option<TypePtr>) -> Option<Type> {
    if !group.is_group() {
        return None;
    }
    let fields: Vec<TypePtr> = group.get_fields().iter().filter_map(keep).collect();
    if fields.is_empty() {
        return None;
    }
    Some(Type::GroupType {
        basic_info: group.get_basic_info().clone(),
        fields,
    })
}

/// Returns the columns to read for one kind of action. Columns whose types depend on the table's
/// schema are always left out.
fn project_action(action: &Type, detail: ActionProjection) -> Option<Type> {
    let is_paths_only =
        detail == ActionProjection::Paths && matches!(action.name(), "add" | "remove");
    project_group(action, |field| match field.name() {
        name if is_paths_only && !PATH_FIELDS.contains(&name) => None,
        "partitionValues_parsed" => None,
        "stats_parsed" => project_group(field, |stat| {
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

    /// Returns the kinds of action for which the file has a column.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.schema().get_fields().iter().map(|field| field.name())
    }

    /// Returns the actions of the wanted kinds. They are ordered by row group and then by kind, and
    /// not by row.
    pub fn actions(self, is_wanted: impl Fn(&str) -> bool, detail: ActionProjection) -> Actions {
        let kinds = self
            .schema()
            .get_fields()
            .iter()
            .filter(|kind| is_wanted(kind.name()));
        let kinds: Vec<TypePtr> = kinds
            .filter_map(|kind| project_action(kind, detail))
            .map(Arc::new)
            .collect();
        let parts = (0..self.parquet.num_row_groups())
            .flat_map(move |group| std::iter::repeat(group).zip(kinds.clone()));
        Box::new(parts.flat_map(move |(group, kind)| self.actions_of(group, &kind)))
    }

    fn actions_of(&self, group: usize, kind: &TypePtr) -> Actions {
        let file = self.file.clone();
        let mut rows = match decode_parquet(|| {
            read_rows_of_kind(self.parquet.get_row_group(group)?.as_ref(), kind)
        }) {
            Ok(rows) => rows.into_iter().flatten(),
            Err(error) => return Box::new(std::iter::once(Err(damaged(&file, error)))),
        };
        let is_other_kind = |row: &Row| {
            row.get_column_iter()
                .all(|(_, field)| matches!(field, Field::Null))
        };
        Box::new(std::iter::from_fn(move || {
            let next = || {
                let row = rows.find(|row| !row.as_ref().is_ok_and(is_other_kind));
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
