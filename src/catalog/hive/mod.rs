//! A Hive Metastore, version 2.3 or later. Numbers are the fields' ids in `hive_metastore.thrift`.

mod client;
mod lock;
mod thrift;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::client::{Client, Failed, Trouble};
use self::lock::Lock;
use self::thrift::Value;
use super::Catalog;
use super::listing::Contents;
use super::metastore::{self, Entry, POINTER, names, unsent};
use super::request::{Answer, Protocol, Request};
use crate::api::properties::Properties;
use crate::api::{self, validate};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::table::IcebergTable;
use crate::storage::{Stores, http};

const STORAGE: i16 = 7;
const PARAMETERS: i16 = 9;
const LOCATION: i16 = 2;
const SERDE: i16 = 7;
const SERDE_PARAMETERS: i16 = 3;
const INSERT_ONLY_TABLES: i32 = 2;
const TABLES_PER_CALL: usize = 50;
const LONGEST_LOCK_WAIT: Duration = Duration::from_hours(1);
/// An alter that outlives our lock could overwrite the next writer's commit.
const LONGEST_LOCKED_ALTER: Duration = Duration::from_mins(15);

pub struct HiveCatalog {
    client: Client,
    /// Unless a table says otherwise.
    uses_locks: bool,
    lock_timeout: Duration,
}

fn entry_of(table: &Value) -> Entry {
    let storage = table.field(STORAGE);
    Entry {
        parameters: table.field(PARAMETERS).texts(),
        location: storage.field(LOCATION).text(),
        serde_path: storage
            .field(SERDE)
            .field(SERDE_PARAMETERS)
            .texts()
            .remove("path"),
    }
}

/// As Java makes one without the Hive engine. Engines take the columns from the metadata.
fn new_table((database, name): (&str, &str), entry: &Entry) -> Value {
    let serde = Value::of([
        (
            2,
            "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into(),
        ),
        (SERDE_PARAMETERS, (&BTreeMap::new()).into()),
    ]);
    let storage = Value::of([
        (1, Value::list(&[])),
        (
            LOCATION,
            entry.location.as_deref().unwrap_or_default().into(),
        ),
        (3, "org.apache.hadoop.mapred.FileInputFormat".into()),
        (4, "org.apache.hadoop.mapred.FileOutputFormat".into()),
        (SERDE, serde),
    ]);
    Value::of([
        (1, name.into()),
        (2, database.into()),
        (3, "lakewarden".into()),
        (4, (host::utc_now().timestamp() as i32).into()),
        (STORAGE, storage),
        (8, Value::list(&[])),
        (PARAMETERS, (&entry.parameters).into()),
        (12, "EXTERNAL_TABLE".into()),
    ])
}

fn answer_of(altered: Result<Value, Failed>) -> Answer {
    match altered {
        Ok(_) => Answer::Accepted,
        Err(Failed {
            trouble: Trouble::Threw(_),
            text,
        }) if text.contains("The table has been modified") => Answer::Conflict(text),
        Err(Failed {
            trouble: Trouble::Unsent,
            text,
        }) => Answer::Unsent {
            why: text,
            is_conflict: false,
        },
        Err(failed) if failed.is_denial() => Answer::Rejected(failed.text),
        // The server reports a failure of its database, in the commit too, as either of the method's exceptions.
        Err(Failed { text, .. }) => Answer::Unclear(text),
    }
}

impl HiveCatalog {
    pub fn new(spec: &api::HiveCatalog, properties: &Properties) -> Result<Self, Error> {
        let addresses = validate::thrift_addresses(&spec.uri)
            .map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?;
        let timeout_ms = properties
            .parsed("iceberg.hive.lock-timeout-ms", "a whole number")?
            .unwrap_or(180_000);
        Ok(Self {
            client: Client { addresses },
            uses_locks: properties
                .parsed("iceberg.engine.hive.lock-enabled", "true or false")?
                .unwrap_or(true),
            lock_timeout: Duration::from_millis(timeout_ms).min(LONGEST_LOCK_WAIT),
        })
    }

