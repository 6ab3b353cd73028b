//! Parses a predicate by recursive descent. Only parentheses recurse.

use super::tokens::{Token, expected, tokens};
use super::{Comparison, Condition, Literal, LiteralKind, Predicate};

const MAX_DEPTH: usize = 32;
/// A column with one of these names needs quotes.
const RESERVED_WORDS: [&str; 10] = [
    "AND", "BETWEEN", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE",
];

pub fn parse(text: &str) -> Result<Predicate, String> {
    let mut parser = Parser {
        text,
        tokens: tokens(text)?,
        next: 0,
    };
    let predicate = parser.disjunction(0)?;
    if parser.peek(0).is_some() {
        return Err(parser.expected("an operator, AND or OR"));
    }
    Ok(predicate)
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(usize, Token)>,
    next: usize,
}

impl Parser<'_> {
    fn peek(&self, ahead: usize) -> Option<&Token> {
        self.tokens.get(self.next + ahead).map(|(_, token)| token)
    }

    fn expected(&self, what: &str) -> String {
        let offset = self.tokens.get(self.next).map(|(offset, _)| *offset);
        expected(what, self.text, offset.unwrap_or(self.text.len()))
    }

    fn take(&mut self, token: &Token) -> bool {
        let is_next = self.peek(0) == Some(token);
        self.next += usize::from(is_next);
        is_next
    }

    fn is_at(&self, keyword: &str) -> bool {
        matches!(self.peek(0), Some(Token::Word(word)) if word.eq_ignore_ascii_case(keyword))
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        let is_next = self.is_at(keyword);
        self.next += usize::from(is_next);
        is_next
    }

    fn take_comparison(&mut self) -> Option<Comparison> {
        let Token::Comparison(comparison) = *self.peek(0)? else {
            return None;
        };
        self.next += 1;
        Some(comparison)
    }

    fn take_literal(&mut self) -> Option<Literal> {
        let (kind, text, token_count) = match (self.peek(0)?, self.peek(1)) {
            (Token::Number(text), _) => (LiteralKind::Number, text, 1),
            (Token::String(text), _) => (LiteralKind::String, text, 1),
            (Token::Word(word), _) if self.is_at("TRUE") || self.is_at("FALSE") => {
                (LiteralKind::Boolean, word, 1)
            }
            (_, Some(Token::String(text))) if self.is_at("DATE") => (LiteralKind::Date, text, 2),
            (_, Some(Token::String(text))) if self.is_at("TIMESTAMP") => {
                (LiteralKind::Timestamp, text, 2)
            }
            _ => return None,
        };
        let text = text.clone();
        self.next += token_count;
        Some(Literal { kind, text })
    }

    fn literal(&mut self) -> Result<Literal, String> {
        if self.is_at("NULL") {
            return Err(self.expected("IS NULL or IS NOT NULL instead of a comparison with NULL"));
        }
        self.take_literal()
            .ok_or_else(|| self.expected("a literal such as 1 or 'text'"))
    }

    fn column_name(&mut self) -> Result<String, String> {
        let mut parts = Vec::new();
        loop {
            let is_reserved =
                parts.is_empty() && RESERVED_WORDS.iter().any(|word| self.is_at(word));
            match self.peek(0) {
                Some(Token::Word(part) | Token::QuotedName(part)) if !is_reserved => {
                    parts.push(part.clone())
                }
                _ => return Err(self.expected("a column name")),
            }
            self.next += 1;
            if !self.take(&Token::Dot) {
                return Ok(parts.join("."));
            }
        }
    }

    fn disjunction(&mut self, depth: usize) -> Result<Predicate, String> {
        let mut operands = vec![self.conjunction(depth)?];
        while self.take_keyword("OR") {
            operands.push(self.conjunction(depth)?);
        }
        Ok(combine(operands, Predicate::Or))
    }

    fn conjunction(&mut self, depth: usize) -> Result<Predicate, String> {
        let mut operands = vec![self.negation(depth)?];
        while self.take_keyword("AND") {
            operands.push(self.negation(depth)?);
        }
        Ok(combine(operands, Predicate::And))
    }

    fn negation(&mut self, depth: usize) -> Result<Predicate, String> {
        let mut is_negated = false;
        while self.take_keyword("NOT") {
            is_negated = !is_negated;
        }
        if depth == MAX_DEPTH && self.peek(0) == Some(&Token::Open) {
            return Err(self.expected(&format!("at most {MAX_DEPTH} levels of parentheses")));
        }
        if !self.take(&Token::Open) {
            return Ok(negate_if(is_negated, self.condition()?));
        }
        let predicate = self.disjunction(depth + 1)?;
        if !self.take(&Token::Close) {
            return Err(self.expected("a closing parenthesis"));
        }
        Ok(negate_if(is_negated, predicate))
    }

    fn condition(&mut self) -> Result<Predicate, String> {
        if let Some(literal) = self.take_literal() {
            let comparison = self
                .take_comparison()
                .ok_or_else(|| self.expected("a comparison such as = or <"))?;
            return Ok(compare(
                &self.column_name()?,
                comparison.with_sides_swapped(),
                literal,
            ));
        }
        let name = self.column_name()?;
        if self.peek(0) == Some(&Token::Open) {
            return Err(self.expected("an operator, because functions are not supported,"));
        }
        if let Some(comparison) = self.take_comparison() {
            return Ok(compare(&name, comparison, self.literal()?));
        }
        if self.take_keyword("IS") {
            let is_negated = self.take_keyword("NOT");
            if !self.take_keyword("NULL") {
                return Err(self.expected("NULL"));
            }
            let condition = Condition::IsNull;
            return Ok(negate_if(is_negated, Predicate::Column { name, condition }));
        }
        let is_negated = self.take_keyword("NOT");
        let predicate = if self.take_keyword("IN") {
            self.list(&name)?
        } else if self.take_keyword("BETWEEN") {
            self.range(&name)?
        } else if self.take_keyword("LIKE") {
            let condition = Condition::StartsWith(self.prefix()?);
            Predicate::Column { name, condition }
        } else if is_negated {
            return Err(self.expected("IN, BETWEEN or LIKE"));
        } else {
            let literal = Literal {
                kind: LiteralKind::Boolean,
                text: "true".to_owned(),
            };
            compare(&name, Comparison::Equal, literal)
        };
        Ok(negate_if(is_negated, predicate))
    }

    fn list(&mut self, name: &str) -> Result<Predicate, String> {
        if !self.take(&Token::Open) {
            return Err(self.expected("a list in parentheses"));
        }
        let mut operands = vec![compare(name, Comparison::Equal, self.literal()?)];
        while self.take(&Token::Comma) {
            operands.push(compare(name, Comparison::Equal, self.literal()?));
        }
        if !self.take(&Token::Close) {
            return Err(self.expected("a comma or a closing parenthesis"));
        }
        Ok(combine(operands, Predicate::Or))
    }

    fn range(&mut self, name: &str) -> Result<Predicate, String> {
        let lower = compare(name, Comparison::GreaterOrEqual, self.literal()?);
        if !self.take_keyword("AND") {
            return Err(self.expected("AND"));
        }
        let upper = compare(name, Comparison::LessOrEqual, self.literal()?);
        Ok(Predicate::And(vec![lower, upper]))
    }

    fn prefix(&mut self) -> Result<String, String> {
        if let Some(Token::String(pattern)) = self.peek(0)
            && let Some(prefix) = prefix_of(pattern)
        {
            self.next += 1;
            return Ok(prefix);
        }
        Err(self.expected("a pattern such as 'prefix%', with a backslash before any other % or _,"))
    }
}

/// Returns `None` unless the only wildcard of a `LIKE` pattern is a final `%`.
fn prefix_of(pattern: &str) -> Option<String> {
    let mut prefix = String::new();
    let mut characters = pattern.strip_suffix('%')?.chars();
    while let Some(character) = characters.next() {
        prefix.push(match character {
            '%' | '_' => return None,
            '\\' => characters.next()?,
            _ => character,
        });
    }
    Some(prefix)
}

fn compare(name: &str, comparison: Comparison, literal: Literal) -> Predicate {
    Predicate::Column {
        name: name.to_owned(),
        condition: Condition::Compare(comparison, literal),
    }
}

fn negate_if(is_negated: bool, predicate: Predicate) -> Predicate {
    if is_negated {
        Predicate::Not(Box::new(predicate))
    } else {
        predicate
    }
}

fn combine(operands: Vec<Predicate>, operator: fn(Vec<Predicate>) -> Predicate) -> Predicate {
    match <[Predicate; 1]>::try_from(operands) {
        Ok([only]) => only,
        Err(operands) => operator(operands),
    }
}
