//! The failover scenario: the replica is promoted, the source is demoted and copied to, and then
//! both get their roles back.
//!
//! Its invariant is that no commit of the source is discarded unless `discardCommits` covers it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::maintainer::{Maintainer, copy_task_from};
use super::world::{CheckResult, SharedWorld, Side, World};
use super::writer::{WriteKind, Writer};

pub const REQUIRED_COUNTERS: [&str; 4] = [
    "fail-backs without a discard",
    "fail-backs that discarded commits",
    "fail-backs that were refused",
    "discards that a later commit prevented",
];

const FAILOVERS: usize = 3;
const DIFFERENT_FILE: &str = " already exists, and its content differs";

/// Returns what identifies each commit of a table: its snapshot's id, or its commit file's content.
fn commits(world: &World, side: Side) -> BTreeSet<String> {
    if !world.is_delta() {
        let snapshots = world.table(side).metadata["snapshots"].as_array();
        let ids = snapshots.into_iter().flatten();
        return ids
            .map(|snapshot| snapshot["snapshot-id"].to_string())
            .collect();
    }
    let folder = format!("{}/_delta_log", side.table_location());
    let files = world
        .files_under(&folder)
        .filter(|file| file.ends_with(".json"));
    // A copy maps the bucket in absolute paths, and formats those lines anew.
    let describe = |file: &String| {
        let content = world.content(file).unwrap();
        let actions = serde_json::Deserializer::from_slice(&content).into_iter::<Value>();
        let mut actions = Value::Array(actions.map(Result::unwrap).collect());
        actions.sort_all_objects();
        let actions = actions.to_string().replace(side.bucket(), "");
        format!("{} {actions}", &file[folder.len()..])
    };
    files.map(describe).collect()
}

struct Drill<'a> {
    world: &'a SharedWorld,
    writer: Writer,
    /// Indexed by [`Side`].
    maintainers: [Maintainer; 2],
    fault_rate: f64,
}

impl Drill<'_> {
    fn commits(&self, side: Side) -> BTreeSet<String> {
        self.world.with(|world| commits(world, side))
    }

    /// Appends with this probability, and returns whether a commit has landed.
    async fn maybe_append(&self, probability: f64) -> bool {
        let before = self.commits(Side::Source);
        while self.world.with(|world| world.random_bool(probability)) {
            self.writer.write(WriteKind::Append).await;
        }
        self.commits(Side::Source) != before
    }

    /// Runs a task twice with faults, and then once without. Returns the last run's failure.
    async fn run(&mut self, side: Side, task: Value) -> CheckResult {
        let maintainer = &mut self.maintainers[side as usize];
        self.world.with(|world| world.fault_rate = self.fault_rate);
        for _ in 0..2 {
            maintainer.run(json!([task])).await;
        }
        // Late requests arrive, and frozen workers finish.
        self.world.with(|world| world.fault_rate = 0.0);
        self.world.sleep_minutes(600..601).await;
        loop {
            let summary = maintainer.run(json!([{"resolveCommits": {}}, task])).await;
            let Some(failure) = summary.and_then(|summary| summary.failure) else {
                return Ok(());
            };
            // A copy overwrites no file of a demoted table, not even one that the store damaged
            // during an earlier copy. The user deletes it, as the message says.
            let Some((file, _)) = failure.message.split_once(DIFFERENT_FILE) else {
                return Err(format!(
                    "{task} fails with {}: {}",
                    failure.reason, failure.message
                ));
            };
            self.world.with(|world| world.delete(file));
        }
    }

    async fn switch_roles(&mut self, new_primary: Side, discard_commits: bool) -> CheckResult {
        self.run(new_primary, json!({"promoteReplica": {}})).await?;
        let demotion = json!({"demoteTable": {"discardCommits": discard_commits}});
        self.run(new_primary.other(), demotion).await
    }

    /// Returns whether the tables can go through another failover afterwards.
    async fn fail_over_and_back(&mut self) -> Result<bool, String> {
        self.writer.write(WriteKind::Append).await;
        self.maybe_append(0.6).await;
        self.run(Side::Source, copy_task_from(Side::Source)).await?;
        let has_earlier_commits = self.maybe_append(0.45).await;
        let may_discard = self.world.with(|world| world.random_bool(0.6));
        self.switch_roles(Side::Replica, may_discard).await?;
        let has_later_commits = self.maybe_append(0.25).await;

        let before = self.commits(Side::Source);
        let discards = has_earlier_commits && may_discard && !has_later_commits;
        self.world.with(|world| world.suspends_oracle = discards);
        let copied = self.run(Side::Replica, copy_task_from(Side::Replica)).await;
        self.world.with(|world| world.suspends_oracle = false);
        let after = self.commits(Side::Source);
        let count = |event| self.world.with(|world| world.count(event));
        if discards {
            copied?;
            if !after.is_subset(&before)
                || after == before
                || !self.commits(Side::Replica).is_subset(&after)
            {
                return Err("The source differs from the table that was copied to it.".to_owned());
            }
            count("fail-backs that discarded commits");
            return Ok(false);
        }
        if !before.is_subset(&after) {
            return Err("A copy discarded a commit, although nothing allowed that.".to_owned());
        }
        if has_earlier_commits || has_later_commits {
            if !copied.is_err_and(|failure| failure.contains("TargetDiverged")) {
                return Err("A copy to a table with commits of its own was not refused.".to_owned());
            }
            count(if may_discard {
                "discards that a later commit prevented"
            } else {
                "fail-backs that were refused"
            });
        } else {
            copied?;
            count("fail-backs without a discard");
        }
        self.switch_roles(Side::Source, false).await?;
        Ok(true)
    }
}

/// Runs one seed to its end. A violation is left in [`World::violation`].
pub async fn run(world: &SharedWorld) {
    let mut maintainers = ['a', 'b'].map(|name| Maintainer::new(world, name));
    maintainers[1].side = Side::Replica;
    let mut drill = Drill {
        world,
        writer: Writer::new(world, false),
        maintainers,
        fault_rate: world.with(|world| std::mem::take(&mut world.fault_rate)),
    };
    drill.writer.create_table();
    for _ in 0..FAILOVERS {
        match drill.fail_over_and_back().await {
            Ok(true) if !world.has_violation() => {}
            Ok(_) => return,
            Err(violation) => return world.with(|world| world.record_violation(violation)),
        }
    }
}
