//! Compaction of an Iceberg table.

mod commit;
mod inputs;
