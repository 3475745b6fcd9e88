//! Open circuit breakers, and opening or closing one by hand.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::input::{self, Asked, missing};
use super::restrictions::reviewer_and_note;
use crate::error::{Refusal, Result};
use crate::permission::{MayLookUp, MayReview};
use crate::store::{Redis, Review, Store, breaker_key, manual_breaker};
use crate::time;

const MAX_SECONDS: u64 = 7 * 86_400;

/// ClickHouse names the candidates, which spares Redis a scan. Redis says which are open.
pub async fn list(MayLookUp(app): MayLookUp, Asked(mut fields): Asked) -> Result<Json<Value>> {
    let service = fields.take("service");
    fields.finish()?;
    let redis = app.store.redis()?;
    let services = match service {
        Some(service) => vec![service],
        None => {
            let _place = app.queries.try_acquire().map_err(|_| Refusal::busy("queries"))?;
            app.store.services_with_breakers().await?
        }
    };
    let rows =
        try_join_all(Vec::from_iter(services.iter().map(|service| open_breaker(redis, service)))).await?;
    Ok(Json(json!({"rows": Vec::from_iter(rows.into_iter().flatten())})))
}

async fn open_breaker(redis: &Redis, service: &str) -> Result<Option<Value>> {
    Ok(redis.held_at(&breaker_key(service)).await?.map(|held| {
        let cause = held.alert().unwrap_or_default();
        json!({
            "service": service,
            "rule": cause.get("rule"),
            "calls": cause.get("calls"),
            "failures": cause.get("failures"),
            "p99_ms": cause.get("p99_ms"),
            "open_until": held.until_ms.map(time::text),
        })
    }))
}

pub async fn decide(MayReview(app): MayReview, body: Body) -> Result<(StatusCode, Json<Review>)> {
    let mut fields = input::posted(body, &["service", "decision", "seconds", "reviewer", "note"]).await?;
    let (service, now_ms) = (fields.id("service")?, time::now_ms());
    let seconds = fields.number("seconds", 1..=MAX_SECONDS)?;
    let (decision, through_ms) = match (fields.id("decision")?.as_str(), seconds) {
        ("degrade", Some(seconds)) => ("degrade", now_ms + seconds as i64 * 1000),
        ("degrade", None) => return Err(missing("seconds")),
        ("restore", None) => ("restore", now_ms),
        ("restore", Some(_)) => return Err(Refusal::invalid("`seconds` goes only with degrade")),
        _ => return Err(Refusal::invalid("`decision` is degrade or restore")),
    };
    let (reviewer, note) = reviewer_and_note(&mut fields)?;
    let held = app.store.redis()?.held_at(&breaker_key(&service)).await?;
    if decision == "restore" && held.is_none() {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "this service's breaker is not open"));
    }
    let review = Review {
        reviewed_at: time::text(now_ms),
        id: format!("{:016x}", rand::random::<u64>()),
        subject_type: "service".to_owned(),
        subject: service,
        decision,
        through: time::text(through_ms),
        reviewer,
        note,
    };
    // In a task of its own, so that a client that hangs up cannot stop it halfway.
    let outcome = tokio::spawn(async move { carry_out(&app.store, review, through_ms).await });
    let review = outcome.await.map_err(|_| Refusal::unavailable("the server is stopping"))??;
    Ok((StatusCode::CREATED, Json(review)))
}

/// The record comes first, so that there is never a change without one.
async fn carry_out(store: &Store, review: Review, through_ms: i64) -> Result<Review> {
    let (redis, key) = (store.redis()?, breaker_key(&review.subject));
    store.record(&review).await?;
    let (outcome, failed) = if review.decision == "degrade" {
        let mut open = redis::cmd("SET");
        open.arg(&key).arg(manual_breaker(&review.subject, through_ms)).arg("PXAT").arg(through_ms);
        (redis.run(&open).await, "degrade_failed")
    } else {
        (close(redis, &key, through_ms).await, "restore_failed")
    };
    if let Err(refusal) = outcome {
        store.record(&Review { decision: failed, ..review }).await?;
        return Err(refusal);
    }
    Ok(review)
}

/// Like a lift, so that a replay of past windows does not open it again.
async fn close(redis: &Redis, key: &str, through_ms: i64) -> Result<()> {
    let held = redis.held_at(key).await?;
    let is_closed = redis.lift(key, held.as_ref().map(|held| held.value.as_slice()), through_ms).await?;
    is_closed.then_some(()).ok_or_else(|| Refusal::conflict("the breaker has just been opened again"))
}
