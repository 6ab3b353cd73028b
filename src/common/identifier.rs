//! Parses and prints table identifiers.

use std::fmt;

/// The name of a table in a catalog, such as `sales.eu.orders`.
///
/// As in Spark, a level that contains a dot is quoted with backticks, and a backtick inside a
/// quoted level is doubled.
#[derive(Clone, Debug, PartialEq)]
pub struct Identifier {
    pub namespace: Vec<String>,
    pub name: String,
}

/// Returns the first level without its quotes, and the text that follows it. Returns `None` if a
/// quote is never closed.
fn split_first_level(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('`') else {
        let end = text.find('.').unwrap_or(text.len());
        let (level, rest) = text.split_at(end);
        return Some((level.to_owned(), rest));
    };
    let mut parts = Vec::new();
    loop {
        let (part, after) = rest.split_once('`')?;
        parts.push(part);
        match after.strip_prefix('`') {
            Some(more) => rest = more,
            None => return Some((parts.join("`"), after)),
        }
    }
}

/// Returns the levels without their quotes, or `None` if the text is malformed.
fn split_levels(text: &str) -> Option<Vec<String>> {
    let mut levels = Vec::new();
    let mut rest = text;
    loop {
        let (level, after) = split_first_level(rest)?;
        levels.push(level);
        if after.is_empty() {
            return Some(levels);
        }
        rest = after.strip_prefix('.')?;
    }
}

impl Identifier {
    pub fn parse(text: &str) -> Result<Self, String> {
        split_levels(text)
            .and_then(Self::from_levels)
            .ok_or_else(|| {
                format!(
                    "{text:?} is not a table identifier: write it like sales.orders or sales.`v1.0`"
                )
            })
    }

    /// Builds an identifier from the levels of a namespace, followed by the table's name.
    ///
    /// Returns `None` if there are no levels, or if a level is unsafe to use in a path or a URL.
    pub fn from_levels(mut levels: Vec<String>) -> Option<Self> {
        let is_safe = |level: &String| {
            !matches!(level.as_str(), "" | "." | "..") && !level.contains(char::is_control)
        };
        if !levels.iter().all(is_safe) {
            return None;
        }
        let name = levels.pop()?;
        Some(Self {
            namespace: levels,
            name,
        })
    }

    /// Returns the levels of the namespace, followed by the table's name.
    pub fn levels(&self) -> impl Iterator<Item = &str> {
        self.namespace
            .iter()
            .chain([&self.name])
            .map(String::as_str)
    }
}

fn quote_if_needed(level: &str) -> String {
    if level.contains('.') || level.starts_with('`') {
        format!("`{}`", level.replace('`', "``"))
    } else {
        level.to_owned()
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let levels: Vec<String> = self.levels().map(quote_if_needed).collect();
        formatter.write_str(&levels.join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_identifiers_parse_back_and_malformed_ones_are_rejected() {
        let levels = ["a", "a.b", "`", "`a`", "a`", ".`.", "``", "ż ó", "..."];
        for first in levels {
            for second in levels {
                let identifier =
                    Identifier::from_levels(vec![first.into(), second.into()]).unwrap();
                assert_eq!(Identifier::parse(&identifier.to_string()), Ok(identifier));
            }
        }
        assert_eq!(Identifier::parse("`a`.`b`"), Identifier::parse("a.b"));
        for malformed in [
            "", "a.", ".a", "a..b", "`a", "`a`b", "a.``", "a.`..`", "a.b\n",
        ] {
            assert!(Identifier::parse(malformed).is_err(), "{malformed}");
        }
    }
}
