//! Tests of the public Rust API, and checks that the CRDs and the manual agree.

mod commit_status;
mod contract;
mod copies;
mod inventory;
mod orphans;
mod row_ids;
mod support;
