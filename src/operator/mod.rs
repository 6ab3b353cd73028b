//! The controllers. They read no Secret and open no catalog or bucket: all such work runs in a Job.

mod cache;
mod catalog;
mod commits;
mod context;
mod diagnosis;
mod discovery;
mod endpoints;
mod gate;
mod job;
mod launch;
mod metrics;
mod mirror;
mod ownership;
mod pause;
mod policy;
mod replicas;
mod round;
mod run;
mod shards;
mod table;
mod triggers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, stream};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::{Client, ResourceExt};
use kube_lease_manager::LeaseManagerBuilder;
use tokio_util::sync::CancellationToken;

use self::cache::Cache;
use self::context::{Context, Managed};
use self::gate::Gate;
pub use self::gate::Limits;
pub use self::job::WorkerDefaults;
use self::metrics::Metrics;

const LEASE_SECONDS: u64 = 15;
/// The leader renews this long before its lease ends.
const LEASE_GRACE_SECONDS: u64 = 10;
/// For each kind. Most of a pass is spent waiting, and one namespace's wait must not hold up the others.
const CONCURRENT_RECONCILES: u16 = 64;

pub struct Options {
    /// The only namespace to watch; without it, all.
    pub namespace: Option<String>,
    /// In the operator's own namespace.
    pub lease_name: String,
    pub identity: String,
    pub probe_address: SocketAddr,
    pub metrics_address: SocketAddr,
    pub limits: Limits,
    pub worker: WorkerDefaults,
}

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error("cannot reach Kubernetes: {0}")]
    Kubernetes(#[from] kube::Error),
    #[error("cannot listen on --probe-address or --metrics-address: {0}")]
    Listen(#[from] std::io::Error),
    #[error("cannot use the Lease: {0}")]
    Lease(#[from] kube_lease_manager::LeaseManagerError),
    #[error("another replica took the Lease")]
    LeaseLost,
}

/// Runs until `stop`. Jobs go on without an operator, and the next leader takes them up from their resources.
pub async fn run(options: Options, stop: CancellationToken) -> Result<(), OperatorError> {
    let ready = Arc::new(AtomicBool::new(false));
    endpoints::serve_probes(options.probe_address, ready.clone()).await?;
    let client = Client::try_default().await?;
    let (triggers, queues) = triggers::channels();
    let cache = Cache::watch(&client, options.namespace.as_deref(), &triggers);
    let metrics = Arc::new(Metrics::new());
    endpoints::serve_metrics(options.metrics_address, metrics.clone(), cache.clone()).await?;
    let lease = LeaseManagerBuilder::new(client.clone(), &options.lease_name)
        .with_namespace(client.default_namespace())
        .with_identity(&options.identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(LEASE_GRACE_SECONDS)
        .build()
        .await?;
    if stop.run_until_cancelled(cache.synced()).await.is_none() {
        return Ok(());
    }
    // A standby is ready too, or a rollout would wait for ever on the old leader.
    ready.store(true, Ordering::Relaxed);

    let (mut is_leader, lease_task) = lease.watch().await;
    if stop
        .run_until_cancelled(is_leader.wait_for(|leads| *leads))
        .await
        .is_some_and(|won| won.is_ok())
    {
        tracing::info!(identity = options.identity, "leading");
        triggers.start(&cache);
        metrics.lead();
        let gate = Gate::new(options.limits, cache.clone(), triggers.clone());
        let context = Arc::new(Context::new(
            client,
            cache,
            gate,
            triggers,
            metrics,
            options.worker,
            options.identity,
        ));
        let controllers = async {
            tokio::join!(
                control(queues.catalogs, catalog::reconcile, &context, &stop),
                control(queues.tables, table::reconcile, &context, &stop),
                control(queues.policies, policy::reconcile, &context, &stop),
                control(queues.runs, run::reconcile, &context, &stop),
            )
        };
        tokio::select! {
            _ = controllers => {}
            () = context.gate.keep_dispatching() => {}
            _ = is_leader.wait_for(|leads| !*leads) => return Err(OperatorError::LeaseLost),
        }
    }
    // Dropping the receiver releases the Lease, so that the next leader need not wait it out.
    drop(is_leader);
    _ = tokio::time::timeout(Duration::from_secs(5), lease_task).await;
    tracing::info!("stopped");
    Ok(())
}

async fn control<K: Managed, F>(
    queue: UnboundedReceiver<ObjectRef<K>>,
    reconcile: fn(Arc<K>, Arc<Context>) -> F,
    context: &Arc<Context>,
    stop: &CancellationToken,
) where
    F: Future<Output = kube::Result<Action>> + Send + 'static,
{
    let retry = |object: Arc<K>, error: &kube::Error, _: Arc<Context>| match error {
        // Our copy was stale, and the newer one is on its way.
        kube::Error::Api(status) if status.is_conflict() => Action::requeue(Duration::from_secs(1)),
        error => {
            let (kind, namespace, name) = (K::kind(&()), object.namespace(), object.name_any());
            tracing::warn!(%kind, namespace, name, %error, "reconcile failed");
            Action::requeue(Duration::from_secs(10))
        }
    };
    let unless_deleted = move |object: Arc<K>, context: Arc<Context>| async move {
        if object.meta().deletion_timestamp.is_some() {
            return Ok(Action::await_change());
        }
        let started = Instant::now();
        let outcome = reconcile(object, context.clone()).await;
        context
            .metrics
            .reconciled(&K::kind(&()), outcome.as_ref().map(drop), started.elapsed());
        outcome
    };
    Controller::for_stream(
        stream::pending::<Result<K, _>>(),
        K::mirror(&context.cache).store.clone(),
    )
    .reconcile_on(queue)
    .with_config(controller::Config::default().concurrency(CONCURRENT_RECONCILES))
    .graceful_shutdown_on(stop.clone().cancelled_owned())
    .run(unless_deleted, retry, context.clone())
    .for_each(async |_| ())
    .await;
}
