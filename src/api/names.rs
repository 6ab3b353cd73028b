//! The names, labels and annotations of the Kubernetes objects that Lakewarden creates.

use crate::common::digest::sha256_of_parts;

pub const POLICY_LABEL: &str = "lakewarden.io/policy";
pub const CLUSTER_POLICY_LABEL: &str = "lakewarden.io/cluster-policy";
pub const TABLE_LABEL: &str = "lakewarden.io/table";
pub const RUN_LABEL: &str = "lakewarden.io/run";
pub const CATALOG_LABEL: &str = "lakewarden.io/catalog";
pub const DISCOVERED_BY_LABEL: &str = "lakewarden.io/discovered-by";
pub const REQUESTED_AT_ANNOTATION: &str = "lakewarden.io/requestedAt";
/// Requests a round of a policy for only those Tables whose last run failed.
pub const REQUESTED_FAILED_AT_ANNOTATION: &str = "lakewarden.io/requestedFailedAt";
/// Set on a run of a policy with `runWhen: Needed`. It is a hash of the run's tasks and Catalogs.
pub const INPUTS_ANNOTATION: &str = "lakewarden.io/inputs";
/// Set on a policy's run that may be followed by this many retries.
pub const RETRIES_LEFT_ANNOTATION: &str = "lakewarden.io/retries-left";
/// A discovered Table has this annotation while its properties do not give valid labels.
pub const UNKNOWN_LABELS_ANNOTATION: &str = "lakewarden.io/labels-unknown";
/// Set on a run whose retention another policy has extended. It names that policy and the change.
pub const RETENTION_ANNOTATION: &str = "lakewarden.io/retention";
/// Nothing is deleted in a namespace while a ConfigMap of this name exists there, or in the
/// operator's namespace.
pub const PAUSE_CONFIG_MAP: &str = "lakewarden-pause";
/// Set on a worker's pod to tell a running worker that deletion is paused.
pub const PAUSED_ANNOTATION: &str = "lakewarden.io/paused";

const MAX_LABEL_BYTES: usize = 63;
const MAX_SUBDOMAIN_BYTES: usize = 253;
const MAX_COMMIT_ID_BYTES: usize = 64;
const SHORT_HASH_CHARS: usize = 10;

/// Returns `stem` followed by a hash of `identity`. The stem is shortened so that the result fits
/// in a label value.
pub fn with_hash_suffix(stem: &str, identity: &[&str]) -> String {
    let max_stem_bytes = MAX_LABEL_BYTES - SHORT_HASH_CHARS - "-".len();
    let stem = stem[..stem.floor_char_boundary(max_stem_bytes)].replace('.', "-");
    let hash = sha256_of_parts(identity);
    format!(
        "{}-{}",
        stem.trim_end_matches('-'),
        &hash[..SHORT_HASH_CHARS]
    )
}

/// Converts a resource name, which can have 253 characters, to a label value, which can have 63.
pub fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL_BYTES {
        name.to_owned()
    } else {
        with_hash_suffix(name, &[name])
    }
}

/// Returns the name of a policy's run. The same policy, table and round always give the same name,
/// so a run cannot be created twice.
pub fn run_name(policy: &str, table: &str, round: &str) -> String {
    with_hash_suffix(
        &format!("{policy}-{table}-{round}"),
        &[policy, table, round],
    )
}

/// Returns the name of a discovered Table: the letters and digits of its identifier, and a hash
/// that distinguishes identifiers which differ only in case or in other characters.
pub fn discovered_name(catalog: &str, identifier: &str) -> String {
    let words = identifier
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    with_hash_suffix(
        if stem.is_empty() { "table" } else { &stem },
        &[catalog, identifier],
    )
}

/// Returns whether `name` is a DNS subdomain, as Kubernetes requires of a custom resource's name.
pub fn is_subdomain(name: &str) -> bool {
    let is_dns_label = |label: &str| {
        let has_valid_characters = label
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        has_valid_characters
            && !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
    };
    name.len() <= MAX_SUBDOMAIN_BYTES && name.split('.').all(is_dns_label)
}

/// Returns whether Kubernetes accepts this key and value as a label.
pub fn is_label(key: &str, value: &str) -> bool {
    let is_segment = |segment: &str| {
        let has_valid_characters = segment
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let has_alphanumeric_ends = segment.trim_matches(['-', '_', '.']) == segment;
        has_valid_characters && has_alphanumeric_ends && segment.len() <= MAX_LABEL_BYTES
    };
    let name = match key.split_once('/') {
        Some((prefix, _)) if !is_subdomain(prefix) => return false,
        Some((_, name)) => name,
        None => key,
    };
    !name.is_empty() && is_segment(name) && is_segment(value)
}

/// Returns whether `text` can be a commit id, which names files in the state location.
pub fn is_commit_id(text: &str) -> bool {
    (1..=MAX_COMMIT_ID_BYTES).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_identifier_gets_a_valid_and_unique_name() {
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
