//! A SQL predicate that compares columns with literals.

mod parser;
#[cfg(test)]
mod tests;
mod tokens;

use std::cmp::Ordering;

/// `IN` and `BETWEEN` are expressed as the comparisons that they stand for.
#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    Not(Box<Predicate>),
    /// The name of a nested column has dots.
    Column {
        name: String,
        condition: Condition,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    IsNull,
    /// The column is on the left.
    Compare(Comparison, Literal),
    StartsWith(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A literal is kept as text, because its value depends on the type of its column.
#[derive(Clone, Debug, PartialEq)]
pub struct Literal {
    pub kind: LiteralKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    Boolean,
    Number,
    String,
    Date,
    Timestamp,
}

impl Predicate {
    /// The error is a message for the field, which says where the text is invalid.
    pub fn parse(text: &str) -> Result<Self, String> {
        parser::parse(text)
    }
}

impl Comparison {
    /// Returns whether the comparison is true for a left side that has this order to the right one.
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }

    fn with_sides_swapped(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }
}
