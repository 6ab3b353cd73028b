//! A survey loads each table once, for its Table's status and for its claim.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use crate::api::discovery::Listed;
use crate::api::ownership::Claim;
use crate::api::protocol::{DiscoveredTable, SurveyLine, SurveyOrder, SurveyTarget, SurveyedTable};
use crate::api::{Discovery, OwnershipCheck, TableFacts, TableSpec};
use crate::catalog::listing::Listing;
use crate::catalog::{AnyTable, Connection, TableState};
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind, Failure};
use crate::removal::ownership::{self, CONCURRENT_TABLES, Subject, SurveyPlan};
use crate::tasks::replica::{Records, load_or_recall};

/// Well below the survey's own timeout, so that one slow table does not cost the others their result.
const LOAD_TIMEOUT: Duration = Duration::from_mins(3);
/// Keeps the lines of thousands of failing tables within one log file of the kubelet's.
const MAX_MESSAGE_BYTES: usize = 600;
/// After this time no further claim is started, and the next survey continues.
const TIME_FOR_CLAIMS: Duration = Duration::from_mins(5);
/// The kubelet rotates a log at 10 MiB, and the operator reads only the last file.
const LOG_BYTES: usize = 9 << 20;
/// The room that is set aside for each line of a Table that is still to come.
const BYTES_PER_TABLE_LINE: usize = 800;
/// Claims always get this much room, so that every survey makes progress.
const MIN_CLAIM_BYTES: usize = 512 << 10;

/// A resource whose status needs the facts of a table.
enum Recipient {
    Declared(SurveyTarget),
    Discovered(Listed),
}

impl Recipient {
    fn spec(&self) -> TableSpec {
        match self {
            Self::Declared(target) => target.spec.clone(),
            Self::Discovered(table) => table.spec(""),
        }
    }

    fn line(self, found: Result<TableFacts, Failure>) -> SurveyLine {
        match self {
            Self::Declared(target) => SurveyLine::Table(Box::new(SurveyedTable {
                table: target.table,
                found,
            })),
            Self::Discovered(table) => {
                SurveyLine::Discovered(Box::new(DiscoveredTable { table, found }))
            }
        }
    }
}

/// The time and the room in the log that are left for claims.
struct Budget {
    deadline: Instant,
    /// The bytes that have been written, plus those that are set aside.
    committed_bytes: AtomicUsize,
    claim_bytes: AtomicUsize,
}

impl Budget {
    fn allows_a_claim(&self) -> bool {
        let has_room = self.committed_bytes.load(Ordering::Relaxed) < LOG_BYTES
            || self.claim_bytes.load(Ordering::Relaxed) < MIN_CLAIM_BYTES;
        has_room && Instant::now() < self.deadline
    }

    fn spend(&self, line: &SurveyLine, bytes: usize) {
        self.committed_bytes.fetch_add(bytes, Ordering::Relaxed);
        match line {
            SurveyLine::Claim(_) => self.claim_bytes.fetch_add(bytes, Ordering::Relaxed),
            _ => self
                .committed_bytes
                .fetch_sub(BYTES_PER_TABLE_LINE, Ordering::Relaxed),
        };
    }
}

