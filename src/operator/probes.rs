use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);

/// Serves `/healthz` and `/readyz` in the background.
pub async fn serve(address: SocketAddr, ready: Arc<AtomicBool>) -> std::io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    let answer = move |request: http::Request<_>| {
        let status = match request.uri().path() {
            "/readyz" if !ready.load(Ordering::Relaxed) => StatusCode::SERVICE_UNAVAILABLE,
            "/readyz" | "/healthz" => StatusCode::OK,
            _ => StatusCode::NOT_FOUND,
        };
        let mut response = Response::new(format!("{status}\n"));
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    };
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let connection =
                        http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer.clone()));
                    tokio::spawn(tokio::time::timeout(CONNECTION_LIFETIME, connection));
                }
                // Out of file descriptors, most likely, until some connections end.
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    });
    Ok(())
}
