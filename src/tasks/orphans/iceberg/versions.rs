use crate::catalog::{LoadedTable, TableHandle};
use crate::common::Error;
use crate::common::location::LocationRef;
use crate::common::progress::Progress;
use crate::iceberg::reach::{Role, Visit, Walker};
use crate::removal::guards;
use crate::storage::Stores;
use crate::tasks::orphans::unlisted::Reach;

/// The table as it was before the listing, and as it is now. What either reaches is live.
pub struct Versions {
    first: LoadedTable,
    newer: Option<LoadedTable>,
}

impl Versions {
    pub fn new(first: LoadedTable) -> Result<Self, Error> {
        guards::check_table(&first)?;
        Ok(Self { first, newer: None })
    }

    pub async fn reload(&mut self, handle: &TableHandle) -> Result<(), Error> {
        let (first, now) = (&self.first, handle.load().await?);
        guards::check_same_table(first, &now)?;
        self.newer = (!now.metadata_location.same_place(&first.metadata_location)).then_some(now);
        Ok(())
    }

    pub fn latest(&self) -> &LoadedTable {
        self.newer.as_ref().unwrap_or(&self.first)
    }

    pub fn into_latest(self) -> LoadedTable {
        self.newer.unwrap_or(self.first)
    }

    pub async fn walk_all(
        &self,
        walker: &mut Walker<'_>,
        visit: &mut impl Visit,
    ) -> Result<(), Error> {
        for (table, head) in [
            (Some(&self.first), Role::Head),
            (self.newer.as_ref(), Role::History),
        ] {
            let Some(table) = table else { continue };
            table
                .signposts
                .iter()
                .try_for_each(|file| visit(&file.as_ref(), Role::Metadata, 0))?;
            // The listing may have passed a place before a newer snapshot's files came there, so it need not hold them.
            let mut visit = |file: &LocationRef<'_>, role, size| {
                visit(file, if role == Role::Head { head } else { role }, size)
            };
            walker
                .walk(&table.metadata, &table.metadata_location, &mut visit)
                .await?;
        }
        Ok(())
    }
}

impl Reach for Versions {
    async fn walk_again(&self, stores: &Stores, visit: &mut impl Visit) -> Result<(), Error> {
        self.walk_all(&mut Walker::new(stores, &Progress::default()), visit)
            .await
    }
}
