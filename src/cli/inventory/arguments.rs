//! The subcommands and flags of `lakewarden inventory`. The doc comments are the text of `--help`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};

use crate::cli::arguments::Format;
use crate::inventory::{Column, ColumnType, Comparison, Filter, MetadataType, Value};

const DEFAULT_SMALL_FILE_BYTES: i64 = 32 << 20;

#[derive(Subcommand)]
pub enum Action {
    /// Rank the tables by size, and by their number of small files
    Summary {
        #[command(flatten)]
        common: CommonArguments,
        /// The number of tables to show in each ranking
        #[arg(long, value_name = "N", default_value_t = 20)]
        top: usize,
        /// Count a data file as small if it has fewer bytes than this
        #[arg(
            long,
            value_name = "BYTES",
            default_value_t = DEFAULT_SMALL_FILE_BYTES,
            value_parser = clap::value_parser!(i64).range(0..)
        )]
        small_bytes: i64,
    },
    /// Print the inventory's units (rows) of one kind
    List {
        #[command(flatten)]
        common: CommonArguments,
        /// The kind of unit to print
        #[arg(long = "type", value_name = "KIND", default_value = "tables")]
        #[arg(value_parser = kind_parser())]
        kind: MetadataType,
        #[command(flatten)]
        filter: FilterArguments,
        /// The maximum number of units to print
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Delete units from the inventory; the tables themselves are not changed
    #[command(mut_group("FilterArguments", |group| group.required(true)))]
    Delete {
        #[command(flatten)]
        common: CommonArguments,
        /// Delete only units of this kind; may be repeated
        #[arg(long = "type", value_name = "KIND", value_parser = kind_parser())]
        kinds: Vec<MetadataType>,
        #[command(flatten)]
        filter: FilterArguments,
    },
    /// Delete everything from the inventory; the tables themselves are not changed
    Purge {
        #[command(flatten)]
        common: CommonArguments,
        /// Do not ask for confirmation
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct CommonArguments {
    /// Manifests that contain a Catalog with spec.inventory, and that Catalog's Secrets
    #[arg(
        short = 'f',
        long = "filename",
        value_name = "FILE|DIR|-",
        num_args = 1..,
        required_unless_present = "uri"
    )]
    pub files: Vec<PathBuf>,
    /// The database to open instead of reading manifests: a SQLite file, or
    /// postgresql://user@host/database with the password in PGPASSWORD
    #[arg(long, conflicts_with = "files")]
    pub uri: Option<String>,
    /// The output format
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
pub struct FilterArguments {
    /// Select only the table with this identifier or location
    #[arg(long, value_name = "TABLE")]
    pub table: Option<String>,
    /// Select only units that match this condition, such as size_bytes<1024 or "owner is null"; may
    /// be repeated
    #[arg(long = "where", value_name = "CONDITION", value_parser = parse_condition)]
    pub conditions: Vec<(Column, Filter)>,
}

fn kind_parser() -> impl TypedValueParser<Value = MetadataType> {
    let from_name = |name: String| {
        MetadataType::ALL
            .iter()
            .copied()
            .find(|kind| kind.table() == name)
            .unwrap_or_default()
    };
    PossibleValuesParser::new(MetadataType::ALL.iter().map(|kind| kind.table())).map(from_name)
}

/// Parses a condition of `--where`, and returns the column that it tests and the filter.
fn parse_condition(text: &str) -> Result<(Column, Filter), String> {
    let text = text.trim_start();
    let name_length = text
        .find(|character: char| !character.is_ascii_alphabetic() && character != '_')
        .unwrap_or(text.len());
    let (name, rest) = text.split_at(name_length);
    let column = parse_column(name)?;
    let rest = rest.trim();
    let filter = match rest.to_ascii_lowercase().as_str() {
        "is null" => Filter::IsNull(column),
        "is not null" => Filter::IsNotNull(column),
        _ => parse_comparison(column, rest)?,
    };
    Ok((column, filter))
}

fn parse_column(name: &str) -> Result<Column, String> {
    let column = Column::ALL.iter().find(|column| column.name() == name);
    column.copied().ok_or_else(|| {
        let names: Vec<_> = Column::ALL.iter().map(|column| column.name()).collect();
        format!(
            "a condition must start with one of these columns: {}",
            names.join(", ")
        )
    })
}

/// Parses the operator and the value that follow the name of a column.
fn parse_comparison(column: Column, text: &str) -> Result<Filter, String> {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    // The longer operators come first, so that `<=` is not read as `<`.
    for comparison in [NotEqual, LessOrEqual, GreaterOrEqual, Equal, Less, Greater] {
        if let Some(value) = text.strip_prefix(comparison.symbol()) {
            let value = parse_value(column, value.trim())?;
            return Ok(Filter::Compare(column, comparison, value));
        }
    }
    Err(
        "the column must be followed by =, !=, <, <=, > or >= and a value, by \"is null\", or by \
         \"is not null\""
            .to_owned(),
    )
}

/// Parses a value of the column's type. Text may be enclosed in single quotes.
fn parse_value(column: Column, text: &str) -> Result<Value, String> {
    if matches!(column.column_type(), ColumnType::Integer) {
        let name = column.name();
        let number = text
            .parse()
            .map_err(|_| format!("{name} holds integers, so the value must be an integer"))?;
        return Ok(Value::Integer(number));
    }
    let unquoted = text
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''));
    Ok(unquoted.unwrap_or(text).into())
}
