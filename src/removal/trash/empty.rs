//! Plans the deletion of the files that have been in the trash for as long as their record says.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Batch, Runs};
use crate::catalog::Connection;
use crate::common::location::{Location, below};
use crate::common::{Error, safeguard};
use crate::iceberg::metadata::is_metadata_file;
use crate::removal::{Age, Candidate, Keep, Plan, Provenance, guards};
use crate::state::StateLocation;
use crate::state::trash::{copy_index, run_of_batch, trash_of_batch};
use crate::storage::Stores;
use crate::table::Table;

const CONCURRENT_BATCHES: usize = 16;

/// The batches that may be due. Finding them reads no file of the table's snapshots.
pub struct DueBatches {
    runs: Runs,
    /// The oldest first.
    batches: Vec<Batch>,
    now: SystemTime,
}

impl DueBatches {
    /// The trash that the tables in `dropped_uuids` left in this table's directory counts too.
    pub async fn find(
        connection: &Connection,
        table: &Table,
        dropped_uuids: &[String],
        now: SystemTime,
    ) -> Result<Self, Error> {
        let runs = Runs::find(connection, table, BTreeSet::new(), dropped_uuids).await?;
        let due = runs.own.iter().rev().filter(|run| {
            run.first_due_at
                .is_none_or(|due_at| SystemTime::from(due_at) <= now)
        });
        let batches = due.flat_map(|run| run.batches.clone()).collect();
        Ok(Self { runs, batches, now })
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// `is_referenced` says whether the table references a file, and may err towards yes.
    pub async fn into_due(
        self,
        connection: &Connection,
        table: &Table,
        is_referenced: impl Fn(&Location) -> bool + Sync,
    ) -> Result<Due, Error> {
        let Self { runs, batches, now } = self;
        let root = &StateLocation::of(connection, &table.identity()).trash();
        let is_referenced = &is_referenced;
        let mut due = Due {
            plan: None,
            trouble: None,
            batches: Vec::new(),
            runs,
        };
        let judge = |batch: Batch| async move {
            let origins = match batch.read(connection.stores()).await {
                Ok(Some((record, origins))) if SystemTime::from(record.due_at) <= now => origins,
                Ok(_) => return Ok(Judged::NotDue),
                Err(failure) => return Ok(Judged::Unreadable(failure)),
            };
            let candidates = candidates(connection, root, &batch, &origins, is_referenced).await?;
            Ok::<_, Error>(Judged::Due(batch, candidates))
        };
        let mut judged = stream::iter(batches)
            .map(judge)
            .buffered(CONCURRENT_BATCHES)
            .boxed();
        while let Some(judged) = judged.try_next().await? {
            match judged {
                Judged::NotDue => {}
                Judged::Unreadable(failure) => due.trouble = due.trouble.or(Some(failure)),
                Judged::Due(batch, candidates) => {
                    let plan = match &mut due.plan {
                        Some(plan) => plan,
                        none => none.insert(Plan::new(connection, table, root.clone()).await?),
                    };
                    candidates
                        .iter()
                        .try_for_each(|candidate| plan.push(candidate))?;
                    due.batches.push(batch);
                }
            }
        }
        Ok(due)
    }
}

enum Judged {
    NotDue,
    Unreadable(Error),
    Due(Batch, Vec<Candidate>),
}

/// The copies in one batch. A copy is kept if the table references its original and the original is missing.
async fn candidates(
    connection: &Connection,
    root: &Location,
    batch: &Batch,
    origins: &[Location],
    is_referenced: &(impl Fn(&Location) -> bool + Sync),
) -> Result<Vec<Candidate>, Error> {
    let stores = connection.stores();
    // The batch may be in the trash of a former location.
    let trash = trash_of_batch(&batch.folder);
    let folder = below(trash.path(), batch.folder.path()).unwrap_or_default();
    let directory = (!trash.same_place(root)).then(|| trash.to_string());
    let is_allowed = directory.is_none() || guards::is_allowed(connection, &trash).await?;
    let mut candidates = Vec::new();
    for (name, size) in BTreeMap::from_iter(batch.contents(stores).await?) {
        let origin = copy_index(&name).and_then(|index| origins.get(index));
        let is_needed = match origin.filter(|origin| is_referenced(origin)) {
            Some(origin) => safeguard!(
                "the trash keeps what the table lacks",
                !stores.exists(origin).await?,
                false
            ),
            None => false,
        };
        let keep = if is_allowed {
            is_needed.then_some(Keep::NeededByTable)
        } else {
            Some(Keep::LocationNotAllowed)
        };
        // What is left of an interrupted run can still be restored, and must then have no gap either.
        let provenance = match origin.filter(|origin| is_metadata_file(origin.name())) {
            Some(origin) => Provenance::Superseded(Age::of(origin.name(), 0)),
            None => Provenance::Unknown,
        };
        let original = origin.map(Location::to_string);
        candidates.push(Candidate {
            directory: directory.clone(),
            key: format!("{folder}/{name}"),
            size,
            keep,
            provenance,
            original,
        });
    }
    Ok(candidates)
}

/// The plan for emptying a table's trash.
pub struct Due {
    /// `None` if nothing is due.
    pub plan: Option<Plan>,
    /// The first batch that could not be read, and so is kept.
    pub trouble: Option<Error>,
    pub runs: Runs,
    batches: Vec<Batch>,
}

impl Due {
    /// Deletes the records of the batches that are now empty. If the run dies before this, the next one does it.
    pub async fn discard_records(&self, connection: &Connection) -> Result<(), Error> {
        let discard = |batch: Batch| async move {
            if guards::is_allowed(connection, &batch.folder).await? {
                discard_if_empty(connection.stores(), &batch).await
            } else {
                Ok(())
            }
        };
        stream::iter(self.batches.clone())
            .map(discard)
            .buffer_unordered(CONCURRENT_BATCHES)
            .boxed()
            .try_collect()
            .await
    }
}

async fn discard_if_empty(stores: &Stores, batch: &Batch) -> Result<(), Error> {
    if batch.contents(stores).await?.is_empty() {
        let store = stores.holding(&batch.folder).await?;
        store.remove_if_empty(&batch.folder).await;
        stores.discard(&batch.record_file()).await?;
        store.remove_if_empty(&run_of_batch(&batch.folder)).await;
    }
    Ok(())
}
