//! Shortens messages to the size limits of conditions, logs and termination messages.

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
    fn shortening_keeps_both_ends_and_whole_characters() {
        assert_eq!(
            shorten("start 日本語日本語 a remedy :)", 27),
            "start 日本… a remedy :)"
        );
    }
}
