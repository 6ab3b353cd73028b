//! Only a file that a version of ours once reached is ever pruned. Nothing is listed, so another table in the replica's
//! directory, and the files of a copy in progress, are out of its reach.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::standing::{Standing, check_not_promoted};
use crate::api::location::Location;
use crate::api::{CopyTableResult, Failure, Reason};
use crate::catalog::LoadedTable;
use crate::iceberg::census::Census;
use crate::removal::Plan;
use crate::storage::spool::Spool;
use crate::storage::write_failure;
use crate::tasks::TaskContext;
use crate::tasks::context::Deletion;
use crate::tasks::replica::{Records, Target};

const FORMAT_VERSION: u32 = 1;
/// Keeps each list small enough to be read whole.
const LIST_FILES: usize = 20_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Retired {
    format_version: u32,
    /// Each one's location and size.
    files: Vec<(String, i64)>,
}

/// Notes what `next` will leave behind. It comes before the commit, so that no kill loses the list.
pub async fn retire(target: &Target, standing: &Standing, next: &LoadedTable, reached: &Census) -> Result<(), Failure> {
    let Some(base) = standing.base.as_ref().filter(|_| standing.prefixes.is_some()) else { return Ok(()) };
    let mut retired = Spool::<(String, i64)>::default();
    let versions = base.table.versions();
    for file in &versions[..versions.len().saturating_sub(next.metadata.log_length())] {
        retired.push(&((*file).to_owned(), 0))?;
    }
    standing.damaged.as_ref().unwrap_or(&standing.held).each_file(|file| {
        match Location::parse(&file.path).is_ok_and(|path| !reached.reaches(&path)) {
            true => retired.push(&(file.path, file.size.unwrap_or(0))),
            false => Ok(()),
        }
    })?;
    let connection = &target.handle.connection;
    let folder = Records::of(connection, &target.home).retired();
    for files in retired.batches(LIST_FILES)? {
        let list = folder.join(&format!("{}.json", uuid::Uuid::new_v4()));
        let json = serde_json::to_vec(&Retired { format_version: FORMAT_VERSION, files: files? });
        connection
            .stores()
            .write(&list, &json.map_err(|error| write_failure(&list, &std::io::Error::from(error).into()))?)
            .await?;
    }
    Ok(())
}

/// `table` has been loaded since the commit, and `reached` is its census.
pub async fn prune(
    context: &TaskContext,
    target: &Target,
    table: &LoadedTable,
    reached: &Census,
    result: &mut CopyTableResult,
) -> Result<(), Failure> {
    let context = TaskContext { table: target.handle.clone(), ..context.clone() };
    let (connection, stores) = (&target.handle.connection, target.handle.connection.stores());
    let records = Records::of(connection, &target.home);
    let lists: Vec<Location> = stores
        .children(&records.retired())
        .await?
        .iter()
        .filter(|entry| entry.key.ends_with(".json"))
        .map(|entry| records.retired().join(&entry.key))
        .collect();
    if lists.is_empty() {
        return Ok(());
    }
    let mut plan = Plan::new(connection, table, table.location.clone()).await?;
    let mut spared: HashSet<_> =
        table.versions().iter().filter_map(|file| Some(Location::parse(file).ok()?.key())).collect();
    for list in &lists {
        let Some(content) = stores.read_if_present(list).await? else { continue };
        let retired =
            serde_json::from_slice::<Retired>(&content).ok().filter(|list| list.format_version <= FORMAT_VERSION);
        let unusable =
            || format!("{list} is damaged, or from a newer Lakewarden. Upgrade, or remove it to keep its files.");
        for (path, size) in retired.ok_or_else(|| Reason::ReadFailed.because(unusable()))?.files {
            if Location::parse(&path).is_ok_and(|file| !reached.reaches(&file) && spared.insert(file.key())) {
                plan.push_recorded(connection, &path, size, true).await?;
            }
        }
    }
    context.committer().check_none_can_land(&target.home).await?;
    check_not_promoted(&records, &target.home).await?;
    if target.handle.load().await?.pointer != table.pointer {
        tracing::info!("The replica has changed again, so pruning is left to the next copy.");
        return Ok(());
    }
    let deletion = Deletion { task: "copyTable", details: serde_json::json!({}), max_concurrent: None, function: None };
    let removed = context.remove(table, plan, deletion).await?;
    (result.pruned_files, result.report_location) = (removed.deleted.files, removed.report_location);
    removed.failure.map_or(Ok(()), Err)?;
    for list in &lists {
        stores.discard(list).await?;
    }
    Ok(())
}
