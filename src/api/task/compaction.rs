//! The options and the result of `rewriteDataFiles`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::branch;
use super::effects::{Commits, Deletes, Effects, Purpose};
use super::shards::{self, MAX_SHARDS};
use super::sort_by::SortKey;
use super::traits::{Amounts, Detail, Output, Row, Spec, Tense};
use crate::api::problems::Problems;
use crate::api::{is_default, quantity};
use crate::common::duration;
use crate::common::predicate::Predicate;
use crate::common::text::counted;

const DEFAULT_DELETE_FILE_THRESHOLD: i32 = 10;
const MAX_SORT_KEYS: usize = 64;

/// The options of `rewriteDataFiles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RewriteDataFilesSpec {
    /// How the rows of the new files are ordered. `BinPack` does not order them, `Sort` orders them
    /// by one key after another, and `ZOrder` clusters them by several columns at once. The default
    /// is `Sort` if `sortBy` is set or the table has a sort order, and otherwise `BinPack`. In a
    /// Delta table with several clustering columns, it is `ZOrder`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["BinPack", "Sort", "ZOrder"]))]
    pub strategy: Option<RewriteStrategy>,
    /// The sort keys, such as `ts DESC NULLS LAST` or `bucket(16, id)`. For `ZOrder`, give only
    /// column names. The default is the table's sort order, or its clustering columns.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = MAX_SORT_KEYS))]
    pub sort_by: Vec<String>,
    /// The size of the new files, such as `256Mi`. The default is the table property
    /// `write.target-file-size-bytes`, or else `512Mi`. For Delta, it is `delta.targetFileSize`, or
    /// else `1Gi`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantity::schema")]
    pub target_file_size: Option<Quantity>,
    /// A file that is smaller than this is a candidate for being combined with others. The default
    /// is 75% of the target size.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantity::schema")]
    pub min_file_size: Option<Quantity>,
    /// A file that is larger than this is split. The default is 180% of the target size. For Delta,
    /// no file is split by default.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantity::schema")]
    pub max_file_size: Option<Quantity>,
    /// The number of candidates at which a partition is rewritten, even if they would not fill one
    /// file of the target size. A single small file is left alone, whatever this is. The default
    /// is 5, or 2 for Delta.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub min_input_files: Option<i32>,
    /// A data file is rewritten if at least this many delete files apply to it, including equality
    /// deletes. The default is 10.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub delete_file_threshold: Option<i32>,
    /// A data file is rewritten if at least this percentage of its rows is deleted, by a deletion
    /// vector or by position delete files that name only that file. The default is 30, or 5 for
    /// Delta.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100))]
    pub deleted_rows_percent: Option<i32>,
    /// If this is true, every selected file is rewritten, whatever its size, and even if it is
    /// alone in its partition. The default is false.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_all: bool,
    /// A SQL predicate on the source columns of partition fields, such as `ts >= '2026-01-01'`. It
    /// selects the files that may hold matching rows, and all rows of those files are rewritten.
    /// By default, every file is selected.
    #[serde(rename = "where", skip_serializing_if = "is_default")]
    pub filter: Option<String>,
    /// If this is set, the task leaves alone each partition to which a writer has added a data file
    /// or a delete file within this duration, such as `1h`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = duration::PATTERN))]
    pub partition_idle_for: Option<String>,
    /// The total size of the data files that one run may rewrite, such as `50Gi`. The groups with
    /// the most benefit for each byte go first. A run exceeds this only if it could otherwise
    /// rewrite nothing. By default there is no limit.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantity::schema")]
    pub max_bytes: Option<Quantity>,
    /// The branch of an Iceberg table to compact. The default is `main`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub branch: Option<String>,
    /// The number of pods that share the rewriting on a cluster. Only one task in a run may have
    /// more than one shard. The default is 1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = MAX_SHARDS))]
    pub shards: Option<i32>,
    /// How new files are checked before they are committed. `Counts` checks that every row is
    /// accounted for. `Content` also reads each new file back, and compares a checksum of its rows
    /// with the input's, so it never copies a row group undecoded. The default is `Counts`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("enum" = ["Counts", "Content"]))]
    pub verify: RewriteVerification,
}

/// How the rows of the new files are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RewriteStrategy {
    /// Combines and splits files without ordering their rows.
    BinPack,
    /// Orders the rows by one key after another.
    Sort,
    /// Clusters the rows by several columns at once.
    ZOrder,
}

/// How the files that a compaction has written are checked before they are committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RewriteVerification {
    /// Checks that each row that was read was either deleted or written.
    #[default]
    Counts,
    /// Also reads each new file back, and compares a checksum of its rows with the input's.
    Content,
}

