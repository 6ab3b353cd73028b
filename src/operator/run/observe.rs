//! Makes the observations for a run's decisions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::admission::{ClaimWait, TableUsers};
use super::claims::{self, CatalogClaims, NamespaceClaims};
use super::cleanup::JobWithPods;
use super::monitor::Worker;
use super::outcome::CommitRecords;
use super::shards::{self, ShardsState};
use super::start::StartInputs;
use super::target::Target;
use super::{Observed, Step};
use crate::api::protocol::Stage;
use crate::api::{MaintenanceRun, Table};
use crate::operator::cache::Cache;
use crate::operator::context::Context;
use crate::operator::mirror::Group;
use crate::operator::{commits, launch, workers};

pub async fn observe(
    run: &MaintenanceRun,
    step: Step,
    context: &Context,
) -> kube::Result<Observed> {
    let cache = &context.cache;
    Ok(match step {
        Step::CheckTable => Observed::Table {
            target: read_target(run, cache),
            users: TableUsers {
                runs: cache.runs_on(run, &run.spec.table_ref.name),
                pods: cache.pods.in_namespace(run),
                listings: read_listings(run, cache),
            },
        },
        Step::CheckSurveys(table) => Observed::Surveys(read_claim_wait(run, table, context)),
        Step::RequestSlot => Observed::Slot(context.gate.request_slot(run)),
        Step::FindJob { deadline } => {
            match workers::find_job(context, run, &shards::job_name(run)).await? {
                Some(job) => Observed::Job {
                    pod: cache.pod_of(&job),
                    is_paused: cache.is_paused(run),
                    job,
                    deadline,
                },
                None => Observed::NoJob {
                    target: read_target(run, cache),
                    deadline,
                },
            }
        }
        Step::PrepareJob { deadline } => {
            context.gate.wait_for_start_rate().await;
            Observed::StartInputs(read_start_inputs(run, deadline, context).await?)
        }
        Step::CreateJob(job) => {
            Observed::Launched(launch::launch(context, run, job.request(run)).await?)
        }
        Step::CheckWorker { job, deadline } => {
            Observed::Worker(read_worker(run, &job, deadline, context).await?)
        }
        Step::Finish(ending) => Observed::Ending(ending, read_commit_records(run, context).await?),
        Step::CleanUp => {
            let mut leftovers = Vec::new();
            for job in cache.jobs_of(run) {
                let pods = workers::list_pods(context, &job).await?;
                leftovers.push(JobWithPods { job, pods });
            }
            Observed::Leftovers(leftovers, cache.tables.get(run, &run.spec.table_ref.name))
        }
    })
}

fn read_target(run: &MaintenanceRun, cache: &Cache) -> Target {
    let table = cache.tables.get(run, &run.spec.table_ref.name);
    let mut catalogs = BTreeMap::new();
    if let Some(table) = &table {
        let mut references = commits::additional_catalogs(run, table);
        references.push(table.spec.catalog_ref.clone());
        for reference in references {
            if let Some(catalog) = cache.catalogs.get(run, &reference.name) {
                catalogs.insert(reference.name, catalog);
            }
        }
    }
    Target { table, catalogs }
}

fn read_claim_wait(run: &MaintenanceRun, table: Arc<Table>, context: &Context) -> ClaimWait {
    ClaimWait {
        table,
        claims: read_claims(run, context),
        elapsed: context.claim_waits.elapsed(run),
    }
}

fn read_claims(run: &MaintenanceRun, context: &Context) -> NamespaceClaims {
    let cache = &context.cache;
    // A Catalog's claims are saved before its status. Reading them in the opposite order ensures
    // that the claims are at least as new as the status that describes them.
    let mut catalogs = Vec::new();
    for catalog in cache.catalogs.in_namespace(run) {
        let sets = cache.claim_sets_of(&catalog);
        catalogs.push(CatalogClaims {
            tables: cache.tables_of(&catalog),
            stored_claims: sets.iter().map(|set| set.spec.claims.len()).sum(),
            catalog,
        });
    }
    let names: HashSet<String> = catalogs
        .iter()
        .map(|entry| entry.catalog.name_any())
        .collect();
    let mut tables = cache.tables.in_namespace(run).into_iter();
    NamespaceClaims {
        index: context.claim_indexes.get(run, cache),
        table_without_catalog: tables.find(|table| !names.contains(&table.spec.catalog_ref.name)),
        catalogs,
    }
}

async fn read_start_inputs(
    run: &MaintenanceRun,
    deadline: Time,
    context: &Context,
) -> kube::Result<StartInputs> {
    let target = read_target(run, &context.cache);
    let is_latest = context.is_latest(run).await?;
    let claims = match &target.table {
        Some(table) if claims::deletes_files(run, table) => Some(read_claims(run, context)),
        _ => None,
    };
    Ok(StartInputs {
        target,
        is_latest,
        claims,
        deadline,
    })
}

fn read_listings(run: &MaintenanceRun, cache: &Cache) -> Vec<Arc<MaintenanceRun>> {
    if !run.spec.is_listing() {
        return Vec::new();
    }
    [Group::Waiting, Group::Started]
        .into_iter()
        .flat_map(|group| cache.runs.group_in_namespace(run, group))
        .filter(|other| other.spec.is_listing())
        .collect()
}

async fn read_worker(
    run: &MaintenanceRun,
    job: &Job,
    deadline: Time,
    context: &Context,
) -> kube::Result<Worker> {
    let target = read_target(run, &context.cache);
    let cancellation = target
        .cancellation(run)
        .or_else(|| target.cancellation_after_replacement(job));
    if !matches!(shards::stage(run), Stage::Work { .. }) {
        let pod = workers::find_pod(context, job).await?;
        return Ok(Worker {
            state: workers::read_state(context, job, pod.as_deref()).await?,
            completed_shards: None,
            cancellation,
            deadline,
        });
    }
    let pods = workers::list_pods(context, job).await?;
    let shards = shards::combine(job, &pods);
    let state = match shards.state {
        ShardsState::Known(state) => state,
        ShardsState::Pending(pod) => workers::read_state(context, job, pod).await?,
    };
    Ok(Worker {
        state,
        completed_shards: Some(shards.completed),
        cancellation,
        deadline,
    })
}

async fn read_commit_records(
    run: &MaintenanceRun,
    context: &Context,
) -> kube::Result<CommitRecords> {
    let is_latest = context.is_latest(run).await?;
    let table = context.cache.tables.get(run, &run.spec.table_ref.name);
    let mut runs = HashMap::new();
    for commit in table.as_deref().map_or(&[][..], commits::unsettled_commits) {
        // The cache does not hold a run that its Table has recorded.
        if let Some(name) = &commit.run_name
            && let Some(earlier) = context.api::<MaintenanceRun>(run).get_opt(name).await?
            && earlier.metadata.uid.as_ref() == Some(&commit.id)
        {
            runs.insert(commit.id.clone(), Arc::new(earlier));
        }
    }
    Ok(CommitRecords {
        is_latest,
        table,
        runs,
    })
}
