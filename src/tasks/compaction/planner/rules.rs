//! Decides which files are candidates, and whether a set of them is worth rewriting.

use crate::api::task::RewriteDataFilesSettings;
use crate::common::{Error, ErrorKind};

const DEFAULT_MIN_PERCENT: u64 = 75;
const DEFAULT_MAX_PERCENT: u64 = 180;
/// A remainder is spread over the other new files if they stay below this share of the target.
const SPREAD_PERCENT: u64 = 110;
/// The room that a spread leaves for new files that come out a little larger than their inputs.
const SLACK_PERCENT: u64 = 103;
/// Splitting has helped if the largest file has shrunk to this share of the largest input.
const SHRUNK_PERCENT: u64 = 75;
/// The most bytes of a file that are attributed to its footer, indexes and bloom filters. The
/// column sizes in a table's metadata may omit columns, so they alone could hide a huge file.
const MAX_OVERHEAD_BYTES: u64 = 16 << 20;

/// What the planner needs to know about a data file.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileFacts {
    pub size_bytes: u64,
    /// The sum of the sizes of its columns, if the table records any.
    pub column_bytes: Option<u64>,
    pub record_count: u64,
    /// The number of delete files that apply to it.
    pub delete_files: usize,
    /// The total size of those delete files.
    pub delete_bytes: u64,
    /// The number of its rows that are known to be deleted.
    pub deleted_rows: u64,
    /// Whether `rewriteAll` applies to it.
    pub is_forced: bool,
}

impl FileFacts {
    /// Returns the size without the footer, which splitting a file cannot reduce.
    fn data_bytes(&self) -> u64 {
        let at_least = self.size_bytes.saturating_sub(MAX_OVERHEAD_BYTES);
        let recorded = self.column_bytes.unwrap_or(self.size_bytes);
        recorded.clamp(at_least, self.size_bytes)
    }

    pub fn live_rows(&self) -> u64 {
        self.record_count.saturating_sub(self.deleted_rows)
    }

    /// Estimates the size of the rows that are not deleted.
    pub fn live_bytes(&self) -> u64 {
        scale(self.size_bytes, self.live_rows(), self.record_count.max(1))
    }
}

fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let scaled = u128::from(value) * u128::from(numerator) / u128::from(denominator);
    u64::try_from(scaled).unwrap_or(u64::MAX)
}

fn percent_of(value: u64, percent: u64) -> u64 {
    scale(value, percent, 100)
}

/// Adds up a quantity. The sum saturates, because a table's metadata can contain any number.
pub fn total(files: &[FileFacts], quantity: impl Fn(&FileFacts) -> u64) -> u64 {
    files.iter().map(quantity).fold(0, u64::saturating_add)
}

/// The values for the options that the spec leaves to the table and its format.
pub struct Defaults {
    pub target_file_bytes: u64,
    pub min_input_files: usize,
    pub deleted_rows_percent: u64,
    /// Whether a file far above the target size is split although `maxFileSize` is not set.
    pub splits_large_files: bool,
}

/// The thresholds of one compaction.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub(super) target_bytes: u64,
    min_bytes: u64,
    max_bytes: u64,
    splits_large_files: bool,
    min_input_files: usize,
    delete_file_threshold: usize,
    deleted_rows_percent: u64,
}

/// The files that a group is expected to become.
#[derive(Debug, PartialEq)]
pub struct ExpectedFiles {
    pub count: u64,
    /// The size at which the writer should start another file.
    pub target_file_bytes: u64,
}

impl Rules {
    /// Fails unless the target size is between the minimum and the maximum, because every new file
    /// would otherwise be a candidate again.
    pub fn new(settings: &RewriteDataFilesSettings, defaults: &Defaults) -> Result<Self, Error> {
        let target = settings
            .target_file_bytes
            .unwrap_or(defaults.target_file_bytes);
        let default_min = percent_of(target, DEFAULT_MIN_PERCENT);
        let default_max = percent_of(target, DEFAULT_MAX_PERCENT).max(target.saturating_add(1));
        let min = settings.min_file_bytes.unwrap_or(default_min);
        let max = settings.max_file_bytes.unwrap_or(default_max);
        let inconsistent = |field: &str, bytes: u64, relation: &str| {
            let message = format!(
                "rewriteDataFiles.{field} is {bytes} bytes, but it must be {relation} than the \
                 table's target file size of {target} bytes."
            );
            Error::new(ErrorKind::InvalidSpec, message)
                .with_hint(format!("Change {field}, or set targetFileSize."))
        };
        if min >= target {
            return Err(inconsistent("minFileSize", min, "less"));
        }
        if max <= target {
            return Err(inconsistent("maxFileSize", max, "more"));
        }
        Ok(Self {
            target_bytes: target,
            min_bytes: min,
            max_bytes: max,
            splits_large_files: defaults.splits_large_files || settings.max_file_bytes.is_some(),
            min_input_files: settings.min_input_files.unwrap_or(defaults.min_input_files),
            delete_file_threshold: settings.delete_file_threshold,
            deleted_rows_percent: settings
                .deleted_rows_percent
                .unwrap_or(defaults.deleted_rows_percent),
        })
    }

