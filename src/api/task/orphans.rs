//! The options and the result of `deleteOrphanFiles`.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::GlobSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects, Purpose};
use super::kept::KeptByReason;
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, drop_first, labelled};
use super::trash::{self, TrashSpec};
use crate::api::globs::glob_set;
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::duration::Cutoff;
use crate::common::location::Location;
use crate::common::safeguard;
use crate::common::text::counted;

const DEFAULT_KEEP_FOR: Duration = Duration::from_hours(7 * 24);

/// The options of `deleteOrphanFiles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeleteOrphanFilesSpec {
    /// The cutoff, as an age such as `72h` or as an RFC 3339 time. Only files that were last
    /// modified before the cutoff are deleted, so the age must be longer than your longest write.
    /// For Iceberg, the default is `3d`. For Delta, it is the table property
    /// `delta.deletedFileRetentionDuration`, or else one week.
    #[serde(skip_serializing_if = "is_default")]
    pub older_than: Option<String>,
    /// If this is true, the task keeps at least what it would keep without `olderThan`. Lakewarden
    /// sets this on a run when another policy that selects the table omits `olderThan`. The default
    /// is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_default_retention: bool,
    /// The directory to scan. If you set this, the task deletes orphans in every folder beneath it.
    /// By default, it scans the table's location, and deletes only in the folders that the table's
    /// format writes to. A `write.data.path` outside the table needs a task of its own, with
    /// `allowOutsideTable`.
    #[serde(
        default,
        deserialize_with = "crate::api::nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    pub location: Option<String>,
    /// What to do with a file that has the same path as a live file, but another scheme or
    /// authority. `Error` refuses the run, `Ignore` keeps the file, and `Delete` deletes it. The
    /// default is `Error`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Error", "Ignore", "Delete", "ERROR", "IGNORE", "DELETE"]))]
    pub prefix_mismatch_mode: PrefixMismatchMode,
    /// A map from schemes to the scheme that they are equivalent to. A key may be a comma-separated
    /// list. By default, `s3a` and `s3n` map to `s3`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub equal_schemes: BTreeMap<String, String>,
    /// A map from authorities, such as buckets or hosts, to the authority that they are equivalent
    /// to. A key may be a comma-separated list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub equal_authorities: BTreeMap<String, String>,
    /// The maximum number of delete requests in flight. One request to S3 deletes up to 1,000
    /// files. The default is 8.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 1024))]
    pub max_concurrent_deletes: Option<i32>,
    /// Globs of files and directories to keep. A glob can be a path relative to the table's
    /// location or to the scanned directory, a bare file name, or a whole location. `*` also
    /// matches `/`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// How long deleted files stay in the trash, from which `restoreFiles` can restore them. By
    /// default, orphans stay there for `7d`, but two kinds of file are deleted at once: an Iceberg
    /// table's old metadata files, and the files that a Delta log has removed. If you set this
    /// field, it applies to all of these files.
    #[serde(skip_serializing_if = "is_default")]
    pub trash: Option<TrashSpec>,
    /// If this is true, the cutoff may be less than 24 hours ago, or within a Delta table's
    /// retention. That can delete the files of a running write or query. By default such a run is
    /// refused with `RetentionTooShort`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_short_retention: bool,
    /// If this is true, the task continues even though files of a current snapshot or version are
    /// missing. By default such a run is refused with `LiveFilesMissing`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_missing_files: bool,
    /// If this is true, `location` may be outside the table's own location, but still not inside
    /// another table. By default such a run is refused with `LocationNotAllowed`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_outside_table: bool,
    /// The UUIDs of dropped tables that left files in this table's directory. The task may delete
    /// those files, instead of being refused with `SharedLocation`. If you list the table's own
    /// UUID, the task stops protecting the commits that another catalog made to this table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_table_uuids: Vec<String>,
    /// The run is refused with `TooManyOrphans` if there are more than 1,000 orphans, not counting
    /// metadata, and they are more than this percentage of the listed files. The default is 50.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 100))]
    pub max_delete_percent: Option<i32>,
}

/// What to do with a file that has the same path as a live file, but another scheme or authority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PrefixMismatchMode {
    /// Refuse the run.
    #[default]
    #[serde(alias = "ERROR")]
    Error,
    /// Keep the file.
    #[serde(alias = "IGNORE")]
    Ignore,
    /// Delete the file.
    #[serde(alias = "DELETE")]
    Delete,
}

/// What `deleteOrphanFiles` found and did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DeleteOrphanFilesResult {
    /// The number of files that the scan listed, not counting hidden files.
    pub listed_files: i64,
    /// The number of files to delete. These are unreferenced, older than the cutoff, and not kept
    /// for any other reason.
    pub orphan_files: i64,
    /// The total size of the files to delete.
    pub orphan_bytes: i64,
    /// The number of files among `orphanFiles` that hold the change data of a Delta table. Deleting
    /// them removes the change feed of their versions.
    #[serde(skip_serializing_if = "is_default")]
    pub change_data_files: Option<i64>,
    /// The number of files that were deleted or moved to the trash.
    pub deleted_files: i64,
    /// The total size of the files that were deleted or moved to the trash.
    pub deleted_bytes: i64,
    /// The number of files that could not be deleted.
    pub failed_files: i64,
    /// The number of unreferenced files that were kept. The report gives the reason for each.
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
    pub emptied_files: i64,
    /// The total size of the `emptiedFiles`, without the copies of metadata files that an expiry
    /// made.
    #[serde(skip_serializing_if = "is_default")]
    pub emptied_bytes: i64,
    /// The trash folder that holds this run's files. `restoreFiles` takes this value.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
    /// The location of the report on emptying the trash, if any files in it were due.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_report_location: Option<String>,
    /// The location of the report, which has a line for each unreferenced file.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
    /// The time when a kept file, a file that a Delta log has removed, or a file in the trash
    /// comes due. It is at most 30 days ahead.
    #[serde(skip_serializing_if = "is_default")]
    pub next_due_time: Option<Time>,
    /// The reason why the task was skipped, if it was.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

