//! The versions of a table whose files an orphan scan keeps.

use crate::common::Error;
use crate::common::location::LocationRef;
use crate::common::progress::Progress;
use crate::common::references::{Role, Visit};
use crate::storage::Stores;
use crate::table::{LogRules, ReferenceWalker, Table};

/// The table as it was before the listing, and as it is afterwards. A file that either version
/// references is kept.
pub struct ScannedVersions {
    pub first: Table,
    pub newer: Option<Table>,
    pub log_rules: Option<LogRules>,
}

impl ScannedVersions {
    pub fn walker<'a>(&self, stores: &'a Stores, progress: &'a Progress) -> ReferenceWalker<'a> {
        ReferenceWalker::new(stores, progress, self.log_rules)
    }

    /// Visits the files that the newer version adds. `walker` must have walked the first version.
    ///
    /// The listing may have passed a folder before these files were written there. They are visited
    /// as history, because the listing is required to hold only the files of a head.
    pub async fn walk_newer(
        &self,
        walker: &mut ReferenceWalker<'_>,
        visit: &mut impl Visit,
    ) -> Result<(), Error> {
        let Some(newer) = &self.newer else {
            return Ok(());
        };
        let mut visit_as_history = |file: &LocationRef<'_>, role: Role, size: i64| match role {
            Role::Head | Role::History => visit(file, Role::History, size),
            Role::Metadata => visit(file, Role::Metadata, size),
        };
        walker.walk(newer, &mut visit_as_history).await?;
        Ok(())
    }

    /// Reads the manifests or the log once more, and visits the files of both versions.
    pub async fn walk_again(&self, stores: &Stores, visit: &mut impl Visit) -> Result<(), Error> {
        let progress = Progress::default();
        let mut walker = self.walker(stores, &progress);
        walker.walk(&self.first, visit).await?;
        self.walk_newer(&mut walker, visit).await
    }

    pub fn into_latest(self) -> Table {
        self.newer.unwrap_or(self.first)
    }
}
