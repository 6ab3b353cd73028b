//! Lakewarden maintains Apache Iceberg and Delta tables. When it cannot be sure that a file is
//! unused, it keeps the file.
//!
//! The `lakewarden` binary is a Kubernetes operator and a command-line tool. To use the library,
//! open a [`catalog::Connection`], get a table from it, and run one of the [`tasks`] on that table:
//!
//! ```no_run
//! use lakewarden::{catalog::Connection, tasks::DeleteOrphanFiles};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let catalog_spec = serde_yaml::from_str("filesystem: {warehouse: /data/warehouse}")?;
//! let table_spec = serde_yaml::from_str("{catalogRef: {name: lake}, identifier: sales.orders}")?;
//! let table = Connection::new(&catalog_spec, Default::default())?.table(&table_spec)?;
//! let task = DeleteOrphanFiles::new(&table, Default::default()).dry_run(true);
//! let result = task.execute().await?;
//! println!("{} orphans, listed in {:?}", result.orphan_files, result.report_location);
//! # Ok(()) }
//! ```

pub mod api;
pub mod catalog;
#[doc(hidden)]
pub mod cli;
pub mod commit;
mod common;
mod data;
pub mod delta;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod iceberg;
pub mod inventory;
mod operator;
mod removal;
mod replica;
#[cfg(test)]
mod simulation;
mod state;
mod storage;
mod table;
pub mod tasks;
mod worker;
