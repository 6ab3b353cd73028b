//! Registers credentials from the environment, a workload identity or an assumed role as secrets,
//! so that they are redacted from messages just like those in a Catalog's properties.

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
    /// Returns the secret that is sent with each request, which a server can therefore quote.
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

struct RedactingProvider<T> {
    provider: Provider<T>,
    secrets: Secrets,
}

impl<T> fmt::Debug for RedactingProvider<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("RedactingProvider")
    }
}

#[async_trait]
impl<T: Credential> CredentialProvider for RedactingProvider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let credential = self.provider.get_credential().await?;
        if let Some(token) = credential.token() {
            self.secrets.add(token);
        }
        Ok(credential)
    }
}

/// Wraps `provider` so that the token of each credential that it returns is added to the secrets of
/// `properties`.
pub fn with_redaction<T: Credential>(
    provider: Provider<T>,
    properties: &Properties,
) -> Provider<T> {
    Arc::new(RedactingProvider {
        provider,
        secrets: properties.secrets().clone(),
    })
}
