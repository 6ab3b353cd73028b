//! The true state of one seed: the files in the store, and the current version of each table.
//!
//! [`World::put`], [`World::delete`] and [`World::commit`] change that state, and check the
//! invariants that the change could violate.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::commits::CommitTracker;
use super::compaction::RowOracle;
use super::delta::DeltaHistory;
use super::focus::Focus;
use super::machine::Clock;
use super::metadata::added_snapshot;
use super::neighbours::Neighbours;
use super::oracle::Oracle;
use crate::catalog::request::Protocol;

/// Each seed starts with one of these values of [`World::fault_rate`].
const FAULT_RATES: [f64; 3] = [0.2, 1.0, HIGHEST_FAULT_RATE];
const HIGHEST_FAULT_RATE: f64 = 2.0;

/// The commit protocols of an SQL catalog, a filesystem catalog and a REST catalog.
const PROTOCOLS: [Protocol; 3] = [Protocol::Swap, Protocol::NextVersion, Protocol::Update];

/// The result of checking an invariant. The error describes the violation.
pub type CheckResult = Result<(), String>;

/// One of the two maintained tables. Each has its own bucket and its own catalog.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Source,
    Replica,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Replica];

    pub fn other(self) -> Self {
        match self {
            Self::Source => Self::Replica,
            Self::Replica => Self::Source,
        }
    }

    pub fn bucket(self) -> &'static str {
        match self {
            Self::Source => "s3://lake",
            Self::Replica => "s3://standby",
        }
    }

    pub fn table_location(self) -> String {
        format!("{}/db/t", self.bucket())
    }

    pub fn directory_contains(self, file: &str) -> bool {
        file.strip_prefix(self.bucket())
            .is_some_and(|key| key.starts_with("/db/t/"))
    }
}

/// Who makes a change.
#[derive(Clone, Copy, PartialEq)]
pub enum Actor {
    /// A simulated engine, which writes to the source or to a neighbour.
    Writer,
    /// The product's code, including the requests that it sends to a catalog.
    Maintainer,
}

/// A file in the object store.
pub struct Object {
    pub content: Bytes,
    pub modified_ms: i64,
}

/// The commit history of the source or the replica.
pub struct Table {
    pub protocol: Protocol,
    /// The metadata file or Delta log file of every version, oldest first.
    pub version_files: Vec<String>,
    /// The Iceberg metadata of every version, in the same order.
    pub metadata_history: Vec<Value>,
    /// The Iceberg metadata of the current version. It is null if there is none.
    pub metadata: Value,
}

impl Table {
    fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            version_files: Vec::new(),
            metadata_history: Vec::new(),
            metadata: Value::Null,
        }
    }
}

pub struct World {
    pub rng: StdRng,
    /// The true time. Writers and maintainers have skewed copies of this clock.
    pub clock: Clock,
    /// The files of both buckets, by their full location.
    pub objects: BTreeMap<String, Object>,
    /// Indexed by [`Side`].
    tables: [Table; 2],
    /// This is set if the source and the replica are Delta tables.
    pub delta: Option<DeltaHistory>,
    pub neighbours: Neighbours,
    /// Each worker holds a clone of this until it ends or is killed, so the reference count tells
    /// how many are running.
    pub worker_token: Arc<()>,
    /// The probability of each fault is multiplied by this. It is zero in the recovery phase.
    pub fault_rate: f64,
    pub focus: Option<Focus>,
    pub oracle: Oracle,
    /// This is set in the compaction scenario, where it checks the source's files and rows.
    pub row_oracle: Option<RowOracle>,
    pub commits: CommitTracker,
    /// One line for each step, up to the first violation.
    pub trace: Vec<String>,
    /// How often each kind of event has happened.
    pub counters: BTreeMap<String, u64>,
    /// This is set once a copy may discard the source's commits, which the oracle's model of its
    /// history cannot follow. The failover scenario then checks the outcome itself.
    pub suspends_oracle: bool,
    /// The first violation of an invariant.
    pub violation: Option<String>,
}

/// A handle to the world, which all simulated processes share.
#[derive(Clone)]
pub struct SharedWorld(Arc<Mutex<World>>);

/// Every fourth seed uses Delta tables. The others use Iceberg tables.
pub fn is_delta_seed(seed: u64) -> bool {
    seed % 4 == 3
}

/// Returns the commit protocols of the source and the replica. Consecutive Iceberg seeds cycle
/// through all combinations.
fn protocols_for_seed(seed: u64) -> [Protocol; 2] {
    if is_delta_seed(seed) {
        return [Protocol::NextVersion; 2];
    }
    let source = PROTOCOLS[seed as usize % PROTOCOLS.len()];
    if Focus::of_seed(seed) == Some(Focus::ReplacedStatistics) {
        return [source, Protocol::Update];
    }
    let replica = PROTOCOLS[seed as usize / PROTOCOLS.len() % PROTOCOLS.len()];
    [source, replica]
}

