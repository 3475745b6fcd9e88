//! The queue and the rules' records, from alerts and reviews in memory.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use weir_connectors::alerts::{COLUMNS, Reviews, SHADOW, SPARED_BY, Verdict};

use super::select::Table;
use crate::store::datasets;
use crate::store::query::Position;
use crate::store::row::{Row, text_in, time_in};
use crate::store::rule::RuleRecord;
use crate::time;

/// A sink's row as the dataset of alerts has it.
pub fn with_evidence(row: &Row) -> Row {
    let (mut alert, mut evidence): (Row, Row) =
        row.clone().into_iter().partition(|(name, _)| COLUMNS.contains(&&name[..]));
    evidence.retain(|_, value| !value.is_null());
    alert.insert("evidence".to_owned(), evidence.into());
    alert
}

pub fn reviews_in(table: &Table) -> Reviews {
    let mut reviews = Reviews::default();
    for row in table.values() {
        let through_ms = time_in(row, "through").unwrap_or_default();
        reviews.add(
            text_in(row, "subject_type"),
            text_in(row, "subject"),
            text_in(row, "decision"),
            through_ms,
        );
    }
    reviews
}

pub fn queue(alerts: &Table, reviews: &Reviews) -> Table {
    let mut by_subject = BTreeMap::<_, Vec<&Row>>::new();
    for alert in alerts.values() {
        by_subject
            .entry((text_in(alert, "subject_type"), text_in(alert, "subject")))
            .or_default()
            .push(alert);
    }
    let (dataset, mut queue) = (datasets::queue(), Table::new());
    for ((subject_type, subject), fired) in by_subject {
        let is_lifted = |alert: &Row| reviews.is_lifted(subject_type, subject, end_ms(alert));
        let live = fired.iter().filter(|alert| !is_lifted(alert));
        let latest = fired[fired.len() - 1];
        let entry = json!({
            "latest": latest["window_end"],
            "subject_type": subject_type,
            "subject": subject,
            "rules": BTreeSet::from_iter(fired.iter().map(|alert| text_in(alert, "rule"))),
            "alerts": fired.len(),
            "restrict_until": live.filter_map(|alert| time_in(alert, "restrict_until")).max().map(time::text),
            "spared_by": if fired.iter().all(|alert| !spared_by(alert).is_empty()) { spared_by(latest) } else { "" },
            "status": match reviews.verdict(subject_type, subject, end_ms(latest)) {
                None => "open",
                Some(_) if is_lifted(latest) => "lifted",
                Some(_) => "confirmed",
            },
        });
        if let Value::Object(entry) = entry {
            queue.insert(Position::of(&entry, &dataset), entry);
        }
    }
    queue
}

pub fn rules(alerts: &Table, reviews: &Reviews, from_ms: i64) -> Vec<RuleRecord> {
    let mut by_rule = BTreeMap::<_, (RuleRecord, BTreeSet<_>)>::new();
    for alert in alerts.values().filter(|alert| end_ms(alert) >= from_ms) {
        let (subject_type, subject) = (text_in(alert, "subject_type"), text_in(alert, "subject"));
        let verdict = reviews.verdict(subject_type, subject, end_ms(alert));
        let (record, subjects) = by_rule.entry(text_in(alert, "rule")).or_default();
        subjects.insert((subject_type, subject));
        *record = RuleRecord {
            rule: text_in(alert, "rule").to_owned(),
            latest: text_in(alert, "window_end").to_owned(),
            in_shadow: spared_by(alert) == SHADOW,
            alerts: record.alerts + 1,
            subjects: subjects.len() as u64,
            reviewed: record.reviewed + u64::from(verdict.is_some()),
            lifted: record.lifted + u64::from(verdict == Some(Verdict::Lifted)),
        };
    }
    let mut records = Vec::from_iter(by_rule.into_values().map(|(record, _)| record));
    records.sort_by_key(|record| std::cmp::Reverse(record.alerts));
    records
}

fn end_ms(alert: &Row) -> i64 {
    time_in(alert, "window_end").unwrap_or_default()
}

fn spared_by(alert: &Row) -> &str {
    alert["evidence"][SPARED_BY].as_str().unwrap_or_default()
}