    fn is_too_small(&self, file: &FileFacts) -> bool {
        file.size_bytes < self.min_bytes
    }

    fn is_too_large(&self, file: &FileFacts) -> bool {
        self.splits_large_files && file.record_count > 1 && file.data_bytes() > self.max_bytes
    }

    pub fn has_too_many_deletes(&self, file: &FileFacts) -> bool {
        let deleted_percent = scale(file.deleted_rows, 100, file.record_count.max(1));
        file.delete_files >= self.delete_file_threshold
            || deleted_percent >= self.deleted_rows_percent
    }

    /// Returns whether the file is worth rewriting even if no other file joins it.
    fn is_worthwhile_alone(&self, file: &FileFacts) -> bool {
        file.is_forced || self.is_too_large(file) || self.has_too_many_deletes(file)
    }

    pub fn is_candidate(&self, file: &FileFacts) -> bool {
        self.is_too_small(file) || self.is_worthwhile_alone(file)
    }

    /// Returns whether these candidates of one partition are worth rewriting.
    pub fn is_worthwhile(&self, files: &[FileFacts]) -> bool {
        self.are_enough(files) || files.iter().any(|file| self.is_worthwhile_alone(file))
    }

    fn are_enough(&self, files: &[FileFacts]) -> bool {
        let reach_threshold = files.len() >= self.min_input_files
            || total(files, |file| file.size_bytes) > self.target_bytes;
        files.len() > 1 && reach_threshold
    }

    /// Returns the small files of a group, if their size alone is a reason to rewrite them.
    pub fn small_files_to_merge(&self, files: &[FileFacts]) -> Vec<FileFacts> {
        let mut small = files.to_vec();
        small.retain(|file| self.is_too_small(file));
        if !self.are_enough(&small) || self.expected_files(&small).count >= small.len() as u64 {
            small.clear();
        }
        small
    }

    /// Returns whether rewriting these candidates would do any good, however little.
    pub(super) fn makes_progress(&self, files: &[FileFacts]) -> bool {
        files.len() > 1 || self.is_worthwhile(files)
    }

    /// Returns whether the new files of one partition should replace the inputs.
    ///
    /// If the target size cannot be met, as when it is smaller than a footer, the new files are
    /// candidates themselves. Without this test, every run would then replace them again.
    pub fn is_improvement(&self, inputs: &[FileFacts], outputs: &[FileFacts]) -> bool {
        let count_small = |files: &[FileFacts]| {
            let small = files.iter().filter(|file| self.is_too_small(file));
            small.count()
        };
        let largest_excess = |files: &[FileFacts]| {
            let large = files.iter().filter(|file| self.is_too_large(file));
            large.map(FileFacts::data_bytes).max()
        };
        let has_shrunk = largest_excess(inputs).is_some_and(|before| {
            largest_excess(outputs).is_none_or(|after| after <= percent_of(before, SHRUNK_PERCENT))
        });
        let is_needed = |file: &FileFacts| file.is_forced || file.delete_files > 0;
        inputs.iter().any(is_needed) || count_small(outputs) < count_small(inputs) || has_shrunk
    }

    /// Divides the live rows of the files among new ones. As in Spark, a small remainder is spread
    /// over the other files, and a file may grow halfway to the maximum size to avoid a remainder.
    pub fn expected_files(&self, files: &[FileFacts]) -> ExpectedFiles {
        let bytes = total(files, FileFacts::live_bytes);
        let largest = self.target_bytes.midpoint(self.max_bytes);
        let full_files = bytes / self.target_bytes;
        let average = bytes.div_ceil(full_files.max(1));
        let is_spread = bytes % self.target_bytes <= self.min_bytes
            && average < percent_of(self.target_bytes, SPREAD_PERCENT).min(largest);
        let count = if is_spread {
            full_files.max(1)
        } else {
            bytes.div_ceil(self.target_bytes)
        };
        let target_file_bytes = if count == 1 {
            largest
        } else if is_spread {
            percent_of(average, SLACK_PERCENT).min(largest)
        } else {
            self.target_bytes
        };
        ExpectedFiles {
            count: count.min(total(files, FileFacts::live_rows)),
            target_file_bytes,
        }
    }
}
