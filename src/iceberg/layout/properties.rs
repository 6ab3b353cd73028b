//! Parses the values of table properties.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::str::FromStr;

use crate::common::{Error, ErrorKind};

#[derive(Clone, Copy)]
pub struct TableProperties<'a>(pub &'a BTreeMap<String, String>);

impl<'a> TableProperties<'a> {
    pub fn get(self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.trim())
    }

    /// As in Java, every value other than `true`, in any case, is false.
    pub fn flag(self, name: &str) -> Option<bool> {
        Some(self.get(name)?.eq_ignore_ascii_case("true"))
    }

    /// `expected` describes the valid values in the error.
    pub fn parse<T: FromStr>(self, name: &str, expected: &str) -> Result<Option<T>, Error> {
        let parsed = self.get(name).map(str::parse).transpose();
        parsed.map_err(|_| self.invalid(name, expected))
    }

    pub fn positive(self, name: &str) -> Result<Option<u64>, Error> {
        let number = self.parse::<NonZeroU64>(name, "a positive whole number")?;
        Ok(number.map(NonZeroU64::get))
    }

    pub fn invalid(self, name: &str, expected: &str) -> Error {
        let value = self.get(name).unwrap_or_default();
        let message = format!("The table property {name} is {value:?}.");
        Error::new(ErrorKind::UnsupportedTable, message)
            .with_hint(format!("Set it to {expected}, or remove it."))
    }
}
