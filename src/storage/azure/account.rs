//! From Java's or PyIceberg's properties, and then the Azure environment, to one account's address and credentials.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::azure::{
    AzureAccessKey, AzureConfigKey, AzureCredential, MicrosoftAzureBuilder, split_sas,
};

use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::location::AzureHost;
use crate::common::{Error, ErrorKind};
use crate::storage::renewing::{self, Lease, Vended, header_safe};

const NAMES: [&str; 2] = ["adls.auth.shared-key.account.name", "adls.account-name"];
const KEYS: [&str; 2] = ["adls.auth.shared-key.account.key", "adls.account-key"];
const SAS: &str = "adls.sas-token";
const CONNECTION: &str = "adls.connection-string";
const TOKEN: &str = "adls.token";
const SECRET: &str = "adls.client-secret";

#[derive(Clone)]
pub struct Account {
    pub name: String,
    domain: String,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSpec, message)
}

/// Whether the properties say who to be, as opposed to whatever the environment holds.
pub fn has_identity(properties: &Properties) -> bool {
    let is_named = |key: &str| key.starts_with(SAS) || key.starts_with(CONNECTION);
    properties
        .first(&[KEYS[0], KEYS[1], TOKEN, SECRET])
        .is_some()
        || properties.iter().any(|(key, _)| is_named(key))
}

/// One `Name=value` of a connection string.
fn part<'a>(connection: &'a str, name: &str) -> Option<&'a str> {
    let mut parts = connection
        .split(';')
        .filter_map(|part| part.trim().split_once('='));
    parts
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

/// The parser's own words could quote it.
fn signature(text: &str) -> Result<AzureCredential, Error> {
    let pairs =
        split_sas(text).map_err(|_| invalid(format!("{SAS}: write it like sv=…&sig=….")))?;
    Ok(AzureCredential::SASToken(pairs))
}

