//! A replica belongs to one source table. These checks keep a copy from replacing it with another.

use std::collections::HashSet;

use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::TableMetadata;
use crate::replica::Target;

/// The refusal of a target with another UUID than the source's. No option lifts it, because the target may be the only
/// copy that is left of a table that was dropped by mistake.
pub fn another_table(target: &Target, found: Option<&str>) -> Error {
    Error::new(
        ErrorKind::TargetDiverged,
        format!(
            "The target {} is another table: its UUID is {}, and the source's is {}. If the source was dropped and created \
         again, the target may hold the only copy of the earlier rows. Choose another target; or, once those rows are \
         not needed, drop the target and delete its files.",
            target.handle.name(),
            found.unwrap_or("not set"),
            target.identity.uuid.as_deref().unwrap_or("not set")
        ),
    )
}

/// Whether each of `snapshots` is one of the source's, or the expired parent of one. A table whose branches end at
/// those snapshots holds no commit that the source has never had.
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
