//! The AWS Glue Data Catalog.
//!
//! A commit is an `UpdateTable` call that is conditional on the entry's `VersionId`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::Catalog;
use super::listing::{NamespaceContents, PageTokens};
use super::metastore::{Entry, QualifiedName, table_not_found};
use super::request::{CatalogResponse, CommitApi, Explanation, PointerCatalog};
use crate::api;
use crate::api::properties::Properties;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::secrets::Secrets;
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::storage::aws::{self, Signer};
use crate::storage::retry::{RetryPolicy, Server, Trouble, retry_after};
use crate::storage::{Stores, http};

const MAX_QUOTED_LENGTH: usize = 500;

/// The fields of a `Table` that `UpdateTable` accepts. It refuses any other field, and clears each
/// of these that the request omits.
const TABLE_INPUT_FIELDS: [&str; 15] = [
    "Name",
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "ViewOriginalText",
    "ViewExpandedText",
    "TableType",
    "Parameters",
    "TargetTable",
    "FederatedTable",
    "ViewDefinition",
];

pub struct GlueCatalog {
    client: reqwest::Client,
    endpoint: url::Url,
    signer: Signer,
    policy: RetryPolicy,
    /// The id of the account that owns the catalog, if it is not the caller's.
    account: Option<String>,
    skips_archive: bool,
    secrets: Secrets,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum CallErrorKind {
    NotFound,
    /// The call's condition did not hold.
    Conflict,
    /// Glue did not act on the call, which may succeed later.
    Throttled,
    Denied,
    Invalid,
    /// No connection could be made, so Glue cannot have acted on the call.
    NotSent,
    /// Glue may have acted on the call.
    Inconclusive,
}

impl CallErrorKind {
    /// Nearly every error has the status 400, so the name of the exception decides.
    fn of_response(status: StatusCode, exception: &str) -> Self {
        match (status.as_u16(), exception.trim_end_matches("Exception")) {
            (500.., _) => Self::Inconclusive,
            (_, "EntityNotFound") => Self::NotFound,
            (_, "ConcurrentModification" | "AlreadyExists") => Self::Conflict,
            (429, _) | (_, "Throttling") => Self::Throttled,
            (401 | 403, _)
            | (_, "AccessDenied" | "UnrecognizedClient" | "InvalidSignature" | "ExpiredToken") => {
                Self::Denied
            }
            (_, "InvalidInput" | "Validation" | "ResourceNumberLimitExceeded") => Self::Invalid,
            _ => Self::Inconclusive,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{call}: {cause}")]
struct CallError {
    kind: CallErrorKind,
    /// The IAM action and the resource, which a user needs in order to correct a policy.
    call: String,
    cause: Explanation,
    trouble: Option<Trouble>,
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        let described = if error.kind == CallErrorKind::Denied {
            Error::new(ErrorKind::AccessDenied, "A call to Glue was denied.")
                .with_hint("Check the credentials and their policy.")
        } else {
            Error::new(ErrorKind::CatalogUnavailable, "A call to Glue failed.")
                .with_hint("Check spec.glue, glue.id and glue.endpoint.")
        };
        described.with_source(error)
    }
}

fn entry_of(table: &Value) -> Entry {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let storage = &table["StorageDescriptor"];
    let parameters = table["Parameters"].as_object().into_iter().flatten();
    Entry {
        parameters: parameters
            .filter_map(|(key, value)| Some((key.clone(), text(value)?)))
            .collect(),
        location: text(&storage["Location"]),
        serde_path: text(&storage["SerdeInfo"]["Parameters"]["path"]),
    }
}

/// Returns the items of a list of databases or tables, each with its name.
fn named_items(list: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(|item| Some((item["Name"].as_str()?, item)))
}

/// Sets `glue.region` from the spec, and makes it the region of S3 unless a property gives that.
pub fn with_regions(spec: &api::GlueCatalog, properties: &Properties) -> Properties {
    let mut regions = BTreeMap::new();
    if let Some(region) = spec.region.as_deref().or(properties.get("glue.region")) {
        regions.insert("glue.region".to_owned(), region.to_owned());
        let s3_names = ["s3.region", "client.region", "client.assume-role.region"];
        if properties.first(&s3_names).is_none() {
            regions.insert("s3.region".to_owned(), region.to_owned());
        }
    }
    properties.with_defaults_and_overrides(BTreeMap::new(), regions)
}

impl GlueCatalog {
    pub fn new(properties: &Properties) -> Result<Self, Error> {
        let region = aws::region(properties, "glue")?;
        Ok(Self {
            client: http::client(properties)?,
            endpoint: aws::endpoint(properties, "glue", &region)?,
            signer: Signer {
                credentials: aws::credentials(properties, "glue")?,
                service: "glue".to_owned(),
                region,
            },
            policy: RetryPolicy::new(Server::new("Glue"), properties)?,
            account: properties.get("glue.id").map(str::to_owned),
            skips_archive: properties
                .parsed("glue.skip-archive", "true or false")?
                .unwrap_or(true),
            secrets: properties.secrets().clone(),
        })
    }

    async fn call_once(
        &self,
        action: &str,
        resource: &str,
        mut input: Value,
    ) -> Result<Value, CallError> {
        let call_error = |kind, trouble, cause: Explanation| CallError {
            kind,
            call: format!("glue:{action} on {resource}"),
            cause,
            trouble,
        };
        let transport_error = |error: reqwest::Error| {
            let kind = if error.is_connect() {
                CallErrorKind::NotSent
            } else {
                CallErrorKind::Inconclusive
            };
            call_error(
                kind,
                Some(Trouble::of_network_error(&error)),
                http::describe(&error).into(),
            )
        };
        if let Some(account) = &self.account {
            input["CatalogId"] = account.as_str().into();
        }
        let mut request = self
            .client
            .post(self.endpoint.clone())
            .header("x-amz-target", format!("AWSGlue.{action}"))
            .header("content-type", "application/x-amz-json-1.1")
            .body(input.to_string())
            .build()
            .map_err(transport_error)?;
        self.signer
            .sign(&mut request)
            .await
            .map_err(|error| call_error(CallErrorKind::Denied, None, error.into()))?;
        let response = self
            .client
            .execute(request)
            .await
            .map_err(transport_error)?;
        let exception_header = response
            .headers()
            .get("x-amzn-errortype")
            .and_then(|value| value.to_str().ok())
            .map(str::to_owned);
        let status = response.status();
        let requested_wait = retry_after(response.headers());
        let status_trouble = Trouble::of_response(status, response.headers());
        let body = response.bytes().await.map_err(transport_error)?;
        let output = if body.is_empty() {
            json!({})
        } else {
            serde_json::from_slice(&body).unwrap_or_default()
        };
        // A gateway may return a page of its own with the status 200.
        if status == StatusCode::OK && output.is_object() {
            return Ok(output);
        }
        // Both the header and the field may have the form `namespace#Exception:details`.
        let exception = exception_header
            .as_deref()
            .or(output["__type"].as_str())
            .and_then(|name| name.split(':').next()?.rsplit('#').next())
            .unwrap_or_default();
        let message = self.error_message(&output);
        let kind = CallErrorKind::of_response(status, exception);
        let trouble = match kind {
            CallErrorKind::Throttled => Some(Trouble::Throttled(requested_wait)),
            CallErrorKind::Inconclusive => status_trouble.or(Some(Trouble::Fault)),
            _ => None,
        };
        Err(call_error(
            kind,
            trouble,
            format!("HTTP {}, {exception}: {message}", status.as_u16()).into(),
        ))
    }

    /// Returns only the first line of an error's message. After a wrong signature, the other lines
    /// quote the request, including its session token.
    fn error_message(&self, output: &Value) -> String {
        let message = output["Message"]
            .as_str()
            .or(output["message"].as_str())
            .unwrap_or_default();
        let first_line = message.lines().next().unwrap_or_default();
        shorten(&self.secrets.redact(first_line), MAX_QUOTED_LENGTH)
    }

    /// Makes an idempotent call, and retries it after errors that may be transient.
    async fn call(&self, action: &str, resource: &str, input: Value) -> Result<Value, CallError> {
        let call_once = || self.call_once(action, resource, input.clone());
        let trouble_of = |result: &Result<Value, CallError>| result.as_ref().err()?.trouble;
        self.policy.run(call_once, trouble_of).await
    }

    /// Makes a conditional call that commits, and repeats it only while Glue throttles it or
    /// cannot be reached.
    ///
    /// Throttling says nothing about an earlier copy of the request that a proxy may have
    /// delivered, so it is no reason to plan the commit again. The same request is repeated
    /// instead, and its condition lets at most one copy land.
    async fn commit(&self, action: &str, table: &Identifier, input: Value) -> CatalogResponse {
        let resource = table.to_string();
        let call_once = || self.call_once(action, &resource, input.clone());
        let mut was_throttled = false;
        let trouble_of = |result: &Result<Value, CallError>| {
            let error = result.as_ref().err()?;
            was_throttled |= error.kind == CallErrorKind::Throttled;
            let had_no_effect = matches!(
                error.kind,
                CallErrorKind::Throttled | CallErrorKind::NotSent
            );
            error.trouble.filter(|_| had_no_effect)
        };
        let result = self.policy.run(call_once, trouble_of).await;
        let Err(error) = result else {
            return CatalogResponse::Accepted;
        };
        match error.kind {
            CallErrorKind::NotSent if !was_throttled => CatalogResponse::NotSent(error.into()),
            CallErrorKind::Conflict => CatalogResponse::Conflict(error.into()),
            CallErrorKind::Inconclusive | CallErrorKind::Throttled | CallErrorKind::NotSent => {
                CatalogResponse::Inconclusive(error.into())
            }
            CallErrorKind::NotFound | CallErrorKind::Denied | CallErrorKind::Invalid => {
                CatalogResponse::Rejected(error.into())
            }
        }
    }

    async fn get_table(&self, table: &Identifier) -> Result<Value, Error> {
        let name = QualifiedName::of(table)?;
        let input = json!({"DatabaseName": name.database, "Name": name.table});
        match self.call("GetTable", &table.to_string(), input).await {
            Err(error) if error.kind == CallErrorKind::NotFound => Err(table_not_found(table)),
            output => Ok(output?["Table"].take()),
        }
    }

    /// Reads the entry, and builds the input of the `UpdateTable` call that moves its pointer.
    async fn update_table_input(
        &self,
        table: &Identifier,
        base: &str,
        file: &str,
    ) -> Result<Value, CatalogResponse> {
        let name = QualifiedName::of(table).map_err(CatalogResponse::not_sent)?;
        let current = self
            .get_table(table)
            .await
            .map_err(CatalogResponse::not_sent)?;
        let is_resource_link = !current["TargetTable"].is_null();
        let Some(version) = current["VersionId"].as_str().filter(|_| !is_resource_link) else {
            let error = Error::new(
                ErrorKind::CommitFailed,
                format!("{table} is a resource link, or has no VersionId."),
            )
            .with_hint("Name the table itself, and set glue.id to the account that owns it.");
            return Err(CatalogResponse::Rejected(error.into()));
        };
        let mut table_input: Value = TABLE_INPUT_FIELDS
            .into_iter()
            .filter(|field| !current[field].is_null())
            .map(|field| (field, current[field].clone()))
            .collect();
        table_input["Parameters"] = json!(entry_of(&current).parameters_after_swap(base, file)?);
        Ok(json!({
            "DatabaseName": name.database,
            "TableInput": table_input,
            "VersionId": version,
            "SkipArchive": self.skips_archive,
        }))
    }

    /// Creates the database if it is missing, and builds the input of the `CreateTable` call.
    async fn prepare_create_table(
        &self,
        table: &Identifier,
        file: &str,
        stores: &Stores,
    ) -> Result<Value, Error> {
        let name = QualifiedName::of(table)?;
        let entry = Entry::for_metadata_file(file, stores).await?;
        self.create_database_if_missing(name.database).await;
        Ok(json!({
            "DatabaseName": name.database,
            "TableInput": {
                "Name": name.table,
                "TableType": "EXTERNAL_TABLE",
                "Parameters": entry.parameters,
                "StorageDescriptor": {"Location": entry.location, "Columns": []},
            },
        }))
    }

    /// Ignores errors. If the database is still missing, creating the table reports that.
    async fn create_database_if_missing(&self, database: &str) {
        let found = self
            .call("GetDatabase", database, json!({"Name": database}))
            .await;
        if found.is_err_and(|error| error.kind == CallErrorKind::NotFound) {
            let input = json!({"DatabaseInput": {"Name": database}});
            _ = self.call("CreateDatabase", database, input).await;
        }
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        self.call("GetDatabases", "the catalog", json!({"MaxResults": 1}))
            .await?;
        Ok(())
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let entry = entry_of(&self.get_table(table).await?);
        entry.load(table, stores).await
    }

    /// Glue has no call for this. The new entry is created first, so that a crash leaves both.
    async fn rename(
        &self,
        from: &Identifier,
        to: &Identifier,
        file: &str,
        stores: &Stores,
    ) -> Result<(), Error> {
        let created = self.register(to, file, stores).await.into_rename_result();
        if created.is_err()
            && !self
                .get_table(to)
                .await
                .is_ok_and(|table| entry_of(&table).points_at(file))
        {
            return created;
        }
        if !entry_of(&self.get_table(from).await?).points_at(file) {
            return CatalogResponse::StaleBase.into_rename_result();
        }
        let name = QualifiedName::of(from)?;
        let input = json!({"DatabaseName": name.database, "Name": name.table});
        self.commit("DeleteTable", from, input)
            .await
            .into_rename_result()
    }

    async fn find_delta(&self, table: &Identifier) -> Result<Location, Error> {
        entry_of(&self.get_table(table).await?).delta_directory(table)
    }

    async fn list(
        &self,
        namespace: &[String],
        _stores: &Stores,
    ) -> Result<NamespaceContents, Error> {
        let (action, resource, mut input) = match namespace.first() {
            Some(database) => (
                "GetTables",
                database.as_str(),
                json!({"DatabaseName": database}),
            ),
            None => ("GetDatabases", "the catalog", json!({})),
        };
        let mut contents = NamespaceContents::default();
        let mut tokens = PageTokens::default();
        // Under Lake Formation, an empty page need not be the last one.
        loop {
            let page = self.call(action, resource, input.clone()).await?;
            for (name, _) in named_items(&page["DatabaseList"]) {
                contents.namespaces.push(vec![name.to_owned()]);
            }
            let tables = named_items(&page["TableList"])
                .filter_map(|(name, table)| entry_of(table).to_listed_name(resource, name));
            contents.tables.extend(tables);
            let Some(token) = tokens.next(page["NextToken"].as_str())? else {
                return Ok(contents);
            };
            input["NextToken"] = token.into();
        }
    }

    fn commit_api(&self) -> Option<CommitApi<'_>> {
        Some(CommitApi::Pointer {
            catalog: self,
            locks: None,
        })
    }
}

#[async_trait]
impl PointerCatalog for GlueCatalog {
    async fn swap(&self, table: &Identifier, base: &str, file: &str) -> CatalogResponse {
        match self.update_table_input(table, base, file).await {
            Ok(input) => self.commit("UpdateTable", table, input).await,
            Err(response) => response,
        }
    }

    async fn register(&self, table: &Identifier, file: &str, stores: &Stores) -> CatalogResponse {
        match self.prepare_create_table(table, file, stores).await {
            Ok(input) => self.commit("CreateTable", table, input).await,
            Err(error) => CatalogResponse::not_sent(error),
        }
    }
}
