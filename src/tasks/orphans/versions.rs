use super::live::LiveSet;
use crate::api::location::LocationRef;
use crate::api::{Failure, Reason};
use crate::catalog::{LoadedTable, TableHandle};
use crate::iceberg::reach::{Role, Walker};
use crate::removal::guards;

/// The table as it was before the listing, and as it is now. What either reaches is live.
pub struct Versions {
    first: LoadedTable,
    newer: Option<LoadedTable>,
}

impl Versions {
    pub async fn load(handle: &TableHandle) -> Result<Self, Failure> {
        let first = handle.load().await?;
        guards::check_table(&first)?;
        Ok(Self { first, newer: None })
    }

    pub async fn reload(&mut self, handle: &TableHandle) -> Result<(), Failure> {
        let (first, now) = (&self.first, handle.load().await?);
        guards::check_table(&now)?;
        if now.metadata.table_uuid != first.metadata.table_uuid || !now.location.same_place(&first.location) {
            let message = format!("The table at {} was replaced or moved during the scan. Run again.", first.location);
            return Err(Reason::ReadFailed.because(message));
        }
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
        visit: &mut (impl FnMut(&LocationRef<'_>, Role) -> Result<(), Failure> + Send),
    ) -> Result<(), Failure> {
        for (table, head) in [(Some(&self.first), Role::Head), (self.newer.as_ref(), Role::History)] {
            let Some(table) = table else { continue };
            table.signposts.iter().try_for_each(|file| visit(&file.as_ref(), Role::Metadata))?;
            // The listing may have passed a place before a newer snapshot's files came there, so it need not hold them.
            let mut visit = |file: &LocationRef<'_>, role| visit(file, if role == Role::Head { head } else { role });
            walker.walk(&table.metadata, &table.metadata_location, &mut visit).await?;
        }
        Ok(())
    }

    pub async fn add_to(&self, live: &mut LiveSet, walker: &mut Walker<'_>) -> Result<(), Failure> {
        let mut insert = |file: &LocationRef<'_>, role| {
            live.insert(file, role);
            Ok(())
        };
        self.walk_all(walker, &mut insert).await
    }
}
