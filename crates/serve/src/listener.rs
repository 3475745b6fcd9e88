//! Accepts connections, up to a limit.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};

use crate::api::Api;
use crate::error::FaultLog;

/// Also ends a connection that is idle between requests.
const HEADER_TIME: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 32 << 10;
const DRAIN_TIME: Duration = Duration::from_secs(5);
const FULL: &str = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
                    content-type: application/json\r\ncontent-length: 32\r\n\r\n{\"error\":\"too many connections\"}";

pub async fn serve(listener: TcpListener, api: Api, limit: usize, mut stopping: watch::Receiver<bool>) {
    let (places, faults) = (Arc::new(Semaphore::new(limit)), FaultLog::default());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stopping.changed() => break,
        };
        match (accepted, Arc::clone(&places).try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => {
                let conversation = converse(stream, api.clone(), stopping.clone());
                tokio::spawn(async move {
                    conversation.await;
                    drop(place);
                });
            }
            (Ok((stream, _)), Err(_)) => {
                faults.warn("refusing connections: serve_max_connections is reached");
                // A new socket has room for this, and a client that has gone needs no answer.
                let _ = stream.into_std().and_then(|mut stream| stream.write(FULL.as_bytes()));
            }
            (Err(error), _) => {
                faults.warn(format_args!("cannot accept a connection: {error}; is `ulimit -n` high enough?"));
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(DRAIN_TIME, places.acquire_many(limit as u32)).await.is_err() {
        tracing::warn!("stopping with requests still under way");
    }
}

/// Returns when the connection closes or becomes a WebSocket. Its errors are the client's.
async fn converse(stream: TcpStream, api: Api, mut stopping: watch::Receiver<bool>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request: hyper::Request<_>| async {
        Ok::<_, Infallible>(api.answer(request.map(Body::new)).await)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
