//! Adds the credentials that do not come from a Catalog's properties to its secrets, so that messages hide them too.
//! They come from the environment, a workload identity or an assumed role.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;

use super::renewing::Provider;
use crate::api::properties::Properties;
use crate::common::secrets::Secrets;

pub trait Credential: Send + Sync + 'static {
    /// The part that is sent with each request, and that a server can therefore quote.
    fn token(&self) -> Option<&str>;
}

impl Credential for AwsCredential {
    fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }
}

impl Credential for GcpCredential {
    fn token(&self) -> Option<&str> {
        Some(&self.bearer)
    }
}

impl Credential for AzureCredential {
    fn token(&self) -> Option<&str> {
        match self {
            Self::BearerToken(token) => Some(token),
            Self::SASToken(pairs) => pairs
                .iter()
                .find(|(name, _)| name == "sig")
                .map(|(_, value)| value.as_str()),
            Self::AccessKey(_) => None,
        }
    }
}

struct Redacting<T> {
    provider: Provider<T>,
    secrets: Secrets,
}

impl<T> fmt::Debug for Redacting<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("credentials that are redacted")
    }
}

#[async_trait]
impl<T: Credential> CredentialProvider for Redacting<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let credential = self.provider.get_credential().await?;
        if let Some(token) = credential.token() {
            self.secrets.add(token);
        }
        Ok(credential)
    }
}

/// Returns a provider that gives the same credentials, and adds each one to the secrets of `properties`.
pub fn redacting<T: Credential>(provider: Provider<T>, properties: &Properties) -> Provider<T> {
    Arc::new(Redacting {
        provider,
        secrets: properties.secrets().clone(),
    })
}
