//! Helpers for the text of messages: counts with their nouns, and size limits.

use std::fmt::Display;

/// Returns a count with its noun, such as "1 file" or "2 files". The noun is given in the singular,
/// and must have a regular plural.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    if count == "1" {
        return format!("1 {noun}");
    }
    match noun.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{count} {stem}ies"),
        _ => format!("{count} {noun}s"),
    }
}

/// Shortens a text to `max_bytes` by replacing its middle with an ellipsis.
///
/// The end is kept because a message ends with its remedy.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let half = max_bytes.saturating_sub('…'.len_utf8()) / 2;
    format!(
        "{}…{}",
        &text[..text.floor_char_boundary(half)],
        &text[text.ceil_char_boundary(text.len() - half)..]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_of_one_takes_the_singular() {
        assert_eq!(counted(0, "file"), "0 files");
        assert_eq!(counted(1, "file"), "1 file");
        assert_eq!(counted(21, "day"), "21 days");
        assert_eq!(counted(2, "policy"), "2 policies");
    }

    #[test]
    fn shortening_keeps_both_ends_and_whole_characters() {
        assert_eq!(
            shorten("start 日本語日本語 a remedy :)", 27),
            "start 日本… a remedy :)"
        );
    }
}
