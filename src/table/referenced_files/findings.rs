//! Counts the referenced files that are missing or have the wrong size.

use crate::common::{Error, ErrorKind};

const DESCRIBED_PROBLEMS: usize = 5;

#[derive(Default)]
pub struct Findings {
    pub checked_files: i64,
    pub missing_files: i64,
    /// This includes manifests and manifest lists that are damaged.
    pub wrong_size_files: i64,
    first_problems: Vec<String>,
}

impl Findings {
    pub fn note(&mut self, file: &str, problem: Option<String>) {
        if problem.is_some() {
            self.wrong_size_files += 1;
        } else {
            self.missing_files += 1;
        }
        let problem = format!("{file}: {}", problem.as_deref().unwrap_or("it is missing"));
        tracing::debug!("{problem}");
        if self.first_problems.len() < DESCRIBED_PROBLEMS {
            self.first_problems.push(problem);
        }
    }

    /// Says whether the file is there at its recorded size.
    pub fn compare(&mut self, file: &str, found: Option<i64>, recorded: Option<i64>) -> bool {
        match (found, recorded) {
            (None, _) => self.note(file, None),
            (Some(found), Some(recorded)) if found != recorded => self.note(
                file,
                Some(format!(
                    "it has {found} bytes where the table records {recorded}"
                )),
            ),
            _ => return true,
        }
        false
    }

    pub fn failure(&self, advice: &str) -> Option<Error> {
        let Self {
            checked_files,
            missing_files,
            wrong_size_files,
            ..
        } = self;
        (missing_files + wrong_size_files > 0).then(|| {
            Error::new(ErrorKind::VerificationFailed, format!(
                "Of {checked_files} files, {missing_files} are missing and {wrong_size_files} have the wrong size: {}. \
                 {advice}",
                self.first_problems.join("; ")
            ))
        })
    }
}
