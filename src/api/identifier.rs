use std::fmt;

/// A table's name in a catalog, such as `sales.eu.orders`.
#[derive(Clone, Debug, PartialEq)]
pub struct Identifier {
    pub namespace: Vec<String>,
    pub name: String,
}

impl Identifier {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut levels: Vec<String> = text.split('.').map(str::to_owned).collect();
        let usable = levels.iter().all(|level| !level.is_empty() && !level.contains(char::is_control));
        match levels.pop() {
            Some(name) if usable => Ok(Self { namespace: levels, name }),
            _ => Err(format!("{text:?} is not a table identifier: write it like sales.orders")),
        }
    }

    pub fn levels(&self) -> impl Iterator<Item = &str> {
        self.namespace.iter().chain([&self.name]).map(String::as_str)
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.levels().collect::<Vec<_>>().join("."))
    }
}
