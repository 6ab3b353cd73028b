//! Classifies the metadata files that have the table's own UUID but are not in its metadata log.
//!
//! A table that is registered in a second catalog keeps its UUID and its directory, and each
//! catalog then continues its own history. If we have no access to that catalog, its metadata files
//! are the only evidence of it. Each such file is one of these:
//!
//! - **An ancestor** that has dropped out of the metadata log. It is garbage.
//! - **A single commit** that nothing builds on. A failed commit leaves exactly this, so it does
//!   not stop any task.
//! - **Part of a fork** of two or more commits. Something writes to that history, so the task is
//!   refused.
//! - **Part of an old chain behind a gap.** The files that would show whether the chain is our own
//!   history or a fork have been deleted, so the chain and the files that it references are kept.

use std::collections::{BTreeMap, HashSet};

use super::ancestry::Ancestry;
use super::other_histories::OtherHistories;
use crate::common::location::{Location, LocationHash};
use crate::common::{Error, ErrorKind, safeguard};
use crate::iceberg::metadata::hadoop_version;
use crate::iceberg::table::IcebergTable;
use crate::removal::VersionOrder;
use crate::removal::orphans::ScanContext;
use crate::removal::orphans::metadata_files::{
    History, ListedFile, LogExtent, MetadataContent, MetadataFileReader, Version,
};

/// How the listed metadata files with the table's UUID relate to its current version.
#[derive(Default)]
pub struct Lineage {
    /// The listed files that are proven to be earlier versions of this table.
    pub superseded: HashSet<LocationHash>,
    pub others: OtherHistories,
}

/// The directories in which a table keeps its metadata, or has kept it.
pub struct OwnDirectories(Vec<Location>);

impl OwnDirectories {
    pub fn of(table: &IcebergTable) -> Result<Self, Error> {
        let mut directories = table.metadata_directories()?;
        let log = table.metadata.metadata_log.iter();
        directories
            .extend(log.filter_map(|entry| Location::parse(&entry.metadata_file).ok()?.parent()));
        directories.dedup_by(|a, b| a.is_same_location(b));
        Ok(Self(directories))
    }

    /// Returns true if `file` is directly in one of the directories.
    pub fn contains(&self, file: &Location) -> bool {
        file.parent()
            .is_some_and(|parent| self.0.iter().any(|own| own.is_same_location(&parent)))
    }
}

/// A version with our UUID that is not known to be our ancestor.
struct UnrelatedVersion {
    file: ListedFile,
    history: History,
}

