//! One seed: days of writes, maintenance and faults, and then days of calm.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use super::delta::{self, damage};
use super::maintainer::{Maintainer, copy_task};
use super::neighbours;
use super::world::{Shared, Side};
use super::writer::{Write, Writer};

const STORM: Duration = Duration::from_hours(60);
/// Longer than a writer is ever overdue.
const KEEP_FOR: &str = "30h";
const RETENTION_MINUTES: [u64; 3] = [1, 180, 720];
/// The days after each round of calm. They outlast a staged snapshot, and then the default trash.
const CALM_DAYS: [u64; 5] = [2, 31, 8, 8, 8];
const DAY_MINUTES: u64 = 24 * 60;

#[derive(Clone, Copy, PartialEq)]
enum Trash {
    Off,
    Short,
    /// The task does not mention the trash.
    Default,
}

pub fn storm_goes_on(world: &Shared) -> bool {
    world.with(|world| world.violation.is_none() && world.clock.elapsed() < STORM)
}

fn clean_task(trash: Trash, is_delta: bool) -> Value {
    let trash = match trash {
        Trash::Off => json!({"keepFor": "0s"}),
        Trash::Short => json!({"keepFor": KEEP_FOR}),
        Trash::Default => Value::Null,
    };
    json!({"deleteOrphanFiles": {"olderThan": (!is_delta).then_some("24h"), "trash": trash}})
}

async fn wait_days(world: &Shared, days: u64) {
    world.wait(days * DAY_MINUTES..days * DAY_MINUTES + 1).await;
}

/// What changes the table itself.
fn change_task(expiry: Value, is_delta: bool) -> Value {
    if is_delta {
        json!({"enableRowTracking": {"maxFilesPerCommit": 2}})
    } else {
        json!({"expireSnapshots": expiry})
    }
}

async fn write(writer: &Writer, writes: &[Write]) {
    while storm_goes_on(&writer.world) {
        writer
            .write(writer.world.with(|world| world.pick(writes).unwrap()))
            .await;
        // Some in quick succession, and some long apart.
        let pause = writer
            .world
            .with(|world| world.pick(&[1, 20, 500]).unwrap());
        writer.world.wait(0..pause).await;
    }
}

async fn maintain(maintainer: &mut Maintainer, world: &Shared, trash: Trash) {
    while storm_goes_on(world) {
        let is_resolving = maintainer.unsettled.iter().any(|known| known.can_land)
            && world.with(|world| world.chance(0.6));
        let tasks = world.with(|world| {
            let minutes = world.pick(&RETENTION_MINUTES).unwrap().max(world.oracle.shortest_retention.as_secs() / 60);
            let expiry = json!({"olderThan": format!("{minutes}m"), "retainLast": world.pick(&[1, 1, 3]), "allowShortRetention": true});
            let change = change_task(expiry, world.delta.is_some());
            let restore = json!({"restoreFiles": {"trashLocation": world.pick(&maintainer.trashes).filter(|_| world.chance(0.3))}});
            let (clean, copy) = (clean_task(trash, world.delta.is_some()), copy_task());
            let choices =
                [json!([change]), json!([clean]), json!([copy]), json!([restore]), json!([change, copy]), json!([change, clean, copy])];
            if is_resolving { json!([{"resolveCommits": {}}]) } else { world.pick(&choices).unwrap() }
        });
        maintainer.run(tasks).await;
        let pause = world.with(|world| world.pick(&[1, 60, 500]).unwrap());
        world.wait(0..pause).await;
    }
}

/// Nothing may fail now, once what can never be proved has been written off as a person would.
async fn catch_up(maintainer: &mut Maintainer, trash: Trash, is_delta: bool) -> Result<(), String> {
    maintainer.run(json!([{"resolveCommits": {}}])).await;
    if let Some(open) = maintainer.unsettled.iter().find(|known| known.can_land) {
        return Err(format!("the commit {} was never settled", open.id));
    }
    let abandon: Vec<&str> = maintainer
        .unsettled
        .iter()
        .map(|known| known.id.as_str())
        .collect();
    let tasks = json!([
        {"resolveCommits": {"abandon": abandon}},
        {"restoreFiles": {}},
        change_task(json!({"olderThan": "12h"}), is_delta),
        clean_task(trash, is_delta),
        copy_task(),
    ]);
    match maintainer.run(tasks).await.unwrap().failure {
        Some(failure) => Err(format!("a run fails with no fault: {failure}")),
        None => Ok(()),
    }
}

/// Restores what a neighbour lacks as a person would, by naming the trash that holds it.
async fn restore_for_neighbours(maintainer: &mut Maintainer, world: &Shared) {
    let trashes: BTreeSet<String> = world.with(|world| {
        let copies = world
            .lacked_by_neighbours()
            .into_iter()
            .filter_map(|(_, file)| world.copy_in_trash(file));
        // A copy is at `<the run's trash>/<batch>/<number>`.
        copies
            .map(|copy| copy.rsplitn(3, '/').last().unwrap().to_owned())
            .collect()
    });
    for trash in trashes {
        maintainer
            .run(json!([{"restoreFiles": {"trashLocation": trash}}]))
            .await;
    }
}

