//! Keeps a copy from replacing the replica of one table with the contents of another.

use std::collections::HashSet;

use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::TableMetadata;
use crate::replica::Target;

/// Returns the error for a target whose UUID differs from the source's.
///
/// No option overrides this refusal, because the target may be the only remaining copy of a table
/// that was dropped by mistake.
pub fn uuid_mismatch_error(target: &Target, found_uuid: Option<&str>) -> Error {
    let message = format!(
        "The target {} is another table: its UUID is {}, and the source's is {}. If the source was \
         dropped and created again, the target may hold the only copy of the earlier rows.",
        target.handle.name(),
        found_uuid.unwrap_or("not set"),
        target.identity.uuid.as_deref().unwrap_or("not set")
    );
    Error::new(ErrorKind::TargetDiverged, message).with_hint(
        "Choose another target. If you do not need those rows, you can instead drop the target and \
         delete its files.",
    )
}

/// Returns whether each of `snapshots` is a snapshot of the source, or the expired parent of one.
///
/// If all of a table's branches end at such snapshots, every commit to it came from the source.
pub fn are_in_history(snapshots: impl IntoIterator<Item = i64>, source: &TableMetadata) -> bool {
    let parents = source
        .snapshots
        .iter()
        .filter_map(|snapshot| snapshot.parent_snapshot_id);
    let known: HashSet<i64> = parents.chain(source.snapshot_ids()).collect();
    snapshots
        .into_iter()
        .all(|snapshot| known.contains(&snapshot))
}