/// Finds the ancestors and the other histories among `files`.
///
/// Fails for a fork, and for metadata in the table's own directories that cannot be decoded,
/// because another catalog may then need any file in the directory. Every file that is not a
/// version of this table is passed to `visit_foreign`.
///
/// `table` must have been loaded after `files` were listed. Otherwise its own newest commits would
/// look like a fork.
pub async fn classify_metadata_files(
    context: &dyn ScanContext,
    table: &IcebergTable,
    files: &[&ListedFile],
    ignored_uuids: &[String],
    mut visit_foreign: impl FnMut(&Location, &MetadataContent) -> Result<(), Error> + Send,
) -> Result<Lineage, Error> {
    let directories = OwnDirectories::of(table)?;
    let mut ancestry = Ancestry::of(table);
    let is_ancestor = |ancestry: &Ancestry, file: &ListedFile| {
        ancestry.is_logged(file.name()) && directories.contains(&file.location)
    };
    let mut lineage = Lineage::default();
    if files.iter().all(|file| is_ancestor(&ancestry, file)) {
        return Ok(lineage);
    }

    let mut reader = MetadataFileReader::open(context, &table.identity()).await;
    let own_files: Vec<&ListedFile> = files
        .iter()
        .copied()
        .filter(|file| directories.contains(&file.location))
        .collect();
    ancestry.trace(&own_files, &mut reader).await?;
    let (ancestors, unlogged_files): (Vec<&ListedFile>, Vec<&ListedFile>) = files
        .iter()
        .copied()
        .partition(|file| is_ancestor(&ancestry, file));
    lineage
        .superseded
        .extend(ancestors.iter().map(|file| file.location.location_hash()));

    let graph = VersionGraph {
        table,
        ancestry: &ancestry,
        unlogged_names: unlogged_files.iter().map(|file| file.name()).collect(),
    };
    let mut unrelated = Vec::new();
    let classify = |file: &ListedFile, content: &mut MetadataContent| {
        let summary = match content {
            MetadataContent::Garbage => return Ok(()),
            MetadataContent::Undecodable if directories.contains(&file.location) => {
                return Err(undecodable_error(&file.location));
            }
            MetadataContent::Undecodable => return visit_foreign(&file.location, content),
            MetadataContent::Metadata(summary) => summary,
        };
        if !ancestry.has_uuid(&summary.uuid) {
            summary.history = None;
            return visit_foreign(&file.location, content);
        }
        if let Some(history) = &mut summary.history {
            history.shorten(|name| graph.is_known(name));
        }
        if ancestry.includes(file.name()) {
            if directories.contains(&file.location) {
                lineage.superseded.insert(file.location.location_hash());
            }
        } else if !ignored_uuids
            .iter()
            .any(|ignored| ancestry.has_uuid(ignored))
        {
            let history = summary
                .history
                .clone()
                .ok_or_else(|| undecodable_error(&file.location))?;
            unrelated.push(UnrelatedVersion {
                file: file.clone(),
                history,
            });
        }
        Ok(())
    };
    reader
        .read(
            &unlogged_files,
            |content| graph.is_sufficient(content),
            classify,
        )
        .await?;

    safeguard!(
        "a fork stops deletion",
        graph.check_no_fork(&unrelated)?,
        ()
    );
    lineage.others = graph.other_histories(unrelated);
    reader.save_cache().await;
    Ok(lineage)
}

fn undecodable_error(file: &Location) -> Error {
    let message = format!(
        "{file} looks like table metadata, but Lakewarden cannot decode it, so it may belong to a \
         table that needs files in this directory."
    );
    Error::new(ErrorKind::SharedLocation, message)
        .with_hint("If no table uses that file, move it out of the directory.")
}

/// Relates the versions that are not in the metadata log to each other and to the table's
/// ancestors.
struct VersionGraph<'a> {
    table: &'a IcebergTable,
    ancestry: &'a Ancestry,
    unlogged_names: HashSet<&'a str>,
}

