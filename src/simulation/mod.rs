//! The real tasks, over a store and catalogs that inject faults, with all time and chance drawn from one seed.
//! `docs/concepts/safety.md` says what it checks, and how to replay a seed.

mod avro;
mod catalog;
mod commits;
mod delta;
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
use self::world::Shared;

/// Four for each pair of a source's and a replica's kind of catalog, and twelve for Delta.
const QUICK_SEEDS: Range<u64> = 0..48;

fn play(seed: u64) -> Shared {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let world = Shared::new(seed);
        scenario::play(&world).await;
        world
    })
}

/// `SEEDS` is one seed, whose steps are then printed, or a range such as `0..10000`. `ONLY=delta` or
/// `ONLY=iceberg` leaves out the other format's.
fn chosen_seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else {
        return QUICK_SEEDS;
    };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS must be like 7 or 0..100");
    seeds.split_once("..").map_or_else(
        || number(&seeds)..number(&seeds) + 1,
        |(from, to)| number(from)..number(to),
    )
}

#[test]
fn every_promise_holds() {
    let seeds = chosen_seeds();
    let only = std::env::var("ONLY").ok();
    let is_chosen = |seed: &u64| {
        only.as_ref()
            .is_none_or(|only| (only == "delta") == world::is_delta(*seed))
    };
    let (waiting, counts) = (
        Mutex::new(seeds.clone().filter(is_chosen)),
        Mutex::new(BTreeMap::<String, u64>::new()),
    );
    let (failures, most_failures) = (
        Mutex::new(Vec::new()),
        if std::env::var("KEEP_GOING").is_ok() {
            1000
        } else {
            1
        },
    );
    let work = || {
        while let Some(seed) = { waiting.lock().unwrap().next() } {
            let played = std::panic::catch_unwind(|| play(seed)).map(|world| {
                world.with(|world| {
                    if seeds.end - seeds.start == 1 {
                        println!("{}", world.steps.join("\n"));
                    }
                    let mut counts = counts.lock().unwrap();
                    world.counts.iter().for_each(|(what, count)| {
                        *counts.entry(what.clone()).or_default() += count
                    });
                    world.violation.take()
                })
            });
            let mut failures = failures.lock().unwrap();
            let violation = played.unwrap_or(Some("it panicked".to_owned()));
            if let Some(violation) = violation {
                println!("The seed {seed} fails: {violation}");
                failures.push(format!("make soak SEEDS={seed} replays this: {violation}"));
            }
            if failures.len() >= most_failures {
                // The other threads stop too.
                waiting.lock().unwrap().by_ref().for_each(drop);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    let (counts, failures) = (counts.into_inner().unwrap(), failures.into_inner().unwrap());
    counts
        .iter()
        .for_each(|(what, count)| println!("{count:>10} {what}"));
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    if seeds.end - seeds.start >= QUICK_SEEDS.end && only.is_none() {
        for needed in [
            "copies that pruned",
            "restores that brought files back",
            "status: Open",
            "backfills",
            "checkpoints of our own",
            "write: OverdueAppend",
            "write: Import",
            "commits by neighbours",
            "files kept: UsedByOtherTable",
            "files kept: UnrecognizedPath",
        ] {
            assert!(counts.contains_key(needed), "no seed had any of: {needed}");
        }
    }
}

#[test]
fn a_seed_replays_step_for_step() {
    for seed in [0, 3, 5, 10] {
        let [first, second] =
            [(); 2].map(|()| play(seed).with(|world| std::mem::take(&mut world.steps)));
        assert!(first.len() > 100);
        assert_eq!(
            first
                .iter()
                .zip(&second)
                .find(|(first, second)| first != second),
            None
        );
        assert_eq!(first.len(), second.len());
    }
}
