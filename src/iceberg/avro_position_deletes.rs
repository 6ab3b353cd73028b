//! Decodes the rows of a position delete file in Avro.

use super::field_ids::position_delete::{FILE_PATH, POS};
use super::{FormatError, avro};
use crate::common::location::Location;
use crate::common::{Error, limits};

/// Calls `visit` with the path and the position of each row of `content`, which was read from
/// `file`. This is the [`AvroDecoder`](crate::data::deletes::AvroDecoder) for Iceberg tables.
pub fn decode(
    file: &Location,
    content: &[u8],
    visit: &mut dyn FnMut(&str, i64),
) -> Result<(), Error> {
    visit_rows(content, visit).map_err(|problem| problem.in_file(file))
}

fn visit_rows(content: &[u8], visit: &mut dyn FnMut(&str, i64)) -> Result<(), FormatError> {
    avro::check_records(content, limits::DELETE_ROWS)?;
    avro::scan(content, [&[FILE_PATH], &[POS]], |row| {
        let [avro::Value::Bytes(path), avro::Value::Integer(position)] = row else {
            return Err(FormatError::damaged("a row lacks its file_path or its pos"));
        };
        let path = str::from_utf8(path).map_err(FormatError::damaged)?;
        visit(path, position);
        Ok(())
    })
}
