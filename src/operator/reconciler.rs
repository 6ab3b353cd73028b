//! The structure that all reconcilers share: observe, decide, apply.
//!
//! A reconcile consists of one or more steps, and each step has three parts:
//!
//! 1. `observe` collects what the step needs from the cache or the API server. Some steps make a
//!    request whose answer matters, such as creating a Job. That answer is their observation.
//! 2. `decide` is a pure function of the resource, the observation and the current time.
//! 3. The [`Decision`] is applied. It names the next step, or says when to reconcile again.
//!
//! A reconciler uses a further step when it has to look again after a write, or when an
//! observation is expensive and only needed in some cases.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::runtime::controller;

use super::context::Context;
use super::managed::Managed;
use crate::api::condition;

const THROTTLE_PER_TABLE: Duration = Duration::from_micros(200);

pub trait Reconciler: Managed {
    /// What to observe, and what earlier steps pass on.
    type Step: Send;
    /// The input of a decision. It is plain data.
    type Observed: Send;
    /// A side effect, other than writing the resource's own status.
    type Action: Send;

    fn first_step(&self) -> Self::Step;

    fn observe(
        &self,
        step: Self::Step,
        context: &Context,
    ) -> impl Future<Output = kube::Result<Self::Observed>> + Send;

    /// Decides what to do. This function must not do I/O or read the clock.
    fn decide(&self, observed: Self::Observed, now: &Time) -> Decision<Self>;

    fn apply(
        &self,
        action: Self::Action,
        context: &Context,
    ) -> impl Future<Output = kube::Result<()>> + Send;

    /// Fills in the fields `table` and `run` of the reconcile's span, if they apply to this kind.
    fn record_span_fields(&self, _span: &tracing::Span) {}
}

/// The outcome of one step.
///
/// The fields are applied from top to bottom, and the first error ends the reconcile. Recovery
/// from a crash depends on that order: see "Surviving a crash" in `docs/architecture.md`.
#[must_use]
pub struct Decision<K: Reconciler> {
    /// The actions that must have succeeded before the status is written. They are repeated after
    /// a crash, so they must be idempotent.
    pub before_status: Vec<K::Action>,
    /// The resource's new status. It is written only if it differs from the stored one.
    pub status: Option<K::Status>,
    /// The actions that follow the status. They and later steps see the resource as it was written.
    pub after_status: Vec<K::Action>,
    pub next: Next<K::Step>,
}

pub enum Next<Step> {
    /// The same reconcile continues with another step.
    Step(Step),
    /// The resource is reconciled again after this time, or earlier if a watch triggers it.
    RequeueAfter(Duration),
    /// The resource is reconciled again only when a watch triggers it.
    AwaitChange,
}

impl<K: Reconciler> Decision<K> {
    fn new(next: Next<K::Step>) -> Self {
        Self {
            before_status: Vec::new(),
            status: None,
            after_status: Vec::new(),
            next,
        }
    }

    pub fn continue_with(step: K::Step) -> Self {
        Self::new(Next::Step(step))
    }

    pub fn requeue_after(delay: Duration) -> Self {
        Self::new(Next::RequeueAfter(delay))
    }

    pub fn await_change() -> Self {
        Self::new(Next::AwaitChange)
    }

    pub fn with_status(mut self, status: K::Status) -> Self {
        self.status = Some(status);
        self
    }

    /// Puts these actions in front of everything else that the decision does.
    pub fn preceded_by(mut self, actions: impl IntoIterator<Item = K::Action>) -> Self {
        let later = std::mem::replace(&mut self.before_status, actions.into_iter().collect());
        self.before_status.extend(later);
        self
    }

    /// Adds actions that follow the status.
    pub fn followed_by(mut self, actions: impl IntoIterator<Item = K::Action>) -> Self {
        self.after_status.extend(actions);
        self
    }
}

pub async fn reconcile<K: Reconciler>(
    mut resource: Arc<K>,
    context: &Context,
) -> kube::Result<controller::Action> {
    let mut step = resource.first_step();
    loop {
        let observed = resource.observe(step, context).await?;
        let decision = resource.decide(observed, &condition::now());
        for action in decision.before_status {
            resource.apply(action, context).await?;
        }
        if let Some(status) = decision.status {
            resource = Arc::new(context.write_status(resource.as_ref(), status).await?);
        }
        for action in decision.after_status {
            resource.apply(action, context).await?;
        }
        match decision.next {
            Next::Step(next) => step = next,
            Next::RequeueAfter(delay) => return Ok(controller::Action::requeue(delay)),
            Next::AwaitChange => return Ok(controller::Action::await_change()),
        }
    }
}

/// Delays the end of a reconcile in proportion to the number of Tables that it has read.
///
/// A Catalog or a policy reads all of its Tables, and a change to any one of them triggers it
/// again. The changes that arrive during the delay are handled by a single reconcile, which keeps
/// the total work linear in the number of Tables.
pub async fn throttle(table_count: usize) {
    let factor = table_count.try_into().unwrap_or(u32::MAX);
    tokio::time::sleep(THROTTLE_PER_TABLE.saturating_mul(factor)).await;
}
