use std::collections::BTreeMap;

use backon::{BackoffBuilder, ExponentialBackoff};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::status;
use crate::common::{Error, ErrorKind};

const PREFIX: &str = "commit.retry";

/// The pauses between true conflicts, by the table's `commit.retry.*`.
#[derive(Default)]
pub struct Retries(Option<(ExponentialBackoff, Instant)>);

impl Retries {
    /// Fails once they are used up.
    pub async fn wait(
        &mut self,
        answer: &str,
        properties: &BTreeMap<String, String>,
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let (waits, started) = self.0.get_or_insert_with(|| {
            (
                status::backoff(properties, PREFIX, 4, 100)
                    .with_jitter()
                    .with_jitter_seed(crate::common::host::random())
                    .build(),
                Instant::now(),
            )
        });
        let Some(wait) = waits
            .next()
            .filter(|_| started.elapsed() <= status::total_timeout(properties, PREFIX))
        else {
            return Err(Error::new(
                ErrorKind::CommitFailed,
                format!(
                    "Other writers kept committing first ({answer}). Run again, or raise the table's commit.retry.num-retries."
                ),
            ));
        };
        stop.run_until_cancelled(tokio::time::sleep(wait)).await;
        Ok(())
    }
}
