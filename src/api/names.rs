//! Names, labels and annotations of the objects that we make.

use crate::common::digest::sha256_of_parts;

pub const POLICY_LABEL: &str = "lakewarden.io/policy";
pub const TABLE_LABEL: &str = "lakewarden.io/table";
pub const RUN_LABEL: &str = "lakewarden.io/run";
pub const CATALOG_LABEL: &str = "lakewarden.io/catalog";
pub const DISCOVERED_BY_LABEL: &str = "lakewarden.io/discovered-by";
pub const REQUESTED_AT_ANNOTATION: &str = "lakewarden.io/requestedAt";
/// On a run whose retention was extended by another policy. It says how, and by which.
pub const RETENTION_ANNOTATION: &str = "lakewarden.io/retention";
/// In the operator's namespace. While it exists, nothing is deleted.
pub const PAUSE_CONFIG_MAP: &str = "lakewarden-pause";
/// On a worker's pod.
pub const PAUSED_ANNOTATION: &str = "lakewarden.io/paused";

const MAX_LABEL_BYTES: usize = 63;
const SHORT_HASH_CHARS: usize = 10;

/// `stem` cut to fit a label's value, then a hash of `identity`.
pub fn hashed(stem: &str, identity: &[&str]) -> String {
    let stem =
        stem[..stem.floor_char_boundary(MAX_LABEL_BYTES - SHORT_HASH_CHARS - 1)].replace('.', "-");
    format!(
        "{}-{}",
        stem.trim_end_matches('-'),
        &sha256_of_parts(identity)[..SHORT_HASH_CHARS]
    )
}

/// A resource's name, which may have 253 characters, as a label's value.
pub fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL_BYTES {
        name.to_owned()
    } else {
        hashed(name, &[name])
    }
}

/// The same policy, table and round always give the same name, so that nothing starts twice.
pub fn run_name(policy: &str, table: &str, round: &str) -> String {
    hashed(
        &format!("{policy}-{table}-{round}"),
        &[policy, table, round],
    )
}

/// What can be kept of the identifier, and a hash that tells apart those which read the same.
pub fn discovered_name(catalog: &str, identifier: &str) -> String {
    let words = identifier
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    hashed(
        if stem.is_empty() { "table" } else { &stem },
        &[catalog, identifier],
    )
}

/// Kubernetes' rule for the names of custom resources.
pub fn is_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = label
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Kubernetes' rule for a label.
pub fn is_label(key: &str, value: &str) -> bool {
    let is_word = |word: &str| {
        let inside = word.trim_matches(['-', '_', '.']);
        let allowed = word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        allowed && inside == word && word.len() <= MAX_LABEL_BYTES
    };
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_word(name) && is_word(value)
}

/// Returns whether `text` can be a commit id, which names files in the state location.
pub fn is_commit_id(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_identifier_has_a_valid_name_of_its_own() {
        let long = "é-x".repeat(200);
        let identifiers = [
            "sales.orders",
            "sales.Orders",
            "sales_orders",
            "sales.`v1.0`",
            "売上.注文",
            "-._",
            &long,
        ];
        let names = identifiers.map(|identifier| discovered_name("lake", identifier));
        assert_eq!(names[0], "sales-orders-d18cc01ce3");
        assert!(
            names
                .iter()
                .all(|name| is_subdomain(name) && is_label("table", name)),
            "{names:?}"
        );
        assert_eq!(
            std::collections::HashSet::from(names.clone()).len(),
            names.len()
        );
        assert_ne!(names[0], discovered_name("dr", identifiers[0]));
    }

    #[test]
    fn run_names_are_stable_short_and_distinct() {
        assert_eq!(
            run_name("nightly", "orders", "29970180"),
            "nightly-orders-29970180-d70ee1e627"
        );
        assert_ne!(run_name("a-b", "c", "1"), run_name("a", "b-c", "1"));
        let long = "x.".repeat(120) + "x";
        assert!(run_name(&long, &long, "1").len() <= 63);
        assert_ne!(run_name(&long, &long, "1"), run_name(&long, &long, "2"));
        assert!(label_value(&long).len() <= 63);
    }
}
