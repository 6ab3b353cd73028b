//! The course of one seed: its random setup, the fault phase and the recovery phase.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use super::delta::{self, damage};
use super::focus::Focus;
use super::maintainer::{Maintainer, copy_task};
use super::neighbours;
use super::world::{CheckResult, SharedWorld, Side, World};
use super::writer::{WriteKind, Writer};

const FAULT_PHASE_DURATION: Duration = Duration::from_hours(60);

/// The `keepFor` of [`TrashMode::Short`]. An overdue writer always commits before the trash has
/// held its file for this long.
const SHORT_KEEP_FOR: &str = "30h";

/// The values of `olderThan` that expiries use during the fault phase.
const RETENTION_MINUTES: [u64; 3] = [1, 180, 720];

/// The number of days to wait after each round of the recovery phase. The 31 days let staged
/// snapshots expire, and 8 days exceed the time for which the trash keeps files by default.
const DAYS_AFTER_RECOVERY_ROUND: [u64; 5] = [2, 31, 8, 8, 8];

/// The recovery round after which the neighbours' files are restored. By then, the product has had
/// a chance to empty even a default trash, and must have kept those files in it.
const NEIGHBOUR_RESTORE_ROUND: usize = 2;

const MINUTES_PER_DAY: u64 = 24 * 60;

/// How a seed's orphan scans configure the trash.
#[derive(Clone, Copy, PartialEq)]
pub enum TrashMode {
    /// Orphans are deleted at once.
    Off,
    /// The trash keeps files for [`SHORT_KEEP_FOR`].
    Short,
    /// The task leaves `trash` unset.
    Default,
}

/// Runs one seed to its end. A violation is left in [`World::violation`].
pub async fn run(world: &SharedWorld) {
    let trash_modes = [
        TrashMode::Off,
        TrashMode::Off,
        TrashMode::Short,
        TrashMode::Short,
        TrashMode::Default,
    ];
    let trash = world.with(|world| world.choose(&trash_modes).unwrap());
    let has_trash = trash != TrashMode::Off;
    let deletes_old_versions =
        world.with(|world| world.focus == Some(Focus::ShortHistory) || world.random_bool(0.3));
    world.with(|world| {
        let minutes = world.choose(&RETENTION_MINUTES).unwrap();
        world.oracle.shortest_retention = Duration::from_mins(minutes);
    });

    let workload = world.with(choose_workload);
    let new_writer = || Writer::new(world, deletes_old_versions);
    let mut writers = vec![
        (new_writer(), workload.as_slice()),
        (new_writer(), workload.as_slice()),
    ];
    // Without a trash, an overdue write can lose its file for good, as `docs/concepts/safety.md`
    // explains.
    if has_trash {
        writers.push((new_writer(), [WriteKind::OverdueAppend].as_slice()));
    }
    let (first_writer, _) = &writers[0];
    let mut maintainers = ['a', 'b'].map(|name| Maintainer::new(world, name));
    first_writer.create_table();

    // The product keeps the files that neighbours use, which could mask a wrong decision to delete
    // them. Half of the seeds therefore have no neighbours.
    let neighbours = world.with(|world| {
        if world.random_bool(0.5) {
            neighbours::set_up(world, has_trash, deletes_old_versions)
        } else {
            Vec::new()
        }
    });

    let writer_loops = writers
        .iter()
        .map(|(writer, workload)| run_writer(writer, workload));
    let maintainer_loops = maintainers
        .iter_mut()
        .map(|maintainer| run_maintainer(maintainer, world, trash));
    let neighbour_loops = neighbours.iter().map(|neighbour| neighbour.run(world));
    tokio::join!(
        join_all(writer_loops),
        join_all(maintainer_loops),
        join_all(neighbour_loops),
    );
    if !world.has_violation() {
        run_recovery_phase(world, first_writer, &mut maintainers, trash).await;
    }
}

/// Returns whether the fault phase continues. A violation ends it early.
pub fn is_in_fault_phase(world: &SharedWorld) -> bool {
    world.with(|world| world.violation.is_none() && world.clock.elapsed() < FAULT_PHASE_DURATION)
}

/// Returns the kinds of write from which this seed's ordinary writers choose.
fn choose_workload(world: &mut World) -> Vec<WriteKind> {
    if world.is_delta() {
        return delta::writer::DELTA_WORKLOAD.to_vec();
    }
    if world.focus == Some(Focus::ReplacedStatistics) {
        let mut workload = vec![WriteKind::Analyze; 19];
        workload.push(WriteKind::Append);
        return workload;
    }
    let mut workload = WriteKind::ICEBERG_WORKLOAD.to_vec();
    // A streaming commit protects many snapshots from expiry, so most seeds have none.
    if world.random_bool(0.25) {
        workload.push(WriteKind::StreamingAppend);
    }
    workload
}

