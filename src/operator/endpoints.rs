//! The operator's two small HTTP servers.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::cache::Cache;
use super::metrics::Metrics;

const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

fn plain(status: StatusCode) -> Response<String> {
    let mut response = Response::new(format!("{status}\n"));
    *response.status_mut() = status;
    response
}

pub async fn serve_probes(address: SocketAddr, ready: Arc<AtomicBool>) -> std::io::Result<()> {
    serve(address, move |path| {
        plain(match path {
            "/readyz" if !ready.load(Ordering::Relaxed) => StatusCode::SERVICE_UNAVAILABLE,
            "/readyz" | "/healthz" => StatusCode::OK,
            _ => StatusCode::NOT_FOUND,
        })
    })
    .await
}

pub async fn serve_metrics(
    address: SocketAddr,
    metrics: Arc<Metrics>,
    cache: Cache,
) -> std::io::Result<()> {
    serve(address, move |path| {
        match (path == "/metrics").then(|| metrics.render(&cache)) {
            Some(Ok(page)) => {
                let mut response = Response::new(page);
                response
                    .headers_mut()
                    .insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
                response
            }
            Some(Err(_)) => plain(StatusCode::INTERNAL_SERVER_ERROR),
            None => plain(StatusCode::NOT_FOUND),
        }
    })
    .await
}

/// Returns once it listens.
async fn serve(
    address: SocketAddr,
    page: impl Fn(&str) -> Response<String> + Clone + Send + 'static,
) -> std::io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    let answer = move |request: http::Request<_>| {
        std::future::ready(Ok::<_, Infallible>(page(request.uri().path())))
    };
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    // Kept alive, it could reach the end of its lifetime in the middle of a later scrape.
                    let connection = http1::Builder::new()
                        .keep_alive(false)
                        .serve_connection(TokioIo::new(stream), service_fn(answer.clone()));
                    tokio::spawn(tokio::time::timeout(CONNECTION_LIFETIME, connection));
                }
                // Out of file descriptors, most likely, until some connections end.
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    });
    Ok(())
}
