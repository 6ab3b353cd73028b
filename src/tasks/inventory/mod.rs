//! `updateInventory`: records a table's files in the inventory. The table is read completely before
//! the transaction begins, which keeps the transaction short.

mod bounds;
mod delta;
mod file;
mod iceberg;
mod plan;
mod row_groups;
mod segments;
mod statistics;
mod units;

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::FutureExt;
use tokio::sync::mpsc;

use self::bounds::BoundedColumns;
use self::plan::{Plan, TableDescription};
use self::segments::FileCollector;
use super::builder::builder;
use super::context::{ReadContext, WriteContext};
use super::task::{Checked, NotLoaded, Step, Task};
use crate::api::{UpdateInventoryResult, UpdateInventorySpec};
use crate::common::{Error, ErrorKind, host};
use crate::inventory::recorded::RecordedTable;
use crate::inventory::{Inventory, ROWS_PER_INSERT, TableKey, Transaction, Unit};
use crate::storage::Stores;
use crate::table::Table;

const MAX_ATTEMPTS: usize = 5;
/// A batch of units is sent once their column statistics have this size.
const MAX_BATCH_BYTES: usize = 2 << 20;

builder! {
    /// Records a table's current snapshot or version in its Catalog's
    /// [inventory](crate::inventory). It writes nothing to the table's storage.
    pub struct UpdateInventory(UpdateInventorySpec) -> UpdateInventoryResult = InventoryUpdate;
    /// Only counts the units that would be written and deleted.
    pub fn dry_run;
    /// Replaces the units that have changed, in one transaction.
    pub fn execute;
}

pub(super) struct InventoryUpdate {
    settings: UpdateInventorySpec,
}

pub(super) struct PlannedUpdate {
    /// The step that consumes the plan must close this connection.
    inventory: Inventory,
    /// `None` if the inventory is up to date.
    changes: Option<Changes>,
}

struct Changes {
    key: TableKey,
    /// What the inventory held when the plan was made. The plan is valid only as long as this is
    /// unchanged.
    recorded: RecordedTable,
    plan: Plan,
}

#[async_trait]
impl Task for InventoryUpdate {
    type Spec = UpdateInventorySpec;
    /// The inventory must be read before the table is loaded.
    type Table = NotLoaded;
    type Findings = ();
    type Plan<'a> = PlannedUpdate;

    fn new(settings: UpdateInventorySpec) -> Result<Self, Error> {
        Ok(Self { settings })
    }

    async fn check(&self, _: &Self::Table, _: &ReadContext) -> Result<Checked<()>, Error> {
        Ok(Checked::default())
    }

    async fn plan<'a>(
        &'a self,
        _: NotLoaded,
        _: (),
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        let inventory = Inventory::of(&context.table.connection)?;
        match self.find_changes(&inventory, context).await {
            Ok(changes) => Ok(PlannedUpdate { inventory, changes }),
            Err(error) => {
                inventory.close().await;
                Err(error)
            }
        }
    }

    async fn preview(
        &self,
        update: Self::Plan<'_>,
        _: &ReadContext,
        output: &mut Option<UpdateInventoryResult>,
    ) -> Result<(), Error> {
        update.inventory.close().await;
        *output = update.changes.map(|changes| changes.plan.result);
        Ok(())
    }

    async fn apply(
        &self,
        update: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<UpdateInventoryResult>,
    ) -> Result<Step, Error> {
        let step = match update.changes {
            Some(changes) => replace(&update.inventory, changes, context, output).await,
            None => Ok(Step::Done),
        };
        update.inventory.close().await;
        step
    }
}

/// Writes the changes, unless another writer has changed the table's units since they were read.
async fn replace(
    inventory: &Inventory,
    changes: Changes,
    context: &WriteContext,
    output: &mut Option<UpdateInventoryResult>,
) -> Result<Step, Error> {
    let Changes {
        key,
        recorded,
        plan,
    } = changes;
    let segments = plan
        .changed_segments
        .keys()
        .chain(&plan.removed_segments)
        .map(String::as_str)
        .collect();
    if let Some(transaction) = inventory.begin_replacing(&key, &recorded, segments).await? {
        let result = plan.result.clone();
        write(plan, transaction).await?;
        *output = Some(result);
        return Ok(Step::Done);
    }
    if context.attempt < MAX_ATTEMPTS {
        return Ok(Step::PlanAgain);
    }
    let message = format!(
        "Other writers changed this table's units in the inventory {MAX_ATTEMPTS} times while the \
         table was being read."
    );
    Err(Error::new(ErrorKind::WriteFailed, message).with_hint(
        "Let only one policy record the table, and give Catalogs that share a name different \
         values of inventory.catalogName.",
    ))
}

