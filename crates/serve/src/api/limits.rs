//! `POST /v1/limits/check`: may this request go ahead, and when?

use std::sync::LazyLock;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use redis::{RedisResult, Script};
use serde::Serialize;
use serde_json::json;

use super::input::{self, Fields, missing};
use super::restrictions::network;
use crate::app::App;
use crate::error::{Refusal, Result};
use crate::permission::MayCheck;
use crate::store::Link;

/// With `MAX_PER_SECONDS`, keeps a level exact in Lua's doubles.
const MAX_COUNT: u64 = 10_000_000;
const MAX_PER_SECONDS: u64 = 86_400;
/// No key lasts longer.
const MAX_DRAIN_DAYS: u64 = 31;

static POUR: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("limits.lua")));

struct Request {
    redis_key: String,
    is_queue: bool,
    capacity: u64,
    rate: u64,
    per_ms: u64,
    cost: u64,
    network: Option<String>,
}

#[derive(Serialize)]
struct Answer {
    allow: bool,
    reason: &'static str,
    remaining: u64,
    wait_ms: Option<u64>,
    retry_after_ms: Option<u64>,
}

/// Even a refusal says `allow: false`, for callers that look at nothing else.
pub async fn check(may: Result<MayCheck>, body: Body) -> Response {
    match async { answer(&may?.0, body).await }.await {
        Ok(answer) => Json(answer).into_response(),
        Err(refusal) => refusal.with_body(json!({"allow": false})),
    }
}

async fn answer(app: &App, body: Body) -> Result<Answer> {
    let known = ["algorithm", "key", "capacity", "rate", "per_seconds", "cost", "ip"];
    let request = Request::read(app, input::posted(body, &known).await?)?;
    app.store.redis()?.once(|link| decide(link, &request)).await
}

impl Request {
    fn read(app: &App, mut fields: Fields) -> Result<Self> {
        let (algorithm, key) = (fields.id("algorithm")?, fields.id("key")?);
        let is_queue = match algorithm.as_str() {
            "token_bucket" => false,
            "leaky_bucket" => true,
            _ => return Err(Refusal::invalid("`algorithm` is token_bucket or leaky_bucket")),
        };
        let mut required = |name, most| fields.number(name, 1..=most)?.ok_or_else(|| missing(name));
        let (capacity, rate) = (required("capacity", MAX_COUNT)?, required("rate", MAX_COUNT)?);
        let per_seconds = required("per_seconds", MAX_PER_SECONDS)?;
        if capacity * per_seconds > rate * MAX_DRAIN_DAYS * 86_400 {
            let message = format!("`rate` must cover the whole `capacity` within {MAX_DRAIN_DAYS} days");
            return Err(Refusal::invalid(message));
        }
        Ok(Self {
            // A level means nothing under another limit, so each limit has its own bucket.
            redis_key: format!("limit:v1:{algorithm}:{capacity}:{rate}:{per_seconds}:{key}"),
            is_queue,
            capacity,
            rate,
            per_ms: per_seconds * 1000,
            cost: fields.number("cost", 1..=capacity)?.unwrap_or(1),
            network: network(app, &mut fields)?,
        })
    }
}

/// The throttle is read apart from the script, since a cluster keeps it in another slot.
async fn decide(mut link: Link, request: &Request) -> RedisResult<Answer> {
    let denial = |reason, remaining, retry_after_ms| Answer {
        allow: false,
        reason,
        remaining,
        wait_ms: None,
        retry_after_ms,
    };
    if let Some(network) = &request.network {
        let left_ms: i64 =
            redis::cmd("PTTL").arg(format!("throttle:{network}")).query_async(&mut link).await?;
        // -2 is no key, and -1 a key that never lapses.
        if left_ms != -2 {
            return Ok(denial("throttled", 0, left_ms.try_into().ok()));
        }
    }
    // Counted in 1/per_ms of a request, exactly `rate` drains each millisecond.
    let Request { rate, per_ms, .. } = *request;
    let (capacity, cost) = (request.capacity * per_ms, request.cost * per_ms);
    let mut call = POUR.key(&request.redis_key);
    let (fits, level): (bool, u64) = call.arg(capacity).arg(cost).arg(rate).invoke_async(&mut link).await?;
    let room = capacity.saturating_sub(level);
    if !fits {
        return Ok(denial("limited", room / per_ms, Some((cost - room).div_ceil(rate))));
    }
    Ok(Answer {
        allow: true,
        reason: "ok",
        remaining: (room - cost) / per_ms,
        wait_ms: Some(if request.is_queue { level.div_ceil(rate) } else { 0 }),
        retry_after_ms: None,
    })
}
