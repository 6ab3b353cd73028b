//! SHA-256 digests in hexadecimal.

use sha2::{Digest, Sha256};

/// Returns the digest of several texts, joined by NUL characters.
///
/// Stored names and keys are derived from this digest, so its definition must never change.
pub fn sha256_of_parts(parts: &[&str]) -> String {
    sha256(parts.join("\0").as_bytes())
}

/// Returns the digest of `bytes` as 64 lower-case hexadecimal digits.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
