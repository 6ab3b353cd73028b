//! Overwrites and deletes units in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use super::database::Lock;
use super::{Column, Filter, Inventory, MetadataType, TableKey, Transaction, Unit};
use crate::common::{Failure, Reason};

/// This keeps an insert within SQLite's limit of 32,766 parameters for one statement.
pub const ROWS_PER_INSERT: usize = 500;

enum Operation {
    Overwrite(Vec<Unit>),
    Delete(Filter, Vec<MetadataType>),
}

/// A queue of changes to the inventory. Each change is validated when it is added, and none is
/// applied until [`Modify::execute`] is called.
#[must_use]
pub struct Modify {
    inventory: Inventory,
    queue: Vec<Operation>,
}

/// The numbers of units that a transaction changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// The number of units that overwrite operations wrote.
    pub overwritten_units: u64,
    /// The number of units that delete operations or a purge removed.
    pub deleted_units: u64,
}

impl Inventory {
    /// Returns an empty queue of changes to this inventory.
    pub fn modify(&self) -> Modify {
        Modify {
            inventory: self.clone(),
            queue: Vec::new(),
        }
    }
}

/// Fails if `kinds` is empty or `filter` is invalid.
pub(super) fn validate_selection(filter: &Filter, kinds: &[MetadataType]) -> Result<(), Failure> {
    if kinds.is_empty() {
        return Err(Failure::new(
            Reason::InvalidSpec,
            "No metadata type was given. Pass at least one, or MetadataType::ALL.",
        ));
    }
    filter.validate()
}

/// Returns a filter that matches the units in these segments of a table.
pub(super) fn segments_filter<'a>(
    table: &TableKey,
    segments: impl IntoIterator<Item = &'a str>,
) -> Filter {
    Filter::And(vec![
        table.filter(),
        Filter::among(Column::MetadataKey, segments),
    ])
}

impl Modify {
    /// Queues the replacement of whole groups of units. This is not an upsert of single units.
    ///
    /// A group consists of the units with the same metadata type, table and `metadata_key`. For
    /// each group that occurs in `units`, all stored units of that group are deleted, and the given
    /// ones are inserted. Other groups are kept. A unit of the type [`MetadataType::Table`]
    /// replaces the table's stored unit of that type, regardless of its `metadata_key`.
    pub fn overwrite(mut self, units: impl IntoIterator<Item = Unit>) -> Result<Self, Failure> {
        let units: Vec<Unit> = units.into_iter().collect();
        units.iter().try_for_each(Unit::validate)?;
        self.queue.push(Operation::Overwrite(units));
        Ok(self)
    }

    /// Calls [`Modify::overwrite`] with a single unit, which therefore replaces its whole group.
    pub fn overwrite_unit(self, unit: Unit) -> Result<Self, Failure> {
        self.overwrite([unit])
    }

    /// Queues the deletion of the units of these metadata types that match `filter`. Fails if
    /// `kinds` is empty.
    pub fn delete(mut self, filter: Filter, kinds: &[MetadataType]) -> Result<Self, Failure> {
        validate_selection(&filter, kinds)?;
        self.queue.push(Operation::Delete(filter, kinds.to_vec()));
        Ok(self)
    }

    /// Applies the queued changes in order, in one transaction. The queue is not cleared, so a
    /// second call applies them again.
    pub async fn execute(&self) -> Result<Changes, Failure> {
        let mut transaction = self.inventory.begin_writing(Lock::Inventory).await?;
        let mut changes = Changes::default();
        for operation in &self.queue {
            match operation {
                Operation::Overwrite(units) => {
                    transaction.overwrite(units).await?;
                    changes.overwritten_units += units.len() as u64;
                }
                Operation::Delete(filter, kinds) => {
                    changes.deleted_units += transaction.delete(filter, kinds).await?;
                }
            }
        }
        transaction.commit().await?;
        Ok(changes)
    }

    /// Immediately deletes every unit in the inventory, in one transaction. The queued changes are
    /// neither applied nor cleared.
    pub async fn purge(&self) -> Result<Changes, Failure> {
        self.inventory
            .modify()
            .delete(Filter::All, MetadataType::ALL)?
            .execute()
            .await
    }
}

impl Transaction {
    /// Deletes the units of these metadata types that match, and returns their number.
    pub(super) async fn delete(
        &mut self,
        filter: &Filter,
        kinds: &[MetadataType],
    ) -> Result<u64, Failure> {
        let mut deleted = 0;
        for kind in kinds {
            deleted += self
                .execute("DELETE", |sql| sql.push_from_where(*kind, filter))
                .await?;
        }
        Ok(deleted)
    }

    async fn overwrite(&mut self, units: &[Unit]) -> Result<(), Failure> {
        let mut groups: BTreeMap<(MetadataType, TableKey), BTreeSet<&str>> = BTreeMap::new();
        for unit in units {
            groups
                .entry((unit.metadata_type, unit.table_key()))
                .or_default()
                .insert(&unit.metadata_key);
        }
        for ((kind, table), segments) in groups {
            let filter = if kind == MetadataType::Table {
                table.filter()
            } else {
                segments_filter(&table, segments)
            };
            self.delete(&filter, &[kind]).await?;
        }
        self.insert(units).await
    }

    /// Inserts units without validating them. Fails if a unit with the same key already exists.
    pub(crate) async fn insert(&mut self, units: &[Unit]) -> Result<(), Failure> {
        for kind in MetadataType::ALL {
            let units_of_kind: Vec<&Unit> = units
                .iter()
                .filter(|unit| unit.metadata_type == *kind)
                .collect();
            for rows in units_of_kind.chunks(ROWS_PER_INSERT) {
                self.execute("INSERT INTO", |sql| sql.push_insert_rows(*kind, rows))
                    .await?;
            }
        }
        Ok(())
    }
}
