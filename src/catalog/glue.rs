//! The AWS Glue Data Catalog. A commit is an UpdateTable on the condition of the entry's `VersionId`.

use async_trait::async_trait;
use backon::Retryable;
use serde_json::{Value, json};

use super::Catalog;
use super::listing::{Contents, Pages};
use super::metastore::{self, Entry, names, unsent};
use super::request::{Answer, Protocol, Request};
use crate::api;
use crate::api::properties::Properties;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::secrets::Secrets;
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::storage::aws::{self, Signer};
use crate::storage::{Stores, http};

const RETRIES: usize = 6;

/// What UpdateTable takes of a Table. It refuses the others, and clears any of these that it is not given.
const INPUT_FIELDS: [&str; 15] = [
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
    account: Option<String>,
    skips_archive: bool,
    secrets: Secrets,
}

/// Why a call did not succeed.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    NotFound,
    /// Its condition failed.
    Conflict,
    /// It was not acted on, and may work later.
    Throttled,
    Denied,
    Invalid,
    /// No connection could be made, so it was not acted on.
    Unsent,
    /// It may have been acted on.
    Unclear,
}

struct Failed {
    trouble: Trouble,
    text: String,
}

impl From<Failed> for Error {
    fn from(Failed { trouble, text }: Failed) -> Self {
        match trouble {
            Trouble::Denied => Error::new(
                ErrorKind::AccessDenied,
                format!("{text}. Check the credentials, and their policy."),
            ),
            _ => Error::new(
                ErrorKind::CatalogUnavailable,
                format!("{text}. Check spec.glue, glue.id and glue.endpoint."),
            ),
        }
    }
}

/// Nearly every error has the status 400, so its type decides.
fn trouble_of(status: u16, kind: &str) -> Trouble {
    match (status, kind.trim_end_matches("Exception")) {
        (500.., _) => Trouble::Unclear,
        (_, "EntityNotFound") => Trouble::NotFound,
        (_, "ConcurrentModification" | "AlreadyExists") => Trouble::Conflict,
        (429, _) | (_, "Throttling") => Trouble::Throttled,
        (401 | 403, _)
        | (_, "AccessDenied" | "UnrecognizedClient" | "InvalidSignature" | "ExpiredToken") => {
            Trouble::Denied
        }
        (_, "InvalidInput" | "Validation" | "ResourceNumberLimitExceeded") => Trouble::Invalid,
        _ => Trouble::Unclear,
    }
}

fn entry_of(table: &Value) -> Entry {
    let (text, storage) = (
        |value: &Value| value.as_str().map(str::to_owned),
        &table["StorageDescriptor"],
    );
    let parameters = table["Parameters"].as_object().into_iter().flatten();
    Entry {
        parameters: parameters
            .filter_map(|(key, value)| Some((key.clone(), text(value)?)))
            .collect(),
        location: text(&storage["Location"]),
        serde_path: text(&storage["SerdeInfo"]["Parameters"]["path"]),
    }
}

