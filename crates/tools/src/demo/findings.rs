//! What the result rows say about the subject of an incident.

use std::collections::BTreeMap;

use serde_json::Value;
use weir_traffic::Incident;

/// A sentence for each way in which the incident was caught.
pub fn findings(incident: &Incident, rows: &[Value]) -> Vec<String> {
    let subject = incident.subject.as_str();
    match incident.result {
        "hot_keys" => Vec::from_iter(hottest_window(subject, rows)),
        "index_prices" => Vec::from_iter(first_clamping(subject, rows)),
        _ => first_alert_of_each_rule(subject, rows),
    }
}

fn hottest_window(key: &str, rows: &[Value]) -> Option<String> {
    let ranked_first = rows.iter().filter(|row| row["key"] == key && row["rank"] == 1);
    let row = ranked_first.max_by_key(|row| row["hits"].as_i64())?;
    Some(format!(
        "{}  hot_keys: {key} ranks first with {} hits, and needs {} replicas",
        time_of_day(row),
        row["hits"],
        row["replicas"]
    ))
}

fn first_clamping(symbol: &str, rows: &[Value]) -> Option<String> {
    let row = rows.iter().find(|row| row["symbol"] == symbol && row["clamped"] != 0)?;
    let price = row["price"].as_f64().unwrap_or_default();
    Some(format!(
        "{}  index_prices: {} of {} sources clamped, holding {symbol} at {price:.4}",
        time_of_day(row),
        row["clamped"],
        row["sources"]
    ))
}

fn first_alert_of_each_rule(subject: &str, rows: &[Value]) -> Vec<String> {
    let mut first_by_rule = BTreeMap::new();
    for row in rows.iter().filter(|row| row["subject"] == subject) {
        first_by_rule.entry(text(&row["rule"])).or_insert(row);
    }
    let mut findings = Vec::new();
    for (rule, row) in first_by_rule {
        let action = match &row["restrict_until"] {
            Value::Null => "alert only".to_owned(),
            until => format!("restricted until {}", text(until)),
        };
        findings.push(format!("{}  {rule}: {subject} at value {}, {action}", time_of_day(row), row["value"]));
    }
    findings.sort();
    findings
}

fn time_of_day(row: &Value) -> &str {
    text(&row["window_end"]).get(11..19).unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
