//! Writes rows to Parquet files of a target size, and computes the metrics of each file.
//!
//! The `parquet` crate encodes the pages and the footer, but this module lays out the file. The
//! crate's file writer needs a blocking sink, so it would have to hold a whole row group in memory.
//!
//! [`PartitionWriter`] decides where row groups and files end. It passes each finished row group to
//! a task that uploads it while the next one is encoded.

mod arrays;
mod compression;
mod copy;
mod copyable;
mod dictionary;
mod encoder;
mod errors;
mod footer;
mod layout;
mod metrics;
mod options;
mod output;
mod page_header;
mod page_store;
mod properties;
mod queue;
mod rolling;
mod statistics;
#[cfg(test)]
mod tests;
mod upload;

pub use self::copyable::CopyableRowGroup;
pub use self::metrics::FieldMetrics;
pub use self::options::{BloomFilter, ColumnOptions, MetricsMode, WriteOptions};
pub use self::output::{Destination, WrittenFile};
#[cfg(feature = "fuzzing")]
pub use self::page_header::{PageHeader, page_with_checksum};
pub use self::rolling::PartitionWriter;
