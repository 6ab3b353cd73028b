//! Finds the commits of a demoted Iceberg table that a copy would discard.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::IcebergCopy;
use super::source_and_target::SourceAndTarget;
use crate::api::replica::time_from_millis;
use crate::common::Error;
use crate::iceberg::fingerprint::defining_fields;
use crate::iceberg::metadata::{Definitions, MetadataDetails, Snapshot, TableMetadata};
use crate::tasks::copy::demoted::{DiscardedCommits, Fork};

/// Returns the snapshots of `target` that the source never had, with the latest first.
///
/// A snapshot that the source has expired counts as shared if the source has a descendant of it, or
/// had one at the fork.
fn own_snapshots<'t>(
    target: &'t TableMetadata,
    source: &TableMetadata,
    fork: &Fork,
) -> Vec<&'t Snapshot> {
    let snapshots = target.snapshots.iter().chain(&source.snapshots);
    let parents: HashMap<i64, i64> = snapshots
        .filter_map(|snapshot| Some((snapshot.snapshot_id, snapshot.parent_snapshot_id?)))
        .collect();
    let mut pending = Vec::from_iter(source.snapshot_ids());
    pending.extend(fork.shared.iter().flat_map(|shared| &shared.snapshots));
    let mut shared = HashSet::new();
    while let Some(id) = pending.pop() {
        if shared.insert(id) {
            pending.extend(parents.get(&id));
        }
    }
    let mut own = Vec::from_iter(&target.snapshots);
    own.retain(|snapshot| !shared.contains(&snapshot.snapshot_id));
    own.sort_by_key(|snapshot| Reverse((snapshot.sequence_number, snapshot.timestamp_ms)));
    own
}

fn describe(snapshot: &Snapshot) -> String {
    match snapshot.timestamp_ms.and_then(time_from_millis) {
        Some(time) => format!("snapshot {} of {}", snapshot.snapshot_id, time.0),
        None => format!("snapshot {}", snapshot.snapshot_id),
    }
}

fn ids_missing_in<'d>(
    target: &'d Definitions,
    next: &'d Definitions,
) -> impl Iterator<Item = &'d i64> {
    let fields = |definitions: &Definitions, id| {
        let definition = definitions.by_id.get(id);
        definition.map(|definition| defining_fields(&definition["fields"]))
    };
    target
        .by_id
        .keys()
        .filter(move |id| fields(target, id) != fields(next, id))
}

/// Returns true if the current snapshot is older than one that was current before it.
fn is_rolled_back(table: &TableMetadata) -> bool {
    let time_of = |id: i64| table.snapshot(id).map(Snapshot::time_ms);
    let mut log = table
        .snapshot_log
        .iter()
        .rev()
        .map(|entry| time_of(entry.snapshot_id));
    log.next()
        .is_some_and(|current| log.next().is_some_and(|previous| previous > current))
}

/// Describes what the target has set without a new snapshot, and what the next version lacks.
fn own_changes(target: &MetadataDetails<'_>, next: &MetadataDetails<'_>) -> Vec<String> {
    let mut changes = Vec::new();
    for (kind, own, others) in [
        ("schema", &target.schemas, &next.schemas),
        (
            "partition spec",
            &target.partition_specs,
            &next.partition_specs,
        ),
        ("sort order", &target.sort_orders, &next.sort_orders),
    ] {
        changes.extend(ids_missing_in(own, others).map(|id| format!("{kind} {id}")));
    }
    let next_properties = next.properties();
    for (name, value) in target.properties() {
        if next_properties.get(name) != Some(&value) {
            changes.push(format!("value of the property {name}"));
        }
    }
    let next_refs = next.metadata.refs();
    for (name, reference) in target.metadata.refs() {
        let is_kept = next_refs
            .get(&name)
            .is_some_and(|next| !reference.is_tag() || next.snapshot_id == reference.snapshot_id);
        if !is_kept {
            changes.push(format!("branch or tag {name}"));
        }
    }
    let current = target.metadata.current_snapshot_id();
    if is_rolled_back(target.metadata) && current != next.metadata.current_snapshot_id() {
        changes.extend(current.map(|id| format!("rollback to the snapshot {id}")));
    }
    changes
}

impl IcebergCopy<'_> {
    /// Returns the commits that publishing the next version discards. Fails unless that is allowed.
    pub(super) async fn check_demoted_target(
        &self,
        tables: &SourceAndTarget,
    ) -> Result<DiscardedCommits, Error> {
        let replica = &tables.replica;
        let (Some(demotion), Some(base)) = (&replica.demotion, &replica.base) else {
            return Ok(DiscardedCommits::default());
        };
        let end = &tables.end;
        let record = replica.record.as_ref();
        let connection = &self.context.table.connection;
        let fork = Fork::read(
            connection,
            &end.identity(),
            &tables.target,
            record,
            demotion,
        )
        .await?;
        let found = &base.table;
        let was_copied_to_source = fork.last_copied_from_target.as_ref().is_some_and(|last| {
            last.source_version == found.metadata_location.name()
                && last.source_updated_ms == found.metadata.last_updated_ms
        });
        let was_copied_from_source = replica.was_published_by_copy()
            && record.is_some_and(|record| record.has_source_at(&end.location));
        if was_copied_to_source || was_copied_from_source || tables.is_up_to_date() {
            return Ok(DiscardedCommits::default());
        }

        let own = own_snapshots(&found.metadata, &end.metadata, &fork);
        let mut commits = Vec::from_iter(own.into_iter().map(describe));
        commits.extend(own_changes(&base.details()?, &tables.next.details()?));
        let discarded = DiscardedCommits(commits);
        let is_as_demoted = demotion.pointer == found.pointer;
        discarded.check_are_allowed(&tables.target, demotion, is_as_demoted, self.settings)?;
        Ok(discarded)
    }
}