/// Fails only if the catalog itself does. A table's error goes into its line. `emit` returns the size of the line.
pub async fn survey(
    connection: &Connection,
    order: SurveyOrder,
    discovery: Option<&Discovery>,
    mut emit: impl FnMut(&SurveyLine) -> usize,
) -> Result<(), Failure> {
    connection
        .check()
        .await
        .map_err(|failure| connection.to_failure(&failure))?;
    let listing = ownership::list_tables(connection).await;
    let discovered = match discovery {
        None => Listing::default(),
        Some(discovery)
            if *connection.ownership_check() == OwnershipCheck::default()
                && !listing.is_refused =>
        {
            listing.narrowed_to(discovery)
        }
        Some(discovery) => connection.list(discovery).await,
    };
    let mut lines = 0;
    if let Some(gap) = discovered.first_gap() {
        emit(&SurveyLine::Gap(gap));
        lines += 1;
    }

    let declared = order.targets.into_iter().map(Recipient::Declared);
    let all: Vec<Recipient> = declared
        .chain(discovered.tables.into_iter().map(Recipient::Discovered))
        .collect();
    let SurveyPlan { subjects, mut end } =
        SurveyPlan::new(&listing, all.iter().map(Recipient::spec), &order.claims);
    let budget = Budget {
        deadline: Instant::now() + TIME_FOR_CLAIMS,
        committed_bytes: AtomicUsize::new(all.len() * BYTES_PER_TABLE_LINE),
        claim_bytes: AtomicUsize::new(0),
    };
    let mut recipients: HashMap<String, Vec<Recipient>> = HashMap::new();
    for recipient in all {
        recipients
            .entry(Claim::empty(&recipient.spec()).key)
            .or_default()
            .push(recipient);
    }

    // Tables start in the order of their keys, so the first one that is left out is where the next survey continues.
    let start = |subject: Subject| {
        let computes_claim = subject.is_due && end.resume_at.is_none() && budget.allows_a_claim();
        if subject.is_due && !computes_claim {
            end.resume_at
                .get_or_insert_with(|| subject.claim.key.clone());
        }
        let recipients = recipients.remove(&subject.claim.key).unwrap_or_default();
        read_table(connection, subject, recipients, computes_claim)
    };
    let mut results = stream::iter(subjects)
        .map(start)
        .buffer_unordered(CONCURRENT_TABLES)
        .flat_map(stream::iter);
    while let Some(line) = results.next().await {
        budget.spend(&line, emit(&line));
        lines += 1;
    }
    drop(results);
    emit(&SurveyLine::ClaimsEnd(Box::new(end)));
    emit(&SurveyLine::End { tables: lines + 1 });
    Ok(())
}

async fn read_table(
    connection: &Connection,
    subject: Subject,
    recipients: Vec<Recipient>,
    computes_claim: bool,
) -> Vec<SurveyLine> {
    let mut lines = Vec::new();
    if recipients.is_empty() && !computes_claim {
        return lines;
    }
    let loaded = subject.load(connection).await;
    for recipient in recipients {
        let found = facts_of_loaded(connection, &recipient.spec(), &loaded.table).await;
        lines.push(recipient.line(found));
    }
    if computes_claim && let Some(update) = subject.update(connection, &loaded).await {
        lines.push(SurveyLine::Claim(Box::new(update)));
    }
    lines
}

async fn facts_of_loaded(
    connection: &Connection,
    spec: &TableSpec,
    table: &Result<AnyTable, Error>,
) -> Result<TableFacts, Failure> {
    match table {
        Ok(table) => in_time(connection, facts(connection, table.state())).await,
        Err(failure) if failure.kind == ErrorKind::TimedOut => Err(connection.to_failure(failure)),
        // A replica whose catalog has lost it can still be read through its records.
        Err(_) => inspect(connection, spec).await,
    }
}

pub async fn inspect(connection: &Connection, spec: &TableSpec) -> Result<TableFacts, Failure> {
    let read = async {
        facts(
            connection,
            load_or_recall(&connection.find_table(spec).await?)
                .await?
                .as_ref(),
        )
        .await
    };
    in_time(connection, read).await
}

async fn in_time(
    connection: &Connection,
    read: impl Future<Output = Result<TableFacts, Error>>,
) -> Result<TableFacts, Failure> {
    let late = |_| {
        Err(Error::new(
            ErrorKind::TimedOut,
            "Reading the table took over 3 minutes. Check its catalog and store.",
        ))
    };
    let found = tokio::time::timeout(LOAD_TIMEOUT, read)
        .await
        .unwrap_or_else(late);
    found.map_err(|error| {
        let mut failure = connection.to_failure(&error);
        failure.message = shorten(&failure.message, MAX_MESSAGE_BYTES);
        failure
    })
}

pub async fn facts(connection: &Connection, table: &dyn TableState) -> Result<TableFacts, Error> {
    Ok(TableFacts {
        replica_of: Records::of(connection, &table.home()).origin().await?,
        ..table.facts()?
    })
}
