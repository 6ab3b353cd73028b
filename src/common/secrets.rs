//! Finds known secrets in a text, in every encoding in which a server may quote them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use super::text::shorten;
use super::urls::{REDACTED, hide_credentials_in_text};

/// The deepest nesting of encodings that is searched. For example, a proxy's JSON error may quote a
/// URL whose query contains an encoded form.
const MAX_NESTED_ENCODINGS: usize = 3;
/// A longer text is shortened before it is searched, to bound the time and memory of redaction.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// A set of secrets. Clones share the set, so a token that is added to one is redacted by all.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<BTreeSet<String>>>);

impl Secrets {
    /// Adds a secret without its surrounding whitespace. An empty secret is ignored.
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let is_known = self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .contains(secret);
        if !secret.is_empty() && !is_known {
            self.0
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(secret.to_owned());
        }
    }

    /// Replaces each known secret, and the credentials of any URL, with `[redacted]`. A very long
    /// text is also shortened.
    pub fn redact(&self, text: &str) -> String {
        let text = &shorten(text, MAX_TEXT_BYTES);
        let secrets = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let mut found = Vec::new();
        let undecoded = Decoded {
            text: text.clone(),
            original_offsets: (0..=text.len()).collect(),
        };
        undecoded.find(&secrets, MAX_NESTED_ENCODINGS, &mut found);
        found.sort_by_key(|range| range.start);

        let mut redacted = String::new();
        let mut position = 0;
        for range in found {
            if range.start >= position {
                redacted.push_str(&text[position..text.floor_char_boundary(range.start)]);
                redacted.push_str(REDACTED);
            }
            position = position.max(text.ceil_char_boundary(range.end));
        }
        redacted.push_str(&text[position..]);
        hide_credentials_in_text(&redacted)
    }
}

/// Decodes the escape sequence at the start of a text. Returns the character and the length of the
/// sequence in bytes, or `None` if the text does not start with one.
type Unescape = fn(&str) -> Option<(char, usize)>;

const ENCODINGS: [Unescape; 4] = [
    decode_percent_escape,
    decode_form_escape,
    decode_backslash_escape,
    decode_xml_escape,
];

/// A text after zero or more decodings.
struct Decoded {
    text: String,
    /// The offset in the original text of each byte of `text`, and of its end.
    original_offsets: Vec<usize>,
}

impl Decoded {
    /// Adds to `found` the ranges of the original text that contain a secret, after up to `depth`
    /// further decodings.
    ///
    /// Encoders disagree on which characters they escape, so this decodes the text instead of
    /// encoding the secrets.
    fn find(&self, secrets: &BTreeSet<String>, depth: usize, found: &mut Vec<Range<usize>>) {
        for secret in secrets {
            if secret.len() > self.text.len() {
                continue;
            }
            for (start, _) in self.text.match_indices(secret) {
                let end = start + secret.len();
                found.push(self.original_offsets[start]..self.original_offsets[end]);
            }
        }
        if depth == 0 {
            return;
        }
        for unescape in ENCODINGS {
            if let Some(decoded) = self.decode(unescape) {
                decoded.find(secrets, depth - 1, found);
            }
        }
    }

    /// Removes one layer of an encoding. Returns `None` if the text has no such escape sequence.
    fn decode(&self, unescape: Unescape) -> Option<Self> {
        let mut text = String::new();
        let mut original_offsets = Vec::new();
        let mut position = 0;
        while let Some(next) = self.text[position..].chars().next() {
            let (character, length) =
                unescape(&self.text[position..]).unwrap_or((next, next.len_utf8()));
            text.push(character);
            original_offsets.resize(text.len(), self.original_offsets[position]);
            position += length;
        }
        original_offsets.push(self.original_offsets[position]);
        (text != self.text).then_some(Self {
            text,
            original_offsets,
        })
    }
}

fn parse_hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok()
}

fn decode_percent_escape(text: &str) -> Option<(char, usize)> {
    let mut bytes = Vec::new();
    // A character has up to four bytes in UTF-8, and each is written as `%XX`.
    for start in [0, 3, 6, 9] {
        let digits = text.get(start..start + 3)?.strip_prefix('%')?;
        bytes.push(u8::try_from(parse_hex(digits)?).ok()?);
        if let Ok(decoded) = str::from_utf8(&bytes) {
            return Some((decoded.chars().next()?, start + 3));
        }
    }
    None
}

fn decode_form_escape(text: &str) -> Option<(char, usize)> {
    if text.starts_with('+') {
        Some((' ', 1))
    } else {
        decode_percent_escape(text)
    }
}

/// Decodes the escape sequences of JSON and of Rust's `Debug` format, which client libraries use to
/// quote a response.
fn decode_backslash_escape(text: &str) -> Option<(char, usize)> {
    let rest = text.strip_prefix('\\')?;
    if let Some(braced) = rest.strip_prefix("u{") {
        let length = braced.bytes().take(7).position(|byte| byte == b'}')?;
        let character = char::from_u32(parse_hex(&braced[..length])?)?;
        return Some((character, length + r"\u{}".len()));
    }
    if rest.starts_with('\'') {
        return Some(('\'', 2));
    }
    // These are the lengths of `\n`, `\u00e9` and a surrogate pair.
    [2, 6, 12].into_iter().find_map(|length| {
        let character = serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?;
        Some((character, length))
    })
}

fn decode_xml_escape(text: &str) -> Option<(char, usize)> {
    let rest = text.strip_prefix('&')?;
    let name = &rest[..rest.bytes().take(10).position(|byte| byte == b';')?];
    let character = quick_xml::escape::unescape(&format!("&{name};"))
        .ok()?
        .chars()
        .next()?;
    Some((character, name.len() + "&;".len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "a+b/c= \"é😀&%41~";

    fn redact(text: &str) -> String {
        let secrets = Secrets::default();
        secrets.add(SECRET);
        secrets.clone().add("inner");
        secrets.add("the inner one");
        secrets.redact(text)
    }

    #[test]
    fn a_secret_is_found_in_every_encoding() {
        let form =
            |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        for encoded in [
            SECRET.to_owned(),
            form(SECRET),
            form(&form(SECRET)),
            "a%2bb/c%3d%20%22%c3%a9%f0%9f%98%80%26%2541%7e".to_owned(),
            r#"a+b\/c\u003d \"\u00e9\ud83d\ude00\u0026%41~"#.to_owned(),
            SECRET.escape_default().to_string(),
            "a&#43;b&#x2F;c= &quot;é😀&amp;%41~".to_owned(),
            "the inner one".to_owned(),
        ] {
            assert_eq!(
                redact(&format!("é: {encoded}, é")),
                "é: [redacted], é",
                "{encoded}"
            );
        }
    }

    #[test]
    fn other_text_is_unchanged() {
        for text in [
            "",
            "s3://b/p=a%3Ab+c/é.parquet",
            "% %4 %ff \\ \\u12 \\u{ \\é & &; &#xffffff; &é",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