/// What `rewriteDataFiles` did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RewriteDataFilesResult {
    /// The number of file groups that were rewritten, including those that then conflicted, and
    /// those that failed.
    pub groups: i64,
    /// The number of data files that were replaced.
    pub rewritten_files: i64,
    /// The total size of the data files that were replaced.
    pub rewritten_bytes: i64,
    /// The number of data files that were added. In a dry run, this is an estimate.
    pub added_files: i64,
    /// The total size of the data files that were added. In a dry run, this is an estimate.
    pub added_bytes: i64,
    /// The number of delete files that were removed because they apply to no remaining data file.
    /// Each deletion vector counts as one.
    pub removed_delete_files: i64,
    /// The number of live data files on the branch when the task started.
    pub files_before: i64,
    /// The number of live data files after the task's own commits. In a dry run, this is an
    /// estimate.
    pub files_after: i64,
    /// The number of candidates that were left alone because they cannot be rewritten exactly.
    pub skipped_files: i64,
    /// The number of skipped files for each reason.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped_by_reason: Vec<SkippedFiles>,
    /// The number of snapshots or versions that were committed.
    pub commits: i64,
    /// The number of groups that were not committed because another writer changed their files. The
    /// same run plans their files again, up to twice.
    pub conflicted_groups: i64,
    /// The number of groups that could not be rewritten because of an error.
    pub failed_groups: i64,
    /// The time from which there may be more to compact, because work is left over or a partition
    /// becomes idle. It is at most 30 days ahead.
    #[serde(skip_serializing_if = "is_default")]
    pub next_due_time: Option<Time>,
    /// The reason why the task was skipped, if it was.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

/// The data files that a compaction left alone for one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SkippedFiles {
    /// Why each of these files cannot be rewritten exactly, such as "it is an ORC file".
    pub reason: String,
    /// The number of files that were skipped for this reason.
    pub files: i64,
}

/// The parsed form of [`RewriteDataFilesSpec`], which describes the fields. A field is `None` if
/// its default depends on the table.
#[derive(Clone)]
pub struct RewriteDataFilesSettings {
    pub strategy: Option<RewriteStrategy>,
    pub sort_by: Vec<SortKey>,
    pub target_file_bytes: Option<u64>,
    pub min_file_bytes: Option<u64>,
    pub max_file_bytes: Option<u64>,
    pub min_input_files: Option<usize>,
    pub delete_file_threshold: usize,
    pub deleted_rows_percent: Option<u64>,
    pub rewrite_all: bool,
    pub filter: Option<Predicate>,
    pub partition_idle_for: Option<Duration>,
    pub max_bytes: Option<u64>,
    pub branch: String,
    pub verify: RewriteVerification,
}

impl RewriteDataFilesSpec {
    fn parse_sort_by(&self, problems: &mut Problems) -> Vec<SortKey> {
        problems.require(
            self.sort_by.len() <= MAX_SORT_KEYS,
            "sortBy",
            &format!("give at most {MAX_SORT_KEYS} keys"),
        );
        problems.require(
            self.sort_by.is_empty() || self.strategy != Some(RewriteStrategy::BinPack),
            "sortBy",
            "BinPack does not sort; remove this field, or set strategy to Sort or ZOrder",
        );
        let mut keys = Vec::new();
        for (index, text) in self.sort_by.iter().enumerate().take(MAX_SORT_KEYS) {
            let field = format!("sortBy[{index}]");
            if let Some(key) = problems.parsed(&field, Some(text), SortKey::parse) {
                problems.require(
                    key.is_plain_column() || self.strategy != Some(RewriteStrategy::ZOrder),
                    &field,
                    "for ZOrder, give only a column name",
                );
                keys.push(key);
            }
        }
        keys
    }
}

impl Spec for RewriteDataFilesSpec {
    const NAME: &'static str = "rewriteDataFiles";

    type Settings = RewriteDataFilesSettings;
    type Output = RewriteDataFilesResult;

    fn effects(&self) -> Effects {
        Effects {
            purpose: Purpose::Maintenance,
            commits: Commits::NewFilesToOwnTable,
            // The only files that it deletes are its own new files that were not committed.
            deletes: Deletes::Nothing,
            applies_to_replicas: false,
            skipped_format: None,
            shards: shards::count(self.shards),
        }
    }

