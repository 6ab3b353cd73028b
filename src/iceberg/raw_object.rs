//! Edits a JSON object without decoding the fields that the edit does not touch.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::FormatError;
use crate::common::limits;

/// A JSON object whose values are kept as raw text. Unknown fields and numbers of any size are
/// therefore written back unchanged.
#[derive(Default, Serialize, Deserialize)]
pub struct RawObject(pub BTreeMap<String, Box<RawValue>>);

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        // `serde_json` exposes this case only through its message.
        if error.to_string().starts_with("recursion limit") {
            limits::JSON_DEPTH.into()
        } else {
            Self::damaged(error)
        }
    }
}

impl RawObject {
    pub fn parse(json: &[u8]) -> Result<Self, FormatError> {
        Ok(serde_json::from_slice(json)?)
    }

    pub fn to_json(&self) -> Result<Vec<u8>, FormatError> {
        // Metadata can take much of a worker's memory, so the buffer is sized in advance. Each
        // field needs a few more bytes for its quotes and separators.
        let capacity = self
            .0
            .iter()
            .map(|(name, value)| name.len() + value.get().len() + 5)
            .sum();
        let mut json = Vec::with_capacity(capacity);
        serde_json::to_writer(&mut json, self)?;
        Ok(json)
    }

    /// Decodes a field. Returns `None` if the field is absent or null.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, FormatError> {
        Ok(serde_json::from_str(
            self.0.get(name).map_or("null", |raw| raw.get()),
        )?)
    }

    pub fn set(
        &mut self,
        name: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), FormatError> {
        self.0.insert(name.to_owned(), to_raw_value(value)?);
        Ok(())
    }

    /// Decodes a field, lets `edit` change it, and stores it again. Does nothing if the field is
    /// absent or null. After an error, the field may be missing from the object.
    pub fn edit<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        edit: impl FnOnce(&mut T) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        let Some(mut value) = self.get(name)? else {
            return Ok(());
        };
        self.0.remove(name);
        edit(&mut value)?;
        self.set(name, &value)
    }

    /// Calls `edit` for each object in an array field. Does nothing if the field is absent or null.
    pub fn edit_each(
        &mut self,
        name: &str,
        edit: impl FnMut(&mut Self) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        self.edit(name, |items: &mut Vec<Self>| {
            items.iter_mut().try_for_each(edit)
        })
    }

    /// Replaces a string field with the result of `map`. Does nothing if the field is absent, null
    /// or empty.
    pub fn map_text(
        &mut self,
        name: &str,
        map: impl FnOnce(&str) -> Result<String, FormatError>,
    ) -> Result<(), FormatError> {
        match self.get::<String>(name)?.filter(|text| !text.is_empty()) {
            Some(text) => self.set(name, &map(&text)?),
            None => Ok(()),
        }
    }
}
