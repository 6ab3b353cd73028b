//! Edits a JSON object without decoding the fields that the edit does not touch.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::FormatError;
use crate::common::limits;

/// A JSON object whose values stay raw text, so that fields we do not know, and numbers of any size, are carried over.
#[derive(Default, Serialize, Deserialize)]
pub struct RawObject(pub BTreeMap<String, Box<RawValue>>);

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        // The parser has no other way to tell.
        match error.to_string().starts_with("recursion limit") {
            true => limits::JSON_DEPTH.into(),
            false => Self::damaged(error),
        }
    }
}

impl RawObject {
    pub fn parse(json: &[u8]) -> Result<Self, FormatError> {
        Ok(serde_json::from_slice(json)?)
    }

    pub fn to_json(&self) -> Result<Vec<u8>, FormatError> {
        // Sized in advance, since metadata can be a good part of a worker's memory.
        let mut json = Vec::with_capacity(
            self.0
                .iter()
                .map(|(name, value)| name.len() + value.get().len() + 5)
                .sum(),
        );
        serde_json::to_writer(&mut json, self)?;
        Ok(json)
    }

    /// `None` if the field is absent or null.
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

    /// Leaves an absent or null field alone.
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

    pub fn edit_each(
        &mut self,
        name: &str,
        edit: impl FnMut(&mut Self) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        self.edit(name, |items: &mut Vec<Self>| {
            items.iter_mut().try_for_each(edit)
        })
    }

    /// Leaves an empty text alone too.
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
