//! The switch that pauses all deletion.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::api::names::PAUSE_CONFIG_MAP;
use crate::common::{Error, ErrorKind};

/// The switch that pauses all deletion. Once a run has seen it on, it stays on for that run.
#[derive(Clone, Default)]
pub struct Pause {
    /// A file that is empty while deletion is allowed. In a pod, it is mounted from a ConfigMap.
    file: Option<PathBuf>,
    is_on: Arc<AtomicBool>,
}

impl Pause {
    /// Creates a switch that turns on when `file` is not empty.
    pub fn from_file(file: PathBuf) -> Self {
        Self {
            file: Some(file),
            ..Default::default()
        }
    }

    pub fn turn_on(&self) {
        self.is_on.store(true, Ordering::Relaxed);
    }

    /// Returns true if deletion is paused. A file that cannot be read counts as a pause, because it
    /// might have contained one.
    pub fn is_on(&self) -> bool {
        if let Some(file) = &self.file {
            let is_empty = std::fs::metadata(file).is_ok_and(|metadata| metadata.len() == 0);
            if !is_empty {
                self.turn_on();
            }
        }
        self.is_on.load(Ordering::Relaxed)
    }

    /// Returns the error of a paused run. `progress` is a sentence that says how many files the run
    /// had already deleted.
    pub fn error(progress: &str) -> Error {
        Error::new(
            ErrorKind::DeletionPaused,
            format!("The ConfigMap {PAUSE_CONFIG_MAP} stops all deletion. {progress}"),
        )
        .with_hint("Delete the ConfigMap to let the next run continue.")
    }

    /// Fails if deletion is paused.
    pub fn check(&self) -> Result<(), Error> {
        if self.is_on() {
            return Err(Self::error(
                "The run's results count any files that it deleted before the pause.",
            ));
        }
        Ok(())
    }
}
