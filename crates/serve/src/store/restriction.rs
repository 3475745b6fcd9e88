//! Restrictions, whom they are on, and their reviews.

use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_connectors::alerts::restriction_key;

use super::row::Row;
use crate::time;

/// A lift's marker also outlasts its restriction, however long that is.
pub const LIFT_LASTS_MS: i64 = 30 * 86_400_000;

/// A user, network or device, as alerts name it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub kind: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Restriction {
    /// The alert as the pipeline wrote it, or anything at all if the key was set by hand.
    pub value: Vec<u8>,
    /// None if it never lapses.
    pub until_ms: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Review {
    pub reviewed_at: String,
    pub id: String,
    pub subject_type: String,
    pub subject: String,
    pub decision: String,
    pub through: String,
    pub reviewer: String,
    pub note: String,
}

impl Subject {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), name: name.to_owned() }
    }

    pub fn restriction_key(&self) -> String {
        restriction_key(&self.kind, &self.name)
    }
}

impl Review {
    pub fn through_ms(&self) -> i64 {
        time::parse(&self.through).unwrap_or_default()
    }
}

impl Restriction {
    pub fn lasts_past(&self, time_ms: i64) -> bool {
        self.until_ms.is_none_or(|until_ms| until_ms > time_ms)
    }

    pub fn alert(&self) -> Option<Row> {
        serde_json::from_slice(&self.value).ok()
    }

    /// No pipeline writes such a one again after it was lifted.
    pub fn is_set_by_hand(&self) -> bool {
        self.alert().is_none()
    }
}

pub fn breaker_key(service: &str) -> String {
    format!("breaker:{service}")
}

/// The value of a breaker that an operator has opened.
pub fn manual_breaker(service: &str, until_ms: i64) -> String {
    json!({"rule": "manual", "service": service, "open_until": time::text(until_ms)}).to_string()
}
