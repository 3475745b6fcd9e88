//! What makes a table a source of alerts, and what reviewers have said of them.

use std::collections::{BTreeMap, HashMap};

pub const WINDOW_END: &str = "window_end";
pub const RULE: &str = "rule";
pub const SUBJECT_TYPE: &str = "subject_type";
pub const SUBJECT: &str = "subject";
pub const VALUE: &str = "value";
pub const RESTRICT_UNTIL: &str = "restrict_until";

/// A table that has all of these holds alerts. Any further column is evidence.
pub const COLUMNS: [&str; 6] = [WINDOW_END, RULE, SUBJECT_TYPE, SUBJECT, VALUE, RESTRICT_UNTIL];

/// In ClickHouse, why an alert restricts no one: [`SHADOW`], or the name of an allow list.
pub const SPARED_BY: &str = "spared_by";
/// In ClickHouse, the `restrict_until` that a spared alert had.
pub const WOULD_RESTRICT_UNTIL: &str = "would_restrict_until";
pub const NOTES: [&str; 2] = [SPARED_BY, WOULD_RESTRICT_UNTIL];

pub const SHADOW: &str = "shadow";

pub fn are_among<'a>(names: impl Iterator<Item = &'a str> + Clone) -> bool {
    COLUMNS.iter().all(|wanted| names.clone().any(|name| name == *wanted))
}

pub fn restriction_key(subject_type: &str, subject: &str) -> String {
    ["restrict:", subject_type, ":", subject].concat()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Confirmed,
    Lifted,
}

/// By subject type and subject, and then by the time of the newest alert that each covers.
#[derive(Default)]
pub struct Reviews(HashMap<(String, String), BTreeMap<i64, Verdict>>);

impl Reviews {
    /// Decisions other than `confirm` and `lift` are about no alert.
    pub fn add(&mut self, subject_type: &str, subject: &str, decision: &str, through_ms: i64) {
        let verdict = match decision {
            "confirm" => Verdict::Confirmed,
            "lift" => Verdict::Lifted,
            _ => return,
        };
        let verdicts = self.0.entry((subject_type.to_owned(), subject.to_owned())).or_default();
        verdicts.entry(through_ms).and_modify(|known| *known = verdict.max(*known)).or_insert(verdict);
    }

    /// That of the earliest review which covers an alert of that time.
    pub fn verdict(&self, subject_type: &str, subject: &str, window_end_ms: i64) -> Option<Verdict> {
        self.covering(subject_type, subject, window_end_ms).next()
    }

    pub fn is_lifted(&self, subject_type: &str, subject: &str, window_end_ms: i64) -> bool {
        self.covering(subject_type, subject, window_end_ms).any(|verdict| verdict == Verdict::Lifted)
    }

    fn covering(
        &self,
        subject_type: &str,
        subject: &str,
        window_end_ms: i64,
    ) -> impl Iterator<Item = Verdict> {
        let verdicts = self.0.get(&(subject_type.to_owned(), subject.to_owned()));
        verdicts
            .into_iter()
            .flat_map(move |verdicts| verdicts.range(window_end_ms..))
            .map(|(_, verdict)| *verdict)
    }
}
