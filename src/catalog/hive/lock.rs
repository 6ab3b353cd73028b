//! The exclusive lock on a table that Java's and PyIceberg's writers take to commit.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::client::Client;
use super::thrift::Value;
use crate::api::{Failure, Reason};

const EXCLUSIVE: i32 = 3;
const TABLE_LEVEL: i32 = 2;
const ACQUIRED: i32 = 1;
const WAITING: i32 = 2;
const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[must_use]
pub struct Lock<'a> {
    client: &'a Client,
    table: String,
    /// The server's last word: the lock's id, and its state.
    response: Value,
}

impl<'a> Lock<'a> {
    /// Joins the queue. If the answer is lost, so is the lock's id, and the server ends it after `hive.txn.timeout`.
    pub async fn request(client: &'a Client, (database, name): (&str, &str)) -> Result<Self, Failure> {
        let component =
            Value::of([(1, EXCLUSIVE.into()), (2, TABLE_LEVEL.into()), (3, database.into()), (4, name.into())]);
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "unknown".to_owned());
        let request = Value::of([(1, Value::list(&[component])), (3, "lakewarden".into()), (4, host.as_str().into())]);
        let table = format!("{database}.{name}");
        Ok(Self { response: client.call_once("lock", &table, Value::of([(1, request)])).await?, client, table })
    }

    async fn call(&self, method: &str) -> Result<Value, Failure> {
        let request = Value::of([(1, self.response.field(1).clone())]);
        Ok(self.client.call(method, &self.table, Value::of([(1, request)])).await?)
    }

    /// Each check is a heartbeat too.
    pub async fn wait(&mut self, limit: Duration) -> Result<(), Failure> {
        let (started, mut pause) = (Instant::now(), FIRST_WAIT);
        while *self.response.field(2) == WAITING.into() && started.elapsed() < limit {
            sleep(pause).await;
            (self.response, pause) = (self.call("check_lock").await?, LONGEST_WAIT.min(pause * 3 / 2));
        }
        if *self.response.field(2) == ACQUIRED.into() {
            return Ok(());
        }
        Err(Reason::CommitFailed.because(format!(
            "another writer holds the metastore's lock on {}: see SHOW LOCKS, or raise iceberg.hive.lock-timeout-ms",
            self.table
        )))
    }

    /// Fails if the lock is no longer ours. Otherwise it lasts for minutes more, and no call takes that long.
    pub async fn heartbeat(&self) -> Result<(), Failure> {
        self.call("heartbeat").await.map(drop)
    }

    pub async fn release(self) {
        if let Err(failure) = self.call("unlock").await {
            tracing::warn!("The lock stays until the metastore ends it. {}", failure.message);
        }
    }
}
