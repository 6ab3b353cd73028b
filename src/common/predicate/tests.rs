//! Tests the grammar of predicates, and the messages for invalid ones.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

fn show(predicate: &Predicate) -> String {
    let join = |operands: &[Predicate], operator| {
        operands.iter().map(show).collect::<Vec<_>>().join(operator)
    };
    match predicate {
        Predicate::And(operands) => format!("({})", join(operands, " & ")),
        Predicate::Or(operands) => format!("({})", join(operands, " | ")),
        Predicate::Not(operand) => format!("!{}", show(operand)),
        Predicate::Column { name, condition } => match condition {
            Condition::Compare(comparison, Literal { kind, text }) => {
                format!("{name} {comparison:?} {kind:?}:{text}")
            }
            _ => format!("{name} {condition:?}"),
        },
    }
}

#[test]
fn every_form_is_parsed() {
    for (text, expected) in [
        ("a==-1.5e-3", "a Equal Number:-1.5e-3"),
        (".5<=a", "a GreaterOrEqual Number:.5"),
        ("a <> 'it''s'", "a NotEqual String:it's"),
        ("a != ''", "a NotEqual String:"),
        (
            "`a b`.\"c\"\"\".in > FALSE",
            "a b.c\".in Greater Boolean:FALSE",
        ),
        ("date < date '2026-01-01'", "date Less Date:2026-01-01"),
        ("TIMESTAMP 't' > é", "é Less Timestamp:t"),
        ("not `not`", "!not Equal Boolean:true"),
        ("a Is Not Null", "!a IsNull"),
        ("a not in (1,'b')", "!(a Equal Number:1 | a Equal String:b)"),
        (r"a NOT LIKE 'x\_%'", "!a StartsWith(\"x_\")"),
        (
            "a between 1 and 2 and b is null",
            "((a GreaterOrEqual Number:1 & a LessOrEqual Number:2) & b IsNull)",
        ),
        (
            "a IS NULL OR NOT b IS NULL AND NOT NOT (c IS NULL OR d IS NULL)",
            "(a IsNull | (!b IsNull & (c IsNull | d IsNull)))",
        ),
    ] {
        assert_eq!(show(&Predicate::parse(text).unwrap()), expected);
    }
}

#[test]
fn an_error_says_what_was_expected_and_where() {
    for (text, what, position) in [
        ("", "a column name", 1),
        ("é = 'x", "a closing '", 5),
        ("a = \"x\"", "a literal", 5),
        ("a = 2026-01-01", "a valid number", 5),
        ("a = NULL", "IS NULL", 5),
        ("a = 1 AND", "a column name", 10),
        ("a = 1 b", "AND or OR", 7),
        ("a = 1;", "an operator", 6),
        ("(a = 1", "a closing parenthesis", 7),
        ("a IN ()", "a literal", 7),
        ("a NOT NULL", "IN, BETWEEN or LIKE", 7),
        ("a LIKE '%x%'", "'prefix%'", 8),
        (r"a LIKE 'x\%'", "'prefix%'", 8),
        ("day(ts) = 1", "functions", 4),
        ("1 = 1", "a column name", 5),
    ] {
        let message = Predicate::parse(text).unwrap_err();
        assert!(message.contains(what), "{text}: {message}");
        assert!(
            message.contains(&format!("position {position}")),
            "{text}: {message}"
        );
    }
}

#[test]
fn long_chains_are_flat_and_deep_nesting_is_refused() {
    let chain = Predicate::parse(&vec!["a = 1"; 20_000].join(" OR ")).unwrap();
    assert!(matches!(chain, Predicate::Or(operands) if operands.len() == 20_000));
    assert_eq!(
        Predicate::parse(&("NOT ".repeat(20_000) + "a")),
        Predicate::parse("a")
    );
    assert!(
        Predicate::parse(&"(".repeat(20_000))
            .unwrap_err()
            .contains("at most 32")
    );
}

#[test]
fn any_text_is_parsed_or_has_an_error_with_a_position() {
    let pieces = [
        "a", "é", " ", "'", "`", "(", ")", "-", ".", "1", "<", "=", " IN ", " NOT ", " DATE ",
        "\\", "%",
    ];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..5000 {
        let length = random.random_range(0..8);
        let text: String = (0..length)
            .map(|_| *pieces.choose(&mut random).unwrap())
            .collect();
        if let Err(message) = Predicate::parse(&text) {
            assert!(message.contains("at position"), "{text}");
        }
    }
}