    /// Hive 4 has dropped the plain `get_table`.
    async fn get(&self, table: &Identifier) -> Result<Value, Error> {
        let (database, name) = names(table)?;
        let request = Value::of([(1, Value::of([(1, database.into()), (2, name.into())]))]);
        match self
            .client
            .call("get_table_req", &table.to_string(), request)
            .await
        {
            Err(Failed {
                trouble: Trouble::Threw(2),
                ..
            }) => Err(metastore::not_found(table)),
            result => Ok(result?.field(1).clone()),
        }
    }

    /// The arguments of the alter that moves the pointer.
    async fn swap_of(&self, table: &Identifier, base: &str, file: &str) -> Result<Value, Answer> {
        let ((database, name), found) = (
            names(table).map_err(unsent)?,
            self.get(table).await.map_err(unsent)?,
        );
        let parameters = entry_of(&found).swapped(base, file)?;
        // A server before 2.3.10 or 4.0 ignores the two that make it conditional.
        let context = [
            ("expected_parameter_key", POINTER),
            ("expected_parameter_value", base),
            ("DO_NOT_UPDATE_STATS", "true"),
        ];
        let context =
            BTreeMap::from(context.map(|(key, value)| (key.to_owned(), value.to_owned())));
        Ok(Value::of([
            (1, database.into()),
            (2, name.into()),
            (3, found.with(PARAMETERS, (&parameters).into())),
            (4, Value::of([(1, (&context).into())])),
        ]))
    }

    async fn alter(
        &self,
        table: &Identifier,
        swap: Value,
        limit: Duration,
    ) -> Result<Value, Failed> {
        self.client
            .call_within(
                limit,
                "alter_table_with_environment_context",
                &table.to_string(),
                swap,
            )
            .await
    }

    async fn swap_holding(
        &self,
        lock: &mut Lock<'_>,
        table: &Identifier,
        (base, file): (&str, &str),
        stop: &CancellationToken,
    ) -> Result<Answer, Answer> {
        lock.wait(self.lock_timeout, stop).await.map_err(unsent)?;
        let swap = self.swap_of(table, base, file).await?;
        lock.heartbeat().await.map_err(unsent)?;
        if stop.is_cancelled() {
            return Err(unsent(Error::new(
                ErrorKind::Interrupted,
                "the run was stopped",
            )));
        }
        let alter = async {
            let outcome = self.alter(table, swap, LONGEST_LOCKED_ALTER).await;
            // The server goes on with a call whose connection has broken.
            if let Err(Failed {
                trouble: Trouble::Unanswered,
                ..
            }) = outcome
            {
                stop.run_until_cancelled(timeout(self.lock_timeout, self.moved_from(table, base)))
                    .await;
            }
            outcome
        };
        Ok(answer_of(lock.held_during(alter).await))
    }

