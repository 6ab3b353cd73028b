//! The exclusive lock on a table that Java's and PyIceberg's writers take to commit.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::client::{Client, Failed, Trouble};
use super::thrift::Value;
use crate::common::{Error, ErrorKind, host};

const EXCLUSIVE: i32 = 3;
const TABLE_LEVEL: i32 = 2;
const ACQUIRED: i32 = 1;
const WAITING: i32 = 2;
const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

#[must_use]
pub struct Lock<'a> {
    client: &'a Client,
    table: String,
    /// The server's last word: the lock's id, and its state.
    response: Value,
}

/// Finds a lock whose request got no answer, and gives it as that answer would have.
async fn find(client: &Client, (database, name): (&str, &str), agent: &Value) -> Option<Value> {
    let request = Value::of([(1, Value::of([(1, database.into()), (2, name.into())]))]);
    let shown = client
        .call("show_locks", &format!("{database}.{name}"), request)
        .await
        .ok()?;
    let ours = shown
        .field(1)
        .items()
        .iter()
        .find(|lock| lock.field(13) == agent)?;
    Some(Value::of([
        (1, ours.field(1).clone()),
        (2, ours.field(5).clone()),
    ]))
}

impl<'a> Lock<'a> {
    /// Joins the queue.
    pub async fn request(
        client: &'a Client,
        (database, name): (&str, &str),
    ) -> Result<Self, Error> {
        // A table's name has no case, but a lock's has.
        let (database, name) = (&*database.to_lowercase(), &*name.to_lowercase());
        let component = Value::of([
            (1, EXCLUSIVE.into()),
            (2, TABLE_LEVEL.into()),
            (3, database.into()),
            (4, name.into()),
        ]);
        let machine = std::env::var("HOSTNAME").unwrap_or_else(|_| "unknown".to_owned());
        let agent = Value::from(format!("lakewarden-{}", host::unique_id()).as_str());
        let request = Value::of([
            (1, Value::list(&[component])),
            (3, "lakewarden".into()),
            (4, machine.as_str().into()),
            (5, agent.clone()),
        ]);
        let table = format!("{database}.{name}");
        let response = match client
            .call_once("lock", &table, Value::of([(1, request)]))
            .await
        {
            Err(
                failed @ Failed {
                    trouble: Trouble::Unanswered,
                    ..
                },
            ) => find(client, (database, name), &agent).await.ok_or(failed)?,
            response => response?,
        };
        Ok(Self {
            client,
            table,
            response,
        })
    }

    async fn call(&self, method: &str) -> Result<Value, Error> {
        let request = Value::of([(1, self.response.field(1).clone())]);
        Ok(self
            .client
            .call(method, &self.table, Value::of([(1, request)]))
            .await?)
    }

    /// Each check is a heartbeat too.
    pub async fn wait(&mut self, limit: Duration, stop: &CancellationToken) -> Result<(), Error> {
        let (started, mut pause) = (Instant::now(), FIRST_WAIT);
        while *self.response.field(2) == WAITING.into()
            && started.elapsed() < limit
            && !stop.is_cancelled()
        {
            stop.run_until_cancelled(sleep(pause)).await;
            (self.response, pause) = (
                self.call("check_lock").await?,
                LONGEST_WAIT.min(pause * 3 / 2),
            );
        }
        if *self.response.field(2) == ACQUIRED.into() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::CommitFailed,
            format!(
                "another writer holds the metastore's lock on {}: see SHOW LOCKS, or raise iceberg.hive.lock-timeout-ms",
                self.table
            ),
        ))
    }

    /// Fails if the lock is no longer ours.
    pub async fn heartbeat(&self) -> Result<(), Error> {
        self.call("heartbeat").await.map(drop)
    }

    /// Keeps the lock from timing out, however long `work` takes.
    pub async fn held_during<T>(&self, work: impl Future<Output = T>) -> T {
        let beat = async {
            loop {
                sleep(HEARTBEAT_INTERVAL).await;
                _ = self.heartbeat().await;
            }
        };
        tokio::select! { done = work => done, never = beat => never }
    }

    pub async fn release(self) {
        if let Err(failure) = self.call("unlock").await {
            tracing::warn!(
                "Our lock may still hold up the table's writers: see SHOW LOCKS. {}",
                failure
            );
        }
    }
}
