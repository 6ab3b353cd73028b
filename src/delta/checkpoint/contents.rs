//! Summarises one file of a checkpoint for a copy.

use super::Reader;
use crate::common::Error;
use crate::common::location::{Location, LocationRef, file_name};
use crate::delta::{Action, Detail, parse_actions};
use crate::storage::{Stores, blocking};

/// What a copy needs to know of one file of a checkpoint, in JSON or Parquet.
#[derive(Default)]
pub struct Contents {
    /// Also if it names a sidecar by more than a plain name.
    pub has_absolute_path: bool,
    pub sidecars: Vec<String>,
    pub actions: u64,
}

impl Contents {
    pub async fn read(stores: &Stores, file: Location) -> Result<Self, Error> {
        let (content, place) = (stores.read(&file).await?, file.clone());
        let survey = move || match file.name().ends_with(".json") {
            true => Self::of(parse_actions(&file, &content)),
            false => Self::of(
                Reader::open(file, content)?.actions(|kind| kind != "commitInfo", Detail::Paths),
            ),
        };
        blocking(survey)
            .await
            .map_err(|error| error.reading(&place))?
    }

    fn of(actions: impl Iterator<Item = Result<Action, Error>>) -> Result<Self, Error> {
        let mut contents = Self::default();
        for action in actions {
            let action = action?;
            contents.actions += 1;
            contents.has_absolute_path |= action.files().any(|file| {
                LocationRef::parse(&file.path).is_some()
                    || file
                        .deletion_vector
                        .as_ref()
                        .is_some_and(|vector| vector.storage_type == "p")
            });
            if let Some(sidecar) = action.sidecar {
                contents.has_absolute_path |= sidecar.path.contains(['/', '%']);
                contents.sidecars.push(file_name(&sidecar.path).to_owned());
            }
        }
        Ok(contents)
    }
}
