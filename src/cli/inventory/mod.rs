//! `inventory`: it opens the database, and never the lake.

mod arguments;
mod output;

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

pub use self::arguments::Action;
use self::arguments::{Choice, Common};
use super::manifests::Manifests;
use super::workload::Connections;
use super::{Exit, print};
use crate::api::{Failure, Reason};
use crate::inventory::{Column, Comparison, Filter, Inventory, MetadataType, TableKey};

fn invalid(problem: impl Into<String>) -> Exit {
    Exit::Invalid(vec![problem.into()])
}

fn refused(failure: Failure) -> Exit {
    if failure.reason == Reason::InvalidSpec {
        invalid(failure.message)
    } else {
        failure.into()
    }
}

fn open(common: &Common) -> Result<Inventory, Exit> {
    if let Some(uri) = &common.uri {
        let uri = if uri.contains(':') {
            uri.clone()
        } else {
            std::path::absolute(uri)?.display().to_string()
        };
        return Inventory::new(&uri, BTreeMap::new()).map_err(refused);
    }
    let manifests = Manifests::read(&common.files)?;
    let catalogs = manifests.catalogs.values();
    let by_uri: BTreeMap<_, _> = catalogs
        .filter_map(|one| Some((&one.object.spec.inventory.as_ref()?.uri, one)))
        .collect();
    match Vec::from_iter(by_uri.into_values())[..] {
        [] => Err(invalid(
            "no Catalog among these manifests has spec.inventory: set it, or give --uri",
        )),
        [catalog] => Inventory::of(
            &Connections::default()
                .to(&manifests, catalog)
                .map_err(invalid)?,
        )
        .map_err(refused),
        [one, other, ..] => Err(invalid(format!(
            "{} and {} have different inventories: give only one",
            one.source, other.source
        ))),
    }
}

fn filter_of(choice: &Choice, kinds: &[MetadataType]) -> Result<Filter, Exit> {
    let mut filters = Vec::new();
    for (column, filter) in &choice.tests {
        // There != would match every unit.
        if let Some(kind) = kinds.iter().find(|kind| !column.is_in(**kind)) {
            let (kind, column) = (kind.table(), column.name());
            return Err(invalid(format!(
                "--where: {kind} has no column {column}: name another kind with --type"
            )));
        }
        filters.push(filter.clone());
    }
    if let Some(table) = &choice.table {
        let key = if table.contains('/') {
            TableKey::of_location("", table)
        } else {
            TableKey::of_identifier("", table)
        };
        let key = key.map_err(|error| invalid(format!("--table: {error}")))?;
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

fn confirm_purge(inventory: &Inventory) -> Result<(), Exit> {
    let what = format!(
        "all that the inventory at {} holds, of every catalog",
        inventory.address()
    );
    if !std::io::stdin().is_terminal() {
        return Err(invalid(format!(
            "purge deletes {what}, and there is no terminal to ask: give --yes"
        )));
    }
    write!(std::io::stderr(), "Delete {what}? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let agrees = matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes");
    if agrees {
        Ok(())
    } else {
        Err(Exit::Broken("nothing was deleted".to_owned()))
    }
}

async fn answer(action: &Action, inventory: &Inventory) -> Result<String, Exit> {
    match action {
        Action::Summary {
            common,
            top,
            small_bytes,
        } => {
            let tables = inventory.summarise(*small_bytes).await.map_err(refused)?;
            output::summary(&tables, *top, *small_bytes, common.output)
        }
        Action::List {
            common,
            kind,
            choice,
            limit,
        } => {
            let filter = filter_of(choice, &[*kind])?;
            let units = inventory
                .read_first(limit.unwrap_or(usize::MAX), &[*kind], &filter)
                .await
                .map_err(refused)?;
            output::list(&units, *kind, common.output)
        }
        Action::Delete {
            common,
            kinds,
            choice,
        } => {
            let kinds = if kinds.is_empty() {
                MetadataType::ALL
            } else {
                kinds
            };
            let queue = inventory
                .modify()
                .delete(filter_of(choice, kinds)?, kinds)
                .map_err(refused)?;
            output::deleted(queue.execute().await.map_err(refused)?, common.output)
        }
        Action::Purge { common, yes } => {
            if !yes {
                confirm_purge(inventory)?;
            }
            output::deleted(
                inventory.modify().purge().await.map_err(refused)?,
                common.output,
            )
        }
    }
}

pub async fn inventory(action: &Action) -> Result<(), Exit> {
    let (Action::Summary { common, .. }
    | Action::List { common, .. }
    | Action::Delete { common, .. }
    | Action::Purge { common, .. }) = action;
    let inventory = open(common)?;
    let answered = match inventory.exists().await.map_err(refused) {
        Ok(true) => answer(action, &inventory).await,
        Ok(false) => Err(Exit::Broken(format!(
            "there is no inventory at {}: check that, or run the task updateInventory first",
            inventory.address()
        ))),
        Err(exit) => Err(exit),
    };
    inventory.close().await;
    print(&answered?)
}
