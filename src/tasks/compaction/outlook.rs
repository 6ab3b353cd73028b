//! Sums up what a planned compaction would do, for the table's health.

use std::collections::BTreeSet;

use super::group::GroupWork;
use super::pass::Pass;
use super::source::{DataGroup, Source};
use crate::common::Error;
use crate::tasks::context::ReadContext;

/// The number of a group's footers that are read to see whether its files can be rewritten.
const SAMPLED_FOOTERS: usize = 8;

/// A table's files, and what a compaction would do with them.
#[derive(Default)]
pub struct Outlook {
    pub data_files: u64,
    pub data_bytes: u64,
    pub delete_files: u64,
    /// The small files that would be merged.
    pub small_files: u64,
    pub partitions_with_small_files: usize,
    /// The number of files that those would become.
    pub merged_files: u64,
    /// The data files that would be rewritten because of their deletes.
    pub files_with_many_deletes: u64,
    pub removed_delete_files: u64,
}

impl Outlook {
    pub(super) async fn of<S: Source>(pass: Pass<S>, context: &ReadContext) -> Result<Self, Error> {
        let source = &*pass.source;
        let rules = source.rules();
        let sizes = source.data_files().map(|file| S::size_bytes(file));
        let mut outlook = Self {
            data_bytes: sizes.fold(0, u64::saturating_add),
            data_files: source.data_files().count() as u64,
            delete_files: source.delete_file_count() as u64,
            ..Self::default()
        };
        let groups = without_unrewritable_files(source, pass.groups, context).await;
        let mut rewritten = Vec::new();
        let mut files_of_merging_groups = Vec::new();
        for group in &groups {
            let small = rules.small_files_to_merge(group.facts());
            if !small.is_empty() {
                outlook.small_files += small.len() as u64;
                outlook.merged_files += rules.expected_files(&small).count;
                files_of_merging_groups.extend(group.files().first().cloned());
            }
            let facts = group.facts().iter();
            let much_deleted = facts.filter(|file| rules.has_too_many_deletes(file));
            outlook.files_with_many_deletes += much_deleted.count() as u64;
            rewritten.extend_from_slice(group.files());
        }
        let pools = files_of_merging_groups.iter().map(|file| source.pool(file));
        outlook.partitions_with_small_files = pools.collect::<BTreeSet<_>>().len();
        if outlook.delete_files > 0 {
            let removed = source.count_removed_deletes(&rewritten, context).await?;
            outlook.removed_delete_files = removed as u64;
        }
        Ok(outlook)
    }
}

/// Leaves out the files that a compaction would skip because of their footers. Otherwise a table
/// could stay unhealthy however often it is compacted.
///
/// Such files are rare, and a request for every small file would make surveys expensive. The search
/// therefore ends at the first group whose sample can be rewritten. A footer that cannot be read
/// counts as rewritable, because the compaction reports that error.
async fn without_unrewritable_files<S: Source>(
    source: &S,
    groups: Vec<DataGroup<S>>,
    context: &ReadContext,
) -> Vec<DataGroup<S>> {
    let mut checked = Vec::new();
    let mut unchecked = groups.into_iter();
    for group in unchecked.by_ref() {
        let mut sample = group.clone();
        sample.retain(|position, _| position < SAMPLED_FOOTERS);
        let mut sample = GroupWork::new(source, context, 0, sample);
        _ = sample.skip_by_footers().await;
        if sample.skipped.is_empty() {
            checked.push(group);
            break;
        }
        let mut work = GroupWork::new(source, context, 0, group);
        _ = work.skip_by_footers().await;
        if work.is_worthwhile() {
            checked.push(work.group);
        }
    }
    checked.extend(unchecked);
    checked
}
