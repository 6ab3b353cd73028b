//! A second kind of scenario, in which maintainers compact a table that has real rows.
//!
//! It shares the world, the catalogs, the faults, the maintainers and the invariants for commits
//! and expiry with the general scenario. It has its own seeds, and no replica or neighbours. Its
//! files are costly to write and read, so a seed makes a fixed, small number of writes and runs,
//! and makes them close together so that they overlap.
//!
//! | Modules | Responsibility |
//! |---|---|
//! | `writer`, `changes`, `snapshot` | The simulated engines |
//! | `oracle` | The model, and the invariants for rows |
//! | `reader`, `manifests`, `row_files` | An independent implementation of the Iceberg format |
//! | `delta` | The course of a seed whose table is a Delta table |

mod changes;
mod delta;
mod manifests;
mod oracle;
mod reader;
pub mod row_files;
mod snapshot;
mod writer;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Mutex;

pub use self::oracle::RowOracle;
use self::oracle::branch_names;
use self::writer::{MAX_WRITE_MINUTES, RowWrite};
use super::maintainer::Maintainer;
use super::network::LATE_REQUEST_MINUTES;
use super::scenario::{self, TrashMode, sleep_days};
use super::world::{CheckResult, SharedWorld, Side, World};
use super::writer::Writer;

/// Events that a range of seeds must produce at least once.
pub const REQUIRED_COUNTERS: [&str; 17] = [
    "rewritten Delta files with a deletion vector",
    "rewritten Delta files with row ids",
    "checkpoints of the Source by maintainers",
    "rewritten files with a deletion vector",
    "rewritten files with position deletes",
    "rewritten files with equality deletes",
    "rewritten files with row ids",
    "new files with concurrent equality deletes",
    "compactions with conflicted groups",
    "compactions that removed delete files",
    "compactions with an unknown outcome",
    "manifest rewrites",
    "expiries that removed snapshots",
    "run: lost",
    "write: CopyOnWrite",
    "write: RollBack",
    "writes that failed their validation",
];

const INITIAL_APPENDS: usize = 2;
const WRITES_PER_WRITER: usize = 7;
const RUNS_PER_MAINTAINER: usize = 4;

/// A kind that is listed twice is twice as likely.
const WORKLOAD: [RowWrite; 11] = [
    RowWrite::Append,
    RowWrite::Append,
    RowWrite::DeleteByPosition,
    RowWrite::DeleteByPosition,
    RowWrite::DeleteByPosition,
    RowWrite::Upsert,
    RowWrite::Upsert,
    RowWrite::Upsert,
    RowWrite::CopyOnWrite,
    RowWrite::CopyOnWrite,
    RowWrite::RollBack,
];

const SIDE_BRANCH: &str = "work";

/// A metadata log of this length keeps every version of a seed's fault phase.
const LONG_METADATA_LOG: usize = 100;

/// Which tasks share the table with the rewrites during the fault phase.
///
/// The orphan scans have so short a retention that only the record of a pending write protects the
/// files of a rewrite. An expiry stores no such record, and a late request can create a deleted
/// version again. Both rely on `olderThan`, so they cannot be combined with a scan of metadata.
#[derive(Clone, Copy, PartialEq)]
enum Cleanup {
    /// Snapshots are expired, and scans exclude the metadata files.
    ExpiryAndScans,
    /// Scans consider all files. Nothing is expired, and no version leaves the metadata log.
    FullScans,
}

/// A time in which no write and no run starts.
///
/// A late request can only land if nobody has committed since it was sent. Without lulls, a commit
/// with an unknown outcome would almost always turn out to have failed.
#[derive(Default)]
struct Lull(Mutex<()>);

impl Lull {
    /// Holds back all processes until every late request has arrived.
    async fn hold(&self, world: &SharedWorld) {
        let _guard = self.0.lock().await;
        let minutes = LATE_REQUEST_MINUTES.end;
        world.sleep_minutes(minutes..minutes + 1).await;
    }

    async fn wait_for_end(&self) {
        drop(self.0.lock().await);
    }
}

