//! Names, labels and annotations of the objects that we make.

use sha2::{Digest, Sha256};

pub const POLICY_LABEL: &str = "lakewarden.io/policy";
pub const TABLE_LABEL: &str = "lakewarden.io/table";
pub const RUN_LABEL: &str = "lakewarden.io/run";
pub const CATALOG_LABEL: &str = "lakewarden.io/catalog";
pub const REQUESTED_AT_ANNOTATION: &str = "lakewarden.io/requestedAt";
/// In the operator's namespace. While it exists, nothing is deleted.
pub const PAUSE_CONFIG_MAP: &str = "lakewarden-pause";
/// On a worker's pod.
pub const PAUSED_ANNOTATION: &str = "lakewarden.io/paused";

const MAX_LABEL_BYTES: usize = 63;
const SHORT_HASH_CHARS: usize = 10;

/// SHA-256 in hexadecimal. Names made from it are stored, so it must never change.
pub fn digest(parts: &[&str]) -> String {
    digest_bytes(parts.join("\0").as_bytes())
}

pub fn digest_bytes(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `stem` cut to fit a label's value, then a hash of `identity`.
pub fn hashed(stem: &str, identity: &[&str]) -> String {
    let stem = stem[..stem.floor_char_boundary(MAX_LABEL_BYTES - SHORT_HASH_CHARS - 1)].replace('.', "-");
    format!("{}-{}", stem.trim_end_matches('-'), &digest(identity)[..SHORT_HASH_CHARS])
}

/// A resource's name, which may have 253 characters, as a label's value.
pub fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL_BYTES { name.to_owned() } else { hashed(name, &[name]) }
}

/// The same policy, table and round always give the same name, so that nothing starts twice.
pub fn run_name(policy: &str, table: &str, round: &str) -> String {
    hashed(&format!("{policy}-{table}-{round}"), &[policy, table, round])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_names_are_stable_short_and_distinct() {
        assert_eq!(run_name("nightly", "orders", "29970180"), "nightly-orders-29970180-d70ee1e627");
        assert_ne!(run_name("a-b", "c", "1"), run_name("a", "b-c", "1"));
        let long = "x.".repeat(120) + "x";
        assert!(run_name(&long, &long, "1").len() <= 63);
        assert_ne!(run_name(&long, &long, "1"), run_name(&long, &long, "2"));
        assert!(label_value(&long).len() <= 63);
    }
}
