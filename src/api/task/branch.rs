//! The field `branch`, which several tasks have.

use crate::api::problems::Problems;

const DEFAULT_BRANCH: &str = "main";

pub fn parse(branch: Option<&str>, problems: &mut Problems) -> String {
    problems.require(
        branch != Some(""),
        "branch",
        "give the name of a branch, or remove the field",
    );
    branch.unwrap_or(DEFAULT_BRANCH).to_owned()
}
