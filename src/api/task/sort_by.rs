//! Parses the items of `sortBy`, which are written as in Spark's `ORDER BY`.

const SYNTAX: &str = "write it like id, ts DESC NULLS LAST, `my col`.x or bucket(16, id)";

/// One item of `sortBy`. It has not been checked against a table.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    /// The name of a top-level column, followed by the name within each nested struct.
    pub column: Vec<String>,
    /// The transform as Iceberg's metadata spells it, such as `bucket[16]`.
    pub transform: Option<String>,
    pub is_descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    Quoted(String),
    Symbol(char),
}

impl SortKey {
    pub fn parse(text: &str) -> Result<Self, String> {
        tokenize(text)
            .and_then(|tokens| Self::from_tokens(&tokens))
            .ok_or_else(|| format!("{text:?} is not a sort key: {SYNTAX}"))
    }

    /// Returns whether the key is only a column, in the default order.
    pub fn is_plain_column(&self) -> bool {
        self.transform.is_none() && !self.is_descending && self.nulls_first
    }

    fn from_tokens(tokens: &[Token]) -> Option<Self> {
        let (column, transform, rest) = match tokens {
            [Token::Word(function), Token::Symbol('('), rest @ ..] => {
                let end = rest.iter().position(|token| *token == Token::Symbol(')'))?;
                let (column, transform) = transform_call(function, &rest[..end])?;
                (column, Some(transform), &rest[end + 1..])
            }
            _ => {
                let (column, rest) = column_name(tokens)?;
                (column, None, rest)
            }
        };
        let words = rest.iter().map(|token| match token {
            Token::Word(word) => Some(word.to_ascii_uppercase()),
            _ => None,
        });
        let words = words.collect::<Option<Vec<String>>>()?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let (is_descending, null_order) = match words.as_slice() {
            ["DESC", rest @ ..] => (true, rest),
            ["ASC", rest @ ..] | rest => (false, rest),
        };
        let nulls_first = match null_order {
            [] => !is_descending,
            ["NULLS", "FIRST"] => true,
            ["NULLS", "LAST"] => false,
            _ => return None,
        };
        Some(Self {
            column,
            transform,
            is_descending,
            nulls_first,
        })
    }
}

/// Returns the column and the transform of a call. As in Spark, the number may come first or last.
fn transform_call(function: &str, arguments: &[Token]) -> Option<(Vec<String>, String)> {
    let whole_column = |tokens| match column_name(tokens)? {
        (column, []) => Some(column),
        _ => None,
    };
    let function = function.to_ascii_lowercase();
    let unit = match function.as_str() {
        "year" | "years" => "year",
        "month" | "months" => "month",
        "day" | "days" | "date" => "day",
        "hour" | "hours" | "date_hour" => "hour",
        "bucket" | "truncate" => {
            let (number, column) = match arguments {
                [Token::Word(number), Token::Symbol(','), column @ ..] if is_number(number) => {
                    (number, column)
                }
                [column @ .., Token::Symbol(','), Token::Word(number)] => (number, column),
                _ => return None,
            };
            let number = number.parse::<i32>().ok().filter(|number| *number > 0)?;
            return Some((whole_column(column)?, format!("{function}[{number}]")));
        }
        _ => return None,
    };
    Some((whole_column(arguments)?, unit.to_owned()))
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the parts of the dotted name at the start of `tokens`, and the tokens that follow it.
fn column_name(mut tokens: &[Token]) -> Option<(Vec<String>, &[Token])> {
    let mut parts = Vec::new();
    loop {
        let [Token::Word(part) | Token::Quoted(part), rest @ ..] = tokens else {
            return None;
        };
        parts.push(part.clone());
        match rest {
            [Token::Symbol('.'), more @ ..] => tokens = more,
            _ => return Some((parts, rest)),
        }
    }
}

/// Returns `None` if a backquote is never closed. Two backquotes in a quoted name stand for one.
fn tokenize(text: &str) -> Option<Vec<Token>> {
    let is_in_word = |character: &char| character.is_alphanumeric() || *character == '_';
    let mut tokens = Vec::new();
    let mut characters = text.chars().peekable();
    while let Some(first) = characters.next() {
        if first == '`' {
            let mut name = String::new();
            loop {
                let character = characters.next()?;
                if character == '`' && characters.next_if_eq(&'`').is_none() {
                    break;
                }
                name.push(character);
            }
            tokens.push(Token::Quoted(name));
        } else if is_in_word(&first) {
            let mut word = String::from(first);
            while let Some(character) = characters.next_if(is_in_word) {
                word.push(character);
            }
            tokens.push(Token::Word(word));
        } else if !first.is_whitespace() {
            tokens.push(Token::Symbol(first));
        }
    }
    Some(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nulls_are_the_smallest_values_unless_the_key_says_otherwise() {
        for (text, is_descending, nulls_first) in [
            ("ts", false, true),
            (" ts asc ", false, true),
            ("ts DESC", true, false),
            ("ts desc nulls first", true, true),
            ("ts NULLS LAST", false, false),
        ] {
            let expected = SortKey {
                column: vec!["ts".to_owned()],
                transform: None,
                is_descending,
                nulls_first,
            };
            assert_eq!(SortKey::parse(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn names_and_transforms_are_read_as_in_spark() {
        for (text, column, transform) in [
            ("a.b", vec!["a", "b"], None),
            ("`a.b`.`x ``y`` (z)` DESC", vec!["a.b", "x `y` (z)"], None),
            ("desc desc", vec!["desc"], None),
            ("day", vec!["day"], None),
            ("größe", vec!["größe"], None),
            ("bucket(16, id)", vec!["id"], Some("bucket[16]")),
            ("TRUNCATE(a.b,4) DESC", vec!["a", "b"], Some("truncate[4]")),
            ("days(`t s`) NULLS LAST", vec!["t s"], Some("day")),
        ] {
            let key = SortKey::parse(text).unwrap();
            assert_eq!(key.column, column, "{text}");
            assert_eq!(key.transform.as_deref(), transform, "{text}");
        }
    }

    #[test]
    fn a_malformed_key_is_refused() {
        for text in [
            "",
            "a, b",
            "a.",
            "`a",
            "a UP",
            "a NULLS",
            "a NULLS LAST DESC",
            "bucket(id)",
            "bucket(0, id)",
            "bucket(4294967296, id)",
            "day(a, b)",
            "day(ts",
            "lower(a)",
        ] {
            assert!(SortKey::parse(text).is_err(), "{text}");
        }
    }
}
