//! The operator's HTTP servers for probes and for metrics.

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
const ACCEPT_RETRY_DELAY: Duration = Duration::from_secs(1);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

fn status_response(status: StatusCode) -> Response<String> {
    let mut response = Response::new(format!("{status}\n"));
    *response.status_mut() = status;
    response
}

pub async fn serve_probes(address: SocketAddr, is_ready: Arc<AtomicBool>) -> std::io::Result<()> {
    serve(address, move |path| {
        status_response(match path {
            "/readyz" if !is_ready.load(Ordering::Relaxed) => StatusCode::SERVICE_UNAVAILABLE,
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
        if path != "/metrics" {
            return status_response(StatusCode::NOT_FOUND);
        }
        let Ok(page) = metrics.render(&cache) else {
            return status_response(StatusCode::INTERNAL_SERVER_ERROR);
        };
        let mut response = Response::new(page);
        let content_type = HeaderValue::from_static(OPEN_METRICS);
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        response
    })
    .await
}

/// Starts a server in the background, and returns as soon as it is listening.
async fn serve(
    address: SocketAddr,
    respond: impl Fn(&str) -> Response<String> + Clone + Send + 'static,
) -> std::io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    let handler = move |request: http::Request<_>| {
        std::future::ready(Ok::<_, Infallible>(respond(request.uri().path())))
    };
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    // With keep-alive, a connection's lifetime could end during a later scrape.
                    let connection = http1::Builder::new()
                        .keep_alive(false)
                        .serve_connection(TokioIo::new(stream), service_fn(handler.clone()));
                    tokio::spawn(tokio::time::timeout(CONNECTION_LIFETIME, connection));
                }
                // The process has probably run out of file descriptors, until connections close.
                Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
            }
        }
    });
    Ok(())
}
