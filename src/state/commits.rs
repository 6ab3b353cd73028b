//! Where the intents of commits are stored. `docs/reference/state-location.md` describes them for
//! users.
//!
//! A commit id identifies one run, and the run numbers its attempts on each table from 1.

use super::StateLocation;
use crate::common::location::{Location, file_name};

impl StateLocation {
    pub fn commits(&self) -> Location {
        self.0.join("commits")
    }

    /// Returns the folder that holds the intents of every attempt with this commit id.
    pub fn intents(&self, id: &str) -> Location {
        self.commits().join(id)
    }

    pub fn intent(&self, id: &str, attempt: u32) -> Location {
        self.intents(id).join(&format!("{attempt}.json"))
    }

    /// Returns the file that says whether the attempt's request was withdrawn or sent again.
    pub fn intent_decision(&self, id: &str, attempt: u32) -> Location {
        self.intents(id).join(&format!("{attempt}.fate"))
    }

    /// Returns the folder that holds an empty flag for each unsettled intent. With these flags, the
    /// cost of finding such intents does not grow with the table's age.
    pub fn unsettled_flags(&self) -> Location {
        self.0.join("unsettled")
    }

    pub fn unsettled_flag(&self, id: &str, attempt: u32) -> Location {
        self.unsettled_flags().join(&format!("{id}.{attempt}"))
    }

    /// Returns the copy of the file that the attempt creates, from which it can be sent again.
    pub fn staged_file(&self, id: &str, attempt: u32) -> Location {
        self.staged().join(&format!("{id}.{attempt}"))
    }

    /// Returns the copy of the Delta checkpoint that the attempt creates before its commit.
    pub fn staged_checkpoint(&self, id: &str, attempt: u32) -> Location {
        self.staged().join(&format!("{id}.{attempt}.checkpoint"))
    }

    /// Returns the staged file that an intent names. Only the last segment of `recorded` is used,
    /// so the file is looked for in this state location, whatever directory the intent gives.
    pub fn staged_file_named(&self, recorded: &str) -> Location {
        self.staged().join(file_name(recorded))
    }

    /// Returns the empty file that is created twice to test whether the store has put-if-absent.
    pub fn conditional_write_probe(&self) -> Location {
        self.0.join("conditional-write-probe")
    }

    pub fn staged(&self) -> Location {
        self.0.join("staged")
    }
}

/// Returns the attempt's number, if a file with this name is an [intent](StateLocation::intent).
pub fn attempt_of_intent(name: &str) -> Option<u32> {
    name.strip_suffix(".json")?.parse().ok()
}

/// Returns the commit id and the attempt in the name of a [flag](StateLocation::unsettled_flag).
pub fn parse_unsettled_flag(name: &str) -> Option<(&str, u32)> {
    let (id, attempt) = name.split_once('.')?;
    Some((id, attempt.parse().ok()?))
}
