//! Counts the referenced files that are missing or have the wrong size.

use crate::common::text::counted;
use crate::common::{Error, ErrorKind};

const MAX_DESCRIBED_PROBLEMS: usize = 5;

#[derive(Default)]
pub struct FileCheck {
    pub checked_files: i64,
    pub missing_files: i64,
    /// This includes manifests and manifest lists that are damaged.
    pub wrong_size_files: i64,
    first_problems: Vec<String>,
}

impl FileCheck {
    pub(super) fn record_missing(&mut self, file: &str) {
        self.missing_files += 1;
        self.describe(file, "it is missing");
    }

    pub(super) fn record_damaged(&mut self, file: &str, problem: &str) {
        self.wrong_size_files += 1;
        self.describe(file, problem);
    }

    fn describe(&mut self, file: &str, problem: &str) {
        let description = format!("{file}: {problem}");
        tracing::debug!("{description}");
        if self.first_problems.len() < MAX_DESCRIBED_PROBLEMS {
            self.first_problems.push(description);
        }
    }

    /// Returns true if the file exists and has its recorded size, and otherwise records the
    /// problem. `found` is the size in storage, or `None` if the file is missing.
    pub fn check_size(&mut self, file: &str, found: Option<i64>, recorded: Option<i64>) -> bool {
        match (found, recorded) {
            (None, _) => self.record_missing(file),
            (Some(found), Some(recorded)) if found != recorded => {
                let problem = format!("it has {found} bytes where the table records {recorded}");
                self.record_damaged(file, &problem);
            }
            _ => return true,
        }
        false
    }

    /// Returns an error that describes the problems, or `None` if there are none.
    pub fn to_error(&self, hint: &str) -> Option<Error> {
        let Self {
            checked_files,
            missing_files,
            wrong_size_files,
            ..
        } = self;
        if missing_files + wrong_size_files == 0 {
            return None;
        }
        let message = format!(
            "The check of {} found {missing_files} missing and {wrong_size_files} with the wrong \
             size: {}.",
            counted(checked_files, "file"),
            self.first_problems.join("; ")
        );
        Some(Error::new(ErrorKind::VerificationFailed, message).with_hint(hint))
    }
}
