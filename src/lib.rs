//! Maintenance for Apache Iceberg and Delta tables that keeps a file whenever it is in doubt.
//!
//! The `lakewarden` binary is a Kubernetes operator and a command line. As a library, open a
//! [`catalog::Connection`], name a table, and run one of the [`tasks`] on it:
//!
//! ```no_run
//! use lakewarden::{catalog::Connection, tasks::DeleteOrphanFiles};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let catalog = serde_yaml::from_str("filesystem: {warehouse: /data/warehouse}")?;
//! let table = serde_yaml::from_str("{catalogRef: {name: lake}, identifier: sales.orders}")?;
//! let table = Connection::new(&catalog, Default::default())?.table(&table)?;
//! let result = DeleteOrphanFiles::new(&table, Default::default()).dry_run(true).execute().await?;
//! println!("{} orphans, listed in {:?}", result.orphan_files, result.report_location);
//! # Ok(()) }
//! ```

pub mod api;
pub mod catalog;
#[doc(hidden)]
pub mod cli;
pub mod commit;
mod common;
pub mod delta;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod iceberg;
pub mod inventory;
mod operator;
mod removal;
#[cfg(test)]
mod simulation;
mod storage;
pub mod tasks;
mod worker;