/// Runs one seed to its end. A violation is left in [`World::violation`].
pub async fn run(world: &SharedWorld) {
    if world.is_delta() {
        return delta::run(world).await;
    }
    let mut cleanup = Cleanup::FullScans;
    let mut log_length = LONG_METADATA_LOG;
    let mut deletes_old_versions = false;
    world.with(|world| {
        if world.random_bool(0.75) {
            cleanup = Cleanup::ExpiryAndScans;
            log_length = world.choose(&[1, 3, LONG_METADATA_LOG]).unwrap();
            deletes_old_versions = world.random_bool(0.4);
        }
    });
    let new_writer = || Writer::new(world, deletes_old_versions);
    let writers = [new_writer(), new_writer()];
    let mut maintainers = ['a', 'b'].map(|name| Maintainer::new(world, name));

    let [first_writer, _] = &writers;
    world.with(|world| first_writer.create_table_for_rows(world, log_length));
    for _ in 0..INITIAL_APPENDS {
        first_writer.write_rows(RowWrite::Append, "main").await;
    }
    if world.with(|world| world.random_bool(0.25)) {
        let kind = RowWrite::CreateBranch;
        first_writer.write_rows(kind, SIDE_BRANCH).await;
    }

    let workload = world.with(choose_workload);
    let lull = Lull::default();
    let writer_loops = writers
        .iter()
        .map(|writer| run_writer(writer, &workload, &lull));
    let choose =
        |world: &mut World, maintainer: &Maintainer| choose_tasks(world, maintainer, cleanup);
    let maintainer_loops = maintainers
        .iter_mut()
        .map(|maintainer| run_maintainer(maintainer, world, &choose, &lull));
    tokio::join!(join_all(writer_loops), join_all(maintainer_loops));
    if !world.has_violation() {
        let result = run_recovery_phase(world, first_writer, &mut maintainers).await;
        world.with(|world| world.record_check(result));
    }
}

fn choose_workload(world: &mut World) -> Vec<RowWrite> {
    let mut workload = WORKLOAD.to_vec();
    for kind in [RowWrite::ChangeSpec, RowWrite::Upgrade] {
        if world.random_bool(0.4) {
            workload.push(kind);
        }
    }
    workload
}

fn choose_branch(world: &mut World) -> String {
    let names = branch_names(&world.table(Side::Source).metadata);
    world.choose(&names).unwrap()
}

async fn run_writer(writer: &Writer, workload: &[RowWrite], lull: &Lull) {
    let world = &writer.world;
    for _ in 0..WRITES_PER_WRITER {
        lull.wait_for_end().await;
        let kind = world.with(|world| world.choose(workload).unwrap());
        writer.write_rows(kind, &world.with(choose_branch)).await;
        let max_minutes = world.with(|world| world.choose(&[1, 5, 30]).unwrap());
        world.sleep_minutes(0..max_minutes).await;
    }
}

async fn run_maintainer(
    maintainer: &mut Maintainer,
    world: &SharedWorld,
    choose_tasks: &dyn Fn(&mut World, &Maintainer) -> Vec<Value>,
    lull: &Lull,
) {
    for _ in 0..RUNS_PER_MAINTAINER {
        let max_minutes = world.with(|world| world.choose(&[1, 10, 40]).unwrap());
        world.sleep_minutes(0..max_minutes).await;
        lull.wait_for_end().await;
        if world.has_violation() {
            return;
        }
        let mut tasks = world.with(|world| choose_tasks(world, maintainer));
        // An open commit is not always resolved first, so that other tasks encounter it too.
        if maintainer.open_commit().is_some() && world.with(|world| world.random_bool(0.6)) {
            tasks.insert(0, json!({"resolveCommits": {}}));
        }
        maintainer.run(tasks.into()).await;
        if maintainer.open_commit().is_some() && world.with(|world| world.random_bool(0.7)) {
            lull.hold(world).await;
        }
    }
}

