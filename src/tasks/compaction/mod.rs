//! `rewriteDataFiles`: compacts a table's data files.

mod iceberg;
