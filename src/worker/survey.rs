//! Surveys a catalog. Each table is loaded once, for its Table's status, its claim and its health.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;
use tracing::Instrument;

use super::log;
use crate::api::discovery::{ListedTable, PropertyLabels};
use crate::api::health::{Measurement, measurement_id};
use crate::api::ownership::Claim;
use crate::api::protocol::{DiscoveredTable, SurveyLine, SurveyOrder, SurveyTarget, SurveyedTable};
use crate::api::{Discovery, OwnershipCheck, TableFacts, TableSpec};
use crate::catalog::listing::Listing;
use crate::catalog::{Connection, TableHandle};
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind, Failure};
use crate::removal::ownership::{self, CONCURRENT_TABLES, SurveyPlan, TableToSurvey};
use crate::replica::{ReplicaRecords, load_current_or_last_published};
use crate::storage::metadata_memory::for_one_table;
use crate::table::Table;
use crate::tasks::HealthMeter;

/// This is well below the survey's own timeout, so that one slow table cannot fail the survey.
const LOAD_TIMEOUT: Duration = Duration::from_mins(3);
/// Messages are cut to this size, so that thousands of failing tables fit in one log file.
const MAX_MESSAGE_BYTES: usize = 600;
/// No further claim is computed after this time. The next survey continues from there.
const TIME_FOR_CLAIMS: Duration = Duration::from_mins(5);
/// Health is measured for a shorter time, so that it cannot hold up the claims, and with them all
/// deletion. The next survey measures the remaining tables.
const TIME_FOR_HEALTH: Duration = Duration::from_mins(3);
/// The kubelet rotates a log at 10 MiB, and the operator reads only the last file.
const LOG_BYTES: usize = 9 << 20;
/// The space that is reserved in the log for each Table whose line has not been written yet.
const BYTES_PER_TABLE_LINE: usize = 800;
/// Claims always get this much space, so that every survey makes progress.
const MIN_CLAIM_BYTES: usize = 512 << 10;

/// A resource whose status needs the facts of a table.
enum Recipient {
    Declared(SurveyTarget),
    Discovered(ListedTable),
}

impl Recipient {
    fn spec(&self) -> TableSpec {
        match self {
            Self::Declared(target) => target.spec.clone(),
            Self::Discovered(table) => table.spec(""),
        }
    }

    /// Returns the name by which the work order knows the resource's figures.
    fn name(&self) -> &str {
        match self {
            Self::Declared(target) => &target.table.name,
            Self::Discovered(table) => &table.identifier,
        }
    }

    fn line(
        self,
        found: Result<TableFacts, Failure>,
        health: Option<Measurement>,
        labels: Option<PropertyLabels>,
    ) -> SurveyLine {
        match self {
            Self::Declared(target) => SurveyLine::Table(Box::new(SurveyedTable {
                table: target.table,
                found,
                health,
            })),
            Self::Discovered(table) => SurveyLine::Discovered(Box::new(DiscoveredTable {
                table,
                found,
                health,
                labels,
            })),
        }
    }
}

/// The time and the space in the log that are left for claims and for health.
struct Budget {
    started: Instant,
    /// The bytes that have been written, plus those that are reserved.
    committed_bytes: AtomicUsize,
    claim_bytes: AtomicUsize,
}

impl Budget {
    fn allows_a_claim(&self) -> bool {
        let has_room = self.committed_bytes.load(Ordering::Relaxed) < LOG_BYTES
            || self.claim_bytes.load(Ordering::Relaxed) < MIN_CLAIM_BYTES;
        has_room && self.started.elapsed() < TIME_FOR_CLAIMS
    }

