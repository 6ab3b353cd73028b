//! Assigns the groups to the shards, so that each has about the same number of bytes to rewrite.

use std::cmp::Reverse;

use super::records::{AssignedGroup, Assignment, ShardPlan, shard_store};
use crate::common::Error;
use crate::iceberg::version::Version;
use crate::tasks::compaction::iceberg::pass::Pass;
use crate::tasks::compaction::iceberg::source::DataGroup;
use crate::tasks::compaction::planner::split_for_shards;
use crate::tasks::context::WriteContext;
use crate::tasks::shards::{FILE_OVERHEAD_BYTES, ShardLoads};

/// Estimates the work of rewriting a group, in bytes.
fn weight(group: &DataGroup) -> u64 {
    let requests = group.files().len() as u64 * FILE_OVERHEAD_BYTES;
    group.bytes().saturating_add(requests)
}

/// Stores the plan, and returns its digest. `version` is the one on which `pass` was planned.
pub async fn assign_to_shards(
    version: &Version,
    pass: Pass,
    shards: usize,
    context: &WriteContext,
) -> Result<String, Error> {
    let source = &pass.source;
    let mut groups = split_for_shards(pass.groups, shards, &source.setup.rules);
    // The largest groups are assigned first, so that the small ones can even out the loads.
    groups.sort_by_cached_key(|group| Reverse(weight(group)));
    let mut loads = ShardLoads::new(shards);
    let mut assignments: Vec<Assignment> = (0..shards).map(|_| Assignment::default()).collect();
    for (number, group) in groups.iter().enumerate() {
        let shard = loads.add_to_lightest(weight(group));
        assignments[shard].groups.push(AssignedGroup {
            number,
            paths: group.files().iter().map(|file| file.path.clone()).collect(),
            is_part: group.is_part,
        });
    }

    let identity = version.table.identity();
    let store = shard_store(context, &identity);
    let mut digests = Vec::new();
    for assignment in &assignments {
        digests.push(store.write(assignment).await?);
    }
    let plan = ShardPlan {
        metadata_location: version.table.metadata_location.to_string(),
        metadata: store.write_bytes(&version.json).await?,
        snapshot_id: source.files.snapshot_id,
        data_files: source.data_files().count(),
        write_id: context.begin_write(&identity).await?.id,
        assignments: digests,
        attempts: context.ledger.attempts(),
    };
    store.write(&plan).await
}
