//! The unreliable network between a worker and the store and catalogs.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rand::RngExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::world::{SharedWorld, World};
use crate::removal::Pause;

/// How long a late request is delayed. The longest delay, the clock skew and a run's timeout add
/// up to less than the 24 hours of `olderThan`, as the assumptions in `docs/concepts/safety.md`
/// require.
pub const LATE_REQUEST_MINUTES: Range<u64> = 0..240;

const MAX_NORMAL_LATENCY_MS: u64 = 8_000;
const MAX_HIGH_LATENCY_MS: u64 = 1_200_000;

/// The kind of a request determines which faults it can suffer, and how likely they are.
#[derive(Clone, Copy, PartialEq)]
pub enum RequestKind {
    Read,
    Write,
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The request never arrives.
    RequestLost,
    /// The request takes effect, but the caller gets no response.
    ResponseLost,
    /// The request arrives after the caller has stopped waiting for it.
    LateRequest,
    /// A proxy sends the request twice, and the caller gets the second response.
    Duplicate,
    /// The caller gets a normal response, but a duplicate of the request arrives much later.
    LateDuplicate,
}

const ALL_FAULTS: [Fault; 5] = [
    Fault::RequestLost,
    Fault::ResponseLost,
    Fault::LateRequest,
    Fault::Duplicate,
    Fault::LateDuplicate,
];

/// One worker's network connection to the world.
#[derive(Clone)]
pub struct Link {
    pub world: SharedWorld,
    /// The worker's deletion pause. The store uses it to detect a deletion during the pause.
    pub pause: Pause,
    /// If this is set, the worker is frozen: it receives no response before this time.
    pub frozen_until: Arc<OnceLock<Instant>>,
}

fn random_latency(world: &mut World) -> Duration {
    let max_ms = if world.should_inject_fault("high latency", 0.01) {
        MAX_HIGH_LATENCY_MS
    } else {
        MAX_NORMAL_LATENCY_MS
    };
    Duration::from_millis(world.rng.random_range(1..max_ms))
}

/// Chooses at most one fault for a request. Commits fail most often, because a commit with an
/// unknown outcome is the hardest case for the product.
fn choose_fault(world: &mut World, kind: RequestKind) -> Option<Fault> {
    let (faults, probability): (&[Fault], f64) = match kind {
        RequestKind::Read => (&[Fault::RequestLost], 0.002),
        RequestKind::Write => (&ALL_FAULTS, 0.005),
        RequestKind::Commit => (&ALL_FAULTS, 0.07),
    };
    faults
        .iter()
        .copied()
        .find(|fault| world.should_inject_fault(&format!("{fault:?}"), probability))
}

impl Link {
    pub fn new(world: &SharedWorld) -> Self {
        Self {
            world: world.clone(),
            pause: Pause::default(),
            frozen_until: Arc::default(),
        }
    }

    /// Sends a request, and returns the response or `None` if no response arrived.
    ///
    /// `handler` is the server's side of the request. Depending on the fault, it runs once, twice
    /// or not at all, and it may run after this function has returned. It runs in its own task, so
    /// a request that has been sent still arrives if the caller is killed.
    pub async fn send<T: Send + 'static>(
        &self,
        kind: RequestKind,
        handler: impl Fn(&mut World) -> T + Send + 'static,
    ) -> Option<T> {
        let world = self.world.clone();
        let (response_sender, response_receiver) = oneshot::channel();
        let fault = world.with(|world| choose_fault(world, kind));
        let request_latency = world.with(random_latency);
        let response_latency = world.with(random_latency);
        tokio::spawn(async move {
            sleep(request_latency).await;
            match fault {
                None | Some(Fault::LateDuplicate) => {
                    _ = response_sender.send(world.with(&handler));
                }
                Some(Fault::RequestLost | Fault::LateRequest) => drop(response_sender),
                Some(Fault::ResponseLost) => {
                    world.with(&handler);
                }
                Some(Fault::Duplicate) => {
                    world.with(&handler);
                    world.sleep_minutes(0..10).await;
                    _ = response_sender.send(world.with(&handler));
                }
            }
            if matches!(fault, Some(Fault::LateRequest | Fault::LateDuplicate)) {
                world.sleep_minutes(LATE_REQUEST_MINUTES).await;
                world.with(|world| world.log("a late request arrives".to_owned()));
                world.with(&handler);
            }
        });
        let response = response_receiver.await.ok();
        sleep(response_latency).await;
        if let Some(resume_time) = self.frozen_until.get() {
            sleep_until(*resume_time).await;
        }
        response
    }
}
