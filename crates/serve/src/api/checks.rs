//! `POST /v1/checks/NAME`: may this go ahead?

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Value, json};
use weir_plan::{ColumnKind, type_name};

use super::input;
use super::outcome::replayed;
use crate::checks::{REWARD, Verdict};
use crate::error::Result;
use crate::permission::{MayCheck, MayRead};
use crate::time;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Serialize)]
struct Answer<'a> {
    allow: bool,
    reason: &'a str,
    retry_at: Option<String>,
}

/// The check that a path stands for, whether or not there is one.
pub fn name_in(path: &str) -> Option<&str> {
    path.strip_prefix("/v1/checks/").or((path == "/v1/risk/check").then_some(REWARD))
}

/// Even a refusal says `allow: false`, for callers that look at nothing else.
pub async fn answer(may: Result<MayCheck>, name: &str, body: Body) -> Response {
    let verdict = async { may?.0.checks.decide(name, input::body(body, input::MAX_BODY_BYTES).await?).await };
    match verdict.await {
        Ok(Verdict::Decided(decision)) => {
            let retry_at = decision.retry_at_ms.map(time::text);
            let answer =
                Answer { allow: decision.reason.is_none(), reason: decision.reason_or_ok(), retry_at };
            replayed(decision.is_repeat, Json(answer))
        }
        Ok(Verdict::WavedThrough) => {
            Json(Answer { allow: true, reason: "ok", retry_at: None }).into_response()
        }
        Err(refusal) => refusal.with_body(json!({"allow": false})),
    }
}

pub async fn list(MayRead(app): MayRead) -> Json<Value> {
    let rows = app.checks.all().map(|check| {
        let request = &check.plan.request;
        let given =
            request.columns.iter().enumerate().filter(|(_, column)| column.kind == ColumnKind::Payload);
        let fields = given.map(|(position, column)| {
            json!({
                "name": column.name,
                "type": type_name(&column.data_type),
                "required": !column.nullable,
                "is_key": request.primary_key.contains(&position),
            })
        });
        json!({
            "name": check.name,
            "fields": Vec::from_iter(fields),
            "in_shadow": check.is_in_shadow(),
            "shadow_reasons": Vec::from_iter(check.shadow_reasons()),
        })
    });
    Json(json!({"rows": Vec::from_iter(rows)}))
}

pub async fn metrics(MayRead(app): MayRead) -> Response {
    ([(header::CONTENT_TYPE, OPEN_METRICS)], app.checks.metrics()).into_response()
}
