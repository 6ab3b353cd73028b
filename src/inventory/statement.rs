//! SQL for either database. Its text takes only our own constants: every value is bound.

use std::fmt::Write;

use super::unit::Field;
use super::{Column, Comparison, Filter, MetadataType, Shape, Unit, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// PostgreSQL wants to know the type even of a null.
pub enum Bound {
    Text(Option<String>),
    Integer(Option<i64>),
    Texts(Vec<Option<String>>),
    Integers(Vec<Option<i64>>),
}

impl Bound {
    fn one(column: Column, value: Option<Value>) -> Self {
        match column.shape() {
            Shape::Integer => Self::Integer(Field::from_value(value)),
            _ => Self::Text(Field::from_value(value)),
        }
    }

    fn array(column: Column, values: impl Iterator<Item = Option<Value>>) -> Self {
        match column.shape() {
            Shape::Integer => Self::Integers(values.map(Field::from_value).collect()),
            _ => Self::Texts(values.map(Field::from_value).collect()),
        }
    }
}

pub struct Statement {
    dialect: Dialect,
    pub text: String,
    pub values: Vec<Bound>,
}

impl Statement {
    pub fn new(dialect: Dialect, start: &'static str) -> Self {
        Self {
            dialect,
            text: start.to_owned(),
            values: Vec::new(),
        }
    }

    pub fn push(&mut self, sql: &'static str) -> &mut Self {
        self.text.extend([" ", sql]);
        self
    }

    /// Quoted, since `column` is a keyword.
    pub fn columns(&mut self, columns: impl IntoIterator<Item = Column>) -> &mut Self {
        self.list(columns, |sql, column| {
            sql.text.extend([" \"", column.name(), "\""])
        })
    }

    pub fn value(&mut self, value: Value) -> &mut Self {
        self.bind(match value {
            Value::Text(text) => Bound::Text(Some(text)),
            Value::Integer(number) => Bound::Integer(Some(number)),
        })
    }

    /// The list is one value, so it can be of any length.
    pub fn among(&mut self, column: Column, values: &[Value]) -> &mut Self {
        match self.columns([column]).dialect {
            Dialect::Sqlite => {
                let json = serde_json::json!(values).to_string();
                self.push("IN (SELECT value FROM json_each(")
                    .value(json.into())
                    .push("))")
            }
            Dialect::Postgres => self
                .push("= ANY(")
                .bind(Bound::array(column, values.iter().cloned().map(Some)))
                .push(")"),
        }
    }

    pub fn condition(&mut self, filter: &Filter, kind: MetadataType) -> &mut Self {
        filter.write(kind, self);
        self
    }

    pub fn matching(&mut self, kind: MetadataType, filter: &Filter) -> &mut Self {
        self.push("FROM")
            .push(kind.table())
            .push("WHERE")
            .condition(filter, kind)
    }

    /// What follows `INSERT INTO`.
    pub fn rows(&mut self, kind: MetadataType, units: &[&Unit]) -> &mut Self {
        let columns: Vec<Column> = kind.columns().collect();
        match self
            .push(kind.table())
            .push("(")
            .columns(kind.columns())
            .push(")")
            .dialect
        {
            Dialect::Sqlite => self.push("VALUES").list(units, |sql, unit| {
                let cell = |sql: &mut Self, column: &Column| {
                    _ = sql.bind(Bound::one(*column, unit.get(*column)))
                };
                sql.push("(").list(&columns, cell).push(")");
            }),
            Dialect::Postgres => {
                let array =
                    |column| Bound::array(column, units.iter().map(move |unit| unit.get(column)));
                self.push("SELECT * FROM unnest(")
                    .list(columns, |sql, column| _ = sql.bind(array(column)))
                    .push(")")
            }
        }
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            self.text.extend((index > 0).then_some(','));
            write(self, item);
        }
        self
    }

    fn bind(&mut self, value: Bound) -> &mut Self {
        self.values.push(value);
        match self.dialect {
            // SQLite looks a numbered parameter up in a list, which is slow for thousands.
            Dialect::Sqlite => self.text.push_str(" ?"),
            Dialect::Postgres => _ = write!(self.text, " ${}", self.values.len()),
        }
        self
    }
}

impl Filter {
    /// As a condition on the table of `kind`.
    fn write(&self, kind: MetadataType, sql: &mut Statement) {
        sql.push("(");
        match self {
            Self::Compare(column, Comparison::NotEqual, _)
            | Self::NotIn(column, _)
            | Self::IsNull(column)
                if !column.is_in(kind) =>
            {
                sql.push("TRUE")
            }
            Self::Compare(column, ..) | Self::In(column, _) | Self::IsNotNull(column)
                if !column.is_in(kind) =>
            {
                sql.push("FALSE")
            }
            Self::All => sql.push("TRUE"),
            Self::Compare(column, how, value) => {
                sql.columns([*column]).push(how.sign()).value(value.clone())
            }
            Self::In(column, values) => sql.among(*column, values),
            Self::NotIn(column, values) => sql.push("NOT (").among(*column, values).push(")"),
            Self::IsNull(column) => sql.columns([*column]).push("IS NULL"),
            Self::IsNotNull(column) => sql.columns([*column]).push("IS NOT NULL"),
            Self::Not(inner) => sql.push("NOT").condition(inner, kind),
            Self::And(all) => join(all, ("AND", "TRUE"), kind, sql),
            Self::Or(all) => join(all, ("OR", "FALSE"), kind, sql),
        };
        sql.push(")");
    }
}

/// In halves, since SQLite takes a chain of 1,000 for an expression that is too deep.
fn join<'s>(
    filters: &[Filter],
    words @ (operator, if_empty): (&'static str, &'static str),
    kind: MetadataType,
    sql: &'s mut Statement,
) -> &'s mut Statement {
    match filters {
        [] => sql.push(if_empty),
        [only] => sql.condition(only, kind),
        _ => {
            let (left, right) = filters.split_at(filters.len() / 2);
            join(left, words, kind, sql.push("(")).push(operator);
            join(right, words, kind, sql).push(")")
        }
    }
}
