//! `POST /v1/risk/check`: may this reward be paid?

use std::sync::LazyLock;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};
use futures_util::future::try_join_all;
use redis::{ErrorKind, RedisResult, Script, ServerErrorKind};
use serde::Serialize;
use serde_json::json;
use weir_connectors::redis::Address;

use super::input::{self, missing};
use super::restrictions::network_and_device;
use crate::app::App;
use crate::config::{MAX_AMOUNT, Policy};
use crate::error::{Refusal, Result};
use crate::permission::MayCheck;
use crate::store::{Link, Subject};
use crate::time;

static CHECK: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("check.lua")));

struct Claim {
    user: Subject,
    tag: String,
    op_id: String,
    amount: u64,
    network_and_device: Vec<Subject>,
}

#[derive(Serialize)]
struct Answer {
    allow: bool,
    reason: String,
    retry_at: Option<String>,
}

/// Even a refusal says `allow: false`, for callers that look at nothing else.
pub async fn check(may: Result<MayCheck>, body: Body) -> Response {
    let answer = async { answer(&may?.0, body).await };
    answer.await.unwrap_or_else(|refusal| refusal.with_body(json!({"allow": false})))
}

async fn answer(app: &App, body: Body) -> Result<Response> {
    let mut fields = input::posted(body, &["tag", "op_id", "user_id", "amount", "device_id", "ip"]).await?;
    let claim = Claim {
        user: Subject::new("user", &fields.id("user_id")?),
        tag: fields.id("tag")?,
        op_id: fields.id("op_id")?,
        amount: fields.number("amount", 0..=MAX_AMOUNT)?.ok_or_else(|| missing("amount"))?,
        network_and_device: network_and_device(app, &mut fields)?,
    };
    let policy = app.config.policy.as_ref().ok_or_else(|| {
        Refusal::unavailable("weir.toml has none of the settings of pipelines/risk_checks.sql")
    })?;
    let (reason, retry_at_ms, is_repeat) =
        app.store.redis()?.with(|link| decide(link, &claim, policy)).await?;
    if reason == "conflict" {
        return Err(Refusal::conflict("this user, tag and op_id were checked before with another amount"));
    }
    let retry_at = (retry_at_ms > 0).then(|| time::text(retry_at_ms));
    let mut response = Json(Answer { allow: reason == "ok", reason, retry_at }).into_response();
    if is_repeat {
        response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    }
    Ok(response)
}

async fn decide(link: Link, claim: &Claim, policy: &Policy) -> RedisResult<(String, i64, bool)> {
    match run_script(link.clone(), claim, policy).await {
        Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::CrossSlot) => {
            link.note_shards();
            run_script(link, claim, policy).await
        }
        outcome => outcome,
    }
}

/// A user's claims lie in the slot of the user's restriction. A cluster keeps those of networks and
/// devices elsewhere, so there they are read just before the script, which is told what they said.
async fn run_script(mut link: Link, claim: &Claim, policy: &Policy) -> RedisResult<(String, i64, bool)> {
    let Claim { user, tag, op_id, amount, network_and_device } = claim;
    let restriction = user.restriction_key();
    // The lengths keep the tag "a:b" with the id "c" apart from "a" with "b:c", and users likewise.
    let state = Address::key_beside(&format!("claims:v1:{}", user.name.len()), &restriction);
    let mut call = CHECK.key(format!("{state}:answer:{}:{tag}:{op_id}", tag.len()));
    call.key(format!("{state}:tag:{tag}")).key(format!("{state}:earned")).key(&restriction);
    call.arg(amount).arg(policy.frequency_window_ms).arg(policy.max_claims_per_tag);
    call.arg(policy.daily_window_ms).arg(policy.daily_cap).arg(policy.memory_ms);
    call.arg("user_restricted").arg("");
    let reason = |subject: &Subject| format!("{}_restricted", subject.kind);
    if link.has_shards() {
        let expiries = network_and_device.iter().map(|subject| {
            let (mut link, key) = (link.clone(), subject.restriction_key());
            async move { redis::cmd("PEXPIRETIME").arg(key).query_async::<i64>(&mut link).await }
        });
        let expiries = try_join_all(Vec::from_iter(expiries)).await?;
        for (subject, expiry_ms) in network_and_device.iter().zip(expiries) {
            call.arg(reason(subject)).arg(expiry_ms);
        }
    } else {
        for subject in network_and_device {
            call.key(subject.restriction_key()).arg(reason(subject)).arg("");
        }
    }
    call.invoke_async(&mut link).await
}