    /// Health leaves room for the claims that every survey may write.
    fn allows_health(&self) -> bool {
        self.committed_bytes.load(Ordering::Relaxed) < LOG_BYTES - MIN_CLAIM_BYTES
            && self.started.elapsed() < TIME_FOR_HEALTH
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

/// Surveys the catalog, and passes each line of the result to `emit`, which returns its size.
///
/// The survey fails only if the catalog itself cannot be reached. The failure of a single table is
/// reported in that table's line.
pub async fn survey(
    connection: &Connection,
    order: SurveyOrder,
    discovery: Option<&Discovery>,
    mut emit: impl FnMut(&SurveyLine) -> usize,
) -> Result<(), Failure> {
    connection
        .check()
        .await
        .map_err(|error| connection.to_failure(&error))?;
    let listing = ownership::list_tables(connection).await;
    let discovered = match discovery {
        None => Listing::default(),
        Some(discovery)
            if *connection.ownership_check() == OwnershipCheck::default()
                && !listing.has_failed =>
        {
            listing.narrowed_to(discovery)
        }
        Some(discovery) => connection.list(discovery).await,
    };
    let mut lines = 0;
    if let Some(gap) = discovered.first_failure() {
        emit(&SurveyLine::Gap(gap));
        lines += 1;
    }

    let declared = order.targets.into_iter().map(Recipient::Declared);
    let all: Vec<Recipient> = declared
        .chain(discovered.tables.into_iter().map(Recipient::Discovered))
        .collect();
    let SurveyPlan { tables, mut end } =
        SurveyPlan::new(&listing, all.iter().map(Recipient::spec), &order.claims);
    let budget = Budget {
        started: Instant::now(),
        committed_bytes: AtomicUsize::new(all.len() * BYTES_PER_TABLE_LINE),
        claim_bytes: AtomicUsize::new(0),
    };
    let reader = TableReader {
        connection,
        discovery: discovery.filter(|discovery| !discovery.labels_from_properties.is_empty()),
        measured: &order.measured,
        meter: HealthMeter::new(),
        budget: &budget,
    };
    let mut recipients: HashMap<String, Vec<Recipient>> = HashMap::new();
    for recipient in all {
        recipients
            .entry(Claim::empty(&recipient.spec()).key)
            .or_default()
            .push(recipient);
    }

    // Tables are started in the order of their keys, so the next survey can continue with the
    // first one whose claim is not computed here.
    let start = |table: TableToSurvey| {
        let computes_claim = table.is_due && end.resume_at.is_none() && budget.allows_a_claim();
        if table.is_due && !computes_claim {
            end.resume_at.get_or_insert_with(|| table.claim.key.clone());
        }
        let recipients = recipients.remove(&table.claim.key).unwrap_or_default();
        let span = log::survey_span(connection, &table.claim.spec());
        reader
            .read(table, recipients, computes_claim)
            .instrument(span)
    };
    let mut results = stream::iter(tables)
        .map(start)
        .map(for_one_table)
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

/// What a survey needs in order to read each of its tables.
struct TableReader<'a> {
    connection: &'a Connection,
    /// It is set only if some labels come from table properties.
    discovery: Option<&'a Discovery>,
    measured: &'a BTreeSet<String>,
    meter: HealthMeter,
    budget: &'a Budget,
}

impl TableReader<'_> {
    /// Loads one table, and returns a line for each recipient, and one for its claim if that is to
    /// be computed.
    async fn read(
        &self,
        table: TableToSurvey,
        recipients: Vec<Recipient>,
        computes_claim: bool,
    ) -> Vec<SurveyLine> {
        let connection = self.connection;
        let mut lines = Vec::new();
        if recipients.is_empty() && !computes_claim {
            return lines;
        }
        let loaded = table.load(connection).await;
        if computes_claim && let Some(update) = table.update(connection, &loaded).await {
            lines.push(SurveyLine::Claim(Box::new(update)));
        }
        let mut health = None;
        let mut labels = None;
        if let (Some(handle), Ok(table)) = (&loaded.handle, &loaded.table) {
            health = self.measure_if_changed(handle, table, &recipients).await;
            labels = self
                .discovery
                .map(|discovery| PropertyLabels::of(discovery, table.properties()));
        }
        for recipient in recipients {
            let found = facts_of_loaded(connection, &recipient.spec(), &loaded.table).await;
            lines.push(recipient.line(found, health.clone(), labels.clone()));
        }
        lines
    }

    async fn measure_if_changed(
        &self,
        handle: &TableHandle,
        table: &Table,
        recipients: &[Recipient],
    ) -> Option<Measurement> {
        let hash = table.version_and_checkpoint_hash();
        let has_figures = |recipient: &Recipient| {
            self.measured
                .contains(&measurement_id(recipient.name(), &hash))
        };
        if recipients.iter().all(has_figures) || !self.budget.allows_health() {
            return None;
        }
        let deadline = self.budget.started + TIME_FOR_HEALTH;
        let measuring = self.meter.measure(handle, table);
        tokio::time::timeout_at(deadline, measuring).await.ok()
    }
}

async fn facts_of_loaded(
    connection: &Connection,
    spec: &TableSpec,
    table: &Result<Table, Error>,
) -> Result<TableFacts, Failure> {
    match table {
        Ok(table) => within_time_limit(connection, facts(connection, table)).await,
        Err(error) if error.kind == ErrorKind::TimedOut => Err(connection.to_failure(error)),
        // A replica that is missing from its catalog can still be found through its records.
        Err(_) => inspect(connection, spec).await,
    }
}

/// Loads one table, and returns the facts for its Table's status.
pub async fn inspect(connection: &Connection, spec: &TableSpec) -> Result<TableFacts, Failure> {
    let read = async {
        let table = load_current_or_last_published(&connection.find_table(spec).await?).await?;
        facts(connection, &table).await
    };
    within_time_limit(connection, read).await
}

/// Loads one table, and returns the labels that its properties give it.
pub async fn read_labels(
    connection: &Connection,
    spec: &TableSpec,
    discovery: &Discovery,
) -> Result<PropertyLabels, Failure> {
    let read = async {
        let table = Table::load_to_read(&connection.find_table(spec).await?).await?;
        Ok(PropertyLabels::of(discovery, table.properties()))
    };
    within_time_limit(connection, read).await
}

async fn within_time_limit<T>(
    connection: &Connection,
    read: impl Future<Output = Result<T, Error>>,
) -> Result<T, Failure> {
    let found = match tokio::time::timeout(LOAD_TIMEOUT, read).await {
        Ok(found) => found,
        Err(_) => Err(Error::new(
            ErrorKind::TimedOut,
            "Reading the table took over 3 minutes.",
        )
        .with_hint("Check its catalog and store.")),
    };
    found.map_err(|error| {
        let mut failure = connection.to_failure(&error);
        failure.message = shorten(&failure.message, MAX_MESSAGE_BYTES);
        failure
    })
}

/// Returns the facts for a Table's status, including the source if the table is a replica.
pub async fn facts(connection: &Connection, table: &Table) -> Result<TableFacts, Error> {
    Ok(TableFacts {
        replica_of: ReplicaRecords::of(connection, &table.identity())
            .origin()
            .await?,
        ..table.facts()?
    })
}
