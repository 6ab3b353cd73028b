//! Carries commit status from runs to their Table, and starts `resolveCommits` until nothing can still land.

use std::time::Duration;

use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt};

use super::cache::{is_owned_by, named};
use super::context::Context;
use super::launch;
use crate::api::commit::{CommitNews, CommitState};
use crate::api::condition::{self, COMMITTED};
use crate::api::{
    CommitTable, LocalRef, MaintenanceRun, MaintenanceRunSpec, ReplicaTarget, Table, TableStatus,
    Task, UnsettledCommit, names,
};

const SHORTEST_PAUSE_SECONDS: i64 = 5;
const LONGEST_PAUSE_SECONDS: i64 = 3600;
const RESOLVER_TIMEOUT: &str = "15m";
const KEPT_RESOLVERS: usize = 3;

/// Notes on the Table that this run may commit, so that even deleting the run cannot make us forget it.
pub async fn announce(run: &MaintenanceRun, table: &Table, context: &Context) -> kube::Result<()> {
    let (mut status, id) = (
        table.status.clone().unwrap_or_default(),
        run.uid().unwrap_or_default(),
    );
    if !run.spec.may_commit() {
        return Ok(());
    }
    match status
        .committing_run
        .as_mut()
        .filter(|known| known.id == id)
    {
        Some(known)
            if known
                .tables
                .iter()
                .any(|named| named.is_named_by(&table.spec)) =>
        {
            return Ok(());
        }
        // The Table was edited between two Jobs of the run.
        Some(known) => known.tables.push(CommitTable::of(table)),
        None => {
            give_up_on_committer(&mut status, table);
            status.committing_run = Some(unsettled(&id, run, table));
        }
    }
    context.write_status(table, status).await.map(drop)
}

/// The Catalogs that the run needs besides the Table's own: those of its replicas, and for a run that resolves commits,
/// any that the Table named when one of those commits was sent.
pub fn catalogs_in_reach(run: &MaintenanceRun, table: &Table) -> Vec<LocalRef> {
    let replicas = replicas_in_reach(run, table).into_iter();
    let mut catalogs: Vec<LocalRef> = replicas
        .filter_map(|replica| replica.target_catalog_ref)
        .collect();
    if run
        .spec
        .tasks
        .iter()
        .any(|task| task.resolve_commits.is_some())
    {
        let commits = table
            .status
            .iter()
            .flat_map(|status| &status.unsettled_commits);
        let earlier = commits
            .flat_map(|commit| &commit.tables)
            .map(|named| named.catalog_ref.clone());
        catalogs.extend(earlier.filter(|catalog| *catalog != table.spec.catalog_ref));
    }
    catalogs
}

fn replicas_in_reach(run: &MaintenanceRun, table: &Table) -> Vec<ReplicaTarget> {
    run.spec.replicas_in_reach(
        table
            .status
            .as_ref()
            .map_or(&[], |status| &status.unsettled_commits),
    )
}

/// A commit that `run` made, or told of.
fn unsettled(id: &str, run: &MaintenanceRun, table: &Table) -> UnsettledCommit {
    let is_own = run.metadata.uid.as_deref() == Some(id);
    let commit = UnsettledCommit::of(id, &run.spec, is_own, replicas_in_reach(run, table));
    UnsettledCommit {
        run_name: run.metadata.name.clone().filter(|_| is_own),
        tables: vec![CommitTable::of(table)],
        ..commit
    }
}

/// A worker that fell silent may have sent anything.
fn give_up_on_committer(status: &mut TableStatus, table: &Table) {
    if let Some(silent) = status.committing_run.take() {
        take_in(
            status,
            table,
            &CommitNews {
                id: silent.id.clone(),
                state: CommitState::Open,
            },
            silent,
        );
    }
}

fn take_in(status: &mut TableStatus, table: &Table, news: &CommitNews, if_new: UnsettledCommit) {
    let can_land = news.state == CommitState::Open;
    match status
        .unsettled_commits
        .iter_mut()
        .find(|known| known.id == news.id)
    {
        _ if news.state.is_settled() => {
            status.unsettled_commits.retain(|known| known.id != news.id)
        }
        Some(known) if known.can_land == can_land => return,
        Some(known) => known.can_land = can_land,
        None => status.unsettled_commits.push(UnsettledCommit {
            since: condition::now(),
            can_land,
            ..if_new
        }),
    }
    // The latest news stands, unless a commit can still land.
    let open = status.unsettled_commits.iter().find(|known| known.can_land);
    let verdict = open.map_or_else(
        || news.verdict(),
        |open| {
            CommitNews {
                id: open.id.clone(),
                state: CommitState::Open,
            }
            .verdict()
        },
    );
    condition::set(
        &mut status.conditions,
        COMMITTED,
        &verdict,
        table.metadata.generation,
    );
}

