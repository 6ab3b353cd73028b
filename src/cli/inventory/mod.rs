//! `lakewarden inventory`. It connects only to the inventory's database, and never to the tables'
//! catalog or storage.

mod arguments;
mod output;

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

pub use self::arguments::Action;
use self::arguments::{CommonArguments, FilterArguments};
use super::connections::Connections;
use super::manifests::Manifests;
use super::{CommandError, print};
use crate::api::{Failure, Reason};
use crate::inventory::{Column, Comparison, Filter, Inventory, MetadataType, TableKey};

/// Converts a failure, so that an invalid argument gives the exit code for invalid input.
fn to_command_error(failure: Failure) -> CommandError {
    if failure.reason == Reason::InvalidSpec {
        CommandError::invalid(failure.message)
    } else {
        failure.into()
    }
}

/// Opens the inventory at `--uri`, or else the only inventory that the manifests configure.
fn open(common: &CommonArguments) -> Result<Inventory, CommandError> {
    if let Some(uri) = &common.uri {
        let uri = if uri.contains(':') {
            uri.clone()
        } else {
            std::path::absolute(uri)?.display().to_string()
        };
        return Inventory::new(&uri, BTreeMap::new()).map_err(to_command_error);
    }
    let manifests = Manifests::read(&common.files)?;
    // Several Catalogs may share one inventory.
    let mut catalogs_by_uri = BTreeMap::new();
    for catalog in manifests.catalogs.values() {
        if let Some(inventory) = &catalog.object.spec.inventory {
            catalogs_by_uri.insert(&inventory.uri, catalog);
        }
    }
    let catalogs: Vec<_> = catalogs_by_uri.into_values().collect();
    match catalogs[..] {
        [] => Err(CommandError::invalid(
            "no Catalog in these manifests has spec.inventory. Set that field, or use --uri.",
        )),
        [catalog] => {
            let connection = Connections::default()
                .for_catalog(&manifests, catalog)
                .map_err(CommandError::invalid)?;
            Inventory::of(&connection).map_err(to_command_error)
        }
        [first, second, ..] => Err(CommandError::invalid(format!(
            "{} and {} have different inventories. Pass only one of them.",
            first.source, second.source
        ))),
    }
}

/// Combines `--where` and `--table` into one filter. Fails if a condition tests a column that one
/// of `kinds` does not have.
fn build_filter(
    arguments: &FilterArguments,
    kinds: &[MetadataType],
) -> Result<Filter, CommandError> {
    let mut filters = Vec::new();
    for (column, filter) in &arguments.conditions {
        // On a kind without the column, `!=` would match every unit, and `delete` would remove them
        // all.
        if let Some(kind) = kinds.iter().find(|kind| !column.is_in(**kind)) {
            let kind = kind.table();
            let column = column.name();
            return Err(CommandError::invalid(format!(
                "--where: {kind} has no column {column}. Select another kind with --type."
            )));
        }
        filters.push(filter.clone());
    }
    if let Some(table) = &arguments.table {
        let key = if table.contains('/') {
            TableKey::of_location("", table)
        } else {
            TableKey::of_identifier("", table)
        };
        let key =
            key.map_err(|failure| CommandError::invalid(format!("--table: {}", failure.message)))?;
        filters.push(Filter::compare(
            Column::Workspace,
            Comparison::Equal,
            key.workspace,
        ));
        filters.push(Filter::compare(
            Column::TableName,
            Comparison::Equal,
            key.table_name,
        ));
    }
    Ok(Filter::And(filters))
}

fn confirm_purge(inventory: &Inventory) -> Result<(), CommandError> {
    let contents = format!(
        "the entire contents of the inventory at {}, for all catalogs",
        inventory.address()
    );
    if !std::io::stdin().is_terminal() {
        return Err(CommandError::invalid(format!(
            "purge deletes {contents}, and cannot ask for confirmation without a terminal. Pass \
             --yes to confirm."
        )));
    }
    write!(std::io::stderr(), "Delete {contents}? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let is_confirmed = matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes");
    if is_confirmed {
        Ok(())
    } else {
        Err(CommandError::Failed("nothing was deleted".to_owned()))
    }
}

/// Executes the subcommand, and returns the text to print.
async fn execute(action: &Action, inventory: &Inventory) -> Result<String, CommandError> {
    match action {
        Action::Summary {
            common,
            top,
            small_bytes,
        } => {
            let tables = inventory
                .summarise(*small_bytes)
                .await
                .map_err(to_command_error)?;
            output::render_summary(&tables, *top, *small_bytes, common.output)
        }
        Action::List {
            common,
            kind,
            filter,
            limit,
        } => {
            let filter = build_filter(filter, &[*kind])?;
            let units = inventory
                .read_first(limit.unwrap_or(usize::MAX), &[*kind], &filter)
                .await
                .map_err(to_command_error)?;
            output::render_units(&units, *kind, common.output)
        }
        Action::Delete {
            common,
            kinds,
            filter,
        } => {
            let kinds = if kinds.is_empty() {
                MetadataType::ALL
            } else {
                kinds
            };
            let queue = inventory
                .modify()
                .delete(build_filter(filter, kinds)?, kinds)
                .map_err(to_command_error)?;
            output::render_deleted_count(
                queue.execute().await.map_err(to_command_error)?,
                common.output,
            )
        }
        Action::Purge { common, yes } => {
            if !yes {
                confirm_purge(inventory)?;
            }
            output::render_deleted_count(
                inventory.modify().purge().await.map_err(to_command_error)?,
                common.output,
            )
        }
    }
}

pub async fn inventory(action: &Action) -> Result<(), CommandError> {
    let (Action::Summary { common, .. }
    | Action::List { common, .. }
    | Action::Delete { common, .. }
    | Action::Purge { common, .. }) = action;
    let inventory = open(common)?;
    let result = match inventory.exists().await.map_err(to_command_error) {
        Ok(true) => execute(action, &inventory).await,
        Ok(false) => Err(CommandError::Failed(format!(
            "there is no inventory at {}. Check the address, or run the updateInventory task \
             first.",
            inventory.address()
        ))),
        Err(exit) => Err(exit),
    };
    inventory.close().await;
    print(&result?)
}