impl SharedWorld {
    /// Returns the world for a seed of the general scenario.
    pub fn new(seed: u64) -> Self {
        let shared = Self::empty(seed, Focus::of_seed(seed), protocols_for_seed(seed));
        shared.with(|world| world.delta = is_delta_seed(seed).then(DeltaHistory::default));
        shared
    }

    /// Returns the world for a seed of the compaction scenario. Consecutive seeds cycle through the
    /// commit protocols.
    pub fn for_compaction(seed: u64) -> Self {
        let mut protocol = PROTOCOLS[seed as usize % PROTOCOLS.len()];
        if is_delta_seed(seed) {
            protocol = Protocol::NextVersion;
        }
        let shared = Self::empty(seed, None, [protocol; 2]);
        shared.with(|world| {
            world.row_oracle = Some(RowOracle::default());
            world.delta = is_delta_seed(seed).then(DeltaHistory::default);
        });
        shared
    }

    fn empty(seed: u64, focus: Option<Focus>, protocols: [Protocol; 2]) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let fault_rate = match focus {
            Some(_) => HIGHEST_FAULT_RATE,
            None => FAULT_RATES[rng.random_range(0..FAULT_RATES.len())],
        };
        Self(Arc::new(Mutex::new(World {
            rng,
            clock: Clock::start(),
            objects: BTreeMap::new(),
            tables: protocols.map(Table::new),
            delta: None,
            neighbours: Neighbours::default(),
            worker_token: Arc::default(),
            fault_rate,
            focus,
            oracle: Oracle::default(),
            row_oracle: None,
            commits: CommitTracker::default(),
            trace: Vec::new(),
            counters: BTreeMap::new(),
            suspends_oracle: false,
            violation: None,
        })))
    }

    /// Runs `action` as one atomic step. It must not call `with` again, which would deadlock.
    pub fn with<T>(&self, action: impl FnOnce(&mut World) -> T) -> T {
        action(&mut self.0.lock().unwrap())
    }

    pub fn is_delta(&self) -> bool {
        self.with(|world| world.is_delta())
    }

    pub fn has_violation(&self) -> bool {
        self.with(|world| world.violation.is_some())
    }

    /// Sleeps for a random duration within this range of minutes.
    pub async fn sleep_minutes(&self, minutes: Range<u64>) {
        tokio::time::sleep(self.with(|world| world.random_minutes(minutes))).await;
    }
}

/// Parses the version in a filesystem catalog's file name, such as `metadata/v7.metadata.json`.
pub fn parse_metadata_version(file: &str) -> Option<usize> {
    let (_, name) = file.rsplit_once("/metadata/v")?;
    name.strip_suffix(".metadata.json")?.parse().ok()
}

impl World {
    pub fn is_delta(&self) -> bool {
        self.delta.is_some()
    }

    /// Returns whether this is a seed of the compaction scenario.
    pub fn has_real_rows(&self) -> bool {
        self.row_oracle.is_some()
    }

    /// Returns whether a maintainer's commit to the source rewrites data files or manifests. Its
    /// only other commit to an Iceberg source is an expiry.
    pub fn is_rewrite(&self, before: &Value, after: &Value) -> bool {
        self.has_real_rows() && added_snapshot(before, after).is_some()
    }

    pub fn table(&self, side: Side) -> &Table {
        &self.tables[side as usize]
    }

    pub fn current_version_file(&self, side: Side) -> Option<&str> {
        self.table(side).version_files.last().map(String::as_str)
    }

    pub fn running_workers(&self) -> usize {
        Arc::strong_count(&self.worker_token) - 1
    }

    /// Returns a random number of whole seconds within this range of minutes.
    pub fn random_minutes(&mut self, minutes: Range<u64>) -> Duration {
        Duration::from_secs(self.rng.random_range(minutes.start * 60..minutes.end * 60))
    }

    pub fn random_bool(&mut self, probability: f64) -> bool {
        self.rng.random::<f64>() < probability
    }