/// The parsed form of [`DeleteOrphanFilesSpec`], which describes the fields.
#[derive(Clone, Default)]
pub struct DeleteOrphanFilesSettings {
    pub older_than: Option<Cutoff>,
    pub keep_default_retention: bool,
    pub location: Option<Location>,
    pub prefix_mismatch_mode: PrefixMismatchMode,
    pub equal_schemes: BTreeMap<String, String>,
    pub equal_authorities: BTreeMap<String, String>,
    pub max_concurrent_deletes: Option<i32>,
    pub exclude: GlobSet,
    /// `trash.keepFor`, if the spec sets it.
    pub trash_keep_for: Option<Duration>,
    pub allow_short_retention: bool,
    pub allow_missing_files: bool,
    pub allow_outside_table: bool,
    pub ignore_table_uuids: Vec<String>,
    pub max_delete_percent: Option<i32>,
}

impl DeleteOrphanFilesSettings {
    /// Returns how long orphans are kept in the trash. With zero, they are deleted at once.
    pub fn keep_in_trash(&self) -> Duration {
        self.trash_keep_for.unwrap_or(safeguard!(
            "a scan has a trash by default",
            DEFAULT_KEEP_FOR,
            Duration::ZERO
        ))
    }
}

impl Spec for DeleteOrphanFilesSpec {
    const NAME: &'static str = "deleteOrphanFiles";

    type Settings = DeleteOrphanFilesSettings;
    type Output = DeleteOrphanFilesResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Maintenance,
            commits: Commits::Nowhere,
            deletes: Deletes::OwnFiles {
                directory: self.location.clone(),
            },
            applies_to_replicas: false,
            skipped_format: None,
            shards: None,
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        let older_than = problems.parsed("olderThan", self.older_than.as_deref(), Cutoff::parse);
        let location = problems.parsed(
            "location",
            self.location.as_deref(),
            Location::parse_supported,
        );
        problems.range(
            "maxConcurrentDeletes",
            self.max_concurrent_deletes,
            1..=1024,
        );
        problems.range("maxDeletePercent", self.max_delete_percent, 0..=100);
        let trash_keep_for = trash::parse_keep_for(self.trash.as_ref(), problems);
        let exclude = glob_set(&self.exclude).unwrap_or_else(|advice| {
            problems.require(false, "exclude", &advice);
            GlobSet::empty()
        });
        DeleteOrphanFilesSettings {
            older_than,
            location,
            exclude,
            trash_keep_for,
            keep_default_retention: self.keep_default_retention,
            prefix_mismatch_mode: self.prefix_mismatch_mode,
            equal_schemes: self.equal_schemes.clone(),
            equal_authorities: self.equal_authorities.clone(),
            max_concurrent_deletes: self.max_concurrent_deletes,
            allow_short_retention: self.allow_short_retention,
            allow_missing_files: self.allow_missing_files,
            allow_outside_table: self.allow_outside_table,
            ignore_table_uuids: self.ignore_table_uuids.clone(),
            max_delete_percent: self.max_delete_percent,
        }
    }
}

impl Output for DeleteOrphanFilesResult {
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

    fn sentence(&self, tense: Tense) -> String {
        let deleted_files = self.deleted_files - self.trashed_files;
        let what_happened = match (deleted_files, self.trashed_files) {
            (_, 0) => format!("{} {}", tense.verb("Deleted", "delete"), self.orphan_files),
            (0, trashed) => format!("Trashed {trashed}"),
            (deleted, trashed) => format!("Deleted {deleted} and trashed {trashed}"),
        };
        let mut sentences = vec![format!(
            "{what_happened} of {} ({}).",
            counted(self.listed_files, "file"),
            counted(self.orphan_bytes, "byte")
        )];
        if let Some(files) = self.change_data_files.filter(|files| *files > 0) {
            sentences.push(format!(
                "That includes {} of change data.",
                counted(files, "file")
            ));
        }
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
                "{} of {}",
                self.orphan_files,
                counted(self.listed_files, "file")
            )),
            bytes: Some(self.orphan_bytes),
            deleted_files: Some(self.deleted_files),
            failed_files: Some(self.failed_files),
            kept_files: Some(self.kept_files),
        }
    }

    fn remarks(&self) -> Vec<String> {
        let change_data_files = self.change_data_files.filter(|files| *files > 0);
        labelled([
            (
                "files of change data among the orphans",
                change_data_files.map(|files| files.to_string()),
            ),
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
            planned_files: self.orphan_files,
            planned_bytes: self.orphan_bytes,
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
                self.change_data_files = None;
            }
        }
    }
}
