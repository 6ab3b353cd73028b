//! `demoteTable`: marks a table as a replica, so that a copy can continue its history.

use async_trait::async_trait;

use super::builder::builder;
use super::context::{ReadContext, WriteContext};
use super::task::{Checked, Step, Task};
use crate::api::{DemoteTableResult, DemoteTableSpec};
use crate::common::{Error, host};
use crate::removal::guards;
use crate::replica::{Demotion, Publication, ReplicaRecord, ReplicaRecords, SharedHistory};
use crate::state::StateLocation;
use crate::table::Table;

builder! {
    /// Turns a table into a replica. It changes none of the table's files, and needs no other table.
    pub struct DemoteTable(DemoteTableSpec) -> DemoteTableResult = TableDemotion;
    /// Only checks that the table can be demoted.
    pub fn dry_run;
    /// Records that the table is a replica. It is safe to repeat.
    pub fn execute;
}

pub(super) struct TableDemotion {
    discard_commits: bool,
}

pub(super) struct PlannedDemotion {
    table: Table,
    demotion: Demotion,
    record: ReplicaRecord,
}

impl PlannedDemotion {
    fn result(&self) -> DemoteTableResult {
        let version = self.demotion.version.map(u64::cast_signed);
        DemoteTableResult {
            metadata_location: version.is_none().then(|| self.demotion.pointer.clone()),
            version,
        }
    }
}

/// Returns what the table is known to share with the source that its record names.
async fn shared_history(records: &ReplicaRecords<'_>) -> Result<SharedHistory, Error> {
    if let Some(shared) = records.shared_at_promotion().await? {
        return Ok(shared);
    }
    let earlier = records.demotion().await?;
    Ok(earlier.map(|demotion| demotion.shared).unwrap_or_default())
}

#[async_trait]
impl Task for TableDemotion {
    type Spec = DemoteTableSpec;
    type Table = Table;
    type Findings = ();
    type Plan<'a> = PlannedDemotion;

    fn new(spec: DemoteTableSpec) -> Result<Self, Error> {
        Ok(Self {
            discard_commits: spec.discard_commits,
        })
    }

    async fn check(&self, table: &Table, context: &ReadContext) -> Result<Checked<()>, Error> {
        guards::check_current(table)?;
        let identity = table.identity();
        context.check_none_can_land(&identity).await?;
        let state = StateLocation::of(&context.table.connection, &identity);
        Ok(Checked {
            findings: (),
            written_locations: vec![state.root().clone()],
        })
    }

    async fn plan<'a>(
        &'a self,
        table: Table,
        _: (),
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        let identity = table.identity();
        let records = ReplicaRecords::of(&context.table.connection, &identity);
        let earlier = records.record().await?;
        let mut shared = SharedHistory::default();
        if earlier.is_some() {
            shared = shared_history(&records).await?;
        }
        let (version, version_name, updated_ms) = match &table {
            Table::Iceberg(table) => {
                let name = table.metadata_location.name().to_owned();
                (None, name, table.metadata.last_updated_ms)
            }
            Table::Delta(table) => {
                let version = table.snapshot.version;
                (Some(version), version.to_string(), table.updated_ms())
            }
        };
        // Until a copy arrives, the table's own version is the one that a promotion would restore.
        let latest = Publication {
            metadata_location: table.pointer(),
            source_version: version_name,
            source_updated_ms: updated_ms,
            time_travel_warning: None,
            copy: None,
        };
        let handle = &context.table;
        let record = ReplicaRecord {
            table_uuid: identity.uuid.clone(),
            location: identity.location.to_string(),
            identifier: handle
                .identifier()
                .map(ToString::to_string)
                .or_else(|| earlier.as_ref()?.identifier.clone()),
            source_location: earlier
                .map(|record| record.source_location)
                .unwrap_or_default(),
            in_catalog: handle.catalog_entry().is_some(),
            latest: Some(latest),
        };
        let demotion = Demotion {
            table_uuid: identity.uuid,
            demoted_ms: host::utc_now().timestamp_millis(),
            discard_commits: self.discard_commits,
            pointer: table.pointer(),
            updated_ms,
            version,
            shared,
        };
        Ok(PlannedDemotion {
            table,
            demotion,
            record,
        })
    }

    async fn preview(
        &self,
        plan: Self::Plan<'_>,
        _: &ReadContext,
        output: &mut Option<DemoteTableResult>,
    ) -> Result<(), Error> {
        *output = Some(plan.result());
        Ok(())
    }

    async fn apply(
        &self,
        plan: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<DemoteTableResult>,
    ) -> Result<Step, Error> {
        ReplicaRecords::of(&context.table.connection, &plan.table.identity())
            .mark_demoted(&plan.demotion, &plan.record)
            .await?;
        *output = Some(plan.result());
        Ok(Step::Done)
    }
}
