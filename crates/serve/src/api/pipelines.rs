//! The health of the pipelines, gathered from the processes that run them.

use std::time::Duration;

use axum::Json;
use serde::Serialize;
use weir_engine::PipelineHealth;

use crate::error::Result;
use crate::permission::MayRead;

const PATIENCE: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize)]
pub struct Report {
    pipelines: Vec<PipelineHealth>,
    unreachable: Vec<Unreachable>,
}

#[derive(Serialize)]
struct Unreachable {
    url: String,
    error: String,
}

pub async fn health(MayRead(app): MayRead) -> Result<Json<Report>> {
    let mut report = Report::default();
    if let Some(local) = &app.local_pipelines {
        report
            .pipelines
            .extend(local.iter().map(|(name, monitor)| PipelineHealth::of(name, &monitor.stats())));
        return Ok(Json(report));
    }
    let _place = app.place_for_query()?;
    let origins = &app.config.pipeline_origins;
    let asks = origins.iter().cloned().map(|origin| tokio::task::spawn_blocking(move || ask(&origin)));
    for (ask, url) in Vec::from_iter(asks).into_iter().zip(origins) {
        match ask.await.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(pipelines) => report.pipelines.extend(pipelines),
            Err(error) => report.unreachable.push(Unreachable { url: url.clone(), error }),
        }
    }
    Ok(Json(report))
}

/// What the `weir run` at `origin` says of its pipelines.
pub fn ask(origin: &str) -> Result<Vec<PipelineHealth>, String> {
    let response = crate::http::agent(PATIENCE).get(format!("{origin}/health")).call();
    let body = response
        .and_then(|response| response.into_body().with_config().limit(MAX_ANSWER_BYTES).read_to_vec());
    serde_json::from_slice(&body.map_err(|error| error.to_string())?)
        .map_err(|_| "it does not answer like `weir run`".to_owned())
}
