//! Decides, by ancestry, what each stray metadata file with the table's own UUID is.
//!
//! A table that was registered in a second catalog keeps its UUID and its directory, and each catalog then continues
//! its own history. If we cannot see that catalog, its metadata files are the only sign of it. A stray file is one of:
//!
//! - **An ancestor** that has dropped out of the metadata log. It is garbage.
//! - **A single commit** that nothing builds on. A failed commit leaves exactly this, so it stops no task.
//! - **Part of a fork** of two or more commits. Someone writes to that history, so the task is refused.
//! - **Part of an old chain behind a gap.** The files that would show whether it is our ancestor or a fork are gone,
//!   so the chain and the files that it references are kept.

use std::collections::{BTreeMap, HashSet};

use super::ancestry::Ancestry;
use super::other_histories::OtherHistories;
use crate::common::location::{Location, PlaceKey};
use crate::common::{Error, ErrorKind, safeguard};
use crate::iceberg::metadata::hadoop_version;
use crate::iceberg::table::IcebergTable;
use crate::removal::Age;
use crate::removal::orphans::ScanContext;
use crate::removal::orphans::strays::{
    Content, History, ListedFile, LogExtent, StrayReader, Version,
};

#[derive(Default)]
pub struct Lineage {
    /// The listed files that are proven to be earlier versions of this table.
    pub superseded: HashSet<PlaceKey>,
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
        directories.dedup_by(|a, b| a.same_place(b));
        Ok(Self(directories))
    }

    pub fn holds(&self, file: &Location) -> bool {
        file.parent()
            .is_some_and(|parent| self.0.iter().any(|own| own.same_place(&parent)))
    }
}

/// A version with our UUID that is not known to be our ancestor.
struct Unrelated {
    file: ListedFile,
    history: History,
}

/// Fails for a fork, and for metadata in the table's own directories that cannot be decoded. Every other file that is
/// not a version of this table is passed to `visit_foreign`.
///
/// `table` must have been loaded after `files` were listed. Otherwise its own newest commits would look like a fork.
pub async fn examine(
    context: &dyn ScanContext,
    table: &IcebergTable,
    files: &[&ListedFile],
    ignored_uuids: &[String],
    mut visit_foreign: impl FnMut(&Location, &Content) -> Result<(), Error> + Send,
) -> Result<Lineage, Error> {
    let directories = OwnDirectories::of(table)?;
    let mut ancestry = Ancestry::of(table);
    let is_ancestor = |ancestry: &Ancestry, file: &ListedFile| {
        ancestry.names(file.name()) && directories.holds(&file.location)
    };
    let mut lineage = Lineage::default();
    if files.iter().all(|file| is_ancestor(&ancestry, file)) {
        return Ok(lineage);
    }

    let mut reader = StrayReader::open(context, &table.identity()).await;
    let own_files: Vec<&ListedFile> = files
        .iter()
        .copied()
        .filter(|file| directories.holds(&file.location))
        .collect();
    ancestry.trace(&own_files, &mut reader).await?;
    let (ancestors, strays): (Vec<&ListedFile>, Vec<&ListedFile>) = files
        .iter()
        .copied()
        .partition(|file| is_ancestor(&ancestry, file));
    lineage
        .superseded
        .extend(ancestors.iter().map(|file| file.location.key()));

    let graph = Graph {
        table,
        ancestry: &ancestry,
        stray_names: strays.iter().map(|file| file.name()).collect(),
    };
    let mut unrelated = Vec::new();
    let classify = |file: &ListedFile, content: &mut Content| {
        let summary = match content {
            Content::Garbage => return Ok(()),
            Content::Undecodable if directories.holds(&file.location) => {
                return Err(undecodable(&file.location));
            }
            Content::Undecodable => return visit_foreign(&file.location, content),
            Content::Metadata(summary) => summary,
        };
        if !ancestry.has_uuid(&summary.uuid) {
            summary.history = None;
            return visit_foreign(&file.location, content);
        }
        if let Some(history) = &mut summary.history {
            history.shorten(|name| graph.knows(name));
        }
        if ancestry.includes(file.name()) {
            if directories.holds(&file.location) {
                lineage.superseded.insert(file.location.key());
            }
        } else if !ignored_uuids
            .iter()
            .any(|ignored| ancestry.has_uuid(ignored))
        {
            let history = summary
                .history
                .clone()
                .ok_or_else(|| undecodable(&file.location))?;
            unrelated.push(Unrelated {
                file: file.clone(),
                history,
            });
        }
        Ok(())
    };
    reader
        .read(&strays, |content| graph.is_sufficient(content), classify)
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

fn undecodable(file: &Location) -> Error {
    Error::new(
        ErrorKind::SharedLocation,
        format!(
            "{file} looks like table metadata, but Lakewarden cannot decode it, so it may belong to a table that needs \
         files in this directory. If no table uses that file, move it out of the directory."
        ),
    )
}

/// Relates stray versions to each other and to the table's ancestors.
struct Graph<'a> {
    table: &'a IcebergTable,
    ancestry: &'a Ancestry,
    stray_names: HashSet<&'a str>,
}

