//! A SQL predicate that compares columns with literals.

#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {}

impl Predicate {
    /// The error is a message for the field, which says where the text is invalid.
    pub fn parse(text: &str) -> Result<Self, String> {
        todo!("sort")
    }
}
