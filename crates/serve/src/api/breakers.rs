//! Open circuit breakers, and opening or closing one by hand.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::input::{self, Asked, missing};
use super::outcome::to_its_end;
use super::verdict::{Outcome, Signature, carry_out, earlier_reviews};
use crate::app::App;
use crate::error::{Refusal, Result};
use crate::permission::{MayLookUp, MayReview};
use crate::store::{Store, Subject, breaker_key, manual_breaker};
use crate::time;

const MAX_SECONDS: u64 = 7 * 86_400;

/// ClickHouse names the candidates, which spares Redis a scan. Redis says which are open.
pub async fn list(MayLookUp(app): MayLookUp, Asked(mut fields): Asked) -> Result<Json<Value>> {
    let service = fields.take("service");
    fields.finish()?;
    let services = match service {
        Some(service) => vec![service],
        None => {
            let _place = app.place_for_query()?;
            app.store.services_with_breakers().await?
        }
    };
    let rows = try_join_all(Vec::from_iter(services.iter().map(|service| open_breaker(&app.store, service))))
        .await?;
    Ok(Json(json!({"rows": Vec::from_iter(rows.into_iter().flatten())})))
}

async fn open_breaker(store: &Store, service: &str) -> Result<Option<Value>> {
    Ok(store.held_at(&breaker_key(service)).await?.map(|held| {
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

pub async fn decide(may: MayReview, body: Body) -> Result<Response> {
    let mut fields =
        input::posted(body, &[["service", "decision", "seconds"], Signature::FIELDS].concat()).await?;
    let service = Subject::new("service", &fields.id("service")?);
    let seconds = match (fields.id("decision")?.as_str(), fields.number("seconds", 1..=MAX_SECONDS)?) {
        ("degrade", None) => return Err(missing("seconds")),
        ("restore", Some(_)) => return Err(Refusal::invalid("`seconds` goes only with degrade")),
        ("degrade" | "restore", seconds) => seconds,
        _ => return Err(Refusal::invalid("`decision` is degrade or restore")),
    };
    let signature = Signature::read(&may, &mut fields)?;
    Ok(to_its_end(change(may.app, service, seconds, signature)).await?.into_response())
}

/// Degrades for so many `seconds`, or without any restores.
async fn change(
    app: Arc<App>,
    service: Subject,
    seconds: Option<u64>,
    signature: Signature,
) -> Result<Outcome> {
    let (store, key) = (&app.store, breaker_key(&service.name));
    let decision = if seconds.is_some() { "degrade" } else { "restore" };
    let _turn = store.take_turn(&key).await?;
    let held = store.held_at(&key).await?;
    if let Some(same) = signature.find_in(&earlier_reviews(store, &service).await?, decision)? {
        return Ok(Outcome::Repeat(same.clone()));
    } else if seconds.is_none() && held.is_none() {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "this service's breaker is not open"));
    }
    let through_ms = time::now_ms() + seconds.unwrap_or(0) as i64 * 1000;
    let change = async {
        if seconds.is_some() {
            return store.hold(&key, manual_breaker(&service.name, through_ms), through_ms).await;
        }
        // Like a lift, so that a replay of past windows does not open it again.
        let is_closed = store.lift(&key, store.held_at(&key).await?.as_ref(), through_ms).await?;
        is_closed.then_some(()).ok_or_else(|| Refusal::conflict("the breaker has just been opened again"))
    };
    carry_out(store, signature.review(&service, decision, through_ms), change).await
}
