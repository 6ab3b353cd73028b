//! Builds SQL statements for SQLite and PostgreSQL.
//!
//! Only `&'static str` can be appended to a statement's text, and every value is a bound parameter.
//! That rules out SQL injection.

use std::fmt::Write;

use super::unit::ColumnValue;
use super::{Column, ColumnType, Comparison, Filter, MetadataType, Unit, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// The value of a bound parameter. Even a null has a type, because PostgreSQL requires one.
pub enum Parameter {
    Text(Option<String>),
    Integer(Option<i64>),
    TextArray(Vec<Option<String>>),
    IntegerArray(Vec<Option<i64>>),
}

impl Parameter {
    fn scalar(column: Column, value: Option<Value>) -> Self {
        match column.column_type() {
            ColumnType::Integer => Self::Integer(ColumnValue::from_value(value)),
            ColumnType::Text | ColumnType::Json => Self::Text(ColumnValue::from_value(value)),
        }
    }

    fn array(column: Column, values: impl Iterator<Item = Option<Value>>) -> Self {
        match column.column_type() {
            ColumnType::Integer => {
                Self::IntegerArray(values.map(ColumnValue::from_value).collect())
            }
            ColumnType::Text | ColumnType::Json => {
                Self::TextArray(values.map(ColumnValue::from_value).collect())
            }
        }
    }
}

pub struct Statement {
    dialect: Dialect,
    pub text: String,
    pub parameters: Vec<Parameter>,
}

impl Statement {
    pub fn new(dialect: Dialect, start: &'static str) -> Self {
        Self {
            dialect,
            text: start.to_owned(),
            parameters: Vec::new(),
        }
    }

    /// Appends a space and `sql`.
    pub fn push(&mut self, sql: &'static str) -> &mut Self {
        self.text.extend([" ", sql]);
        self
    }

    /// Appends a list of column names. They are quoted, because one of them is the keyword
    /// `column`.
    pub fn push_columns(&mut self, columns: impl IntoIterator<Item = Column>) -> &mut Self {
        self.push_list(columns, |sql, column| {
            sql.text.extend([" \"", column.name(), "\""]);
        })
    }

    /// Appends a placeholder, and binds `value` to it.
    pub fn push_value(&mut self, value: Value) -> &mut Self {
        self.push_parameter(match value {
            Value::Text(text) => Parameter::Text(Some(text)),
            Value::Integer(number) => Parameter::Integer(Some(number)),
        })
    }

    /// Appends the `FROM` and `WHERE` clauses that select the units of `kind` that match `filter`.
    pub fn push_from_where(&mut self, kind: MetadataType, filter: &Filter) -> &mut Self {
        self.push("FROM")
            .push(kind.table())
            .push("WHERE")
            .push_condition(kind, filter)
    }

    /// Appends everything that follows `INSERT INTO` in a statement that inserts `units`.
    pub fn push_insert_rows(&mut self, kind: MetadataType, units: &[&Unit]) -> &mut Self {
        let columns: Vec<Column> = kind.columns().collect();
        self.push(kind.table())
            .push("(")
            .push_columns(kind.columns())
            .push(")");
        match self.dialect {
            Dialect::Sqlite => self.push("VALUES").push_list(units, |sql, unit| {
                sql.push("(");
                sql.push_list(&columns, |sql, column| {
                    sql.push_parameter(Parameter::scalar(*column, unit.get(*column)));
                });
                sql.push(")");
            }),
            // PostgreSQL receives one array for each column.
            Dialect::Postgres => {
                self.push("SELECT * FROM unnest(");
                self.push_list(columns, |sql, column| {
                    let values = units.iter().map(|unit| unit.get(column));
                    sql.push_parameter(Parameter::array(column, values));
                });
                self.push(")")
            }
        }
    }

    /// Appends `filter`, in parentheses, as a condition on the SQL table of `kind`. A test of a
    /// column that this table lacks becomes a constant, as [`Filter`] describes.
    fn push_condition(&mut self, kind: MetadataType, filter: &Filter) -> &mut Self {
        self.push("(");
        match filter {
            Filter::Compare(column, Comparison::NotEqual, _)
            | Filter::NotIn(column, _)
            | Filter::IsNull(column)
                if !column.is_in(kind) =>
            {
                self.push("TRUE")
            }
            Filter::Compare(column, ..) | Filter::In(column, _) | Filter::IsNotNull(column)
                if !column.is_in(kind) =>
            {
                self.push("FALSE")
            }
            Filter::All => self.push("TRUE"),
            Filter::Compare(column, comparison, value) => self
                .push_columns([*column])
                .push(comparison.symbol())
                .push_value(value.clone()),
            Filter::In(column, values) => self.push_in(*column, values),
            Filter::NotIn(column, values) => self.push("NOT (").push_in(*column, values).push(")"),
            Filter::IsNull(column) => self.push_columns([*column]).push("IS NULL"),
            Filter::IsNotNull(column) => self.push_columns([*column]).push("IS NOT NULL"),
            Filter::Not(inner) => self.push("NOT").push_condition(kind, inner),
            Filter::And(filters) if filters.is_empty() => self.push("TRUE"),
            Filter::Or(filters) if filters.is_empty() => self.push("FALSE"),
            Filter::And(filters) => self.push_joined(kind, filters, "AND"),
            Filter::Or(filters) => self.push_joined(kind, filters, "OR"),
        };
        self.push(")")
    }

    /// Appends the conditions with `operator` between them. They are nested as a balanced tree,
    /// because SQLite rejects a flat chain of 1,000 terms as too deep.
    fn push_joined(
        &mut self,
        kind: MetadataType,
        filters: &[Filter],
        operator: &'static str,
    ) -> &mut Self {
        match filters {
            [] => self,
            [only] => self.push_condition(kind, only),
            _ => {
                let (left, right) = filters.split_at(filters.len() / 2);
                self.push("(")
                    .push_joined(kind, left, operator)
                    .push(operator)
                    .push_joined(kind, right, operator)
                    .push(")")
            }
        }
    }

    /// Appends a test of whether `column` has one of `values`. The whole list is bound as a single
    /// parameter, so the limit on the number of parameters does not restrict its length.
    fn push_in(&mut self, column: Column, values: &[Value]) -> &mut Self {
        self.push_columns([column]);
        match self.dialect {
            Dialect::Sqlite => {
                let json = serde_json::json!(values).to_string();
                self.push("IN (SELECT value FROM json_each(")
                    .push_value(json.into())
                    .push("))")
            }
            Dialect::Postgres => self
                .push("= ANY(")
                .push_parameter(Parameter::array(column, values.iter().cloned().map(Some)))
                .push(")"),
        }
    }

    /// Calls `push_item` for each item, and appends commas between them.
    fn push_list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut push_item: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.text.push(',');
            }
            push_item(self, item);
        }
        self
    }

    fn push_parameter(&mut self, parameter: Parameter) -> &mut Self {
        self.parameters.push(parameter);
        match self.dialect {
            // SQLite finds a numbered parameter by a linear search, which is slow for thousands.
            Dialect::Sqlite => self.text.push_str(" ?"),
            Dialect::Postgres => _ = write!(self.text, " ${}", self.parameters.len()),
        }
        self
    }
}