    /// Returns a random element, or `None` if there are no choices.
    pub fn choose<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        if choices.is_empty() {
            return None;
        }
        Some(choices[self.rng.random_range(0..choices.len())].clone())
    }

    /// Decides at random whether the named fault happens now, and counts it if so.
    pub fn should_inject_fault(&mut self, name: &str, probability: f64) -> bool {
        let should_inject = self.random_bool(probability * self.fault_rate);
        if should_inject {
            self.count(&format!("fault: {name}"));
        }
        should_inject
    }

    pub fn count(&mut self, name: &str) {
        *self.counters.entry(name.to_owned()).or_default() += 1;
    }

    /// Adds a step to the trace. The trace ends at the first violation, so that its last step is
    /// the one that revealed it.
    pub fn log(&mut self, step: String) {
        if self.violation.is_none() {
            let seconds = self.clock.elapsed().as_secs();
            self.trace.push(format!("{seconds:>7}s {step}"));
        }
    }

    /// Fails the seed. Only the first violation is kept, because later ones may be its effects.
    pub fn record_violation(&mut self, violation: String) {
        if self.violation.is_none() && !self.suspends_oracle {
            self.violation = Some(violation);
        }
    }

    /// Fails the seed if the check has found a violation.
    pub fn record_check(&mut self, result: CheckResult) {
        if let Err(violation) = result {
            self.record_violation(violation);
        }
    }

    pub fn content(&self, file: &str) -> Option<Bytes> {
        self.objects.get(file).map(|object| object.content.clone())
    }

    pub fn exists(&self, file: &str) -> bool {
        self.objects.contains_key(file)
    }

    /// Lists the files at any depth below a directory, in lexicographic order.
    pub fn files_under<'a>(
        &'a self,
        directory: &str,
    ) -> impl Iterator<Item = &'a String> + use<'a> {
        let prefix = format!("{directory}/");
        self.objects
            .range(prefix.clone()..)
            .map(|(file, _)| file)
            .take_while(move |file| file.starts_with(&prefix))
    }

    /// Creates or overwrites a file. For a Delta table or a table in a filesystem catalog, writing
    /// the file of the next version also commits that version.
    pub fn put(&mut self, file: &str, content: Bytes, actor: Actor) {
        self.log(format!("put {file}"));
        self.commits.record_stored_intent(file, &content);
        let source_versions = &self.table(Side::Source).version_files;
        let restores_old_version =
            !self.exists(file) && source_versions.iter().any(|old| old == file);
        if restores_old_version && !self.is_delta() {
            self.oracle.has_disconnected_history = true;
        }
        let object = Object {
            content,
            modified_ms: self.clock.millis(),
        };
        self.objects.insert(file.to_owned(), object);
        for side in Side::BOTH {
            if !side.directory_contains(file) {
                continue;
            }
            let table = self.table(side);
            if self.is_delta() {
                self.record_delta_put(side, file, actor);
            } else if table.protocol == Protocol::NextVersion
                && parse_metadata_version(file) > Some(table.version_files.len())
            {
                self.commit(side, file, actor);
            }
        }
        self.check_after_file_change(file);
    }

    pub fn delete(&mut self, file: &str) {
        if self.objects.remove(file).is_some() {
            self.log(format!("delete {file}"));
            self.count("files deleted");
            self.check_after_file_change(file);
        }
    }

    /// Appends a version to the history of an Iceberg or Delta table.
    pub fn record_version(&mut self, side: Side, file: &str, actor: Actor) {
        self.log(format!("commit {file}"));
        self.count(match actor {
            Actor::Writer => "commits by writers",
            Actor::Maintainer => "commits by maintainers",
        });
        let table = &mut self.tables[side as usize];
        table.version_files.push(file.to_owned());
    }

    /// Makes a metadata file the current version of an Iceberg table, and checks that version.
    pub fn commit(&mut self, side: Side, file: &str, actor: Actor) {
        self.record_version(side, file, actor);
        let Some(content) = self.content(file) else {
            self.record_violation(format!("{file} was committed, but it does not exist."));
            return;
        };
        let table = &mut self.tables[side as usize];
        let metadata = serde_json::from_slice(&content).unwrap();
        let before = std::mem::replace(&mut table.metadata, metadata);
        table.metadata_history.push(table.metadata.clone());
        self.commits
            .record_landed(side, file, &content, &table.metadata);
        self.record_check(self.commits.check_reported_statuses());

        let is_rewrite = self.is_rewrite(&before, &self.table(side).metadata);
        if side == Side::Source && actor == Actor::Maintainer && !is_rewrite {
            self.record_check(self.check_refs_unchanged(&before));
            // The simulated REST catalog checks retention itself. It must skip the check if the
            // refs have moved and then moved back, which only it can tell.
            if self.table(side).protocol != Protocol::Update {
                let run_id = self.commits.run_that_wrote(file, &content);
                let after = &self.table(side).metadata;
                self.record_check(self.check_retention(run_id, &before, after));
            }
        }
        if self.has_real_rows() {
            let result = self.check_rows_after_commit(&before, actor);
            self.record_check(result);
        } else {
            self.check_iceberg_table(side);
        }
    }
}