    fn parse(&self, problems: &mut Problems) -> Self::Settings {
        let target = quantity::size("targetFileSize", self.target_file_size.as_ref(), problems);
        let min = quantity::size("minFileSize", self.min_file_size.as_ref(), problems);
        let max = quantity::size("maxFileSize", self.max_file_size.as_ref(), problems);
        for (field, smaller, larger, larger_field) in [
            ("minFileSize", min, target, "targetFileSize"),
            ("targetFileSize", target, max, "maxFileSize"),
            ("minFileSize", min, max, "maxFileSize"),
        ] {
            if smaller.zip(larger).is_some_and(|(low, high)| low >= high) {
                problems.add(field, &format!("give less than {larger_field}"));
            }
        }
        problems.range("minInputFiles", self.min_input_files, 1..=i32::MAX);
        problems.range(
            "deleteFileThreshold",
            self.delete_file_threshold,
            1..=i32::MAX,
        );
        problems.range("deletedRowsPercent", self.deleted_rows_percent, 1..=100);
        shards::validate(self.shards, problems);
        let delete_file_threshold = self
            .delete_file_threshold
            .unwrap_or(DEFAULT_DELETE_FILE_THRESHOLD);
        RewriteDataFilesSettings {
            strategy: self.strategy,
            sort_by: self.parse_sort_by(problems),
            target_file_bytes: target,
            min_file_bytes: min,
            max_file_bytes: max,
            min_input_files: self.min_input_files.map(|files| files as usize),
            delete_file_threshold: delete_file_threshold as usize,
            deleted_rows_percent: self.deleted_rows_percent.map(|percent| percent as u64),
            rewrite_all: self.rewrite_all,
            filter: problems.parsed("where", self.filter.as_deref(), Predicate::parse),
            partition_idle_for: problems.parsed(
                "partitionIdleFor",
                self.partition_idle_for.as_deref(),
                duration::parse,
            ),
            max_bytes: quantity::size("maxBytes", self.max_bytes.as_ref(), problems),
            branch: branch::parse(self.branch.as_deref(), problems),
            verify: self.verify,
        }
    }
}

impl Output for RewriteDataFilesResult {
    fn skipped(reason: &str) -> Self {
        Self {
            skipped: Some(reason.to_owned()),
            ..Self::default()
        }
    }

    fn skip_reason(&self) -> Option<&String> {
        self.skipped.as_ref()
    }

    fn next_due_time(&self) -> Option<&Time> {
        self.next_due_time.as_ref()
    }

    fn added_versions(&self) -> i64 {
        self.commits
    }

    fn has_changed_health(&self) -> bool {
        self.commits > 0
    }

    fn sentence(&self, tense: Tense) -> String {
        let mut sentences = vec![format!(
            "{} {} ({}) into {}.",
            tense.verb("Rewrote", "rewrite"),
            counted(self.rewritten_files, "data file"),
            counted(self.rewritten_bytes, "byte"),
            counted(self.added_files, "file"),
        )];
        if self.removed_delete_files > 0 {
            let files = counted(self.removed_delete_files, "delete file");
            sentences.push(format!("{} {files}.", tense.verb("Removed", "remove")));
        }
        if self.skipped_files > 0 {
            let files = counted(self.skipped_files, "file");
            sentences.push(format!("{files} cannot be rewritten exactly."));
        }
        if self.conflicted_groups > 0 {
            let groups = counted(self.conflicted_groups, "group");
            sentences.push(format!("{groups} conflicted with other writers."));
        }
        sentences.join(" ")
    }

    fn row(&self, _tense: Tense) -> Row {
        let files = counted(self.rewritten_files, "file");
        Row {
            found: Some(format!("{files} in {}", counted(self.groups, "group"))),
            bytes: Some(self.rewritten_bytes),
            ..Row::default()
        }
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.groups > 0 {
            remarks.push(format!(
                "data files: {} before, {} after",
                self.files_before, self.files_after
            ));
        }
        for (label, count) in [
            ("obsolete delete files", self.removed_delete_files),
            ("conflicted groups", self.conflicted_groups),
            ("failed groups", self.failed_groups),
        ] {
            if count > 0 {
                remarks.push(format!("{label}: {count}"));
            }
        }
        for SkippedFiles { reason, files } in &self.skipped_by_reason {
            remarks.push(format!("skipped {}: {reason}", counted(files, "file")));
        }
        remarks
    }

    fn amounts(&self) -> Amounts {
        Amounts {
            rewritten_files: self.rewritten_files,
            rewritten_bytes: self.rewritten_bytes,
            ..Amounts::default()
        }
    }

    fn drop_detail(&mut self, detail: Detail) {
        match detail {
            Detail::KeptByReason => self.skipped_by_reason.clear(),
            Detail::LongText | Detail::TrashCounts => {}
            Detail::MinorCounts => {
                *self = Self {
                    rewritten_files: self.rewritten_files,
                    rewritten_bytes: self.rewritten_bytes,
                    added_files: self.added_files,
                    commits: self.commits,
                    skipped: self.skipped.take(),
                    ..Self::default()
                };
            }
        }
    }
}
