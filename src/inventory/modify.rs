//! Overwrites and deletes units in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use super::database::Lock;
use super::{Column, Filter, Inventory, MetadataType, TableKey, Transaction, Unit};
use crate::common::{Failure, Reason};

/// SQLite takes 32,766 values in a statement.
pub const ROWS_PER_INSERT: usize = 500;

enum Operation {
    Overwrite(Vec<Unit>),
    Delete(Filter, Vec<MetadataType>),
}

/// A queue of changes. Each is checked as it joins, and nothing happens before [`Modify::execute`].
#[must_use]
pub struct Modify {
    inventory: Inventory,
    queue: Vec<Operation>,
}

/// What a transaction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// The units that overwrites wrote.
    pub overwritten_units: u64,
    /// The units that deletes, or a purge, removed.
    pub deleted_units: u64,
}

impl Inventory {
    /// An empty queue.
    pub fn modify(&self) -> Modify {
        Modify {
            inventory: self.clone(),
            queue: Vec::new(),
        }
    }
}

pub(super) fn check_choice(filter: &Filter, kinds: &[MetadataType]) -> Result<(), Failure> {
    if kinds.is_empty() {
        return Err(Failure::new(
            Reason::InvalidSpec,
            "No metadata type is named. Name some, or MetadataType::ALL.",
        ));
    }
    filter.check()
}

pub(super) fn in_segments<'a>(
    table: &TableKey,
    segments: impl IntoIterator<Item = &'a str>,
) -> Filter {
    Filter::And(vec![
        table.filter(),
        Filter::among(Column::MetadataKey, segments),
    ])
}

impl Modify {
    /// For each kind, table and `metadata_key` among `units`, replaces all that is there with them. A table's own unit
    /// goes by its table alone. Other kinds and other segments stay, so this is no upsert of single units.
    pub fn overwrite(mut self, units: impl IntoIterator<Item = Unit>) -> Result<Self, Failure> {
        let units: Vec<Unit> = units.into_iter().collect();
        units.iter().try_for_each(Unit::check)?;
        self.queue.push(Operation::Overwrite(units));
        Ok(self)
    }

    /// [`Modify::overwrite`] with a list of one.
    pub fn overwrite_unit(self, unit: Unit) -> Result<Self, Failure> {
        self.overwrite([unit])
    }

    /// Deletes the units of these kinds that match. At least one kind must be named.
    pub fn delete(mut self, filter: Filter, kinds: &[MetadataType]) -> Result<Self, Failure> {
        check_choice(&filter, kinds)?;
        self.queue.push(Operation::Delete(filter, kinds.to_vec()));
        Ok(self)
    }

    /// Applies the queue in order, in one transaction. The queue stays, so a second call applies it again.
    pub async fn execute(&self) -> Result<Changes, Failure> {
        let (mut transaction, mut changes) = (
            self.inventory.begin_writing(Lock::Whole).await?,
            Changes::default(),
        );
        for operation in &self.queue {
            match operation {
                Operation::Overwrite(units) => {
                    transaction.overwrite(units).await?;
                    changes.overwritten_units += units.len() as u64;
                }
                Operation::Delete(filter, kinds) => {
                    changes.deleted_units += transaction.delete(filter, kinds).await?
                }
            }
        }
        transaction.end().await.map(|()| changes)
    }

    /// Deletes every unit now, in one transaction. It neither applies the queue nor clears it.
    pub async fn purge(&self) -> Result<Changes, Failure> {
        self.inventory
            .modify()
            .delete(Filter::All, MetadataType::ALL)?
            .execute()
            .await
    }
}

impl Transaction {
    pub(super) async fn delete(
        &mut self,
        filter: &Filter,
        kinds: &[MetadataType],
    ) -> Result<u64, Failure> {
        let mut deleted = 0;
        for kind in kinds {
            deleted += self
                .run("DELETE", |sql| sql.matching(*kind, filter))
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
            let group = if kind == MetadataType::Table {
                table.filter()
            } else {
                in_segments(&table, segments)
            };
            self.delete(&group, &[kind]).await?;
        }
        self.insert(units).await
    }

    pub(crate) async fn insert(&mut self, units: &[Unit]) -> Result<(), Failure> {
        for kind in MetadataType::ALL {
            let of_kind: Vec<&Unit> = units
                .iter()
                .filter(|unit| unit.metadata_type == *kind)
                .collect();
            for rows in of_kind.chunks(ROWS_PER_INSERT) {
                self.run("INSERT INTO", |sql| sql.rows(*kind, rows)).await?;
            }
        }
        Ok(())
    }
}