/// Called before an ended run's own status is written, so that a crash in between repeats it and loses nothing.
pub async fn hand_over(
    run: &MaintenanceRun,
    news: &[CommitNews],
    context: &Context,
) -> kube::Result<()> {
    let Some(table) = named(&context.cache.tables, run, &run.spec.table_ref.name) else {
        return Ok(());
    };
    let (mut status, own_id) = (
        table.status.clone().unwrap_or_default(),
        run.uid().unwrap_or_default(),
    );
    let announced = status.committing_run.take_if(|known| known.id == own_id);
    for news in news
        .iter()
        .filter(|news| !run.spec.dry_run || !news.state.is_settled())
    {
        let known = status
            .unsettled_commits
            .iter()
            .find(|known| known.id == news.id);
        let earlier =
            known.and_then(|known| named(&context.cache.runs, run, known.run_name.as_ref()?));
        if let Some(earlier) =
            earlier.filter(|earlier| earlier.uid().as_ref() == Some(&news.id) && news.id != own_id)
        {
            let mut earlier_status = earlier.status.clone().unwrap_or_default();
            condition::set(
                &mut earlier_status.conditions,
                COMMITTED,
                &news.verdict(),
                earlier.metadata.generation,
            );
            context
                .write_status(earlier.as_ref(), earlier_status)
                .await?;
        }
        let mut commit = unsettled(&news.id, run, &table);
        if let Some(announced) = &announced {
            commit.tables.clone_from(&announced.tables);
        }
        take_in(&mut status, &table, news, commit);
    }
    context.write_status(table.as_ref(), status).await.map(drop)
}

/// Brings a Table's status up to date with a committing run that has been deleted, and with its own generation.
pub fn refresh(status: &mut TableStatus, table: &Table, context: &Context) {
    let is_deleted = |known: &UnsettledCommit| {
        let run = known
            .run_name
            .as_ref()
            .and_then(|name| named(&context.cache.runs, table, name));
        run.is_none_or(|run| {
            run.uid().as_ref() != Some(&known.id) || run.metadata.deletion_timestamp.is_some()
        })
    };
    if status.committing_run.as_ref().is_some_and(is_deleted) {
        give_up_on_committer(status, table);
    }
    for committed in status
        .conditions
        .iter_mut()
        .filter(|condition| condition.type_ == COMMITTED)
    {
        committed.observed_generation = table.metadata.generation;
    }
}

/// Starts the next `resolveCommits` when it is due. Each pause is as long as the commit has been unknown, so it doubles.
pub async fn resolve_when_due(table: &Table, context: &Context) -> kube::Result<Action> {
    let mut resolvers = context.cache.runs_on(table, &table.name_any());
    resolvers.retain(|run| is_owned_by(run.as_ref(), table));
    resolvers.sort_by_key(|run| std::cmp::Reverse(run.creation_timestamp()));
    for old in resolvers.iter().skip(KEPT_RESOLVERS) {
        context
            .delete::<MaintenanceRun>(table, &old.name_any())
            .await?;
    }
    let open = table
        .status
        .iter()
        .flat_map(|status| &status.unsettled_commits)
        .filter(|known| known.can_land);
    let Some(newest) = open.max_by_key(|known| &known.since) else {
        return Ok(Action::await_change());
    };
    if let Some(last) = resolvers.first() {
        let Some(ended) = last.record() else {
            return Ok(Action::await_change());
        };
        let ended = ended.completion_time.0.as_second();
        let pause = (ended - newest.since.0.as_second())
            .clamp(SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS);
        if let Ok(left @ 1..) = u64::try_from(ended + pause - condition::now().0.as_second()) {
            return Ok(Action::requeue(Duration::from_secs(left)));
        }
    }

    let previous = resolvers
        .first()
        .map(|run| run.name_any())
        .unwrap_or_default();
    let name = names::hashed(
        &format!("{}-resolve", table.name_any()),
        &[&newest.id, &previous],
    );
    let spec = MaintenanceRunSpec {
        table_ref: LocalRef {
            name: table.name_any(),
        },
        tasks: vec![Task {
            resolve_commits: Some(Default::default()),
            ..Default::default()
        }],
        timeout: Some(RESOLVER_TIMEOUT.to_owned()),
        ..Default::default()
    };
    let mut run = MaintenanceRun::new(&name, spec);
    run.metadata.namespace = table.namespace();
    run.metadata.owner_references = table.controller_owner_ref(&()).map(|owner| vec![owner]);
    run.labels_mut().insert(
        names::TABLE_LABEL.to_owned(),
        names::label_value(&table.name_any()),
    );
    launch::create_run(context, table, &run).await?;
    Ok(Action::await_change())
}
