//! The options and the result of `expireSnapshots`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose, SkippedFormat};
use super::kept::KeptByReason;
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, drop_first, labelled};
use super::trash::{self, TrashSpec};
use crate::api::problems::Problems;
use crate::api::{TableFormat, is_default};
use crate::common::duration::{self, Cutoff};
use crate::common::text::counted;

const DEFAULT_KEEP_WRITER_MARKERS_FOR: Duration = Duration::from_hours(7 * 24);
const DEFAULT_KEEP_STAGED_SNAPSHOTS_FOR: Duration = Duration::from_hours(30 * 24);

/// The options of `expireSnapshots`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExpireSnapshotsSpec {
    /// The cutoff, as an age such as `7d` or as an RFC 3339 time. Snapshots that stopped being
    /// current before the cutoff may expire. Time travel to any later moment keeps working, and so
    /// does any query that started later. The default is the table property
    /// `history.expire.max-snapshot-age-ms`, or else `5d`.
    #[serde(skip_serializing_if = "is_default")]
    pub older_than: Option<String>,
    /// If this is true, the task keeps at least what it would keep without `olderThan`. Lakewarden
    /// sets this on a run when another policy that selects the table omits `olderThan`. The default
    /// is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_default_retention: bool,
    /// The number of snapshots that each branch keeps, however old they are. The default is the
    /// table property `history.expire.min-snapshots-to-keep`, or else 1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub retain_last: Option<i32>,
    /// If this is true, `olderThan` and `retainLast` apply even if the table's properties ask to
    /// keep more. By default, whichever keeps more applies. A branch's own settings take precedence
    /// in both cases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub override_table_retention: bool,
    /// If this is true, the task keeps no snapshots for Flink. Set it only when the Flink jobs that
    /// wrote the table will never be restored. The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_flink_checkpoints: bool,
    /// How long a streaming writer can be stopped and still restart without writing rows twice. The
    /// task keeps each writer's latest commit, and every later snapshot on its branch, for this
    /// duration. The default is `7d`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub keep_writer_markers_for: Option<String>,
    /// How long the task keeps a write-audit-publish snapshot that has not been published. The
    /// default is `30d`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub keep_staged_snapshots_for: Option<String>,
    /// If this is set, the task moves the expired files and a copy of the earlier metadata file to
    /// the trash, from which `restoreFiles` can restore them. By default, expired files are deleted
    /// at once.
    #[serde(skip_serializing_if = "is_default")]
    pub trash: Option<TrashSpec>,
    /// If this is true, the cutoff may be less than one hour ago, which can delete the files of a
    /// running query. By default such a run is refused with `RetentionTooShort`, because `3m` means
    /// three minutes and is easily mistaken for three months.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_short_retention: bool,
    /// If this is true, snapshots expire even though files that replaced their data are missing.
    /// You can then no longer roll back to those snapshots. By default such a run is refused with
    /// `LiveFilesMissing`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_missing_files: bool,
    /// If this is true, the task also deletes expired files outside the table's locations and write
    /// paths, such as files that `add_files` imported. By default such files are kept as
    /// `OutsideTable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_outside_table: bool,
    /// The UUIDs of tables whose metadata files in this table's directory are abandoned, and must
    /// not stop the expiry. If you list the table's own UUID, the task stops protecting the commits
    /// that another catalog made to this table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_table_uuids: Vec<String>,
}

