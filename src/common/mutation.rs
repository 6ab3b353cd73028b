//! Marks the safeguards that mutation testing disables, one at a time.
//!
//! `make mutate` finds each use of [`safeguard!`], runs the simulation without that safeguard, and
//! fails unless the simulation detects the damage.

/// `safeguard!(name, expression, mutant)` evaluates to `expression`.
///
/// In the unit tests, it evaluates to `mutant` instead if the environment variable `WITHOUT` is
/// equal to `name`. The mutant is not compiled into any other build.
macro_rules! safeguard {
    ($name:literal, $expression:expr, $mutant:expr $(,)?) => {
        match () {
            #[cfg(test)]
            () if $crate::common::mutation::is_disabled($name) => $mutant,
            () => $expression,
        }
    };
}

pub(crate) use safeguard;

#[cfg(test)]
pub fn is_disabled(name: &str) -> bool {
    static DISABLED: std::sync::LazyLock<Option<String>> =
        std::sync::LazyLock::new(|| std::env::var("WITHOUT").ok());
    DISABLED.as_deref() == Some(name)
}
