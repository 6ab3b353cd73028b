//! The course of a seed in which maintainers compact a Delta table and maintain its log.

use futures::future::join_all;
use serde_json::{Value, json};

use super::{Cleanup, Lull, WRITES_PER_WRITER, compaction_task, run_maintainer, short_scan_task};
use crate::simulation::delta::row_writer::DeltaRowWrite;
use crate::simulation::maintainer::Maintainer;
use crate::simulation::scenario::{self, TrashMode, sleep_days};
use crate::simulation::world::{CheckResult, SharedWorld, World};
use crate::simulation::writer::Writer;

/// A kind that is listed twice is twice as likely.
const WORKLOAD: [DeltaRowWrite; 10] = [
    DeltaRowWrite::Append,
    DeltaRowWrite::Append,
    DeltaRowWrite::Append,
    DeltaRowWrite::Append,
    DeltaRowWrite::DeleteByVector,
    DeltaRowWrite::DeleteByVector,
    DeltaRowWrite::DeleteByVector,
    DeltaRowWrite::CopyOnWrite,
    DeltaRowWrite::SetProperty,
    DeltaRowWrite::Checkpoint,
];

pub async fn run(world: &SharedWorld) {
    let deletes_old_versions = world.with(|world| world.random_bool(0.3));
    let writers = [(); 2].map(|()| Writer::new(world, deletes_old_versions));
    let mut maintainers = ['a', 'b'].map(|name| Maintainer::new(world, name));
    let [first_writer, _] = &writers;
    world.with(|world| {
        let has_row_tracking = world.random_bool(0.5);
        first_writer.create_delta_table_for_rows(world, has_row_tracking);
        first_writer.write_delta_rows(world, DeltaRowWrite::Append);
        first_writer.write_delta_rows(world, DeltaRowWrite::Append);
    });

    let lull = Lull::default();
    let writer_loops = writers.iter().map(|writer| run_writer(writer, &lull));
    let maintainer_loops = maintainers
        .iter_mut()
        .map(|maintainer| run_maintainer(maintainer, world, &choose_tasks, &lull));
    tokio::join!(join_all(writer_loops), join_all(maintainer_loops));
    if !world.has_violation() {
        let result = run_recovery_phase(world, first_writer, &mut maintainers).await;
        world.with(|world| world.record_check(result));
    }
}

async fn run_writer(writer: &Writer, lull: &Lull) {
    let world = &writer.world;
    for _ in 0..WRITES_PER_WRITER {
        lull.wait_for_end().await;
        let max_minutes = world.with(|world| {
            let kind = world.choose(&WORKLOAD).unwrap();
            writer.write_delta_rows(world, kind);
            world.choose(&[1, 10, 40]).unwrap()
        });
        world.sleep_minutes(0..max_minutes).await;
    }
}

fn choose_tasks(world: &mut World, maintainer: &Maintainer) -> Vec<Value> {
    let compaction = compaction_task(world);
    let checkpoint = json!({"checkpointLog": {}});
    let scan = short_scan_task(world, maintainer, Cleanup::FullScans);
    let choices = [
        vec![compaction.clone()],
        vec![compaction.clone()],
        vec![compaction.clone()],
        vec![compaction.clone(), checkpoint.clone()],
        vec![json!({"enableRowTracking": {}}), compaction],
        vec![checkpoint, scan.clone()],
        vec![scan],
    ];
    world.choose(&choices).unwrap()
}

/// Stops the faults, compacts the table, and removes all garbage. No run may fail.
async fn run_recovery_phase(
    world: &SharedWorld,
    writer: &Writer,
    maintainers: &mut [Maintainer; 2],
) -> CheckResult {
    scenario::end_fault_phase(world).await;
    world.with(|world| writer.write_delta_rows(world, DeltaRowWrite::Append));
    for maintainer in maintainers.iter_mut() {
        let abandon = scenario::resolve_commits(maintainer).await?;
        scenario::run_without_failure(maintainer, json!([abandon])).await?;
    }
    let [maintainer, _] = maintainers;
    let compaction = json!([{"rewriteDataFiles": {"rewriteAll": true}}]);
    scenario::run_without_failure(maintainer, compaction).await?;
    // The records of the pending writes of lost runs expire during this time.
    sleep_days(world, 2).await;
    let scan = scenario::orphan_scan_task(TrashMode::Off, true);
    scenario::run_without_failure(maintainer, json!([{"checkpointLog": {}}, scan])).await?;
    world.with(|world| {
        world.commits.check_reported_statuses()?;
        world.check_compacted_delta_state()
    })
}
