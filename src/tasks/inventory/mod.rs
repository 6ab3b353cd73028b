//! `updateInventory`. All of the lake is read before the transaction begins, which is then short.

mod bounds;
mod delta;
mod file;
mod gathered;
mod iceberg;
mod plan;
mod row_groups;
mod statistics;
mod units;

use std::collections::BTreeMap;

use futures::FutureExt;
use tokio::sync::mpsc;

use self::bounds::BoundedColumns;
use self::gathered::Gatherer;
use self::plan::{Heading, Plan};
use super::TaskError;
use super::context::TaskContext;
use crate::api::{UpdateInventoryResult, UpdateInventorySpec};
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind, host};
use crate::inventory::recorded::Recorded;
use crate::inventory::{Inventory, ROWS_PER_INSERT, TableKey, Transaction, Unit};
use crate::table::Table;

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
        let stores = self.context.table.connection.stores();
        let table = Table::load_to_read(&self.context.table).await?;
        let heading = self.heading(&table, key).await?;
        if heading.source.is_recorded_as(&recorded.table) {
            return Ok(None);
        }
        let schema = table.schema(stores).await?;
        let gatherer = Gatherer::default();
        let gather = gatherer.visitor(schema.clone());
        let projection = heading.bounded.projection();
        table
            .live_files(stores, &self.context.progress, projection, gather)
            .boxed()
            .await?;
        let plan = Plan::new(heading, gatherer.finish(), recorded, stores, &schema).await?;
        Ok(Some(plan))
    }

    /// Describes the table without reading its files. While this stays the same, so do the files.
    async fn heading(&self, table: &Table, key: &TableKey) -> Result<Heading, Error> {
        let unit;
        let mut bounded;
        match table {
            Table::Iceberg(table) => {
                let schema = table.schema(self.context.table.connection.stores()).await?;
                unit = iceberg::describe(table, &schema, Unit::table(key));
                bounded = iceberg::bounded_columns(table, &schema);
            }
            Table::Delta(table) => {
                unit = delta::describe(table, Unit::table(key));
                bounded = delta::bounded_columns(table, &table.schema()?);
            }
        }
        if !self.spec.column_bounds {
            bounded = BoundedColumns::default();
        }
        Ok(Heading::new(unit, bounded, self.spec.level))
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
