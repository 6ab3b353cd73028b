//! A deterministic simulation that runs the real tasks against a simulated object store and
//! simulated catalogs, injects faults, and checks that no table is ever damaged.
//!
//! # How it works
//!
//! Each seed builds one [`World`](world::World), which holds a source table, its replica and every
//! stored file. Three kinds of process then work on it concurrently:
//!
//! - *Writers* stand in for engines such as Spark. They commit to the source table.
//! - *Maintainers* stand in for the operator. They start runs, which execute the product's code.
//! - *Neighbours* are other tables that share the files or the directory of the source or replica.
//!
//! Writers and neighbours change the world directly. A run can access it only through a simulated
//! network, which delays, drops and duplicates requests and loses responses.
//!
//! A seed has two phases. During the *fault phase*, all processes run and faults are injected.
//! During the *recovery phase*, there are no faults, and the maintainers must resolve every commit,
//! delete all garbage and bring the replica up to date.
//!
//! After every change to the world, the *oracle* checks the safety invariants that
//! `docs/concepts/safety.md` lists. It reads the tables with its own code, so that a bug in the
//! product's readers cannot hide the damage that it causes. The first violation fails the seed.
//!
//! # Determinism
//!
//! A seed runs on one thread with Tokio's clock paused, so simulated days pass in moments. Every
//! random choice comes from the seed, including the product's own (see [`Machine`]). A seed
//! therefore always produces the same steps, and `make soak SEEDS=7` prints those of seed 7.
//! Adding, removing or reordering a random draw, a sleep or a spawned task changes what every seed
//! does.
//!
//! # Where to start reading
//!
//! Read `scenario` first, which describes one seed from start to end, and then `world`.
//!
//! | Modules | Responsibility |
//! |---|---|
//! | `writer`, `maintainer`, `neighbours` | The simulated processes |
//! | `focus` | The seeds that aim at rare hazards |
//! | `machine`, `network`, `store`, `catalog` | The environment of a run, and its faults |
//! | `oracle`, `retention`, `commits` | The invariants for files, expiry and commit status |
//! | `metadata`, `avro` | An independent implementation of the Iceberg format |
//! | `delta` | The writer, the model and the invariants for Delta tables |
//! | `compaction` | A second scenario with its own seeds, whose oracle compares rows |

mod avro;
mod catalog;
mod commits;
mod compaction;
mod delta;
mod failover;
mod focus;
mod machine;
mod maintainer;
mod metadata;
mod neighbours;
mod network;
mod oracle;
mod retention;
mod scenario;
mod store;
mod world;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

pub use self::machine::Machine;
use self::world::SharedWorld;

/// The seeds that run unless `SEEDS` is set. They include four Iceberg seeds for each of the nine
/// combinations of source and replica catalog, and twelve Delta seeds.
const DEFAULT_SEEDS: Range<u64> = 0..48;

/// The seeds of the compaction scenario that run unless `SEEDS` is set. They include ten for each
/// kind of Iceberg catalog, and ten Delta seeds.
const DEFAULT_COMPACTION_SEEDS: Range<u64> = 0..40;

/// The other scenarios run one seed for this many that `SEEDS` names.
const SEEDS_PER_OTHER_SEED: u64 = 5;

/// The value of `ONLY` that selects the compaction scenario.
const ONLY_COMPACTION: &str = "compaction";

/// The value of `ONLY` that selects the failover scenario.
const ONLY_FAILOVER: &str = "failover";

/// The number of failed seeds after which the test stops even though `KEEP_GOING` is set.
const KEEP_GOING_MAX_FAILURES: usize = 1000;

/// Events that a range of seeds must produce at least once. They show that the simulation still
/// exercises these paths, since the invariants would also hold if the tasks did nothing.
const REQUIRED_COUNTERS: [&str; 12] = [
    "copies that pruned files",
    "restores that recovered files",
    "commit status: Open",
    "row id backfills",
    "checkpoints of the Replica by maintainers",
    "checkpoints of the Source by maintainers",
    "log clean-ups by maintainers",
    "write: OverdueAppend",
    "write: Import",
    "commits by neighbours",
    "files kept: UsedByOtherTable",
    "files kept: UnrecognizedPath",
];

