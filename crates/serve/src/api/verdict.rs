//! What a reviewer's decisions about subjects and about services have in common.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;

use super::input::Fields;
use super::outcome::replayed;
use crate::error::{Refusal, Result};
use crate::permission::MayReview;
use crate::store::{Query, Review, Store, Subject, datasets};
use crate::time;

const MAX_NOTE_BYTES: usize = 4096;
/// A repeat follows its original closely.
const RECENT_REVIEWS: usize = 100;

/// Who decides, and under which id.
pub struct Signature {
    pub id: String,
    pub reviewer: String,
    pub note: String,
}

pub enum Outcome {
    New(Review),
    /// It had been made already.
    Repeat(Review),
}

impl Signature {
    pub const FIELDS: [&str; 3] = ["id", "reviewer", "note"];

    pub fn read(may: &MayReview, fields: &mut Fields) -> Result<Self> {
        let note = fields.take("note").unwrap_or_default();
        if note.len() > MAX_NOTE_BYTES {
            return Err(Refusal::invalid(format!("`note` is longer than {MAX_NOTE_BYTES} bytes")));
        }
        let id = fields.optional_id("id")?.unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()));
        Ok(Self { id, reviewer: may.name_or(fields.optional_id("reviewer")?, "reviewer")?, note })
    }

    /// The review among `earlier` that this one repeats, by its id.
    pub fn find_in<'a>(&self, earlier: &'a [Review], decision: &str) -> Result<Option<&'a Review>> {
        match earlier.iter().find(|review| review.id == self.id && !review.decision.ends_with("_failed")) {
            Some(other) if other.decision != decision => {
                Err(Refusal::conflict(format!("this `id` was used to {}", other.decision)))
            }
            found => Ok(found),
        }
    }

    pub fn review(self, subject: &Subject, decision: &str, through_ms: i64) -> Review {
        Review {
            reviewed_at: time::text(time::now_ms()),
            id: self.id,
            subject_type: subject.kind.clone(),
            subject: subject.name.clone(),
            decision: decision.to_owned(),
            through: time::text(through_ms),
            reviewer: self.reviewer,
            note: self.note,
        }
    }
}

/// Newest first.
pub async fn earlier_reviews(store: &Store, subject: &Subject) -> Result<Vec<Review>> {
    let query = Query::newest(datasets::reviews(), RECENT_REVIEWS);
    let rows = store.rows(&query.with("subject_type", &subject.kind).with("subject", &subject.name)).await?;
    Ok(rows.into_iter().filter_map(|row| serde_json::from_value(row.into()).ok()).collect())
}

/// The record comes first, so that there is never a change without one.
pub async fn carry_out(
    store: &Store,
    review: Review,
    change: impl Future<Output = Result<()>>,
) -> Result<Outcome> {
    store.record(&review).await?;
    if let Err(refusal) = change.await {
        store.record(&Review { decision: format!("{}_failed", review.decision), ..review }).await?;
        return Err(refusal);
    }
    Ok(Outcome::New(review))
}

impl Outcome {
    pub fn into_response(self) -> Response {
        let is_repeat = matches!(self, Self::Repeat(_));
        let (Self::New(review) | Self::Repeat(review)) = self;
        replayed(is_repeat, (StatusCode::CREATED, Json(review)))
    }
}
