//! The options and the result of `deleteOrphanFiles`.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::GlobSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Commits, Deletes, Effects};
use super::kept::KeptByReason;
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense, drop_first, labelled};
use super::trash::{self, TrashSpec};
use crate::api::globs::glob_set;
use crate::api::is_default;
use crate::api::problems::Problems;
use crate::common::duration::Cutoff;
use crate::common::location::Location;
use crate::common::safeguard;

const DEFAULT_KEEP_FOR: Duration = Duration::from_hours(7 * 24);

/// The options of `deleteOrphanFiles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeleteOrphanFilesSpec {
    /// Only files last modified before this go: an age such as 72h, or an RFC 3339 time. The default is 3d, or
    /// a Delta table's own retention.
    #[serde(skip_serializing_if = "is_default")]
    pub older_than: Option<String>,
    /// Keeps at least what the task would keep without olderThan. A run gets this when another policy that selects the
    /// table omits olderThan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_default_retention: bool,
    /// The directory to scan. The default is the table's location.
    #[serde(
        default,
        deserialize_with = "crate::api::nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    pub location: Option<String>,
    /// What to do with a file that matches a live one but for its scheme or authority: Error (the default) refuses
    /// the run, Ignore keeps the file, Delete deletes it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Error", "Ignore", "Delete", "ERROR", "IGNORE", "DELETE"]))]
    pub prefix_mismatch_mode: PrefixMismatchMode,
    /// Schemes that name the same store. A key may be a comma-separated list. s3a and s3n map to s3 by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub equal_schemes: BTreeMap<String, String>,
    /// Authorities (buckets or hosts) that name the same store. A key may be a comma-separated list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub equal_authorities: BTreeMap<String, String>,
    /// How many delete requests may be in flight. One request to S3 holds up to 1,000 files. The default is 8.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 1024))]
    pub max_concurrent_deletes: Option<i32>,
    /// Globs of files and directories to keep, relative to the table's location or the scanned one. * also matches /.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// Orphans are moved to the table's state location, from where restoreFiles can bring them back. By default they
    /// stay for 7d, and superseded metadata files and the files that a Delta log has removed are deleted directly. If
    /// this is set, those are moved too.
    #[serde(skip_serializing_if = "is_default")]
    pub trash: Option<TrashSpec>,
    /// Allows a cutoff under 24 hours old, or inside a Delta table's retention, which can delete the files of a write
    /// or a query in progress.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_short_retention: bool,
    /// Goes on although files of a current snapshot are missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_missing_files: bool,
    /// Allows a location outside the table's own, though never inside another table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_outside_table: bool,
    /// The UUIDs of dropped tables whose files share the directory and may go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_table_uuids: Vec<String>,
    /// The run is refused when orphans, metadata apart, exceed 1,000 files and this share of all listed. The default
    /// is 50.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 100))]
    pub max_delete_percent: Option<i32>,
}

/// What to do with a file that matches a live one but for its scheme or authority.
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
    /// Files in the scan, hidden ones apart.
    pub listed_files: i64,
    /// Files that are unreachable, old enough and protected by nothing.
    pub orphan_files: i64,
    /// The size of those files.
    pub orphan_bytes: i64,
    /// In a Delta table, those of them that hold change data. The change feed of their versions goes with them.
    #[serde(skip_serializing_if = "is_default")]
    pub change_data_files: Option<i64>,
    /// Orphans that the store confirmed as deleted, or that went to the trash.
    pub deleted_files: i64,
    /// The size of the deleted files.
    pub deleted_bytes: i64,
    /// Orphans whose deletion failed.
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
    /// Files that had been in the trash long enough and were deleted for good, or in a dry run would be.
    pub emptied_files: i64,
    /// Where this run put its orphans, as restoreFiles takes it.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_location: Option<String>,
    /// The report of emptying the trash, if some was due.
    #[serde(skip_serializing_if = "is_default")]
    pub trash_report_location: Option<String>,
    /// The JSON-lines report, which has a line for each unreachable file.
    #[serde(skip_serializing_if = "is_default")]
    pub report_location: Option<String>,
    /// Why the task did not apply to this table.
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

    fn sentence(&self, tense: Tense) -> String {
        let is_all_trashed = self.trashed_files > 0 && self.trashed_files == self.deleted_files;
        let deleted = tense.verb(if is_all_trashed { "Trashed" } else { "Deleted" }, "delete");
        let mut sentences = vec![format!(
            "{deleted} {} of {} files ({} bytes).",
            self.orphan_files, self.listed_files, self.orphan_bytes
        )];
        if let Some(files) = self.change_data_files.filter(|files| *files > 0) {
            sentences.push(format!("{files} of them hold change data."));
        }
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
                "{} of {} files",
                self.orphan_files, self.listed_files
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
                self.change_data_files = None;
            }
        }
    }
}
