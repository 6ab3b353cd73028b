//! Releases the locks that dead workers have left behind.
//!
//! A metastore with default settings never expires a lock, so such a lock would block the table's
//! writers for ever.

use std::time::Duration;

use tokio::time::sleep;

use super::client::{Client, only_argument};
use super::ids::{
    lock_id_request, lock_state, show_locks_element, show_locks_request, show_locks_response,
};
use super::thrift::Value;
use crate::catalog::metastore::QualifiedName;
use crate::catalog::request::AbandonedLocks;
use crate::common::{Error, duration, host};

const AGENT_PREFIX: &str = "lakewarden-";
const AGENT_TIME_SEPARATOR: &str = "-at-";
/// How long a lock is held for an `alter_table` call that has not returned. The limit is long,
/// because a call that outlives the lock could overwrite the next writer's commit.
pub const LOCKED_ALTER_TIMEOUT: Duration = Duration::from_mins(15);
/// No swap is sent under a lock that has not been acquired, so it can be released much sooner.
const WAITING_LOCK_TIMEOUT: Duration = Duration::from_mins(1);
/// A worker that is alive sends at least one heartbeat within this time.
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);

/// Returns the agent of a new lock, which names the attempt to commit and the worker's time.
pub fn new_agent(marker: &str) -> String {
    let now_ms = host::utc_now().timestamp_millis();
    format!("{AGENT_PREFIX}{marker}{AGENT_TIME_SEPARATOR}{now_ms}")
}

/// A lock of Lakewarden's, as `show_locks` lists it.
#[derive(PartialEq)]
pub struct ListedLock {
    pub id: Value,
    pub state: Value,
    pub marker: String,
    requested_ms: i64,
    last_heartbeat_ms: Option<i64>,
}

impl ListedLock {
    fn timeout(&self) -> Duration {
        if self.state == lock_state::WAITING.into() {
            WAITING_LOCK_TIMEOUT
        } else {
            LOCKED_ALTER_TIMEOUT
        }
    }

    /// The time of a heartbeat comes from the metastore's database, whose clock or time zone may be
    /// wrong. So the lock must be old enough by its worker's clock too.
    fn has_timed_out(&self) -> bool {
        let cutoff_ms = host::utc_now().timestamp_millis() - self.timeout().as_millis() as i64;
        self.requested_ms <= cutoff_ms && self.last_heartbeat_ms.is_some_and(|ms| ms <= cutoff_ms)
    }

    fn describe(&self) -> String {
        let id = self.id.long().unwrap_or_default();
        format!("the metastore's lock {id} of the commit {:?}", self.marker)
    }

    async fn release(&self, client: &Client, name: QualifiedName<'_>) -> Result<(), Error> {
        let request = Value::structure([(lock_id_request::LOCK_ID, self.id.clone())]);
        let resource = format!("{}.{}", name.database, name.table);
        client
            .call("unlock", &resource, only_argument(request))
            .await?;
        tracing::info!("Released {}.", self.describe());
        Ok(())
    }
}

/// Lists the locks that any worker holds or awaits on the table.
pub async fn list_own_locks(
    client: &Client,
    name: QualifiedName<'_>,
) -> Result<Vec<ListedLock>, Error> {
    let database = name.database.to_lowercase();
    let table = name.table.to_lowercase();
    let request = Value::structure([
        (show_locks_request::DATABASE, database.as_str().into()),
        (show_locks_request::TABLE, table.as_str().into()),
    ]);
    let resource = format!("{database}.{table}");
    let response = client
        .call("show_locks", &resource, only_argument(request))
        .await?;
    let own_lock = |lock: &Value| {
        let agent = lock.field(show_locks_element::AGENT_INFO).text()?;
        let agent = agent.strip_prefix(AGENT_PREFIX)?;
        let (marker, requested_ms) = agent.rsplit_once(AGENT_TIME_SEPARATOR)?;
        Some(ListedLock {
            id: lock.field(show_locks_element::LOCK_ID).clone(),
            state: lock.field(show_locks_element::STATE).clone(),
            marker: marker.to_owned(),
            requested_ms: requested_ms.parse().ok()?,
            last_heartbeat_ms: lock.field(show_locks_element::LAST_HEARTBEAT).long(),
        })
    };
    let locks = response.field(show_locks_response::LOCKS).items();
    Ok(locks.iter().filter_map(own_lock).collect())
}

/// Releases the lock of one attempt to commit, if it exists.
pub async fn release_by_marker(
    client: &Client,
    name: QualifiedName<'_>,
    marker: &str,
) -> Result<(), Error> {
    for lock in list_own_locks(client, name).await? {
        if lock.marker == marker {
            lock.release(client, name).await?;
        }
    }
    Ok(())
}

/// Releases our locks on the table that have had no heartbeat for their timeout.
///
/// A lock is released only if a second look confirms that its heartbeats have stopped.
pub async fn release_timed_out(
    client: &Client,
    name: QualifiedName<'_>,
    dry_run: bool,
) -> Result<AbandonedLocks, Error> {
    let mut locks = list_own_locks(client, name).await?;
    let may_release = !dry_run && locks.iter().any(ListedLock::has_timed_out);
    if may_release {
        sleep(HEARTBEAT_PERIOD).await;
        let later = list_own_locks(client, name).await?;
        locks.retain(|lock| later.contains(lock));
    }
    let mut outcome = AbandonedLocks::default();
    for lock in locks {
        if may_release && lock.has_timed_out() {
            lock.release(client, name).await?;
            outcome.released += 1;
        } else {
            outcome.remaining.push(format!(
                "The table's writers wait for {}. resolveCommits releases it once it has had no \
                 heartbeat for {}.",
                lock.describe(),
                duration::format(lock.timeout())
            ));
        }
    }
    Ok(outcome)
}
