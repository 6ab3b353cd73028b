//! The glob patterns that specs use to select tables and files.

use globset::{Glob, GlobSet};

/// Compiles the patterns. A trailing slash is ignored.
pub fn glob_set(patterns: &[String]) -> Result<GlobSet, String> {
    if patterns.iter().any(String::is_empty) {
        return Err("one glob is empty; fill it in or remove it".to_owned());
    }
    let globs: Result<Vec<Glob>, _> = patterns
        .iter()
        .map(|pattern| Glob::new(pattern.trim_end_matches('/')))
        .collect();
    globs
        .and_then(GlobSet::new)
        .map_err(|error| error.to_string())
}
