//! The options and the result of `copyTable`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose};
use super::kept::KeptByReason;
use super::shards::{self, MAX_SHARDS};
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, drop_first, labelled};
use crate::api::prefixes::{self, MAX_PREFIXES, PrefixPair, Prefixes};
use crate::api::problems::Problems;
use crate::api::replica::time_from_millis;
use crate::api::{Failure, LocalRef, ReplicaTarget, is_default};
use crate::common::duration;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::text::counted;

const DEFAULT_VERIFY_INTERVAL: Duration = Duration::from_hours(24);

/// The options of `copyTable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CopyTableSpec {
    /// The pairs of directories that map each path at the source to its path at the target.
    #[schemars(length(min = 1, max = MAX_PREFIXES))]
    pub prefixes: Vec<PrefixPair>,
    /// The Catalog that holds the replica, and whose properties and Secrets give access to the
    /// target. The default is the Table's own Catalog. The pod always uses the `worker` settings of
    /// the source's Catalog.
    #[serde(skip_serializing_if = "is_default")]
    pub target_catalog_ref: Option<LocalRef>,
    /// The replica's identifier in the target catalog. The default is the source's identifier. If
    /// neither this field nor `targetCatalogRef` is set, or if the target is a `filesystem`
    /// Catalog, an Iceberg replica is a directory in Hadoop's layout.
    #[serde(skip_serializing_if = "is_default")]
    pub target_identifier: Option<String>,
    /// The version to copy. For Iceberg, give the name of a metadata file in the table's metadata
    /// log. For Delta, give the version number as a string. The default is the current version.
    #[serde(skip_serializing_if = "is_default")]
    pub end_version: Option<String>,
    /// How new files are checked before they are published. `Size` checks that each file exists and
    /// has the right size. `Content` also reads each file back and compares it with the source. The
    /// default is `Size`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Size", "Content"]))]
    pub verify: Verification,
    /// How often a copy verifies the whole replica, and repairs it. The copies in between look only
    /// at what is new. With `0s`, every copy verifies it. The default is `24h`.
    #[serde(skip_serializing_if = "is_default")]
    pub verify_interval: Option<String>,
    /// If this is true, the task deletes the replica's files that the replica no longer references.
    /// The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// If this is true, `prune` also deletes files that were copied to places outside the replica's
    /// locations and write paths. By default such files are kept as `OutsideTable`, because another
    /// replica may share them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_outside_table: bool,
    /// What to do if someone else has written to the replica. `Refuse` fails the run, and `Replace`
    /// overwrites those changes with the source's state. A promoted replica, or a table with
    /// another UUID, is never replaced. The default is `Refuse`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Refuse", "Replace"]))]
    pub on_diverged: OnDiverged,
    /// If this is true, the task accepts a target that another tool has seeded with the source's
    /// files. It compares each data file that is already there with the source's, and refuses the
    /// copy if one differs. The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt_existing_files: bool,
    /// The number of pods that share the copying of data files on a cluster. Only one task in a run
    /// may have more than one shard. The default is 1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = MAX_SHARDS))]
    pub shards: Option<i32>,
}

/// How new files are checked before they are published.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Verification {
    /// Checks that each file exists and has the size that the table records.
    #[default]
    Size,
    /// Also reads each file back, and compares it with the source.
    Content,
}

/// What to do if someone else has written to the replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OnDiverged {
    /// Fails the run, and changes nothing.
    #[default]
    Refuse,
    /// Publishes the source's state over the target, if the target has the source's UUID.
    Replace,
}

/// What `copyTable` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CopyTableResult {
    /// The metadata file of an Iceberg replica, once the replica holds the copied version.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// The version of a Delta replica, once the replica holds the copied version.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<i64>,
    /// The source version that was copied, as the name of a metadata file or the number of a Delta
    /// version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_version: Option<String>,
    /// The time when the source committed the copied version.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time: Option<Time>,
    /// The same time in milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "is_default")]
    pub source_update_time_ms: Option<i64>,
    /// The replica's previous identifier, if the copy has renamed it to follow its source.
    #[serde(skip_serializing_if = "is_default")]
    pub renamed_from: Option<String>,
    /// The number of commits of a demoted table that the copy discarded.
    #[serde(skip_serializing_if = "is_default")]
    pub discarded_commits: i64,
    /// The latest ten commits of a demoted table that the copy discarded. The log names all of
    /// them.
    #[serde(skip_serializing_if = "is_default")]
    pub discarded: Vec<String>,
    /// This is set if time travel by timestamp in a Delta replica can return different rows than in
    /// the source. The text gives the remedy.
    #[serde(skip_serializing_if = "is_default")]
    pub time_travel_warning: Option<String>,
    /// The number of files that were copied or rewritten to the target.
    pub copied_files: i64,
    /// The total size of the copied files.
    pub copied_bytes: i64,
    /// The number of files that `prune` deleted.
    pub pruned_files: i64,
    /// The number and size of the files that `prune` kept, for each reason.
    #[serde(skip_serializing_if = "is_default")]
    pub kept_by_reason: KeptByReason,
    /// The location of the report that `prune` wrote.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
}

