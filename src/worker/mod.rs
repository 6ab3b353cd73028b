//! Runs one run's tasks in order, or one survey. It never talks to Kubernetes.

pub mod pod;
pub mod run;
pub mod status;
pub mod survey;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Cancelled by the first SIGTERM or SIGINT. A second one ends the process at once.
pub fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let stop = CancellationToken::new();
    let cancel = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            if cancel.is_cancelled() {
                std::process::exit(1);
            }
            cancel.cancel();
            tracing::info!("stopping; a second signal ends the process at once");
        }
    });
    Ok(stop)
}
