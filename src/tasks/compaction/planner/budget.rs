//! Chooses the work that fits into `maxBytes`.

use std::cmp::Reverse;

use super::group::Group;
use super::rules::{FileFacts, Rules, total};

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub bytes: u64,
    /// Whether the run has not rewritten anything yet. It must then make some progress, or no run
    /// with this budget ever would.
    pub is_unused: bool,
}

/// Returns a number by which ratios of a benefit to a size can be compared.
fn benefit_per_byte(benefit: u64, bytes: u64) -> u128 {
    (u128::from(benefit) << u64::BITS) / u128::from(bytes.max(1))
}

/// The benefit is the change in the number of data files, plus the delete files that readers are
/// spared.
fn group_rank<F>(group: &Group<F>, rules: &Rules) -> Reverse<u128> {
    let files = group.files().len() as u64;
    let new_files = rules.expected_files(group.facts()).count;
    let deletes = total(group.facts(), |file| file.delete_files as u64);
    let benefit = files.abs_diff(new_files).saturating_add(deletes);
    Reverse(benefit_per_byte(benefit, group.bytes()))
}

/// Returns the positions of the files, with the most benefit per byte first.
fn ranked_positions(files: &[FileFacts]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..files.len()).collect();
    positions.sort_by_cached_key(|position| {
        let file = &files[*position];
        Reverse(benefit_per_byte(
            1 + file.delete_files as u64,
            file.size_bytes,
        ))
    });
    positions
}

/// Returns the files at these positions, in their original order.
fn part_of<F: Clone>(group: &Group<F>, mut positions: Vec<usize>) -> Group<F> {
    positions.sort_unstable();
    let mut part = Group::empty_part();
    for position in positions {
        part.push(group.files()[position].clone(), group.facts()[position]);
    }
    part
}

fn best_part_within<F: Clone>(group: &Group<F>, mut bytes: u64) -> Group<F> {
    let mut positions = Vec::new();
    for position in ranked_positions(group.facts()) {
        if let Some(left) = bytes.checked_sub(group.facts()[position].size_bytes) {
            bytes = left;
            positions.push(position);
        }
    }
    part_of(group, positions)
}

/// Returns the best file if it is worth rewriting alone, and otherwise the best two.
fn smallest_useful_part<F: Clone>(group: &Group<F>, rules: &Rules) -> Group<F> {
    let ranked = ranked_positions(group.facts());
    let best = |count| part_of(group, ranked.iter().copied().take(count).collect());
    let single = best(1);
    if single.is_worthwhile(rules) {
        single
    } else {
        best(2)
    }
}

impl Budget {
    /// Returns the groups and parts of groups that fit, with the most benefit per byte first.
    pub(super) fn choose<F: Clone>(
        self,
        mut groups: Vec<Group<F>>,
        rules: &Rules,
    ) -> Vec<Group<F>> {
        groups.sort_by_cached_key(|group| group_rank(group, rules));
        let mut left = self.bytes;
        let mut chosen = Vec::new();
        let mut best_refused = None;
        for group in groups {
            if group.bytes() <= left {
                left -= group.bytes();
                chosen.push(group);
                continue;
            }
            let part = best_part_within(&group, left);
            let is_accepted = if self.is_unused && chosen.is_empty() {
                rules.makes_progress(part.facts())
            } else {
                rules.is_worthwhile(part.facts())
            };
            if is_accepted {
                left -= part.bytes();
                chosen.push(part);
            } else {
                best_refused.get_or_insert(group);
            }
        }
        if self.is_unused
            && chosen.is_empty()
            && let Some(group) = best_refused
        {
            chosen.push(smallest_useful_part(&group, rules));
        }
        chosen
    }
}
