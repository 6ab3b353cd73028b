//! The operator, which has one controller for each kind of resource.
//!
//! The operator reads no Secret and opens no catalog or bucket. All such work runs in a Job.
//! [`reconciler`] describes the structure that the controllers share.

mod cache;
mod catalog;
mod commits;
mod context;
mod controller;
mod diagnosis;
mod endpoints;
mod events;
mod gate;
mod job;
mod launch;
mod managed;
mod metrics;
mod mirror;
mod ownership;
mod policy;
mod policy_index;
mod reconciler;
mod resources;
mod run;
mod run_summary;
mod table;
#[cfg(test)]
mod tests;
mod triggers;
mod watches;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::Client;
use kube_lease_manager::LeaseManagerBuilder;
use tokio_util::sync::CancellationToken;

use self::context::Context;
use self::events::EventPublisher;
use self::gate::Gate;
pub use self::gate::Limits;
pub use self::job::WorkerDefaults;
use self::metrics::Metrics;

const LEASE_SECONDS: u64 = 15;
/// The leader renews its Lease this long before the Lease expires.
const LEASE_GRACE_SECONDS: u64 = 10;
const LEASE_RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Options {
    /// The only namespace to watch. If it is `None`, the operator watches all namespaces.
    pub namespace: Option<String>,
    /// The name of the Lease for leader election, which is in the operator's own namespace.
    pub lease_name: String,
    /// The name of this replica in the Lease and in Events.
    pub identity: String,
    pub probe_address: SocketAddr,
    pub metrics_address: SocketAddr,
    pub limits: Limits,
    pub worker: WorkerDefaults,
}

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error("The operator cannot reach Kubernetes: {0}")]
    Kubernetes(#[from] kube::Error),
    #[error("The operator cannot listen on --probe-address or --metrics-address: {0}")]
    Listen(#[from] std::io::Error),
    #[error("The operator cannot use its Lease: {0}")]
    Lease(#[from] kube_lease_manager::LeaseManagerError),
    #[error("Another replica of the operator took over the Lease.")]
    LeaseLost,
}

/// Runs the operator until `stop` is cancelled.
///
/// Jobs keep running without an operator. The next leader finds them through their resources.
pub async fn run(options: Options, stop: CancellationToken) -> Result<(), OperatorError> {
    let is_ready = Arc::new(AtomicBool::new(false));
    endpoints::serve_probes(options.probe_address, is_ready.clone()).await?;
    let client = Client::try_default().await?;
    let (triggers, queues) = triggers::channels();
    let cache = watches::start(&client, options.namespace.as_deref(), &triggers);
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
    // A standby reports ready too. Otherwise a rollout would wait forever, because the old leader
    // is not stopped until its replacement is ready.
    is_ready.store(true, Ordering::Relaxed);

    let (mut is_leader, lease_task) = lease.watch().await;
    let was_elected = stop
        .run_until_cancelled(is_leader.wait_for(|is_leader| *is_leader))
        .await
        .is_some_and(|election| election.is_ok());
    if was_elected {
        tracing::info!(identity = options.identity, "This replica is the leader.");
        triggers.start(&cache);
        metrics.mark_as_leader();
        let context = Arc::new(Context {
            events: EventPublisher::new(client.clone(), options.identity),
            gate: Gate::new(options.limits, cache.clone(), triggers.clone()),
            client,
            metrics,
            cache,
            worker_defaults: options.worker,
            triggers,
            claim_indexes: Default::default(),
            policy_indexes: Default::default(),
            survey_requests: Default::default(),
            claim_waits: Default::default(),
        });
        let controllers = async {
            tokio::join!(
                controller::run(queues.catalogs, &context, &stop),
                controller::run(queues.tables, &context, &stop),
                controller::run(queues.policies, &context, &stop),
                controller::run(queues.cluster_policies, &context, &stop),
                controller::run(queues.runs, &context, &stop),
            )
        };
        tokio::select! {
            _ = controllers => {}
            () = context.gate.keep_dispatching() => {}
            _ = is_leader.wait_for(|is_leader| !*is_leader) => return Err(OperatorError::LeaseLost),
        }
    }
    // Dropping the receiver releases the Lease, so the next leader need not wait for it to expire.
    drop(is_leader);
    _ = tokio::time::timeout(LEASE_RELEASE_TIMEOUT, lease_task).await;
    tracing::info!("The operator has stopped.");
    Ok(())
}
