//! Looking up restrictions, and reviewing them.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::input::{self, Asked, Fields};
use crate::app::App;
use crate::error::{Refusal, Result};
use crate::permission::{MayLookUp, MayReview};
use crate::store::datasets::ALERTS;
use crate::store::{Query, Restriction, Review, Store, Subject, time_in};
use crate::time;

const MAX_NOTE_BYTES: usize = 4096;

/// The network that the field `ip` names.
pub fn network(app: &App, fields: &mut Fields) -> Result<Option<String>> {
    let network =
        |ip: String| (app.network_of)(&ip).ok_or_else(|| Refusal::invalid("`ip` is not an IP address"));
    fields.optional_id("ip")?.map(network).transpose()
}

/// The subjects that the fields `ip` and `device_id` name.
pub fn network_and_device(app: &App, fields: &mut Fields) -> Result<Vec<Subject>> {
    let named = [("ip", network(app, fields)?), ("device", fields.optional_id("device_id")?)];
    Ok(named.into_iter().filter_map(|(kind, name)| Some(Subject::new(kind, &name?))).collect())
}

pub async fn look_up(MayLookUp(app): MayLookUp, Asked(mut fields): Asked) -> Result<Json<Value>> {
    let mut subjects = Vec::from_iter(fields.optional_id("user_id")?.map(|id| Subject::new("user", &id)));
    subjects.extend(network_and_device(&app, &mut fields)?);
    if let Some(name) = fields.take("subject") {
        subjects.push(Subject::new(&subject_type(&mut fields)?, &name));
    }
    fields.finish()?;
    if subjects.is_empty() {
        return Err(Refusal::invalid("give `user_id`, `ip`, `device_id`, or `subject_type` with `subject`"));
    }
    let mut found = Vec::new();
    for subject in &subjects {
        if let Some(restriction) = app.store.restriction(subject).await? {
            found.push(json!({
                "subject_type": subject.kind,
                "subject": subject.name,
                "rule": restriction.alert().and_then(|mut alert| alert.remove("rule")),
                "restrict_until": restriction.until_ms.map(time::text),
            }));
        }
    }
    Ok(Json(json!({"restricted": !found.is_empty(), "restrictions": found})))
}

pub async fn review(MayReview(app): MayReview, body: Body) -> Result<(StatusCode, Json<Review>)> {
    let known = ["subject_type", "subject", "decision", "through", "reviewer", "note"];
    let mut fields = input::posted(body, &known).await?;
    // A subject is as long as the events made it, and may be empty.
    let name = fields.take("subject").ok_or_else(|| input::missing("subject"))?;
    let subject = Subject::new(&subject_type(&mut fields)?, &name);
    let decision = fields.id("decision")?;
    let decision = ["confirm", "lift"].into_iter().find(|known| *known == decision);
    let decision = decision.ok_or_else(|| Refusal::invalid("`decision` is confirm or lift"))?;
    let (reviewer, note) = reviewer_and_note(&mut fields)?;
    let seen_through_ms = fields.time_ms("through")?;

    let held = app.store.restriction_to_review(&subject).await?;
    let through_ms = newest_incident_ms(&app.store, &subject, held.as_ref()).await?;
    let through_ms = match seen_through_ms.filter(|&seen_ms| seen_ms < through_ms) {
        Some(_) if decision == "lift" => return Err(newer_incident()),
        earlier_ms => earlier_ms.unwrap_or(through_ms),
    };
    let review = Review {
        reviewed_at: time::text(time::now_ms()),
        id: format!("{:016x}", rand::random::<u64>()),
        subject_type: subject.kind.clone(),
        subject: subject.name.clone(),
        decision,
        through: time::text(through_ms),
        reviewer,
        note,
    };
    // In a task of its own, so that a client that hangs up cannot stop it halfway.
    let outcome =
        tokio::spawn(async move { carry_out(&app.store, review, &subject, held, through_ms).await });
    let review = outcome.await.map_err(|_| Refusal::unavailable("the server is stopping"))??;
    Ok((StatusCode::CREATED, Json(review)))
}

pub fn reviewer_and_note(fields: &mut Fields) -> Result<(String, String)> {
    let (reviewer, note) = (fields.id("reviewer")?, fields.take("note").unwrap_or_default());
    if note.len() > MAX_NOTE_BYTES {
        return Err(Refusal::invalid(format!("`note` is longer than {MAX_NOTE_BYTES} bytes")));
    }
    Ok((reviewer, note))
}

/// The record comes first, so that there is never a lift without one.
async fn carry_out(
    store: &Store,
    review: Review,
    subject: &Subject,
    held: Option<Restriction>,
    through_ms: i64,
) -> Result<Review> {
    store.record(&review).await?;
    if review.decision != "lift" {
        return Ok(review);
    }
    let refusal = match store.lift(subject, held.as_ref(), through_ms).await {
        Ok(true) => return Ok(review),
        Ok(false) => newer_incident(),
        Err(refusal) => refusal,
    };
    store.record(&Review { decision: "lift_failed", ..review }).await?;
    Err(refusal)
}

/// Redis holds only the restriction that lasts longest, so a newer one may be in the history alone.
async fn newest_incident_ms(store: &Store, subject: &Subject, held: Option<&Restriction>) -> Result<i64> {
    let equal = vec![("subject_type", subject.kind.clone()), ("subject", subject.name.clone())];
    let mut alerts = store.rows(&Query { equal, ..Query::newest(&ALERTS, 1) }).await?;
    alerts.extend(held.and_then(Restriction::alert));
    let newest_ms = alerts.iter().filter_map(|alert| time_in(alert, "window_end")).max();
    newest_ms
        .or(held.map(|_| time::now_ms()))
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "this subject has no alert and no restriction"))
}

/// Without a colon, so that no two subjects share a key.
fn subject_type(fields: &mut Fields) -> Result<String> {
    Some(fields.id("subject_type")?)
        .filter(|kind| !kind.contains(':'))
        .ok_or_else(|| Refusal::invalid("`subject_type` is a word such as user, ip or device"))
}

fn newer_incident() -> Refusal {
    Refusal::conflict("a newer alert has arrived for this subject; look at it before lifting")
}
