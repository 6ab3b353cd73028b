//! The options and the result of `expireSnapshots`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, SkippedFormat};
use super::kept::KeptByReason;
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, drop_first, labelled};
use super::trash::{self, TrashSpec};
use crate::api::problems::Problems;
use crate::api::{TableFormat, is_default};
use crate::common::duration::{self, Cutoff};

const DEFAULT_KEEP_WRITER_MARKERS_FOR: Duration = Duration::from_hours(7 * 24);
const DEFAULT_KEEP_STAGED_SNAPSHOTS_FOR: Duration = Duration::from_hours(30 * 24);

/// The options of `expireSnapshots`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExpireSnapshotsSpec {
    /// Snapshots that stopped being current before this may expire: an age such as 7d, or an RFC 3339 time. The
    /// default is the table's history.expire.max-snapshot-age-ms, or 5d.
    #[serde(skip_serializing_if = "is_default")]
    pub older_than: Option<String>,
    /// Keeps at least what the task would keep without olderThan. A run gets this when another policy that selects the
    /// table omits olderThan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_default_retention: bool,
    /// How many snapshots each branch keeps, however old. The default is the table's
    /// history.expire.min-snapshots-to-keep, or 1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub retain_last: Option<i32>,
    /// Lets olderThan and retainLast keep less than the table's properties ask for. A branch's own settings still win.
    #[serde(default, skip_serializing_if = "is_default")]
    pub override_table_retention: bool,
    /// Stops keeping the history since Flink's commits. Set it once those jobs will never be restored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_flink_checkpoints: bool,
    /// How long each streaming writer's latest commit, and every later snapshot on its branch, is kept so that the
    /// writer can restart without writing rows twice. The default is 7d.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub keep_writer_markers_for: Option<String>,
    /// How long a write-audit-publish snapshot that was never published is kept. The default is 30d.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub keep_staged_snapshots_for: Option<String>,
    /// Moves the expired files, and a copy of the earlier metadata file, to the table's state location, from where
    /// restoreFiles can bring them back. By default they are deleted at once.
    #[serde(skip_serializing_if = "is_default")]
    pub trash: Option<TrashSpec>,
    /// Allows a cutoff under one hour old, which can delete the files of a query in progress.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_short_retention: bool,
    /// Expires snapshots although files of a current snapshot are missing, which gives up rolling back to them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_missing_files: bool,
    /// Also deletes expired files outside the table's locations and write paths, such as those imported by add_files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_outside_table: bool,
    /// The UUIDs of tables whose metadata files in this table's directory must not stop the expiry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_table_uuids: Vec<String>,
}

/// What `expireSnapshots` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ExpireSnapshotsResult {
    /// Snapshots that were removed from the table.
    pub expired_snapshots: i64,
    /// Branches and tags that were past their age.
    pub removed_refs: i64,
    /// The table properties and branch settings that keep more than olderThan or retainLast asks for.
    #[serde(skip_serializing_if = "is_default")]
    pub retention_extended_by: Vec<String>,
    /// Snapshots that were due, but that a streaming writer needs to find its latest commit.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots_kept_for_writers: i64,
    /// Snapshots that were due, but that are staged for write-audit-publish or are needed to publish one that is.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots_kept_for_publishing: i64,
    /// Manifest lists and manifests of the expired snapshots that were missing or damaged. The files that only they
    /// named are left to the orphan scan.
    #[serde(skip_serializing_if = "is_default")]
    pub unreadable_manifests: i64,
    /// Files that only the expired snapshots referenced, less those that were kept.
    pub expired_files: i64,
    /// The size of those files, as the table recorded it.
    pub expired_bytes: i64,
    /// Files that the store confirmed as deleted.
    pub deleted_files: i64,
    /// The size of the deleted files.
    pub deleted_bytes: i64,
    /// Files whose deletion failed.
    pub failed_files: i64,
    /// Unreachable files that were kept. The report says why.
    pub kept_files: i64,
    /// The kept files and their size, by the reason for keeping them.
    #[serde(skip_serializing_if = "is_default")]
    pub kept_by_reason: KeptByReason,
    /// The deleted files that were moved to the trash.
    #[serde(skip_serializing_if = "is_default")]
    pub trashed_files: i64,
    /// The size of those files. This space is not freed until the trash is emptied.
    #[serde(skip_serializing_if = "is_default")]
    pub trashed_bytes: i64,
    /// The first orphan scan or expiry after this time deletes those files permanently.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_due_time: Option<Time>,
    /// Files that had been in the trash long enough and were deleted permanently, or in a dry run would be.
    #[serde(skip_serializing_if = "is_default")]
    pub emptied_files: i64,
    /// Where this run put the expired files and the earlier metadata file, as restoreFiles takes it.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
    /// The report of emptying the trash, if some was due.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_report_location: Option<String>,
    /// The JSON-lines report, which names the snapshots and has a line for each file.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
    /// Why the task did not apply to this table.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

