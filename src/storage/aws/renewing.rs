//! Credentials that expire, and are fetched again before they do.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use object_store::CredentialProvider;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{AwsCredential, Credentials};
use crate::api::Failure;

/// STS gives none that last less than 15 minutes.
const ASSUMED_LIFE: Duration = Duration::from_mins(15);
/// If our clock is ahead, every credential looks expired.
const SHORTEST_USE: Duration = Duration::from_secs(1);

pub struct Lease {
    credential: Arc<AwsCredential>,
    renew_at: Instant,
}

impl Lease {
    /// It is renewed half-way, which leaves time for retries, and for clocks that differ.
    pub fn new(credential: AwsCredential, expires: Option<DateTime<Utc>>) -> Self {
        let life = expires.map_or(ASSUMED_LIFE, |expires| (expires - Utc::now()).to_std().unwrap_or_default());
        Self {
            credential: Arc::new(credential),
            renew_at: Instant::now() + (life / 2).clamp(SHORTEST_USE, Duration::from_hours(6)),
        }
    }
}

struct Renewing<F> {
    lease: Mutex<Option<Lease>>,
    fetch: F,
}

impl<F> fmt::Debug for Renewing<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("credentials that are renewed")
    }
}

#[async_trait]
impl<F: Fn() -> BoxFuture<'static, Result<Lease, Failure>> + Send + Sync> CredentialProvider for Renewing<F> {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.lease.lock().await;
        let lease = match held.take().filter(|lease| Instant::now() < lease.renew_at) {
            Some(lease) => lease,
            None => (self.fetch)()
                .await
                .map_err(|failure| object_store::Error::Generic { store: "credentials", source: failure.into() })?,
        };
        Ok(held.insert(lease).credential.clone())
    }
}

/// Concurrent callers share one renewal.
pub fn renewing(
    first: Option<Lease>,
    fetch: impl Fn() -> BoxFuture<'static, Result<Lease, Failure>> + Send + Sync + 'static,
) -> Credentials {
    Arc::new(Renewing { lease: Mutex::new(first), fetch })
}
