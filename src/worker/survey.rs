use futures::{StreamExt, stream};

use crate::api::condition::shorten;
use crate::api::protocol::{SurveyLine, SurveyTarget, SurveyedTable};
use crate::api::{Failure, TableFacts, TableSpec};
use crate::catalog::{Connection, TableState};
use crate::tasks::replica::{Records, load_or_recall};

const CONCURRENT_LOADS: usize = 8;
/// Keeps the lines of thousands of failing tables within one log file of the kubelet's.
const MAX_MESSAGE_BYTES: usize = 600;

/// Fails only if the catalog itself does; a table's trouble goes in its line.
pub async fn survey(
    connection: &Connection,
    targets: Vec<SurveyTarget>,
    mut emit: impl FnMut(&SurveyLine),
) -> Result<(), Failure> {
    connection.check().await.map_err(|failure| connection.redact_failure(failure))?;
    let tables = targets.len();
    let mut surveyed = stream::iter(targets)
        .map(|target| async move {
            let found = inspect(connection, &target.spec).await.map_err(|failure| {
                failure.reason.because(shorten(&connection.redact(&failure.message), MAX_MESSAGE_BYTES))
            });
            SurveyedTable { table: target.table, found }
        })
        .buffer_unordered(CONCURRENT_LOADS);
    while let Some(table) = surveyed.next().await {
        emit(&SurveyLine::Table(Box::new(table)));
    }
    emit(&SurveyLine::End { tables });
    Ok(())
}

async fn inspect(connection: &Connection, spec: &TableSpec) -> Result<TableFacts, Failure> {
    facts(connection, load_or_recall(&connection.find_table(spec).await?).await?.as_ref()).await
}

pub async fn facts(connection: &Connection, table: &dyn TableState) -> Result<TableFacts, Failure> {
    Ok(TableFacts { replica_of: Records::of(connection, &table.home()).origin().await?, ..table.facts()? })
}