impl Account {
    /// A location without a host is in the account that the properties or the environment name.
    pub fn of(host: Option<&AzureHost>, properties: &Properties) -> Result<Self, Error> {
        if let Some(AzureHost { account, domain }) = host {
            return Ok(Self {
                name: account.clone(),
                domain: domain.clone(),
            });
        }
        let named = properties
            .first(&NAMES)
            .or_else(|| part(properties.get(CONNECTION)?, "AccountName"));
        let name = named.map(str::to_owned);
        let name = name
            .or(MicrosoftAzureBuilder::from_env().get_config_value(&AzureConfigKey::AccountName));
        let name = name.filter(|name| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        });
        let unnamed =
            "An Azure location without an account needs adls.account-name, in letters and digits.";
        Ok(Self {
            name: name.ok_or_else(|| invalid(unnamed))?,
            domain: "core.windows.net".to_owned(),
        })
    }

    /// Java ends a property's name with the account's host, or in older versions with its name.
    fn own<'a>(&self, properties: &'a Properties, stem: &str) -> Option<&'a str> {
        let Self { name, domain } = self;
        let keys = [
            format!(".dfs.{domain}"),
            format!(".blob.{domain}"),
            String::new(),
        ];
        keys.iter()
            .find_map(|rest| properties.get(&format!("{stem}.{name}{rest}")))
    }

    /// Another account's would send us to a container of the same name there.
    fn connection<'a>(&self, properties: &'a Properties) -> Option<&'a str> {
        let is_ours = |connection: &&str| match part(connection, "AccountName") {
            Some(name) => name == self.name,
            None => part(connection, "BlobEndpoint").is_some_and(|url| {
                url.contains(&format!("://{}.", self.name))
                    || url
                        .trim_end_matches('/')
                        .ends_with(&format!("/{}", self.name))
            }),
        };
        properties.get(CONNECTION).filter(is_ours)
    }

    /// Of the Blob API, which accounts with a hierarchical namespace serve too; and a signature in its query.
    fn address(&self, properties: &Properties) -> Result<url::Url, Error> {
        let Self { name, domain } = self;
        let scheme = properties
            .get("adls.blob-storage-scheme")
            .unwrap_or("https");
        let authority = properties
            .get("adls.blob-storage-authority")
            .map(|authority| match authority.starts_with('.') {
                true => format!("{scheme}://{name}{authority}"),
                false => format!("{scheme}://{authority}/{name}"),
            });
        let connection = self.connection(properties).unwrap_or_default();
        let given = self
            .own(properties, CONNECTION)
            .or(part(connection, "BlobEndpoint"));
        let given = given
            .map(|url| url.replacen(&format!("://{name}.dfs."), &format!("://{name}.blob."), 1));
        let domain = part(connection, "EndpointSuffix").unwrap_or(domain);
        let advice = "check adls.connection-string, adls.blob-storage-authority and adls.blob-storage-scheme";
        validate::http_url(
            &given
                .or(authority)
                .unwrap_or_else(|| format!("{scheme}://{name}.blob.{domain}")),
        )
        .map_err(|_| {
            invalid(format!(
                "The Azure account {name} has no usable address: {advice}."
            ))
        })
    }

    /// Without a trailing slash.
    pub fn url(&self, properties: &Properties) -> Result<String, Error> {
        Ok(self.address(properties)?[..url::Position::AfterPath]
            .trim_end_matches('/')
            .to_owned())
    }

    fn static_credential(&self, properties: &Properties) -> Result<Option<AzureCredential>, Error> {
        let (connection, address) = (
            self.connection(properties).unwrap_or_default(),
            self.address(properties)?,
        );
        let is_ours = properties
            .first(&NAMES)
            .is_none_or(|name| name == self.name);
        let sas = address
            .query()
            .or(self.own(properties, SAS))
            .or(part(connection, "SharedAccessSignature"));
        if let Some(sas) = sas.or(properties.get(SAS).filter(|_| is_ours)) {
            return signature(sas).map(Some);
        }
        if let Some(key) =
            part(connection, "AccountKey").or(properties.first(&KEYS).filter(|_| is_ours))
        {
            let key = AzureAccessKey::try_new(key)
                .map_err(|_| invalid(format!("{}: it is not base64.", KEYS[1])))?;
            return Ok(Some(AzureCredential::AccessKey(key)));
        }
        let token = properties
            .get(TOKEN)
            .map(|token| header_safe(TOKEN, token))
            .transpose()?;
        Ok(token.map(|token| AzureCredential::BearerToken(token.to_owned())))
    }

    /// A builder that knows who we are.
    pub fn identity(
        &self,
        properties: &Properties,
        vended: Option<Vended>,
    ) -> Result<MicrosoftAzureBuilder, Error> {
        let account = self.clone();
        let vended = renewing::vended(vended, move |vended| {
            let sas = account
                .own(vended, SAS)
                .or(vended.get(SAS))
                .map(signature)
                .transpose()?;
            Ok(sas.map(|sas| {
                Lease::until_ms(sas, account.own(vended, "adls.sas-token-expires-at-ms"))
            }))
        })?;
        let own = self
            .static_credential(properties)?
            .map(|own| Arc::new(StaticCredentialProvider::new(own)) as _);
        if let Some(credentials) = vended.or(own) {
            return Ok(MicrosoftAzureBuilder::new().with_credentials(credentials));
        }
        let environment = MicrosoftAzureBuilder::from_env();
        header_safe(
            "AZURE_STORAGE_TOKEN",
            &environment
                .get_config_value(&AzureConfigKey::Token)
                .unwrap_or_default(),
        )?;
        match ["adls.client-id", SECRET, "adls.tenant-id"].map(|key| properties.get(key)) {
            [Some(client), Some(secret), Some(tenant)] => Ok(environment
                .with_client_secret_authorization(client, secret, tenant)
                .with_config(AzureConfigKey::CredentialType, "client_secret")),
            [_, Some(_), _] => Err(invalid(format!(
                "{SECRET} needs adls.client-id and adls.tenant-id."
            ))),
            [client, None, tenant]
                if !has_identity(properties) || self.own(properties, CONNECTION).is_some() =>
            {
                let environment = client
                    .into_iter()
                    .fold(environment, MicrosoftAzureBuilder::with_client_id);
                Ok(tenant
                    .into_iter()
                    .fold(environment, MicrosoftAzureBuilder::with_tenant_id))
            }
            _ => Err(invalid(format!(
                "The Catalog's Azure credentials are not for the account {0}. Add {SAS}.{0}, or use a Catalog of its own.",
                self.name
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_for_another_account_never_serve_this_one() {
        let account = Account {
            name: "mine".into(),
            domain: "core.windows.net".into(),
        };
        let with = |key: &str, value: &str| {
            Properties::default().between([(key.into(), value.into())].into(), [].into())
        };
        for (key, value, url) in [
            (
                CONNECTION,
                "AccountName=other;BlobEndpoint=http://h/other",
                "https://mine.blob.core.windows.net",
            ),
            (
                CONNECTION,
                "BlobEndpoint=https://other.blob.x/;SharedAccessSignature=sig=1",
                "https://mine.blob.core.windows.net",
            ),
            (
                CONNECTION,
                "BlobEndpoint=https://mine.blob.x/;SharedAccessSignature=sig=1",
                "https://mine.blob.x",
            ),
            (
                CONNECTION,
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
            let properties = with(key, value);
            assert_eq!(account.url(&properties).unwrap(), url);
            assert_eq!(
                account.identity(&properties, None).is_ok(),
                url.ends_with(".x"),
                "{value}"
            );
        }
    }
}
