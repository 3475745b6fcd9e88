//! What holds right now.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::input::Asked;
use crate::app::App;
use crate::error::Result;
use crate::permission::{MayLookUp, MayRead};
use crate::store::{Link, Progress};

pub async fn hot_keys(MayRead(app): MayRead, Asked(fields): Asked) -> Result<Json<Value>> {
    fields.finish()?;
    Ok(Json(json!({"rows": app.store.hot_keys().await?})))
}

pub async fn prices(MayRead(app): MayRead, Asked(mut fields): Asked) -> Result<Json<Value>> {
    let symbol = fields.take("symbol");
    fields.finish()?;
    Ok(Json(json!({"rows": app.store.prices(symbol.as_deref()).await?})))
}

/// What the token that was sent opens, and whose it is.
pub async fn whoami(MayLookUp(app): MayLookUp, headers: HeaderMap) -> Json<Value> {
    let token = app.guard.token_in(&headers);
    Json(
        json!({"role": token.map(|token| token.role), "name": token.and_then(|token| token.holder.as_ref())}),
    )
}

pub async fn health() -> Json<Value> {
    Json(json!({"status": "up"}))
}

/// Leaves ClickHouse out, since risk checks go on without it unless Redis has to be restored.
pub async fn ready(State(app): State<Arc<App>>) -> Result<Json<Value>> {
    if let Ok(redis) = app.store.redis() {
        redis.with(Link::check_writable).await?;
        let is_restored = || async { Ok((redis.gate.progress() == Progress::Done).then_some(())) };
        redis.gate.pass(is_restored).await?;
        app.store.await_lists().await?;
    }
    Ok(Json(json!({"status": "ready"})))
}
