//! Without in-commit timestamps, a Delta reader takes a commit's time from the modification time of its file. So time
//! travel by timestamp gives the source's rows only if the replica's commit files have the source's times.

use super::sides::Sides;
use crate::common::Error;
use crate::delta::log::{Log, LogFile};

const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
/// The first version with an in-commit timestamp, in a table that had earlier commits without one.
const ENABLEMENT_VERSION: &str = "delta.inCommitTimestampEnablementVersion";

/// Gives each commit in the replica's log, `held`, the time that it has at the source. That also corrects the commits
/// of an interrupted copy and of an adopted table. Returns a warning if time travel by timestamp stays wrong.
pub async fn copy_commit_times(sides: &Sides, held: &Log) -> Result<Option<String>, Error> {
    let store = sides.stores().store_for(&held.folder).await?;
    let commits: Vec<&LogFile> = held
        .commits()
        .filter(|file| file.version <= sides.end.snapshot.version)
        .collect();
    let mut next_ms = i64::MAX;
    for commit in commits.into_iter().rev() {
        let found_ms = commit.location.last_modified;
        let original = sides
            .end
            .log
            .commit(commit.version)
            .filter(|_| commit.version >= sides.floor);
        // Readers expect times to increase, so a commit that the source does not have must precede the next one.
        let wanted_ms = original.map_or(found_ms.min(next_ms.saturating_sub(1)), |file| {
            file.location.last_modified
        });
        next_ms = wanted_ms;
        if wanted_ms != found_ms
            && let Err(error) = store
                .set_modified(&held.location_of(commit), wanted_ms)
                .await
        {
            return Ok(warning(sides, held, &error.to_string()));
        }
    }
    Ok(None)
}

/// `None` if every commit of the replica carries its own timestamp.
fn warning(sides: &Sides, held: &Log, cause: &str) -> Option<String> {
    let properties = sides.end.properties();
    let problem = format!(
        "Time travel by timestamp can give other rows in this replica than in its source, because the times of its \
         commit files cannot be set ({cause})."
    );
    if !properties
        .get(IN_COMMIT_TIMESTAMPS)
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    {
        return Some(format!(
            "{problem} Travel by version, or enable in-commit timestamps on the source ({IN_COMMIT_TIMESTAMPS}=true)."
        ));
    }
    let enabled_at: u64 = properties.get(ENABLEMENT_VERSION)?.parse().ok()?;
    let has_earlier_commits = held.commits().next()?.version < enabled_at;
    has_earlier_commits.then(|| {
        format!("{problem} In-commit timestamps start at version {enabled_at}. Before that, travel by version.")
    })
}