    /// Returns once the pointer is seen to have left `base`.
    async fn moved_from(&self, table: &Identifier, base: &str) {
        let has_moved = |found: Value| {
            entry_of(&found)
                .parameters
                .get(POINTER)
                .is_none_or(|pointer| pointer != base)
        };
        while !self.get(table).await.is_ok_and(has_moved) {
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn register(
        &self,
        table: &Identifier,
        file: &str,
        stores: &Stores,
    ) -> Result<Answer, Error> {
        let (names, entry) = (names(table)?, Entry::registering(file, stores).await?);
        let database = Value::of([(1, names.0.into())]);
        // If it cannot be made, creating the table says why.
        if let Err(Failed {
            trouble: Trouble::Threw(1),
            ..
        }) = self
            .client
            .call("get_database", names.0, database.clone())
            .await
        {
            _ = self
                .client
                .call("create_database", names.0, Value::of([(1, database)]))
                .await;
        }
        Ok(
            match self
                .client
                .call_once(
                    "create_table",
                    &table.to_string(),
                    Value::of([(1, new_table(names, &entry))]),
                )
                .await
            {
                Ok(_) => Answer::Accepted,
                Err(Failed {
                    trouble: Trouble::Threw(1),
                    text,
                }) => Answer::Conflict(text),
                Err(Failed {
                    trouble: Trouble::Unsent,
                    text,
                }) => Answer::Unsent {
                    why: text,
                    is_conflict: false,
                },
                Err(Failed {
                    trouble: Trouble::Threw(2 | 4),
                    text,
                }) => Answer::Rejected(text),
                Err(failed) if failed.is_denial() => Answer::Rejected(failed.text),
                Err(Failed { text, .. }) => Answer::Unclear(text),
            },
        )
    }
}

#[async_trait]
impl Catalog for HiveCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        self.client
            .call(
                "get_databases",
                "the catalog",
                Value::of([(1, "default".into())]),
            )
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
        let Some(database) = namespace.first().map(String::as_str) else {
            let databases = self
                .client
                .call("get_all_databases", "the catalog", Value::of([]))
                .await?;
            let namespaces = databases
                .items()
                .iter()
                .filter_map(|name| Some(vec![name.text()?]))
                .collect();
            return Ok(Contents {
                namespaces,
                ..Default::default()
            });
        };
        let names = self
            .client
            .call(
                "get_all_tables",
                database,
                Value::of([(1, database.into())]),
            )
            .await?;
        let mut contents = Contents::default();
        for names in names.items().chunks(TABLES_PER_CALL) {
            // Hive 3 refuses the whole call if it names an insert-only table, unless the client claims to know those.
            let capabilities = Value::of([(1, Value::list(&[INSERT_ONLY_TABLES.into()]))]);
            let request = Value::of([
                (1, database.into()),
                (2, Value::list(names)),
                (3, capabilities),
            ]);
            let found = self
                .client
                .call(
                    "get_table_objects_by_name_req",
                    database,
                    Value::of([(1, request)]),
                )
                .await?;
            let listed = |table: &Value| entry_of(table).listed(database, &table.field(1).text()?);
            contents
                .tables
                .extend(found.field(1).items().iter().filter_map(listed));
        }
        Ok(contents)
    }

    fn protocol(&self) -> Protocol {
        Protocol::Swap
    }

    /// Nothing shows whether a server checks the expected parameter. Switching locks off says that it does.
    fn swaps_under_lock(&self, properties: &BTreeMap<String, String>) -> bool {
        properties
            .get("engine.hive.lock-enabled")
            .map_or(self.uses_locks, |value| value.eq_ignore_ascii_case("true"))
    }

    async fn swap_under_lock(
        &self,
        table: &Identifier,
        base: &str,
        file: &str,
        stop: &CancellationToken,
    ) -> Answer {
        let mut lock = match async { Lock::request(&self.client, names(table)?).await }.await {
            Ok(lock) => lock,
            Err(failure) => return unsent(failure),
        };
        let answer = self
            .swap_holding(&mut lock, table, (base, file), stop)
            .await;
        lock.release().await;
        answer.unwrap_or_else(|unsent| unsent)
    }

    async fn send(
        &self,
        table: &Identifier,
        base: &str,
        request: &Request,
        stores: &Stores,
    ) -> Answer {
        let answer = match request {
            Request::Swap {
                file,
                locked_ms: None,
                ..
            } => match self.swap_of(table, base, file).await {
                Ok(swap) => Ok(answer_of(self.alter(table, swap, http::READ_TIMEOUT).await)),
                Err(unsent) => Err(unsent),
            },
            Request::Register { file, .. } => {
                self.register(table, file, stores).await.map_err(unsent)
            }
            _ => Ok(Answer::wrong_protocol()),
        };
        answer.unwrap_or_else(|unsent| unsent)
    }
}
