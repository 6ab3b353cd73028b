//! Compaction of an Iceberg table.

mod commit;
