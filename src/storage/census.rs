//! The files that a table reaches, and whether they are all there.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Stores;
use super::holdings::Holdings;
use super::spool::Spool;
use crate::api::VerifyTableResult;
use crate::common::location::{Location, PlaceKey, text_key};
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};

const DESCRIBED_PROBLEMS: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Reached {
    pub path: String,
    pub size: Option<i64>,
    /// Whether the census itself has read it.
    was_read: bool,
}

#[derive(Default)]
pub struct Findings {
    pub counts: VerifyTableResult,
    first_problems: Vec<String>,
}

impl Findings {
    pub fn note(&mut self, file: &str, problem: Option<String>) {
        *if problem.is_some() {
            &mut self.counts.wrong_size_files
        } else {
            &mut self.counts.missing_files
        } += 1;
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
        let VerifyTableResult {
            checked_files,
            missing_files,
            wrong_size_files,
        } = self.counts;
        (missing_files + wrong_size_files > 0).then(|| {
            Error::new(ErrorKind::VerificationFailed, format!(
                "Of {checked_files} files, {missing_files} are missing and {wrong_size_files} have the wrong size: {}. \
                 {advice}",
                self.first_problems.join("; ")
            ))
        })
    }
}

#[derive(Default)]
pub struct Census {
    /// Each file's size, and a hash of how the table spells it.
    places: HashMap<PlaceKey, (Option<i64>, u64)>,
    files: Mutex<Spool<Reached>>,
    pub findings: Findings,
}

impl Census {
    /// `path` is how the table spells `file`.
    pub fn add(
        &mut self,
        file: &Location,
        path: &str,
        size: Option<i64>,
        was_read: bool,
    ) -> Result<(), Error> {
        let known = self.places.insert(file.key(), (size, text_key(path)));
        self.findings.counts.checked_files += i64::from(known.is_none());
        match known {
            Some((known, _)) if known == size => Ok(()),
            _ => self
                .files
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner)
                .push(&Reached {
                    path: path.to_owned(),
                    size,
                    was_read,
                }),
        }
    }

    /// Adds a file that the table names, but that a healthy one may lack.
    pub fn name(&mut self, file: &Location) {
        self.places.entry(file.key()).or_default();
    }

    /// Asks about each file that has not been read. Most of them lie under `root`.
    pub async fn hold_to_sizes(
        &mut self,
        stores: &Stores,
        root: &Location,
        progress: &Progress,
    ) -> Result<(), Error> {
        let holdings = &Holdings::of(stores, root, self.places.len(), progress).await?;
        for batch in self
            .files
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .batches(4096)?
        {
            let unread: Vec<Reached> = batch?.into_iter().filter(|file| !file.was_read).collect();
            let locations: Result<Vec<_>, _> = unread
                .iter()
                .map(|file| Location::parse(&file.path))
                .collect();
            let locations =
                locations.map_err(|error| Error::new(ErrorKind::UnsupportedTable, error))?;
            for (file, size) in unread.iter().zip(holdings.sizes(&locations).await?) {
                self.findings.compare(&file.path, size, file.size);
            }
        }
        Ok(())
    }

    pub fn each_file(
        &self,
        mut visit: impl FnMut(Reached) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        files
            .batches(4096)?
            .try_for_each(|batch| batch?.into_iter().try_for_each(&mut visit))
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn reaches(&self, file: &Location) -> bool {
        self.places.contains_key(&file.key())
    }

    pub fn size_of(&self, file: &Location) -> Option<i64> {
        self.places.get(&file.key())?.0
    }

    /// Whether the table reaches the file under exactly this text.
    pub fn spells(&self, path: &str) -> bool {
        let known = Location::parse(path)
            .ok()
            .and_then(|file| self.places.get(&file.key()));
        known.is_some_and(|(_, spelling)| *spelling == text_key(path))
    }
}
