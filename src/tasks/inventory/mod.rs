//! `updateInventory`. All of the lake is read before the transaction begins, which is then short.

mod bounds;
mod delta;
mod gathered;
mod iceberg;
mod plan;
mod row_groups;
mod scalar;
mod statistics;
mod subject;
mod units;

use std::collections::BTreeMap;

use futures::FutureExt;
use tokio::sync::mpsc;

use self::delta::DeltaSubject;
use self::gathered::Gatherer;
use self::iceberg::IcebergSubject;
use self::plan::{Heading, Plan};
use self::subject::Subject;
use super::TaskError;
use super::context::TaskContext;
use crate::api::{UpdateInventoryResult, UpdateInventorySpec};
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind, host};
use crate::inventory::recorded::Recorded;
use crate::inventory::{Inventory, ROWS_PER_INSERT, TableKey, Transaction, Unit};

const ATTEMPTS: usize = 5;

/// Records a table's current snapshot or version in its Catalog's [inventory](crate::inventory). It writes nothing in
/// the lake.
#[must_use]
pub struct UpdateInventory {
    pub(crate) context: TaskContext,
    pub(crate) spec: UpdateInventorySpec,
}

impl UpdateInventory {
    /// A real run.
    pub fn new(table: &TableHandle, spec: UpdateInventorySpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// Only counts what it would write and delete.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// Replaces what has changed, in one transaction.
    pub async fn execute(self) -> Result<UpdateInventoryResult, TaskError<UpdateInventoryResult>> {
        let updated = self.context.unless_stopped(self.update().boxed()).await;
        self.context.conclude(updated.map(|result| (result, None)))
    }

    async fn update(&self) -> Result<UpdateInventoryResult, Error> {
        let inventory = Inventory::of(&self.context.table.connection)?;
        let updated = self
            .record(&inventory, &TableKey::of(&self.context.table)?)
            .await;
        inventory.close().await;
        updated
    }

    async fn record(
        &self,
        inventory: &Inventory,
        key: &TableKey,
    ) -> Result<UpdateInventoryResult, Error> {
        for _ in 0..ATTEMPTS {
            // Before the table is loaded, so that an older version can never replace a newer one.
            let recorded = inventory.recorded(key).await?;
            let Some(plan) = self.plan(key, &recorded).await? else {
                return Ok(UpdateInventoryResult::default());
            };
            let result = plan.result.clone();
            if self.context.dry_run {
                return Ok(result);
            }
            let segments = plan
                .changed
                .keys()
                .chain(&plan.vanished)
                .map(String::as_str)
                .collect();
            if let Some(transaction) = inventory.begin_replacing(key, &recorded, segments).await? {
                return write(plan, transaction).await.map(|()| result);
            }
        }
        Err(Error::new(
            ErrorKind::WriteFailed,
            format!(
                "Others changed this table's units in the inventory {ATTEMPTS} times while it was read. Let one policy record \
             it, and give Catalogs of one name different inventory.catalogNames."
            ),
        ))
    }

    /// `None` if nothing has changed.
    async fn plan(&self, key: &TableKey, recorded: &Recorded) -> Result<Option<Plan>, Error> {
        let (table, stores) = (&self.context.table, self.context.table.connection.stores());
        let subject: Box<dyn Subject> = match table.delta_root() {
            Some(root) => {
                Box::new(DeltaSubject::load(stores, root, self.spec.column_bounds).await?)
            }
            None => Box::new(IcebergSubject::load(table, self.spec.column_bounds).await?),
        };
        let heading = Heading::new(subject.as_ref(), key, self.spec.level);
        if heading.source.is_recorded_as(&recorded.table) {
            return Ok(None);
        }
        let gatherer = Gatherer::default();
        subject
            .gather(stores, &self.context.progress, &gatherer)
            .await?;
        Plan::new(
            heading,
            gatherer.finish(),
            recorded,
            (stores, &subject.column_names()),
        )
        .await
        .map(Some)
    }
}

/// One thread makes units while the database takes them.
async fn write(plan: Plan, mut transaction: Transaction) -> Result<(), Error> {
    let (sender, mut batches) = mpsc::channel(2);
    let making = host::off_thread(move || {
        let send = |batch| {
            sender
                .blocking_send(batch)
                .map_err(|_| Error::new(ErrorKind::Interrupted, "The write has ended."))
        };
        // By kind and of one size, so that a prepared statement serves many.
        let mut open: BTreeMap<_, Vec<Unit>> = BTreeMap::new();
        units::describe(plan, |unit| {
            let batch = open.entry(unit.metadata_type).or_default();
            batch.push(unit);
            if batch.len() < ROWS_PER_INSERT {
                Ok(())
            } else {
                send(std::mem::take(batch))
            }
        })?;
        open.into_values().try_for_each(send)
    });
    let making = making.map(|made| {
        made.unwrap_or_else(|error| Err(Error::new(ErrorKind::WriteFailed, error.to_string())))
    });
    let inserting = async {
        while let Some(batch) = batches.recv().await {
            transaction.insert(&batch).await?;
        }
        Ok(())
    };
    tokio::try_join!(inserting, making)?;
    Ok(transaction.end().await?)
}
