//! Tests of reading. Files are written level by level, and rows are compared as text.

mod files;
pub mod fixture;
mod projection;
mod types;
