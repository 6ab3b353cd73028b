//! The public Rust API, and the promises that the CRDs and the docs make about each other.

mod commit_status;
mod contract;
mod copies;
mod inventory;
mod orphans;
mod row_ids;
