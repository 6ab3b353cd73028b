//! How long a run that has been told to stop still waits for its requests.
//!
//! A task lets its requests in flight finish, so that its counts and its report are accurate. A
//! silent server must not keep it waiting, so each stage has a limit. All of them end before the
//! 30 seconds after which the operator or the kubelet ends the pod.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// The limit for a delete request. Its files then count as failed.
pub const DELETE_GRACE: Duration = Duration::from_secs(10);
/// The limit for writing the final report, after the deletes have ended.
pub const REPORT_GRACE: Duration = Duration::from_secs(12);
/// The limit for the whole task. Dropping it is as safe as a crash.
pub const TASK_GRACE: Duration = Duration::from_secs(25);

/// Runs `work`, but drops it and returns `None` if it has not ended `grace` after `stop`. If `stop`
/// is cancelled already, the time counts from now.
pub async fn with_grace<T>(
    stop: &CancellationToken,
    grace: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let expiry = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        biased;
        result = work => Some(result),
        () = expiry => None,
    }
}
