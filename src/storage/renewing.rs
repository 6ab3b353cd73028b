//! Providers that fetch new credentials before the current ones expire.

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

/// The lifetime that is assumed if a credential has no expiry time. It is the shortest that STS
/// issues.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(15);
const MAX_LIFETIME: Duration = Duration::from_hours(12);
/// If the local clock is ahead, every credential looks expired. This limits the rate of renewals.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_secs(30);

pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

pub struct ExpiringCredential<T> {
    credential: Arc<T>,
    renew_at: Instant,
    expires_at: Instant,
}

impl<T> ExpiringCredential<T> {
    /// Schedules the renewal for halfway through the credential's lifetime, which leaves time for
    /// retries and allows for clock skew.
    pub fn new(credential: T, expiry: Option<DateTime<Utc>>) -> Self {
        let lifetime = match expiry {
            Some(expiry) => (expiry - Utc::now()).to_std().unwrap_or_default(),
            None => DEFAULT_LIFETIME,
        };
        let lifetime = lifetime.min(MAX_LIFETIME);
        let now = Instant::now();
        Self {
            credential: Arc::new(credential),
            renew_at: now + MIN_RENEWAL_INTERVAL.max(lifetime / 2),
            expires_at: now + lifetime,
        }
    }

    /// Takes the expiry time from a property's value, in milliseconds since the epoch. A value that
    /// cannot be parsed is treated as absent.
    pub fn from_epoch_millis(credential: T, expiry: Option<&str>) -> Self {
        let expiry = expiry.and_then(|text| DateTime::from_timestamp_millis(text.parse().ok()?));
        Self::new(credential, expiry)
    }
}

type Pending<T> = BoxFuture<'static, Result<T, Error>>;
type Fetch<T> = dyn Fn() -> Pending<T> + Send + Sync;

struct RenewingProvider<T> {
    current: Mutex<Option<ExpiringCredential<T>>>,
    fetch: Box<Fetch<ExpiringCredential<T>>>,
}

impl<T> fmt::Debug for RenewingProvider<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("RenewingProvider")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for RenewingProvider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut current = self.current.lock().await;
        if let Some(cached) = current.as_ref()
            && Instant::now() < cached.renew_at
        {
            return Ok(cached.credential.clone());
        }
        let error = match (self.fetch)().await {
            Ok(renewed) => return Ok(current.insert(renewed).credential.clone()),
            Err(error) => error,
        };
        let now = Instant::now();
        if let Some(cached) = current.as_mut()
            && error.kind == ErrorKind::CatalogUnavailable
            && now < cached.expires_at
        {
            tracing::warn!(
                "The credentials could not be renewed. The current ones are used until they expire."
            );
            cached.renew_at = now + RETRY_DELAY.min((cached.expires_at - now) / 2);
            return Ok(cached.credential.clone());
        }
        Err(object_store::Error::Generic {
            store: "credentials",
            source: error.into(),
        })
    }
}

/// Returns a provider that calls `fetch` whenever it has no credential, or the one that it has is
/// due for renewal. Concurrent callers share one renewal.
///
/// If `fetch` fails with [`ErrorKind::CatalogUnavailable`], the current credential is used until it
/// expires. Any other error, such as a denial, is returned immediately.
pub fn renewing_provider<T: Send + Sync + 'static>(
    initial: Option<ExpiringCredential<T>>,
    fetch: impl Fn() -> Pending<ExpiringCredential<T>> + Send + Sync + 'static,
) -> Provider<T> {
    Arc::new(RenewingProvider {
        current: Mutex::new(initial),
        fetch: Box::new(fetch),
    })
}

/// The storage properties that a REST catalog returned with a table. They may contain credentials.
pub struct VendedProperties {
    pub properties: Properties,
    /// Asks the catalog for the same properties again.
    pub renew: Box<Fetch<Properties>>,
}

/// Returns a provider for the credentials that a catalog has vended, which renews them through the
/// catalog. Returns `None` if `extract` finds no credential in the vended properties.
pub fn vended_provider<T, F>(
    vended: Option<VendedProperties>,
    extract: F,
) -> Result<Option<Provider<T>>, Error>
where
    T: Send + Sync + 'static,
    F: Fn(&Properties) -> Result<Option<ExpiringCredential<T>>, Error>,
    F: Clone + Send + Sync + 'static,
{
    let Some(VendedProperties { properties, renew }) = vended else {
        return Ok(None);
    };
    let Some(initial) = extract(&properties)? else {
        return Ok(None);
    };
    let provider = renewing_provider(Some(initial), move || {
        let renewal = renew();
        let extract = extract.clone();
        async move {
            extract(&renewal.await?)?.ok_or_else(|| {
                Error::new(
                    ErrorKind::AccessDenied,
                    "The catalog has stopped vending credentials for the table.",
                )
            })
        }
        .boxed()
    });
    Ok(Some(provider))
}

/// Returns `value` if it can be sent in an HTTP header. The signers of `object_store` panic on one
/// that cannot. The error gives the setting's `name`, and never its value.
pub fn check_header_value<'a>(name: &str, value: &'a str) -> Result<&'a str, Error> {
    if value.contains(char::is_control) {
        let message = format!("{name} contains a line break or another control character.");
        return Err(Error::new(ErrorKind::InvalidSpec, message).with_hint("Remove that character."));
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn provider_whose_renewal_fails(kind: ErrorKind) -> Provider<&'static str> {
        renewing_provider(Some(ExpiringCredential::new("first", None)), move || {
            async move { Err(Error::new(kind, "The renewal failed.")) }.boxed()
        })
    }

    #[tokio::test(start_paused = true)]
    async fn an_unexpired_credential_is_used_during_an_outage_but_not_after_a_denial() {
        let unavailable = provider_whose_renewal_fails(ErrorKind::CatalogUnavailable);
        let denied = provider_whose_renewal_fails(ErrorKind::AccessDenied);
        advance(DEFAULT_LIFETIME * 3 / 4).await;
        assert_eq!(*unavailable.get_credential().await.unwrap(), "first");
        assert!(denied.get_credential().await.is_err());
        advance(DEFAULT_LIFETIME / 4).await;
        assert!(unavailable.get_credential().await.is_err());
    }
}