/// Chooses the `tasks` of a maintainer's next run in the fault phase.
fn choose_tasks(world: &mut World, maintainer: &Maintainer, cleanup: Cleanup) -> Vec<Value> {
    let compaction = compaction_task(world);
    let manifests = json!({"rewriteManifests": {"branch": choose_branch(world)}});
    let scan = short_scan_task(world, maintainer, cleanup);
    let mut choices = vec![
        vec![compaction.clone()],
        vec![compaction.clone()],
        vec![compaction.clone()],
        vec![compaction.clone(), manifests.clone()],
        vec![manifests],
        vec![scan.clone()],
    ];
    if cleanup == Cleanup::ExpiryAndScans {
        let expiry = json!({"expireSnapshots": {"olderThan": "1m", "allowShortRetention": true}});
        choices.push(vec![expiry.clone(), scan]);
        choices.push(vec![compaction, expiry]);
    }
    world.choose(&choices).unwrap()
}

fn compaction_task(world: &mut World) -> Value {
    let strategies = [
        json!({}),
        json!({}),
        json!({"sortBy": ["id DESC", "payload"]}),
        json!({"strategy": "ZOrder", "sortBy": ["id", "payload"]}),
    ];
    let mut options = world.choose(&strategies).unwrap();
    if !world.is_delta() {
        options["branch"] = choose_branch(world).into();
    }
    options["minInputFiles"] = world.choose(&[2, 2, 4]).into();
    options["deleteFileThreshold"] = world.choose(&[1, 10]).into();
    options["rewriteAll"] = world.random_bool(0.3).into();
    let rare_options = [
        ("targetFileSize", "1Ki"),
        ("where", "category = 'a' OR category IS NULL"),
        ("maxBytes", "4Ki"),
        ("verify", "Content"),
    ];
    for (name, value) in rare_options {
        if world.random_bool(0.2) {
            options[name] = value.into();
        }
    }
    json!({"rewriteDataFiles": options})
}

/// Returns an orphan scan with the shortest retention that is safe for the simulated writers.
fn short_scan_task(world: &World, maintainer: &Maintainer, cleanup: Cleanup) -> Value {
    let lead = maintainer.clock.now().duration_since(world.clock.now());
    let seconds = lead.unwrap_or_default().as_secs() + MAX_WRITE_MINUTES * 60;
    let mut options = json!({
        "olderThan": format!("{seconds}s"),
        "allowShortRetention": true,
        "trash": {"keepFor": "0s"},
    });
    if cleanup == Cleanup::ExpiryAndScans {
        options["exclude"] = json!(["**/*.metadata.json"]);
    }
    json!({"deleteOrphanFiles": options})
}

/// Stops the faults, compacts every branch, and removes all garbage. No run may fail.
async fn run_recovery_phase(
    world: &SharedWorld,
    writer: &Writer,
    maintainers: &mut [Maintainer; 2],
) -> CheckResult {
    scenario::end_fault_phase(world).await;
    let branches = world.with(|world| branch_names(&world.table(Side::Source).metadata));
    // Only a later commit to its branch settles an open commit that cannot be sent again.
    for branch in &branches {
        writer.write_rows(RowWrite::Append, branch).await;
    }
    for maintainer in maintainers.iter_mut() {
        let abandon = scenario::resolve_commits(maintainer).await?;
        scenario::run_without_failure(maintainer, json!([abandon])).await?;
    }

    let [maintainer, _] = maintainers;
    for branch in &branches {
        let tasks = json!([{"rewriteDataFiles": {"branch": branch, "rewriteAll": true}}]);
        scenario::run_without_failure(maintainer, tasks).await?;
    }
    // The records of the pending writes of lost runs expire during this time.
    sleep_days(world, 2).await;
    let expiry = json!([{"expireSnapshots": {"olderThan": "12h"}}]);
    scenario::run_without_failure(maintainer, expiry).await?;
    if world.with(|world| world.oracle.has_disconnected_history) {
        scenario::delete_disconnected_history(maintainer, world, TrashMode::Off).await;
    }
    sleep_days(world, 2).await;
    let scan = scenario::orphan_scan_task(TrashMode::Off, world.is_delta());
    scenario::run_without_failure(maintainer, json!([scan])).await?;
    world.with(|world| {
        world.commits.check_reported_statuses()?;
        world.check_compacted_state()
    })
}
