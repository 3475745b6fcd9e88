//! `/metrics`, `/health` and `/ready` for the pipelines of this process.

mod exposition;
mod families;

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use weir_engine::PipelineHealth;

use crate::supervisor::Watched;

const DEFAULT_PORT: u16 = 9464;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Shared = State<Arc<Vec<Watched>>>;

/// Serves until the process ends. By default, on any free port if the usual one is taken.
pub fn serve(address: Option<SocketAddr>, watched: Vec<Watched>) -> Result<()> {
    let loopback = |port| SocketAddr::from(([127, 0, 0, 1], port));
    let listener = match TcpListener::bind(address.unwrap_or(loopback(DEFAULT_PORT))) {
        Err(error) if address.is_none() && error.kind() == ErrorKind::AddrInUse => {
            TcpListener::bind(loopback(0))
        }
        bound => bound,
    };
    let listener = listener.context("cannot listen for metrics; choose another --metrics-listen")?;
    listener.set_nonblocking(true)?;
    tracing::info!("metrics at http://{}/metrics", listener.local_addr()?);
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route(
            "/health",
            get(async |State(watched): Shared| health(&watched, |health| health.phase != "failed")),
        )
        .route(
            "/ready",
            get(async |State(watched): Shared| {
                health(&watched, |health| {
                    ["running", "standby"].contains(&&health.phase[..]) && health.waiting_for.is_empty()
                })
            }),
        )
        .with_state(Arc::new(watched));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let work = move || {
        runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
    };
    std::thread::Builder::new().name("metrics".to_owned()).spawn(work)?;
    Ok(())
}

fn health(watched: &[Watched], is_good: fn(&PipelineHealth) -> bool) -> Response {
    let pipelines =
        Vec::from_iter(watched.iter().map(|task| PipelineHealth::of(&task.name, &task.monitor.stats())));
    let status = if pipelines.iter().all(is_good) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(pipelines)).into_response()
}

async fn metrics(State(watched): Shared) -> Response {
    match exposition::text(&watched) {
        Ok(text) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
