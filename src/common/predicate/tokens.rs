//! Splits the text of a predicate into tokens.

use super::Comparison;

/// A symbol precedes any shorter one with which it starts.
const SYMBOLS: [(&str, Token); 12] = [
    ("==", Token::Comparison(Comparison::Equal)),
    ("!=", Token::Comparison(Comparison::NotEqual)),
    ("<>", Token::Comparison(Comparison::NotEqual)),
    ("<=", Token::Comparison(Comparison::LessOrEqual)),
    (">=", Token::Comparison(Comparison::GreaterOrEqual)),
    ("=", Token::Comparison(Comparison::Equal)),
    ("<", Token::Comparison(Comparison::Less)),
    (">", Token::Comparison(Comparison::Greater)),
    ("(", Token::Open),
    (")", Token::Close),
    (",", Token::Comma),
    (".", Token::Dot),
];

#[derive(Clone, PartialEq)]
pub enum Token {
    /// A keyword, or a name without quotes.
    Word(String),
    QuotedName(String),
    String(String),
    Number(String),
    Comparison(Comparison),
    Open,
    Close,
    Comma,
    Dot,
}

/// Returns each token with the offset of its first byte.
pub fn tokens(text: &str) -> Result<Vec<(usize, Token)>, String> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let offset = text.len() - rest.len();
        let token;
        if matches!(first, '\'' | '"' | '`') {
            let content;
            (content, rest) = split_quoted(rest, first)
                .ok_or_else(|| expected(&format!("a closing {first} for the one"), text, offset))?;
            token = match first {
                '\'' => Token::String(content),
                _ => Token::QuotedName(content),
            };
        } else if let Some((number, after)) = split_number(rest) {
            if number.parse::<f64>().is_err() {
                return Err(expected(
                    "a valid number, or a value in single quotes,",
                    text,
                    offset,
                ));
            }
            token = Token::Number(number.to_owned());
            rest = after;
        } else if is_in_word(first) {
            let word;
            (word, rest) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
            token = Token::Word(word.to_owned());
        } else {
            (token, rest) = SYMBOLS
                .into_iter()
                .find_map(|(symbol, token)| Some((token, rest.strip_prefix(symbol)?)))
                .ok_or_else(|| expected("a column, a literal or an operator", text, offset))?;
        }
        tokens.push((offset, token));
        rest = rest.trim_start();
    }
    Ok(tokens)
}

/// Returns the message for invalid text at a byte offset.
pub fn expected(what: &str, text: &str, offset: usize) -> String {
    let position = text
        .char_indices()
        .take_while(|(start, _)| *start < offset)
        .count()
        + 1;
    let end = if offset == text.len() {
        ", where the text ends"
    } else {
        ""
    };
    format!("give a valid SQL predicate: expected {what} at position {position}{end}")
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Splits off the text between quotes, in which a doubled quote stands for a single one.
fn split_quoted(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut parts = Vec::new();
    while let Some(inside) = text.strip_prefix(quote) {
        let part;
        (part, text) = inside.split_once(quote)?;
        parts.push(part);
    }
    Some((parts.join(quote.to_string().as_str()), text))
}

/// Splits off everything that is attached to the start of a number, so that a date without quotes
/// is one invalid number and not three valid ones.
fn split_number(text: &str) -> Option<(&str, &str)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let digits = unsigned.strip_prefix('.').unwrap_or(unsigned);
    if !digits.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let end = text.find(|c| !is_in_word(c) && !matches!(c, '.' | '-' | '+'));
    Some(text.split_at(end.unwrap_or(text.len())))
}
