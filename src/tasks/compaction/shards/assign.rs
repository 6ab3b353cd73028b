//! Assigns the groups to the shards, so that each has about the same number of bytes to rewrite.

use std::cmp::Reverse;

use super::records::{AssignedGroup, Assignment, ShardPlan, shard_store};
use crate::common::Error;
use crate::tasks::compaction::pass::Pass;
use crate::tasks::compaction::planner::{Group, split_for_shards};
use crate::tasks::compaction::source::Source;
use crate::tasks::context::WriteContext;
use crate::tasks::shards::{FILE_OVERHEAD_BYTES, ShardLoads};

/// Estimates the work of rewriting a group, in bytes.
fn weight<F>(group: &Group<F>) -> u64 {
    let requests = group.files().len() as u64 * FILE_OVERHEAD_BYTES;
    group.bytes().saturating_add(requests)
}

/// Stores the plan, and returns its digest. `version` is the one on which `pass` was planned.
pub async fn assign_to_shards<S: Source>(
    version: S::Version,
    pass: Pass<S>,
    shards: usize,
    context: &WriteContext,
) -> Result<String, Error> {
    let source = &pass.source;
    let mut groups = split_for_shards(pass.groups, shards, source.rules());
    // The largest groups are assigned first, so that the small ones can even out the loads.
    groups.sort_by_cached_key(|group| Reverse(weight(group)));
    let mut loads = ShardLoads::new(shards);
    let mut assignments: Vec<Assignment> = (0..shards).map(|_| Assignment::default()).collect();
    for (number, group) in groups.iter().enumerate() {
        let shard = loads.add_to_lightest(weight(group));
        assignments[shard].groups.push(AssignedGroup {
            number,
            paths: group
                .files()
                .iter()
                .map(|file| S::path(file).to_owned())
                .collect(),
            is_part: group.is_part,
        });
    }

    let identity = source.identity();
    let store = shard_store(context, &identity);
    let mut digests = Vec::new();
    for assignment in &assignments {
        digests.push(store.write(assignment).await?);
    }
    let plan = ShardPlan {
        version,
        data_files: source.data_files().count(),
        write_id: context.begin_write(&identity).await?.id,
        assignments: digests,
        attempts: context.ledger.attempts(),
    };
    store.write(&plan).await
}
