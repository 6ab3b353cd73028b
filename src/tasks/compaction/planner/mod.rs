//! Turns the candidates of a table into file groups. It does not depend on the table format.
//!
//! The format's code puts the candidates into pools. A pool is a set of files whose rows may be
//! mixed, which is usually one partition.

mod budget;
mod group;
mod rules;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

pub use self::budget::Budget;
pub use self::group::Group;
pub use self::rules::{Defaults, FileFacts, Rules, total};

/// Returns the groups to rewrite, in the order in which they should start.
///
/// Without a budget the largest come first, so that the small ones fill the gaps at the end.
pub fn plan<F: Clone>(
    pools: Vec<Group<F>>,
    rules: &Rules,
    budget: Option<Budget>,
) -> Vec<Group<F>> {
    let mut groups: Vec<Group<F>> = pools
        .into_iter()
        .filter(|pool| pool.is_worthwhile(rules))
        .flat_map(|pool| pool.split(1))
        .filter(|group| group.is_worthwhile(rules))
        .collect();
    match budget {
        Some(budget) => groups = budget.choose(groups, rules),
        None => groups.sort_by_cached_key(|group| Reverse(group.bytes())),
    }
    groups
}

/// Splits each group that is larger than one shard's share of the work. No part is made smaller
/// than the target size, because its output would have to be rewritten again.
pub fn split_for_shards<F>(groups: Vec<Group<F>>, shards: usize, rules: &Rules) -> Vec<Group<F>> {
    let all_bytes = groups.iter().map(Group::bytes).fold(0, u64::saturating_add);
    let share = all_bytes.div_ceil(shards as u64).max(1);
    let has_idle_shards = groups.len() < shards;
    let mut parts = Vec::new();
    for group in groups {
        let bytes = group.bytes();
        let wanted = if has_idle_shards {
            bytes.div_ceil(share)
        } else {
            bytes / share
        };
        parts.extend(group.split(wanted.min(bytes / rules.target_bytes)));
    }
    parts.retain(|part| part.is_worthwhile(rules));
    parts
}
