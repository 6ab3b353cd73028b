//! A routine Iceberg copy, which reads only the snapshots that are new.
//!
//! It applies only if the source has kept every file that the replica references. After an expiry,
//! the whole replica must be read in order to find the files that it no longer needs.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::source_and_target::{LoadedSource, SourceAndTarget};
use super::{IcebergCopy, prune_lists};
use crate::api::CopyTableResult;
use crate::common::Error;
use crate::common::location::{Location, LocationHash};
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::reader::{Reader, require_decoded};
use crate::iceberg::table::IcebergTable;
use crate::replica::relocation::{RelocatedFile, RelocationPlan};
use crate::storage::Stores;
use crate::table::ReferencedFiles;
use crate::tasks::copy::files::CONCURRENT_FILES;
use crate::tasks::copy::replica_files::ReplicaFiles;
use crate::tasks::copy::routine::recent_publication;
use crate::tasks::copy::target_checks::prepare_target;

/// Returns the files that the metadata names directly, or `None` if a snapshot has no manifest list.
fn named_files(metadata: &TableMetadata) -> Option<HashSet<&str>> {
    let lists = metadata.snapshots.iter();
    let statistics = metadata
        .statistics
        .iter()
        .chain(&metadata.partition_statistics);
    lists
        .map(|snapshot| snapshot.manifest_list.as_deref())
        .chain(statistics.map(|file| Some(file.statistics_path.as_str())))
        .collect()
}

/// Returns true if a file that the plan would rewrite exists at the target.
///
/// An older snapshot may reference that file with its size, so it must not be replaced unseen.
pub async fn would_replace_a_file(plan: &RelocationPlan, stores: &Stores) -> Result<bool, Error> {
    let files = plan.files_to_rewrite().map(RelocatedFile::target_location);
    let files: Vec<Location> = files.collect::<Result<_, _>>()?;
    let exists = |file: Location| async move { stores.exists(&file).await };
    let checks = stream::iter(files)
        .map(exists)
        .buffer_unordered(CONCURRENT_FILES);
    checks.try_any(std::future::ready).await
}

impl IcebergCopy<'_> {
    /// Returns true, and fills in `result`, if the replica is known to hold the source's version.
    pub(super) async fn is_known_to_be_current(
        &self,
        loaded: &LoadedSource,
        result: &mut CopyTableResult,
    ) -> Result<bool, Error> {
        let source = &loaded.table;
        let target = &loaded.target;
        let record = loaded.record.as_ref();
        let settings = self.settings;
        let recent =
            recent_publication(record, &source.location, settings, settings.verify_interval);
        let Some((latest, _)) = recent else {
            return Ok(false);
        };
        let is_same_version = settings.end_version.is_none()
            && latest.source_version == source.metadata_location.name()
            && latest.source_updated_ms == source.metadata.last_updated_ms;
        if !is_same_version
            || record != Some(&target.record(&source.location, Some(latest.clone())))
        {
            return Ok(false);
        }
        prepare_target(self.context, target).await?;
        // The ordinary copy explains why a replica cannot be loaded.
        let replica = target.handle.load_iceberg().await;
        if !replica.is_ok_and(|replica| replica.pointer == latest.metadata_location)
            || prune_lists::need_attention(target, settings).await?
        {
            return Ok(false);
        }
        result.set_source(latest.source_version.clone(), latest.source_updated_ms);
        if !self.context.is_dry_run() {
            result.metadata_location = Some(latest.metadata_location.clone());
        }
        Ok(true)
    }

    /// Returns the replica's files that the new snapshots may share, or `None` if the copy cannot
    /// be routine.
    pub(super) async fn trust_earlier_copies(
        &self,
        tables: &SourceAndTarget,
    ) -> Result<Option<ReplicaFiles>, Error> {
        let settings = self.settings;
        let replica = &tables.replica;
        let record = replica.record.as_ref();
        let recent = recent_publication(
            record,
            &tables.end.location,
            settings,
            settings.verify_interval,
        );
        let (Some((_, copy)), Some(base)) = (recent, &replica.base) else {
            return Ok(None);
        };
        let base = &base.table;
        let keeps_all_files = named_files(&base.metadata)
            .zip(named_files(&tables.next.table.metadata))
            .is_some_and(|(before, after)| before.is_subset(&after));
        if !replica.has_fingerprint(&copy.fingerprint)
            || replica.demotion.is_some()
            || !keeps_all_files
            || prune_lists::need_attention(&tables.target, settings).await?
        {
            return Ok(None);
        }

        let known = base.metadata.snapshot_ids();
        let snapshots = &tables.end.metadata.snapshots;
        let new_snapshots = snapshots
            .iter()
            .filter(|snapshot| !known.contains(&snapshot.snapshot_id));
        let parent_ids: HashSet<i64> = new_snapshots
            .clone()
            .filter_map(|snapshot| snapshot.parent_snapshot_id)
            .collect();
        let mut parents = Vec::from_iter(&base.metadata.snapshots);
        parents.retain(|snapshot| parent_ids.contains(&snapshot.snapshot_id));

        // A new manifest can carry over the files of one that it replaces, so only those are read.
        let new_ids = new_snapshots.map(|snapshot| snapshot.snapshot_id).collect();
        let mut kept = self.manifests_of_all(&tables.end, &new_ids).await?;
        let statistics = base
            .metadata
            .statistics
            .iter()
            .chain(&base.metadata.partition_statistics);
        let statistics = statistics.flat_map(|file| Location::parse(&file.statistics_path));
        kept.extend(statistics.map(|file| file.location_hash()));
        let is_kept = |file: &Location| kept.contains(&file.location_hash());
        let stores = tables.target.handle.connection.stores();
        let progress = &self.context.progress;
        let mut trusted =
            ReferencedFiles::of_snapshots(base, parents, &is_kept, stores, progress).await?;
        trusted.add_unread_manifest_lists(base);
        let is_intact = trusted.findings.to_error("").is_none();
        Ok(is_intact.then(|| ReplicaFiles::routine(trusted, copy.verified_ms)))
    }

    /// Returns the targets of the manifests that every one of these snapshots lists.
    async fn manifests_of_all(
        &self,
        end: &IcebergTable,
        ids: &HashSet<i64>,
    ) -> Result<HashSet<LocationHash>, Error> {
        let mut snapshots = Vec::from_iter(&end.metadata.snapshots);
        snapshots.retain(|snapshot| ids.contains(&snapshot.snapshot_id));
        let reader = Reader::new(self.context.table.connection.stores());
        let mut lists = reader
            .read_manifest_lists(snapshots, &end.metadata_location)
            .boxed();
        let mut common: Option<HashSet<LocationHash>> = None;
        while let Some(list) = lists.try_next().await? {
            let mut targets = HashSet::new();
            for manifest in require_decoded(list.outcome, &list.file)?.0 {
                let file = RelocatedFile::new(self.prefixes, &manifest.path, &list.file)?;
                targets.insert(file.target_location()?.location_hash());
            }
            common = Some(common.map_or(targets.clone(), |common| &common & &targets));
        }
        Ok(common.unwrap_or_default())
    }
}