impl VersionGraph<'_> {
    /// Returns true if `name` is an ancestor or a listed metadata file.
    fn is_known(&self, name: &str) -> bool {
        self.ancestry.includes(name) || self.unlogged_names.contains(name)
    }

    /// Returns the newest entry of a version's metadata log that is an ancestor or a listed file.
    fn base_of<'h>(&self, history: &'h History) -> Option<&'h str> {
        history
            .log
            .iter()
            .map(|entry| entry.name.as_str())
            .find(|name| self.is_known(name))
    }

    /// Returns false if a cached log was shortened to an entry that has since been deleted. The
    /// file must then be read again to find its base.
    fn is_sufficient(&self, content: &MetadataContent) -> bool {
        content.history().is_none_or(|history| {
            history.extent != LogExtent::UpToKnown || self.base_of(history).is_some()
        })
    }

    /// Fails if the versions prove that a second catalog writes to this table.
    ///
    /// A failed commit is always the child of a committed version, and nothing ever builds on it. A
    /// version whose parent is not our ancestor therefore proves that the parent was committed
    /// somewhere else, unless the parent may be an ancestor from before a gap in our history.
    fn check_no_fork(&self, unrelated: &[UnrelatedVersion]) -> Result<(), Error> {
        let branches_off = |history: &History| {
            self.base_of(history)
                .is_some_and(|base| self.ancestry.includes(base))
        };
        let first_commits: HashSet<&str> = unrelated
            .iter()
            .filter(|version| branches_off(&version.history))
            .map(|version| version.file.name())
            .collect();
        let own_snapshots = self.table.metadata.snapshot_ids();
        let is_fork = |version: &&UnrelatedVersion| {
            let history = &version.history;
            let Some(parent) = history
                .log
                .first()
                .filter(|parent| !self.ancestry.includes(&parent.name))
            else {
                return self.is_from_another_kind_of_catalog(version, &own_snapshots);
            };
            // The parent is not a known ancestor. This is a fork if the version's history connects
            // to ours, directly or through a first commit, or if the parent is too new to be behind
            // a gap.
            branches_off(history)
                || self
                    .base_of(history)
                    .is_some_and(|base| first_commits.contains(base))
                || !self.may_be_ancestor_behind_gap(parent)
        };
        let Some(version) = unrelated
            .iter()
            .filter(is_fork)
            .max_by_key(|version| version.history.updated_ms)
        else {
            return Ok(());
        };
        let message = format!(
            "A second catalog writes to this table: {} continues a history that ours does not \
             have.",
            version.file.location
        );
        let hint = format!(
            "Point the Table at the catalog that writers use. If that history is abandoned, \
             remove its metadata files or add {} to ignoreTableUuids.",
            self.ancestry.uuid()
        );
        Err(Error::new(ErrorKind::SharedLocation, message).with_hint(hint))
    }

    /// Returns true if a version may be our ancestor although no metadata log connects it to ours.
    /// That requires it to be no newer than the oldest known ancestor. The clocks of writers
    /// differ, so a lower version number also counts as older.
    fn may_be_ancestor_behind_gap(&self, version: &Version) -> bool {
        self.ancestry.oldest().is_none_or(|oldest| {
            let has_lower_number = VersionOrder::from_file_name(&version.name, 0)
                < VersionOrder::from_file_name(&oldest.name, 0);
            version.time_ms <= oldest.time_ms
                || (has_lower_number && version.time_ms <= self.table.metadata.last_updated_ms)
        })
    }

    /// Returns true if a single commit proves a fork. Its file name must follow a scheme that our
    /// kind of catalog never uses, even for a failed commit. It must also be newer than our oldest
    /// known ancestor, and have a current snapshot that our table does not have.
    fn is_from_another_kind_of_catalog(
        &self,
        version: &UnrelatedVersion,
        own_snapshots: &HashSet<i64>,
    ) -> bool {
        let name = version.file.name();
        let has_foreign_name = if hadoop_version(self.table.metadata_location.name()).is_some() {
            // Other catalogs write `<number>-<uuid>.metadata.json`, and a UUID has four hyphens.
            name.split_once('-').is_some_and(|(number, rest)| {
                number.parse::<u32>().is_ok() && rest.matches('-').count() == 4
            })
        } else {
            hadoop_version(name).is_some()
        };
        let history = &version.history;
        has_foreign_name
            && self
                .ancestry
                .oldest()
                .is_some_and(|oldest| history.updated_ms > oldest.time_ms)
            && history
                .current_snapshot_id
                .is_some_and(|id| !own_snapshots.contains(&id))
    }

    /// Groups the versions into chains behind a gap and single commits. They must have passed
    /// `check_no_fork`. A single commit is left out if our table has all of its current snapshots,
    /// because it then needs no additional file.
    fn other_histories(&self, unrelated: Vec<UnrelatedVersion>) -> OtherHistories {
        let mut bases = BTreeMap::new();
        for version in &unrelated {
            if let Some(base) = self
                .base_of(&version.history)
                .filter(|base| !self.ancestry.includes(base))
            {
                bases.insert(version.file.name().to_owned(), base.to_owned());
            }
        }
        let built_on: HashSet<&str> = bases.values().map(String::as_str).collect();
        let own_snapshots = self.table.metadata.snapshot_ids();
        let mut others = OtherHistories::default();
        for UnrelatedVersion { file, history } in unrelated {
            if built_on.contains(file.name()) {
                others.chain_files.push(file.location);
            } else if bases.contains_key(file.name()) {
                others.chain_tips.push(file.location);
            } else if history
                .heads
                .iter()
                .any(|head| !own_snapshots.contains(head))
            {
                others.single_commits.push(file);
            }
        }
        others
    }
}
