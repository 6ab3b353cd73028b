//! Runs the reconciler of one kind, with its queue, log spans, metrics and retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, stream};
use kube::runtime::controller::{Action, Config, Controller};
use kube::runtime::reflector::ObjectRef;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, field};

use super::context::Context;
use super::metrics::ReconcileResult;
use super::reconciler::{self, Reconciler};

/// The limit for each kind. It is high because a reconcile mostly waits, and the waits of one
/// namespace must not delay the others.
const CONCURRENT_RECONCILES: u16 = 64;
/// A conflict means that the cache was stale, and the newer version is about to arrive.
const RETRY_AFTER_CONFLICT: Duration = Duration::from_secs(1);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(10);

/// Reconciles each resource that arrives on `queue`, until `stop` is cancelled.
pub async fn run<K: Reconciler>(
    queue: UnboundedReceiver<ObjectRef<K>>,
    context: &Arc<Context>,
    stop: &CancellationToken,
) {
    let reconcile_in_span = |resource: Arc<K>, context: Arc<Context>| {
        let span = span_for(resource.as_ref());
        reconcile(resource, context).instrument(span)
    };
    let retry = |_: Arc<K>, error: &kube::Error, _: Arc<Context>| {
        if is_conflict(error) {
            Action::requeue(RETRY_AFTER_CONFLICT)
        } else {
            Action::requeue(RETRY_AFTER_ERROR)
        }
    };
    let store = K::mirror(&context.cache).store.clone();
    Controller::for_stream(stream::pending::<Result<K, _>>(), store)
        .reconcile_on(queue)
        .with_config(Config::default().concurrency(CONCURRENT_RECONCILES))
        .graceful_shutdown_on(stop.clone().cancelled_owned())
        .run(reconcile_in_span, retry, context.clone())
        .for_each(async |_| ())
        .await;
}

fn span_for<K: Reconciler>(resource: &K) -> Span {
    // The span has the highest level, so that it stays on when the log filter shows only warnings.
    let span = tracing::error_span!(
        "reconcile",
        kind = %K::kind(&()),
        namespace = resource.meta().namespace.as_deref(),
        name = resource.meta().name.as_deref(),
        table = field::Empty,
        run = field::Empty,
    );
    resource.record_span_fields(&span);
    span
}

async fn reconcile<K: Reconciler>(resource: Arc<K>, context: Arc<Context>) -> kube::Result<Action> {
    if resource.meta().deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let started = Instant::now();
    let outcome = reconciler::reconcile(resource, &context).await;
    let result = match &outcome {
        Ok(_) => ReconcileResult::Ok,
        Err(error) if is_conflict(error) => ReconcileResult::Conflict,
        Err(error) => {
            tracing::warn!(%error, "The reconcile failed, and will be retried.");
            ReconcileResult::Error
        }
    };
    let metrics = &context.metrics;
    metrics.record_reconcile(&K::kind(&()), result, started.elapsed());
    outcome
}

fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_conflict())
}