/// What `expireSnapshots` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ExpireSnapshotsResult {
    /// The number of snapshots that were removed from the table.
    pub expired_snapshots: i64,
    /// The number of branches and tags that were removed because they exceeded their maximum age.
    pub removed_refs: i64,
    /// The table properties and branch settings that keep more than `olderThan` or `retainLast`
    /// asks for.
    #[serde(skip_serializing_if = "is_default")]
    pub retention_extended_by: Vec<String>,
    /// The number of snapshots that were old enough to expire, but that a streaming writer needs to
    /// find its latest commit.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots_kept_for_writers: i64,
    /// The number of snapshots that were old enough to expire, but that are staged for
    /// write-audit-publish or are needed to publish a staged snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots_kept_for_publishing: i64,
    /// The number of manifest lists and manifests of the expired snapshots that were missing or
    /// damaged.
    #[serde(skip_serializing_if = "is_default")]
    pub unreadable_manifests: i64,
    /// The number of files to delete. These are the files that only the expired snapshots
    /// referenced, except for the kept files.
    pub expired_files: i64,
    /// The total size of the files to delete, as the table recorded it.
    pub expired_bytes: i64,
    /// The number of files that were deleted or moved to the trash.
    pub deleted_files: i64,
    /// The total size of the files that were deleted or moved to the trash.
    pub deleted_bytes: i64,
    /// The number of files that could not be deleted.
    pub failed_files: i64,
    /// The number of files that the table no longer references, but that were kept. The report
    /// gives the reason for each.
    pub kept_files: i64,
    /// The number and size of the kept files, for each reason.
    #[serde(skip_serializing_if = "is_default")]
    pub kept_by_reason: KeptByReason,
    /// The number of files among `deletedFiles` that were moved to the trash.
    #[serde(skip_serializing_if = "is_default")]
    pub trashed_files: i64,
    /// The total size of the files that were moved to the trash. This space is not freed until the
    /// trash is emptied.
    #[serde(skip_serializing_if = "is_default")]
    pub trashed_bytes: i64,
    /// The time when the trashed files are due. The first orphan scan or expiry after this time
    /// deletes them permanently.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_due_time: Option<Time>,
    /// The number of files from earlier runs that were permanently deleted from the trash, or that
    /// would be if this were not a dry run.
    #[serde(skip_serializing_if = "is_default")]
    pub emptied_files: i64,
    /// The total size of the `emptiedFiles`, without the copies of metadata files that an expiry
    /// made.
    #[serde(skip_serializing_if = "is_default")]
    pub emptied_bytes: i64,
    /// The trash folder that holds this run's expired files and the earlier metadata file.
    /// `restoreFiles` takes this value.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
    /// The location of the report on emptying the trash, if any files in it were due.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_report_location: Option<String>,
    /// The location of the report, which names the expired snapshots and has a line for each file.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
    /// The time when another snapshot, ref or file in the trash comes due. It is at most 30 days
    /// ahead.
    #[serde(skip_serializing_if = "is_default")]
    pub next_due_time: Option<Time>,
    /// The reason why the task was skipped, if it was.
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
            purpose: Purpose::Maintenance,
            commits: Commits::ToOwnTable,
            deletes: Deletes::OwnFiles { directory: None },
            applies_to_replicas: false,
            skipped_format: Some(SkippedFormat {
                format: TableFormat::Delta,
                explanation: "It is a Delta table, whose log checkpointLog cleans.",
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

    fn next_due_time(&self) -> Option<&Time> {
        self.next_due_time.as_ref()
    }

    fn added_versions(&self) -> i64 {
        i64::from(self.expired_snapshots > 0 || self.removed_refs > 0)
    }

    fn sentence(&self, tense: Tense) -> String {
        let expired = tense.verb("Expired", "expire");
        let mut sentences = vec![format!(
            "{expired} {}, with {} ({}).",
            counted(self.expired_snapshots, "snapshot"),
            counted(self.expired_files, "file"),
            counted(self.expired_bytes, "byte")
        )];
        sentences.extend(trash::trashed_sentence(
            self.trashed_bytes,
            self.trash_due_time.as_ref(),
        ));
        sentences.extend(trash::emptied_sentence(self.emptied_files, tense));
        sentences.join(" ")
    }

    fn row(&self, _tense: Tense) -> Row {
        Row {
            found: Some(format!(
                "{}, {}",
                counted(self.expired_snapshots, "snapshot"),
                counted(self.expired_files, "file")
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
            trashed_files: self.trashed_files,
            trashed_bytes: self.trashed_bytes,
            emptied_bytes: self.emptied_bytes,
            planned_files: self.expired_files,
            planned_bytes: self.expired_bytes,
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
            Detail::TrashCounts => {
                self.trashed_files = 0;
                self.trashed_bytes = 0;
                self.emptied_bytes = 0;
            }
            Detail::MinorCounts => {
                self.trash_due_time = None;
                self.next_due_time = None;
                self.emptied_files = 0;
                self.retention_extended_by.clear();
                self.snapshots_kept_for_writers = 0;
                self.snapshots_kept_for_publishing = 0;
                self.unreadable_manifests = 0;
            }
        }
    }
}