/// The parsed form of [`ExpireSnapshotsSpec`], which describes the fields.
pub struct ExpireSnapshotsSettings {
    pub older_than: Option<Cutoff>,
    pub keep_default_retention: bool,
    pub retain_last: Option<i32>,
    pub override_table_retention: bool,
    pub ignore_flink_checkpoints: bool,
    pub keep_writer_markers_for: Duration,
    pub keep_staged_snapshots_for: Duration,
    /// `trash.keepFor`, if the spec sets it.
    pub trash_keep_for: Option<Duration>,
    pub allow_short_retention: bool,
    pub allow_missing_files: bool,
    pub allow_outside_table: bool,
    pub ignore_table_uuids: Vec<String>,
}

impl Spec for ExpireSnapshotsSpec {
    const NAME: &'static str = "expireSnapshots";

    type Settings = ExpireSnapshotsSettings;
    type Output = ExpireSnapshotsResult;

    fn effects(&self) -> Effects {
        Effects {
            commits: Commits::ToOwnTable,
            deletes: Deletes::OwnFiles { directory: None },
            applies_to_replicas: false,
            skipped_format: Some(SkippedFormat {
                format: TableFormat::Delta,
                explanation: "It is a Delta table, whose writers clean its log.",
            }),
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        let older_than = problems.parsed("olderThan", self.older_than.as_deref(), Cutoff::parse);
        problems.range("retainLast", self.retain_last, 1..=i32::MAX);
        let keep_writer_markers_for = problems
            .parsed(
                "keepWriterMarkersFor",
                self.keep_writer_markers_for.as_deref(),
                duration::parse,
            )
            .unwrap_or(DEFAULT_KEEP_WRITER_MARKERS_FOR);
        let keep_staged_snapshots_for = problems
            .parsed(
                "keepStagedSnapshotsFor",
                self.keep_staged_snapshots_for.as_deref(),
                duration::parse,
            )
            .unwrap_or(DEFAULT_KEEP_STAGED_SNAPSHOTS_FOR);
        let trash_keep_for = trash::parse_keep_for(self.trash.as_ref(), problems);
        ExpireSnapshotsSettings {
            older_than,
            keep_writer_markers_for,
            keep_staged_snapshots_for,
            trash_keep_for,
            keep_default_retention: self.keep_default_retention,
            retain_last: self.retain_last,
            override_table_retention: self.override_table_retention,
            ignore_flink_checkpoints: self.ignore_flink_checkpoints,
            allow_short_retention: self.allow_short_retention,
            allow_missing_files: self.allow_missing_files,
            allow_outside_table: self.allow_outside_table,
            ignore_table_uuids: self.ignore_table_uuids.clone(),
        }
    }
}

impl Output for ExpireSnapshotsResult {
    fn skipped(reason: &str) -> Self {
        Self {
            skipped: Some(reason.to_owned()),
            ..Self::default()
        }
    }

    fn skip_reason(&self) -> Option<&String> {
        self.skipped.as_ref()
    }

    fn report_location(&self) -> Option<&String> {
        self.report_location.as_ref()
    }

    fn sentence(&self, tense: Tense) -> String {
        let expired = tense.verb("Expired", "expire");
        let mut sentences = vec![format!(
            "{expired} {} snapshots, with {} files ({} bytes).",
            self.expired_snapshots, self.expired_files, self.expired_bytes
        )];
        sentences.extend(trash::trashed_sentence(
            self.trashed_bytes,
            self.trash_due_time.as_ref(),
        ));
        sentences.extend(trash::emptied_sentence(self.emptied_files, tense));
        sentences.join(" ")
    }

    fn row(&self) -> Row {
        Row {
            found: Some(format!(
                "{} snapshots, {} files",
                self.expired_snapshots, self.expired_files
            )),
            bytes: Some(self.expired_bytes),
            deleted_files: Some(self.deleted_files),
            failed_files: Some(self.failed_files),
            kept_files: Some(self.kept_files),
        }
    }

    fn remarks(&self) -> Vec<String> {
        labelled([
            ("report", self.report_location.clone()),
            ("trash", self.trash_location.clone()),
            ("emptied trash", self.trash_report_location.clone()),
        ])
    }

    fn amounts(&self) -> Amounts {
        Amounts {
            removed_files: self.deleted_files,
            removed_bytes: self.deleted_bytes,
            ..Amounts::default()
        }
    }

    fn drop_detail(&mut self, detail: Detail) {
        match detail {
            Detail::KeptByReason => self.kept_by_reason.clear(),
            Detail::LongText => drop_first([
                &mut self.trash_report_location,
                &mut self.report_location,
                &mut self.trash_location,
            ]),
            Detail::MinorCounts => {
                self.trashed_files = 0;
                self.trashed_bytes = 0;
                self.trash_due_time = None;
                self.emptied_files = 0;
                self.retention_extended_by.clear();
                self.snapshots_kept_for_writers = 0;
                self.snapshots_kept_for_publishing = 0;
                self.unreadable_manifests = 0;
            }
        }
    }
}