/// Nothing shows a scan that a fork, or a history behind a gap, is abandoned. A person says so, as the run advises.
async fn give_up_other_histories(maintainer: &mut Maintainer, world: &Shared, trash: Trash) {
    wait_days(world, 2).await;
    let mut clean = clean_task(trash, false);
    let uuid = world.with(|world| world.table(Side::Source).metadata["table-uuid"].clone());
    clean["deleteOrphanFiles"]["ignoreTableUuids"] = json!([uuid]);
    maintainer.run(json!([{"resolveCommits": {}}, clean])).await;
}

/// Vacuums while the log has lost a live file, and then repairs the log.
async fn vacuum_damaged_log(maintainer: &mut Maintainer, writer: &Writer, trash: Trash) {
    let world = &writer.world;
    let Some(damage) = world.with(|world| damage::lose_a_file(world, writer)) else {
        return;
    };
    wait_days(world, 2).await;
    maintainer.run(json!([clean_task(trash, true)])).await;
    world.with(|world| damage.repair(world));
}

async fn calm(world: &Shared, writer: &Writer, maintainers: &mut [Maintainer; 2], trash: Trash) {
    world.with(|world| {
        world.mischief = 0.0;
        world.note("the faults stop".to_owned());
    });
    world.wait(600..601).await;
    if trash != Trash::Off && world.with(|world| world.chance(0.5)) {
        // Nobody restores until all of the trash is due.
        wait_days(world, if trash == Trash::Default { 8 } else { 2 }).await;
        let tasks = json!([
            {"expireSnapshots": {"olderThan": "12h", "allowMissingFiles": true}},
            {"deleteOrphanFiles": {"allowMissingFiles": true}},
        ]);
        maintainers[1].run(tasks).await;
    }
    // A request that is unsafe to send again is settled by the table's next write.
    writer.write(Write::Append).await;
    maintainers[0]
        .run(json!([{"restoreFiles": {}}, copy_task()]))
        .await;
    world.with(|world| world.drop_some_neighbours());
    if world.with(|world| world.oracle.has_other_history) {
        give_up_other_histories(&mut maintainers[0], world, trash).await;
    }
    if world.is_delta() && world.with(|world| world.chance(0.5)) {
        vacuum_damaged_log(&mut maintainers[0], writer, trash).await;
    }
    for (round, days) in CALM_DAYS.into_iter().enumerate() {
        if world.with(|world| world.violation.is_some()) {
            return;
        }
        let caught_up = catch_up(&mut maintainers[round % 2], trash, world.is_delta()).await;
        world.with(|world| world.require(caught_up));
        // By now, even the default trash has been due.
        if round == 2 {
            restore_for_neighbours(&mut maintainers[0], world).await;
        }
        wait_days(world, days).await;
    }
    world.with(|world| world.require(world.commits.check().and(world.check_nothing_is_left())));
}

pub async fn play(world: &Shared) {
    let trashes = [
        Trash::Off,
        Trash::Off,
        Trash::Short,
        Trash::Short,
        Trash::Default,
    ];
    let trash = world.with(|world| world.pick(&trashes).unwrap());
    let has_trash = trash != Trash::Off;
    let deletes_old_versions = world.with(|world| world.chance(0.3));
    world.with(|world| {
        world.oracle.shortest_retention =
            Duration::from_mins(world.pick(&RETENTION_MINUTES).unwrap())
    });
    let writer = || Writer {
        world: world.clone(),
        deletes_old_versions,
        clock: world.with(|world| world.clock.skewed(&mut world.dice)),
    };
    let mut usual = if world.is_delta() {
        delta::writer::USUAL
    } else {
        Write::USUAL
    }
    .to_vec();
    // A stream holds up much of the expiry, so most seeds have none.
    if !world.is_delta() && world.with(|world| world.chance(0.25)) {
        usual.push(Write::Stream);
    }
    let mut writers = vec![(writer(), usual.as_slice()), (writer(), usual.as_slice())];
    writers.extend(has_trash.then(|| (writer(), [Write::OverdueAppend].as_slice())));
    let mut maintainers = ['a', 'b'].map(|name| Maintainer::new(world, name));
    writers[0].0.create_table();
    // Neighbours keep files that a wrong deletion would otherwise hit, so half of the seeds have none.
    let neighbours = world.with(|world| {
        if world.chance(0.5) {
            neighbours::choose(world, has_trash, deletes_old_versions)
        } else {
            Vec::new()
        }
    });
    tokio::join!(
        join_all(writers.iter().map(|(writer, writes)| write(writer, writes))),
        join_all(
            maintainers
                .iter_mut()
                .map(|maintainer| maintain(maintainer, world, trash))
        ),
        join_all(neighbours.iter().map(|neighbour| neighbour.play(world))),
    );
    if world.with(|world| world.violation.is_none()) {
        calm(world, &writers[0].0, &mut maintainers, trash).await;
    }
}
