//! How a rule has fared.

use serde::{Deserialize, Serialize};

/// An alert counts as reviewed by the earliest review that covers it.
#[derive(Default, Serialize, Deserialize)]
pub struct RuleRecord {
    pub rule: String,
    pub latest: String,
    /// By its latest alert.
    pub in_shadow: bool,
    pub alerts: u64,
    pub subjects: u64,
    /// Of its alerts, like the next.
    pub reviewed: u64,
    pub lifted: u64,
}
