//! One change to one entry of a list.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_engine::format_time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Add,
    Remove,
}

/// What someone asks for.
#[derive(Clone)]
pub struct Change {
    pub action: Action,
    pub value: String,
    pub expires_at_ms: Option<i64>,
    pub note: String,
}

/// Redis keeps it as JSON, so these names are part of a format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub edited_at_ms: i64,
    pub id: String,
    pub list: String,
    pub value: String,
    pub action: Action,
    pub expires_at_ms: Option<i64>,
    pub note: String,
    pub editor: String,
}

impl Edit {
    /// Sorts the edits of one entry.
    pub(super) fn order(&self) -> (i64, &str) {
        (self.edited_at_ms, &self.id)
    }

    /// Whether it puts its value on the list at that time.
    pub fn holds_at(&self, now_ms: i64) -> bool {
        self.action == Action::Add && self.expires_at_ms.is_none_or(|expires_at_ms| expires_at_ms > now_ms)
    }

    /// As ClickHouse and the API have it.
    pub fn row(&self) -> Value {
        let text = |time_ms: i64| format_time(time_ms.saturating_mul(1_000_000));
        json!({
            "edited_at": text(self.edited_at_ms),
            "id": self.id,
            "list": self.list,
            "value": self.value,
            "action": self.action,
            "expires_at": self.expires_at_ms.map(text),
            "note": self.note,
            "editor": self.editor,
        })
    }
}
