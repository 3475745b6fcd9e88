//! `POST /v1/risk/check`: may this reward be paid?

use std::sync::LazyLock;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};
use futures_util::future::try_join_all;
use redis::{RedisResult, Script};
use serde::Serialize;
use serde_json::json;
use weir_connectors::redis::Address;

use super::input::{self, missing};
use super::restrictions::network_and_device;
use crate::app::App;
use crate::config::{MAX_AMOUNT, Policy};
use crate::error::{Refusal, Result};
use crate::permission::MayCheck;
use crate::store::{Link, Reading, Subject, after_mark};
use crate::time;

static CHECK: LazyLock<Script> = LazyLock::new(|| Script::new(&after_mark(include_str!("check.lua"))));

struct Claim {
    user: Subject,
    tag: String,
    op_id: String,
    amount: u64,
    network_and_device: Vec<Subject>,
}

impl Claim {
    /// What the keys of the user's claims start with. They lie in the slot of the user's restriction.
    fn state(&self) -> String {
        // The lengths keep the tag "a:b" with the id "c" apart from "a" with "b:c", and users likewise.
        Address::key_beside(&format!("claims:v1:{}", self.user.name.len()), &self.user.restriction_key())
    }

    fn answer_key(&self) -> String {
        format!("{}:answer:{}:{}:{}", self.state(), self.tag.len(), self.tag, self.op_id)
    }
}

struct Decision {
    reason: String,
    /// 0 for no such time.
    retry_at_ms: i64,
    is_repeat: bool,
    has_replica: bool,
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
    let redis = app.store.redis()?;
    let Decision { reason, retry_at_ms, is_repeat, has_replica } =
        redis.gate.pass(|| redis.with(|link| decide(link, &claim, policy))).await?;
    if reason == "conflict" {
        return Err(Refusal::conflict("this user, tag and op_id were checked before with another amount"));
    }
    let replicas = if reason == "ok" { policy.replicas.unwrap_or(has_replica.into()) } else { 0 };
    if replicas > 0 && !redis.is_replicated(&claim.answer_key(), policy.memory_ms, replicas).await? {
        return Err(Refusal::unavailable(
            "the claim has not reached enough of Redis's replicas; send it again",
        ));
    }
    let retry_at = (retry_at_ms > 0).then(|| time::text(retry_at_ms));
    let mut response = Json(Answer { allow: reason == "ok", reason, retry_at }).into_response();
    if is_repeat {
        response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    }
    Ok(response)
}

/// A cluster keeps the restrictions of networks and devices in other slots, so there they are read just
/// before the script, which is told what they said. Gives nothing while restrictions may be missing.
async fn decide(mut link: Link, claim: &Claim, policy: &Policy) -> RedisResult<Option<Decision>> {
    let Claim { user, tag, amount, network_and_device, .. } = claim;
    let (restriction, state) = (user.restriction_key(), claim.state());
    let mut call = CHECK.key(link.mark_beside(&restriction));
    call.key(claim.answer_key());
    call.key(format!("{state}:tag:{tag}")).key(format!("{state}:earned")).key(&restriction);
    call.arg(amount).arg(policy.frequency_window_ms).arg(policy.max_claims_per_tag);
    call.arg(policy.daily_window_ms).arg(policy.daily_cap).arg(policy.memory_ms);
    call.arg("user_restricted").arg("");
    let reason = |subject: &Subject| format!("{}_restricted", subject.kind);
    if link.has_shards() {
        let keys = Vec::from_iter(network_and_device.iter().map(Subject::restriction_key));
        let readings =
            try_join_all(Vec::from_iter(keys.iter().map(|key| Reading::of(link.clone(), key)))).await?;
        for (subject, Reading { held, is_trusted }) in network_and_device.iter().zip(readings) {
            if !is_trusted {
                return Ok(None);
            }
            // As PEXPIRETIME gives it.
            let expiry_ms = held.map_or(-2, |held| held.until_ms.unwrap_or(-1));
            call.arg(reason(subject)).arg(expiry_ms);
        }
    } else {
        for subject in network_and_device {
            call.key(subject.restriction_key()).arg(reason(subject)).arg("");
        }
    }
    let reply: Option<_> = call.invoke_async(&mut link).await?;
    Ok(reply.map(|(reason, retry_at_ms, is_repeat, has_replica)| Decision {
        reason,
        retry_at_ms,
        is_repeat,
        has_replica,
    }))
}