impl GlueCatalog {
    pub fn new(spec: &api::GlueCatalog, properties: &Properties) -> Result<Self, Error> {
        let region = spec
            .region
            .iter()
            .map(|region| ("glue.region".to_owned(), region.clone()));
        let properties = &properties.between(Default::default(), region.collect());
        let region = aws::region(properties, "glue")?;
        Ok(Self {
            client: http::client(properties)?,
            endpoint: aws::endpoint(properties, "glue", &region)?,
            signer: Signer {
                credentials: aws::credentials(properties, "glue")?,
                service: "glue".to_owned(),
                region,
            },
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
    ) -> Result<Value, Failed> {
        let failed = |trouble, problem: &str| Failed {
            trouble,
            text: format!(
                "glue:{action} on {resource}: {}",
                problem.trim_end_matches('.')
            ),
        };
        let broken = |error: reqwest::Error| {
            let trouble = if error.is_connect() {
                Trouble::Unsent
            } else {
                Trouble::Unclear
            };
            failed(trouble, &http::describe(&error))
        };
        self.account
            .iter()
            .for_each(|account| input["CatalogId"] = account.as_str().into());
        let request = self
            .client
            .post(self.endpoint.clone())
            .header("x-amz-target", format!("AWSGlue.{action}"));
        let mut request = request
            .header("content-type", "application/x-amz-json-1.1")
            .body(input.to_string())
            .build()
            .map_err(broken)?;
        self.signer
            .sign(&mut request)
            .await
            .map_err(|failure| failed(Trouble::Denied, &failure.to_string()))?;
        let response = self.client.execute(request).await.map_err(broken)?;
        let named = response
            .headers()
            .get("x-amzn-errortype")
            .and_then(|kind| kind.to_str().ok())
            .map(str::to_owned);
        let (status, body) = (
            response.status().as_u16(),
            response.bytes().await.map_err(broken)?,
        );
        // A gateway's page of its own can come with 200 too.
        let output = if body.is_empty() {
            json!({})
        } else {
            serde_json::from_slice(&body).unwrap_or_default()
        };
        if status == 200 && output.is_object() {
            return Ok(output);
        }
        // Either may be written like `namespace#Kind:details`.
        let kind = named
            .as_deref()
            .or(output["__type"].as_str())
            .and_then(|kind| kind.split(':').next()?.rsplit('#').next());
        let message = output["Message"]
            .as_str()
            .or(output["message"].as_str())
            .unwrap_or_default();
        // After a wrong signature it quotes the request, session token and all.
        let message = shorten(
            &self
                .secrets
                .redact(message.lines().next().unwrap_or_default()),
            500,
        );
        Err(failed(
            trouble_of(status, kind.unwrap_or_default()),
            &format!("HTTP {status}, {}: {message}", kind.unwrap_or_default()),
        ))
    }

    /// For a call that is harmless twice.
    async fn call(&self, action: &str, resource: &str, input: Value) -> Result<Value, Failed> {
        let attempts =
            (|| self.call_once(action, resource, input.clone())).retry(http::backoff(RETRIES));
        attempts
            .when(|failed| {
                matches!(
                    failed.trouble,
                    Trouble::Throttled | Trouble::Unsent | Trouble::Unclear
                )
            })
            .await
    }

    /// Throttling says nothing of an earlier copy that a proxy may have sent, so it is no ground to plan anew. The
    /// same request goes again: at most one copy lands.
    async fn commit(&self, action: &str, table: &Identifier, input: Value) -> Answer {
        let resource = table.to_string();
        let attempts =
            (|| self.call_once(action, &resource, input.clone())).retry(http::backoff(RETRIES));
        let mut was_throttled = false;
        let outcome = attempts
            .when(|failed| failed.trouble == Trouble::Throttled)
            .notify(|_, _| was_throttled = true)
            .await;
        match outcome {
            Ok(_) => Answer::Accepted,
            Err(Failed {
                trouble: Trouble::Unsent,
                text,
            }) if !was_throttled => Answer::Unsent {
                why: text,
                is_conflict: false,
            },
            Err(Failed {
                trouble: Trouble::Conflict,
                text,
            }) => Answer::Conflict(text),
            Err(Failed {
                trouble: Trouble::Unclear | Trouble::Throttled | Trouble::Unsent,
                text,
            }) => Answer::Unclear(text),
            Err(Failed { text, .. }) => Answer::Rejected(text),
        }
    }

    async fn get(&self, table: &Identifier) -> Result<Value, Error> {
        let (database, name) = names(table)?;
        match self
            .call(
                "GetTable",
                &table.to_string(),
                json!({"DatabaseName": database, "Name": name}),
            )
            .await
        {
            Err(Failed {
                trouble: Trouble::NotFound,
                ..
            }) => Err(metastore::not_found(table)),
            output => Ok(output?["Table"].take()),
        }
    }

    async fn swap(&self, table: &Identifier, base: &str, file: &str) -> Result<Answer, Answer> {
        let found = self.get(table).await.map_err(unsent)?;
        let version = found["VersionId"].as_str().filter(|_| found["TargetTable"].is_null()).ok_or_else(|| {
            Answer::Rejected(format!(
                "{table} is a resource link or has no VersionId: name the table itself, with glue.id"
            ))
        })?;
        let fields = INPUT_FIELDS
            .into_iter()
            .filter(|field| !found[field].is_null());
        let mut input: Value = fields.map(|field| (field, found[field].clone())).collect();
        input["Parameters"] = json!(entry_of(&found).swapped(base, file)?);
        let database = names(table).map_err(unsent)?.0;
        let update = json!({"DatabaseName": database, "TableInput": input, "VersionId": version, "SkipArchive": self.skips_archive});
        Ok(self.commit("UpdateTable", table, update).await)
    }

    async fn register(
        &self,
        table: &Identifier,
        file: &str,
        stores: &Stores,
    ) -> Result<Answer, Error> {
        let ((database, name), entry) = (names(table)?, Entry::registering(file, stores).await?);
        // If it cannot be made, creating the table says why.
        if let Err(Failed {
            trouble: Trouble::NotFound,
            ..
        }) = self
            .call("GetDatabase", database, json!({"Name": database}))
            .await
        {
            _ = self
                .call(
                    "CreateDatabase",
                    database,
                    json!({"DatabaseInput": {"Name": database}}),
                )
                .await;
        }
        let storage = json!({"Location": entry.location, "Columns": []});
        let input = json!({"Name": name, "TableType": "EXTERNAL_TABLE", "Parameters": entry.parameters, "StorageDescriptor": storage});
        Ok(self
            .commit(
                "CreateTable",
                table,
                json!({"DatabaseName": database, "TableInput": input}),
            )
            .await)
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        self.call("GetDatabases", "the catalog", json!({"MaxResults": 1}))
            .await
            .map(drop)
            .map_err(Error::from)
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        entry_of(&self.get(table).await?).load(table, stores).await
    }

    async fn find_delta(&self, table: &Identifier) -> Result<Location, Error> {
        entry_of(&self.get(table).await?).delta_directory(table)
    }

    async fn list(&self, namespace: &[String], _stores: &Stores) -> Result<Contents, Error> {
        let (action, resource, mut input) = match namespace.first() {
            Some(database) => (
                "GetTables",
                database.as_str(),
                json!({"DatabaseName": database}),
            ),
            None => ("GetDatabases", "the catalog", json!({})),
        };
        let (mut contents, mut pages) = (Contents::default(), Pages::default());
        // Under Lake Formation a page can be empty, and still not be the last.
        loop {
            let page = self.call(action, resource, input.clone()).await?;
            let named = |list: &str| {
                page[list]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|item| Some((item["Name"].as_str()?, item)))
            };
            contents
                .namespaces
                .extend(named("DatabaseList").map(|(name, _)| vec![name.to_owned()]));
            contents.tables.extend(
                named("TableList")
                    .filter_map(|(name, table)| entry_of(table).listed(resource, name)),
            );
            let Some(token) = pages.next(page["NextToken"].as_str())? else {
                return Ok(contents);
            };
            input["NextToken"] = token.into();
        }
    }

    fn protocol(&self) -> Protocol {
        Protocol::Swap
    }

    async fn send(
        &self,
        table: &Identifier,
        base: &str,
        request: &Request,
        stores: &Stores,
    ) -> Answer {
        match request {
            Request::Swap { file, .. } => self
                .swap(table, base, file)
                .await
                .unwrap_or_else(|unsent| unsent),
            Request::Register { file, .. } => self
                .register(table, file, stores)
                .await
                .unwrap_or_else(unsent),
            _ => Answer::wrong_protocol(),
        }
    }
}
