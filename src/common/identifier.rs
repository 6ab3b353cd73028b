use std::fmt;

/// A table's name in a catalog, such as `sales.eu.orders`. As in Spark, a level with a dot stands in backticks.
#[derive(Clone, Debug, PartialEq)]
pub struct Identifier {
    pub namespace: Vec<String>,
    pub name: String,
}

/// The first level, and what follows it.
fn split_level(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('`') else {
        let (level, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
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

impl Identifier {
    pub fn parse(text: &str) -> Result<Self, String> {
        let read = || {
            let (mut levels, mut rest) = (Vec::new(), text);
            loop {
                let (level, after) = split_level(rest)?;
                levels.push(level);
                match after {
                    "" => return Self::of(levels),
                    _ => rest = after.strip_prefix('.')?,
                }
            }
        };
        read().ok_or_else(|| {
            format!(
                "{text:?} is not a table identifier: write it like sales.orders or sales.`v1.0`"
            )
        })
    }

    /// `None` if a level cannot stand in a path or a URL.
    pub fn of(mut levels: Vec<String>) -> Option<Self> {
        let usable = |level: &String| {
            !matches!(level.as_str(), "" | "." | "..") && !level.contains(char::is_control)
        };
        let name = levels.iter().all(usable).then(|| levels.pop())??;
        Some(Self {
            namespace: levels,
            name,
        })
    }

    pub fn levels(&self) -> impl Iterator<Item = &str> {
        self.namespace
            .iter()
            .chain([&self.name])
            .map(String::as_str)
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |level: &str| match level.contains('.') || level.starts_with('`') {
            true => format!("`{}`", level.replace('`', "``")),
            false => level.to_owned(),
        };
        formatter.write_str(&self.levels().map(spell).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back_as_it_is_written() {
        let levels = ["a", "a.b", "`", "`a`", "a`", ".`.", "``", "ż ó", "..."];
        for (first, second) in levels
            .iter()
            .flat_map(|first| levels.map(|second| (*first, second)))
        {
            let identifier = Identifier::of(vec![first.into(), second.into()]).unwrap();
            assert_eq!(Identifier::parse(&identifier.to_string()), Ok(identifier));
        }
        assert_eq!(Identifier::parse("`a`.`b`"), Identifier::parse("a.b"));
        for wrong in [
            "", "a.", ".a", "a..b", "`a", "`a`b", "a.``", "a.`..`", "a.b\n",
        ] {
            assert!(Identifier::parse(wrong).is_err(), "{wrong}");
        }
    }
}