#[derive(Clone, Copy)]
enum Scenario {
    /// All tasks that delete or copy files, on tables whose data files have no rows.
    General,
    Compaction,
    Failover,
}

/// What happened in one seed.
#[derive(Default)]
struct SeedResult {
    trace: Vec<String>,
    counters: BTreeMap<String, u64>,
    violation: Option<String>,
}

/// The combined results of the seeds that have finished.
#[derive(Default)]
struct Totals {
    counters: BTreeMap<String, u64>,
    failures: Vec<String>,
}

impl Totals {
    fn add(&mut self, scenario: Scenario, seed: u64, result: SeedResult) {
        for (name, count) in result.counters {
            *self.counters.entry(name).or_default() += count;
        }
        if let Some(violation) = result.violation {
            println!("The seed {seed} fails: {violation}");
            let command = match scenario {
                Scenario::General => "make soak",
                Scenario::Compaction => "make soak ONLY=compaction",
                Scenario::Failover => "make soak ONLY=failover",
            };
            // `hack/mutate.py` searches the output for this text.
            let failure = format!("{command} SEEDS={seed} replays this: {violation}");
            self.failures.push(failure);
        }
    }
}

fn run_seed(scenario: Scenario, seed: u64) -> SeedResult {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let world = tokio::task::LocalSet::new().block_on(&runtime, async {
        match scenario {
            Scenario::General => {
                let world = SharedWorld::new(seed);
                scenario::run(&world).await;
                world
            }
            Scenario::Compaction => {
                let world = SharedWorld::for_compaction(seed);
                compaction::run(&world).await;
                world
            }
            Scenario::Failover => {
                let world = SharedWorld::new(seed);
                failover::run(&world).await;
                world
            }
        }
    });
    world.with(|world| SeedResult {
        trace: std::mem::take(&mut world.trace),
        counters: std::mem::take(&mut world.counters),
        violation: world.violation.take(),
    })
}

/// Runs a seed, and reports a panic as a violation so that the output names the seed.
fn run_seed_catching_panics(scenario: Scenario, seed: u64) -> SeedResult {
    std::panic::catch_unwind(|| run_seed(scenario, seed)).unwrap_or_else(|_| SeedResult {
        violation: Some("The simulation panicked.".to_owned()),
        ..SeedResult::default()
    })
}

/// Parses `SEEDS`, which is either one seed or a range such as `0..10000`.
fn seeds_from_environment() -> Option<Range<u64>> {
    let seeds = std::env::var("SEEDS").ok()?;
    let parse = |text: &str| {
        text.parse::<u64>()
            .expect("SEEDS must be a number such as 7, or a range such as 0..100")
    };
    match seeds.split_once("..") {
        Some((start, end)) => Some(parse(start)..parse(end)),
        None => {
            let seed = parse(&seeds);
            Some(seed..seed + 1)
        }
    }
}

/// Runs seeds on all cores, and fails if any of them violates an invariant. Returns how often each
/// kind of event has happened.
fn run_seeds(scenario: Scenario, seeds: Vec<u64>) -> BTreeMap<String, u64> {
    let prints_trace = seeds.len() == 1;
    let max_failures = if std::env::var("KEEP_GOING").is_ok() {
        KEEP_GOING_MAX_FAILURES
    } else {
        1
    };

    let pending_seeds = Mutex::new(seeds.into_iter());
    let totals = Mutex::new(Totals::default());
    let next_seed = || {
        if totals.lock().unwrap().failures.len() >= max_failures {
            return None;
        }
        pending_seeds.lock().unwrap().next()
    };
    let run_pending_seeds = || {
        while let Some(seed) = next_seed() {
            let result = run_seed_catching_panics(scenario, seed);
            if prints_trace {
                println!("{}", result.trace.join("\n"));
            }
            totals.lock().unwrap().add(scenario, seed, result);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(run_pending_seeds);
        }
    });

    let Totals { counters, failures } = totals.into_inner().unwrap();
    for (name, count) in &counters {
        println!("{count:>10} {name}");
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    counters
}