/// Makes random writes until the fault phase ends.
async fn run_writer(writer: &Writer, workload: &[WriteKind]) {
    let world = &writer.world;
    while is_in_fault_phase(world) {
        let kind = world.with(|world| world.choose(workload).unwrap());
        writer.write(kind).await;
        // Some writes follow each other closely, and others are hours apart.
        let max_minutes = world.with(|world| world.choose(&[1, 20, 500]).unwrap());
        world.sleep_minutes(0..max_minutes).await;
    }
}

/// Starts runs with random tasks until the fault phase ends.
async fn run_maintainer(maintainer: &mut Maintainer, world: &SharedWorld, trash: TrashMode) {
    while is_in_fault_phase(world) {
        let tasks = world.with(|world| choose_tasks(world, maintainer, trash));
        maintainer.run(tasks).await;
        let max_minutes = world.with(|world| world.choose(&[1, 60, 500]).unwrap());
        world.sleep_minutes(0..max_minutes).await;
    }
}

/// Chooses the `tasks` of a maintainer's next run in the fault phase.
fn choose_tasks(world: &mut World, maintainer: &Maintainer, trash: TrashMode) -> Value {
    // An open commit is not always resolved first, so that other tasks encounter it too.
    let should_resolve = maintainer.open_commit().is_some() && world.random_bool(0.6);

    let shortest_minutes = world.oracle.shortest_retention.as_secs() / 60;
    let chosen_minutes = world.choose(&RETENTION_MINUTES).unwrap();
    let expiry = json!({
        "olderThan": format!("{}m", chosen_minutes.max(shortest_minutes)),
        "retainLast": world.choose(&[1, 1, 3]),
        "allowShortRetention": true,
    });
    let trash_location = match world.choose(&maintainer.trash_locations) {
        Some(location) if world.random_bool(0.3) => Some(location),
        _ => None,
    };
    if should_resolve {
        return json!([{"resolveCommits": {}}]);
    }

    let commit = committing_task(expiry, world.is_delta());
    let scan = orphan_scan_task(trash, world.is_delta());
    let copy = copy_task();
    match world.focus {
        Some(Focus::ShortHistory) => return json!([commit]),
        Some(Focus::ReplacedStatistics) => return json!([copy]),
        None => {}
    }
    let restore = json!({"restoreFiles": {"trashLocation": trash_location}});
    let mut choices = vec![
        json!([commit]),
        json!([scan]),
        json!([copy]),
        json!([restore]),
        json!([commit, copy]),
        json!([commit, scan, copy]),
    ];
    if world.is_delta() {
        choices.push(json!([{"checkpointLog": {}}]));
        choices.push(json!([{"checkpointLog": {}}, copy]));
    }
    world.choose(&choices).unwrap()
}

pub fn orphan_scan_task(trash: TrashMode, is_delta: bool) -> Value {
    let trash = match trash {
        TrashMode::Off => json!({"keepFor": "0s"}),
        TrashMode::Short => json!({"keepFor": SHORT_KEEP_FOR}),
        TrashMode::Default => Value::Null,
    };
    // For a Delta table, `olderThan` defaults to the table's own retention.
    let older_than = if is_delta { None } else { Some("24h") };
    json!({"deleteOrphanFiles": {"olderThan": older_than, "trash": trash}})
}

/// Returns the task that commits to the source: a row id backfill for a Delta table, or an expiry
/// with the given options for an Iceberg table.
fn committing_task(expiry: Value, is_delta: bool) -> Value {
    if is_delta {
        json!({"enableRowTracking": {"maxFilesPerCommit": 2}})
    } else {
        json!({"expireSnapshots": expiry})
    }
}

pub async fn sleep_days(world: &SharedWorld, days: u64) {
    let minutes = days * MINUTES_PER_DAY;
    world.sleep_minutes(minutes..minutes + 1).await;
}

/// Stops the faults, and waits until late requests have arrived and frozen workers have finished.
pub async fn end_fault_phase(world: &SharedWorld) {
    world.with(|world| {
        world.fault_rate = 0.0;
        world.log("the recovery phase starts".to_owned());
    });
    world.sleep_minutes(600..601).await;
}

