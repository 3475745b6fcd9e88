//! What ClickHouse knows that Redis should hold.

use serde_json::Value;
use weir_connectors::lists::Lists;

use crate::error::Result;
use crate::store::{
    ClickHouse, LIFT_LASTS_MS, Row, Subject, breaker_key, datasets, manual_breaker, text_in, time_in,
};
use crate::time;

/// A marker lasts for a while after its review, or as long as the restriction would have.
const LIFTS: &str = "SELECT subject_type, subject, lifted_through, lifted_at, longest FROM ( \
    SELECT subject_type, subject, max(through) AS lifted_through, max(reviewed_at) AS lifted_at \
    FROM reviews_view WHERE decision = 'lift' GROUP BY subject_type, subject \
    ) AS lifts LEFT JOIN ( \
    SELECT subject_type, subject, max(restrict_until) AS longest FROM {alerts} WHERE restrict_until > now() \
    AND subject IN (SELECT subject FROM reviews_view WHERE decision = 'lift') GROUP BY subject_type, subject \
    ) AS live USING (subject_type, subject) WHERE lifted_at > now() - INTERVAL 30 DAY OR longest > now()";
/// Of each subject, the longest that no lift covers.
const RESTRICTIONS: &str = "SELECT window_end, rule, subject_type, subject, value, restrict_until \
    FROM (SELECT * FROM {alerts} WHERE restrict_until > now()) AS live LEFT JOIN ( \
    SELECT subject_type, subject, toNullable(max(through)) AS lifted_through \
    FROM reviews_view WHERE decision = 'lift' GROUP BY subject_type, subject \
    ) AS lifts USING (subject_type, subject) WHERE lifted_through IS NULL OR window_end > lifted_through \
    ORDER BY restrict_until DESC, window_end DESC LIMIT 1 BY subject_type, subject";
/// The last of each kind for each service, oldest first.
const BREAKER_DECISIONS: &str = "SELECT * FROM ( \
    SELECT reviewed_at, subject, decision, through FROM reviews_view WHERE subject_type = 'service' \
    AND decision IN ('degrade', 'restore') AND reviewed_at > now() - INTERVAL 30 DAY \
    ORDER BY reviewed_at DESC LIMIT 1 BY subject, decision) ORDER BY subject, reviewed_at";
const OPEN_BREAKERS: &str = "SELECT * FROM open_breakers_view WHERE open_until > now() \
    ORDER BY open_until DESC, window_end DESC LIMIT 1 BY service";

/// A key, and its arguments for the script that puts it back.
pub struct Entry {
    pub key: String,
    pub arguments: Vec<String>,
}

/// For `lift.lua`.
pub async fn lifts(clickhouse: &ClickHouse) -> Result<Vec<Entry>> {
    let entry = |key, through_ms: i64, expiry_ms: i64, ends_manual: bool| Entry {
        key,
        arguments: vec![
            through_ms.to_string(),
            time::text(through_ms),
            expiry_ms.to_string(),
            u8::from(ends_manual).to_string(),
        ],
    };
    let mut entries = Vec::new();
    for lift in clickhouse.select_of_alerts(LIFTS, &datasets::alerts()).await? {
        let expiry_ms = (time_ms(&lift, "lifted_at") + LIFT_LASTS_MS).max(time_ms(&lift, "longest"));
        entries.push(entry(restriction_key(&lift), time_ms(&lift, "lifted_through"), expiry_ms, false));
    }
    for decisions in clickhouse.select_if_migrated::<Row>(BREAKER_DECISIONS).await?.chunk_by(same_subject) {
        if let Some(restore) = decisions.iter().find(|row| text_in(row, "decision") == "restore") {
            let key = breaker_key(text_in(restore, "subject"));
            let expiry_ms = time_ms(restore, "reviewed_at") + LIFT_LASTS_MS;
            entries.push(entry(
                key,
                time_ms(restore, "through"),
                expiry_ms,
                decisions.last() == Some(restore),
            ));
        }
    }
    Ok(entries)
}

/// For `hold.lua`: restrictions and open breakers.
pub async fn holds(clickhouse: &ClickHouse, lists: &Lists) -> Result<Vec<Entry>> {
    let of_alert = |key, alert: Row, until: &str| {
        let times = [until, "window_end"].map(|name| time_ms(&alert, name).to_string());
        Entry { key, arguments: [Value::Object(alert).to_string()].into_iter().chain(times).collect() }
    };
    let mut entries = Vec::new();
    for alert in clickhouse.select_of_alerts(RESTRICTIONS, &datasets::alerts()).await? {
        if lists
            .allowing(text_in(&alert, "subject_type"), text_in(&alert, "subject"), time::now_ms())
            .is_none()
        {
            entries.push(of_alert(restriction_key(&alert), alert, "restrict_until"));
        }
    }
    for decisions in clickhouse.select_if_migrated::<Row>(BREAKER_DECISIONS).await?.chunk_by(same_subject) {
        if let Some(degrade) = decisions.last().filter(|row| text_in(row, "decision") == "degrade") {
            let (service, until_ms) = (text_in(degrade, "subject"), time_ms(degrade, "through"));
            let arguments = vec![manual_breaker(service, until_ms), until_ms.to_string(), String::new()];
            entries.push(Entry { key: breaker_key(service), arguments });
        }
    }
    for alert in clickhouse.select_if_migrated::<Row>(OPEN_BREAKERS).await? {
        entries.push(of_alert(breaker_key(text_in(&alert, "service")), alert, "open_until"));
    }
    Ok(entries)
}

fn restriction_key(row: &Row) -> String {
    Subject::new(text_in(row, "subject_type"), text_in(row, "subject")).restriction_key()
}

fn same_subject(left: &Row, right: &Row) -> bool {
    text_in(left, "subject") == text_in(right, "subject")
}

fn time_ms(row: &Row, name: &str) -> i64 {
    time_in(row, name).unwrap_or_default()
}