fn assert_all_happened(events: &[&str], counters: &BTreeMap<String, u64>) {
    for name in events {
        assert!(
            counters.contains_key(*name),
            "No seed produced the event {name:?}."
        );
    }
}

/// Runs the general scenario. These environment variables control it:
///
/// - `SEEDS` selects a range of seeds, or a single seed whose trace is then printed.
/// - `ONLY=delta` or `ONLY=iceberg` skips the seeds of the other table format, and
///   `ONLY=compaction` or `ONLY=failover` skips all of them.
/// - `KEEP_GOING` continues after a seed has failed.
#[test]
fn every_promise_holds() {
    let mut seeds: Vec<u64> = seeds_from_environment().unwrap_or(DEFAULT_SEEDS).collect();
    let only = std::env::var("ONLY").ok();
    match only.as_deref() {
        Some(ONLY_COMPACTION | ONLY_FAILOVER) => return,
        Some(format) => seeds.retain(|seed| (format == "delta") == world::is_delta_seed(*seed)),
        None => {}
    }
    let expects_all_events = only.is_none() && seeds.len() >= DEFAULT_SEEDS.count();
    let counters = run_seeds(Scenario::General, seeds);
    if expects_all_events {
        assert_all_happened(&REQUIRED_COUNTERS, &counters);
    }
}

/// Runs a scenario other than the general one. If `ONLY` has its `name`, it runs exactly the seeds
/// that `SEEDS` names. Otherwise it runs a fifth as many, and none if `ONLY` selects something else.
fn run_other_scenario(
    scenario: Scenario,
    name: &str,
    default_seeds: Range<u64>,
    required_counters: &[&str],
) {
    let only = std::env::var("ONLY").ok();
    if only.as_deref().is_some_and(|only| only != name) {
        return;
    }
    let seeds: Vec<u64> = match seeds_from_environment() {
        None => default_seeds.clone().collect(),
        Some(seeds) if only.is_some() => seeds.collect(),
        Some(seeds) => {
            let first = seeds.start / SEEDS_PER_OTHER_SEED;
            let count = (seeds.end - seeds.start) / SEEDS_PER_OTHER_SEED;
            (first..first + count).collect()
        }
    };
    let expects_all_events = seeds.len() >= default_seeds.count();
    let counters = run_seeds(scenario, seeds);
    if expects_all_events {
        assert_all_happened(required_counters, &counters);
    }
}

#[test]
fn every_promise_holds_during_compaction() {
    run_other_scenario(
        Scenario::Compaction,
        ONLY_COMPACTION,
        DEFAULT_COMPACTION_SEEDS,
        &compaction::REQUIRED_COUNTERS,
    );
}

#[test]
fn every_promise_holds_during_failovers() {
    run_other_scenario(
        Scenario::Failover,
        ONLY_FAILOVER,
        DEFAULT_SEEDS,
        &failover::REQUIRED_COUNTERS,
    );
}

#[test]
fn rare_hazards_break_no_promise() {
    // A late request recreates a deleted version that had the same time.
    run_seeds(Scenario::Compaction, vec![1084]);
    // A copy follows a fail-back to a Delta commit that has absolute paths.
    run_seeds(Scenario::Failover, vec![247]);
    // A routine copy proceeds in steps, and the store corrupts a file of the first step.
    run_seeds(Scenario::General, vec![6125]);
    // The flag of a commit is stored, but its intent is not.
    run_seeds(Scenario::General, vec![5275]);
}

fn assert_is_deterministic(scenario: Scenario, seed: u64) {
    let first_trace = run_seed(scenario, seed).trace;
    let second_trace = run_seed(scenario, seed).trace;
    assert!(first_trace.len() > 100);
    for (first_step, second_step) in first_trace.iter().zip(&second_trace) {
        assert_eq!(first_step, second_step);
    }
    assert_eq!(first_trace.len(), second_trace.len());
}

#[test]
fn a_seed_always_produces_the_same_trace() {
    for seed in [0, 3, 5, 10] {
        assert_is_deterministic(Scenario::General, seed);
    }
}

#[test]
fn a_compaction_seed_always_produces_the_same_trace() {
    for seed in [0, 1, 2, 3] {
        assert_is_deterministic(Scenario::Compaction, seed);
    }
}
