//! The way from one process to the store and the catalogs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rand::RngExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::world::{Shared, World};
use crate::removal::Pause;

/// With the skew and a run's timeout, it stays under the day that `olderThan` allows.
const LATE_MINUTES: std::ops::Range<u64> = 0..240;

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Read,
    Write,
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Dropped,
    AnswerLost,
    /// The caller has given up by the time it arrives.
    Late,
    /// Something resends it, and the caller gets the second answer.
    Twice,
    /// A second copy arrives long after the answer.
    Echo,
}

#[derive(Clone)]
pub struct Link {
    pub world: Shared,
    pub pause: Pause,
    pub frozen_until: Arc<OnceLock<Instant>>,
}

fn latency(world: &mut World) -> Duration {
    let most = if world.strikes("Slow", 0.01) {
        1_200_000
    } else {
        8_000
    };
    Duration::from_millis(world.dice.random_range(1..most))
}

fn fault(world: &mut World, call: Call) -> Option<Fault> {
    use Fault::{AnswerLost, Dropped, Echo, Late, Twice};
    let (faults, chance): (&[Fault], _) = match call {
        Call::Read => (&[Dropped], 0.002),
        Call::Write => (&[Dropped, AnswerLost, Late, Twice, Echo], 0.005),
        Call::Commit => (&[Dropped, AnswerLost, Late, Twice, Echo], 0.07),
    };
    faults
        .iter()
        .copied()
        .find(|fault| world.strikes(&format!("{fault:?}"), chance))
}

impl Link {
    pub fn new(world: &Shared) -> Self {
        Self {
            world: world.clone(),
            pause: Pause::default(),
            frozen_until: Arc::default(),
        }
    }

    /// `None` if no answer came. A request that has been sent arrives even if its caller dies.
    pub async fn call<T: Send + 'static>(
        &self,
        call: Call,
        effect: impl Fn(&mut World) -> T + Send + 'static,
    ) -> Option<T> {
        let (world, (answer, answered)) = (self.world.clone(), oneshot::channel());
        let (fault, there, back) =
            world.with(|world| (fault(world, call), latency(world), latency(world)));
        tokio::spawn(async move {
            sleep(there).await;
            match fault {
                None | Some(Fault::Echo) => _ = answer.send(world.with(&effect)),
                Some(Fault::Dropped | Fault::Late) => drop(answer),
                Some(Fault::AnswerLost) => _ = world.with(&effect),
                Some(Fault::Twice) => {
                    world.with(&effect);
                    world.wait(0..10).await;
                    _ = answer.send(world.with(&effect));
                }
            }
            if matches!(fault, Some(Fault::Late | Fault::Echo)) {
                world.wait(LATE_MINUTES).await;
                world.with(|world| world.note("a late request arrives".to_owned()));
                world.with(&effect);
            }
        });
        let answer = answered.await.ok();
        sleep(back).await;
        if let Some(thaw) = self.frozen_until.get() {
            sleep_until(*thaw).await;
        }
        answer
    }
}
