//! A metastore that describes tables, partitions and files, in SQLite or PostgreSQL. Its design
//! follows the metastore of Apache Drill, in which each row is called a *unit*.
//!
//! The inventory is only informational. No task reads it to decide which files to delete.
//!
//! ```
//! use lakewarden::inventory::{Column, Comparison, Filter, Inventory, MetadataType, TableKey, Unit};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let uri = format!("sqlite://{}/inventory.db", folder.path().display());
//! let inventory = Inventory::new(&uri, Default::default())?;
//! let orders = TableKey::new("lake", "sales", "orders");
//! let mut file = Unit::new(MetadataType::File, &orders, "day=2026-01-01", "a.parquet");
//! file.size_bytes = Some(512);
//!
//! let modify = inventory.modify().delete(orders.filter(), MetadataType::ALL)?;
//! modify.overwrite([Unit::table(&orders), file.clone()])?.execute().await?;
//!
//! let small = Filter::compare(Column::SizeBytes, Comparison::Less, 1024);
//! assert_eq!(inventory.read(&[MetadataType::File], &small).await?, [file]);
//! # Ok(()) }
//! ```

mod database;
mod filter;
mod migrations;
mod modify;
mod naming;
mod read;
pub(crate) mod recorded;
mod statement;
mod summary;
mod unit;

pub use self::database::Inventory;
pub(crate) use self::database::Transaction;
pub use self::filter::{Comparison, Filter};
pub(crate) use self::modify::ROWS_PER_INSERT;
pub use self::modify::{Changes, Modify};
pub(crate) use self::summary::TableSummary;
pub(crate) use self::unit::ColumnType;
pub use self::unit::{Column, DEFAULT_SEGMENT, GENERAL_INFO, MetadataType, TableKey, Unit, Value};
