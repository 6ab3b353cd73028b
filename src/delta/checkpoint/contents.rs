//! Summarises one file of a checkpoint for a copy.

use super::Reader;
use crate::common::Error;
use crate::common::location::{Location, LocationRef, file_name};
use crate::delta::{Action, ActionProjection, parse_actions};
use crate::storage::{Stores, run_blocking_io};

/// What a copy needs to know about one file of a checkpoint, which may be JSON or Parquet.
#[derive(Default)]
pub struct CheckpointSummary {
    /// Whether a data file or a deletion vector has an absolute path, or a sidecar's path is more
    /// than a plain file name. Such a checkpoint cannot be copied unchanged.
    pub has_absolute_path: bool,
    pub sidecars: Vec<String>,
    pub actions: u64,
}

impl CheckpointSummary {
    pub async fn read(stores: &Stores, file: Location) -> Result<Self, Error> {
        let content = stores.read(&file).await?;
        let location = file.clone();
        let summarise = move || {
            if file.name().ends_with(".json") {
                return Self::from_actions(parse_actions(&file, &content));
            }
            let reader = Reader::open(file, content)?;
            Self::from_actions(reader.actions(|kind| kind != "commitInfo", ActionProjection::Paths))
        };
        run_blocking_io(summarise)
            .await
            .map_err(|error| error.to_read_error(&location))?
    }

    fn from_actions(actions: impl Iterator<Item = Result<Action, Error>>) -> Result<Self, Error> {
        let mut contents = Self::default();
        for action in actions {
            let action = action?;
            contents.actions += 1;
            contents.has_absolute_path |= action.files().any(|file| {
                LocationRef::parse(&file.path).is_some()
                    || file
                        .deletion_vector
                        .as_ref()
                        .is_some_and(|vector| vector.has_absolute_path())
            });
            if let Some(sidecar) = action.sidecar {
                contents.has_absolute_path |= sidecar.path.contains(['/', '%']);
                contents.sidecars.push(file_name(&sidecar.path).to_owned());
            }
        }
        Ok(contents)
    }
}
