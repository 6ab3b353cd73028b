//! The spans that tell a reader of the log which run and which table a line is about.

use tracing::{Span, info_span};

use crate::api::TableSpec;
use crate::catalog::Connection;
use crate::common::urls::hide_credentials_in_text;

pub fn run_span(name: &str, connection: &Connection, table: &TableSpec) -> Span {
    info_span!("run", run = %name, table = %table_name(connection, table))
}

pub fn survey_span(connection: &Connection, table: &TableSpec) -> Span {
    info_span!("survey", table = %table_name(connection, table))
}

/// Returns the table's identifier or location. It is redacted, because a location is a URL.
fn table_name(connection: &Connection, table: &TableSpec) -> String {
    let name = table.identifier.as_deref().or(table.location.as_deref());
    hide_credentials_in_text(&connection.redact(name.unwrap_or_default()))
}
