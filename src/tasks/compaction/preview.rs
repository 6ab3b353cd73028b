//! The dry run, which reports what the first pass would do.

use futures::{FutureExt, StreamExt, stream};

use super::group::GroupWork;
use super::pass::Pass;
use super::planner::{FileFacts, total};
use super::source::Source;
use crate::api::RewriteDataFilesResult;
use crate::common::Error;
use crate::tasks::context::ReadContext;

const CONCURRENT_GROUPS: usize = 8;

fn increase(count: &mut i64, amount: u64) {
    *count = count.saturating_add_unsigned(amount);
}

/// Reads the footers of the planned files, in order to leave out those that a real run would skip.
pub async fn preview<S: Source>(
    pass: Pass<S>,
    context: &ReadContext,
    output: &mut Option<RewriteDataFilesResult>,
) -> Result<(), Error> {
    let mut tally = pass.new_tally();
    let source = &*pass.source;
    let check = |(number, group)| {
        let mut work = GroupWork::new(source, context, number, group);
        let checked = async move {
            let result = work.skip_by_footers().await;
            (work, result)
        };
        checked.boxed()
    };
    let checks: Vec<_> = pass.groups.into_iter().enumerate().map(check).collect();
    let mut checked = stream::iter(checks).buffered(CONCURRENT_GROUPS);
    let mut rewritten = Vec::new();
    while let Some((work, result)) = checked.next().await {
        for file in &work.skipped {
            tally.skip(&file.path, &file.reason);
        }
        if let Err(error) = result {
            tally.fail_group(work.report_failure(&error));
        } else if work.is_worthwhile() {
            let facts = work.group.facts();
            let new_files = source.rules().expected_files(facts).count;
            work.log(Some(new_files), "Dry run: a group would be rewritten.");
            let counts = &mut tally.counts;
            counts.groups += 1;
            increase(&mut counts.rewritten_files, facts.len() as u64);
            increase(&mut counts.rewritten_bytes, work.group.bytes());
            increase(&mut counts.added_files, new_files);
            increase(&mut counts.added_bytes, total(facts, FileFacts::live_bytes));
            rewritten.extend_from_slice(work.group.files());
        }
    }
    let obsolete = source.count_removed_deletes(&rewritten, context).await?;
    tally.counts.removed_delete_files = obsolete as i64;
    *output = Some(tally.report());
    tally.check_no_group_failed()
}