impl Graph<'_> {
    fn knows(&self, name: &str) -> bool {
        self.ancestry.includes(name) || self.stray_names.contains(name)
    }

    /// The newest entry of a version's log that is our ancestor or a listed file.
    fn base_of<'h>(&self, history: &'h History) -> Option<&'h str> {
        history
            .log
            .iter()
            .map(|version| version.name.as_str())
            .find(|name| self.knows(name))
    }

    /// A shortened log is of no use once the entry that it ends with has been deleted.
    fn is_sufficient(&self, content: &Content) -> bool {
        content.history().is_none_or(|history| {
            history.extent != LogExtent::UpToKnown || self.base_of(history).is_some()
        })
    }

    fn check_no_fork(&self, unrelated: &[Unrelated]) -> Result<(), Error> {
        let branches_off = |history: &History| {
            self.base_of(history)
                .is_some_and(|base| self.ancestry.includes(base))
        };
        let first_commits: HashSet<&str> = unrelated
            .iter()
            .filter(|stray| branches_off(&stray.history))
            .map(|stray| stray.file.name())
            .collect();
        let own_snapshots = self.table.metadata.snapshot_ids();
        let is_fork = |stray: &&Unrelated| {
            let history = &stray.history;
            let Some(parent) = history
                .log
                .first()
                .filter(|parent| !self.ancestry.includes(&parent.name))
            else {
                return self.is_from_another_kind_of_catalog(stray, &own_snapshots);
            };
            // Its parent is not ours, so this is at least the second commit, unless the parent lies behind a gap.
            branches_off(history)
                || self
                    .base_of(history)
                    .is_some_and(|base| first_commits.contains(base))
                || !self.may_lie_behind_the_gap(parent)
        };
        let Some(stray) = unrelated
            .iter()
            .filter(is_fork)
            .max_by_key(|stray| stray.history.updated_ms)
        else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::SharedLocation,
            format!(
                "A second catalog writes to this table: {} continues a history that ours does not have. Point the Table \
             at the catalog that writers use. If that history is abandoned, remove its metadata files or add {} to \
             ignoreTableUuids.",
                stray.file.location,
                self.ancestry.uuid()
            ),
        ))
    }

    /// Whether a version that no log connects to ours can be an ancestor all the same. It cannot if it came after the
    /// oldest ancestor that we know. Writers' clocks differ, so a lower version number also counts as earlier.
    fn may_lie_behind_the_gap(&self, version: &Version) -> bool {
        self.ancestry.oldest().is_none_or(|oldest| {
            let has_lower_number = Age::of(&version.name, 0) < Age::of(&oldest.name, 0);
            version.time_ms <= oldest.time_ms
                || (has_lower_number && version.time_ms <= self.table.metadata.last_updated_ms)
        })
    }

    /// One commit proves a fork when it has a name that our kind of catalog never gives, even to a failed attempt.
    fn is_from_another_kind_of_catalog(
        &self,
        stray: &Unrelated,
        own_snapshots: &HashSet<i64>,
    ) -> bool {
        let name = stray.file.name();
        let has_foreign_name = if hadoop_version(self.table.metadata_location.name()).is_some() {
            name.split_once('-')
                .is_some_and(|(n, rest)| n.parse::<u32>().is_ok() && rest.matches('-').count() == 4)
        } else {
            hadoop_version(name).is_some()
        };
        let history = &stray.history;
        has_foreign_name
            && self
                .ancestry
                .oldest()
                .is_some_and(|oldest| history.updated_ms > oldest.time_ms)
            && history
                .current_snapshot_id
                .is_some_and(|id| !own_snapshots.contains(&id))
    }

    /// Sorts versions that form no fork into chains behind a gap and single commits.
    fn other_histories(&self, unrelated: Vec<Unrelated>) -> OtherHistories {
        let mut bases = BTreeMap::new();
        for stray in &unrelated {
            if let Some(base) = self
                .base_of(&stray.history)
                .filter(|base| !self.ancestry.includes(base))
            {
                bases.insert(stray.file.name().to_owned(), base.to_owned());
            }
        }
        let built_on: HashSet<&str> = bases.values().map(String::as_str).collect();
        let own_snapshots = self.table.metadata.snapshot_ids();
        let mut others = OtherHistories::default();
        for Unrelated { file, history } in unrelated {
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
