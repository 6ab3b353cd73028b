//! The steps by which the protocols search an Iceberg table for a commit.

use super::RequestContext;
use crate::api::commit::CommitState;
use crate::catalog::history::History;
use crate::common::location::file_name;
use crate::common::{Error, safeguard};
use crate::iceberg::change::COMMIT_MARKER;
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::table::IcebergTable;

/// What one look at a table proves about a request.
///
/// This is not the outcome of the commit, which also depends on the catalog's response and on
/// whether the request has been withdrawn.
pub struct Evidence {
    pub state: CommitState,
    /// Whether versions since the base are missing. An open request may then have landed already.
    pub has_gap: bool,
}

impl From<CommitState> for Evidence {
    fn from(state: CommitState) -> Self {
        Self {
            state,
            has_gap: false,
        }
    }
}

impl Evidence {
    /// Returns the evidence for a request that was not found, and that can no longer land.
    ///
    /// It has failed only if every version since its base was searched. Otherwise it may have made
    /// one of the missing versions.
    pub(super) fn cannot_land(has_gap: bool) -> Self {
        let state = if safeguard!("a gap in history proves nothing", !has_gap, true) {
            CommitState::Failed
        } else {
            CommitState::Unprovable
        };
        Self { state, has_gap }
    }
}

/// The result of loading the table that a request was sent to.
pub enum TableLookup {
    Found(Box<IcebergTable>),
    /// No search is needed, because that table does not exist or has the commit's new snapshot.
    Decided(CommitState),
}

/// The result of searching a table's versions for a commit.
pub enum Search {
    Found,
    NotFound { has_gap: bool },
}

impl RequestContext<'_> {
    pub(super) async fn look_up_table(&self) -> Result<TableLookup, Error> {
        let table = if self.table.is_replica {
            self.table.load_iceberg_if_present().await?
        } else {
            Some(self.table.load_iceberg().await?)
        };
        let Some(table) = table else {
            let state = match self.base {
                // The request creates the table, and can still do so.
                None => CommitState::Open,
                // The table has been dropped, and its history with it.
                Some(_) => CommitState::Unprovable,
            };
            return Ok(TableLookup::Decided(state));
        };
        if self.table_uuid.is_some() && self.table_uuid != table.metadata.table_uuid.as_deref() {
            // The name belongs to another table.
            return Ok(TableLookup::Decided(CommitState::Unprovable));
        }
        // The snapshot proves a success even if the metadata log has a gap. Its absence proves
        // nothing, because it may have expired.
        if self
            .snapshot
            .is_some_and(|snapshot| snapshot.is_in(&table.metadata))
        {
            return Ok(TableLookup::Decided(CommitState::Succeeded));
        }
        Ok(TableLookup::Found(Box::new(table)))
    }

    /// Returns true if nobody has committed since the request's base.
    pub(super) fn is_at_base(&self, table: &IcebergTable) -> bool {
        self.base.map(file_name) == Some(table.metadata_location.name())
    }

    /// Returns true if `version` carries this attempt's marker.
    pub(super) fn has_marker(&self, version: &TableMetadata) -> bool {
        version.properties.get(COMMIT_MARKER) == Some(&self.marker)
    }

    pub(super) async fn history_since_base(&self, table: &IcebergTable) -> Result<History, Error> {
        History::since(table, self.base, self.stores()).await
    }

    /// Searches the current version, and those since the base, for the metadata file `file`.
    pub(super) async fn search_for_file(
        &self,
        table: &IcebergTable,
        file: &str,
    ) -> Result<Search, Error> {
        let name = file_name(file);
        if table.metadata_location.name() == name {
            return Ok(Search::Found);
        }
        let history = self.history_since_base(table).await?;
        if history.find(name).is_some() {
            return Ok(Search::Found);
        }
        Ok(Search::NotFound {
            has_gap: !history.is_complete,
        })
    }
}
