//! Credentials that expire, and are fetched again before they do.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::CredentialProvider;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::api::properties::Properties;
use crate::common::{Error, ErrorKind};

/// STS gives none that last less than 15 minutes.
const ASSUMED_LIFE: Duration = Duration::from_mins(15);
/// If our clock is ahead, every credential looks expired.
const SHORTEST_USE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

pub struct Lease<T> {
    credential: Arc<T>,
    renew_at: Instant,
    expires_at: Instant,
}

impl<T> Lease<T> {
    /// It is renewed half-way, which leaves time for retries, and for clocks that differ.
    pub fn new(credential: T, expires: Option<DateTime<Utc>>) -> Self {
        let life = expires.map_or(ASSUMED_LIFE, |expires| {
            (expires - Utc::now()).to_std().unwrap_or_default()
        });
        let (now, life) = (Instant::now(), life.min(Duration::from_hours(12)));
        Self {
            credential: Arc::new(credential),
            renew_at: now + SHORTEST_USE.max(life / 2),
            expires_at: now + life,
        }
    }

    pub fn until_ms(credential: T, expires: Option<&str>) -> Self {
        Self::new(
            credential,
            expires.and_then(|ms| DateTime::from_timestamp_millis(ms.parse().ok()?)),
        )
    }
}

type Fetch<T> = dyn Fn() -> BoxFuture<'static, Result<T, Error>> + Send + Sync;

struct Renewing<T> {
    lease: Mutex<Option<Lease<T>>>,
    fetch: Box<Fetch<Lease<T>>>,
}

impl<T> fmt::Debug for Renewing<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("credentials that are renewed")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Renewing<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut held = self.lease.lock().await;
        if let Some(lease) = held
            .as_ref()
            .filter(|lease| Instant::now() < lease.renew_at)
        {
            return Ok(lease.credential.clone());
        }
        let (renewed, now) = ((self.fetch)().await, Instant::now());
        match (renewed, held.as_mut()) {
            (Ok(lease), _) => Ok(held.insert(lease).credential.clone()),
            (Err(failure), Some(lease))
                if failure.kind == ErrorKind::CatalogUnavailable && now < lease.expires_at =>
            {
                tracing::warn!(
                    "The credentials could not be renewed, and serve on until they expire."
                );
                lease.renew_at = now + PAUSE_AFTER_FAILURE.min((lease.expires_at - now) / 2);
                Ok(lease.credential.clone())
            }
            (Err(failure), _) => Err(object_store::Error::Generic {
                store: "credentials",
                source: failure.into(),
            }),
        }
    }
}

/// Concurrent callers share one renewal.
pub fn renewing<T: Send + Sync + 'static>(
    first: Option<Lease<T>>,
    fetch: impl Fn() -> BoxFuture<'static, Result<Lease<T>, Error>> + Send + Sync + 'static,
) -> Provider<T> {
    Arc::new(Renewing {
        lease: Mutex::new(first),
        fetch: Box::new(fetch),
    })
}

/// The properties that a catalog gave with a table, and how to get them afresh.
pub struct Vended {
    pub properties: Properties,
    pub renew: Box<Fetch<Properties>>,
}

/// `None` unless `read` finds a credential in what was vended.
pub fn vended<T: Send + Sync + 'static>(
    vended: Option<Vended>,
    read: impl Fn(&Properties) -> Result<Option<Lease<T>>, Error> + Clone + Send + Sync + 'static,
) -> Result<Option<Provider<T>>, Error> {
    let Some(Vended { properties, renew }) = vended else {
        return Ok(None);
    };
    Ok(read(&properties)?.map(|first| {
        renewing(Some(first), move || {
            let (renewed, read) = (renew(), read.clone());
            let withdrawn = || {
                Error::new(
                    ErrorKind::AccessDenied,
                    "The catalog no longer vends credentials for it",
                )
            };
            async move { read(&renewed.await?)?.ok_or_else(withdrawn) }.boxed()
        })
    }))
}

/// Signers panic on what cannot be a header.
pub fn header_safe<'a>(name: &str, value: &'a str) -> Result<&'a str, Error> {
    let unfit = || format!("{name} holds a line break or another control character: remove it.");
    if value.contains(char::is_control) {
        Err(Error::new(ErrorKind::InvalidSpec, unfit()))
    } else {
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn failing(reason: ErrorKind) -> Provider<&'static str> {
        renewing(Some(Lease::new("first", None)), move || {
            async move { Err(Error::new(reason, "no")) }.boxed()
        })
    }

    #[tokio::test(start_paused = true)]
    async fn a_credential_outlasts_an_outage_until_it_expires_but_not_a_denial() {
        let (down, denied) = (
            failing(ErrorKind::CatalogUnavailable),
            failing(ErrorKind::AccessDenied),
        );
        advance(ASSUMED_LIFE * 3 / 4).await;
        assert_eq!(*down.get_credential().await.unwrap(), "first");
        assert!(denied.get_credential().await.is_err());
        advance(ASSUMED_LIFE / 4).await;
        assert!(down.get_credential().await.is_err());
    }
}