impl InventoryUpdate {
    /// Compares the table with the inventory. Returns `None` if nothing has changed.
    async fn find_changes(
        &self,
        inventory: &Inventory,
        context: &ReadContext,
    ) -> Result<Option<Changes>, Error> {
        let key = TableKey::of(&context.table)?;
        // This is read before the table, so that an older version never replaces a newer one.
        let recorded = inventory.recorded(&key).await?;
        let stores = context.table.connection.stores();
        let table = Table::load_to_read(&context.table).await?;
        let description = self.describe(&table, &key, stores).await?;
        if description.digest.is_recorded_as(&recorded.table) {
            return Ok(None);
        }
        let schema = table.schema(stores).await?;
        let collector = FileCollector::default();
        let collect = collector.visitor(schema.clone());
        let projection = description.bounded_columns.projection();
        table
            .live_files(stores, &context.progress, projection, collect)
            .boxed()
            .await?;
        let plan = Plan::new(description, collector.finish(), &recorded, stores, &schema).await?;
        Ok(Some(Changes {
            key,
            recorded,
            plan,
        }))
    }

    /// Describes the table without reading its files. If this is unchanged, so are the files.
    async fn describe(
        &self,
        table: &Table,
        key: &TableKey,
        stores: &Stores,
    ) -> Result<TableDescription, Error> {
        let unit;
        let mut bounded;
        match table {
            Table::Iceberg(table) => {
                let schema = table.schema(stores).await?;
                unit = iceberg::describe(table, &schema, Unit::table(key));
                bounded = iceberg::bounded_columns(table, &schema);
            }
            Table::Delta(table) => {
                unit = delta::describe(table, Unit::table(key));
                bounded = delta::bounded_columns(table, &table.schema()?);
            }
        }
        if !self.settings.column_bounds {
            bounded = BoundedColumns::default();
        }
        Ok(TableDescription::new(unit, bounded, self.settings.level))
    }
}

/// Inserts the units of the plan. Another thread builds them while the database receives them.
async fn write(plan: Plan, mut transaction: Transaction) -> Result<(), Error> {
    let (sender, mut batches) = mpsc::channel(2);
    let building = host::run_blocking(move || {
        let send = |batch| {
            sender.blocking_send(batch).map_err(|_| {
                Error::new(
                    ErrorKind::Interrupted,
                    "The inventory stopped accepting units.",
                )
            })
        };
        // Batches have one kind of unit and one size, so that they can share a prepared statement.
        // Only the units of a very wide table fill a batch by their bytes.
        let mut unsent: BTreeMap<_, (Vec<Unit>, usize)> = BTreeMap::new();
        units::build(plan, |unit| {
            let (batch, bytes) = unsent.entry(unit.metadata_type).or_default();
            *bytes += unit.columns_statistics.as_ref().map_or(0, String::len);
            batch.push(unit);
            if batch.len() >= ROWS_PER_INSERT || *bytes >= MAX_BATCH_BYTES {
                *bytes = 0;
                send(std::mem::take(batch))?;
            }
            Ok(())
        })?;
        for (batch, _) in unsent.into_values() {
            send(batch)?;
        }
        Ok(())
    });
    let building = building.map(|built| {
        built.unwrap_or_else(|error| {
            let message = "The units for the inventory could not be built.";
            Err(Error::new(ErrorKind::WriteFailed, message).with_source(error))
        })
    });
    let inserting = async {
        while let Some(batch) = batches.recv().await {
            transaction.insert(&batch).await?;
        }
        Ok(())
    };
    tokio::try_join!(inserting, building)?;
    Ok(transaction.commit().await?)
}
