//! Finds the endpoint and the credentials for an Azure storage account. The properties of Iceberg's
//! Java library and of PyIceberg take precedence over the Azure environment variables.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::azure::{
    AzureAccessKey, AzureConfigKey, AzureCredential, MicrosoftAzureBuilder, split_sas,
};

use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::location::AzureHost;
use crate::common::{Error, ErrorKind};
use crate::storage::renewing::{self, ExpiringCredential, VendedProperties, check_header_value};

const ACCOUNT_NAME: [&str; 2] = ["adls.auth.shared-key.account.name", "adls.account-name"];
const ACCOUNT_KEY: [&str; 2] = ["adls.auth.shared-key.account.key", "adls.account-key"];
const SAS_TOKEN: &str = "adls.sas-token";
const CONNECTION_STRING: &str = "adls.connection-string";
const BEARER_TOKEN: &str = "adls.token";
const CLIENT_SECRET: &str = "adls.client-secret";
const DEFAULT_DOMAIN: &str = "core.windows.net";

#[derive(Clone)]
pub struct Account {
    pub name: String,
    /// The endpoint suffix, such as `core.windows.net`.
    domain: String,
}

fn invalid_spec(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSpec, message)
}

/// Returns whether the properties contain Azure credentials for any account.
pub fn has_identity(properties: &Properties) -> bool {
    // The names of these two properties may end with an account.
    let has_sas_or_connection_string = properties
        .iter()
        .any(|(key, _)| key.starts_with(SAS_TOKEN) || key.starts_with(CONNECTION_STRING));
    has_sas_or_connection_string
        || properties.first(&ACCOUNT_KEY).is_some()
        || properties.first(&[BEARER_TOKEN, CLIENT_SECRET]).is_some()
}

/// Returns the value of the field `name` in a connection string of the form `A=1;B=2`.
fn connection_field<'a>(connection_string: &'a str, name: &str) -> Option<&'a str> {
    connection_string
        .split(';')
        .filter_map(|field| field.trim().split_once('='))
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

fn parse_sas_token(text: &str) -> Result<AzureCredential, Error> {
    // The parser's error is dropped, because it could quote the token.
    let pairs = split_sas(text).map_err(|_| {
        invalid_spec(format!("{SAS_TOKEN} is not a valid SAS token."))
            .with_hint("Write it in the form sv=…&sig=….")
    })?;
    Ok(AzureCredential::SASToken(pairs))
}

impl Account {
    /// Returns the account that a location's `host` names. A location without a host belongs to the
    /// account that the properties name, or else to the one that the environment names.
    pub fn resolve(host: Option<&AzureHost>, properties: &Properties) -> Result<Self, Error> {
        if let Some(AzureHost { account, domain }) = host {
            return Ok(Self {
                name: account.clone(),
                domain: domain.clone(),
            });
        }
        let is_valid = |name: &String| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        let name = properties
            .first(&ACCOUNT_NAME)
            .or_else(|| connection_field(properties.get(CONNECTION_STRING)?, "AccountName"))
            .map(str::to_owned)
            .or(MicrosoftAzureBuilder::from_env().get_config_value(&AzureConfigKey::AccountName))
            .filter(is_valid)
            .ok_or_else(|| {
                invalid_spec("An Azure location does not name its storage account.")
                    .with_hint("Set adls.account-name to a name of letters and digits.")
            })?;
        Ok(Self {
            name,
            domain: DEFAULT_DOMAIN.to_owned(),
        })
    }