impl CopyTableResult {
    /// Sets the source's version that is copied, and the time of its commit.
    pub(crate) fn set_source(&mut self, version: String, updated_ms: i64) {
        self.source_version = Some(version);
        self.source_update_time = time_from_millis(updated_ms);
        self.source_update_time_ms = Some(updated_ms);
    }

    /// Returns whether the replica holds the version that was copied.
    pub(crate) fn is_published(&self) -> bool {
        self.metadata_location.is_some() || self.version.is_some()
    }
}

/// The parsed form of [`CopyTableSpec`], which describes the fields.
pub struct CopyTableSettings {
    /// The fields that identify the replica, as the user wrote them. Records store this form.
    pub target: ReplicaTarget,
    /// Holds `InvalidPrefix` if a target overlaps a source. That is reported when the task runs.
    pub prefix_map: Result<Prefixes, Failure>,
    pub end_version: Option<String>,
    pub verify: Verification,
    pub verify_interval: Duration,
    pub prune: bool,
    pub allow_outside_table: bool,
    pub on_diverged: OnDiverged,
    pub adopt_existing_files: bool,
}

impl CopyTableSpec {
    /// Returns the fields that say where the task copies to.
    pub(crate) fn target(&self) -> ReplicaTarget {
        ReplicaTarget {
            prefixes: self.prefixes.clone(),
            target_catalog_ref: self.target_catalog_ref.clone(),
            target_identifier: self.target_identifier.clone(),
        }
    }
}

impl Spec for CopyTableSpec {
    const NAME: &'static str = "copyTable";

    type Settings = CopyTableSettings;
    type Output = CopyTableResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Other,
            commits: Commits::ToReplica(self.target()),
            deletes: if self.prune {
                Deletes::ReplicaFiles(self.target())
            } else {
                Deletes::Nothing
            },
            applies_to_replicas: true,
            skipped_format: None,
            shards: shards::count(self.shards),
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        prefixes::validate_pairs(&self.prefixes, Location::parse_supported, problems);
        problems.parsed(
            "targetIdentifier",
            self.target_identifier.as_deref(),
            Identifier::parse,
        );
        shards::validate(self.shards, problems);
        let interval = self.verify_interval.as_deref();
        let interval = problems.parsed("verifyInterval", interval, duration::parse);
        CopyTableSettings {
            verify_interval: interval.unwrap_or(DEFAULT_VERIFY_INTERVAL),
            target: self.target(),
            prefix_map: Prefixes::new(&self.prefixes),
            end_version: self.end_version.clone(),
            verify: self.verify,
            prune: self.prune,
            allow_outside_table: self.allow_outside_table,
            on_diverged: self.on_diverged,
            adopt_existing_files: self.adopt_existing_files,
        }
    }
}

impl Output for CopyTableResult {
    fn report_location(&self) -> Option<&String> {
        self.report_location.as_ref()
    }

    fn sentence(&self, tense: Tense) -> String {
        let copied = tense.verb("Copied", "copy");
        let mut sentence = format!(
            "{copied} {} ({}).",
            counted(self.copied_files, "file"),
            counted(self.copied_bytes, "byte")
        );
        if self.discarded_commits > 0 {
            let discarded = tense.verb("Discarded", "discard");
            sentence += &format!(
                " {discarded} {}.",
                counted(self.discarded_commits, "commit")
            );
        }
        sentence
    }

    fn row(&self, _tense: Tense) -> Row {
        Row {
            found: Some(counted(self.copied_files, "new file")),
            bytes: Some(self.copied_bytes),
            deleted_files: Some(self.pruned_files),
            ..Row::default()
        }
    }

    fn remarks(&self) -> Vec<String> {
        let discarded = Some(self.discarded.join(", ")).filter(|list| !list.is_empty());
        labelled([
            ("renamed from", self.renamed_from.clone()),
            ("discards", discarded),
            ("version", self.version.map(|version| version.to_string())),
            ("replica", self.metadata_location.clone()),
            ("warning", self.time_travel_warning.clone()),
            ("report", self.report_location.clone()),
        ])
    }

    fn amounts(&self) -> Amounts {
        Amounts {
            removed_files: self.pruned_files,
            copied_files: self.copied_files,
            copied_bytes: self.copied_bytes,
            ..Amounts::default()
        }
    }

    fn drop_detail(&mut self, detail: Detail) {
        match detail {
            Detail::KeptByReason => {
                self.kept_by_reason.clear();
                self.discarded.truncate(1);
            }
            Detail::LongText => drop_first([
                &mut self.renamed_from,
                &mut self.report_location,
                &mut self.metadata_location,
                &mut self.source_version,
                &mut self.time_travel_warning,
            ]),
            Detail::TrashCounts => {}
            Detail::MinorCounts => {
                self.discarded.clear();
                self.source_update_time_ms = None;
            }
        }
    }
}
