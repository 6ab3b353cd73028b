//! The truth: what the store holds, and which version of each table is current.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::commits::Commits;
use super::delta::History;
use super::machine::Clock;
use super::neighbours::Neighbours;
use super::oracle::Oracle;
use crate::catalog::request::Protocol;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Source,
    Replica,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Replica];

    pub fn bucket(self) -> &'static str {
        ["s3://lake", "s3://standby"][self as usize]
    }

    pub fn root(self) -> String {
        format!("{}/db/t", self.bucket())
    }

    /// Whether the file is in the table's directory.
    pub fn holds(self, file: &str) -> bool {
        file.strip_prefix(self.bucket())
            .is_some_and(|key| key.starts_with("/db/t/"))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Actor {
    Writer,
    Maintainer,
}

pub struct Object {
    pub content: Bytes,
    pub modified_ms: i64,
}

pub struct Table {
    pub protocol: Protocol,
    /// Every metadata file that has been current.
    pub versions: Vec<String>,
    /// The content of each.
    pub history: Vec<Value>,
    pub metadata: Value,
}

pub struct World {
    pub dice: StdRng,
    pub clock: Clock,
    pub objects: BTreeMap<String, Object>,
    tables: [Table; 2],
    /// Set if they are Delta tables.
    pub delta: Option<History>,
    pub neighbours: Neighbours,
    /// Each worker holds a clone of this until it ends or is killed.
    pub workers: Arc<()>,
    /// Multiplies the chance of each fault.
    pub mischief: f64,
    pub oracle: Oracle,
    pub commits: Commits,
    pub steps: Vec<String>,
    pub counts: BTreeMap<String, u64>,
    pub violation: Option<String>,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

pub fn is_delta(seed: u64) -> bool {
    seed % 4 == 3
}

impl Shared {
    pub fn new(seed: u64) -> Self {
        let mut dice = StdRng::seed_from_u64(seed);
        let table = |protocol: u64| Table {
            protocol: [Protocol::Swap, Protocol::NextVersion, Protocol::Update]
                [protocol as usize % 3],
            versions: Vec::new(),
            history: Vec::new(),
            metadata: Value::Null,
        };
        Self(Arc::new(Mutex::new(World {
            mischief: [0.2, 1.0, 2.0][dice.random_range(0..3)],
            dice,
            clock: Clock::start(),
            objects: BTreeMap::new(),
            tables: if is_delta(seed) {
                [1, 1]
            } else {
                [seed, seed / 3]
            }
            .map(table),
            delta: is_delta(seed).then(History::default),
            neighbours: Neighbours::default(),
            workers: Arc::default(),
            oracle: Oracle::default(),
            commits: Commits::default(),
            steps: Vec::new(),
            counts: BTreeMap::new(),
            violation: None,
        })))
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut self.0.lock().unwrap())
    }

    pub fn is_delta(&self) -> bool {
        self.with(|world| world.delta.is_some())
    }

    pub async fn wait(&self, minutes: Range<u64>) {
        tokio::time::sleep(self.with(|world| world.minutes(minutes))).await;
    }
}

/// The 7 of `…/v7.metadata.json`.
pub fn version_number(file: &str) -> Option<usize> {
    file.rsplit_once("/metadata/v")?
        .1
        .strip_suffix(".metadata.json")?
        .parse()
        .ok()
}

impl World {
    pub fn table(&self, side: Side) -> &Table {
        &self.tables[side as usize]
    }

    pub fn current(&self, side: Side) -> Option<&str> {
        self.table(side).versions.last().map(String::as_str)
    }

    pub fn running_workers(&self) -> usize {
        Arc::strong_count(&self.workers) - 1
    }

    pub fn minutes(&mut self, minutes: Range<u64>) -> Duration {
        Duration::from_secs(self.dice.random_range(minutes.start * 60..minutes.end * 60))
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.dice.random::<f64>() < chance
    }

    /// Says whether a fault with this chance happens now.
    pub fn strikes(&mut self, fault: &str, chance: f64) -> bool {
        let strikes = self.chance(chance * self.mischief);
        strikes
            .then(|| self.count(&format!("fault: {fault}")))
            .is_some()
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| choices[self.dice.random_range(0..choices.len())].clone())
    }

    pub fn count(&mut self, what: &str) {
        *self.counts.entry(what.to_owned()).or_default() += 1;
    }

    pub fn note(&mut self, step: String) {
        if self.violation.is_none() {
            self.steps
                .push(format!("{:>7}s {step}", self.clock.elapsed().as_secs()));
        }
    }

    pub fn require(&mut self, promise: Result<(), String>) {
        self.violation = self.violation.take().or(promise.err());
    }

    pub fn content(&self, file: &str) -> Option<Bytes> {
        self.objects.get(file).map(|object| object.content.clone())
    }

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

    /// In Hadoop's layout, writing the next version is the commit.
    pub fn put(&mut self, file: &str, content: Bytes, actor: Actor) {
        self.note(format!("put {file}"));
        self.commits.observe(file, &content);
        let is_restored = !self.objects.contains_key(file)
            && self
                .table(Side::Source)
                .versions
                .iter()
                .any(|old| old == file);
        self.oracle.has_other_history |= is_restored && self.delta.is_none();
        self.objects.insert(
            file.to_owned(),
            Object {
                content,
                modified_ms: self.clock.millis(),
            },
        );
        for side in Side::BOTH.into_iter().filter(|side| side.holds(file)) {
            let table = self.table(side);
            if self.delta.is_some() {
                self.note_delta_put(side, file, actor);
            } else if table.protocol == Protocol::NextVersion
                && version_number(file) > Some(table.versions.len())
            {
                self.commit(side, file, actor);
            }
        }
        self.check_change_of(file);
    }

    pub fn delete(&mut self, file: &str) {
        if self.objects.remove(file).is_some() {
            self.note(format!("delete {file}"));
            self.count("files deleted");
            self.check_change_of(file);
        }
    }

    pub fn note_version(&mut self, side: Side, file: &str, actor: Actor) {
        self.note(format!("commit {file}"));
        self.count(if actor == Actor::Writer {
            "commits by writers"
        } else {
            "commits by maintainers"
        });
        self.tables[side as usize].versions.push(file.to_owned());
    }

    pub fn commit(&mut self, side: Side, file: &str, actor: Actor) {
        self.note_version(side, file, actor);
        let Some(content) = self.content(file) else {
            return self.require(Err(format!("{file} was committed, and is not there")));
        };
        let table = &mut self.tables[side as usize];
        let before = std::mem::replace(
            &mut table.metadata,
            serde_json::from_slice(&content).unwrap(),
        );
        table.history.push(table.metadata.clone());
        self.commits.landed(side, file, &content, &table.metadata);
        self.require(self.commits.check());
        if side == Side::Source && actor == Actor::Maintainer {
            self.require(self.check_refs_survive(&before));
            // The REST catalog checks this itself, because it knows whether `main` had moved and come back.
            if self.table(side).protocol != Protocol::Update {
                let run = self.commits.author(file, &content);
                self.require(self.check_retention(run, &before, &self.table(side).metadata));
            }
        }
        self.check_commit(side);
    }
}