/// Stops the faults, runs all tasks several times over some weeks, and then checks that no garbage
/// and no missing file remains.
async fn run_recovery_phase(
    world: &SharedWorld,
    writer: &Writer,
    maintainers: &mut [Maintainer; 2],
    trash: TrashMode,
) {
    end_fault_phase(world).await;

    if trash != TrashMode::Off && world.with(|world| world.random_bool(0.5)) {
        // Let `keepFor` pass for the whole trash before anything is restored. The scan that then
        // empties the trash must keep the files that the table references but is missing.
        let days = if trash == TrashMode::Default { 8 } else { 2 };
        sleep_days(world, days).await;
        let tasks = json!([
            {"expireSnapshots": {"olderThan": "12h", "allowMissingFiles": true}},
            {"deleteOrphanFiles": {"allowMissingFiles": true}},
        ]);
        maintainers[1].run(tasks).await;
    }

    // Some open commits cannot safely be sent again. Only a later commit to the same table settles
    // them, so commit to the source and to the replica.
    writer.write(WriteKind::Append).await;
    let tasks = json!([{"restoreFiles": {}}, copy_task()]);
    maintainers[0].run(tasks).await;

    world.with(|world| world.drop_some_neighbours());
    if world.with(|world| world.oracle.has_disconnected_history) {
        delete_disconnected_history(&mut maintainers[0], world, trash).await;
    }
    if world.is_delta() && world.with(|world| world.random_bool(0.5)) {
        vacuum_with_damaged_log(&mut maintainers[0], writer, trash).await;
    }

    for (round, days) in DAYS_AFTER_RECOVERY_ROUND.into_iter().enumerate() {
        if world.has_violation() {
            return;
        }
        let maintainer = &mut maintainers[round % 2];
        let result = run_recovery_round(maintainer, trash, world.is_delta()).await;
        world.with(|world| world.record_check(result));
        if round == NEIGHBOUR_RESTORE_ROUND {
            restore_neighbour_files(&mut maintainers[0], world).await;
        }
        sleep_days(world, days).await;
    }
    world.with(|world| {
        world.record_check(world.commits.check_reported_statuses());
        world.record_check(world.check_final_state());
    });
}

/// Resolves the maintainer's commits, and then runs every task.
async fn run_recovery_round(
    maintainer: &mut Maintainer,
    trash: TrashMode,
    is_delta: bool,
) -> CheckResult {
    let abandon = resolve_commits(maintainer).await?;
    let tasks = json!([
        abandon,
        {"restoreFiles": {}},
        committing_task(json!({"olderThan": "12h"}), is_delta),
        {"checkpointLog": {}},
        orphan_scan_task(trash, is_delta),
        copy_task(),
    ]);
    run_without_failure(maintainer, tasks).await
}

/// Resolves the maintainer's commits. There are no faults, so none may stay open. Returns the task
/// with which an administrator would abandon those whose outcome can never be proved.
pub async fn resolve_commits(maintainer: &mut Maintainer) -> Result<Value, String> {
    maintainer.run(json!([{"resolveCommits": {}}])).await;
    if let Some(commit) = maintainer.open_commit() {
        return Err(format!("The commit {} was never settled.", commit.id));
    }
    let unprovable_ids: Vec<&str> = maintainer
        .unsettled
        .iter()
        .map(|commit| commit.id.as_str())
        .collect();
    Ok(json!({"resolveCommits": {"abandon": unprovable_ids}}))
}

/// Executes a run of the recovery phase, in which no task may fail.
pub async fn run_without_failure(maintainer: &mut Maintainer, tasks: Value) -> CheckResult {
    match maintainer.run(tasks).await.unwrap().failure {
        Some(failure) => Err(format!("A run failed in the recovery phase. {failure}")),
        None => Ok(()),
    }
}

/// Restores the files that neighbours are missing. As an administrator would, it names each trash
/// location that holds one of them.
async fn restore_neighbour_files(maintainer: &mut Maintainer, world: &SharedWorld) {
    let trash_locations: BTreeSet<String> = world.with(|world| {
        let copies = world
            .missing_neighbour_files()
            .into_iter()
            .filter_map(|missing| world.find_in_trash(missing.file));
        // The location of a copy is `<trash location>/<batch>/<number>`.
        copies
            .map(|copy| copy.rsplitn(3, '/').last().unwrap().to_owned())
            .collect()
    });
    for location in trash_locations {
        let tasks = json!([{"restoreFiles": {"trashLocation": location}}]);
        maintainer.run(tasks).await;
    }
}

/// Runs one orphan scan with `ignoreTableUuids`, which is the remedy that the product suggests.
///
/// A scan keeps the metadata files that it cannot connect to the table's history, because another
/// catalog may be using them. Only an administrator can tell it that they are abandoned.
pub async fn delete_disconnected_history(
    maintainer: &mut Maintainer,
    world: &SharedWorld,
    trash: TrashMode,
) {
    sleep_days(world, 2).await;
    let mut scan = orphan_scan_task(trash, world.is_delta());
    let uuid = world.with(|world| world.table(Side::Source).metadata["table-uuid"].clone());
    scan["deleteOrphanFiles"]["ignoreTableUuids"] = json!([uuid]);
    // A commit whose outcome cannot be proved fails `resolveCommits`, but must not prevent the scan.
    maintainer.run(json!([{"resolveCommits": {}}])).await;
    maintainer.run(json!([scan])).await;
}

/// Maintains a Delta table while its log omits a live file, and then repairs the log. The oracle
/// reports a violation if the vacuum deletes that file, or if a new checkpoint omits it too.
async fn vacuum_with_damaged_log(maintainer: &mut Maintainer, writer: &Writer, trash: TrashMode) {
    let world = &writer.world;
    let Some(damaged_file) = world.with(|world| damage::drop_add_action(world, writer)) else {
        return;
    };
    sleep_days(world, 2).await;
    let scan = orphan_scan_task(trash, world.is_delta());
    maintainer.run(json!([scan, {"checkpointLog": {}}])).await;
    world.with(|world| damaged_file.repair(world));
}