    /// Returns the property `<prefix>.<account>`. Iceberg's Java library identifies the account by
    /// its host name, and older versions of it by the account's name alone.
    fn scoped_property<'a>(&self, properties: &'a Properties, prefix: &str) -> Option<&'a str> {
        let Self { name, domain } = self;
        properties.first(&[
            &format!("{prefix}.{name}.dfs.{domain}"),
            &format!("{prefix}.{name}.blob.{domain}"),
            &format!("{prefix}.{name}"),
        ])
    }

    /// Returns `adls.connection-string` only if it is for this account. One for another account
    /// would direct requests to a container of the same name in that account.
    fn connection_string<'a>(&self, properties: &'a Properties) -> Option<&'a str> {
        let connection_string = properties.get(CONNECTION_STRING)?;
        let is_for_this_account = match connection_field(connection_string, "AccountName") {
            Some(name) => name == self.name,
            None => {
                let endpoint = connection_field(connection_string, "BlobEndpoint")?;
                let is_in_host = endpoint.contains(&format!("://{}.", self.name));
                let is_in_path = endpoint
                    .trim_end_matches('/')
                    .ends_with(&format!("/{}", self.name));
                is_in_host || is_in_path
            }
        };
        is_for_this_account.then_some(connection_string)
    }

    /// Returns the endpoint of the account's Blob API, which accounts with a hierarchical namespace
    /// also serve. The URL's query may contain a SAS token, so it must not appear in a message.
    fn blob_endpoint(&self, properties: &Properties) -> Result<url::Url, Error> {
        let Self { name, domain } = self;
        let scheme = properties
            .get("adls.blob-storage-scheme")
            .unwrap_or("https");
        let connection_string = self.connection_string(properties).unwrap_or_default();
        // Despite its name, Java's `adls.connection-string.<account>` contains a URL.
        let explicit_endpoint = self
            .scoped_property(properties, CONNECTION_STRING)
            .or(connection_field(connection_string, "BlobEndpoint"));
        let endpoint = if let Some(url) = explicit_endpoint {
            url.replacen(&format!("://{name}.dfs."), &format!("://{name}.blob."), 1)
        } else if let Some(authority) = properties.get("adls.blob-storage-authority") {
            if authority.starts_with('.') {
                format!("{scheme}://{name}{authority}")
            } else {
                format!("{scheme}://{authority}/{name}")
            }
        } else {
            let domain = connection_field(connection_string, "EndpointSuffix").unwrap_or(domain);
            format!("{scheme}://{name}.blob.{domain}")
        };
        validate::http_url(&endpoint).map_err(|_| {
            let message = format!("The endpoint of the Azure account {name} is not a valid URL.");
            invalid_spec(message).with_hint(
                "Check adls.connection-string, adls.blob-storage-authority and \
                 adls.blob-storage-scheme.",
            )
        })
    }

    /// Returns the endpoint of the account's Blob API, without a query or a trailing slash.
    pub fn url(&self, properties: &Properties) -> Result<String, Error> {
        let endpoint = self.blob_endpoint(properties)?;
        Ok(endpoint[..url::Position::AfterPath]
            .trim_end_matches('/')
            .to_owned())
    }

    /// Returns the SAS token that the properties have for this account, or else the account key, or
    /// else the bearer token.
    fn static_credential(&self, properties: &Properties) -> Result<Option<AzureCredential>, Error> {
        let connection_string = self.connection_string(properties).unwrap_or_default();
        let endpoint = self.blob_endpoint(properties)?;
        // A SAS token or a key that names no account belongs to the account in `ACCOUNT_NAME`.
        let is_default_account = properties
            .first(&ACCOUNT_NAME)
            .is_none_or(|name| name == self.name);

        let sas_token = endpoint
            .query()
            .or(self.scoped_property(properties, SAS_TOKEN))
            .or(connection_field(connection_string, "SharedAccessSignature"))
            .or(properties.get(SAS_TOKEN).filter(|_| is_default_account));
        if let Some(sas_token) = sas_token {
            return parse_sas_token(sas_token).map(Some);
        }

        let account_key = connection_field(connection_string, "AccountKey").or(properties
            .first(&ACCOUNT_KEY)
            .filter(|_| is_default_account));
        if let Some(account_key) = account_key {
            let account_key = AzureAccessKey::try_new(account_key)
                .map_err(|_| invalid_spec("adls.account-key is not base64."))?;
            return Ok(Some(AzureCredential::AccessKey(account_key)));
        }

        let Some(token) = properties.get(BEARER_TOKEN) else {
            return Ok(None);
        };
        let token = check_header_value(BEARER_TOKEN, token)?;
        Ok(Some(AzureCredential::BearerToken(token.to_owned())))
    }

    /// Returns a client builder with the first of these credentials that exists: a vended SAS
    /// token, a static credential, a client secret, or the identity from the environment.
    ///
    /// Fails if the properties have credentials only for other accounts, instead of falling back to
    /// the environment.
    pub fn builder_with_credentials(
        &self,
        properties: &Properties,
        vended: Option<VendedProperties>,
    ) -> Result<MicrosoftAzureBuilder, Error> {
        let account = self.clone();
        let vended_provider = renewing::vended_provider(vended, move |vended| {
            let sas_token = account
                .scoped_property(vended, SAS_TOKEN)
                .or(vended.get(SAS_TOKEN));
            let Some(sas_token) = sas_token else {
                return Ok(None);
            };
            let credential = parse_sas_token(sas_token)?;
            let expiry = account.scoped_property(vended, "adls.sas-token-expires-at-ms");
            Ok(Some(ExpiringCredential::from_epoch_millis(
                credential, expiry,
            )))
        })?;
        let static_credential = self.static_credential(properties)?;
        if let Some(provider) = vended_provider {
            return Ok(MicrosoftAzureBuilder::new().with_credentials(provider));
        }
        if let Some(credential) = static_credential {
            let provider = Arc::new(StaticCredentialProvider::new(credential));
            return Ok(MicrosoftAzureBuilder::new().with_credentials(provider));
        }

        let mut builder = MicrosoftAzureBuilder::from_env();
        if let Some(token) = builder.get_config_value(&AzureConfigKey::Token) {
            check_header_value("AZURE_STORAGE_TOKEN", &token)?;
        }
        let client_id = properties.get("adls.client-id");
        let tenant_id = properties.get("adls.tenant-id");
        if let Some(secret) = properties.get(CLIENT_SECRET) {
            let (Some(client_id), Some(tenant_id)) = (client_id, tenant_id) else {
                return Err(invalid_spec(format!(
                    "{CLIENT_SECRET} requires both adls.client-id and adls.tenant-id."
                )));
            };
            return Ok(builder
                .with_client_secret_authorization(client_id, secret, tenant_id)
                .with_config(AzureConfigKey::CredentialType, "client_secret"));
        }
        let has_own_endpoint = self
            .scoped_property(properties, CONNECTION_STRING)
            .is_some();
        if has_identity(properties) && !has_own_endpoint {
            let name = &self.name;
            let message =
                format!("The Catalog's Azure credentials are not for the account {name}.");
            let hint =
                format!("Add {SAS_TOKEN}.{name}, or use a separate Catalog for that account.");
            return Err(invalid_spec(message).with_hint(hint));
        }
        if let Some(client_id) = client_id {
            builder = builder.with_client_id(client_id);
        }
        if let Some(tenant_id) = tenant_id {
            builder = builder.with_tenant_id(tenant_id);
        }
        Ok(builder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_of_another_account_are_never_used() {
        let account = Account {
            name: "mine".into(),
            domain: "core.windows.net".into(),
        };
        let properties_with = |key: &str, value: &str| {
            Properties::default()
                .with_defaults_and_overrides([(key.into(), value.into())].into(), [].into())
        };
        for (key, value, url) in [
            (
                CONNECTION_STRING,
                "AccountName=other;BlobEndpoint=http://h/other",
                "https://mine.blob.core.windows.net",
            ),
            (
                CONNECTION_STRING,
                "BlobEndpoint=https://other.blob.x/;SharedAccessSignature=sig=1",
                "https://mine.blob.core.windows.net",
            ),
            (
                CONNECTION_STRING,
                "BlobEndpoint=https://mine.blob.x/;SharedAccessSignature=sig=1",
                "https://mine.blob.x",
            ),
            (
                CONNECTION_STRING,
                "AccountName=mine;AccountKey=AA==;EndpointSuffix=x",
                "https://mine.blob.x",
            ),
            (
                "adls.connection-string.mine.dfs.core.windows.net",
                "https://mine.dfs.x/?sig=1",
                "https://mine.blob.x",
            ),
            (
                "adls.sas-token.other",
                "sig=1",
                "https://mine.blob.core.windows.net",
            ),
        ] {
            let properties = properties_with(key, value);
            assert_eq!(account.url(&properties).unwrap(), url);
            assert_eq!(
                account.builder_with_credentials(&properties, None).is_ok(),
                url.ends_with(".x"),
                "{value}"
            );
        }
    }
}
