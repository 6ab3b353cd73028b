//! Types that every other module uses. This module has no Kubernetes types and does no I/O.

pub mod column_metrics;
pub mod digest;
pub mod duration;
mod error;
mod failure;
pub mod host;
pub mod id_ranges;
pub mod identifier;
pub mod limits;
pub mod location;
pub mod mutation;
pub mod parquet_panics;
pub mod predicate;
pub mod progress;
pub mod references;
pub mod scalar;
pub mod secrets;
pub mod stopping;
pub mod terminal;
pub mod text;
pub mod urls;

pub use self::error::{Error, ErrorKind};
pub use self::failure::{Failure, Reason};
pub(crate) use self::mutation::safeguard;
