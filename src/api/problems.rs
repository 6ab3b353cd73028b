//! Collects what is wrong with a spec, so that a user sees every problem at once.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::common::{Failure, Reason, duration};

/// The problems of one spec. Each starts with the path of the field that it is about.
#[derive(Debug, Default)]
pub struct Problems(pub Vec<String>);

impl Problems {
    /// Fails with `InvalidSpec` if there is any problem.
    pub fn into_result(self) -> Result<(), Failure> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(Failure::new(Reason::InvalidSpec, self.0.join("; ")))
        }
    }

    /// Adds the problems of the object at `path`, whose own paths are relative to that object.
    pub fn add_nested(&mut self, path: &str, nested: Self) {
        for problem in nested.0 {
            self.0.push(format!("{path}.{problem}"));
        }
    }

    /// Records a problem of `field`. The advice says what is wrong, or how to fix it.
    pub fn add(&mut self, field: &str, advice: &str) {
        self.0.push(format!("{field}: {advice}"));
    }

    /// Records `advice` as a problem of `field`, unless `is_valid` is true.
    pub fn require(&mut self, is_valid: bool, field: &str, advice: &str) {
        if !is_valid {
            self.add(field, advice);
        }
    }

    /// Parses an optional field. Returns `None` if it is absent or invalid.
    pub fn parsed<T>(
        &mut self,
        field: &str,
        text: Option<&str>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        match parse(text?) {
            Ok(value) => Some(value),
            Err(advice) => {
                self.add(field, &advice);
                None
            }
        }
    }

    /// Checks that an optional field is a duration of at least `shortest`.
    pub fn duration(&mut self, field: &str, text: Option<&str>, shortest: Duration) {
        if let Some(duration) = self.parsed(field, text, duration::parse) {
            let advice = format!("give at least {}", duration::format(shortest));
            self.require(duration >= shortest, field, &advice);
        }
    }

    /// Checks that an optional number is within `range`.
    pub fn range(&mut self, field: &str, value: Option<i32>, range: RangeInclusive<i32>) {
        let advice = match *range.end() {
            i32::MAX => format!("give at least {}", range.start()),
            end => format!("give a number from {} to {end}", range.start()),
        };
        self.require(
            value.is_none_or(|value| range.contains(&value)),
            field,
            &advice,
        );
    }
}
