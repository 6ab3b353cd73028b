//! The exclusive table lock that Java's and PyIceberg's writers take in order to commit.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::abandoned_locks::{list_own_locks, new_agent};
use super::client::{CallErrorKind, Client, only_argument};
use super::ids::{
    lock_component, lock_id_request, lock_level, lock_request, lock_response, lock_state, lock_type,
};
use super::thrift::Value;
use crate::catalog::metastore::QualifiedName;
use crate::common::{Error, ErrorKind};

const FIRST_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// A lock that has been requested. It must be released, whether or not it has been acquired.
#[must_use]
pub struct Lock<'a> {
    client: &'a Client,
    table: String,
    /// The metastore's latest `LockResponse`, which holds the lock's id and state.
    response: Value,
}

/// Finds a lock whose request got no reply, and returns the `LockResponse` that was lost.
async fn find_by_marker(client: &Client, name: QualifiedName<'_>, marker: &str) -> Option<Value> {
    let locks = list_own_locks(client, name).await.ok()?;
    let lock = locks.into_iter().find(|lock| lock.marker == marker)?;
    Some(Value::structure([
        (lock_response::LOCK_ID, lock.id),
        (lock_response::STATE, lock.state),
    ]))
}

impl<'a> Lock<'a> {
    /// Joins the queue for the table's lock. `marker` identifies the attempt to commit.
    pub async fn request(
        client: &'a Client,
        name: QualifiedName<'_>,
        marker: &str,
    ) -> Result<Self, Error> {
        // The metastore ignores case in the name of a table, but not in the name of a lock.
        let database = name.database.to_lowercase();
        let table = name.table.to_lowercase();
        let name = QualifiedName {
            database: &database,
            table: &table,
        };
        let component = Value::structure([
            (lock_component::TYPE, lock_type::EXCLUSIVE.into()),
            (lock_component::LEVEL, lock_level::TABLE.into()),
            (lock_component::DATABASE, name.database.into()),
            (lock_component::TABLE, name.table.into()),
        ]);
        let hostname = std::env::var("HOSTNAME").unwrap_or_else(|_| "unknown".to_owned());
        let agent = Value::from(new_agent(marker).as_str());
        let request = Value::structure([
            (lock_request::COMPONENTS, Value::list(&[component])),
            (lock_request::USER, "lakewarden".into()),
            (lock_request::HOSTNAME, hostname.as_str().into()),
            (lock_request::AGENT_INFO, agent),
        ]);
        let resource = format!("{database}.{table}");
        let response = client
            .call_once("lock", &resource, only_argument(request))
            .await;
        let response = match response {
            Err(error) if error.kind == CallErrorKind::NoReply => {
                find_by_marker(client, name, marker).await.ok_or(error)?
            }
            response => response?,
        };
        Ok(Self {
            client,
            table: resource,
            response,
        })
    }

    /// Calls a method whose request holds only the lock's id.
    async fn call(&self, method: &str) -> Result<Value, Error> {
        let id = self.response.field(lock_response::LOCK_ID).clone();
        let arguments = only_argument(Value::structure([(lock_id_request::LOCK_ID, id)]));
        Ok(self.client.call(method, &self.table, arguments).await?)
    }

    fn is_in_state(&self, state: i32) -> bool {
        *self.response.field(lock_response::STATE) == state.into()
    }

    pub fn is_waiting(&self) -> bool {
        self.is_in_state(lock_state::WAITING)
    }

    /// Waits until the lock is acquired. Each check of its state also counts as a heartbeat.
    pub async fn wait(&mut self, limit: Duration, stop: &CancellationToken) -> Result<(), Error> {
        let started = Instant::now();
        let mut interval = FIRST_CHECK_INTERVAL;
        while self.is_waiting() && started.elapsed() < limit && !stop.is_cancelled() {
            stop.run_until_cancelled(sleep(interval)).await;
            self.response = self.call("check_lock").await?;
            interval = MAX_CHECK_INTERVAL.min(interval * 3 / 2);
        }
        if self.is_in_state(lock_state::ACQUIRED) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::CommitFailed,
            format!(
                "Another writer holds the metastore's lock on {}.",
                self.table
            ),
        )
        .with_hint("Find it with SHOW LOCKS, or raise iceberg.hive.lock-timeout-ms."))
    }

    /// Extends the lock. Fails if the metastore has already taken it away.
    pub async fn heartbeat(&self) -> Result<(), Error> {
        self.call("heartbeat").await.map(drop)
    }

    /// Sends heartbeats while `work` runs, so that the lock does not time out.
    pub async fn keep_alive_during<T>(&self, work: impl Future<Output = T>) -> T {
        let heartbeats = async {
            loop {
                sleep(HEARTBEAT_INTERVAL).await;
                _ = self.heartbeat().await;
            }
        };
        tokio::select! {
            result = work => result,
            never = heartbeats => never,
        }
    }

    pub async fn release(self) {
        if let Err(error) = self.call("unlock").await {
            // This is not a hint, which would replace the remedy for the failed call.
            let error = error.with_context(
                "The lock could not be released, and may block the table's writers. Look for it \
                 with SHOW LOCKS.",
            );
            tracing::warn!("{}", error.to_failure([]).message);
        }
    }
}
