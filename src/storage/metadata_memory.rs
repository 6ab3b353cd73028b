//! Limits the total size of the metadata files of the tables that are examined at the same time.
//!
//! A table's size is not known until its metadata file is opened, deep inside a catalog. So the
//! reservation is made there, and belongs to the task-local scope of that table.

use std::cell::OnceCell;
use std::sync::LazyLock;

use tokio::sync::OwnedSemaphorePermit;

use super::memory::MemoryBudget;

/// A parsed file and its content together take about twice the file's size.
const PERCENT: u64 = 25;
/// A smaller file is read without a reservation.
const MIN_BYTES: u64 = 1 << 20;

static BUDGET: LazyLock<MemoryBudget> = LazyLock::new(|| MemoryBudget::new(PERCENT, u64::MAX));

tokio::task_local! {
    static RESERVATION: OnceCell<Option<OwnedSemaphorePermit>>;
}

/// Runs the work on one of many tables. Its reservation lasts until the work ends.
pub fn for_one_table<F: Future>(work: F) -> impl Future<Output = F::Output> {
    RESERVATION.scope(OnceCell::new(), work)
}

/// Waits until there is memory for a metadata file, if this is called within [`for_one_table`].
///
/// A table reserves memory only once. Otherwise two tables could wait for each other.
pub async fn reserve(bytes: u64) {
    let may_reserve = RESERVATION.try_with(|reservation| reservation.get().is_none());
    if bytes >= MIN_BYTES && may_reserve.unwrap_or(false) {
        let permit = BUDGET.reserve(bytes).await;
        _ = RESERVATION.try_with(|reservation| reservation.set(permit));
    }
}
