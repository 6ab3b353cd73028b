use std::time::Duration;

use futures::future::Either;
use futures::{StreamExt, stream};

use crate::api::condition::shorten;
use crate::api::protocol::{DiscoveredTable, SurveyLine, SurveyTarget, SurveyedTable};
use crate::api::{Discovery, Failure, Reason, TableFacts, TableSpec};
use crate::catalog::listing::Listing;
use crate::catalog::{Connection, TableState};
use crate::tasks::replica::{Records, load_or_recall};

const CONCURRENT_LOADS: usize = 16;
/// Well below the survey's own timeout, so that one slow table does not cost the others their result.
const LOAD_TIMEOUT: Duration = Duration::from_mins(3);
/// Keeps the lines of thousands of failing tables within one log file of the kubelet's.
const MAX_MESSAGE_BYTES: usize = 600;

/// Fails only if the catalog itself does; a table's trouble goes in its line.
pub async fn survey(
    connection: &Connection,
    targets: Vec<SurveyTarget>,
    discovery: Option<&Discovery>,
    mut emit: impl FnMut(&SurveyLine),
) -> Result<(), Failure> {
    connection.check().await.map_err(|failure| connection.redact_failure(failure))?;
    let listing = match discovery {
        Some(discovery) => connection.list(discovery).await,
        None => Listing::default(),
    };
    let declared = stream::iter(targets).map(|target| async move {
        let found = inspect(connection, &target.spec).await;
        SurveyLine::Table(Box::new(SurveyedTable { table: target.table, found }))
    });
    let discovered = stream::iter(listing.tables).map(|table| async move {
        let found = inspect(connection, &table.spec("")).await;
        SurveyLine::Discovered(Box::new(DiscoveredTable { table, found }))
    });
    let lines = declared.map(Either::Left).chain(discovered.map(Either::Right)).buffer_unordered(CONCURRENT_LOADS);
    let lines = stream::iter(listing.gap.map(SurveyLine::Gap)).chain(lines);
    let tables = lines.map(|line| emit(&line)).count().await;
    emit(&SurveyLine::End { tables });
    Ok(())
}

pub async fn inspect(connection: &Connection, spec: &TableSpec) -> Result<TableFacts, Failure> {
    let read = async { facts(connection, load_or_recall(&connection.find_table(spec).await?).await?.as_ref()).await };
    let late = |_| Err(Reason::TimedOut.because("Reading the table took over 3 minutes. Check its catalog and store."));
    let found = tokio::time::timeout(LOAD_TIMEOUT, read).await.unwrap_or_else(late);
    found.map_err(|failure| failure.reason.because(shorten(&connection.redact(&failure.message), MAX_MESSAGE_BYTES)))
}

pub async fn facts(connection: &Connection, table: &dyn TableState) -> Result<TableFacts, Failure> {
    Ok(TableFacts { replica_of: Records::of(connection, &table.home()).origin().await?, ..table.facts()? })
}
