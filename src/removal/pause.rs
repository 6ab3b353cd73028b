//! The switch that stops all deletion.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::api::names::PAUSE_CONFIG_MAP;
use crate::common::{Error, ErrorKind};

/// The switch that stops all deletion. A run that has seen it on stays paused.
#[derive(Clone, Default)]
pub struct Pause {
    /// Empty while deletion may go on.
    file: Option<PathBuf>,
    is_on: Arc<AtomicBool>,
}

impl Pause {
    pub fn following(file: PathBuf) -> Self {
        Self {
            file: Some(file),
            ..Default::default()
        }
    }

    pub fn turn_on(&self) {
        self.is_on.store(true, Ordering::Relaxed);
    }

    /// A file that cannot be read counts as on.
    pub fn is_on(&self) -> bool {
        if self
            .file
            .as_ref()
            .is_some_and(|file| !std::fs::metadata(file).is_ok_and(|found| found.len() == 0))
        {
            self.turn_on();
        }
        self.is_on.load(Ordering::Relaxed)
    }

    /// `done` says how far the deletion had come.
    pub fn failure(done: &str) -> Error {
        Error::new(
            ErrorKind::DeletionPaused,
            format!(
                "The ConfigMap {PAUSE_CONFIG_MAP} stops all deletion. {done} Once the ConfigMap is deleted, the next run goes on."
            ),
        )
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.is_on() {
            return Err(Self::failure(
                "The run's results count any files that it deleted before the pause.",
            ));
        }
        Ok(())
    }
}
