use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};

use crate::cli::arguments::Format;
use crate::inventory::{Column, Comparison, Filter, MetadataType, Shape, Value};

#[derive(Subcommand)]
pub enum Action {
    /// Rank the tables by size, and by their small files
    Summary {
        #[command(flatten)]
        common: Common,
        /// How many tables each ranking has
        #[arg(long, value_name = "N", default_value_t = 20)]
        top: usize,
        /// A data file with fewer bytes is small
        #[arg(long, value_name = "BYTES", default_value_t = 32 << 20, value_parser = clap::value_parser!(i64).range(0..))]
        small_bytes: i64,
    },
    /// Print the units of one kind
    List {
        #[command(flatten)]
        common: Common,
        /// Their kind
        #[arg(long = "type", value_name = "KIND", default_value = "tables", value_parser = kind())]
        kind: MetadataType,
        #[command(flatten)]
        choice: Choice,
        /// Print at most so many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Delete units from the inventory; the lake stays as it is
    #[command(mut_group("Choice", |group| group.required(true)))]
    Delete {
        #[command(flatten)]
        common: Common,
        /// Only units of this kind; may be repeated
        #[arg(long = "type", value_name = "KIND", value_parser = kind())]
        kinds: Vec<MetadataType>,
        #[command(flatten)]
        choice: Choice,
    },
    /// Empty the inventory; the lake stays as it is
    Purge {
        #[command(flatten)]
        common: Common,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Common {
    /// Manifests with a Catalog that has an inventory, and its Secrets
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", num_args = 1.., required_unless_present = "uri")]
    pub files: Vec<PathBuf>,
    /// Or the database itself: a SQLite file, or postgresql://user@host/database with PGPASSWORD
    #[arg(long, conflicts_with = "files")]
    pub uri: Option<String>,
    /// How to print the answer
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
pub struct Choice {
    /// Only this table, by its identifier or location
    #[arg(long, value_name = "TABLE")]
    pub table: Option<String>,
    /// Only units that pass this, such as size_bytes<1024 or "owner is null"; may be repeated
    #[arg(long = "where", value_name = "TEST", value_parser = test)]
    pub tests: Vec<(Column, Filter)>,
}

fn kind() -> impl TypedValueParser<Value = MetadataType> {
    let named = |name: String| {
        MetadataType::ALL
            .iter()
            .copied()
            .find(|kind| kind.table() == name)
            .unwrap_or_default()
    };
    PossibleValuesParser::new(MetadataType::ALL.iter().map(|kind| kind.table())).map(named)
}

fn test(text: &str) -> Result<(Column, Filter), String> {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    let text = text.trim_start();
    let (name, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_alphabetic() && c != '_')
            .unwrap_or(text.len()),
    );
    let column = Column::ALL
        .iter()
        .copied()
        .find(|column| column.name() == name)
        .ok_or_else(|| {
            let names: Vec<_> = Column::ALL.iter().map(|column| column.name()).collect();
            format!("start with one of the columns {}", names.join(", "))
        })?;
    match rest.trim().to_ascii_lowercase().as_str() {
        "is null" => return Ok((column, Filter::IsNull(column))),
        "is not null" => return Ok((column, Filter::IsNotNull(column))),
        _ => {}
    }
    let (comparison, value) = [NotEqual, LessOrEqual, GreaterOrEqual, Equal, Less, Greater]
        .into_iter()
        .find_map(|comparison| Some((comparison, rest.trim_start().strip_prefix(comparison.sign())?.trim())))
        .ok_or("after the column, write =, !=, <, <=, > or >= and a value, or \"is null\", or \"is not null\"")?;
    let value = match column.shape() {
        Shape::Integer => Value::Integer(
            value
                .parse()
                .map_err(|_| format!("{name} holds integers: give one"))?,
        ),
        _ => value
            .strip_prefix('\'')
            .and_then(|quoted| quoted.strip_suffix('\''))
            .unwrap_or(value)
            .into(),
    };
    Ok((column, Filter::Compare(column, comparison, value)))
}
