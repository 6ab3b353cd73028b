//! Parses sizes that are written as Kubernetes quantities, such as `256Mi` or `1.5G`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{Schema, SchemaGenerator, json_schema};

use super::problems::Problems;

const SMALLEST_SIZE: u64 = 1024;
const PATTERN: &str = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+-]?[0-9]+)?$";
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];

/// Returns the CRD schema of an optional size. The pattern applies to a string, and the minimum to
/// an integer.
pub fn schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "nullable": true,
        "pattern": PATTERN,
        "minimum": SMALLEST_SIZE,
    })
}

/// Parses an optional size in bytes. Returns `None` if it is absent or invalid.
pub fn size(field: &str, quantity: Option<&Quantity>, problems: &mut Problems) -> Option<u64> {
    let text = quantity.map(|quantity| quantity.0.as_str());
    problems.parsed(field, text, |text| match parse(text) {
        Some(bytes) if bytes >= SMALLEST_SIZE => Ok(bytes),
        Some(_) => Err("give at least 1Ki".to_owned()),
        None => Err(format!(
            "{text:?} is not a size: write it like 256Mi, 1.5G or 1048576, and below 8Ei"
        )),
    })
}

/// Returns the number of bytes, rounded up as Kubernetes does. The suffix `m` is not accepted: it
/// means thousandths, but whoever writes `256m` as a size means mebibytes.
fn parse(text: &str) -> Option<u64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let is_in_number = |character: char| character.is_ascii_digit() || character == '.';
    let suffix = text.trim_start_matches(is_in_number);
    let number = text.strip_suffix(suffix)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = -i32::try_from(fraction.len()).ok()?;

    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        digits = digits.checked_mul(1 << (10 * (index + 1)))?;
    } else if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        exponent += 3 * i32::try_from(index).ok()?;
    } else {
        exponent = exponent.checked_add(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)?;
    }
    let scale = 10_u128.checked_pow(exponent.unsigned_abs())?;
    let bytes = if exponent < 0 {
        digits.div_ceil(scale)
    } else {
        digits.checked_mul(scale)?
    };
    Some(i64::try_from(bytes).ok()?.cast_unsigned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_quantity_gives_its_bytes() {
        for (text, bytes) in [
            ("256Mi", 268_435_456),
            ("1.5G", 1_500_000_000),
            (".5Gi", 536_870_912),
            ("+2k", 2000),
            ("1048576", 1_048_576),
            ("1e6", 1_000_000),
            ("25E-1", 3),
            ("1E", 1_000_000_000_000_000_000),
            ("1.0001Ki", 1025),
        ] {
            assert_eq!(parse(text), Some(bytes), "{text}");
        }
    }

    #[test]
    fn other_texts_are_not_sizes() {
        let texts = [
            "", ".", "Mi", "-1Mi", "256MB", "256m", "1K", "1 Mi", "1.2.3", "8Ei", "1e99", "1e", "é",
        ];
        for text in texts {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
