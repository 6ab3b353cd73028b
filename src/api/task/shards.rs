//! The field `shards`, which several tasks have.

use crate::api::problems::Problems;

pub const MAX_SHARDS: i32 = 100;

/// Returns the number of shards, or `None` if the task runs in one pod.
pub fn count(shards: Option<i32>) -> Option<usize> {
    usize::try_from(shards?).ok().filter(|shards| *shards > 1)
}

pub fn validate(shards: Option<i32>, problems: &mut Problems) {
    problems.require(
        shards.is_none_or(|shards| (1..=MAX_SHARDS).contains(&shards)),
        "shards",
        &format!("give 1 to {MAX_SHARDS}"),
    );
}
