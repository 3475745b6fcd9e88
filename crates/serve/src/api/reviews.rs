//! `POST /v1/reviews`: confirms or lifts a subject's alerts.

use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;

use super::input;
use super::outcome::to_its_end;
use super::verdict::{Outcome, Signature, carry_out, earlier_reviews};
use crate::app::App;
use crate::error::{Refusal, Result};
use crate::permission::MayReview;
use crate::store::{Query, Restriction, Review, Store, Subject, datasets, time_in};
use crate::time;

struct Request {
    subject: Subject,
    is_lift: bool,
    signature: Signature,
    /// The time of the newest alert that the reviewer has seen, and how many there were.
    seen_through_ms: Option<i64>,
    seen_alerts: Option<u64>,
}

pub async fn review(may: MayReview, body: Body) -> Result<Response> {
    let known =
        [&["subject_type", "subject", "decision", "through", "alerts"][..], &Signature::FIELDS].concat();
    let mut fields = input::posted(body, &known).await?;
    // A subject is as long as the events made it, and may be empty.
    let name = fields.take("subject").ok_or_else(|| input::missing("subject"))?;
    let request = Request {
        subject: Subject::new(&fields.id("subject_type")?, &name),
        is_lift: match fields.id("decision")?.as_str() {
            "confirm" => false,
            "lift" => true,
            _ => return Err(Refusal::invalid("`decision` is confirm or lift")),
        },
        signature: Signature::read(&may, &mut fields)?,
        seen_through_ms: fields.time_ms("through")?,
        seen_alerts: fields.number("alerts", 0..=u64::MAX)?,
    };
    Ok(to_its_end(decide(may.app, request)).await?.into_response())
}

async fn decide(app: Arc<App>, request: Request) -> Result<Outcome> {
    let (store, key) = (&app.store, request.subject.restriction_key());
    let (_turn, held) = match store.take_turn(&key).await {
        Ok(turn) => (Some(turn), store.held_now(&key).await?),
        // Confirming changes nothing in Redis, so it goes on without.
        Err(refusal) if !request.is_lift && refusal.status.is_server_error() => (None, None),
        Err(refusal) => return Err(refusal),
    };
    let decision = if request.is_lift { "lift" } else { "confirm" };
    let earlier = earlier_reviews(store, &request.subject).await?;
    if let Some(same) = request.signature.find_in(&earlier, decision)? {
        // Its server may have stopped between the record and the lift.
        if request.is_lift
            && held.as_ref().and_then(window_end_ms).is_some_and(|end_ms| end_ms <= same.through_ms())
        {
            store.lift(&key, held.as_ref(), same.through_ms()).await?;
        }
        return Ok(Outcome::Repeat(same.clone()));
    }
    let through_ms = request.through_ms(store, held.as_ref()).await?;
    let covering = || earlier.iter().filter(|review| review.through_ms() >= through_ms);
    if let Some(lift) = covering().find(|review| review.decision == "lift").filter(|_| held.is_none()) {
        return match request.is_lift {
            true => Ok(Outcome::Repeat(lift.clone())),
            false => Err(Refusal::conflict(format!("these alerts have been lifted by {}", lift.reviewer))),
        };
    }
    let Signature { reviewer, note, .. } = &request.signature;
    let says_the_same = |review: &&Review| {
        review.decision == "confirm" && review.reviewer == *reviewer && review.note == *note
    };
    if let Some(same) = covering().find(says_the_same).filter(|_| !request.is_lift) {
        return Ok(Outcome::Repeat(same.clone()));
    }
    let lift = async {
        let is_done = !request.is_lift || store.lift(&key, held.as_ref(), through_ms).await?;
        is_done.then_some(()).ok_or_else(newer_incident)
    };
    carry_out(store, request.signature.review(&request.subject, decision, through_ms), lift).await
}

impl Request {
    /// Redis holds only the restriction that lasts longest, so a newer one may be in the history alone.
    async fn through_ms(&self, store: &Store, held: Option<&Restriction>) -> Result<i64> {
        let newest = Query::newest(datasets::alerts(), 1);
        let newest = newest.with("subject_type", &self.subject.kind).with("subject", &self.subject.name);
        let in_history = store.rows(&newest).await?.first().and_then(|alert| time_in(alert, "window_end"));
        let newest_ms = in_history.max(held.and_then(window_end_ms)).or(held.map(|_| time::now_ms()));
        let newest_ms = newest_ms.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "this subject has no alert and no restriction")
        })?;
        let through_ms = self.seen_through_ms.map_or(newest_ms, |seen_ms| seen_ms.min(newest_ms));
        if self.is_lift && through_ms < newest_ms {
            return Err(newer_incident());
        }
        // A late event can raise an alert that is older than the newest.
        if let Some(seen) = self.seen_alerts
            && store.count(&Query { to_ms: Some(through_ms + 1), ..newest }).await? > seen
        {
            return Err(newer_incident());
        }
        Ok(through_ms)
    }
}

fn window_end_ms(held: &Restriction) -> Option<i64> {
    time_in(&held.alert()?, "window_end")
}

fn newer_incident() -> Refusal {
    Refusal::conflict("a newer alert has arrived for this subject; look at it before you decide")
}
