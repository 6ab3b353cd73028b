//! Tests of reading. Files are written level by level, and rows are compared as text.

mod files;
mod fixture;
mod projection;
mod types;
